//! A cluster that release 3f83f92 has left in the middle of a soak. That agent wrote the fixture: never edit it.

use e2e::kind::{CONFIG_MAP, PERSISTENT_VOLUME_CLAIM, SECRET};
use e2e::objects::namespace;
use e2e::{Record, Site, condition};
use serde_json::{Value, json};

use crate::bundles::{claim, is_intact};

const SOAKING: &str = include_str!("fixtures/soaking-3f83f92.json");

#[test]
fn the_soak_goes_on_offline_and_a_failure_goes_back_to_that_agents_good_revision() {
    let site = Site::builder().build();
    let bundle = site.bundle("soaking");
    let stored = SOAKING.replace("THE-BUNDLE", &bundle.name).replace("THE-AGENT", &site.namespace);
    let stored: Value = serde_json::from_str(&stored).unwrap();
    let all = |key: &str| stored[key].as_array().unwrap();
    let cluster = site.downstream();
    cluster.ensure("", &namespace(&bundle.namespace));
    // Only for the volume that the stored claim is bound to.
    claim(&bundle);
    for record in all("records") {
        Record::store(cluster, &record["release"]);
        let name = format!("sh.helm.release.v1.{}.v{}", bundle.name, record["release"]["version"]);
        bundle.edit(SECRET, &name, &json!({"metadata": {"labels": record["labels"]}}));
    }
    for object in all("objects") {
        cluster.apply("helm", &bundle.namespace, object);
    }
    // The DriftMonitor's CRD comes with the first agent of a world.
    Site::shared();
    cluster.apply("mooring", &site.namespace, &stored["monitor"]);

    site.link.cut();
    site.agent.start();
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "two");
    let said_before = condition(&stored["monitor"]["status"], "Rollout");
    bundle.wait_monitor("this agent says that it soaks", |monitor| {
        let said = condition(&monitor["status"], "Rollout");
        said["reason"] == "Soaking" && said["message"] != said_before["message"]
    });
    assert_eq!(bundle.revisions(), [(1, "superseded".into()), (2, "deployed".into())]);

    crate::rollouts::crash(&bundle);
    bundle.wait_value("settings", "one");
    bundle.wait_gone(CONFIG_MAP, "extra");
    assert!(is_intact(&bundle, PERSISTENT_VOLUME_CLAIM, "data"));
}

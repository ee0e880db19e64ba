//! Taking the place of Fleet's agent.

mod before_the_link;
mod election;
mod last_release;
mod own_bundle;
mod registration;
mod takeover;
mod way_back;

use e2e::Site;
use e2e::kind::CONFIG_MAP;
use e2e::objects::config_map;

#[test]
fn two_agents_in_one_cluster_leave_each_others_bundles_alone() {
    let (first, second) = (Site::start(), Site::start());
    // The same bundle name and namespace, so that only the agents' own marks tell the releases apart.
    let name = e2e::site::unique("twin");
    let (mut theirs, mut ours) = (first.bundle_named(&name, &name), second.bundle_named(&name, &name));
    theirs.release_name("theirs").manifests([config_map("theirs", "wanted")]).deploy();
    let status = ours.release_name("ours").manifests([config_map("ours", "wanted")]).correct_drift().deploy();
    assert_eq!(status["resourceCounts"]["desiredReady"], 1);

    theirs.edit_value("theirs", "edited");
    theirs.wait_modified();
    ours.edit_value("ours", "edited");
    ours.wait_value("ours", "wanted");
    ours.wait_ready();

    // With no bundle left, the collection at its start has every reason to remove all that it takes for its own.
    second.agent.stop();
    ours.delete();
    second.agent.start();
    ours.wait_uninstalled();
    ours.wait_gone(CONFIG_MAP, "ours");
    second.barrier();
    assert_eq!(theirs.value("theirs"), "edited");
    assert_eq!(theirs.revisions(), [(1, "deployed".into())]);
    second.eventually("the second agent forgets the name", || ours.monitor().is_none());
    assert!(theirs.monitor().is_some());
}

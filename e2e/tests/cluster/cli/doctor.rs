//! `doctor`

use e2e::kind::LEASE;
use e2e::{Site, mooring, run};

use super::{check, check_with};

#[test]
fn doctor_passes_a_sound_site_and_names_what_breaks() {
    let site = Site::start();
    site.eventually("it has met the manager", || {
        site.downstream().get(LEASE, &site.namespace, "mooring-manager-contact")
    });
    check("doctor", &site.cli(&["doctor"]));

    site.agent.stop();
    site.link.cut();
    check_with(
        "doctor_with_no_agent_and_no_manager",
        &site.cli(&["doctor"]),
        &[(r"(cannot reach the API server).*", "$1")],
    );
}

#[test]
fn doctor_misses_helm_and_the_kubeconfig() {
    check(
        "doctor_with_nothing",
        &run(&mut mooring(&["doctor", "--helm", "absent/helm", "--kubeconfig", "absent/config"])),
    );
}

use controller_core::api::keys::ObjectKey;
use serde_json::{Value, json};

use super::*;
use controller_core::api::keys::ReleaseKey;
use controller_core::api::lenient;
use controller_core::api::revision::Origin;
use controller_core::deployer::error::DeployError;
use controller_core::detect::finding::{Finding, FindingId, Remediation};
use controller_core::helm::ProgramError;

fn deployment(status: &Value) -> BundleDeployment {
    lenient::decode(json!({"metadata": {"name": "shop"}, "spec": {"deploymentID": "a"}, "status": status})).unwrap()
}

fn listed(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "ns", "name": name, "patch": "{}"})
}

fn modified(name: &str) -> Finding {
    let key = ObjectKey::new("v1", "ConfigMap", "ns", name);
    Finding::about(FindingId::ObjectModified, &key, "modified").remedy(Remediation::Patch)
}

fn actions(
    deployment: &BundleDeployment,
    findings: &[Finding],
    corrects: bool,
    refusal: Option<&str>,
) -> Vec<&'static str> {
    let (mut forecast, refusal) = (Forecast::default(), refusal.map(String::from));
    Evidence { deployment, corrects, findings, is_whole: true, judged: &[], refusal, has_outdated_values: false }
        .tell(&mut forecast);
    forecast.changes.iter().map(|change| change.action).collect()
}

#[test]
fn drift_is_a_change_unless_both_agents_only_report_it() {
    let mut shop = deployment(&json!({"modifiedStatus": [listed("seen")]}));
    assert!(actions(&shop, &[modified("seen")], false, None).is_empty());
    assert_eq!(actions(&shop, &[modified("seen")], true, None), ["correct"]);
    assert_eq!(actions(&shop, &[modified("unseen")], false, None), ["report", "accept"]);
    shop.spec.paused = true;
    assert_eq!(actions(&shop, &[modified("seen"), modified("unseen")], true, None), ["report"]);
}

#[test]
fn what_comes_after_the_end_of_a_cut_list_is_not_called_unseen() {
    let names: Vec<String> = (0..10).map(|number| format!("m{number}")).collect();
    let entries: Vec<Value> = names.iter().map(|name| listed(name)).collect();
    let shop = deployment(&json!({"incompleteState": true, "modifiedStatus": entries}));
    let findings: Vec<Finding> = names.iter().map(String::as_str).chain(["a", "z"]).map(modified).collect();
    assert_eq!(actions(&shop, &findings, false, None), ["report"]);
}

#[test]
fn a_deploy_or_a_refusal_is_a_change_only_if_fleet_ends_otherwise() {
    let absent = [Finding::new(FindingId::ReleaseAbsent, "").remedy(Remediation::Deploy)];
    let failing = |kind, message| {
        let conditions = json!([{"type": kind, "status": "False", "message": message}]);
        deployment(&json!({"appliedDeploymentID": "a", "conditions": conditions}))
    };
    let (retried, given_up) = (failing("Deployed", "no luck"), failing("Installed", "not installed: bad"));
    let waiting = failing("Deployed", "dependent bundle(s) are not ready: [db]");
    assert_eq!(actions(&retried, &absent, false, None), ["deploy"]);
    assert!(actions(&retried, &absent, false, Some("no luck")).is_empty());
    assert!(actions(&given_up, &absent, false, None).is_empty());
    assert!(actions(&waiting, &absent, false, None).is_empty());
    assert_eq!(actions(&waiting, &absent, false, Some("bad")), ["refuse"]);
}

#[test]
fn what_only_this_machine_or_its_user_lacks_is_no_refusal() {
    let forbidden = |user| format!("configmaps is forbidden: User {user:?} cannot patch");
    let unmet = DeployError::Unmet(String::new());
    assert!(is_about_the_bundle(&unmet, &forbidden("system:serviceaccount:agent:tenant"), "agent"));
    assert!(!is_about_the_bundle(&unmet, &forbidden("ann"), "agent"));
    assert!(!is_about_the_bundle(&ProgramError::Find("kustomize").into(), "", "agent"));
}

#[test]
fn a_release_is_left_behind_if_its_bundle_is_gone_or_names_another() {
    let installed =
        [("shop", "shop"), ("former", "shop"), ("gone", "gone"), ("soon", "soon")].map(|(name, bundle)| Installed {
            release: ReleaseKey::new("default", name),
            revision: 1,
            origin: Origin { bundle: bundle.into(), ..Origin::default() },
            ..Installed::default()
        });
    let only_staged = BundleDeployment::default();
    let deployments = [("shop".into(), Ok(deployment(&Value::Null))), ("soon".into(), Ok(only_staged))].into();
    let found: Vec<String> = left_behind(&installed, &deployments).into_iter().map(|each| each.release).collect();
    assert_eq!(found, ["default/former:1", "default/gone:1"]);
}

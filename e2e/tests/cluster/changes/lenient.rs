//! Lists and scalars that Helm 3 and Fleet accept, and a server-side apply alone would not.

use e2e::kind::{CONFIG_MAP, DEPLOYMENT, SERVICE};
use e2e::objects::{config_map, crd, merged, object, service};
use e2e::{Kind, Site};
use serde_json::{Value, json};

use super::{each_style, install, upgrade};
use crate::drift::{APP, group, workload};

#[test]
fn of_a_repeated_variable_the_last_wins() {
    let with = |values: &[&str]| {
        let variables: Vec<_> = values.iter().map(|value| json!({"name": "MODE", "value": value})).collect();
        [workload("web", json!({}), json!({"env": variables}))]
    };
    for (style, mut bundle) in each_style() {
        install(style, &mut bundle, with(&["a"]));
        for values in [&["a", "b"][..], &["a", "c"], &["d"]] {
            upgrade(&mut bundle, with(values));
            let live = bundle.live(DEPLOYMENT, "web");
            let last = live.pointer(APP).unwrap()["env"].as_array().unwrap().last().unwrap();
            assert_eq!(last["value"].as_str(), values.last().copied());
        }
    }
}

#[test]
fn udp_comes_and_goes_beside_tcp_on_one_port() {
    let with = |protocols: &[&str]| {
        let ports = |key: &str| -> Value {
            protocols.iter().map(|each| json!({"name": each.to_lowercase(), key: 53, "protocol": each})).collect()
        };
        let dns = merged(service("dns"), json!({"spec": {"ports": ports("port")}}));
        [dns, workload("dns", json!({}), json!({"ports": ports("containerPort")}))]
    };
    for (style, mut bundle) in each_style() {
        install(style, &mut bundle, with(&["TCP"]));
        for protocols in [&["TCP", "UDP"][..], &["TCP"]] {
            upgrade(&mut bundle, with(protocols));
            let (service, workload) = (bundle.live(SERVICE, "dns"), bundle.live(DEPLOYMENT, "dns"));
            for ports in [&service["spec"]["ports"], &workload.pointer(APP).unwrap()["ports"]] {
                let live: Vec<_> = ports.as_array().unwrap().iter().map(|port| port["protocol"].clone()).collect();
                assert_eq!(live, protocols);
            }
        }
    }
}

#[test]
fn an_empty_key_in_a_custom_resource_is_left_out() {
    for (style, mut bundle) in each_style() {
        let mut definition = crd(&group(&bundle), "Widget");
        let fields = json!({"size": {"type": "integer"}, "tags": {"type": "array", "items": {"type": "string"}}});
        definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
            json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
        let version = format!("{}/v1", group(&bundle));
        let with = |size: u32| {
            let mut widget = object(Kind(&version, "Widget"), "main", json!({}));
            widget["spec"] = json!({"size": size, "tags": null});
            [definition.clone(), widget]
        };
        install(style, &mut bundle, with(1));
        upgrade(&mut bundle, with(2));
        assert_eq!(bundle.live(Kind(&version, "Widget"), "main")["spec"], json!({"size": 2}));
    }
}

#[test]
fn a_number_in_an_annotation_and_an_object_that_is_there_twice_deploy() {
    let with = |port: u32, last: &str| {
        let numbered = merged(service("web"), json!({"metadata": {"annotations": {"example.com/port": port}}}));
        [numbered, config_map("twice", "first"), config_map("twice", last)]
    };
    for (style, mut bundle) in each_style() {
        install(style, &mut bundle, with(80, "one"));
        upgrade(&mut bundle, with(81, "two"));
        assert_eq!(bundle.live(SERVICE, "web")["metadata"]["annotations"]["example.com/port"], "81");
        assert_eq!(bundle.live(CONFIG_MAP, "twice")["data"], json!({"value": "two"}));
    }
}

#[test]
fn characters_that_yaml_refuses_or_folds_are_upgraded_corrected_and_reported() {
    const ODD: &str = "a\u{7f}\u{9b} \u{85} \u{2028} \u{fffe}";
    let mut bundle = Site::shared().bundle("odd");
    bundle.manifests([config_map("settings", "plain")]).correct_drift().deploy();
    let escaped: String = ODD.chars().map(|each| format!("\\u{:04x}", u32::from(each))).collect::<Vec<_>>().concat();
    bundle.file("manifests.yaml", config_map("settings", "ODD").to_string().replace("ODD", &escaped)).deploy();
    assert_eq!(bundle.value("settings"), ODD);
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", ODD);
    bundle.spec(json!({"correctDrift": null})).commit("next").apply();
    bundle.wait_monitor("it knows the new spec", |monitor| monitor["spec"]["commit"] == "next");
    bundle.edit_value("settings", "other\u{9b}");
    bundle.wait_monitor("it tells of the drift", |monitor| monitor["status"]["state"] == "OutOfSync");
}

//! Failures to render that are not the bundle's fault, and end with no change to it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::{fs, thread};

use e2e::objects::{config_map, crd};
use e2e::{Link, Site};
use serde_json::json;

use crate::bundles::{refusal, wait_retrying, yaml};
use crate::drift::group;

/// Answers every request with a schema that takes any object.
fn schema_server() -> Link {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let link = Link::to(listener.local_addr().unwrap().port());
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
            let _ = socket.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}");
        }
    });
    link
}

#[test]
fn a_template_that_fails_for_want_of_a_kind_is_tried_again_when_its_crd_arrives() {
    let mut bundle = Site::shared().bundle("needs-kind");
    let group = group(&bundle);
    let check =
        format!("{{{{ if not (.Capabilities.APIVersions.Has `{group}/v1`) }}}}{{{{ fail `no CRDs` }}}}{{{{ end }}}}");
    refusal(bundle.chart([config_map("settings", &check)]), "no CRDs");
    bundle.site.downstream().create("", &crd(&group, "Widget"));
    bundle.wait_ready();
}

#[test]
fn a_schema_server_that_is_down_is_waited_for() {
    let (mut bundle, server) = (Site::shared().bundle("schema"), schema_server());
    server.cut();
    let schema = json!({"$ref": format!("http://127.0.0.1:{}/schema.json", server.port())});
    bundle.chart([config_map("settings", "one")]).file("values.schema.json", yaml(&schema));
    wait_retrying(&bundle, "schema.json");
    server.restore();
    bundle.wait_ready();
}

#[test]
fn a_work_folder_that_was_cleaned_is_made_again() {
    let site = Site::start();
    let mut bundle = site.bundle("cleaned");
    bundle.chart([config_map("settings", "one")]).deploy();
    let folder = site.agent.home().join("tmp");
    assert!(fs::read_dir(&folder).unwrap().next().is_some());
    site.eventually("the folder is gone", || fs::remove_dir_all(&folder).is_ok());
    fs::create_dir_all(&folder).unwrap();
    bundle.chart([config_map("settings", "two")]).deploy();
}

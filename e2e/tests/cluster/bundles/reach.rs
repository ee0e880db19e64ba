//! Schemas on a server, and what a tenant may download. Loopback stands for every private address.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use e2e::Site;
use e2e::objects::config_map;
use serde_json::json;

use super::accounts::tenant;
use super::{wait_retrying, yaml};

const SETTING: &str = "MOORING_TENANT_HOSTS";

/// The address of a server whose `/a.json` wants a whole `size`, by way of a second schema.
fn schema_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let first = json!({
        "$schema": "http://json-schema.org/draft-07/schema#", "$id": format!("http://{address}/a.json"),
        "properties": {"size": {"$ref": "#/definitions/size"}},
        "definitions": {"size": {"$ref": "b.json#/$defs/whole"}, "unused": {"$ref": "file:///unused.json"}},
    });
    let second = json!({"$defs": {"whole": {"type": "integer"}}});
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let lines = BufReader::new(&socket).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let body = if head.contains("/a.json") { &first } else { &second };
            let _ = write!(socket, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}");
        }
    });
    address
}

#[test]
fn a_tenant_reads_a_private_schema_only_from_an_allowed_host() {
    let (open, closed) = (schema_server(), schema_server());
    let allowed = format!("--tenant-hosts={open}");
    let site = Site::builder().arg(&allowed).start();
    let mut bundle = tenant(&site);
    let schema = |address: &str| yaml(&json!({"$ref": format!("http://{address}/a.json")}));
    let with_size = |value| json!({"helm": {"values": {"size": value}}});

    bundle.chart([config_map("settings", "{{ .Values.size }}")]).file("values.schema.json", schema(&open));
    wait_retrying(bundle.options(with_size(json!("large"))), "want integer");
    bundle.options(with_size(json!(3))).deploy();

    let refusal = wait_retrying(bundle.file("values.schema.json", schema(&closed)), SETTING);
    assert_eq!(refusal.matches(SETTING).count(), 1, "{refusal}");
    let remote_file = format!("resources: ['http://{closed}/a.yaml']");
    wait_retrying(bundle.file("values.schema.json", "{}").file("kustomization.yaml", remote_file), "a.yaml is refused");
    for command in [&["diff", &bundle.name, "--next", &allowed][..], &["preflight", &allowed]] {
        let shown = site.cli(command);
        assert!([&*shown.stdout, &shown.stderr].concat().contains(SETTING), "{shown:#?}");
    }
}

//! A bundle stays within its limits and within its own files.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::Site;
use e2e::kind::{CONFIG_MAP, CONTENT};
use e2e::objects::{config_map, object};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{refusal, yaml};

const PRIVATE: &str = "not-for-bundles";

fn zipped(bytes: &[u8]) -> Vec<u8> {
    let mut zipper = GzEncoder::new(Vec::new(), Compression::default());
    zipper.write_all(bytes).unwrap();
    zipper.finish().unwrap()
}

#[test]
fn a_bundle_past_a_limit_is_refused_with_that_limit() {
    let site = Site::start();
    let mut files = site.bundle("files");
    for number in 0..=10_000 {
        files.file(&format!("{number}.txt"), "");
    }
    refusal(&files, "10,000 files");
    let objects = (0..=10_000).map(|number| config_map(&format!("c{number}"), ""));
    refusal(site.bundle("objects").manifests(objects), "10,000 objects");
    let nested = format!("kind: ConfigMap\ndata: {}{}", "[".repeat(5000), "]".repeat(5000));
    refusal(site.bundle("depth").file("deep.yaml", nested), "limit of 100 levels");
    let level = |level: u32| format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9));
    let aliases = format!("kind: ConfigMap\na0: &a0 text\n{}", (1..12).map(level).collect::<String>());
    refusal(site.bundle("aliases").file("aliases.yaml", aliases), "aliases expand past the limit");
    site.barrier();
}

#[test]
fn files_that_unpack_past_the_limit_together_are_refused_in_bounded_memory() {
    let site = Site::start();
    let part = BASE64_STANDARD.encode(zipped(&vec![b' '; 4 << 20]));
    let file = |number| json!({"name": format!("{number}.txt"), "encoding": "base64+gz", "content": part});
    let payload = json!({"resources": (0..200).map(file).collect::<Vec<_>>()}).to_string();
    let name = format!("s-{:.61}", hex::encode(Sha256::digest(&payload)));
    let content = json!({"content": BASE64_STANDARD.encode(zipped(payload.as_bytes()))});
    site.upstream().ensure("", &object(CONTENT, &name, content));
    refusal(site.bundle("large").spec(json!({"deploymentID": format!("{name}:0")})), "100 MiB");

    let status = std::fs::read_to_string(format!("/proc/{}/status", site.agent.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    assert!(peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() < 400 << 10, "{peak}");
}

#[test]
fn a_kustomization_reads_no_file_outside_the_bundle() {
    let site = Site::start();
    let manifest = site.files.write("private.yaml", yaml(&config_map("private", PRIVATE)));
    site.files.write("kustomization.yaml", "resources: [private.yaml]");
    let (file, folder) = (manifest.to_str().unwrap(), site.files.path().to_str().unwrap());
    let climbing = format!("{}{}", "../".repeat(12), folder.trim_start_matches('/'));
    let generator = json!({"apiVersion": "builtin", "kind": "ConfigMapGenerator", "metadata": {"name": "private"}, "files": [file]});
    for kustomization in [
        json!({"resources": [file]}),
        json!({"resources": [climbing]}),
        json!({"Bases": [climbing]}),
        json!({"resources": [format!("file://{folder}")]}),
        json!({"configMapGenerator": [{"name": "private", "files": [format!("value={file}")]}]}),
        json!({"generators": [yaml(&generator)]}),
    ] {
        let mut bundle = site.bundle("confined");
        bundle.file("kustomization.yaml", "resources: [inner]").file("inner/kustomization.yaml", yaml(&kustomization));
        assert!(!refusal(&bundle, "not installed").contains(PRIVATE), "{kustomization}");
    }
    for options in [json!({"kustomize": {"dir": climbing}}), json!({"kustomize": {"dir": folder}})] {
        let mut bundle = site.bundle("confined");
        bundle.manifests([config_map("own", "")]).options(options).apply().wait_applied();
        assert_eq!(bundle.get(CONFIG_MAP, "private"), None);
    }
}

#[test]
fn a_chart_reads_neither_the_agents_files_nor_its_environment() {
    let site = Site::builder().env("PRIVATE", PRIVATE).start();
    let file = site.files.write("private.json", yaml(&json!({"const": PRIVATE})));
    let mut reading = site.bundle("confined");
    let template = format!("{{{{ .Files.Get `{0}` }}}}{{{{ .Files.Get `../../../../../..{0}` }}}}", file.display());
    reading.chart([config_map("settings", &template)]).deploy();
    assert_eq!(reading.value("settings"), "");
    refusal(site.bundle("confined").chart([config_map("settings", "{{ env `PRIVATE` }}")]), "env");

    let mut referring = site.bundle("confined");
    referring.chart([]).file("values.schema.json", yaml(&json!({"$ref": format!("file://{}", file.display())})));
    assert!(!refusal(&referring, "values.schema.json").contains(PRIVATE));
}

#[test]
fn no_option_becomes_a_flag() {
    let site = Site::shared();
    for options in [json!({"helm": {"releaseName": "--help"}}), json!({"defaultNamespace": "--help"})] {
        refusal(site.bundle("flag").manifests([config_map("settings", "")]).options(options), "--help");
    }
    let mut bundle = site.bundle("flag");
    bundle
        .file("--help/kustomization.yaml", "resources: [a.yaml]")
        .file("--help/a.yaml", yaml(&config_map("a", "one")));
    bundle.options(json!({"kustomize": {"dir": "--help"}})).deploy();
    assert_eq!(bundle.value("a"), "one");
}

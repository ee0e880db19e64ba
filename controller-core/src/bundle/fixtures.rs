//! Bundles for tests.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{BundleError, Files, Layout, layout};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::lenient;
use crate::api::object::Object;

pub const CHART: &str = "apiVersion: v2\nname: demo\nversion: 1.0.0\n";

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn files(entries: &[(&str, &str)]) -> Files {
    entries.iter().map(|(name, text)| ((*name).into(), text.as_bytes().into())).collect()
}

pub fn config_map(name: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

pub fn deployment(options: &Value) -> BundleDeployment {
    lenient::decode(json!({"metadata": {"name": "shop"}, "spec": {"deploymentID": "s-abc:def", "options": options}}))
        .unwrap()
}

pub fn lay_out(entries: &[(&str, &str)], options: &Value) -> Result<Layout, BundleError> {
    layout(files(entries), &deployment(options))
}

pub fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(Object::name).collect()
}

pub fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

/// Gzip of so many MiB of spaces.
pub fn bomb(mebibytes: usize) -> Vec<u8> {
    gzip(&vec![b' '; 1 << 20]).repeat(mebibytes)
}

/// Takes any name, also those that `tar` would refuse to write.
pub fn header(name: &str, size: usize) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_size(size as u64);
    header.set_cksum();
    header
}

pub fn tgz(files: &Files) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, data) in files {
        archive.append(&header(name, data.len()), data.as_slice()).unwrap();
    }
    gzip(&archive.into_inner().unwrap())
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, BundleError>, words: &[&str]) {
    let message = outcome.expect_err(&words.join(" ")).to_string();
    assert!(words.iter().all(|word| message.contains(word)) && !message.contains("hunter2"), "{words:?}: {message}");
}

use std::collections::BTreeMap;

use serde_json::json;

use super::*;
use crate::bundle::fixtures::{CHART, assert_refused, bomb, deployment, files, gzip, header, tgz};
use crate::bundle::layout;

#[test]
fn a_download_is_found_again_without_its_hidden_files() {
    let deployment = deployment(&json!({"helm": {"repo": "oci://registry.example/demo", "version": "1.x"}}));
    let packed =
        tgz(&files(&[("./demo/Chart.yaml", CHART), ("demo\\templates\\a.yaml", ""), ("demo/templates/._a.yaml", "")]));
    let unpacked = decode_chart_archive(packed.as_slice(), &deployment.spec.options).unwrap();
    let chart = layout(unpacked, &deployment).unwrap().chart;
    let written: BTreeMap<_, _> = chart.files(&BTreeMap::new()).collect();
    assert_eq!(written.keys().copied().collect::<Vec<_>>(), ["Chart.yaml", "templates/a.yaml"]);
    assert!(String::from_utf8_lossy(&written["Chart.yaml"]).contains("name: demo"));
}

#[test]
fn a_wrong_archive_is_refused_with_the_cause() {
    let good = tgz(&files(&[("demo/Chart.yaml", CHART)]));
    let many = (0..=MAX_FILES).map(|index| (format!("demo/{index}"), Vec::new())).collect();
    for (packed, cause) in [
        (b"<html>hunter2</html>".to_vec(), "not in the format"),
        (gzip("hunter2 ".repeat(200).as_bytes()), "not in the format"),
        (good[..good.len() - 4].to_vec(), "cut short"),
        (tgz(&files(&[("demo/values.yaml", "")])), "no Chart.yaml"),
        (tgz(&files(&[("demo/../../escaped", "")])), "outside the bundle"),
        (tgz(&many), "10,000 files"),
        (gzip(header("demo/big", MAX_BYTES + 1).as_bytes()), "100 MiB"),
        ([good, bomb(140)].concat(), "100 MiB"),
    ] {
        assert_refused(decode_chart_archive(packed.as_slice(), &Options::default()), &[cause]);
    }
}

use std::path::{Component, Path};

use proptest::prelude::*;

use super::*;
use crate::bundle::files::MAX_FILES;
use crate::bundle::fixtures::{assert_refused, bomb, files, gzip, seeded};

fn holding(json: &str) -> Content {
    Content { content: BASE64.encode(gzip(json.as_bytes())), ..Content::default() }
}

fn decode(resources: &Value) -> Result<Files, BundleError> {
    decode_content(&holding(&json!({"resources": resources}).to_string()), "s-1")
}

#[test]
fn every_encoding_and_an_absent_name_are_read() {
    let resources = json!([
        {"name": "./a//plain", "content": "one", "encoding": null},
        {"name": "b", "content": "dH\ndv", "encoding": "base64"},
        {"content": BASE64.encode(gzip(b"three")), "encoding": "base64+gz"},
        {"name": "empty"},
        {"name": "empty"},
    ]);
    let expected = files(&[("a/plain", "one"), ("b", "two"), ("manifests/file002.yaml", "three"), ("empty", "")]);
    assert_eq!(decode(&resources), Ok(expected));
    assert_eq!(decode(&Value::Null), Ok(Files::new()));
    assert_eq!(decode_content(&holding("{}\n"), "s-1"), Ok(Files::new()));
}

#[test]
fn a_name_that_is_unsafe_to_write_is_refused() {
    for (names, cause) in [
        (vec!["../../escaped.yaml"], "escaped.yaml\" is refused: it leads outside"),
        (vec!["/etc/passwd"], "outside"),
        (vec!["a/../b"], "outside"),
        (vec!["a\0b"], "NUL"),
        (vec!["./"], "empty"),
        (vec![&"a".repeat(256)], "255 bytes"),
        (vec![&"é/".repeat(400)], "1,024 bytes"),
        (vec![&"a/".repeat(65)], "64 folders"),
        (vec!["a", "a/b"], "a file and a folder"),
        (vec!["a/b/c", "a.x", "a"], "a file and a folder"),
        (vec!["a", "./a"], "two different files"),
    ] {
        assert_refused(decode(&names.iter().map(|name| json!({"name": name, "content": name})).collect()), &[cause]);
    }
}

#[test]
fn damage_is_named_without_quoting_a_file() {
    for (encoding, content, cause) in [
        ("base64", "hunter2!", "not base64"),
        ("base64+gz", &BASE64.encode("hunter2 hunter2"), "damaged"),
        ("rot13", "hunter2", "rot13"),
    ] {
        assert_refused(
            decode(&json!([{"name": "a.yaml", "content": content, "encoding": encoding}])),
            &["a.yaml", cause],
        );
    }
    assert_refused(decode(&json!(["hunter2"])), &["s-1", "not JSON with a list of resources"]);
    assert_refused(decode_content(&Content { content: "?".into(), ..Content::default() }, "s-1"), &["not base64"]);
    assert_refused(decode_content(&Content::default(), "s-1"), &["s-1", "cut short"]);
}

#[test]
fn a_content_must_match_its_hash_but_not_its_name() {
    let content = encode_content(&files(&[("a", "b")]));
    assert!(decode_content(&content, "any").is_ok());
    assert_refused(decode_content(&Content { sha256sum: content.sha256sum, ..holding("{}") }, "s-1"), &["s-1", "hash"]);
}

#[test]
fn plain_json_must_hash_to_its_name_to_the_last_byte() {
    let json = "{\"resources\":[{\"name\":\"a\",\"content\":\"b\"}]}\n";
    let name = names::content_name(&names::sha256_hex(json));
    assert_eq!(decode_json(json.as_bytes(), &name), Ok(files(&[("a", "b")])));
    assert_refused(decode_json(json.trim_end().as_bytes(), &name), &["hash"]);
}

#[test]
fn reading_stops_at_each_limit() {
    let many = |count| (0..count).map(|index| json!({"name": format!("f{index}")})).collect();
    assert_eq!(decode(&many(MAX_FILES)).unwrap().len(), MAX_FILES);
    assert_refused(decode(&many(MAX_FILES + 1)), &["f10000", "10,000 files"]);
    let nested = json!([{"name": "a", "content": "b"}, {"name": "big", "content": BASE64.encode(bomb(100)), "encoding": "base64+gz"}]);
    assert_refused(decode(&nested), &["big", "100 MiB"]);
    assert_refused(
        decode_content(&Content { content: BASE64.encode(bomb(151)), ..Content::default() }, "s-1"),
        &["100 MiB"],
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_files_survive_encoding(files in prop::collection::btree_map(
        "([a-c]/){0,2}[d-zé ]{1,6}",
        prop_oneof![any::<Vec<u8>>(), "(?s).{0,40}".prop_map(Vec::from), "\0{0,99}".prop_map(Vec::from)],
        0..6,
    )) {
        let content = encode_content(&files);
        prop_assert_eq!(&content, &encode_content(&files));
        prop_assert_eq!(decode_content(&content, "s-1"), Ok(files));
    }

    #[test]
    fn whatever_is_accepted_stays_under_its_folder(names in prop::collection::vec("(a|b|/|/|\\.|\\.\\.){0,6}", 1..4)) {
        let accepted = decode(&names.iter().map(|name| json!({"name": name})).collect()).unwrap_or_default();
        for name in accepted.keys() {
            prop_assert!(Path::new(name).components().all(|part| matches!(part, Component::Normal(_))));
            prop_assert_eq!(accepted.keys().filter(|other| Path::new(other).starts_with(name)).count(), 1);
        }
    }

    #[test]
    fn a_damaged_content_never_gives_other_files(at: prop::sample::Index, flip in 1..=u8::MAX) {
        let files = files(&[("a.yaml", "a: 1"), ("b/c.yaml", "c: 2")]);
        let mut content = encode_content(&files);
        let mut packed = BASE64.decode(&content.content).unwrap();
        *at.get_mut(&mut packed) ^= flip;
        content.content = BASE64.encode(packed);
        prop_assert!(decode_content(&content, "s-1").ok().is_none_or(|decoded| decoded == files));
    }
}

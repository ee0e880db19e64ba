use std::path::Path;

use aes_gcm::aead::{Aead, KeyInit, Payload};
use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::prelude::*;
use serde_json::json;
use sha2::{Digest, Sha512};

use super::cipher::{Gcm, mac_text};
use super::metadata::Metadata;
use super::*;
use crate::bundle::fixtures::{CHART, assert_refused, deployment, files, names, seeded};
use crate::bundle::layout;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/bundle/sops/fixtures").join(name)).unwrap()
}

fn encrypted(name: &str) -> String {
    String::from_utf8(fixture(&format!("encrypted/{name}"))).unwrap()
}

fn keys(name: &str) -> DecryptionKeys {
    let mut keys = DecryptionKeys::default();
    keys.add(&fixture(&format!("{name}.agekey")), name).unwrap();
    keys
}

fn bundle(entries: &[(&str, &str)], options: &Value) -> Result<Files, BundleError> {
    Ok(scan(files(entries), &deployment(options))?.decrypt(&keys("test"))?.files)
}

/// Decrypts one file that a kustomization names.
fn open(name: &str, data: impl Into<Vec<u8>>, keys: &DecryptionKeys) -> Result<(Vec<u8>, Redactor), BundleError> {
    let mut all = files(&[("kustomization.yaml", &format!("secretGenerator: [{{files: [key={name}]}}]"))]);
    all.insert(name.into(), data.into());
    let Decrypted { mut files, redactor, .. } = scan(all, &deployment(&json!({})))?.decrypt(keys)?;
    Ok((files.remove(name).unwrap(), redactor))
}

fn plain(name: &str, data: impl Into<Vec<u8>>) -> Result<Vec<u8>, BundleError> {
    Ok(open(name, data, &keys("test"))?.0)
}

/// The text of a manifest without its `sops` block.
fn stripped() -> String {
    encrypted("regex.yaml").split_once("\nsops:").unwrap().0.into()
}

#[test]
fn documents_come_back_as_they_were_under_every_option() {
    for (source, results) in [
        ("objects.yaml", &["objects.yaml", "regex.yaml", "mac-only.yaml"][..]),
        ("values.yaml", &["values.yaml", "unencrypted-regex.yaml", "suffix.yaml"]),
        ("values.yaml", &["comment.yaml", "unencrypted-comment.yaml"]),
        ("secret.json", &["secret.json", "two-keys.json"]),
    ] {
        let expected = yaml::documents(&fixture(&format!("plain/{source}"))).unwrap();
        for name in results {
            assert_eq!(yaml::documents(&plain(name, encrypted(name)).unwrap()).unwrap(), expected, "{name}");
        }
    }
}

#[test]
fn files_for_generators_come_back_byte_for_byte_under_any_name() {
    for name in ["app.env", "app.ini", "store.bin"] {
        for stored_as in [name, "other.yaml", "other"] {
            assert_eq!(plain(stored_as, encrypted(name)).unwrap(), fixture(&format!("plain/{name}")), "{name}");
        }
    }
}

#[test]
fn line_endings_and_byte_order_marks_change_nothing() {
    for name in ["objects.yaml", "suffix.yaml", "secret.json", "app.env", "app.ini", "store.bin"] {
        let text = encrypted(name);
        let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [windows.into_bytes(), utf16, text.trim_end().into(), format!("\n{text}\n\n").into()] {
            assert_eq!(plain(name, saved), Ok(plain(name, text.clone()).unwrap()), "{name}");
        }
    }
}

#[test]
fn an_altered_file_is_refused_by_name() {
    let (regex, env) = (encrypted("regex.yaml"), encrypted("app.env"));
    let password = regex.lines().find(|line| line.contains("password:")).unwrap();
    for (text, cause) in [
        (regex.replace("name: login", "name: other"), "MAC"),
        (regex.replace(password, ""), "MAC"),
        (regex.replace("lastmodified: \"2", "lastmodified: \"1"), "MAC"),
        (regex.replace("    version:", "    mac_only_encrypted: true\n    version:"), "MAC"),
        (format!("{regex}---\nkind: Added\n"), "MAC"),
        (env.replace("db.example", "evil.example"), "MAC"),
        (regex.replace("password:", "moved:"), "changed or moved"),
        (encrypted("mac-only.yaml").replace("stringData:\n", "stringData:\n    added: x\n"), "should be encrypted"),
        (regex.replace("YWdl", "YWdm"), "data key"),
        (regex.replace("stringData:", "<<<<<<< HEAD\nstringData:"), "invalid YAML"),
        (encrypted("store.bin")[..200].into(), "invalid YAML"),
    ] {
        assert_refused(plain("login.yaml", text), &["login.yaml", cause]);
    }
}

#[test]
fn with_mac_only_encrypted_the_plain_values_may_be_edited() {
    let edited = plain("a.yaml", encrypted("mac-only.yaml").replace("name: login", "name: other")).unwrap();
    assert_eq!(names(&yaml::documents(&edited).unwrap()), ["other", "settings"]);
}

#[test]
fn any_one_recipients_key_is_enough_and_a_missing_one_is_its_own_error() {
    let expected = plain("a.json", encrypted("secret.json")).unwrap();
    assert_eq!(open("a.json", encrypted("two-keys.json"), &keys("other")).unwrap().0, expected);
    assert_eq!(open("a.json", encrypted("hybrid.json"), &keys("hybrid")).unwrap().0, expected);
    let error = open("a.json", encrypted("secret.json"), &keys("other")).unwrap_err();
    assert!(
        matches!(&error, BundleError::MissingKey { file, recipients } if file == "a.json" && recipients.contains("age1"))
    );
}

#[test]
fn keys_of_other_kinds_are_named() {
    for (keys, cause) in [
        (json!({"pgp": [{"fp": "A"}], "kms": [{"arn": "a"}], "age": []}), "only PGP and AWS KMS keys"),
        (json!({"age": [{"recipient": "ssh-ed25519 AAAA"}]}), "SSH or plugin"),
        (json!({"key_groups": [{}, {}]}), "several key groups"),
    ] {
        let mut file: Value = serde_json::from_str(&encrypted("secret.json")).unwrap();
        json_patch::merge(&mut file["sops"], &keys);
        assert_refused(plain("a.json", file.to_string()), &["a.json", cause]);
    }
}

#[test]
fn a_key_file_may_hold_several_keys_and_a_bad_one_is_not_quoted() {
    let both = String::from_utf8([fixture("other.agekey"), fixture("test.agekey")].concat()).unwrap();
    let mut keys = DecryptionKeys::default();
    let text = format!("\u{FEFF}AGE-SECRET-KEY-1hunter2\n\n{both}").replace('\n', " \r\n");
    assert_refused(keys.add(text.as_bytes(), "site.agekey"), &["site.agekey", "line 1"]);
    assert_eq!(format!("{keys:?}"), "Keys(2)");
    assert!(open("a.env", encrypted("app.env"), &keys).is_ok());
}

#[test]
fn ciphertext_without_its_block_is_refused_in_files_and_in_rendered_objects() {
    assert_refused(bundle(&[("login.yaml", &stripped())], &json!({})), &["login.yaml", "ciphertext"]);
    assert_refused(bundle(&[("values.sops.yaml", &stripped())], &json!({})), &["values.sops.yaml", "ciphertext"]);
    let value = yaml::document(stripped().as_bytes()).unwrap()["stringData"]["password"].clone();
    let mut wrapped = BASE64_STANDARD.encode(value.as_str().unwrap());
    wrapped.insert(70, '\n');
    let data = json!({"PASSWORD": wrapped});
    let generated = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "made"}, "data": data});
    assert_refused(refuse_ciphertext(&[generated]), &["made", "ciphertext"]);
}

#[test]
fn an_encrypted_file_inside_a_secret_is_refused_unless_the_secret_opts_out() {
    for name in ["values.yaml", "secret.json", "app.env", "app.ini", "store.bin"] {
        let (text, encode) = (encrypted(name), |text: &str| BASE64_STANDARD.encode(text));
        for (section, value) in [("data", encode(&text)), ("data", encode(&encode(&text))), ("stringData", text)] {
            let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "made"}});
            secret[section] = json!({"file": value});
            assert_refused(refuse_ciphertext(&[secret.clone()]), &["made", "ciphertext"]);
            secret["metadata"]["annotations"] = json!({"mooring.dev/decrypt": "false"});
            assert_eq!(refuse_ciphertext(&[secret]), Ok(()));
        }
    }
}

#[test]
fn values_that_were_committed_decrypted_are_refused_by_name_where_they_would_count() {
    let with =
        |name| bundle(&[("app/Chart.yaml", CHART), (name, "password: hunter2")], &json!({"helm": {"chart": "app"}}));
    for name in ["values.sops.yaml", "app/values.sops.yaml"] {
        assert_refused(with(name), &[name, "not encrypted"]);
    }
    assert!(with("other/values.sops.yaml").is_ok() && with("app/old-values.sops.yaml").is_ok());
}

#[test]
fn a_pattern_that_does_not_compile_matches_no_key() {
    let mut file: Value = serde_json::from_str(&encrypted("secret.json")).unwrap();
    json_patch::merge(&mut file["sops"], &json!({"unencrypted_suffix": null, "unencrypted_regex": "(?x)."}));
    let selection = Metadata::read("a.json", file["sops"].take()).unwrap().selection();
    assert!(!selection.matches("password") && selection.encrypts(false) == Some(true));
}

#[test]
fn mentions_of_sops_and_objects_for_an_operator_are_left_alone() {
    let first = encrypted("regex.yaml").split_once("\n---\n").unwrap().0.to_owned();
    let for_operator =
        first.replace("apiVersion: v1\nkind: Secret", "apiVersion: isindir.github.com/v1\nkind: SopsSecret");
    let opted_out = first.replace("metadata:\n", "metadata:\n    annotations: {mooring.dev/decrypt: 'false'}\n");
    let data = json!({"whole": first, "sample": "ENC[AES256_GCM,data:...,type:str]"});
    let quoting = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data}).to_string();
    let readme = format!("# Secrets\n\nThey look like this:\n\n```\n{first}\n{}```\n", encrypted("app.env"));
    let all = files(&[("a.yaml", &for_operator), ("b.yaml", &opted_out), ("c.json", &quoting), ("README.md", &readme)]);
    let scanned = scan(all.clone(), &deployment(&json!({}))).unwrap();
    assert!(!scanned.needs_keys());
    assert_eq!(scanned.decrypt(&DecryptionKeys::default()).unwrap().files, all);
    assert_eq!(refuse_ciphertext(&layout(all, &deployment(&json!({}))).unwrap().objects), Ok(()));
}

#[test]
fn a_bundle_can_be_laid_out_for_packing_without_its_key() {
    let packed = layout(files(&[("a.yaml", &encrypted("regex.yaml"))]), &deployment(&json!({}))).unwrap();
    assert_eq!(names(&packed.objects), ["login", "settings"]);
}

#[test]
fn another_clusters_overlay_needs_no_key() {
    let (ours, theirs) = (encrypted("secret.json"), encrypted("hybrid.json"));
    let raw = [("overlays/dev/s.json", ours.as_str()), ("overlays/prod/s.json", &theirs)];
    let left = bundle(&raw, &json!({"yaml": {"overlays": ["dev"]}})).unwrap();
    assert_eq!(left.keys().collect::<Vec<_>>(), ["overlays/dev/s.json"]);
    assert_refused(bundle(&raw, &json!({"yaml": {"overlays": ["prod"]}})), &["overlays/prod/s.json", "no age key"]);

    let kustomized = [
        ("base/kustomization.yaml", "resources: [s.json]"),
        ("base/s.json", &ours),
        ("dev/kustomization.yaml", "resources: [../base]"),
        ("prod/kustomization.yaml", "resources: [../base, s.json]"),
        ("prod/s.json", &theirs),
    ];
    let left = bundle(&kustomized, &json!({"kustomize": {"dir": "dev"}})).unwrap();
    assert!(String::from_utf8_lossy(&left["base/s.json"]).contains("hunter2") && !left.contains_key("prod/s.json"));
}

#[test]
fn values_leave_the_files_and_make_the_inputs_secret() {
    let all = files(&[("app/Chart.yaml", CHART), ("app/values.sops.yaml", &encrypted("values.yaml"))]);
    let scanned = scan(all, &deployment(&json!({"helm": {"chart": "app"}}))).unwrap();
    assert!(scanned.needs_keys());
    let Decrypted { files, values, redactor } = scanned.decrypt(&keys("test")).unwrap();
    assert_eq!(files.keys().collect::<Vec<_>>(), ["app/Chart.yaml"]);
    assert_eq!(values, parse_values(&fixture("plain/values.yaml"), "plain").unwrap());
    let mut object = json!({"data": {"loud": "HUNTER2-VALUES"}});
    redactor.object(&crate::api::keys::ObjectKey::default(), &mut object, &|_| "***".into());
    assert_eq!(object["data"]["loud"], "***");
}

#[test]
fn the_redactor_learns_what_was_encrypted_but_not_what_identifies_an_object() {
    let shown = |name| open(name, encrypted(name), &keys("test")).unwrap().1.text("Secret login backend hunter2-yaml");
    assert_eq!(shown("regex.yaml").to_string(), "Secret login backend ***");
    assert_eq!(shown("objects.yaml").to_string(), "Secret login *** ***");
}

#[test]
fn random_damage_causes_no_panic_and_no_error_that_quotes_a_value() {
    let (mut random, keys, mut refused) = (fastrand::Rng::with_seed(1), keys("test"), 0);
    for name in ["regex.yaml", "values.yaml", "secret.json", "app.env", "app.ini", "store.bin"] {
        let original = encrypted(name).into_bytes();
        for _ in 0..150 {
            let (mut data, at) = (original.clone(), random.usize(..original.len()));
            let end = data.len().min(at + random.usize(..3).pow(6));
            let pieces = ["", "\n", "[", "{", "\"\"\"", "&a ", "*a", ": ", "=", "__list_9", "\n---\n", "é", "\0", "#"];
            data.splice(at..end, random.choice(pieces).unwrap().bytes());
            match open(name, data.clone(), &keys) {
                // Either it is no longer a file of sops, or the damage was outside what the MAC covers.
                Ok((out, _)) => {
                    assert!(out == data || String::from_utf8_lossy(&out).contains("hunter2"), "{name} {at}");
                }
                Err(error) => {
                    assert!(error.to_string().contains(name) && !error.to_string().contains("hunter2"), "{error}");
                    refused += 1;
                }
            }
        }
    }
    assert!(refused > 450, "{refused}");
}

/// Encrypts as sops does, under the data key of a fixture.
struct Encryptor {
    cipher: Gcm,
    mac: Sha512,
}

impl Encryptor {
    fn file(mut document: Value) -> Value {
        let mut block = serde_json::from_str::<Value>(&encrypted("secret.json")).unwrap()["sops"].take();
        let metadata = Metadata::read("", block.clone()).unwrap();
        let cipher = Gcm::new_from_slice(&metadata.data_key("", &keys("test")).unwrap()).unwrap();
        let mut this = Self { cipher, mac: Sha512::new() };
        this.walk(&mut document, "");
        block["mac"] = this.seal(&hex::encode_upper(this.mac.clone().finalize()), "str", &metadata.last_modified);
        document["sops"] = block;
        document
    }

    fn walk(&mut self, value: &mut Value, path: &str) {
        let kind = match value {
            Value::Array(items) => return items.iter_mut().for_each(|item| self.walk(item, path)),
            Value::Object(members) => {
                return members.iter_mut().for_each(|(key, member)| self.walk(member, &format!("{path}{key}:")));
            }
            Value::String(text) if !text.is_empty() => "str",
            Value::Number(_) => "float",
            Value::Bool(_) => "bool",
            _ => return,
        };
        self.mac.update(mac_text(value));
        *value = self.seal(&mac_text(value), kind, path);
    }

    fn seal(&self, text: &str, kind: &str, path: &str) -> Value {
        let sealed =
            self.cipher.encrypt(&[7; 32].into(), Payload { msg: text.as_bytes(), aad: path.as_bytes() }).unwrap();
        let [data, iv, tag] =
            [&sealed[..text.len()], &[7; 32], &sealed[text.len()..]].map(|part| BASE64_STANDARD.encode(part));
        format!("ENC[AES256_GCM,data:{data},iv:{iv},tag:{tag},type:{kind}]").into()
    }
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i32>().prop_map(|whole| (f64::from(whole) + 0.25).into()),
        "(yes|~|0x1F|[ -~\n\té😀]{0,20})".prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map("(on|1|[a-z:# é]{0,6})", inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

    #[test]
    fn any_document_survives_in_yaml_and_in_json(value in any_value()) {
        let document = json!({"root": value});
        let file = Encryptor::file(document.clone());
        for (name, text) in [("a.yaml", yaml::to_string(&file)), ("a.json", file.to_string())] {
            prop_assert_eq!(&yaml::document(&plain(name, text).unwrap()).unwrap(), &document);
        }
    }
}

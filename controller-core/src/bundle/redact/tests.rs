use proptest::prelude::*;
use serde_json::json;

use super::object::LAST_APPLIED;
use super::*;
use crate::bundle::fixtures::seeded;

#[test]
fn a_patch_for_a_secret_shows_only_key_names() {
    let patch = json!({"data": {"pin": "MQ==", "gone": null}, "metadata": {"annotations": {LAST_APPLIED: "{..}"}}});
    let shown = Redactor::default().patch(&ObjectKey::new("v1", "Secret", "ns", "s"), patch).to_string();
    assert_eq!(
        shown,
        format!(r#"{{"data":{{"gone":null,"pin":"***"}},"metadata":{{"annotations":{{"{LAST_APPLIED}":"***"}}}}}}"#)
    );
}

#[test]
fn a_known_value_is_masked_in_every_form() {
    let mut redactor = Redactor::default();
    redactor.learn_object(
        &json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": BASE64_STANDARD.encode("hun\"ter2")}}),
    );
    redactor
        .learn_values(&values(json!({"a": {"db": {"password": "hun\"ter2-longer", "port": 5432}}})), Inputs::Secret);
    let text = format!(r#"hun"ter2-longer "hun\"ter2" {} 5432"#, BASE64_STANDARD.encode("hun\"ter2"));
    assert_eq!(redactor.text(&text).to_string(), r#"*** "***" *** ***"#);
}

#[test]
fn a_value_of_many_lines_is_masked_when_it_is_reflowed() {
    let mut redactor = Redactor::default();
    redactor.learn_values(&values(json!({"a": "first line\n  second line\n"})), Inputs::Secret);
    assert_eq!(redactor.text("bad key first line second line").to_string(), "bad key *** ***");
}

#[test]
fn a_huge_patch_stays_json_and_fits() {
    let patch = json!({"data": {"file": "é".repeat(100_000)}});
    let shown = Redactor::default().patch(&ObjectKey::new("v1", "ConfigMap", "ns", "c"), patch).to_string();
    assert!(shown.len() < MAX_SHOWN && serde_json::from_str::<Value>(&shown).is_ok());
}

fn values(values: Value) -> Map<String, Value> {
    serde_json::from_value(values).unwrap()
}

/// Knows `values` as those of a Secret among the manifests.
fn knowing(values: &[&str]) -> Redactor {
    let mut redactor = Redactor::default();
    redactor.learn_object(&json!({"apiVersion": "v1", "kind": "Secret", "stringData": values}));
    redactor
}

fn masked(redactor: &Redactor, mut object: Value) -> Value {
    redactor.object(&ObjectKey::of(&object), &mut object, &|_| MASK.into());
    object
}

fn workload(env: &str) -> Value {
    let labels = json!({"app": "postgres"});
    let container = json!({
        "name": "postgres",
        "image": "postgres:16",
        "env": [{"name": "USER", "value": env}],
        "envFrom": [{"secretRef": {"name": "postgres-login"}}],
        "resources": {"limits": {"memory": "1Gi"}},
        "volumeMounts": [{"name": "data", "mountPath": "/var/lib/postgresql"}],
    });
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    let spec =
        json!({"replicas": 2, "serviceName": "postgres", "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "postgres"}, "spec": spec})
}

#[test]
fn a_value_is_learnt_from_base64_that_is_broken_into_lines() {
    let mut redactor = Redactor::default();
    redactor.learn_object(&json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "aHVu\ndGVyMg==\n"}}));
    assert_eq!(redactor.text("bad hunter2").to_string(), "bad ***");
}

#[test]
fn an_escaped_value_is_masked_whole() {
    let redactor = knowing(&["a&b<\"c\\é\u{1}'d"]);
    for form in [
        r#"a\u0026b\u003c\"c\\é\u0001'd"#,
        r#"a\\u0026b\\u003c\\\"c\\\\é\\u0001'd"#,
        r#"a&b<\"c\\é\x01'd"#,
        r#"a&b<\"c\\\u00e9\u0001'd"#,
        "a&amp;b&lt;&#34;c\\é\u{1}&#39;d",
        "a%26b%3C%22c%5C%C3%A9%01%27d",
    ] {
        assert_eq!(redactor.text(&format!("({form})")).to_string(), "(***)");
    }
}

#[test]
fn a_piece_that_a_parser_quotes_is_masked_and_a_shared_word_is_not() {
    let redactor = knowing(&["correcthorse-battery", "*anchor rest", "x: Tr0ub4dor", "my-password-here"]);
    for (text, shown) in [
        ("cannot unmarshal !!str `correct...` into int", "cannot unmarshal !!str `***...` into int"),
        ("unknown anchor 'anchor' referenced", "unknown anchor '***' referenced"),
        ("got=Tr0ub4dor", "got=***"),
        ("the password is not correct", "the password is not correct"),
    ] {
        assert_eq!(redactor.text(text).to_string(), shown);
    }
}

#[test]
fn a_user_name_is_masked_as_a_value_but_not_in_names_labels_or_images() {
    assert_eq!(masked(&knowing(&["postgres"]), workload("user=postgres")), workload("user=***"));
}

#[test]
fn with_secret_inputs_an_object_keeps_its_structure_and_loses_its_free_text() {
    let mut redactor = Redactor::default();
    redactor.learn_values(&values(json!({"a": {"user": "postgres"}})), Inputs::Secret);
    assert_eq!(masked(&redactor, workload("POSTGRES")), workload("***"));
    let settings = json!({"data": {"name": "POSTGRES", "image": "POSTGRES"}});
    assert_eq!(masked(&redactor, settings), json!({"data": {"name": "***", "image": "***"}}));
}

#[test]
fn with_secret_inputs_a_patch_has_paths_and_harmless_values() {
    let (mut marked, mut redactor) = (Redactor::default(), Redactor::default());
    marked.mark_secret_inputs();
    redactor.extend(&marked);
    redactor.learn_decrypted(&json!([123_456, "hunter2"]));
    let spec = |text, pin, key: &str| json!({"image": "a/b:1", "on": true, "replicas": 3, "gone": null, "url": text, "pin": pin, key: 1});
    let patch = json!({"metadata": {"labels": {"sum": "ab12"}}, "spec": spec("2RETNUH", json!(123_456), "hunter2")});
    let expected = json!({"metadata": {"labels": {"sum": "***"}}, "spec": spec("***", json!("***"), "***")});
    assert_eq!(redactor.patch(&ObjectKey::default(), patch).to_string(), expected.to_string());
}

#[test]
fn untrusted_text_shows_only_masked_and_is_cut_afterwards() {
    let password = "long-".repeat(100);
    let text = Untrusted::from(format!("bad {password} and more"));
    assert_eq!(format!("{text:?}"), "Untrusted(..)");
    assert_eq!(knowing(&[&password]).mask(&text).shorten(11).to_string(), "bad *** and...");
}

#[test]
fn joined_redactors_forget_nothing_and_leave_their_sources_alone() {
    let (first, values) = (knowing(&["value-first"]), (10..40).map(|n| format!("value-{n}")).collect::<Vec<_>>());
    let mut all = first.clone();
    for value in &values {
        all.extend(&knowing(&[value]));
    }
    assert_eq!(all.text(&format!("value-first {}", values.join(" "))).to_string(), ["***"; 31].join(" "));
    assert_eq!(first, knowing(&["value-first"]));
}

#[test]
fn a_trust_store_beside_a_large_config_map_is_masked() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut lines =
        |count| -> Vec<String> { (0..count).map(|_| (0..64).map(|_| random.alphanumeric()).collect()).collect() };
    let (store, file) = (lines(3500), lines(14_000).join("\n"));
    let redactor = knowing(&[&store.join("\n"), "hunter2"]);
    let shown = redactor.text(&format!("{file} {} hunter2", store[1700])).to_string();
    assert!(shown == format!("{file} *** ***"));
}

#[test]
fn a_short_line_of_a_large_secret_is_found_in_each_form() {
    let file: Vec<String> = (0..5000).map(|n| format!(r#""key{n}": "a&b/{n}","#)).collect();
    let redactor = knowing(&[&file.join("\n")]);
    let text = r#"at "key77": "a&b/77", or \"key4999\": \"a\u0026b/4999\", but not "key5000""#;
    assert_eq!(redactor.text(text).to_string(), r#"at *** or *** but not "key5000""#);
}

#[test]
fn a_short_value_is_masked_where_it_stands_alone_and_any_in_another_case() {
    let redactor = knowing(&["4711", "x!y", "7", "true", "c0ffee-beef"]);
    for (text, shown) in [
        ("the pin 4711 is wrong: 4711.", "the pin *** is wrong: ***."),
        ("login=x!y, code \"7\"", "login=***, code \"***\""),
        ("pod web-4711 on 10.0.4711.1: 7 of 14711 are true", "pod web-4711 on 10.0.4711.1: 7 of 14711 are true"),
        ("bad C0FFEE-BEEF", "bad ***"),
    ] {
        assert_eq!(redactor.text(text).to_string(), shown);
    }
}

#[test]
fn with_secret_inputs_a_refusal_has_no_value() {
    let mut redactor = Redactor::default();
    redactor.mark_secret_inputs();
    for (text, shown) in [
        (
            r#"spec.type: Unsupported value: "a: \"b\\": supported values: "X""#,
            r#"spec.type: Unsupported value: ***: supported values: "X""#,
        ),
        (r#""port: Invalid value: \"a\\\": b\": too high""#, r#""port: Invalid value: ***: too high""#),
        (
            "[a: Invalid value: 70000: too high, b: Duplicate value: 12]",
            "[a: Invalid value: ***: too high, b: Duplicate value: ***]",
        ),
        (r#"Invalid value: map[string]interface {}{"a":"}", "b":1}: no"#, "Invalid value: ***: no"),
        (".data.a: expected string, got &value.valueUnstructured{Value:12}", ".data.a: expected string, got &***"),
        ("Invalid value: \"cut off: é", "Invalid value: ***"),
    ] {
        assert_eq!(redactor.text(text).to_string(), shown);
        assert_eq!(Redactor::default().text(text).to_string(), text);
    }
}

#[test]
fn what_a_template_has_made_of_a_secret_is_masked_when_an_operator_quotes_it() {
    let mut redactor = Redactor::default();
    redactor.mark_lookup();
    let spec = json!({"url": "db://u:2retnuh-etis@db", "word": "swordfish", "cluster": "shop-db", "verb": "start"});
    redactor.learn_objects([&json!({"kind": "Database", "metadata": {"name": "shop-db"}, "spec": spec})]);
    let text = "shop-db cannot restart: db://u:2retnuh-etis@db refuses 2retnuh-etis and swordfish";
    assert_eq!(redactor.text(text).to_string(), "shop-db cannot restart: *** refuses *** and ***");
}

#[test]
fn a_reviewer_sees_inline_values_but_for_credentials_and_a_report_keeps_names_and_numbers() {
    let env = json!([{"name": "API_TOKEN", "value": "tok-1"}]);
    let inline = json!({"mode": "winter", "size": 12_345, "app": "postgres", "db": {"password": "hunter2"}, "env": env,
        "url": "db://u:p@db", "existingSecret": "login-1", "held": "in-a-secret"});
    let mut redactor = Redactor::default();
    redactor.learn_values(&values(inline), Inputs::Inline);
    redactor
        .learn_objects([&workload(""), &json!({"apiVersion": "v1", "kind": "Secret", "stringData": ["in-a-secret"]})]);
    let settings = |texts: [&str; 7]| json!({"data": texts, "size": 12_345});
    let plain = settings(["winter", "postgres", "login-1", "hunter2", "tok-1", "db://u:p@db", "in-a-secret"]);
    let reviewed = settings(["winter", "postgres", "login-1", "***", "***", "***", "***"]);
    assert_eq!(masked(&redactor, plain.clone()), reviewed);
    let reported = settings(["***", "postgres", "***", "***", "***", "***", "***"]);
    assert_eq!(redactor.patch(&ObjectKey::default(), plain).to_string(), reported.to_string());
    assert_eq!(redactor.text("postgres has 12345 in winter").to_string(), "postgres has 12345 in ***");

    redactor.mark_lookup();
    assert_eq!(masked(&redactor, json!({"data": ["winter", "looked up"]})), json!({"data": ["winter", "***"]}));
}

#[test]
fn only_a_lookup_that_may_be_of_a_secret_counts() {
    for (template, counts) in [
        (r#"{{ (lookup "v1" "Secret" .Release.Namespace "db").data }}"#, true),
        ("{{- $old := lookup\n  \"v1\" $kind \"\" \"\" }}", true),
        (r#"{{ lookup "v1" "ConfigMap" "ns" "a" }}"#, false),
        (
            r#"lookup "v1" "Secret" {{/* lookup the Secret */}} {{ .Values.lookup | quote }} {{ include "a.lookup" . }}"#,
            false,
        ),
    ] {
        assert_eq!(looks_up_secrets(template), counts, "{template}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_value_is_found_in_any_text_and_at_any_place_in_base64(
        values in prop::collection::vec("(same-start-of-more-than-one-block-){0,2}[!-)+-~é]{8,80}", 1..4),
        before in "[ a-zü]{0,5}",
    ) {
        let redactor = knowing(&values.iter().map(String::as_str).collect::<Vec<_>>());
        for value in &values {
            let shown = redactor.text(&format!("\n{value}\n")).to_string();
            prop_assert_eq!(shown.replace(MASK, ""), "\n\n");
            let encoded = redactor.text(&BASE64_STANDARD.encode(format!("{before}{value}."))).to_string();
            prop_assert!(encoded.replace(MASK, "").len() <= before.len() * 4 / 3 + 7, "{}", encoded);
        }
    }
}

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

fn value_of(text: &str) -> Value {
    document(format!("v: {text}\n").as_bytes()).unwrap_or_else(|error| panic!("{text:?}: {error}"))["v"].take()
}

fn refusal(text: impl AsRef<[u8]>) -> String {
    documents(text.as_ref()).unwrap_err().to_string()
}

#[test]
fn scalars_mean_what_they_mean_to_kubectl() {
    for (text, value) in [
        ("0644", json!(420)),
        ("0o17", json!(15)),
        ("08", json!(8)),
        ("-0x1F", json!(-31)),
        ("0b11", json!(3)),
        ("1_000", json!(1000)),
        ("1.0", json!(1)),
        ("1e3", json!(1000)),
        ("1.10", json!(1.1)),
        (".5", json!(0.5)),
        ("9007199254740993", json!(9_007_199_254_740_993_i64)),
        ("-9223372036854775808", json!(i64::MIN)),
        ("123e45", json!(1.23e47)),
        ("yes", json!(true)),
        ("n", json!(false)),
        ("OFF", json!(false)),
        ("~", json!(null)),
        ("'on'", json!("on")),
        ("!!str 1", json!("1")),
        ("!!int '1'", json!(1)),
        ("!!binary aGk=", json!("hi")),
        ("!custom 1", json!("1")),
    ] {
        assert_eq!(value_of(text), value, "{text}");
    }
    for text in ["12345e678", "2024-01-02", "1:30", "yES", "0.1.2", "0x", "+inf", "._5", "_1", "0x+1", "=", "<<"] {
        assert_eq!(value_of(text), json!(text));
    }
}

#[test]
fn keys_and_merges_follow_kubectl() {
    for (text, value) in [
        ("{on: 1, 'off': 2, 0x10: 3, 1.50: 4, 1e6: 5}", json!({"true": 1, "off": 2, "16": 3, "1.5": 4, "1e+06": 5})),
        ("{a: 1, a: 2}", json!({"a": 2})),
        ("[&m {a: 1, b: 1}, {a: 0, <<: *m, b: 2}]", json!([{"a": 1, "b": 1}, {"a": 1, "b": 2}])),
        ("{<<: [{a: 1}, {a: 2, b: 2}]}", json!({"a": 1, "b": 2})),
        ("{'<<': {a: 1}}", json!({"<<": {"a": 1}})),
    ] {
        assert_eq!(value_of(text), value, "{text}");
    }
}

#[test]
fn slips_that_kubectl_accepts_are_accepted() {
    for (text, value) in [
        ("'é'#note", json!("é")),
        ("[-, a]#note", json!(["-", "a"])),
        ("{\n\t\"a\": [\n\t\t'b'\n\t]\n}", json!({"a": ["b"]})),
        ("\n- [\n\t1]", json!([[1]])),
        ("'a\nb'", json!("a b")),
        ("|\n  a\u{2028}  b\n  c", json!("a\u{2028}b\nc\n")),
        ("'a\u{2029}  b'", json!("a\u{2029}b")),
    ] {
        assert_eq!(value_of(text), value, "{text}");
    }
}

#[test]
fn the_dialects_differ_where_their_libraries_do() {
    let read = |dialect| only(read(b"a: on\nb: 1.0\n<<: {a: 2}\nc: |\n  x", dialect, &mut Budget::default()).unwrap());
    assert_eq!(read(Dialect::Kubectl), Ok(json!({"a": 2, "b": 1, "c": "x\n"})));
    assert_eq!(read(Dialect::Settings), Ok(json!({"a": 2, "b": 1.0, "c": "x"})));
    assert_eq!(read(Dialect::Kyaml), Ok(json!({"a": "on", "b": 1, "c": "x"})));
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_documents() {
    let text = "# title\n---\n---\na: |\n  é😀\n--- # next\n{\n\t\"b\": 1.0\n}\n---\n";
    let marked = format!("\u{FEFF}{text}");
    for bytes in [
        text.as_bytes().to_vec(),
        marked.replace('\n', "\r\n").into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        "%YAML 1.1\n---\na: \"é😀\\n\"\n...\n---#\n\u{FEFF}b: 1".into(),
        br#"{"a": "\u00e9\ud83d\ude00\n"} {"b": 1}"#.to_vec(),
        "{\"a\": \"é😀\\n\"} # note\n--- {b: 1}".into(),
    ] {
        assert_eq!(documents(&bytes), Ok(vec![json!({"a": "é😀\n"}), json!({"b": 1})]), "{bytes:?}");
    }
}

#[test]
fn one_document_is_null_when_absent_and_an_error_when_several() {
    assert_eq!(document(b"# nothing\n---\n"), Ok(Value::Null));
    assert_eq!(document(b"a: 1\n---\n# b\nb: 2\n"), Err(YamlError::Several { line: 4 }));
}

#[test]
fn an_error_gives_the_place_and_the_cause_but_no_text() {
    for (text, expected) in [
        (&b"a: 1\n---\nb: {c: hunter2\n"[..], "line 3, column 4: unclosed bracket"),
        (b"a: 1\nb: @hunter2", "line 2, column 4: a value that starts with this character needs quotes"),
        (b"a: *hunter2", "unknown anchor"),
        (b"a: &hunter2 [*hunter2]", "contains itself"),
        (b"a: !!int hunter2", "does not fit its tag"),
        (b"a: {{ hunter2 }}", "needs quotes"),
        (b"~: hunter2", "key cannot be empty"),
        (b"<<: hunter2", "needs a map"),
        (b"z: 1\n---\na:\xC2\xA0hunter2\nb: 1", "line 3 has a no-break space"),
        (b"a: .inf", "infinite"),
        (b"a:\n\tb: hunter2", "tabs cannot indent"),
        (b"a:\n  b: 1\n\tc: hunter2", "tab"),
        (b"a: 1\n...\nb: hunter2", "must start with ---"),
        (b"a: 1\nb\0: hunter2", "line 2, column 2: control characters"),
        (b"a: 1\nb: hunter2\xE9", "neither UTF-8 nor UTF-16 (line 2)"),
        (b"\xFF\xFEa\0\0\xD8", "neither UTF-8 nor UTF-16"),
    ] {
        let message = refusal(text);
        assert!(message.contains(expected) && !message.contains("hunter2"), "{expected}: {message}");
    }
}

#[test]
fn each_limit_is_named() {
    let nested = |depth| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    assert!(documents(nested(100).as_bytes()).is_ok());
    let laughs =
        (1..30).fold("a0: &a0 [x]\n".to_owned(), |text, n| text + &format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let stacked = format!("a: &a {0}1{1}\nb: {0}*a{1}", "[".repeat(60), "]".repeat(60));
    for (text, limit) in [
        (nested(101), Limit::Depth),
        ("[".repeat(100_000), Limit::Depth),
        ("- ".repeat(100_000), Limit::Depth),
        (stacked, Limit::Depth),
        (laughs, Limit::Aliases),
        (format!("{{\"a\":[{}1]}}", "{},".repeat(600_000)), Limit::Memory),
        ("{}".repeat(10_001), Limit::Documents),
    ] {
        assert_eq!(documents(text.as_bytes()), Err(limit.into()));
    }
}

#[test]
fn yaml_for_people_is_plain_where_that_is_safe() {
    let value = json!({
        "on": ["0644", "1:30", "100m", "--v=2", {"b": [], "a": [1e30]}],
        "script": "a\n\n  b\n",
        "spec": {"image": "app:1", "lead": " a\nb"},
    });
    let expected = r#""on":
- "0644"
- "1:30"
- 100m
- --v=2
- a:
  - 1.0e+30
  b: []
script: |
  a

    b
spec:
  image: app:1
  lead: |2-
     a
    b
"#;
    assert_eq!(to_string(&value), expected);
}

#[test]
fn a_stream_has_one_line_for_each_object() {
    let objects = [json!({"a": "x\n---\n😀\u{85}"}), json!({"b": "on"})];
    assert_eq!(stream(&objects), "---\n{\"a\":\"x\\n---\\n😀\\u0085\"}\n---\n{\"b\":\"on\"}\n");
}

fn any_value() -> impl Strategy<Value = Value> {
    let text =
        || prop_oneof![8 => "([-a0-9.:#_e'\"<|~ \t\n]|on|---|\n|\\PC|\\p{Cc}|\u{2028}){0,8}", 1 => "k{990,1100}"];
    let leaf = prop_oneof![
        1 => any::<Option<bool>>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<f64>().prop_map(Value::from),
        6 => text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(text(), inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_reads_back_the_same(value in any_value()) {
        let object = json!({"v": value});
        let line = stream(std::slice::from_ref(&object));
        // The comment takes the line off the path for JSON.
        for text in [to_string(&object), format!("{line}# end"), line] {
            let read = read(text.as_bytes(), Dialect::Settings, &mut Budget::default()).and_then(only);
            prop_assert_eq!(read.as_ref(), Ok(&object), "{}", text);
        }
    }

    #[test]
    fn any_text_gives_documents_that_can_be_written_or_an_error(text in "([-a1:#,&*!?|>'\"{}\\[\\]é \t\r\n\u{2028}\u{FEFF}]|: |\n|---|<<){0,24}") {
        if let Ok(found) = documents(text.as_bytes()) {
            prop_assert_eq!(documents(stream(&found).as_bytes()), Ok(found));
        }
    }
}

//! Block text reaches the cluster to the byte.

use e2e::Site;

#[test]
fn block_text_that_ends_a_document_keeps_its_last_newline() {
    let ending_in = |name: &str, style: &str, text: &str| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  value: {style}\n{text}")
    };
    let (literal, stripped) =
        (ending_in("literal", "|", "    one\n    two\n"), ending_in("stripped", "|-", "    one\n"));
    let (first, last) = (ending_in("first", "|", "    one\n"), ending_in("last", ">", "    one\n    two\n"));
    for folder in ["templates", "manifests"] {
        let mut bundle = Site::shared().bundle("block");
        if folder == "templates" {
            bundle.chart([]);
        }
        bundle.file(&format!("{folder}/alone.yaml"), literal.as_str());
        bundle.file(&format!("{folder}/several.yaml"), [first.as_str(), &stripped, &last].join("---\n")).deploy();
        let values = ["literal", "first", "stripped", "last"].map(|name| bundle.value(name));
        assert_eq!(values, ["one\ntwo\n", "one\n", "one", "one two\n"], "in {folder}");
    }
}

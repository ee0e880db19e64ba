//! Reading Helm's errors. It has one exit code, so only its words tell a wrong bundle from a bad moment.

use std::sync::LazyLock;

use regex::Regex;

/// The forms in which Helm and kustomize quote a Secret's data: JSON or Go maps, YAML blocks, literals, and one value.
static QUOTED_DATA: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forms = [
        r#"\b(?:data|stringData)\\*"?: ?(?:map\[[^\]]*\]|\{[^}]*\})"#,
        r"(?m:^(?:data|stringData):\n(?:[ \t].*\n?|\n)*)",
        r"literal sources? .*",
        r"\{Value:[^}]*\}",
    ];
    Regex::new(&forms.join("|")).ok()
});

/// The error itself, without the log lines before it and without any Secret's data.
pub fn message(stderr: &str) -> String {
    let is_about_secrets = stderr.contains("Secret") || stderr.contains("literal source");
    let masked = QUOTED_DATA.as_ref().filter(|_| is_about_secrets).map(|data| data.replace_all(stderr, "[data] "));
    let stderr = masked.as_deref().unwrap_or(stderr);
    let start = if stderr.starts_with("Error: ") { Some(0) } else { stderr.find("\nError: ").map(|at| at + 1) };
    let text = match start {
        Some(start) => &stderr[start + "Error: ".len()..],
        // A crash prints its cause first, then every goroutine.
        None => stderr.split("\n\n").next().unwrap_or_default(),
    };
    let text =
        ["INSTALLATION FAILED: ", "UPGRADE FAILED: "].iter().fold(text, |text, noise| text.trim_start_matches(noise));
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("Use --debug flag"));
    lines.collect::<Vec<_>>().join(" ")
}

/// Whether the same bundle may well succeed later. Whatever is not known to be the bundle's fault is tried again.
pub fn can_pass(message: &str) -> bool {
    const PASSING: &[&str] = &[
        "failed calling webhook",
        "cluster unreachable",
        "reachability check",
        "connection refused",
        "connection reset",
        "connection lost",
        "i/o timeout",
        "\": context deadline exceeded",
        "client.timeout",
        "request did not complete",
        "within the time allotted",
        "tls handshake",
        "unexpected eof",
        "\": eof",
        "goaway",
        "etcdserver:",
        "is being terminated",
        "unable to handle the request",
        "apiserver is shutting down",
        "too many requests",
        "is forbidden: user",
        "no matches for kind",
        "already allocated",
    ];
    const WRONG: &[&str] = &[
        "unable to convert unstructured object",
        "invalid resource name",
        "rollback-on-failure",
        "kubeversion",
        "chart.yaml",
        "chart.metadata",
        "chart requires",
        "charts are not installable",
        "missing in charts/",
        "error unpacking",
        "cannot load",
        "yaml:",
        "yaml parse error",
        "error converting yaml",
        "error unmarshaling",
        "cannot unmarshal",
        "parse error",
        "execution error",
        "executing \"",
        "template:",
        "error merging manifests",
        "values don't meet",
        "error validating",
        "field not declared in schema",
        "failed to create typed",
        "unknown field",
        " is invalid",
        "cannot be handled as",
        "too long",
        "entity too large",
        "deadline exceeded",
        "timed out waiting",
        "not ready",
        "hooks failed",
        "failed pre-install",
        "failed post-install",
        "the limit of",
    ];
    let message = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    // A hook or an atomic deploy also fails for a reason that passes, such as a webhook that is down.
    says(PASSING) || !says(WRONG)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_lines_and_hints_are_dropped() {
        let stderr =
            "level=WARN msg=\"upgrade failed\"\nError: UPGRADE FAILED: bad\n  thing\n\nUse --debug flag to render\n";
        assert_eq!(message(stderr), "bad thing");
        assert_eq!(message("fatal error: out of memory\n\ngoroutine 1"), "fatal error: out of memory");
    }

    #[test]
    fn a_quoted_secret_loses_its_data_and_keeps_its_name() {
        for stderr in [
            r#"Error: bad {"data":{"a":"hunter2"},"kind":"Secret","metadata":{"name":"login"}}"#,
            r#"Error: patch "{\"data\":{\"a\":\"hunter2\"},\"kind\":\"Secret\"}" of login"#,
            "Error: bad map[kind:Secret metadata:map[name:login] stringData:map[a:hunter2]]",
            "Error: bad\nkind: Secret\nstringData:\n  a: |\n    hunter2\nmetadata:\n  name: login\n",
            "Error: login: literal sources [a=hunter2 b]: invalid literal source hunter2, expected key=value",
            "Error: (ns/login; /v1, Kind=Secret): .data.a: expected string, got &value.valueUnstructured{Value:hunter2}",
        ] {
            let shown = message(stderr);
            assert!(!shown.contains("hunter2") && shown.contains("login"), "{shown}");
        }
    }

    #[test]
    fn a_bad_moment_is_retried_and_a_wrong_bundle_is_not() {
        for passing in [
            r#"Internal error occurred: failed calling webhook "x": context deadline exceeded"#,
            r#"secrets "x" is forbidden: unable to create new content in namespace a because it is being terminated"#,
            r#"failed pre-install: jobs.batch is forbidden: User "x" cannot create resource"#,
            r#"admission webhook "policy" denied the request: no"#,
            r#"ConfigMap "a" in namespace "b" exists and cannot be imported into the current release"#,
            "something that Helm has never said before",
        ] {
            assert!(can_pass(passing), "{passing}");
        }
        for wrong in [
            "chart requires kubeVersion: >= 99 which is incompatible with Kubernetes v1.34.3",
            "failed to create typed patch object (a/b; /v1, Kind=ConfigMap): .spec: field not declared in schema",
            r#"Deployment.apps "web" is invalid: spec.selector: Invalid value: field is immutable"#,
            "release a failed, and has been rolled back due to rollback-on-failure being set: context deadline exceeded",
            "execution error at (demo/templates/a.yaml:1:3): a value is required",
        ] {
            assert!(!can_pass(wrong), "{wrong}");
        }
    }
}

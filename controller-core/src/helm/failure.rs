//! Reading Helm's errors, to show them. Their words decide nothing.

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

/// How Helm repeats the cause that the agent has left in place of a schema.
static UNAVAILABLE_SCHEMA: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"failing loading "unavailable: ([^"]*)": no URLLoader registered for "[^"]*""#).ok());

/// The error itself, without the log lines before it and without any Secret's data.
pub fn message(stderr: &str) -> String {
    // Go's runtime has several ways to say it, with figures that differ from run to run.
    let is_out_of_memory = |line: &str| line.starts_with("fatal error: ") && line.contains(" memory");
    if stderr.lines().any(|line| is_out_of_memory(line) && !line.contains("address")) {
        return super::guard::out_of_memory();
    }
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
    let text = UNAVAILABLE_SCHEMA.as_ref().map_or(text.into(), |form| form.replace_all(text, "$1"));
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("Use --debug flag"));
    lines.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_out_of_memory_names_the_limit_in_the_same_words_each_time() {
        for stderr in [
            "runtime: cannot allocate 8192-byte block\nfatal error: out of memory\n",
            "fatal error: runtime: cannot allocate memory",
        ] {
            assert_eq!(message(stderr), crate::helm::guard::out_of_memory());
        }
    }

    #[test]
    fn log_lines_and_hints_are_dropped() {
        let stderr =
            "level=WARN msg=\"upgrade failed\"\nError: UPGRADE FAILED: bad\n  thing\n\nUse --debug flag to render\n";
        assert_eq!(message(stderr), "bad thing");
        assert_eq!(message("fatal error: stack overflow\n\ngoroutine 1"), "fatal error: stack overflow");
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
}

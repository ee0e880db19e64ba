//! What the readers and the writer share: a document, its dialect, its limits and its errors.

use serde_json::Value;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum YamlError {
    #[error("the text is neither UTF-8 nor UTF-16 (line {line}); save it as UTF-8")]
    Encoding { line: usize },
    #[error("invalid YAML at line {line}, column {column}: {cause}")]
    Syntax { line: usize, column: usize, cause: String },
    #[error("one YAML document is expected, but a second starts at line {line}")]
    Several { line: usize },
    #[error(transparent)]
    Limit(#[from] Limit),
}

#[derive(Clone, Copy, Debug, thiserror::Error, PartialEq, Eq)]
pub enum Limit {
    #[error("the YAML is nested deeper than the limit of 100 levels")]
    Depth,
    #[error("the YAML's aliases expand past the limit of 32 MiB")]
    Aliases,
    #[error("the YAML is past the limit of 256 MiB in memory")]
    Memory,
    #[error("the YAML has more documents than the limit of 10,000 objects")]
    Documents,
}

/// Whose reading to agree with. Go's YAML libraries differ in a few points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Kubectl,
    /// `Chart.yaml` and kustomizations: `1.0` stays a float, and a last line gains no line break.
    Settings,
    /// Overlays and kustomize's plugins: `yes` and `off` are strings, and a key always wins over `<<`.
    Kyaml,
}

#[derive(Debug)]
pub struct Document {
    /// Where it starts, from 1.
    pub line: usize,
    pub value: Value,
}

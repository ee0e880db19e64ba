//! YAML and JSON, read as kubectl reads them.
//!
//! Errors give a place and a cause but never quote the text, which may be a Secret.

mod budget;
mod json;
mod mend;
mod scalar;
mod source;
mod tree;
mod write;

#[cfg(test)]
mod tests;

use serde_json::Value;

pub(crate) use self::budget::Budget;
pub(crate) use self::scalar::plain as plain_scalar;
pub use self::source::text;
pub use self::write::{one_line_of, stream, to_string};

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
pub(crate) enum Dialect {
    Kubectl,
    /// `Chart.yaml` and kustomizations: `1.0` stays a float, and a last line gains no line break.
    Settings,
    /// Overlays and kustomize's plugins: `yes` and `off` are strings, and a key always wins over `<<`.
    Kyaml,
}

#[derive(Debug)]
pub(crate) struct Document {
    /// Where it starts, from 1.
    pub line: usize,
    pub value: Value,
}

/// Every document that is not empty.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, YamlError> {
    Ok(read(bytes, Dialect::Kubectl, &mut Budget::default())?.into_iter().map(|each| each.value).collect())
}

/// The only document, or null if there is none.
pub fn document(bytes: &[u8]) -> Result<Value, YamlError> {
    only(read(bytes, Dialect::Kubectl, &mut Budget::default())?)
}

pub(crate) fn only(documents: Vec<Document>) -> Result<Value, YamlError> {
    let mut documents = documents.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(YamlError::Several { line: second.line }),
        (first, None) => Ok(first.map_or(Value::Null, |first| first.value)),
    }
}

/// As [`documents`], under a budget that several files can share.
pub(crate) fn read(bytes: &[u8], dialect: Dialect, budget: &mut Budget) -> Result<Vec<Document>, YamlError> {
    let text = text(bytes)?;
    let mut documents = Vec::new();
    for part in source::parts(&text) {
        if !json::read(&part, budget, &mut documents)? {
            tree::read(&part, dialect, budget, &mut documents)?;
        }
    }
    if dialect != Dialect::Settings {
        for each in &mut documents {
            scalar::whole_floats_to_integers(&mut each.value);
        }
    }
    Ok(documents)
}

fn keep(documents: &mut Vec<Document>, line: usize, value: Value) -> Result<(), Limit> {
    if value.is_null() {
        return Ok(());
    }
    if documents.len() >= budget::MAX_DOCUMENTS {
        return Err(Limit::Documents);
    }
    documents.push(Document { line, value });
    Ok(())
}

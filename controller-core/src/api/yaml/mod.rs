//! YAML and JSON, read as kubectl reads them.
//!
//! Errors give a place and a cause but never quote the text, which may be a Secret.

mod budget;
mod document;
mod json;
mod mend;
mod scalar;
mod source;
mod tree;
mod write;

#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::budget::Budget;
pub use self::document::{Dialect, Document, Limit, YamlError};
pub use self::scalar::plain as plain_scalar;
pub use self::source::text;
pub use self::write::{one_line_of, stream, to_string};

/// Every document that is not empty.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, YamlError> {
    Ok(read(bytes, Dialect::Kubectl, &mut Budget::default())?.into_iter().map(|each| each.value).collect())
}

/// The only document, or null if there is none.
pub fn document(bytes: &[u8]) -> Result<Value, YamlError> {
    only(read(bytes, Dialect::Kubectl, &mut Budget::default())?)
}

pub fn only(documents: Vec<Document>) -> Result<Value, YamlError> {
    let mut documents = documents.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(YamlError::Several { line: second.line }),
        (first, None) => Ok(first.map_or(Value::Null, |first| first.value)),
    }
}

/// As [`documents`], under a budget that several files can share.
pub fn read(bytes: &[u8], dialect: Dialect, budget: &mut Budget) -> Result<Vec<Document>, YamlError> {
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

//! One encrypted file: which format it has, and its plain text.

use serde_json::{Value, json};

use super::cipher::{CipherError, Decryptor, Leaf, MARKER};
use super::ciphertext::{holds_ciphertext, is_for_operator};
use super::keys::DecryptionKeys;
use super::lines::{Lines, Syntax};
use super::metadata::Metadata;
use super::tree::{self, Node, SopsWalk};
use super::usage::FileUsage;
use crate::api::object::Object;
use crate::api::yaml::{self, Budget, Dialect};
use crate::bundle::error::BundleError;
use crate::bundle::files::extension;
use crate::bundle::redact::Redactor;

pub struct EncryptedFile {
    name: String,
    metadata: Metadata,
    body: Body,
}

enum Body {
    Yaml(Vec<Node>),
    Json(Node),
    /// The whole file as one value.
    Binary(Value),
    Lines(Lines),
}

impl EncryptedFile {
    /// `None` for a file that only mentions sops, or that an operator is to decrypt.
    pub fn read(
        name: &str,
        data: &[u8],
        role: Option<FileUsage>,
        budget: &mut Budget,
    ) -> Result<Option<Self>, BundleError> {
        let text = yaml::text(data).map_err(|cause| BundleError::yaml(name, cause))?;
        let parts = match line_syntax(name, &text) {
            Some(syntax) => {
                let (lines, block) = Lines::parse(&text, syntax).map_err(|cause| BundleError::altered(name, cause))?;
                Some((Body::Lines(lines), block))
            }
            None => documents(name, &text, role, budget)?,
        };
        let Some((body, block)) = parts else { return Ok(None) };
        Ok(Some(Self { name: name.into(), metadata: Metadata::read(name, block)?, body }))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn decrypt(self, keys: &DecryptionKeys, redactor: &mut Redactor) -> Result<Vec<u8>, BundleError> {
        let data_key = self.metadata.data_key(&self.name, keys)?;
        let verified = Decryptor::new(&self.metadata, &data_key).and_then(|mut decryptor| {
            let plain = self.body.decrypt(&mut decryptor, redactor)?;
            decryptor.verify().map(|()| plain)
        });
        verified.map_err(|cause| BundleError::altered(&self.name, cause))
    }
}

impl Body {
    fn decrypt(self, decryptor: &mut Decryptor<'_>, redactor: &mut Redactor) -> Result<Vec<u8>, CipherError> {
        match self {
            Self::Yaml(documents) => {
                let (mut walk, mut texts) = (SopsWalk { redactor, merges: true }, Vec::new());
                for document in documents {
                    texts.extend(walk.document(document, decryptor)?.as_ref().map(yaml::to_string));
                }
                Ok(texts.join("---\n").into_bytes())
            }
            Self::Json(document) => {
                let plain = SopsWalk { redactor, merges: false }.document(document, decryptor)?;
                Ok(format!("{:#}\n", plain.unwrap_or_else(|| json!({}))).into_bytes())
            }
            Self::Binary(stored) => {
                let bytes = match decryptor.below("data", |decryptor| decryptor.leaf(stored))? {
                    Leaf::Plain(Value::String(text)) => return Ok(text.into_bytes()),
                    Leaf::Secret(Value::String(text)) => text.into_bytes(),
                    Leaf::Bytes(bytes) => bytes,
                    _ => return Err("its data is not a string"),
                };
                redactor.learn_decrypted_file(&bytes);
                Ok(bytes)
            }
            Self::Lines(lines) => lines.decrypt(decryptor, redactor),
        }
    }
}

/// The content decides, since `--input-type` allows any name. Prose that quotes such a file has other lines before it.
fn line_syntax(name: &str, text: &str) -> Option<Syntax> {
    let has = |key: &str| {
        let mut entries = text.lines().filter_map(|line| line.split_once('='));
        entries.any(|(found, value)| found.trim_end() == key && value.trim_start().starts_with(MARKER))
    };
    let first = text.lines().find(|line| !line.trim().is_empty() && !line.starts_with(['#', ';']))?;
    let is_entry = first.split_once('=').is_some_and(|(key, _)| !key.trim().contains([' ', ':']));
    if !is_entry && !first.starts_with('[') && !matches!(extension(name), "env" | "ini") {
        None
    } else if has("sops_mac") {
        Some(Syntax::Dotenv)
    } else {
        (has("mac") && text.lines().any(|line| line.trim_end() == "[sops]")).then_some(Syntax::Ini)
    }
}

fn documents(
    name: &str,
    text: &str,
    role: Option<FileUsage>,
    budget: &mut Budget,
) -> Result<Option<(Body, Value)>, BundleError> {
    let is_values = role == Some(FileUsage::Values);
    let documents: Vec<Value> = match yaml::read(text.as_bytes(), Dialect::Kyaml, budget) {
        Ok(documents) => documents.into_iter().map(|each| each.value).collect(),
        Err(cause) if is_values || is_damaged(name, text) => return Err(BundleError::yaml(name, cause)),
        Err(_) => return Ok(None),
    };
    let has_block = |each: &&Value| each.text("/sops/mac").starts_with(MARKER) && !is_for_operator(each);
    let Some(first) = documents.iter().find(has_block) else {
        let is_applied = |each: &&Value| is_values || (role == Some(FileUsage::Literal) && !each.kind().is_empty());
        if documents.iter().filter(is_applied).any(holds_ciphertext) {
            return Err(BundleError::Ciphertext { origin: name.into() });
        }
        return Ok(None);
    };
    let body = match tree::parse_json(text) {
        Some(Node::Map(members)) if members.len() == 2 && first["data"].is_string() && extension(name) != "json" => {
            Body::Binary(first["data"].clone())
        }
        Some(document) => Body::Json(document),
        None => Body::Yaml(tree::parse_yaml(text).map_err(|cause| BundleError::altered(name, cause))?),
    };
    Ok(Some((body, first["sops"].clone())))
}

/// Whether text that cannot be parsed was an encrypted file, rather than a template or prose.
fn is_damaged(name: &str, text: &str) -> bool {
    let is_binary = text.strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with("\"data\": \"ENC["));
    let has_block = text.lines().any(|line| matches!(line.trim(), "sops:" | "\"sops\": {"));
    is_binary || (has_block && matches!(extension(name), "yaml" | "yml" | "json") && !text.contains("{{"))
}

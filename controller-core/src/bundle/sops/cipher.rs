//! Single values: their `ENC[...]` form, their decryption, and the MAC over all of them.

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes256;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use sha2::{Digest, Sha256, Sha512};

use super::metadata::{Metadata, Selection};

pub const MARKER: &str = "ENC[AES256_GCM,";
/// The path is hashed once for each value, so an unbounded one would cost quadratic time.
const MAX_PATH: usize = 4096;

/// sops uses a nonce of 32 bytes, not the usual 12.
pub type Gcm = aes_gcm::AesGcm<Aes256, U32>;
/// Why a file is not as sops wrote it.
pub type CipherError = &'static str;

pub struct Envelope<'a> {
    /// With the tag at its end.
    data: Vec<u8>,
    nonce: [u8; 32],
    kind: &'a str,
}

impl<'a> Envelope<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut fields = text.strip_prefix(MARKER)?.strip_suffix(']')?.splitn(4, ',');
        let mut bytes = |name| BASE64_STANDARD.decode(fields.next()?.strip_prefix(name)?).ok();
        let (mut data, nonce) = (bytes("data:")?, bytes("iv:")?.try_into().ok()?);
        data.extend(bytes("tag:").filter(|tag| tag.len() == 16)?);
        let kind = fields.next()?.strip_prefix("type:").filter(|kind| kind.bytes().all(|b| b.is_ascii_lowercase()))?;
        Some(Self { data, nonce, kind })
    }

    fn open(&self, cipher: &Gcm, path: &str) -> Option<Vec<u8>> {
        cipher.decrypt(&self.nonce.into(), Payload { msg: &self.data, aad: path.as_bytes() }).ok()
    }
}

pub enum Leaf {
    Plain(Value),
    Secret(Value),
    /// Decrypted, and not UTF-8.
    Bytes(Vec<u8>),
    /// In a list, sops stores a comment as an item.
    Comment,
}

/// Decrypts one file's values, which it must be given in the file's order.
pub struct Decryptor<'a> {
    metadata: &'a Metadata,
    selection: Selection,
    cipher: Gcm,
    mac: Sha512,
    /// Each key above the current value, followed by a colon. It binds the value to its place.
    path: String,
    is_matched: bool,
}

impl<'a> Decryptor<'a> {
    pub fn new(metadata: &'a Metadata, data_key: &[u8]) -> Result<Self, CipherError> {
        let cipher = Gcm::new_from_slice(data_key).map_err(|_| "its data key is damaged")?;
        let mut mac = Sha512::new();
        if metadata.mac_only_encrypted {
            // This seed keeps the option from being switched on afterwards.
            mac.update(Sha256::digest("sops"));
        }
        Ok(Self { metadata, selection: metadata.selection(), cipher, mac, path: String::new(), is_matched: false })
    }

    pub fn below<T>(
        &mut self,
        key: &str,
        visit: impl FnOnce(&mut Self) -> Result<T, CipherError>,
    ) -> Result<T, CipherError> {
        let (length, was_matched) = (self.path.len(), self.is_matched);
        if length + key.len() > MAX_PATH {
            return Err("the keys that lead to a value are longer than the limit of 4,096 bytes");
        }
        self.path.extend([key, ":"]);
        self.is_matched = was_matched || self.selection.matches(key);
        let outcome = visit(self);
        self.path.truncate(length);
        self.is_matched = was_matched;
        outcome
    }

    pub fn leaf(&mut self, stored: Value) -> Result<Leaf, CipherError> {
        // sops leaves both as they are.
        if stored.is_null() || stored == "" {
            return Ok(Leaf::Plain(stored));
        }
        match (self.selection.encrypts(self.is_matched), stored.as_str().and_then(Envelope::parse)) {
            (Some(true), None) => Err("a value that should be encrypted is not"),
            (Some(true) | None, Some(envelope)) => self.decrypt(&envelope),
            (Some(false), _) | (None, None) => {
                if !self.metadata.mac_only_encrypted {
                    self.mac.update(mac_text(&stored));
                }
                Ok(Leaf::Plain(stored))
            }
        }
    }

    fn decrypt(&mut self, envelope: &Envelope<'_>) -> Result<Leaf, CipherError> {
        let bytes = envelope.open(&self.cipher, &self.path).ok_or("an encrypted value was changed or moved")?;
        let value = match (envelope.kind, str::from_utf8(&bytes)) {
            ("comment", _) => return Ok(Leaf::Comment),
            ("str" | "bytes", Err(_)) => {
                self.mac.update(&bytes);
                return Ok(Leaf::Bytes(bytes));
            }
            ("str" | "bytes" | "time", Ok(text)) => Some(text.into()),
            ("int" | "float", Ok(text)) => number(text),
            ("bool", Ok("True" | "true")) => Some(true.into()),
            ("bool", Ok("False" | "false")) => Some(false.into()),
            _ => None,
        };
        let value = value.ok_or("a value does not fit its type, or is an infinite or undefined number")?;
        self.mac.update(mac_text(&value));
        Ok(Leaf::Secret(value))
    }

    /// Comments are outside the MAC, and sops accepts a plain one anywhere.
    pub fn comment(&self, stored: &str) -> Option<String> {
        let path = if self.path.is_empty() { ":" } else { &self.path };
        String::from_utf8(Envelope::parse(stored)?.open(&self.cipher, path)?).ok()
    }

    pub fn verify(self) -> Result<(), CipherError> {
        let stored =
            Envelope::parse(&self.metadata.mac).and_then(|mac| mac.open(&self.cipher, &self.metadata.last_modified));
        let computed = hex::encode_upper(self.mac.finalize());
        if stored.is_some_and(|stored| stored == computed.as_bytes()) { Ok(()) } else { Err("its MAC does not match") }
    }
}

/// A whole float becomes an integer, as it does in the output of sops.
fn number(text: &str) -> Option<Value> {
    let integer = text.parse::<i64>().ok().filter(|_| text != "-0").map(Value::from);
    integer.or_else(|| text.parse::<f64>().ok().filter(|float| float.is_finite()).map(Value::from))
}

/// How sops spells a value for the MAC.
pub fn mac_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        _ => value.as_f64().filter(|_| value.is_f64()).map_or_else(|| value.to_string(), |float| float.to_string()),
    }
}

//! An object as short JSON text. It takes a small fraction of a parsed value's memory, and spares a correction from
//! reading and parsing the whole release.

use std::io::{BufReader, Write};
use std::num::NonZeroU32;
use std::sync::Arc;

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde_json::Value;

use crate::api::marks;

const WORTH_DEFLATING: usize = 2048;
/// Half of a small object is these. Each is kept as its place here, a control character that JSON text never has.
const PHRASES: [&str; 19] = [
    marks::SET_ID,
    marks::SET_HASH,
    marks::RELEASE_NAMESPACE,
    marks::RELEASE_NAME,
    marks::MANAGED_BY,
    marks::AGENT,
    r#"{"apiVersion":""#,
    r#","metadata":{"annotations":{""#,
    r#""},"labels":{""#,
    r#"","namespace":""#,
    r#""},"name":""#,
    r#"","kind":""#,
    r#""name":""#,
    r#""spec":{""#,
    r#"":[{""#,
    r#"":{""#,
    r#""},""#,
    r#"":""#,
    r#"",""#,
];

#[derive(Clone)]
pub struct Packed {
    bytes: Arc<[u8]>,
    /// Of the text, if it is deflated.
    size: Option<NonZeroU32>,
}

impl Packed {
    pub(super) fn new(object: &Value) -> Self {
        let text = object.to_string();
        let deflate = |size| {
            let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
            let bytes = encoder.write_all(text.as_bytes()).and_then(|()| encoder.finish()).ok()?;
            Some(Self { bytes: bytes.into(), size: NonZeroU32::new(size) })
        };
        u32::try_from(text.len()).ok().filter(|_| text.len() > WORTH_DEFLATING).and_then(deflate).unwrap_or_else(|| {
            let shorten = |text: String, (code, phrase): (char, &str)| text.replace(phrase, &code.to_string());
            Self { bytes: ('\0'..).zip(PHRASES).fold(text, shorten).as_bytes().into(), size: None }
        })
    }

    /// About that of the text.
    pub fn size(&self) -> usize {
        self.size.map_or(self.bytes.len(), |size| size.get() as usize)
    }

    pub fn unpack(&self) -> Result<Value, serde_json::Error> {
        if self.size.is_some() {
            return serde_json::from_reader(BufReader::new(DeflateDecoder::new(&*self.bytes)));
        }
        let mut text = Vec::with_capacity(self.bytes.len() * 2);
        for byte in &*self.bytes {
            match PHRASES.get(usize::from(*byte)) {
                Some(phrase) => text.extend(phrase.as_bytes()),
                None => text.push(*byte),
            }
        }
        serde_json::from_slice(&text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn objects_of_any_size_come_back_as_they_were_packed() {
        let marked = json!({"apiVersion": "v1", "metadata": {"annotations": {marks::RELEASE_NAMESPACE: "\0\u{1}\t"}}});
        for (object, limit) in [(marked, 30), (json!({"a": "text ".repeat(10_000)}), 2048)] {
            let packed = Packed::new(&object);
            assert!(packed.bytes.len() < limit, "{}", packed.bytes.len());
            assert_eq!(packed.unpack().unwrap(), object);
        }
    }
}

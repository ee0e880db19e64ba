//! The JSON in which the manager sends a bundle's files.

use std::fmt;
use std::io::{self, BufReader, Read, Write};

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use kube::core::{ObjectMeta, TypeMeta};
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::error::{BundleError, shown};
use super::files::{Collector, Files, MAX_BYTES, clean, unpack_error};
use crate::api::content::Content;
use crate::api::names;

/// Room for [`MAX_BYTES`] in base64, and the names.
const MAX_JSON: u64 = MAX_BYTES as u64 / 2 * 3;

/// As lenient as Go's.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));

/// The files of a Content. `name` is only for messages: Fleet accepts a Content under any name.
pub fn decode_content(content: &Content, name: &str) -> Result<Files, BundleError> {
    let broken = |cause: &str| BundleError::Content { name: name.into(), cause: cause.into() };
    let packed = from_base64(&content.content).ok_or_else(|| broken("it is not base64"))?;
    // A first pass that keeps nothing, so that a bomb or a damaged Content costs no memory.
    let found = Hashed::new(MultiGzDecoder::new(packed.as_slice())).finish(name)?;
    if !content.sha256sum.is_empty() && content.sha256sum != found {
        return Err(BundleError::Hash { name: name.into(), found, expected: shown(&content.sha256sum) });
    }
    parse(MultiGzDecoder::new(packed.as_slice()), name)
}

/// The files of a bundle in an OCI registry, where only `name` vouches for them.
pub fn decode_json(json: impl Read, name: &str) -> Result<Files, BundleError> {
    let mut json = Hashed::new(json);
    let files = parse(&mut json, name);
    let found = names::content_name(&json.finish(name)?);
    if found == name { files } else { Err(BundleError::Hash { name: name.into(), found, expected: name.into() }) }
}

/// The same files always give the same Content.
pub fn encode_content(files: &Files) -> Content {
    let resource = |(name, data): (&String, &Vec<u8>)| match str::from_utf8(data) {
        // Escapes must not take text past the size of its base64, which is what decoding allows for.
        Ok(text) if escapes(text) <= text.len() / 3 + 64 => json!({"name": name, "content": text}),
        _ => json!({"name": name, "content": BASE64.encode(data), "encoding": "base64"}),
    };
    let json = json!({"resources": files.iter().map(resource).collect::<Value>()}).to_string();
    let sha256sum = names::sha256_hex(&json);
    let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
    // Writing to memory cannot fail.
    let packed = gzip.write_all(json.as_bytes()).and_then(|()| gzip.finish()).unwrap_or_default();
    Content {
        types: Some(TypeMeta { api_version: "fleet.cattle.io/v1alpha1".into(), kind: "Content".into() }),
        metadata: ObjectMeta { name: Some(names::content_name(&sha256sum)), ..ObjectMeta::default() },
        content: BASE64.encode(packed),
        sha256sum,
    }
}

/// How many bytes JSON adds to `text`.
fn escapes(text: &str) -> usize {
    let added = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 1,
        0..0x20 => 5,
        _ => 0,
    };
    text.bytes().map(added).sum()
}

fn from_base64(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(text).or_else(|_| BASE64.decode(text.replace(['\r', '\n'], ""))).ok()
}

/// Hashes what is read, and ends early past [`MAX_JSON`].
struct Hashed<R> {
    input: io::Take<R>,
    hash: Sha256,
}

impl<R: Read> Hashed<R> {
    fn new(input: R) -> Self {
        Self { input: input.take(MAX_JSON + 1), hash: Sha256::new() }
    }

    fn finish(mut self, name: &str) -> Result<String, BundleError> {
        let file = format!("content {name}");
        io::copy(&mut self, &mut io::sink()).map_err(|cause| unpack_error(&file, &cause))?;
        if self.input.limit() == 0 {
            Err(BundleError::TooLarge { file })
        } else {
            Ok(hex::encode(self.hash.finalize()))
        }
    }
}

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.hash.update(&buffer[..length]);
        Ok(length)
    }
}

fn parse(json: impl Read, name: &str) -> Result<Files, BundleError> {
    let mut sink = Sink::default();
    let outcome = serde_json::Deserializer::from_reader(BufReader::new(json)).deserialize_map(&mut sink);
    match (sink.refusal, outcome) {
        (Some(refusal), _) => Err(refusal),
        (None, Ok(())) => Ok(sink.files.finish()),
        // Serde's own message may quote a file.
        (None, Err(error)) => Err(BundleError::Content {
            name: name.into(),
            cause: format!(
                "it is not JSON with a list of resources (line {}, column {})",
                error.line(),
                error.column()
            ),
        }),
    }
}

#[derive(Deserialize)]
struct Resource {
    name: Option<String>,
    content: Option<String>,
    encoding: Option<String>,
}

/// Takes the resources one at a time, so that a limit stops the reading.
#[derive(Default)]
struct Sink {
    files: Collector,
    refusal: Option<BundleError>,
}

impl Sink {
    fn add(&mut self, index: usize, resource: Resource) -> Result<(), BundleError> {
        let name = resource.name.filter(|name| !name.is_empty());
        let name = name.map_or_else(|| Ok(format!("manifests/file{index:03}.yaml")), |name| clean(&name))?;
        let content = resource.content.unwrap_or_default();
        let broken = |cause: String| BundleError::Unpack { file: name.clone(), cause };
        let decoded = || from_base64(&content).ok_or_else(|| broken("it is not base64".into()));
        match resource.encoding.as_deref().unwrap_or_default() {
            "" => self.files.add(&name, content.into_bytes()),
            "base64" => self.files.add(&name, decoded()?),
            "base64+gz" => self.add_packed(&name, &decoded()?),
            other => Err(broken(format!("its encoding {} is neither base64 nor base64+gz", shown(other)))),
        }
    }

    /// Measures before it keeps anything.
    fn add_packed(&mut self, name: &str, packed: &[u8]) -> Result<(), BundleError> {
        let room = self.files.room();
        let size = io::copy(&mut MultiGzDecoder::new(packed).take(room + 1), &mut io::sink());
        if size.map_err(|cause| unpack_error(name, &cause))? > room {
            return Err(BundleError::TooLarge { file: name.into() });
        }
        self.files.read(name, MultiGzDecoder::new(packed))
    }
}

impl<'de> Visitor<'de> for &mut Sink {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a bundle")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            if key.eq_ignore_ascii_case("resources") {
                members.next_value_seed(Resources(self))?;
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

struct Resources<'a>(&'a mut Sink);

impl<'de> DeserializeSeed<'de> for Resources<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Resources<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of resources")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut index = 0;
        while let Some(resource) = items.next_element()? {
            self.0.add(index, resource).map_err(|refusal| de::Error::custom(self.0.refusal.insert(refusal)))?;
            index += 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;

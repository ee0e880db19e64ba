//! Reads one chart's versions from a repository's index, as a stream: the other charts are never held.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::marker::PhantomData;

use flate2::bufread::MultiGzDecoder;
use reqwest::Url;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::artifact::FILE_LIMIT;
use super::error::{DownloadError, shown};

#[derive(Deserialize)]
pub struct IndexEntry {
    version: Option<String>,
    urls: Option<Vec<String>>,
    digest: Option<String>,
}

impl IndexEntry {
    pub fn version(&self) -> &str {
        self.version.as_deref().unwrap_or_default()
    }

    pub fn url(&self) -> Option<&str> {
        self.urls.as_ref()?.first().map(String::as_str)
    }

    pub fn digest(&self) -> &str {
        self.digest.as_deref().unwrap_or_default()
    }
}

/// Blocks. Empty if the index does not list the chart.
pub fn versions(file: File, chart: &str, url: &Url) -> Result<Vec<IndexEntry>, DownloadError> {
    let mut file = BufReader::new(file);
    // The bytes are asked, since proxies add and drop `Content-Encoding` wrongly.
    let is_packed = file.fill_buf().map_err(DownloadError::local)?.starts_with(&[0x1f, 0x8b]);
    let text: Box<dyn Read> = if is_packed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut text = text.take(FILE_LIMIT + 1);
    let found = read(BufReader::new(&mut text), chart);
    // gzip's checksum comes last.
    let rest = io::copy(&mut text, &mut io::sink());
    if text.limit() == 0 {
        return Err(DownloadError::TooLarge { url: shown(url), limit: FILE_LIMIT });
    }
    rest.map_err(|cause| cause.to_string()).and(found).map_err(|cause| DownloadError::answer(url, cause))
}

fn read(mut reader: impl BufRead, chart: &str) -> Result<Vec<IndexEntry>, String> {
    let is_json = reader.fill_buf().map_err(|cause| cause.to_string())?.trim_ascii_start().starts_with(b"{");
    let path =
        Member { key: "entries", inner: Member { key: chart, inner: PhantomData::<Option<Vec<Option<IndexEntry>>>> } };
    let found = if is_json {
        path.deserialize(&mut serde_json::Deserializer::from_reader(reader)).map_err(|cause| cause.to_string())
    } else {
        serde_saphyr::with_deserializer_from_reader_with_options(reader, yaml_options(), |yaml| path.deserialize(yaml))
            .map_err(|cause| cause.to_string())
    };
    match found {
        Ok(Some(entries)) => Ok(entries.flatten().into_iter().flatten().flatten().collect()),
        Ok(None) => Err("it is no chart index: it has no `entries`".into()),
        Err(cause) => Err(format!("it is no chart index: {cause}")),
    }
}

/// The file's size is already limited, so only the budgets on depth and aliases stay.
fn yaml_options() -> serde_saphyr::Options {
    let mut budget = serde_saphyr::Budget::default();
    budget.max_events = usize::MAX;
    budget.max_nodes = usize::MAX;
    budget.max_total_scalar_bytes = usize::MAX;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::FirstWins;
    options.with_snippet = false;
    options
}

/// Reads one member of a map, if there is one, and skips the others.
#[derive(Clone, Copy)]
struct Member<'a, Inner> {
    key: &'a str,
    inner: Inner,
}

impl<'de, Inner: DeserializeSeed<'de> + Copy> DeserializeSeed<'de> for Member<'_, Inner> {
    type Value = Option<Inner::Value>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, Inner: DeserializeSeed<'de> + Copy> Visitor<'de> for Member<'_, Inner> {
    type Value = Option<Inner::Value>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a map")
    }

    fn visit_map<Map: MapAccess<'de>>(self, mut map: Map) -> Result<Self::Value, Map::Error> {
        let mut found = None;
        while let Some(key) = map.next_key::<String>()? {
            if key == self.key {
                found = Some(map.next_value_seed(self.inner)?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}

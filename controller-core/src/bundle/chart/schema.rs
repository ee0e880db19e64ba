//! Keeps `values.schema.json` off the agent's disk and network.
//!
//! Helm follows a schema's references by itself, to any file or server, and then those of what it finds there. So each
//! URL in a schema is replaced by an alias, which names a file in one folder. The agent fills that folder with what it
//! has fetched and treated alike. However Helm then reads a schema, it can load nothing else.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use url::Url;

use crate::api::names;
use crate::api::yaml::{self, Budget, Dialect};
use crate::bundle::error::BundleError;
use crate::bundle::files::Files;

/// In Helm's working folder.
pub const SCHEMA_FOLDER: &str = "schemas";
/// The name by which Helm knows the schema. It is never read from disk.
const OWN_URL: &str = "file:///values.schema.json";
const ON_DISK: &str = "it names a file outside the chart; refer to a part of this schema or to an https URL";
const REFERENCES: [&str; 4] = ["$ref", "$dynamicRef", "$recursiveRef", "$schema"];
const IDS: [&str; 2] = ["$id", "id"];
const SIZE_LIMIT: usize = 32 << 20;
/// What lies past these limits has no file under its alias, so Helm cannot load it.
const URL_LIMIT: usize = 2048;
const LINK_LIMIT: usize = 5000;

/// What the schemas of a chart and of its subcharts refer to.
#[derive(Default)]
pub struct RemoteSchemas {
    /// By alias.
    files: Files,
    wanted: BTreeSet<Url>,
    budget: Budget,
    /// The bytes of all that have been added.
    size: usize,
    pub(super) names_a_server: bool,
}

impl RemoteSchemas {
    /// The text to use in place of the chart's `file`, if that has to change.
    pub(super) fn confine(
        &mut self,
        data: &[u8],
        file: &str,
        budget: &mut Budget,
    ) -> Result<Option<Vec<u8>>, BundleError> {
        let own = Url::parse(OWN_URL).map_err(|cause| BundleError::invalid(file, cause.to_string()))?;
        let mut schema = read(data, file, budget)?;
        let links = Links::replace_in(&mut schema, &own);
        if let Some((key, target)) = &links.on_disk {
            return Err(BundleError::reference(file, key, target, ON_DISK));
        }
        let changed = links.has_replaced.then(|| schema.to_string().into_bytes());
        self.note(links);
        Ok(changed)
    }

    /// The http(s) URLs that have yet to be given to [`Self::add`].
    pub fn wanted(&self) -> Vec<Url> {
        self.wanted.iter().cloned().collect()
    }

    /// Takes what was found at `url`, or why nothing was. That may add to what is wanted.
    pub fn add(&mut self, url: &Url, found: Result<&[u8], String>) {
        self.wanted.remove(url);
        let origin = format!("the schema {}{}", url.host_str().unwrap_or_default(), url.path());
        self.size += found.as_ref().map_or(0, |data| data.len());
        let found = found.and_then(|data| match self.size {
            0..=SIZE_LIMIT => read(data, &origin, &mut self.budget).map_err(|error| error.to_string()),
            _ => Err(format!("{origin} takes the remote schemas past the limit of {} MiB", SIZE_LIMIT >> 20)),
        });
        match found {
            Ok(mut schema) => {
                let links = Links::replace_in(&mut schema, url);
                self.files.insert(file_name(url), schema.to_string().into_bytes());
                self.note(links);
            }
            Err(cause) => self.add_failure(url, &cause),
        }
    }

    /// What to write into [`SCHEMA_FOLDER`].
    pub fn files(&self) -> &Files {
        &self.files
    }

    /// A file that makes Helm fail with `cause`. One that Helm never needs, as for a disabled subchart, does no harm.
    fn add_failure(&mut self, url: &Url, cause: &str) {
        if self.files.len() >= LINK_LIMIT {
            return;
        }
        let cause = cause.replace(|each: char| each.is_control() || "#?\"\\".contains(each), " ");
        self.files.insert(file_name(url), json!({"$schema": format!("unavailable: {cause}")}).to_string().into_bytes());
    }

    fn note(&mut self, links: Links) {
        for url in links.outside {
            if self.files.contains_key(&file_name(&url)) || self.wanted.len() >= LINK_LIMIT {
                continue;
            }
            if matches!(url.scheme(), "http" | "https") {
                self.names_a_server = true;
                self.wanted.insert(url);
            } else {
                self.add_failure(&url, &format!("the reference to {} is refused: {ON_DISK}", url.path()));
            }
        }
    }
}

fn read(data: &[u8], file: &str, budget: &mut Budget) -> Result<Value, BundleError> {
    let text = yaml::text(data).map_err(|cause| BundleError::yaml(file, cause))?;
    if let Err(error) = serde_json::from_str::<IgnoredAny>(&text) {
        let cause = format!("invalid JSON at line {}, column {}", error.line(), error.column());
        return Err(BundleError::invalid(file, cause));
    }
    let schema = yaml::read(text.as_bytes(), Dialect::Settings, budget).and_then(yaml::only);
    schema.map_err(|cause| BundleError::yaml(file, cause))
}

/// The links of one document.
#[derive(Default)]
struct Links {
    /// The URLs that its parts have by their IDs, each with whether a reference names it.
    declared: BTreeMap<Url, bool>,
    /// The other documents that it names.
    outside: BTreeSet<Url>,
    /// The key and the text of a reference that spells out a `file:` URL.
    on_disk: Option<(&'static str, String)>,
    has_replaced: bool,
}

/// What a part of a schema inherits.
#[derive(Clone, Copy)]
struct Scope<'a> {
    base: &'a Url,
    /// 4, 6, 7, 2019 or 2020.
    draft: u16,
}

impl Links {
    fn replace_in(schema: &mut Value, url: &Url) -> Self {
        let (mut links, scope) = (Self::default(), Scope { base: url, draft: 2020 });
        links.declared.insert(url.clone(), false);
        walk(schema, scope, &mut |_, inner| {
            if links.declared.len() < LINK_LIMIT && !links.declared.contains_key(inner.base) {
                links.declared.insert(inner.base.clone(), false);
            }
        });
        walk(schema, scope, &mut |part, inner| links.replace_references(part, inner.base));
        links.replace_ids(schema, scope);
        links
    }

    fn replace_references(&mut self, part: &mut Map<String, Value>, base: &Url) {
        for key in REFERENCES {
            let Some(Value::String(target)) = part.get_mut(key) else { continue };
            let (document, fragment) = target.split_at(target.find('#').unwrap_or(target.len()));
            // Helm reads this one key without a base, and knows a draft there also without its scheme.
            let is_bare_draft = key == "$schema" && built_in_draft(&format!("https://{document}")).is_some();
            if document.is_empty() || is_bare_draft || built_in_draft(document).is_some() {
                continue;
            }
            let replacement = match join(base, document) {
                None => "unavailable: a reference is no URL".into(),
                Some(url) if self.declared.contains_key(&url) && key != "$schema" => {
                    self.declared.insert(url.clone(), true);
                    alias(&url)
                }
                // Helm lets any value pass for these.
                Some(url) if url.scheme() == "urn" => url.into(),
                Some(url) => {
                    if url.scheme() == "file" && Url::parse(document).is_ok() {
                        self.on_disk = Some((key, target.clone()));
                    }
                    if self.outside.len() < LINK_LIMIT {
                        self.outside.insert(url.clone());
                    }
                    alias(&url)
                }
            };
            (*target, self.has_replaced) = (format!("{replacement}{fragment}"), true);
        }
    }

    /// Returns whether `value` holds a reference, for which any ID around it may serve Helm as the base.
    ///
    /// Other IDs stay unless they are referred to, since they may be mere data, as in an `enum`.
    fn replace_ids(&mut self, value: &mut Value, outer: Scope<'_>) -> bool {
        let part = match value {
            Value::Object(part) => part,
            Value::Array(items) => {
                return items.iter_mut().fold(false, |any, item| self.replace_ids(item, outer) | any);
            }
            _ => return false,
        };
        let (base, draft) = outer.enter(part);
        let inner = Scope { base: base.as_ref().unwrap_or(outer.base), draft };
        let is_reference = |key| part.get(key).and_then(Value::as_str).is_some_and(|to| built_in_draft(to).is_none());
        let has_own = REFERENCES.into_iter().any(is_reference);
        let has_reference = part.values_mut().fold(has_own, |any, member| self.replace_ids(member, inner) | any);
        for key in IDS {
            let Some(Value::String(id)) = part.get_mut(key) else { continue };
            let (document, fragment) = id.split_at(id.find('#').unwrap_or(id.len()));
            let url = join(outer.base, document);
            if !document.is_empty()
                && (has_reference || url.as_ref().is_some_and(|url| self.declared.get(url) == Some(&true)))
            {
                let replacement =
                    url.map_or_else(|| format!("unavailable:{}", names::sha256_hex(document)), |url| alias(&url));
                (*id, self.has_replaced) = (format!("{replacement}{fragment}"), true);
            }
        }
        has_reference
    }
}

impl Scope<'_> {
    /// The base that `part` sets, if any, and its draft.
    fn enter(self, part: &Map<String, Value>) -> (Option<Url>, u16) {
        let text = |key| part.get(key).and_then(Value::as_str);
        let draft = text("$schema").and_then(built_in_draft).unwrap_or(self.draft);
        // Old drafts ignore all that stands beside a `$ref`.
        let id = text(if draft == 4 { "id" } else { "$id" }).filter(|_| draft >= 2019 || !part.contains_key("$ref"));
        let document = id.and_then(|id| id.split('#').next()).filter(|document| !document.is_empty());
        (document.and_then(|document| join(self.base, document)), draft)
    }
}

/// Visits every map, also in `default` and `examples`: a reference can make a schema of any part.
fn walk(value: &mut Value, outer: Scope<'_>, visit: &mut impl FnMut(&mut Map<String, Value>, Scope<'_>)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| walk(item, outer, visit)),
        Value::Object(part) => {
            let (base, draft) = outer.enter(part);
            let inner = Scope { base: base.as_ref().unwrap_or(outer.base), draft };
            visit(part, inner);
            part.values_mut().for_each(|member| walk(member, inner, visit));
        }
        _ => {}
    }
}

fn join(base: &Url, document: &str) -> Option<Url> {
    base.join(document).ok().filter(|url| url.as_str().len() <= URL_LIMIT)
}

/// The draft whose metaschema `url` names. Helm has these, and fetches none of them.
fn built_in_draft(url: &str) -> Option<u16> {
    let url = url.split('#').next()?;
    match url.strip_prefix("https://").or(url.strip_prefix("http://"))?.strip_prefix("json-schema.org/")? {
        "schema" | "draft/2020-12/schema" => Some(2020),
        "draft/2019-09/schema" => Some(2019),
        "draft-07/schema" => Some(7),
        "draft-06/schema" => Some(6),
        "draft-04/schema" => Some(4),
        _ => None,
    }
}

/// It is the same for each run of Helm, so that errors and records are.
fn alias(url: &Url) -> String {
    if url.as_str() == OWN_URL {
        return OWN_URL.into();
    }
    format!("file:///proc/self/cwd/{SCHEMA_FOLDER}/{}", file_name(url))
}

/// It ends with the URL's last step, for those who read Helm's errors.
fn file_name(url: &Url) -> String {
    let last = url.path().rsplit('/').next().unwrap_or_default();
    let last: String =
        last.chars().filter(|each| each.is_ascii_alphanumeric() || "._-".contains(*each)).take(64).collect();
    format!("{:.24}-{last}", names::sha256_hex(url.as_str()))
}

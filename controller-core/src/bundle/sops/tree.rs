//! YAML and JSON with their keys in the file's order, which the MAC depends on.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Options, Parser, ScalarStyle};

use super::cipher::{CipherError, Decryptor, Leaf};
use crate::api::yaml::{self, Dialect};
use crate::bundle::redact::Redactor;

const NOT_AS_WRITTEN: CipherError = "it has YAML or JSON that sops does not write, such as an alias";
const MAX_DEPTH: usize = 101;

pub enum Node {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// The text must have passed [`yaml::read`], which bounds its size.
pub fn parse_yaml(text: &str) -> Result<Vec<Node>, CipherError> {
    let mut options = Options::default();
    options.emit_comments = false;
    let mut parser = Parser::new_from_str_with_options(text, options);
    let mut next = || parser.next_event().and_then(Result::ok).map(|(event, _)| event).ok_or(NOT_AS_WRITTEN);
    let mut documents = Vec::new();
    loop {
        match next()? {
            Event::StreamEnd => return Ok(documents),
            Event::DocumentStart(..) => documents.push(yaml_node(next()?, &mut next, 0)?),
            _ => {}
        }
    }
}

fn yaml_node<'a>(
    event: Event<'a>,
    next: &mut impl FnMut() -> Result<Event<'a>, CipherError>,
    depth: usize,
) -> Result<Node, CipherError> {
    match event {
        Event::Scalar(text, ScalarStyle::Plain, _, None) => {
            let typed = yaml::plain_scalar(&text, Dialect::Kyaml)?;
            Ok(Node::Scalar(typed.unwrap_or_else(|| text.into())))
        }
        Event::Scalar(text, ..) => Ok(Node::Scalar(text.into())),
        Event::SequenceStart(..) if depth < MAX_DEPTH => {
            let mut items = Vec::new();
            loop {
                match next()? {
                    Event::SequenceEnd => return Ok(Node::List(items)),
                    event => items.push(yaml_node(event, next, depth + 1)?),
                }
            }
        }
        Event::MappingStart(..) if depth < MAX_DEPTH => {
            let mut members = Vec::new();
            loop {
                match next()? {
                    Event::MappingEnd => return Ok(Node::Map(members)),
                    Event::Scalar(key, ..) => members.push((key.into(), yaml_node(next()?, next, depth + 1)?)),
                    _ => return Err(NOT_AS_WRITTEN),
                }
            }
        }
        _ => Err(NOT_AS_WRITTEN),
    }
}

/// `None` if the text is not one JSON value. It must have passed [`yaml::read`] too.
pub fn parse_json(text: &str) -> Option<Node> {
    json_node(serde_json::from_str(text).ok()?, 0)
}

fn json_node(raw: &RawValue, depth: usize) -> Option<Node> {
    let (text, child) = (raw.get(), |raw| json_node(raw, depth + 1));
    match text.as_bytes().first().filter(|_| depth <= MAX_DEPTH)? {
        b'{' => {
            let Members(members) = serde_json::from_str(text).ok()?;
            members.into_iter().map(|(key, raw)| Some((key, child(raw)?))).collect::<Option<_>>().map(Node::Map)
        }
        b'[' => {
            serde_json::from_str::<Vec<_>>(text).ok()?.into_iter().map(child).collect::<Option<_>>().map(Node::List)
        }
        _ => serde_json::from_str(text).ok().map(Node::Scalar),
    }
}

struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut input: A) -> Result<Self, A::Error> {
        while let Some(member) = input.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

/// Turns documents into their plain values.
pub struct SopsWalk<'a> {
    pub redactor: &'a mut Redactor,
    /// sops keeps `<<` as a key, and leaves the merging to whoever reads its YAML.
    pub merges: bool,
}

/// How near a node is to the fields that identify an object. Every report shows those, so they are not learnt.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Object,
    Metadata,
    Identity,
    Content,
}

impl SopsWalk<'_> {
    /// `None` for a document that holds nothing but the `sops` block.
    pub fn document(&mut self, node: Node, decryptor: &mut Decryptor<'_>) -> Result<Option<Value>, CipherError> {
        let mut members = match node {
            Node::Map(members) => members,
            Node::Scalar(Value::Null) => return Ok(None),
            _ => return Err("one of its documents is not a map"),
        };
        members.retain(|(key, _)| key != "sops");
        if members.is_empty() {
            return Ok(None);
        }
        let is_object = ["apiVersion", "kind"].iter().all(|name| members.iter().any(|(key, _)| key == name));
        self.node(Node::Map(members), if is_object { Place::Object } else { Place::Content }, decryptor)
    }

    fn node(&mut self, node: Node, place: Place, decryptor: &mut Decryptor<'_>) -> Result<Option<Value>, CipherError> {
        Ok(Some(match node {
            Node::Scalar(stored) => match decryptor.leaf(stored)? {
                Leaf::Plain(value) => value,
                Leaf::Secret(value) => {
                    if place != Place::Identity {
                        self.redactor.learn_decrypted(&value);
                    }
                    value
                }
                Leaf::Bytes(_) => {
                    return Err("a value is not UTF-8 text; encrypt such a file with --input-type binary");
                }
                Leaf::Comment => return Ok(None),
            },
            Node::List(items) => {
                let items = items.into_iter().filter_map(|item| self.node(item, Place::Content, decryptor).transpose());
                Value::Array(items.collect::<Result<_, _>>()?)
            }
            Node::Map(members) => Value::Object(self.map(members, place, decryptor)?),
        }))
    }

    fn map(
        &mut self,
        members: Vec<(String, Node)>,
        place: Place,
        decryptor: &mut Decryptor<'_>,
    ) -> Result<Map<String, Value>, CipherError> {
        let mut plain = Map::new();
        for (key, member) in members {
            let place = match (place, key.as_str()) {
                (Place::Object, "metadata") => Place::Metadata,
                (Place::Object, "apiVersion" | "kind") | (Place::Metadata, "name" | "namespace") => Place::Identity,
                _ => Place::Content,
            };
            let value = decryptor.below(&key, |decryptor| self.node(member, place, decryptor))?;
            match (value.ok_or("a comment stands in the place of a value")?, self.merges && key == "<<") {
                (Value::Object(source), true) => plain.extend(source),
                (Value::Array(sources), true) => {
                    plain.extend(sources.iter().rev().filter_map(Value::as_object).flat_map(Clone::clone));
                }
                (value, _) => _ = plain.insert(key, value),
            }
        }
        Ok(plain)
    }
}

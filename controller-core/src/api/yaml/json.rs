//! Documents that are JSON, which is most of what programs write and is much faster to read.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::budget::{Budget, MAP, NODE, keep};
use super::document::{Document, Limit};
use super::source::{Part, is_blank};

/// Reads one JSON object or several in a row. False, with nothing changed, if the text is anything else.
pub fn read(part: &Part<'_>, budget: &mut Budget, documents: &mut Vec<Document>) -> Result<bool, Limit> {
    let comments = part.text.split_inclusive('\n').take_while(|line| is_blank(line));
    let (lines, start) = comments.fold((0, 0), |(lines, start), line| (lines + 1, start + line.len()));
    let text = part.text[start..].trim_start_matches([' ', '\t']);
    if !text.starts_with('{') {
        return Ok(false);
    }
    let (mut state, before) = (State { budget: budget.clone(), exceeded: None }, documents.len());
    let mut input = serde_json::Deserializer::from_str(text);
    while input.end().is_err() {
        let Ok(value) = (Node { state: &mut state, depth: 0 }).deserialize(&mut input) else {
            documents.truncate(before);
            return state.exceeded.map_or(Ok(false), Err);
        };
        keep(documents, part.lines_before + lines + 1, value)?;
    }
    *budget = state.budget;
    Ok(true)
}

struct State {
    budget: Budget,
    exceeded: Option<Limit>,
}

/// Builds a [`Value`] and pays for each node before the next is read.
struct Node<'a> {
    state: &'a mut State,
    depth: usize,
}

impl Node<'_> {
    fn spend<E: de::Error>(&mut self, bytes: usize) -> Result<(), E> {
        self.state.budget.spend(bytes, self.depth).map_err(|limit| E::custom(self.state.exceeded.insert(limit)))
    }

    fn leaf<E: de::Error>(mut self, value: impl Into<Value>) -> Result<Value, E> {
        self.spend(NODE).map(|()| value.into())
    }

    fn child(&mut self) -> Node<'_> {
        Node { state: self.state, depth: self.depth + 1 }
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        self.leaf(())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Value, E> {
        self.leaf(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        self.leaf(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        self.leaf(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        self.leaf(value)
    }

    fn visit_str<E: de::Error>(mut self, text: &str) -> Result<Value, E> {
        self.spend(NODE + text.len()).map(|()| text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut input: A) -> Result<Value, A::Error> {
        self.spend(NODE)?;
        let mut items = Vec::with_capacity(1);
        while let Some(item) = input.next_element_seed(self.child())? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut input: A) -> Result<Value, A::Error> {
        self.spend(MAP)?;
        let mut members = Map::new();
        while let Some(key) = input.next_key::<String>()? {
            self.spend(NODE + key.len())?;
            members.insert(key, input.next_value_seed(self.child())?);
        }
        Ok(Value::Object(members))
    }
}

//! What reading may cost. A few bytes of YAML can stand for gigabytes of values.

use serde_json::Value;

use super::document::{Document, Limit};

pub const MAX_DOCUMENTS: usize = 10_000;
/// Leaves room under `serde_json`'s 128 for the lists and watch events that wrap an object.
const MAX_DEPTH: usize = 100;
const MAX_MEMORY: usize = 256 << 20;
const MAX_ALIASED: usize = 32 << 20;
const MAX_READ_AGAIN: usize = 16 << 20;

/// The estimated bytes of a value or a key, without its text.
pub const NODE: usize = 48;
/// Those of a map, whose first entry allocates room for eleven.
pub const MAP: usize = 512;

/// The memory that the values read so far take, by estimate.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    memory: usize,
    aliased: usize,
    read_again: usize,
}

impl Budget {
    /// Pays for one node that lies inside `depth` others.
    pub(super) fn spend(&mut self, bytes: usize, depth: usize) -> Result<(), Limit> {
        self.memory = self.memory.saturating_add(bytes);
        if depth > MAX_DEPTH {
            Err(Limit::Depth)
        } else if self.memory > MAX_MEMORY {
            Err(Limit::Memory)
        } else {
            Ok(())
        }
    }

    /// Pays for a copy of `value` that is to lie inside `depth` others.
    pub fn copy(&mut self, value: &Value, depth: usize) -> Result<(), Limit> {
        match value {
            Value::String(text) => self.spend(NODE + text.len(), depth),
            Value::Array(items) => {
                self.spend(NODE, depth)?;
                items.iter().try_for_each(|item| self.copy(item, depth + 1))
            }
            Value::Object(members) => {
                self.spend(MAP, depth)?;
                members.iter().try_for_each(|(key, member)| {
                    self.spend(NODE + key.len(), depth)?;
                    self.copy(member, depth + 1)
                })
            }
            _ => self.spend(NODE, depth),
        }
    }

    /// Each mended slip costs another pass over its document.
    pub(super) fn may_read_again(&mut self, bytes: usize) -> bool {
        self.read_again += bytes;
        self.read_again <= MAX_READ_AGAIN
    }

    pub(super) fn alias(&mut self, value: &Value, depth: usize) -> Result<(), Limit> {
        let before = self.memory;
        self.copy(value, depth)?;
        self.aliased += self.memory - before;
        if self.aliased > MAX_ALIASED { Err(Limit::Aliases) } else { Ok(()) }
    }
}

pub(super) fn keep(documents: &mut Vec<Document>, line: usize, value: Value) -> Result<(), Limit> {
    if value.is_null() {
        return Ok(());
    }
    if documents.len() >= MAX_DOCUMENTS {
        return Err(Limit::Documents);
    }
    documents.push(Document { line, value });
    Ok(())
}

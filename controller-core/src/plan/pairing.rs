//! Which live element of a list stands for which desired one.

use serde_json::{Map, Value};

use super::owners::Owners;

/// The identity of elements in a list that is merged by key, or is a set.
pub(super) struct Keys<'a> {
    known: Vec<(&'a str, Value)>,
    /// Empty for a set.
    fields: Vec<String>,
}

impl<'a> Keys<'a> {
    /// `None` for a list that is compared by position.
    pub fn of(owners: &Owners<'a>, desired: &[Value], live: &[Value]) -> Option<Self> {
        let known = owners.element_keys();
        if known.is_empty() {
            // With no record of ownership, names are the best guess.
            let named = !owners.is_atomic() && desired.iter().chain(live).all(|each| each["name"].is_string());
            return named.then(|| Self { known, fields: vec!["name".into()] });
        }
        let keyed = known.iter().filter(|(text, _)| text.starts_with("k:")).filter_map(|(_, key)| key.as_object());
        let mut fields: Vec<String> = keyed.flat_map(Map::keys).cloned().collect();
        fields.sort_unstable();
        fields.dedup();
        Some(Self { known, fields })
    }

    pub fn is_set(&self) -> bool {
        self.fields.is_empty()
    }

    /// The key fields that `desired` leaves to the server's defaults, such as a port's protocol.
    pub fn defaulted<'k>(&'k self, desired: &'k Value) -> impl Iterator<Item = &'k str> {
        self.fields.iter().map(String::as_str).filter(|field| desired[*field].is_null())
    }

    fn agree(&self, partial: &Value, whole: &Value) -> bool {
        if self.is_set() {
            return partial == whole;
        }
        self.fields.iter().all(|field| partial[field].is_null() || partial[field] == whole[field])
    }

    /// Whether `live` stands in the place of `desired` under another key, and that is more than a new name.
    pub fn is_another(&self, desired: &Value, live: &Value) -> bool {
        !self.agree(desired, live) && self.fields != ["name"]
    }

    pub fn owners_of(&self, element: &Value, list: &Owners<'a>) -> Owners<'a> {
        let key = self.known.iter().find(|(_, key)| self.agree(element, key));
        key.map(|(text, _)| list.member(text)).unwrap_or_default()
    }

    /// For each desired element, the index of its live counterpart.
    pub fn pair(&self, desired: &[Value], live: &[Value], list: &Owners<'a>) -> Vec<Option<usize>> {
        let ours: Vec<bool> = live.iter().map(|each| self.owners_of(each, list).is_ours()).collect();
        let mut pairs = vec![None; desired.len()];
        let mut free = vec![true; live.len()];
        let mut round = |fits: &dyn Fn(&Value, usize) -> bool| {
            for (wanted, pair) in desired.iter().zip(&mut pairs).filter(|(_, pair)| pair.is_none()) {
                *pair = (0..live.len()).find(|index| free[*index] && fits(wanted, *index));
                if let Some(index) = *pair {
                    free[index] = false;
                }
            }
        };
        // Whole keys go first, so that 53/UDP is not taken for a port 53 that names no protocol.
        round(&|wanted, index| self.defaulted(wanted).next().is_none() && self.agree(wanted, &live[index]));
        round(&|wanted, index| ours[index] && self.agree(wanted, &live[index]));
        round(&|wanted, index| self.agree(wanted, &live[index]));
        if !self.is_set() && !self.fields.iter().any(|field| field == "name") {
            // An element whose key was edited, such as a port's number, is known by its name.
            let alone = desired.len() == 1 && live.len() == 1;
            round(&|wanted, index| {
                let named_alike = wanted["name"].is_string() && wanted["name"] == live[index]["name"];
                !ours[index] && (named_alike || (alone && self.fields.len() > 1))
            });
        }
        // One that a person renamed is known by the rest of it. Left there, it would run beside the original.
        round(&|wanted, index| {
            self.is_renamed(wanted, &live[index]) && self.owners_of(&live[index], list).is_only_by_hand()
        });
        pairs
    }

    fn is_renamed(&self, desired: &Value, live: &Value) -> bool {
        let is_plain = |(field, value): &(&String, &Value)| {
            !self.fields.contains(field) && (value.is_string() || value.is_number())
        };
        let mut plain = desired.as_object().into_iter().flatten().filter(is_plain).peekable();
        plain.peek().is_some() && plain.all(|(field, value)| live[field] == *value)
    }
}

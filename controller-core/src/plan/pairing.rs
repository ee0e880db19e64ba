//! Which live element of a list stands for which desired one.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Map, Value};

use super::owners::Owners;

/// The identity of elements in a list that is merged by key, or is a set.
pub(super) struct Keys<'a> {
    known: Vec<(&'a str, Value)>,
    /// Empty for a set.
    fields: Vec<String>,
    by_key: Index,
}

/// Narrows the search in a list to the elements that share a key field's value, which keeps long lists linear.
struct Index {
    places: HashMap<u64, Vec<usize>>,
    all: Vec<usize>,
}

impl Index {
    fn new<'v>(fields: &[String], elements: impl Iterator<Item = &'v Value>) -> Self {
        let mut index = Self { places: HashMap::new(), all: Vec::new() };
        for (place, element) in elements.enumerate() {
            Self::hashes(fields, element).for_each(|hash| index.places.entry(hash).or_default().push(place));
            index.all.push(place);
        }
        index
    }

    fn hashes(fields: &[String], element: &Value) -> impl Iterator<Item = u64> {
        let given = fields.iter().map(|field| (field.as_str(), &element[field])).filter(|(_, value)| !value.is_null());
        let whole = fields.is_empty().then_some(("", element));
        given.chain(whole).map(|part| BuildHasherDefault::<DefaultHasher>::new().hash_one(part))
    }

    /// In order, and among them all that agree with `partial`.
    fn near(&self, fields: &[String], partial: &Value) -> &[usize] {
        let buckets = Self::hashes(fields, partial).map(|hash| self.places.get(&hash).map_or(&[][..], Vec::as_slice));
        buckets.min_by_key(|places| places.len()).unwrap_or(&self.all)
    }
}

impl<'a> Keys<'a> {
    /// `None` for a list that is compared by position.
    pub fn of(owners: &Owners<'a>, desired: &[Value], live: &[Value]) -> Option<Self> {
        let known = owners.element_keys();
        if known.is_empty() {
            // With no record of ownership, names are the best guess.
            let named = !owners.is_atomic() && desired.iter().chain(live).all(|each| each["name"].is_string());
            return named.then(|| Self::new(known, vec!["name".into()]));
        }
        let keyed = known.iter().filter(|(text, _)| text.starts_with("k:")).filter_map(|(_, key)| key.as_object());
        let mut fields: Vec<String> = keyed.flat_map(Map::keys).cloned().collect();
        fields.sort_unstable();
        fields.dedup();
        Some(Self::new(known, fields))
    }

    fn new(known: Vec<(&'a str, Value)>, fields: Vec<String>) -> Self {
        Self { by_key: Index::new(&fields, known.iter().map(|(_, key)| key)), known, fields }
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
        let mut near = self.by_key.near(&self.fields, element).iter().map(|place| &self.known[*place]);
        let key = near.find(|(_, key)| self.agree(element, key));
        key.map(|(text, _)| list.member(text)).unwrap_or_default()
    }

    /// For each desired element, the index of its live counterpart.
    pub fn pair(&self, desired: &[Value], live: &[Value], list: &Owners<'a>) -> Vec<Option<usize>> {
        let owners: Vec<_> = live.iter().map(|each| self.owners_of(each, list)).collect();
        let ours: Vec<bool> = owners.iter().map(Owners::is_ours).collect();
        let mut pairs = vec![None; desired.len()];
        let mut free = vec![true; live.len()];
        let by_key = Index::new(&self.fields, live.iter());
        // Without `among`, it looks among those with the same key.
        let mut round = |among: Option<&[usize]>, fits: &dyn Fn(&Value, usize) -> bool| {
            for (wanted, pair) in desired.iter().zip(&mut pairs).filter(|(_, pair)| pair.is_none()) {
                let among = among.unwrap_or_else(|| by_key.near(&self.fields, wanted));
                *pair = among.iter().copied().find(|index| free[*index] && fits(wanted, *index));
                if let Some(index) = *pair {
                    free[index] = false;
                }
            }
        };
        // Whole keys go first, so that 53/UDP is not taken for a port 53 that names no protocol.
        round(None, &|wanted, index| self.defaulted(wanted).next().is_none() && self.agree(wanted, &live[index]));
        round(None, &|wanted, index| ours[index] && self.agree(wanted, &live[index]));
        round(None, &|wanted, index| self.agree(wanted, &live[index]));
        if !self.is_set() && !self.fields.iter().any(|field| field == "name") {
            // An element whose key was edited, such as a port's number, is known by its name.
            let alone = desired.len() == 1 && live.len() == 1;
            let theirs: Vec<usize> = (0..live.len()).filter(|index| !ours[*index]).collect();
            round(Some(&theirs), &|wanted, index| {
                let named_alike = wanted["name"].is_string() && wanted["name"] == live[index]["name"];
                named_alike || (alone && self.fields.len() > 1)
            });
        }
        // One that a person renamed is known by the rest of it. Left there, it would run beside the original.
        let by_hand: Vec<usize> = (0..live.len()).filter(|index| owners[*index].is_only_by_hand()).collect();
        round(Some(&by_hand), &|wanted, index| self.is_renamed(wanted, &live[index]));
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

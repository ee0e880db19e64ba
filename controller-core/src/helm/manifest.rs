//! The manifest of a record that the agent has rewritten. Helm sees only some objects, and the rest are in comments.
//!
//! So one write hides an object from Helm, and the revision is still whole for a rollback, also after a kill.

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::Value;

use crate::api::yaml;
use crate::bundle::{self, BundleError};
use crate::change::transition::digest;

/// Then the place of a true object that Helm is not to see, and the object on one line.
const ORIGINAL: &str = "# mooring.dev/original: ";
/// Then the digest of an object that is there for Helm alone.
const STAND_IN: &str = "# mooring.dev/stand-in: ";

/// The comments come before the first document.
fn comments(text: &str) -> impl Iterator<Item = &str> {
    text.lines().take_while(|line| line.starts_with(ORIGINAL) || line.starts_with(STAND_IN))
}

pub fn is_plain(text: &str) -> bool {
    comments(text).next().is_none()
}

pub fn write(objects: &[Value], shown: &[Value]) -> String {
    let (is_true, is_shown): (HashSet<_>, HashSet<_>) = (objects.iter().collect(), shown.iter().collect());
    let mut text = String::new();
    for (place, object) in objects.iter().enumerate().filter(|(_, object)| !is_shown.contains(object)) {
        let _ = writeln!(text, "{ORIGINAL}{place} {}", yaml::one_line_of(object));
    }
    // The order in which Helm installs objects is that of the true ones.
    let mut listed: Vec<&Value> = objects.iter().filter(|object| is_shown.contains(object)).collect();
    for object in shown.iter().filter(|object| !is_true.contains(object)) {
        let _ = writeln!(text, "{STAND_IN}{}", digest(object).as_str());
        listed.push(object);
    }
    text + &yaml::stream(listed)
}

/// The true objects.
pub fn read(text: &str, origin: &str) -> Result<Vec<Value>, BundleError> {
    let stand_ins: HashSet<&str> = comments(text).filter_map(|line| line.strip_prefix(STAND_IN)).collect();
    let originals = comments(text).filter_map(|line| line.strip_prefix(ORIGINAL)?.split_once(' '));
    let (places, documents): (Vec<&str>, Vec<&str>) = originals.unzip();
    let hidden = bundle::objects(documents.join("\n---\n").as_bytes(), origin)?;
    let listed = bundle::objects(text.as_bytes(), origin)?.into_iter();
    let mut listed = listed.filter(|object| stand_ins.is_empty() || !stand_ins.contains(digest(object).as_str()));
    let mut objects = Vec::new();
    for (place, object) in places.into_iter().zip(hidden) {
        objects.extend(listed.by_ref().take(place.parse::<usize>().unwrap_or_default().saturating_sub(objects.len())));
        objects.push(object);
    }
    objects.extend(listed);
    Ok(objects)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(name: &str, text: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}})
    }

    #[test]
    fn helm_sees_what_is_shown_and_the_agent_the_true_objects_in_their_order() {
        let objects = ["a", "b", "c", "d"].map(|name| object(name, "line\n---\n# more\u{85}"));
        let shown = [objects[3].clone(), object("c", "edited"), objects[1].clone(), object("e", "")];
        let text = write(&objects, &shown);
        let seen_by_helm = bundle::objects(text.as_bytes(), "").unwrap();
        assert_eq!(seen_by_helm, [&objects[1], &objects[3], &shown[1], &shown[3]].map(Value::clone));
        assert_eq!(read(&text, "").unwrap(), objects);
        assert!(!is_plain(&text) && is_plain(&write(&objects, &objects)));
    }
}

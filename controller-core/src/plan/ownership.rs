//! Whose object it is, and whose fields.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::managers;
use crate::api::keys::ReleaseKey;
use crate::api::marks;
use crate::api::object::Object;

#[derive(Clone, Debug, PartialEq)]
pub enum Holder {
    Us,
    /// We made it, but its marks were stripped.
    UsUnmarked,
    /// Someone made an object of this name by hand.
    Nobody,
    /// Another release or object set, as named.
    Other(String),
}

/// Only [`Holder::Us`] is proof enough to delete.
pub fn holder(live: &Value, release: &ReleaseKey, set_id: &str) -> Holder {
    let named = release_of(live);
    let differs = |found: &str, ours: &str| !found.is_empty() && found != ours;
    let set = live.annotation(marks::SET_ID);
    if differs(&named.name, &release.name) || differs(&named.namespace, &release.namespace) {
        Holder::Other(format!("the release {named}"))
    } else if named == *release {
        Holder::Us
    } else if differs(set, set_id) && !set_id.is_empty() {
        Holder::Other(format!("the object set {set}"))
    } else if !set.is_empty() || entries(live).iter().any(|entry| managers::is_ours(entry.text("/manager"))) {
        Holder::UsUnmarked
    } else {
        Holder::Nobody
    }
}

/// Whether this agent deployed `live` for the bundle that `stored` is from, under whatever release name.
pub fn is_of_same_bundle(live: &Value, stored: &Value) -> bool {
    has_same_set(live, stored) && live.annotation(marks::AGENT) == stored.annotation(marks::AGENT)
}

pub fn has_same_set(live: &Value, stored: &Value) -> bool {
    !live.annotation(marks::SET_ID).is_empty() && live.annotation(marks::SET_ID) == stored.annotation(marks::SET_ID)
}

/// The release that an object's marks name.
pub fn release_of(live: &Value) -> ReleaseKey {
    ReleaseKey::new(live.annotation(marks::RELEASE_NAMESPACE), live.annotation(marks::RELEASE_NAME))
}

/// Whether Helm or Fleet's agent set this label, rather than a controller that copied it.
pub fn we_set_label(live: &Value, label: &str) -> bool {
    let ours = entries(live).iter().filter(|entry| managers::is_ours(entry.text("/manager")));
    ours.into_iter().any(|entry| entry["fieldsV1"]["f:metadata"]["f:labels"][format!("f:{label}")].is_object())
}

/// Whether the object is younger than our last write to it, as after a restore from a backup of any age.
pub fn is_restored(live: &Value) -> bool {
    // Admission runs between the two times.
    const SLACK_SECONDS: i64 = 60;
    let seconds = |time: &str| time.parse().ok().map(Timestamp::as_second);
    let ours = entries(live).iter().filter(|entry| managers::is_ours(entry.text("/manager")));
    let written = ours.filter_map(|entry| seconds(entry.text("/time"))).max();
    written
        .zip(seconds(live.text("/metadata/creationTimestamp")))
        .is_some_and(|(written, created)| created > written + SLACK_SECONDS)
}

pub fn has_manager(live: &Value, manager: &str) -> bool {
    entries(live).iter().any(|entry| entry.text("/manager") == manager)
}

fn entries(live: &Value) -> &[Value] {
    live.items("/metadata/managedFields")
}

/// The merge patch that leaves `live` owned as if Helm had applied all of `applied`; `None` if it is so already.
///
/// A field with a second owner, such as Fleet's agent or our own plain patch, would stay when it leaves the bundle.
pub fn consolidation(live: &Value, applied: &Value) -> Option<Value> {
    let is_ours = |entry: &&Value| managers::is_ours(entry.text("/manager")) && entry.text("/subresource").is_empty();
    let (ours, others): (Vec<&Value>, Vec<&Value>) = entries(live).iter().partition(is_ours);
    let is_secret = applied.kind() == "Secret" && applied.api_version() == "v1";
    let is_settled = |entry: &&Value| {
        (entry.text("/manager"), entry.text("/operation")) == (marks::HELM_MANAGER, "Apply")
            // An apply converts the object to each owner's version, which may not have its fields.
            && ["", applied.api_version()].contains(&entry.text("/apiVersion"))
            && !(is_secret && entry["fieldsV1"]["f:stringData"].is_object())
    };
    if ours.iter().all(is_settled) {
        return None;
    }
    let mut fields = json!({});
    for entry in &ours {
        let mut own = entry["fieldsV1"].clone();
        if entry.text("/operation") != "Apply" {
            // A patch also owns the defaults that the server filled in, which an apply never would.
            keep_declared(&mut own, applied);
        }
        unite(&mut fields, own);
    }
    if let Some(strings) = fields.as_object_mut().filter(|_| is_secret).and_then(|fields| fields.remove("f:stringData"))
    {
        unite(&mut fields, json!({"f:data": strings}));
    }
    // A later time would make all of the deploy's fields look edited.
    let time =
        ours.iter().map(|entry| (entry["operation"] == "Apply", entry.text("/time"))).max().map(|(_, time)| time);
    let merged = json!({
        "manager": marks::HELM_MANAGER,
        "operation": "Apply",
        "apiVersion": applied.api_version(),
        "time": time.filter(|time| !time.is_empty()),
        "fieldsType": "FieldsV1",
        "fieldsV1": fields,
    });
    let all: Vec<&Value> = std::iter::once(&merged).chain(others).collect();
    Some(json!({"metadata": {"resourceVersion": live.resource_version(), "managedFields": all}}))
}

fn keep_declared(fields: &mut Value, declared: &Value) {
    let Value::Object(members) = fields else { return };
    // The only keyed lists that get long are those by name.
    let named = declared.items("").iter().rev().filter_map(|item| Some((item["name"].as_str()?, item)));
    let by_name: std::collections::HashMap<_, _> = named.collect();
    members.retain(|key, inner| {
        let below = match key.split_once(':') {
            Some(("f", name)) => declared.get(name),
            Some(("k", text)) => serde_json::from_str::<serde_json::Map<_, _>>(text).ok().and_then(|key| {
                let fits =
                    |item: &&Value| key.iter().all(|(field, value)| item[field].is_null() || item[field] == *value);
                let named = key.get("name").and_then(|name| by_name.get(name.as_str()?)).copied();
                named.filter(fits).or_else(|| declared.as_array()?.iter().find(fits))
            }),
            Some(_) => return true,
            // An apply owns list elements, but not the maps and lists that hold its fields.
            None => return false,
        };
        let (had_members, is_element) =
            (inner.as_object().is_some_and(|inner| !inner.is_empty()), key.starts_with("k:"));
        let Some(below) = below else { return false };
        let owned_element = is_element && inner.get(".").is_some();
        keep_declared(inner, below);
        if owned_element {
            inner["."] = json!({});
        }
        !had_members || inner.as_object().is_some_and(|inner| !inner.is_empty())
    });
}

fn unite(into: &mut Value, from: Value) {
    let (Value::Object(into), Value::Object(from)) = (into, from) else { return };
    for (key, mut fields) in from {
        let Some(existing) = into.get_mut(&key) else {
            into.insert(key, fields);
            continue;
        };
        // `{}` means "this element"; beside children that is spelled `.`.
        for side in [&mut *existing, &mut fields] {
            if key.starts_with("k:") && side.as_object().is_some_and(serde_json::Map::is_empty) {
                *side = json!({".": {}});
            }
        }
        unite(existing, fields);
    }
}

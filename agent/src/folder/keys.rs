//! The keys of `fleet.yaml`. They come from the schema of the wire types, so a new option needs no entry here.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use controller_core::api::bundle_deployment::Dependency;
use controller_core::api::options::Options;

/// They steer the manager, and mean nothing to one cluster.
const OF_THE_MANAGER: [&str; 6] = [
    "annotations",
    "imageScans",
    "overrideTargets",
    "rolloutStrategy",
    "targetCustomizationMode",
    "targetRestrictions",
];
pub const SELECTORS: [&str; 4] = ["clusterGroup", "clusterGroupSelector", "clusterName", "clusterSelector"];

/// Drops nulls and unknown keys, and takes the liberties that Fleet does: any letter case, a number for a string.
pub fn conform(settings: &mut Value, warnings: &mut Vec<String>) -> Result<(), String> {
    check(settings, &schema(), "", warnings)
}

/// The one of `known` that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = known.into_iter().map(|each| (strsim::jaro_winkler(&word, &each.to_lowercase()), each));
    scored.filter(|(score, _)| *score > 0.75).max_by(|one, other| one.0.total_cmp(&other.0)).map(|(_, each)| each)
}

/// The same for a name, to which Fleet may have added the repository's.
pub fn suggestion<'a>(name: &str, mut known: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    nearest(name, known.clone()).or_else(|| known.find(|each| each.contains(name)))
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn schema() -> Value {
    let (text, switch) = (json!({"type": "string"}), json!({"type": "boolean"}));
    let list = |item: &Value| json!({"type": "array", "items": item});
    let texts = json!({"type": "object", "additionalProperties": text});

    let mut top = schema_of::<Options>();
    top["properties"]["name"] = text.clone();
    let helm = &mut top["properties"]["helm"]["properties"];
    helm["valuesFiles"] = list(&text);
    helm["templateValues"] = texts.clone();
    helm["disablePreProcess"] = switch.clone();
    helm["disableDependencyUpdate"] = switch.clone();

    let mut target = top.clone();
    target["properties"]["doNotDeploy"] = switch.clone();
    for key in SELECTORS {
        target["properties"][key] = json!({});
    }
    let keys = &mut top["properties"];
    keys["labels"] = texts;
    keys["paused"] = switch;
    keys["dependsOn"] = list(&schema_of::<Dependency>());
    keys["targets"] = list(&target);
    keys["targetCustomizations"] = list(&target);
    for key in OF_THE_MANAGER {
        keys[key] = json!({});
    }
    top
}

fn check(value: &mut Value, schema: &Value, path: &str, warnings: &mut Vec<String>) -> Result<(), String> {
    let expected = match (schema["type"].as_str().unwrap_or_default(), &mut *value) {
        ("object", Value::Object(members)) => return check_map(members, schema, path, warnings),
        ("array", Value::Array(items)) => {
            items.retain(|item| !item.is_null());
            let mut items = items.iter_mut().enumerate();
            return items
                .try_for_each(|(index, item)| check(item, &schema["items"], &format!("{path}[{index}]"), warnings));
        }
        ("string", Value::Number(_) | Value::Bool(_)) => {
            if value.is_f64() {
                warnings.push(format!("{path} is read as the number {value}; put it in quotes to keep it as written"));
            }
            *value = value.to_string().into();
            return Ok(());
        }
        ("object", _) => "a map",
        ("array", _) => "a list",
        ("string", other) if !other.is_string() => "a string",
        ("boolean", other) if !other.is_boolean() => "true or false",
        ("integer", other) if !other.is_i64() => "a whole number",
        _ => return Ok(()),
    };
    Err(format!("{} must be {expected}", if path.is_empty() { "the file" } else { path }))
}

fn check_map(
    members: &mut Map<String, Value>,
    schema: &Value,
    path: &str,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    let below = |key: &str| format!("{path}{}{}", if path.is_empty() { "" } else { "." }, key.escape_debug());
    let Some(known) = schema["properties"].as_object() else {
        let each = &schema["additionalProperties"];
        for (key, member) in members.iter_mut().filter(|_| each["type"] == "string") {
            // A label with no value.
            if member.is_null() {
                *member = "".into();
            }
            check(member, each, &below(key), warnings)?;
        }
        return Ok(());
    };
    for (key, mut member) in std::mem::take(members) {
        match known.iter().find(|(name, _)| name.eq_ignore_ascii_case(&key)) {
            Some(_) if member.is_null() => {}
            Some((name, schema)) => {
                check(&mut member, schema, &below(name), warnings)?;
                members.insert(name.clone(), member);
            }
            None => {
                let near = nearest(&key, known.keys().map(String::as_str));
                let hint = near.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
                warnings.push(format!("unknown key {} is ignored{hint}", below(&key)));
            }
        }
    }
    Ok(())
}

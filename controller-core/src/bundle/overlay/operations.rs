//! JSON patches, with the liberties that Fleet's library allows.

use json_patch::PatchOperation;
use serde_json::Value;

use crate::api::object::Object;
use crate::api::yaml::Budget;
use crate::bundle::error::shown;

pub fn apply(document: &mut Value, steps: Vec<Value>, budget: &mut Budget) -> Result<(), String> {
    for (index, step) in steps.into_iter().enumerate() {
        let place = format!("operation {} ({} at {})", index + 1, shown(step.text("/op")), shown(step.text("/path")));
        one(document, step, budget).map_err(|cause| format!("{place}: {cause}"))?;
    }
    Ok(())
}

fn one(document: &mut Value, mut step: Value, budget: &mut Budget) -> Result<(), String> {
    const MALFORMED: &str = "it needs a known op, a path that starts with /, and a from if it moves or copies";
    if !step["path"].is_string() {
        return Err(MALFORMED.into());
    }
    let path = from_the_start(document, step.text("/path"), step["op"] == "add");
    let is_absent_key = document.pointer(&path).is_none()
        && path.rsplit_once('/').and_then(|(parent, _)| document.pointer(parent)).is_some_and(Value::is_object);
    if step.get("value").is_none() {
        step["value"] = Value::Null;
    }
    // An absent key counts as null.
    if is_absent_key && step["op"] == "replace" {
        step["op"] = "add".into();
    } else if is_absent_key && step["op"] == "test" && step["value"].is_null() {
        return Ok(());
    }
    // A few copies of the document into itself would outgrow any memory.
    let placed = step["from"].as_str().and_then(|from| document.pointer(from));
    for value in placed.into_iter().chain([&step["value"]]) {
        budget.copy(value, path.matches('/').count()).map_err(|limit| limit.to_string())?;
    }
    step["path"] = path.into();
    let step: PatchOperation = serde_json::from_value(step).map_err(|_| MALFORMED)?;
    json_patch::patch_unsafe(document, &[step]).map_err(|error| error.kind.to_string())
}

/// `path`, with an index that counts from the end of its list counted from the start.
fn from_the_start(document: &Value, path: &str, adds: bool) -> String {
    let counted = path.rsplit_once("/-").and_then(|(list, back)| {
        let length = document.pointer(list)?.as_array()?.len() + usize::from(adds);
        Some(format!("{list}/{}", length.checked_sub(back.parse().ok()?)?))
    });
    counted.unwrap_or_else(|| path.into())
}

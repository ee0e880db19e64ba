//! The default values that Helm stores with a release. They include those of the subcharts that are switched on.

use serde_json::{Map, Value, json};

use super::{CHART_YAML, Chart, subcharts};
use crate::api::object::Object;
use crate::api::yaml::{self, Budget, Dialect};
use crate::bundle::files::join;
use crate::bundle::values::{merge_values, parse_values};

type Values = Map<String, Value>;

/// A chart, as its parent uses it.
struct Use {
    folder: String,
    /// Its own, under those of the charts above it.
    defaults: Values,
    /// What the bundle sets for it.
    given: Values,
    /// Its entry in the parent's `dependencies`, if it has one.
    entry: Value,
}

impl Chart {
    /// As JSON, chart by chart, to be measured. Aliases can multiply it, so it ends soon after `limit` bytes.
    pub fn stored_values(&self, given: &Values, limit: usize) -> Vec<u8> {
        let root = Use { folder: String::new(), defaults: self.defaults(""), given: given.clone(), entry: Value::Null };
        let mut tags = section(&root.defaults, "tags");
        merge_values(&mut tags, section(given, "tags"));
        let mut text = Vec::new();
        self.write_values(root, &tags, limit, &mut text);
        text
    }

    fn write_values(&self, mut chart: Use, tags: &Values, limit: usize, text: &mut Vec<u8>) {
        let mut subcharts = self.subcharts_of(&chart.folder);
        subcharts.retain(|(name, folder, entry)| is_on(entry, &chart, (name, || self.defaults(folder)), tags));
        // Helm merges nothing into a chart that lists no dependency.
        if chart.folder.is_empty() && subcharts.iter().all(|(.., entry)| entry.is_null()) {
            subcharts.clear();
        }
        for (name, folder, entry) in subcharts {
            if text.len() > limit {
                return;
            }
            let mut defaults = self.defaults(&folder);
            merge_values(&mut defaults, section(&chart.defaults, &name));
            merge_values(&mut defaults, Map::from_iter([("global".into(), section(&chart.defaults, "global").into())]));
            chart.defaults.remove(&name);
            self.write_values(Use { folder, defaults, given: section(&chart.given, &name), entry }, tags, limit, text);
        }
        let imported = chart.entry.items("/import-values").iter().filter_map(|import| match import {
            Value::String(name) => at(&chart.defaults, &format!("exports.{name}")),
            _ => at(&chart.defaults, import.text("/child")),
        });
        for values in imported {
            if text.len() <= limit {
                text.extend(values.to_string().bytes());
            }
        }
        text.extend(Value::Object(chart.defaults).to_string().bytes());
    }

    fn defaults(&self, folder: &str) -> Values {
        let name = join(folder, "values.yaml");
        self.files.get(&name).and_then(|data| parse_values(data, &name).ok()).unwrap_or_default()
    }

    fn settings(&self, name: &str) -> Option<Value> {
        let documents = yaml::read(self.files.get(name)?, Dialect::Settings, &mut Budget::default()).ok()?;
        Some(documents.into_iter().next()?.value)
    }

    /// The key of each in the values, its folder, and its entry in `dependencies`. Each alias is one.
    fn subcharts_of(&self, folder: &str) -> Vec<(String, String, Value)> {
        let listing = self.settings(&join(folder, "requirements.yaml")).or(self.settings(&join(folder, CHART_YAML)));
        let listing = listing.unwrap_or_else(|| json!({"dependencies": self.metadata.get("dependencies")}));
        let mut found = Vec::new();
        for child in subcharts::children(&self.files, folder) {
            let Some(metadata) = self.settings(&join(&child, CHART_YAML)) else { continue };
            let name = metadata.text("/name");
            let mut entries: Vec<&Value> =
                listing.items("/dependencies").iter().filter(|entry| entry.text("/name") == name).collect();
            entries.extend(entries.is_empty().then_some(&Value::Null));
            for entry in entries {
                let key = entry["alias"].as_str().filter(|alias| !alias.is_empty()).unwrap_or(name);
                found.push((key.to_owned(), child.clone(), entry.clone()));
            }
        }
        found
    }
}

/// The first condition that is set decides, and else the tags.
fn is_on(entry: &Value, parent: &Use, (name, defaults): (&str, impl Fn() -> Values), tags: &Values) -> bool {
    let switch = |path: &str| {
        let of_parent = at(&parent.given, path).or(at(&parent.defaults, path)).map(Value::as_bool);
        of_parent.or_else(|| at(&defaults(), path.strip_prefix(name)?.strip_prefix('.')?).map(Value::as_bool))?
    };
    let tagged: Vec<bool> = entry.items("/tags").iter().filter_map(|tag| tags.get(tag.as_str()?)?.as_bool()).collect();
    entry.text("/condition").trim().split(',').find_map(switch).unwrap_or(tagged.is_empty() || tagged.contains(&true))
}

fn section(values: &Values, key: &str) -> Values {
    values.get(key).and_then(Value::as_object).cloned().unwrap_or_default()
}

fn at<'a>(values: &'a Values, path: &str) -> Option<&'a Value> {
    let mut keys = path.split('.');
    let first = values.get(keys.next()?)?;
    keys.try_fold(first, |value, key| value.get(key))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bundle::fixtures::{deployment, files};
    use crate::bundle::layout;

    #[test]
    fn a_subcharts_values_count_once_for_each_use_that_is_switched_on() {
        let copies = |dependencies: Value, own: &str, given: Value| {
            let metadata = json!({"apiVersion": "v2", "name": "app", "version": "1.0.0", "dependencies": dependencies});
            let all = files(&[
                ("app/Chart.yaml", &metadata.to_string()),
                ("app/values.yaml", own),
                ("app/charts/folder/Chart.yaml", "name: db\nversion: 1.0.0"),
                ("app/charts/folder/values.yaml", "spare: false\nconfig: {text: bulk}"),
            ]);
            let chart = layout(all, &deployment(&json!({"helm": {"chart": "app"}}))).unwrap().chart;
            String::from_utf8(chart.stored_values(given.as_object().unwrap(), 1000)).unwrap().matches("bulk").count()
        };
        let import = json!([{"child": "config", "parent": "copy"}]);
        for (dependencies, own, given, expected) in [
            (json!(null), "", json!({}), 0),
            (json!([{"name": "db"}]), "", json!({}), 1),
            (json!([{"name": "db"}]), "db: {config: {text: small}}", json!({}), 0),
            (json!([{"name": "db"}, {"name": "db", "alias": "second"}]), "", json!({}), 2),
            (json!([{"name": "db", "import-values": import}]), "", json!({}), 2),
            (json!([{"name": "db", "condition": "unset,db.spare"}]), "", json!({}), 0),
            (json!([{"name": "db", "condition": "db.spare"}]), "", json!({"db": {"spare": true}}), 1),
            (json!([{"name": "db", "tags": ["data"]}]), "tags: {data: false}", json!({}), 0),
        ] {
            assert_eq!(copies(dependencies.clone(), own, given), expected, "{dependencies}");
        }
    }
}

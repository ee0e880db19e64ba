//! The last step between rendered objects and Helm: Fleet's marks and the forced namespace.

use std::collections::HashSet;

use serde_json::Value;

use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::api::options::Options;
use crate::api::{marks, names};

/// Helm stores and orders documents by this annotation, and removes it.
pub const FILE_NAME: &str = "postrenderer.helm.sh/postrender-filename";
/// Helm writes each file again, and needs some 40 KiB for each document of it meanwhile.
const OBJECTS_IN_A_FILE: usize = 100;

#[derive(Debug, thiserror::Error, PartialEq)]
#[error(
    "{0} is cluster-scoped, but the option `namespace` confines the bundle to one namespace; use `defaultNamespace`"
)]
pub struct ClusterScoped(ObjectKey);

pub struct PostRender<'a> {
    pub options: &'a Options,
    pub set_id: &'a str,
    pub agent_namespace: &'a str,
    /// The `(apiVersion, kind)` of the objects that have no namespace.
    pub cluster_scoped: &'a HashSet<(String, String)>,
}

impl PostRender<'_> {
    pub fn apply(&self, objects: &mut [Value]) -> Result<(), ClusterScoped> {
        let hash = names::set_hash(self.set_id);
        for (place, object) in objects.iter_mut().enumerate() {
            let key = ObjectKey::of(object);
            if !self.options.namespace.is_empty() {
                if self.cluster_scoped.contains(&(key.api_version.clone(), key.kind.clone())) {
                    return Err(ClusterScoped(key));
                }
                object.set_meta("namespace", self.options.namespace.as_str());
            }
            object.set_annotation(marks::SET_ID, self.set_id);
            object.set_label(marks::SET_HASH, &hash);
            if !self.options.keep_resources && !is_hook(object) {
                object.set_annotation(marks::AGENT, self.agent_namespace);
            }
            if is_crd(object) && !self.options.delete_crd_resources {
                object.set_annotation(marks::RESOURCE_POLICY, "keep");
            }
            if object.annotation(FILE_NAME).is_empty() {
                object.set_annotation(FILE_NAME, &format!("manifests-{:03}.yaml", place / OBJECTS_IN_A_FILE));
            }
        }
        Ok(())
    }
}

pub fn is_hook(object: &Value) -> bool {
    !object.annotation(marks::HOOK).is_empty()
}

/// Whether it is a hook for this event, such as `pre-upgrade`.
pub fn runs_on(object: &Value, event: &str) -> bool {
    object.annotation(marks::HOOK).split(',').any(|each| each.trim().eq_ignore_ascii_case(event))
}

/// The events of the hooks that run before and after Helm's `verb` writes the objects.
pub fn hook_events(verb: &str) -> [String; 2] {
    ["pre", "post"].map(|stage| if verb == "test" { verb.into() } else { format!("{stage}-{verb}") })
}

/// Whether Helm waits for such a hook to end.
pub fn is_task(object: &Value) -> bool {
    matches!((object.api_version(), object.kind()), ("batch/v1", "Job") | ("v1", "Pod"))
}

pub fn is_crd(object: &Value) -> bool {
    object.kind() == "CustomResourceDefinition" && object.api_version().starts_with("apiextensions.k8s.io/")
}

/// Whether `crd` defines the kind of `object`.
pub fn defines(crd: &Value, object: &Value) -> bool {
    is_crd(crd)
        && crd.text("/spec/names/kind") == object.kind()
        && crd.text("/spec/group") == ObjectKey::of(object).group()
}

/// The object as Helm will store it.
pub fn as_stored(mut object: Value) -> Value {
    drop_annotation(&mut object, FILE_NAME);
    object
}

pub fn drop_agent_mark(object: &mut Value) {
    drop_annotation(object, marks::AGENT);
}

pub fn drop_set_id(object: &mut Value) {
    drop_annotation(object, marks::SET_ID);
}

fn drop_annotation(object: &mut Value, key: &str) {
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::bundle::MAX_OBJECTS;

    fn render(options: &Options, object: Value) -> Result<Value, ClusterScoped> {
        let cluster_scoped = [("v1".to_owned(), "Node".to_owned())].into();
        let mut objects = [object];
        PostRender { options, set_id: "default-shop", agent_namespace: "agent", cluster_scoped: &cluster_scoped }
            .apply(&mut objects)?;
        Ok(objects[0].clone())
    }

    #[test]
    fn a_forced_namespace_moves_objects_and_refuses_cluster_scoped_ones() {
        let options = Options { namespace: "shop".into(), ..Options::default() };
        let moved =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "else", "labels": null}});
        assert_eq!(render(&options, moved).unwrap().namespace(), "shop");
        assert!(render(&options, json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}})).is_err());
    }

    #[test]
    fn many_objects_are_spread_over_files_whose_names_keep_their_order() {
        let mut objects = vec![json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}); MAX_OBJECTS];
        let (options, cluster_scoped) = (&Options::default(), &HashSet::new());
        PostRender { options, set_id: "", agent_namespace: "", cluster_scoped }.apply(&mut objects).unwrap();
        let files: Vec<&str> = objects.iter().map(|object| object.annotation(FILE_NAME)).collect();
        assert!(files.is_sorted());
        assert!(files.chunk_by(|one, next| one == next).all(|file| file.len() == OBJECTS_IN_A_FILE));
    }

    #[test]
    fn crds_are_kept_unless_the_bundle_says_otherwise() {
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "c"}});
        assert_eq!(render(&Options::default(), crd.clone()).unwrap().annotation(marks::RESOURCE_POLICY), "keep");
        let deleting = Options { delete_crd_resources: true, ..Options::default() };
        assert_eq!(render(&deleting, crd).unwrap().annotation(marks::RESOURCE_POLICY), "");
    }

    #[test]
    fn objects_under_keep_resources_are_not_marked_for_the_orphan_sweep() {
        let object = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}});
        assert_eq!(render(&Options::default(), object.clone()).unwrap().annotation(marks::AGENT), "agent");
        let keeping = Options { keep_resources: true, ..Options::default() };
        assert_eq!(render(&keeping, object).unwrap().annotation(marks::AGENT), "");
    }
}

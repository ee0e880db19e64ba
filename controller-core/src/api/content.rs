//! The files of a bundle, as the manager stores them.

use kube::core::{ClusterResourceScope, ObjectMeta, TypeMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lenient::is_zero;

/// The files of a bundle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[allow(clippy::struct_field_names, reason = "the names are Fleet's")]
pub struct Content {
    #[serde(flatten)]
    #[schemars(skip)]
    pub types: Option<TypeMeta>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// Base64 of gzip of JSON.
    #[serde(skip_serializing_if = "is_zero")]
    pub content: String,
    /// The hash of that JSON.
    #[serde(skip_serializing_if = "is_zero")]
    pub sha256sum: String,
}

// By hand, because the derive needs a `spec`.
impl kube::Resource for Content {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind((): &()) -> std::borrow::Cow<'_, str> {
        "Content".into()
    }

    fn group((): &()) -> std::borrow::Cow<'_, str> {
        "fleet.cattle.io".into()
    }

    fn version((): &()) -> std::borrow::Cow<'_, str> {
        "v1alpha1".into()
    }

    fn plural((): &()) -> std::borrow::Cow<'_, str> {
        "contents".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

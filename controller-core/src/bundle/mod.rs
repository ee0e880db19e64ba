//! From a bundle's files to what Helm and kustomize are given. Pure.

mod archive;
mod chart;
mod content;
mod error;
mod files;
mod go_fields;
mod kustomize;
mod layout;
pub(crate) mod leniency;
mod manifests;
mod overlay;
pub mod post_render;
pub mod redact;
pub mod sops;
pub mod successor;
mod values;

#[cfg(test)]
pub(crate) mod fixtures;

pub use self::archive::decode_chart_archive;
pub use self::chart::{Chart, RemoteSchemas, SCHEMA_FOLDER, download_folder};
pub use self::content::{decode_content, decode_json, encode_content};
pub use self::error::BundleError;
pub use self::files::{Collector, Files, MAX_BYTES, join, resolve};
pub use self::kustomize::{Base, Checkout, Fetched, Kustomization, Reference, Remote, Repository};
pub use self::layout::{Layout, layout};
pub use self::manifests::{MAX_OBJECTS, objects};
pub(crate) use self::overlay::merge_keys;
pub use self::values::{merge_values, parse_values};

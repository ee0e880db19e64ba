//! What the command line asks of a folder or a managed cluster.

mod error;
mod pack;

pub use self::error::InspectError;
pub use self::pack::{Folder, Objects};
pub use crate::api::crds::all as crds;
pub use crate::api::yaml::to_string as to_yaml;

//! Helm's cache of the cluster's kinds, for one run.
//!
//! Helm looks up all kinds of all groups anew for each object that it applies: in this cache, or else on the server.

use std::collections::HashSet;
use std::path::PathBuf;
use std::{fs, io};

use serde_json::Value;

use super::workdir::Workdir;
use crate::api::object::{Object, group_of};

const FOLDER: &str = "kube-cache";

pub(super) struct KindCache {
    pub folder: PathBuf,
}

impl KindCache {
    pub fn empty(workdir: &Workdir) -> io::Result<Self> {
        // A file in place of the folder `http` turns off the other cache there, which syncs each write.
        workdir.write_tree(FOLDER, [("http", "")].into_iter())?;
        Ok(Self { folder: workdir.path().join(FOLDER) })
    }

    /// Leaves only the groups of `objects`. If Helm then misses a kind, it asks the server and fills the cache again.
    pub fn narrow_to(&self, objects: &[&Value]) -> io::Result<()> {
        let used: HashSet<&str> = objects.iter().map(|object| group_of(object.api_version())).collect();
        for server in fs::read_dir(self.folder.join("discovery"))? {
            let path = server?.path().join("servergroups.json");
            let mut list: Value = serde_json::from_slice(&fs::read(&path)?)?;
            if let Some(Value::Array(groups)) = list.get_mut("groups") {
                groups.retain(|group| group.text("/name").is_empty() || used.contains(group.text("/name")));
            }
            fs::write(path, list.to_string())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_core_group_and_those_of_the_objects_are_left() {
        let folder = tempfile::tempdir().unwrap();
        let server = folder.path().join("discovery/localhost_6443");
        let list = |names: &[&str]| json!({"groups": names.iter().map(|it| json!({"name": it})).collect::<Vec<_>>()});
        fs::create_dir_all(&server).unwrap();
        fs::write(server.join("servergroups.json"), list(&["", "apps", "batch"]).to_string()).unwrap();

        KindCache { folder: folder.path().into() }.narrow_to(&[&json!({"apiVersion": "apps/v1"})]).unwrap();
        assert_eq!(fs::read_to_string(server.join("servergroups.json")).unwrap(), list(&["", "apps"]).to_string());
    }
}

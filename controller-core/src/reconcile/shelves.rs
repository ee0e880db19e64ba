//! The downloads of each bundle that is not deployed yet.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::api::keys::BundleName;
use crate::deployer::error::DeployError;
use crate::helm::programs::Programs;
use crate::upstream::download::{DownloadError, Shelf};
use crate::upstream::sources::SourceError;

#[derive(Default)]
pub struct Shelves(Mutex<HashMap<BundleName, Arc<Shelf>>>);

impl Shelves {
    pub fn of(&self, bundle: &BundleName, programs: &Programs) -> Result<Arc<Shelf>, DeployError> {
        let folder = programs.folder()?;
        Ok(self.0.lock().entry(bundle.clone()).or_insert_with(|| Arc::new(Shelf::new(folder))).clone())
    }

    pub fn clear(&self, bundle: &str) {
        self.0.lock().remove(bundle);
    }

    /// The next attempt downloads anew if what is stored may be the cause.
    pub fn clear_after(&self, bundle: &str, error: &DeployError) {
        use DownloadError::{Answer, Local};
        use SourceError::{Bundle, Disk, Download};
        if matches!(error, DeployError::Source(Bundle(_) | Disk(_) | Download(Answer { .. } | Local(_)))) {
            self.clear(bundle);
        }
    }
}

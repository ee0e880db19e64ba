//! The downloads of each bundle that is not deployed yet.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::api::keys::BundleName;
use crate::deployer::error::DeployError;
use crate::helm::programs::Programs;
use crate::upstream::download::{DownloadCache, DownloadError};
use crate::upstream::sources::SourceError;

#[derive(Default)]
pub struct DownloadCaches(Mutex<HashMap<BundleName, Arc<DownloadCache>>>);

impl DownloadCaches {
    pub fn of(&self, bundle: &BundleName, programs: &Programs) -> Result<Arc<DownloadCache>, DeployError> {
        let folder = programs.folder()?;
        Ok(self.0.lock().entry(bundle.clone()).or_insert_with(|| Arc::new(DownloadCache::new(folder))).clone())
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

//! A local folder as the Content and BundleDeployment that Fleet's manager would make of it.

mod charts;
mod error;
mod keys;
mod options;
mod review;
mod scan;
mod set;
mod settings;
mod target;
mod walk;

#[cfg(test)]
mod tests;

use std::path::Path;

use serde_json::{Map, Value};

pub use self::charts::Download;
pub use self::error::FolderError;
pub use self::keys::suggestion;
pub use self::options::PackOptions;
pub use self::scan::scan;
use self::settings::Settings;
use self::walk::Folder;
use controller_core::api::bundle_deployment::{BundleDeployment, BundleDeploymentSpec, HelmChartOptions};
use controller_core::api::content::Content;
use controller_core::api::options::{CorrectDrift, Diff, Options};
use controller_core::api::{marks, names};
use controller_core::bundle::{self, Files};

/// Where Fleet's manager keeps the bundles of downstream clusters. `dependsOn` looks no further than one such.
const BUNDLE_NAMESPACE: &str = "fleet-default";
/// What etcd takes in one request by default, less room for the object's metadata.
const MAX_STORED: usize = (1536 - 16) << 10;
/// A client-side `kubectl apply` copies the object into an annotation, and those end here.
const MAX_APPLIED: usize = (256 - 2) << 10;

#[derive(Debug)]
pub struct Packed {
    /// Empty if the agent is to download a chart.
    pub files: Files,
    pub content: Content,
    /// Has no namespace yet.
    pub deployment: BundleDeployment,
    pub warnings: Vec<String>,
}

/// A folder that has been read, and may still lack charts.
pub struct Draft {
    name: String,
    settings: Settings,
    files: Files,
    pub warnings: Vec<String>,
}

impl Draft {
    pub fn read(dir: &Path, options: &PackOptions) -> Result<Self, FolderError> {
        let folder = Folder::open(dir, options.found.as_ref().map(|found| &*found.repository))?;
        let mut warnings = Vec::new();
        let mut settings = Settings::read(&folder, options, &mut warnings)?;
        add_values(&mut settings.options, options)?;
        let files = folder.files(&settings.values_files, &mut warnings)?;
        Ok(Self { name: name(options, &settings, &folder)?, settings, files, warnings })
    }

    pub fn has_target(&self) -> bool {
        self.settings.has_target
    }

    /// Why Fleet would deploy nothing of it.
    pub fn reason_to_skip(&self) -> Option<&'static str> {
        let is_empty = self.files.is_empty() && !charts::is_remote(&self.settings.options.helm);
        (self.settings.is_withheld.then_some("the target has doNotDeploy")).or(is_empty.then_some("it has no files"))
    }

    pub fn downloads(&self) -> Vec<Download> {
        let mut missing = charts::missing(&self.settings.options, &self.files);
        missing.retain(|each| !(self.settings.keeps_dependencies && matches!(each, Download::Dependency { .. })));
        missing
    }

    /// `downloaded` is what [`Self::downloads`] asks for.
    pub fn pack(self, downloaded: Files) -> Result<Packed, FolderError> {
        let Self { name, settings, mut files, mut warnings } = self;
        let is_download = charts::is_remote(&settings.options.helm) && downloaded.is_empty();
        if is_download {
            review::download(&settings, &files, &mut warnings)?;
            files.clear();
        }
        files.extend(downloaded);
        let content = bundle::encode_content(&files);
        let mut deployment = deployment(&name, &settings, &content);
        if is_download {
            deployment.spec.helm_chart_options = Some(HelmChartOptions::default());
        } else {
            review::local(&settings, &files, &bundle::layout(files.clone(), &deployment)?, &mut warnings)?;
        }
        check_size("Content", content.content.len(), &mut warnings)?;
        check_size("BundleDeployment", serde_json::to_vec(&deployment).map_or(0, |json| json.len()), &mut warnings)?;
        Ok(Packed { files, content, deployment, warnings })
    }
}

fn add_values(deployed: &mut Options, options: &PackOptions) -> Result<(), FolderError> {
    let mut values: Map<String, Value> = deployed.helm.values.take().unwrap_or_default();
    for path in &options.values_files {
        bundle::merge_values(&mut values, bundle::parse_values(&walk::read(path)?, &path.display().to_string())?);
    }
    for (index, assignments) in options.set.iter().enumerate() {
        set::apply(&mut values, assignments).map_err(|cause| FolderError::Set { number: index + 1, cause })?;
    }
    deployed.helm.values = (!values.is_empty()).then_some(values);
    Ok(())
}

fn name(options: &PackOptions, settings: &Settings, folder: &Folder) -> Result<String, FolderError> {
    let given =
        options.name.clone().or_else(|| settings.name.clone()).or_else(|| Some(options.found.as_ref()?.name.clone()));
    let name = given.unwrap_or_else(|| names::release_name(&folder.name(), ""));
    // It is the value of a label too.
    if name.len() <= 63 && name.split('.').all(names::is_dns_label) {
        Ok(name)
    } else {
        Err(FolderError::Name { name })
    }
}

fn deployment(name: &str, settings: &Settings, content: &Content) -> BundleDeployment {
    // These two take effect without a deploy.
    let hashed = Options { diff: Diff::default(), correct_drift: CorrectDrift::default(), ..settings.options.clone() };
    let hash = names::sha256_hex(serde_json::to_vec(&hashed).unwrap_or_default());
    let id = format!("{}:{hash}", names::content_name(&content.sha256sum));
    let spec = BundleDeploymentSpec {
        deployment_id: id.clone(),
        staged_deployment_id: id,
        correct_drift: settings.options.correct_drift.clone(),
        depends_on: settings.depends_on.clone(),
        paused: settings.paused,
        options: settings.options.clone(),
        ..BundleDeploymentSpec::default()
    };
    let mut labels = settings.labels.clone();
    labels.insert(marks::BUNDLE_NAME.into(), name.into());
    labels.entry(marks::BUNDLE_NAMESPACE.into()).or_insert_with(|| BUNDLE_NAMESPACE.into());
    let mut deployment = BundleDeployment::new(name, spec);
    deployment.metadata.labels = Some(labels);
    deployment
}

fn check_size(kind: &'static str, bytes: usize, warnings: &mut Vec<String>) -> Result<(), FolderError> {
    let kibibytes = bytes.div_ceil(1024);
    if bytes > MAX_STORED {
        return Err(FolderError::TooLarge { kind, kibibytes });
    }
    if bytes > MAX_APPLIED {
        warnings.push(format!("the {kind} takes {kibibytes} KiB, so it needs `kubectl apply --server-side`"));
    }
    Ok(())
}

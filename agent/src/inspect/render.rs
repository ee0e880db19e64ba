//! A local folder, rendered by the agent's own steps.

use std::io::BufReader;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::error::{Cause, InspectError};
use super::mask;
use super::pack::{Folder, Objects};
use crate::folder::Packed;
use controller_core::api::object::Object;
use controller_core::api::{names, yaml};
use controller_core::bundle::redact::{Inputs, Redactor};
use controller_core::bundle::sops::{self, Decrypted, DecryptionKeys};
use controller_core::bundle::{self, BundleError, Files, post_render};
use controller_core::cluster::downstream::Downstream;
use controller_core::cluster::host_list::HostList;
use controller_core::deployer::error::DeployError;
use controller_core::deployer::inputs::value_sources;
use controller_core::deployer::load;
use controller_core::deployer::render::Renderer;
use controller_core::helm::programs::Programs;
use controller_core::helm::workdir::Workdir;
use controller_core::helm::{command, run};
use controller_core::upstream::download::{self, DownloadAccess, Reach};
use controller_core::upstream::sources::SourceError;

pub(super) const USUAL_NAMESPACE: &str = "cattle-fleet-system";
const KEY_FILE: &str = "SOPS_AGE_KEY_FILE";

/// The programs that render a bundle. One that is not named is looked for on `PATH`.
#[derive(Clone, Debug, Default)]
pub struct Tools {
    /// 4.0 or later.
    pub helm: Option<PathBuf>,
    /// Only a kustomization needs it.
    pub kustomize: Option<PathBuf>,
    /// As the agent has them.
    pub tenant_hosts: HostList,
}

pub(super) struct Rendering<'a> {
    pub packed: &'a Packed,
    pub agent_namespace: &'a str,
    pub set_id: &'a str,
    /// For `valuesFrom`, `lookup` and the cluster's capabilities.
    pub cluster: Option<&'a Downstream>,
    pub reach: &'a Reach,
    pub is_upgrade: bool,
}

pub(super) struct Rendered {
    /// From the chart's own `crds/`, which are no part of the release.
    pub crds: Vec<Value>,
    /// With hooks.
    pub objects: Vec<Value>,
    pub warnings: Vec<String>,
}

impl Folder {
    /// The objects that the agent would apply, hooks included, with Secret values masked. It needs no cluster.
    ///
    /// Files that sops has encrypted are decrypted with the keys in the file that `SOPS_AGE_KEY_FILE` names.
    pub(super) async fn render_packed(packed: Packed, tools: &Tools) -> Result<Objects, InspectError> {
        let mut redactor = Redactor::default();
        let set_id = &names::set_id(packed.deployment.name(), "");
        let rendering = Rendering {
            packed: &packed,
            agent_namespace: USUAL_NAMESPACE,
            set_id,
            cluster: None,
            reach: &Reach::default(),
            is_upgrade: false,
        };
        let Rendered { crds, objects, warnings } = rendering.run(tools, &mut redactor).await?;
        Ok(Objects { items: crds.iter().chain(&objects).map(|each| mask::masked(each, &redactor)).collect(), warnings })
    }
}

impl Rendering<'_> {
    /// `redactor` learns the Secrets on the way.
    pub async fn run(&self, tools: &Tools, redactor: &mut Redactor) -> Result<Rendered, Cause> {
        let programs = Programs::find(tools.helm.as_deref(), tools.kustomize.as_deref())?;
        programs.helm_version().await?;
        let failed = |error: DeployError, redactor: &Redactor| Cause::Render(error.masked(redactor));
        let workdir = programs.workdir().map_err(|error| failed(error.into(), redactor))?;
        let files = self.files(&workdir).await.map_err(|error| failed(error, redactor))?;
        let decrypted = self.decrypt(files).map_err(Cause::Input)?;
        redactor.extend(&decrypted.redactor);
        let error = match self.steps(&programs, &workdir, decrypted, redactor).await {
            Ok(rendered) => return Ok(rendered),
            Err(error) => error,
        };
        // An error of kustomize can quote any object in the folder.
        let documents = self.packed.files.values().filter_map(|file| yaml::documents(file).ok()).flatten();
        documents.for_each(|document| redactor.learn_object(&document));
        Err(failed(error, redactor))
    }

    fn decrypt(&self, files: Files) -> Result<Decrypted, String> {
        let scanned = sops::scan(files, &self.packed.deployment).map_err(|error| error.to_string())?;
        let (mut keys, path) = (DecryptionKeys::default(), std::env::var_os(KEY_FILE).filter(|path| !path.is_empty()));
        if let Some(path) = path.filter(|_| scanned.needs_keys()) {
            // The path is not shown: it is the key itself when two variables were mixed up.
            let file = std::fs::read(path).map_err(|error| format!("cannot read the file in {KEY_FILE}: {error}"))?;
            keys.add(&file, &format!("the file in {KEY_FILE}")).map_err(|error| error.to_string())?;
        }
        scanned.decrypt(&keys).map_err(|error| match error {
            BundleError::MissingKey { .. } => format!("{error}; set {KEY_FILE} to a file that has one"),
            _ => error.to_string(),
        })
    }

    async fn steps(
        &self,
        programs: &Programs,
        workdir: &Workdir,
        decrypted: Decrypted,
        redactor: &mut Redactor,
    ) -> Result<Rendered, DeployError> {
        let (deployment, mut warnings) = (&self.packed.deployment, self.packed.warnings.clone());
        let options = &deployment.spec.options;
        let mut values = options.helm.values.clone().unwrap_or_default();
        redactor.learn_values(&values, Inputs::Inline);
        bundle::merge_values(&mut values, decrypted.values);
        for source in value_sources(options) {
            let Some(cluster) = self.cluster else {
                let (kind, name) = (&source.kind.name, &source.at.name);
                warnings.push(format!("the values in the {kind} {name} are left out; `mooring diff --dir` reads them"));
                continue;
            };
            let layer = source.read(cluster).await?.0?;
            if source.is_secret() {
                redactor.learn_values(&layer, Inputs::Secret);
            }
            bundle::merge_values(&mut values, layer);
        }

        let access = load::RemoteAccess { reach: self.reach, allows_bases: programs.remote_bases };
        let layout = load::lay_out(decrypted.files, deployment, access, &mut download::RemoteFiles::default()).await?;
        let Self { set_id, agent_namespace, cluster, .. } = *self;
        if cluster.is_some() && layout.chart.looks_up_secrets() {
            redactor.mark_lookup();
        }
        let renderer = Renderer { programs, workdir, options, set_id, agent_namespace, cluster };
        renderer.stage(&layout, &std::collections::BTreeMap::new(), &values)?;
        let invocation = command::template(&deployment.release(), &options.helm, cluster.is_some(), self.is_upgrade);
        let access = cluster.map(|cluster| with_our_environment(cluster.helm_access()));
        // Helm is ended as soon as it has rendered.
        let (_, from_helm) = programs.render(workdir, &invocation, access.as_ref()).await?;
        redactor.learn_objects(&from_helm);
        let objects = renderer.finish(&layout, from_helm).await?;
        redactor.learn_objects(&objects);

        let (of_subcharts, own): (Vec<_>, Vec<_>) = layout.chart.crds()?.into_iter().partition(|(_, is_sub)| *is_sub);
        if !of_subcharts.is_empty() {
            warnings.push("the crds/ of subcharts are left out; Helm installs those of the enabled ones".into());
        }
        let crds = own.into_iter().map(|(crd, _)| crd).collect();
        Ok(Rendered { crds, objects: objects.into_iter().map(post_render::as_stored).collect(), warnings })
    }

    async fn files(&self, workdir: &Workdir) -> Result<Files, DeployError> {
        let Packed { deployment, files, .. } = self.packed;
        if deployment.spec.helm_chart_options.is_none() {
            return Ok(files.clone());
        }
        let (options, kept) = (&deployment.spec.options, download::DownloadCache::new(workdir.path().into()));
        let archive = download::chart(&options.helm, &DownloadAccess::default().within(self.reach.clone()), &kept)
            .await
            .map_err(SourceError::from)?;
        Ok(bundle::decode_chart_archive(BufReader::new(archive), options)?)
    }
}

/// Helm runs in an empty environment, and a user's credential plugin needs the user's.
pub(super) fn with_our_environment(access: run::HelmAccess) -> run::HelmAccess {
    let mut kubeconfig: Value = serde_json::from_str(&access.kubeconfig).unwrap_or_default();
    let Some(plugin) = kubeconfig.pointer_mut("/users/0/user/exec").filter(|exec| exec.is_object()) else {
        return access;
    };
    let ours =
        std::env::vars_os().filter_map(|(name, value)| Some(json!({"name": name.to_str()?, "value": value.to_str()?})));
    plugin["env"] = ours.chain(plugin.items("/env").to_vec()).collect();
    run::HelmAccess { kubeconfig: kubeconfig.to_string(), ..access }
}

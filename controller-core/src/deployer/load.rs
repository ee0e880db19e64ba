//! From a bundle's packed files to its layout and values, decrypted with the keys on this cluster.

use serde_json::{Map, Value};

use super::error::DeployError;
use super::inputs::{Inputs, ValueSource};
use super::supply::Supply;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::object::Object;
use crate::api::options::{KeyRef, Options};
use crate::api::secret;
use crate::bundle::redact::{self, Redactor};
use crate::bundle::sops::{self, Decrypted, DecryptionKeys};
use crate::bundle::{self, BundleError, Files, Layout};
use crate::change::refusal::{Fault, Refusal};
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;
use crate::compute;
use crate::upstream::download::{self, Reach, RemoteFiles};
use crate::upstream::sources::{Source, SourceError};

const KEY_SECRET: &str = "sops-age";

/// The Secrets that may hold the bundle's keys, in the order in which they are tried.
pub fn key_sources(options: &Options, agent_namespace: &str) -> Vec<ValueSource> {
    // A tenant could otherwise have the agent decrypt anyone's file into its namespace.
    let shared =
        Some(agent_namespace).filter(|name| options.service_account.is_empty() && *name != options.target_namespace());
    let at = |namespace: &str| KeyRef { name: KEY_SECRET.into(), namespace: namespace.into(), key: String::new() };
    std::iter::once(options.target_namespace())
        .chain(shared)
        .map(|name| ValueSource { kind: Kind::secrets(), at: at(name) })
        .collect()
}

/// What a bundle's files may have the agent fetch from other servers.
#[derive(Clone, Copy)]
pub struct RemoteAccess<'a> {
    pub reach: &'a Reach,
    pub allows_bases: bool,
}

/// `cluster` acts as the bundle's account, and `values` are the manager's. `redactor` learns all of the inputs.
///
/// All that has been fetched by then goes into the store, as it came: what is encrypted stays so.
pub async fn load(
    cluster: &Downstream,
    supply: &mut Supply<'_>,
    (source, values): (Source, Map<String, Value>),
    inputs: &Inputs,
    access: RemoteAccess<'_>,
    redactor: &mut Redactor,
) -> Result<(Layout, Map<String, Value>), DeployError> {
    compute::step_aside().await;
    let deployment = &supply.deployment().clone();
    let files = source.unpack(deployment)?;
    let mut remote = supply.remote_files(access.reach).await;
    let loading = async {
        let (files, values) = decrypt(cluster, deployment, (files, values), inputs, redactor).await?;
        Ok::<_, DeployError>((lay_out(files, deployment, access, &mut remote).await?, values))
    };
    let loaded = loading.await;
    supply.add_remote_files(&remote, access.reach);
    supply.keep(loaded.is_ok()).await;
    let (layout, values) = loaded?;
    if layout.chart.looks_up_secrets() {
        redactor.mark_lookup();
    }
    Ok((layout, inputs.merged_over(values)))
}

async fn decrypt(
    cluster: &Downstream,
    deployment: &BundleDeployment,
    (files, mut values): (Files, Map<String, Value>),
    inputs: &Inputs,
    redactor: &mut Redactor,
) -> Result<(Files, Map<String, Value>), DeployError> {
    let scanned = sops::scan(files, deployment)?;
    let sources = key_sources(&deployment.spec.options, cluster.agent_namespace());
    let (keys, problems) =
        if scanned.needs_keys() { read_keys(cluster, &sources, &inputs.originals).await? } else { Default::default() };
    let Decrypted { files, values: decrypted, redactor: learnt } = match scanned.decrypt(&keys) {
        Err(error @ BundleError::MissingKey { .. }) => {
            let named: Vec<_> = sources.iter().map(|source| format!("{}/{KEY_SECRET}", source.at.namespace)).collect();
            let advice = format!("{error}; add it as an entry *.agekey to the Secret {}", named.join(" or "));
            let message = std::iter::once(advice).chain(problems).collect::<Vec<_>>().join("; ");
            return Err(DeployError::Refused(Refusal::new(Fault::MissingKey, message)));
        }
        decrypted => decrypted?,
    };
    redactor.extend(&learnt);
    redactor.extend(&inputs.redactor);
    redactor.learn_values(&values, redact::Inputs::inline_if(!deployment.spec.values_hash.is_empty()));
    bundle::merge_values(&mut values, decrypted);
    Ok((files, values))
}

/// The layout, with the schemas, files and bases that it names on servers. Those that are `known` are not fetched.
pub async fn lay_out(
    files: Files,
    deployment: &BundleDeployment,
    RemoteAccess { reach, allows_bases }: RemoteAccess<'_>,
    known: &mut RemoteFiles,
) -> Result<Layout, DeployError> {
    let mut layout = bundle::layout(files, deployment)?;
    download::remote_schemas(&mut layout.chart.remote_schemas, reach, known).await.map_err(SourceError::from)?;
    if let Some(kustomization) = layout.kustomization.take() {
        layout.kustomization = Some(download::remote_bases(kustomization, allows_bases, reach, known).await?);
    }
    Ok(layout)
}

/// Also returns why some could not be had, which matters only if the right one is not among the rest.
///
/// A copy is written only once the files have been read, so its original stands in.
async fn read_keys(
    cluster: &Downstream,
    sources: &[ValueSource],
    originals: &[Value],
) -> Result<(DecryptionKeys, Vec<String>), DeployError> {
    let (mut keys, mut problems) = (DecryptionKeys::default(), Vec::new());
    for (index, ValueSource { kind, at }) in sources.iter().enumerate() {
        let (reader, what) = (
            if index == 0 { cluster.clone() } else { cluster.as_account(None) },
            format!("the Secret {}/{}", at.namespace, at.name),
        );
        let original = originals.iter().find(|each| index == 0 && each.kind() == kind.name && each.name() == at.name);
        let found = match original {
            Some(original) => Ok(Some(original.clone())),
            None => reader.find(&kind.one(&at.namespace, &at.name)).await,
        };
        let found = match found {
            Err(error) if error.lacks_rights() => {
                problems.push(format!("the bundle's account may not read {what}"));
                continue;
            }
            found => found.map_err(DeployError::during(format!("read {what}")))?.unwrap_or_default(),
        };
        for (name, text) in secret::data(&found).into_iter().filter(|(name, _)| name.ends_with(".agekey")) {
            problems.extend(keys.add(&text, &format!("{name} in {what}")).err().map(|error| error.to_string()));
        }
    }
    Ok((keys, problems))
}

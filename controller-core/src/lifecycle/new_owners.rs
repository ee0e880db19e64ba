//! What other bundles still need of a release that loses objects.

use std::collections::BTreeSet;

use super::context::Context;
use super::gate::purpose;
use super::view::BundleView;
use crate::api::keys::{Identities, Identity, ReleaseKey};
use crate::api::options::Overwrite;
use crate::change::deletion::NewOwner;

fn all_listed<'a>(bundle: &'a BundleView, cx: &Context<'a>) -> impl Iterator<Item = &'a BundleView> + use<'a> {
    std::iter::once(bundle).chain(cx.others.values().map(AsRef::as_ref)).filter(|each| each.may_be_listed())
}

/// The listed bundles whose releases are in the same namespace as `release`, this one included.
pub(super) fn neighbours<'a>(
    bundle: &'a BundleView,
    release: &'a ReleaseKey,
    cx: &Context<'a>,
) -> impl Iterator<Item = &'a BundleView> + use<'a> {
    all_listed(bundle, cx).filter(|each| each.is_in(&release.namespace))
}

/// The bundles that have some of `objects` too. In a removal, also those that say in `overwrites` that they do.
pub(super) fn new_owners(
    bundle: &BundleView,
    release: &ReleaseKey,
    objects: &Identities,
    cx: &Context<'_>,
) -> Vec<NewOwner> {
    if objects.is_empty() {
        return Vec::new();
    }
    let borrowed: BTreeSet<_> = objects.iter().map(|each| (&*each.0, &*each.1, &*each.2, &*each.3)).collect();
    let having = |other: &BundleView| -> Identities {
        let members = other.verdicts().into_iter().flat_map(|verdicts| &verdicts.objects);
        let shared = members.filter(|each| each.is_desired && borrowed.contains(&each.key.identity()));
        shared.map(|each| each.key.to_identity()).collect()
    };
    let is_removal = release != bundle.release() || !bundle.is_wanted();
    let overwriting = |other: &BundleView| -> Identities {
        let named =
            other.deployment().filter(|_| is_removal).into_iter().flat_map(|each| &each.spec.options.overwrites);
        named.flat_map(|named| objects.iter().filter(|object| is_named(object, named))).cloned().collect()
    };
    let candidates = || all_listed(bundle, cx).filter(|each| each.is_wanted() && each.release() != release);
    let claims =
        candidates().map(|each| (each, having(each))).chain(candidates().map(|each| (each, overwriting(each))));
    let new_owner = |(other, objects): (&BundleView, Identities)| NewOwner {
        bundle: other.name().clone(),
        release: other.release().clone(),
        account: other.desired().service_account.clone(),
        objects,
    };
    claims.filter(|(_, objects)| !objects.is_empty()).map(new_owner).collect()
}

/// Which copies of `downstreamResources` may go after an uninstall, and whether the namespace may.
pub(super) fn remains_to_delete(
    bundle: &BundleView,
    release: &ReleaseKey,
    with_namespace: bool,
    accounts_without_rights: &BTreeSet<String>,
    cx: &Context<'_>,
) -> purpose::Cleanup {
    let with_rights =
        || neighbours(bundle, release, cx).filter(|each| !accounts_without_rights.contains(each.account_for(release)));
    let is_in_use = cx.others.values().any(|other| other.may_rely_on(&release.namespace));
    purpose::Cleanup::Remains {
        needed: (!is_in_use).then(|| with_rights().flat_map(BundleView::copies).collect()),
        namespace: with_namespace && release.namespace != bundle.agent_namespace() && with_rights().next().is_none(),
    }
}

impl BundleView {
    /// Whether the bundle runs in the namespace, or is to.
    pub fn is_in(&self, namespace: &str) -> bool {
        self.release().namespace == namespace || self.named_release().namespace == namespace
    }

    /// The account as which the bundle acts in the namespace of `release`.
    pub fn account_for(&self, release: &ReleaseKey) -> &str {
        let renamed =
            self.renamed().filter(|next| next.release.namespace == release.namespace && self.release() != release);
        &renamed.unwrap_or(self.desired()).service_account
    }

    /// The copies that the bundle asks for, by kind in lower case and name.
    pub fn copies(&self) -> impl Iterator<Item = (String, String)> {
        let wanted = self.deployment().into_iter().flat_map(|each| &each.spec.options.downstream_resources);
        wanted.map(|each| (each.kind.to_lowercase(), each.name.clone()))
    }

    /// Whether the bundle has a release in the namespace of which the manager no longer says what it uses.
    pub fn may_rely_on(&self, namespace: &str) -> bool {
        let is_unsaid = || self.renamed().is_some() || self.deployment().is_some_and(|each| each.spec.is_only_staged());
        self.former_releases().iter().any(|(release, is_held)| *is_held && release.namespace == namespace)
            || (self.release().namespace == namespace && is_unsaid())
    }
}

fn is_named((_, kind, namespace, name): &Identity, named: &Overwrite) -> bool {
    named.kind.eq_ignore_ascii_case(kind)
        && named.name == *name
        && (named.namespace.is_empty() || namespace.is_empty() || named.namespace == *namespace)
}

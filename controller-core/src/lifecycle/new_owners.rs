//! What other bundles still need of a release that loses objects.

use std::collections::BTreeSet;

use super::bundle::Bundle;
use super::context::Context;
use super::gate::{DeleteRequest, purpose};
use super::removal::StaleRelease;
use crate::api::keys::Identities;
use crate::api::keys::{Identity, ReleaseKey};
use crate::api::options::Overwrite;
use crate::change::deletion::NewOwner;

impl Bundle {
    fn with_others<'s>(&'s self, cx: &Context<'s>) -> impl Iterator<Item = &'s Self> + use<'s> {
        std::iter::once(self).chain(cx.others.values().map(AsRef::as_ref))
    }

    /// The listed bundles whose releases are in the same namespace, this one included.
    pub(super) fn neighbours<'s>(
        &'s self,
        release: &'s ReleaseKey,
        cx: &Context<'s>,
    ) -> impl Iterator<Item = &'s Self> + use<'s> {
        self.with_others(cx)
            .filter(|each| each.deployment().is_some() && each.desired.release.namespace == release.namespace)
    }

    /// The bundles that have some of `objects` too. In a removal, also those that say in `overwrites` that they do.
    pub(super) fn new_owners(&self, release: &ReleaseKey, objects: &Identities, cx: &Context<'_>) -> Vec<NewOwner> {
        if objects.is_empty() {
            return Vec::new();
        }
        let borrowed: BTreeSet<_> = objects.iter().map(|each| (&*each.0, &*each.1, &*each.2, &*each.3)).collect();
        let having = |bundle: &Self| -> Identities {
            let members = bundle.observed.verdicts.iter().flat_map(|verdicts| &verdicts.objects);
            let shared = members.filter(|each| each.is_desired && borrowed.contains(&each.key.identity()));
            shared.map(|each| each.key.to_identity()).collect()
        };
        let overwriting = |bundle: &Self| -> Identities {
            let named = bundle
                .deployment()
                .into_iter()
                .filter(|_| *release != self.desired.release || !self.is_wanted())
                .flat_map(|deployment| &deployment.spec.options.overwrites);
            named.flat_map(|named| objects.iter().filter(|object| is_named(object, named))).cloned().collect()
        };
        let candidates = || {
            self.with_others(cx)
                .filter(|each| each.deployment().is_some() && each.is_wanted() && each.desired.release != *release)
        };
        let claims =
            candidates().map(|each| (each, having(each))).chain(candidates().map(|each| (each, overwriting(each))));
        let new_owner = |(bundle, objects): (&Self, Identities)| NewOwner {
            bundle: bundle.name.clone(),
            release: bundle.desired.release.clone(),
            account: bundle.desired.service_account.clone(),
            objects,
        };
        claims.filter(|(_, objects)| !objects.is_empty()).map(new_owner).collect()
    }

    /// For the copies of `downstreamResources`, and the namespace, of a release that is uninstalled.
    pub(super) fn request_for_remains(
        &self,
        release: &ReleaseKey,
        stale: &StaleRelease,
        accounts_without_rights: &BTreeSet<String>,
        cx: &Context<'_>,
    ) -> DeleteRequest<purpose::Cleanup> {
        let neighbours = || {
            self.neighbours(release, cx).filter(|each| !accounts_without_rights.contains(&each.desired.service_account))
        };
        let is_in_use = cx.others.values().any(|other| other.may_rely_on(&release.namespace));
        let remains = purpose::Cleanup::Remains {
            needed: (!is_in_use).then(|| neighbours().flat_map(Self::copies).collect()),
            namespace: stale.deletes_namespace(cx)
                && release.namespace != self.agent_namespace
                && neighbours().next().is_none(),
        };
        let account = stale.desired.as_ref().map_or("", |desired| &desired.service_account);
        DeleteRequest::new(release, remains, self.retention_terms(account, cx))
    }

    /// The copies that the bundle asks for, by kind in lower case and name.
    pub(super) fn copies(&self) -> impl Iterator<Item = (String, String)> {
        let wanted = self.deployment().into_iter().flat_map(|each| &each.spec.options.downstream_resources);
        wanted.map(|each| (each.kind.to_lowercase(), each.name.clone()))
    }

    /// Whether it has a release in the namespace of which the manager no longer says what it uses.
    pub(super) fn may_rely_on(&self, namespace: &str) -> bool {
        let is_staged = self.deployment().is_some_and(|deployment| deployment.spec.is_only_staged());
        let held = self.stale.iter().filter(|(_, stale)| stale.held.is_some()).map(|(release, _)| release);
        held.chain(is_staged.then_some(&self.desired.release)).any(|release| release.namespace == namespace)
    }
}

fn is_named((_, kind, namespace, name): &Identity, named: &Overwrite) -> bool {
    named.kind.eq_ignore_ascii_case(kind)
        && named.name == *name
        && (named.namespace.is_empty() || namespace.is_empty() || named.namespace == *namespace)
}

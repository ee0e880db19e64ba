//! Removes the releases that a bundle no longer wants. [`steps`] has the transitions of each.

mod decision;
mod former;
mod steps;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use self::former::FormerRelease;
use self::steps::{RemovalStep, Remover};
use super::context::{Context, MachineSignal};
use super::effect::{JobId, Order};
use super::event::RemovalReport;
use super::view::BundleView;
use crate::api::drift_monitor::{DriftMonitorSpec, HeldRemoval, HoldReason, RemovalTerms};
use crate::api::keys::ReleaseKey;
use crate::api::retained::RemovalChoice;

#[derive(Debug, Default)]
pub(super) struct RemovalMachine(BTreeMap<ReleaseKey, Box<(FormerRelease, RemovalStep)>>);

pub(super) enum RemovalMessage<'a> {
    /// Start or go on with whatever is due.
    Advance,
    /// The bundle is gone, or no longer names the release of this spec.
    GivenUp(&'a DriftMonitorSpec),
    /// The manager names the bundle's release, so a removal of that is off.
    Wanted,
    /// Helm's records say that this release is the bundle's.
    Found(ReleaseKey),
    /// Something has changed on which a hold may depend.
    Reconsider,
    /// An operator has confirmed or cancelled, or taken that back, on a DriftMonitor that shows these removals.
    ChoiceChanged {
        before: Option<RemovalChoice>,
        shown: &'a [HeldRemoval],
    },
    Recalled(&'a [HeldRemoval]),
    Worker(&'a JobId, RemovalReport),
}

impl RemovalMachine {
    pub fn has_job(&self, job: &JobId) -> bool {
        self.0.values().any(|each| each.1.job() == Some(job))
    }

    /// The release that still runs because the one that the bundle names now does not.
    pub fn awaiting_successor(&self) -> Option<(&ReleaseKey, &RemovalTerms)> {
        let awaits =
            |former: &FormerRelease| former.is_held_for(HoldReason::SuccessorNotDeployed) && !former.is_confirmed;
        self.0
            .iter()
            .filter(|(_, each)| awaits(&each.0))
            .find_map(|(release, each)| Some((release, each.0.terms.as_ref()?)))
    }

    /// The removals that wait, as the DriftMonitor shows them.
    pub fn held(&self) -> impl Iterator<Item = HeldRemoval> {
        self.0.values().map(|each| &each.0).filter_map(|former| {
            Some(HeldRemoval { confirmed: former.is_confirmed, terms: former.terms.clone(), ..former.held.clone()? })
        })
    }

    pub fn step(&mut self, message: RemovalMessage<'_>, bundle: &mut BundleView, cx: &mut Context<'_>) {
        match message {
            RemovalMessage::Advance => {
                for (release, each) in &mut self.0 {
                    let (former, step) = &mut **each;
                    *step = Remover { release, former, bundle, cx }.next(std::mem::take(step), None);
                }
            }
            RemovalMessage::Worker(job, report) => {
                if let Some((release, each)) = self.0.iter_mut().find(|(_, each)| each.1.job() == Some(job)) {
                    let (former, step) = &mut **each;
                    *step = Remover { release, former, bundle, cx }.next(std::mem::take(step), Some(report));
                }
                cx.signal(MachineSignal::Remember(Duration::ZERO));
            }
            RemovalMessage::GivenUp(spec) => self.give_up(spec, bundle),
            RemovalMessage::Wanted => self.keep(bundle.named_release(), cx),
            RemovalMessage::Found(release) => {
                if bundle.deployment().is_none() || ![bundle.release(), bundle.named_release()].contains(&&release) {
                    self.0.entry(release).or_default();
                }
            }
            RemovalMessage::Reconsider => self.reconsider(),
            RemovalMessage::ChoiceChanged { before, shown } => {
                self.take_choice(before, bundle.controls().removal, shown);
            }
            RemovalMessage::Recalled(all) => {
                for held in all {
                    let (terms, is_confirmed) = (held.terms.clone(), held.confirmed);
                    let former = FormerRelease { held: Some(held.clone()), is_confirmed, terms, ..Default::default() };
                    self.0.insert(held.release.clone(), Box::new((former, RemovalStep::Due)));
                }
            }
        }
        self.0.retain(|_, each| !matches!(each.1, RemovalStep::Over));
        bundle.set_former_releases(
            self.0.iter().map(|(release, each)| (release.clone(), each.0.held.is_some())).collect(),
        );
    }

    fn give_up(&mut self, spec: &DriftMonitorSpec, bundle: &BundleView) {
        if !spec.deployment_id.is_empty() {
            self.0.entry(spec.release.clone()).or_default().0.terms = Some(bundle.removal_terms(spec));
        }
    }

    fn keep(&mut self, release: &ReleaseKey, cx: &mut Context<'_>) {
        let Some(removal) = self.0.remove(release) else { return };
        // An uninstall that has begun is not stopped half way.
        if let RemovalStep::Surveying(job) | RemovalStep::Queued(job, _) | RemovalStep::Proving(job, _) = &removal.1 {
            cx.shared.order(job, Order::Stop);
        }
        cx.signal(MachineSignal::Remember(Duration::ZERO));
    }

    fn reconsider(&mut self) {
        for each in self.0.values_mut().filter(|each| matches!(each.1, RemovalStep::Held(_))) {
            each.1 = RemovalStep::Due;
        }
    }

    fn take_choice(&mut self, before: Option<RemovalChoice>, now: Option<RemovalChoice>, shown: &[HeldRemoval]) {
        for (release, each) in &mut self.0 {
            match now {
                // A confirmation is for the removals that the operator could see, and must not wave through a later one.
                Some(RemovalChoice::Confirm) => {
                    each.0.is_confirmed |= shown.iter().any(|held| held.release == *release);
                }
                Some(RemovalChoice::Cancel) => each.0.is_confirmed = false,
                None => {}
            }
        }
        let is_spent = before == Some(RemovalChoice::Confirm) && now.is_none();
        if !is_spent || self.0.values().any(|each| each.0.is_held_for(HoldReason::Cancelled)) {
            self.reconsider();
        }
    }
}

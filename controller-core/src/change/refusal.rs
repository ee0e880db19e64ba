//! Why a change cannot be made, and whose fault that is.

use std::collections::HashSet;

use serde_json::Value;

use super::deletion::Protection;
use super::exceptions::DryRunExceptions;
use super::transition::Transition;
use crate::api::error::ApiError;
use crate::api::marks;
use crate::bundle::redact::Untrusted;
use crate::bundle::{merge_keys, post_render};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The manager has more to send.
    Incomplete,
    /// A file is encrypted for a key that is not on the cluster yet.
    MissingKey,
    /// Whatever is not proven to be one of the others.
    Transient,
    /// A hook ran and failed, or Helm's wait ran out. Another try has side effects, so it comes slowly.
    Workload,
    /// The bundle is wrong.
    Bundle,
}

#[derive(Clone)]
pub struct Refusal {
    pub fault: Fault,
    /// It may pass when the cluster serves other kinds.
    pub awaits_kinds: bool,
    /// A policy, a quota or the release's own webhook has turned an object down. Time alone will not mend that.
    pub is_denial: bool,
    /// It may quote values.
    pub message: Untrusted,
}

impl std::fmt::Debug for Refusal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Refusal({:?})", self.fault)
    }
}

impl Refusal {
    pub fn new(fault: Fault, message: impl Into<Untrusted>) -> Self {
        Self { fault, awaits_kinds: false, is_denial: false, message: message.into() }
    }
}

/// What the API server has said against the objects of a transition, by their places.
#[derive(Default)]
pub(super) struct Objections<'a> {
    pub refused: Vec<(usize, &'a ApiError)>,
    /// With why the live object is not created anew.
    pub immutable: Vec<(usize, &'a ApiError, Protection)>,
}

/// What the change itself will have done by the time that Helm writes the objects.
pub(super) struct Prospects<'a> {
    /// The objects that were tried.
    pub due: &'a [usize],
    /// Written ahead of their instances.
    pub crds: Vec<&'a Value>,
    /// The hooks that run first have not had their chance yet.
    pub trusts_hooks: bool,
    /// The release's own webhook may be down until this very change.
    pub trusts_webhooks: bool,
}

impl Objections<'_> {
    /// Names every objection that stands, all at once.
    pub fn judge(&self, transition: &Transition, prospects: Prospects<'_>) -> Result<(), Refusal> {
        if self.refused.is_empty() && self.immutable.is_empty() {
            return Ok(());
        }
        let exceptions = self.exceptions(transition, prospects);
        let (mut lines, mut fault, mut awaits_kinds) = (Vec::new(), Fault::Transient, false);
        let mut is_denial = false;
        for (index, error) in &self.refused {
            let (key, object) = (&transition.after[*index].key, &transition.after[*index].body);
            if exceptions.cover(key, object, error) {
                continue;
            }
            if error.proves_invalid() {
                fault = Fault::Bundle;
            }
            // Its CRD may be another bundle's, which is about to arrive or to be upgraded.
            awaits_kinds |= !merge_keys::is_built_in(&key.api_version) && (error.proves_invalid() || error.is_absent());
            is_denial |= error.is_webhook_denial()
                || matches!(error.code(), 403 | 422)
                || transition.after.iter().any(|each| super::exceptions::is_named_in(&each.body, error));
            lines.push(format!("{key}: {error}"));
        }
        for (index, error, why) in self.immutable.iter().filter(|_| !exceptions.cover_immutable()) {
            let remedy = match why {
                Protection::NotAllowed => {
                    format!("annotate it with {}: \"true\" to have it made anew", marks::RECREATE)
                }
                other => format!("it is never made anew, since {other}"),
            };
            fault = Fault::Bundle;
            // The server quotes the whole of what is immutable, so the fields come first.
            let key = &transition.after[*index].key;
            lines.push(format!("{key}: {} is immutable; {remedy}", error.fields().join(", ")));
        }
        if lines.is_empty() {
            return Ok(());
        }
        Err(Refusal {
            fault,
            awaits_kinds,
            is_denial,
            message: format!("the API server refuses {}", lines.join("; ")).into(),
        })
    }

    fn exceptions<'t>(&self, transition: &'t Transition, prospects: Prospects<'t>) -> DryRunExceptions<'t> {
        // What is itself refused only for want of its namespace still arrives.
        let is_out: HashSet<usize> =
            self.refused.iter().filter(|(_, error)| !error.is_absent()).map(|(index, _)| *index).collect();
        let arriving = prospects.due.iter().filter(|index| !is_out.contains(index));
        let hooks = transition.after.iter().filter(|each| each.is_hook()).map(|each| &each.body);
        DryRunExceptions {
            changing: arriving.map(|index| &transition.after[*index].key).collect(),
            crds: prospects.crds.into_iter().chain(hooks.filter(|each| post_render::is_crd(each))).collect(),
            has_first_hook: prospects.trusts_hooks && transition.hooks("pre").any(post_render::is_task),
            has_webhook: prospects.trusts_webhooks
                && transition.before.iter().any(|each| DryRunExceptions::is_webhook(&each.body)),
        }
    }
}

//! The conditions `Rehearsed` and `Prepared`. Neither has the reason `Error`, which Rancher would show as a broken bundle.

use super::{PrepareMachine, WaitingVersion};
use crate::api::condition::{Condition, PREPARED, REHEARSED};
use crate::api::store::Holding;
use crate::lifecycle::event::Images;
use crate::lifecycle::view::BundleView;

impl PrepareMachine {
    pub fn rehearsed(&self) -> Option<Condition> {
        let version = self.version.as_ref()?;
        let (status, reason, rest) = match &version.rehearsed {
            None => (None, "Pending", "has not been tried yet".into()),
            Some(Ok(())) => (Some(true), "WouldDeploy", "would deploy".into()),
            Some(Err(cause)) => (Some(false), "WouldFail", format!("would not deploy: {cause}")),
        };
        Some(Condition::new(REHEARSED, status, reason, &format!("{} {rest}", version.describe())))
    }

    pub fn prepared(&self, bundle: &BundleView) -> Option<Condition> {
        let version = self.version.as_ref()?;
        let holding = bundle.holding(&version.subject.id);
        let lacks = |reason, what: String| (Some(false), reason, what);
        let (status, reason, rest) = match (&version.obstacle, &version.rehearsed, &version.images) {
            (Some(wait), _, Some(Images::Deferred(which))) => {
                lacks("AwaitingDownloadWindow", format!("it lacks {which}; {wait}"))
            }
            (Some(wait), ..) => lacks("AwaitingDownloadWindow", format!("it is not fetched; {wait}")),
            (_, Some(Err(cause)), _) if *holding == Holding::Missing => {
                lacks("NotFetched", format!("it is not stored: {cause}"))
            }
            (_, Some(Err(cause)), _) => lacks("WouldFail", format!("it would not deploy: {cause}")),
            (.., Some(Images::Missing(cause))) => lacks("ImagesMissing", cause.clone()),
            _ if let Some(problem) = holding.problem() => lacks("NotStored", problem),
            _ if *holding == Holding::Missing => (None, "Pending", "it has yet to be fetched".into()),
            (_, None, _) => (None, "Pending", "it has yet to be rehearsed".into()),
            (.., Some(Images::Pulling(which) | Images::Deferred(which))) => {
                (None, "PullingImages", format!("pulling {which}"))
            }
            (.., None) if version.subject.pulls => (None, "Pending", "its images have yet to be pulled".into()),
            _ if *holding != Holding::Whole => (None, "Pending", "it is being stored".into()),
            (.., Some(Images::Present(which) | Images::PresentWhereUp(which))) => {
                (Some(true), "Prepared", format!("it is stored and rehearsed, and {which}"))
            }
            (.., None) => (Some(true), "Prepared", "it is stored and rehearsed".into()),
        };
        Some(Condition::new(PREPARED, status, reason, &format!("{}: {rest}", version.describe())))
    }
}

impl WaitingVersion {
    /// Not by its commit, since the manager moves that label before it sends the version.
    fn describe(&self) -> String {
        format!("the {}version {:.14}", if self.subject.is_staged { "staged " } else { "" }, self.subject.id)
    }
}

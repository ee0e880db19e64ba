//! Fetches the Content that the manager is rolling out, on a cluster that has been told no more than its name.

use crate::api::bundle_deployment::content_of;
use crate::api::marks;
use crate::api::store::Holding;
use crate::lifecycle::admission::{Write, admit};
use crate::lifecycle::context::Context;
use crate::lifecycle::effect::{Job, JobId, Order};
use crate::lifecycle::time::Moment;
use crate::lifecycle::view::BundleView;
use crate::retry::Backoff;

/// Empty while no Content is lacking.
#[derive(Debug, Default)]
pub struct FetchAhead(Option<Box<Fetch>>);

#[derive(Debug)]
struct Fetch {
    content: String,
    job: Option<JobId>,
    tries: u32,
    due: Moment,
}

impl FetchAhead {
    pub fn job(&self) -> Option<&JobId> {
        self.0.as_ref()?.job.as_ref()
    }

    /// `prepared` is the deployment ID that is being prepared, whose Content needs nothing of this.
    pub fn advance(&mut self, bundle: &BundleView, prepared: Option<&str>, is_busy: bool, cx: &mut Context<'_>) {
        let lacking = bundle.listed().filter(|each| !each.spec.is_downloaded()).and_then(|deployment| {
            let content = deployment.label(marks::CONTENT_NAME);
            let is_known =
                ["", deployment.spec.content_name(), content_of(prepared.unwrap_or_default())].contains(&content);
            (!is_known && matches!(bundle.holding(content), Holding::Missing | Holding::Refused(_))).then_some(content)
        });
        if lacking != self.0.as_ref().map(|fetch| &*fetch.content) {
            // A download of what has now been sent or staged is of use, and it would start from nothing.
            let is_of_use = |fetch: &Fetch| {
                bundle.deployment().is_some_and(|each| each.label(marks::CONTENT_NAME) == fetch.content)
            };
            if let Some((fetch, job)) = self.0.as_ref().and_then(|fetch| Some((fetch, fetch.job.as_ref()?))) {
                if is_of_use(fetch) {
                    return;
                }
                cx.shared.order(job, Order::Stop);
            }
            self.0 = lacking
                .map(|content| Box::new(Fetch { content: content.into(), job: None, tries: 0, due: cx.now.moment }));
        }
        let Some(fetch) = self.0.as_mut().filter(|fetch| fetch.job.is_none()) else { return };
        if is_busy || !cx.is_working() || cx.shared.manager().is_none() || !cx.is_due(fetch.due) {
            return;
        }
        if let Err(wait) = admit(Write::Download(bundle), cx) {
            return wait.set_timer(cx);
        }
        if !cx.shared.arbiter.is_idle() {
            return cx.shared.arbiter.wake_when_a_job_ends(bundle.name());
        }
        let job = cx.shared.start(bundle.name(), Job::FetchAhead(fetch.content.clone()));
        cx.shared.arbiter.begin_rehearsal(&job);
        fetch.job = Some(job);
    }

    /// Whether it has worked shows in what the store holds.
    pub fn end(&mut self, cx: &Context<'_>) {
        if let Some(fetch) = &mut self.0 {
            fetch.tries = fetch.tries.saturating_add(1);
            (fetch.job, fetch.due) = (None, cx.now.retry_at(Backoff::seconds(2, 1800), fetch.tries));
        }
    }
}

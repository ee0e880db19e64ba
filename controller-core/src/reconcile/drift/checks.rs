//! Asks a revision's checks while it is being verified and its objects are healthy.

use futures::future::join_all;

use super::DriftReconciler;
use crate::bundle::redact::MAX_SHOWN;
use crate::lifecycle::verdicts::Pass;
use crate::monitor::prometheus::Prometheus;

impl DriftReconciler<'_> {
    pub(super) async fn run_checks(&mut self) {
        let checks = &mut self.memory.checks;
        if !self.order.is_verifying || checks.is_empty() {
            return;
        }
        let Pass { verdicts, again_at, .. } = &mut self.pass;
        if verdicts.complaint.is_some() || verdicts.ailment.is_some() {
            return checks.pause();
        }
        if checks.due <= self.order.now {
            let server = &Prometheus::connect(&self.agent.settings.prometheus, &self.agent.cluster).await;
            let ask = |expression| async move { server.as_ref().map_err(String::clone)?.query(expression).await };
            let answers = join_all(checks.expressions().map(ask)).await;
            checks.take_answers(answers, self.order.now);
        }
        *again_at = again_at.iter().copied().chain([checks.due]).min();
        if let Some((evidence, objection)) = checks.objection() {
            verdicts.ailment = Some(self.redactor.text(&objection).shorten(MAX_SHOWN).into());
            verdicts.evidence = verdicts.evidence.max(evidence);
        }
    }
}

//! The commands that ask something of the agent, or wait for it.

use std::time::Duration;

use crate::inspect::{Removal, RolloutReport};

use super::interrupted;
use super::outcome::{Answer, Outcome};
use super::session::Session;
use super::terminal::{self, Progress};
use super::text::{BAD, GOOD, plain, styled};
use super::words::{self, ago, ahead, state};

impl Session {
    pub async fn sync(&self, bundle: &str, dry_run: bool, prune: bool, timeout: Duration) -> Outcome {
        let progress = Progress::start();
        let report =
            self.inspector.sync(bundle, dry_run, prune, timeout, interrupted()?, |why| progress.tell(why)).await?;
        drop(progress);
        self.terminal.show(&report, |text| {
            let rows = report.results.iter().map(|each| {
                let object = each.object.as_ref().map_or_else(|| "the release".into(), words::object);
                [plain(object), plain(&each.action), state(&each.result), plain(&each.message)]
            });
            if !report.results.is_empty() {
                text.table(["OBJECT", "ACTION", "RESULT", "MESSAGE"], rows);
            } else if report.succeeded {
                text.say(format!("{bundle} is in sync, so there is nothing to do."));
            }
            if !report.message.is_empty() {
                text.gap();
                text.line([styled(format!("{bundle} was not synced: {}", report.message), BAD)]);
            }
        })?;
        Ok(report.succeeded.into())
    }

    pub async fn hold(&self, bundle: &str, length: Duration, reason: &str) -> Outcome {
        let report = self.inspector.hold(bundle, length, reason).await?;
        self.terminal.show(&report, |text| {
            text.say(format!(
                "Correction of {bundle} is held until {}.",
                ahead(report.until.as_deref().unwrap_or_default())
            ));
            text.say(format!(
                "Drift is still reported, and a new deploy still goes ahead. `mooring resume {bundle}` ends the hold."
            ));
        })?;
        terminal::warn(&report.warnings);
        Ok(Answer::Yes)
    }

    pub async fn resume(&self, bundle: &str) -> Outcome {
        let report = self.inspector.resume(bundle).await?;
        self.terminal.show(&report, |text| {
            if report.until.is_some() || report.ended.is_empty() {
                let said = if report.until.is_some() { "is no longer held" } else { "was not held" };
                text.say(format!("Correction of {bundle} {said}."));
            }
            for what in &report.ended {
                text.say(format!("The {what} of {bundle} has ended; the manager's version goes ahead."));
            }
        })?;
        terminal::warn(&report.warnings);
        Ok(Answer::Yes)
    }

    pub async fn rollback(&self, bundle: &str, to: Option<u32>, reason: &str, timeout: Duration) -> Outcome {
        let report = self.inspector.rollback(bundle, to, reason, timeout).await?;
        self.tell(&report, &format!("It holds until the next version, or `mooring resume {bundle}`."))
    }

    pub async fn suspend(&self, bundle: &str, length: Option<Duration>, reason: &str) -> Outcome {
        let report = self.inspector.suspend(bundle, length, reason).await?;
        self.tell(&report, &format!("Drift is still corrected. `mooring resume {bundle}` ends the suspension."))
    }

    pub async fn approve(&self, bundle: &str, commit: Option<&str>) -> Outcome {
        self.tell(
            &self.inspector.approve(bundle, commit).await?,
            &format!("`mooring wait {bundle}` follows the deploy."),
        )
    }

    pub async fn deploy(&self, bundle: &str, reason: &str) -> Outcome {
        let report = self.inspector.deploy(bundle, reason).await?;
        self.tell(&report, &format!("`mooring wait {bundle}` follows the deploy. The next version waits again."))
    }

    fn tell(&self, report: &RolloutReport, sequel: &str) -> Outcome {
        self.terminal.show(report, |text| {
            let style = if report.succeeded { GOOD } else { BAD };
            text.line([styled(format!("{}: ", report.bundle), style), plain(&report.message)]);
            if report.succeeded {
                text.say(sequel);
            }
        })?;
        terminal::warn(&report.warnings);
        Ok(report.succeeded.into())
    }

    pub async fn removals(&self, confirm: Option<&str>, cancel: Option<&str>) -> Outcome {
        let (report, fate) = match (confirm, cancel) {
            (Some(bundle), _) => (self.inspector.confirm_removal(bundle).await?, Some("will be removed")),
            (_, Some(bundle)) => {
                (self.inspector.cancel_removal(bundle).await?, Some("stays until its removal is confirmed"))
            }
            _ => (self.inspector.removals().await?, None),
        };
        self.terminal.show(&report, |text| {
            if let Some(fate) = fate {
                report.items.iter().for_each(|each| text.say(format!("The release {} {fate}.", each.held.release)));
                report.retained.iter().for_each(|each| text.say(format!("The data in {} {fate}.", each.object)));
                return;
            }
            if report.items.is_empty() && report.retained.is_empty() {
                return terminal::note("No removal is held, and no data is retained.");
            }
            let ends = |until: &str| if until.is_empty() { "-".into() } else { ahead(until) };
            let held = report.items.iter().map(|Removal { bundle, held, .. }| {
                [bundle.clone(), held.release.to_string(), ago(&held.since), ends(&held.until), held.message.clone()]
            });
            let retained = report.retained.iter().map(|each| {
                let why = format!("{} {}", each.object, each.message);
                [each.bundle.clone(), each.release.to_string(), ago(&each.since), ends(&each.until), why]
            });
            text.table(
                ["BUNDLE", "RELEASE", "SINCE", "GOES AHEAD", "WHY"],
                held.chain(retained).map(|row| row.map(plain)),
            );
        })?;
        terminal::warn(&report.warnings);
        Ok(Answer::Yes)
    }

    pub async fn wait(&self, bundle: &str, commit: Option<&str>, timeout: Duration) -> Outcome {
        let progress = Progress::start();
        let report = self.inspector.wait(bundle, commit, timeout, |why| progress.tell(why)).await?;
        drop(progress);
        let (verdict, style) = if report.ready { ("is ready", GOOD) } else { ("is not ready", BAD) };
        self.terminal.show(&report, |text| {
            text.line([styled(format!("{bundle} {verdict}: "), style), plain(&report.message)]);
        })?;
        terminal::warn(&report.warnings);
        Ok(report.ready.into())
    }
}

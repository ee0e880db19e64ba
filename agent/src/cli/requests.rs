//! The commands that ask something of the agent, or wait for it.

use std::time::Duration;

use super::terminal::{self, Progress};
use super::text::{BAD, GOOD, plain, styled};
use super::words::{self, ago, ahead, state};
use super::{Answer, Outcome, Session, interrupted};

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
        let said = if report.until.is_some() { "is no longer held" } else { "was not held" };
        self.terminal.show(&report, |text| text.say(format!("Correction of {bundle} {said}.")))?;
        terminal::warn(&report.warnings);
        Ok(Answer::Yes)
    }

    pub async fn removals(&self, confirm: Option<&str>, cancel: Option<&str>) -> Outcome {
        let (report, fate) = match (confirm, cancel) {
            (Some(bundle), _) => (self.inspector.confirm_removal(bundle).await?, Some("will be removed")),
            (_, Some(bundle)) => {
                (self.inspector.cancel_removal(bundle).await?, Some("stays until its removal is confirmed"))
            }
            _ => (self.inspector.removals().await?, None),
        };
        self.terminal.show(&report, |text| match fate {
            Some(fate) => {
                report.items.iter().for_each(|each| text.say(format!("The release {} {fate}.", each.held.release)));
            }
            None if report.items.is_empty() => terminal::note("No removal is held."),
            None => {
                let rows = report.items.iter().map(|each| {
                    let held = &each.held;
                    let until = if held.until.is_empty() { "-".into() } else { ahead(&held.until) };
                    [each.bundle.clone(), held.release.to_string(), ago(&held.since), until, held.message.clone()]
                        .map(plain)
                });
                text.table(["BUNDLE", "RELEASE", "SINCE", "GOES AHEAD", "WHY"], rows);
            }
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

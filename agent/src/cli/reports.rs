//! `trace`, `orphans` and `doctor`

use crate::inspect::{self, Access, Tools, Verdict};
use serde_json::json;

use super::outcome::{Answer, Outcome};
use super::session::Session;
use super::terminal::{self, Terminal};
use super::text::{BOLD, plain, styled};
use super::words::{self, ago, state};

impl Session {
    pub async fn trace(&self, object: &str, namespace: Option<&str>) -> Outcome {
        let trace = self.inspector.trace(object, namespace).await?;
        self.terminal.show(&trace, |text| {
            let owners = trace.owners.iter().map(|owner| ("Owned by", plain(words::object(owner))));
            text.fields(std::iter::once(("Object", plain(words::object(&trace.object)))).chain(owners).chain([
                ("Bundle", plain(trace.bundle.as_deref().unwrap_or("none"))),
                ("Commit", plain(&trace.commit)),
                ("Release", plain(&trace.release)),
                ("Agent", plain(&trace.agent_namespace)),
                ("Note", plain(&trace.note)),
            ]));
        })?;
        Ok(trace.bundle.is_some().into())
    }

    pub async fn orphans(&self, namespace: Option<&str>) -> Outcome {
        let report = self.inspector.orphans(namespace).await?;
        let rows = report.items.iter().map(|each| {
            let sweep = if each.deletable { "may delete it" } else { "only reports it" };
            [words::object(&each.object), each.release.to_string(), ago(&each.created_at), sweep.into()].map(plain)
        });
        self.terminal.show(&report, |text| {
            if report.items.is_empty() {
                terminal::note("No orphans found.");
            } else {
                text.table(["OBJECT", "FORMER RELEASE", "CREATED", "THE SWEEP"], rows);
            }
        })?;
        terminal::warn(&report.warnings);
        Ok(Answer::Yes)
    }
}

pub async fn doctor(access: &Access, tools: &Tools, terminal: &Terminal) -> Outcome {
    let checks = inspect::doctor(access, tools).await;
    terminal.show(&json!({"checks": checks}), |text| {
        let mut rows = Vec::new();
        for check in &checks {
            let verdict = match check.verdict {
                Verdict::Ok => "ok",
                Verdict::Warning => "warning",
                Verdict::Failed => "failed",
            };
            rows.push([state(verdict), styled(check.name, BOLD), plain(&check.message)]);
            if !check.remedy.is_empty() {
                rows.push([plain(""), plain(""), plain(format!("→ {}", check.remedy))]);
            }
        }
        text.columns(rows);
    })?;
    Ok(checks.iter().all(|check| check.verdict != Verdict::Failed).into())
}

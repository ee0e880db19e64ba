//! `status`

use crate::inspect::{AgentState, BundleReport, FindingReport, Node, Overview, Step};
use serde_json::{Value, json};

use super::outcome::{Answer, CliError, Outcome};
use super::session::Session;
use super::terminal;
use super::text::{BAD, BOLD, Cell, DOUBTFUL, FAINT, Text, plain, styled};
use super::words::{self, ago, ahead, short_commit, state};

const LONGEST_PATCH: usize = 100;

struct Frame {
    agent: AgentState,
    data: Value,
    shown: String,
    warnings: Vec<String>,
}

impl Session {
    pub async fn status(&self, bundle: Option<&str>, watch: bool) -> Outcome {
        let first = self.frame(bundle).await?;
        let clear = if watch && self.terminal.is_screen() { terminal::CLEAR_SCREEN } else { "" };
        self.terminal.write(&format!("{clear}{}", first.shown))?;
        terminal::warn(&first.warnings);
        if !watch {
            return Ok(Answer::Yes);
        }
        let between = self.terminal.between_frames();
        let (changes, mut last) = (self.inspector.changes(&first.agent, bundle), first.data);
        while !self.terminal.is_closed() {
            changes.next().await;
            match self.frame(bundle).await {
                // A screen is also drawn for the ages on it.
                Ok(frame) if frame.data != last || !clear.is_empty() => {
                    self.terminal.write(&format!("{between}{}", frame.shown))?;
                    terminal::warn(&frame.warnings);
                    last = frame.data;
                }
                Err(error) if last != error.to_string() => {
                    terminal::warn([&error.to_string()]);
                    last = error.to_string().into();
                }
                _ => {}
            }
        }
        Ok(Answer::Yes)
    }

    async fn frame(&self, bundle: Option<&str>) -> Result<Frame, CliError> {
        Ok(if let Some(bundle) = bundle {
            let report = self.inspector.status(bundle).await?;
            let shown = self.terminal.compose(&report, |text| detail(text, &report));
            Frame { data: json!(report), shown, agent: report.agent, warnings: report.warnings }
        } else {
            let report = self.inspector.overview().await?;
            let shown = self.terminal.compose(&report, |text| overview(text, &report));
            Frame { data: json!(report), shown, agent: report.agent, warnings: report.warnings }
        })
    }
}

fn overview(text: &mut Text, report: &Overview) {
    let rows = report.bundles.iter().map(|bundle| {
        let correction = match (&bundle.held_until, bundle.paused, bundle.correct_drift) {
            (_, true, _) => styled("paused", DOUBTFUL),
            (Some(_), ..) => styled("held", DOUBTFUL),
            (.., is_on) => plain(if is_on { "on" } else { "off" }),
        };
        let or_dash = |text: &str| plain(if text.is_empty() { "-" } else { text });
        [
            plain(&bundle.name),
            state(&bundle.state),
            state(&bundle.health),
            or_dash(&short_commit(&bundle.commit)),
            or_dash(&bundle.release),
            correction,
            or_dash(&bundle.last_correction.as_deref().map(ago).unwrap_or_default()),
        ]
    });
    if report.bundles.is_empty() {
        text.say(format!("The agent in {} has no bundles.", report.agent.namespace));
    } else {
        text.table(["BUNDLE", "STATE", "HEALTH", "COMMIT", "RELEASE", "CORRECTION", "CORRECTED"], rows);
    }
    let mut troubles = Vec::new();
    for bundle in &report.bundles {
        let why = [&bundle.message, &bundle.health_message].into_iter().find(|why| !why.is_empty()).cloned();
        let held = bundle.held_until.as_deref().map(|until| hold(until, bundle.hold_reason.as_deref()));
        let rehearsal = bundle.rehearsal.as_ref().filter(|step| step.state == "WouldFail");
        let preparation =
            bundle.preparation.as_ref().filter(|step| ["ImagesMissing", "NotStored"].contains(&&*step.state));
        let is_unsaid = |step: &&Step| !bundle.message.contains(&step.message);
        let steps = bundle
            .rollout
            .iter()
            .chain(rehearsal)
            .chain(preparation.or(bundle.store.as_ref()))
            .filter(is_unsaid)
            .map(|step| step.message.clone());
        troubles.extend(
            why.into_iter()
                .chain(held)
                .chain(steps)
                .map(|line| [styled(format!("{}:", bundle.name), BOLD), plain(line)]),
        );
    }
    if !troubles.is_empty() {
        text.gap();
        text.columns(troubles);
    }
    contact(text, &report.agent);
}

fn hold(until: &str, reason: Option<&str>) -> String {
    let reason = reason.filter(|reason| !reason.is_empty()).map(|reason| format!(": {reason}"));
    format!("held until {}{}", ahead(until), reason.unwrap_or_default())
}

fn detail(text: &mut Text, report: &BundleReport) {
    let bundle = &report.summary;
    let with =
        |word: String, why: &str| styled([&word, why].join(if why.is_empty() { "" } else { ": " }), words::tone(&word));
    let step = |step: Option<&Step>, said: &str| match step {
        Some(step) => with(step.state.clone(), if said.contains(&step.message) { "" } else { &step.message }),
        None => plain(""),
    };
    let correction = match &bundle.held_until {
        _ if bundle.paused => "paused by the manager".into(),
        Some(until) => hold(until, bundle.hold_reason.as_deref()),
        _ if bundle.correct_drift => "on".into(),
        _ if report.agent.is_fleet => "off".into(),
        _ => format!("off; `mooring sync {}` corrects once", bundle.name),
    };
    text.fields([
        ("Bundle", plain(&bundle.name)),
        ("State", with(bundle.state.to_string(), &bundle.message)),
        ("Health", with(bundle.health.to_string(), &bundle.health_message)),
        ("Rollout", step(bundle.rollout.as_ref(), &bundle.message)),
        ("Rehearsal", step(bundle.rehearsal.as_ref(), "")),
        ("Preparation", step(bundle.preparation.as_ref(), "")),
        ("Store", step(bundle.store.as_ref(), "")),
        ("Commit", plain(&bundle.commit)),
        ("Wanted commit", plain(if bundle.wanted_commit == bundle.commit { "" } else { &bundle.wanted_commit })),
        ("Release", plain(&bundle.release)),
        ("Correction", plain(correction)),
        ("Corrected", plain(bundle.last_correction.as_deref().map(ago).unwrap_or_default())),
    ]);
    for held in &report.held_removals {
        text.gap();
        text.line([styled(format!("The removal of {} is held: ", held.release), DOUBTFUL), plain(&held.message)]);
    }
    let legible = |finding: &FindingReport| {
        let is_long_patch = finding.details.starts_with('{') && finding.details.len() > LONGEST_PATCH;
        let details =
            if is_long_patch { format!("`mooring diff {}` shows how", bundle.name) } else { finding.details.clone() };
        FindingReport { details, ..finding.clone() }
    };
    findings(text, &report.findings.iter().map(legible).collect::<Vec<_>>());
    if !report.objects.is_empty() {
        let mut rows = Vec::new();
        branches(&report.objects, None, &mut rows);
        text.gap();
        text.table(["OBJECT", "STATE", "HEALTH", "MESSAGE"], rows);
    }
    contact(text, &report.agent);
}

pub fn findings(text: &mut Text, findings: &[FindingReport]) {
    for finding in findings {
        text.gap();
        text.line([styled(format!("{}: ", finding.id), DOUBTFUL), plain(&finding.title)]);
        let remedy = (!finding.remedy.is_empty()).then(|| format!("remedy: {}", finding.remedy));
        let details = std::iter::once(finding.details.clone()).filter(|details| !details.is_empty());
        for line in details.chain(finding.changed_by.iter().map(words::author)).chain(remedy) {
            text.say(format!("  {line}"));
        }
    }
}

/// `stem` is what stands left of the branches, and absent at the top.
fn branches(nodes: &[Node], stem: Option<&str>, rows: &mut Vec<[Cell; 4]>) {
    for (index, node) in nodes.iter().enumerate() {
        let (branch, below) = if index + 1 == nodes.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let (name, below) = match stem {
            Some(stem) => {
                (format!("{stem}{branch}{} {}", node.object.kind, node.object.name), format!("{stem}{below}"))
            }
            None => (words::object(&node.object), String::new()),
        };
        rows.push([plain(name), state(node.state.unwrap_or_default()), state(&node.health), plain(&node.message)]);
        branches(&node.children, Some(&below), rows);
    }
}

fn contact(text: &mut Text, agent: &AgentState) {
    let seen = agent
        .last_contact
        .as_deref()
        .map_or_else(|| "has never been seen".into(), |time| format!("was last seen {}", ago(time)));
    text.gap();
    text.line([match (agent.running, agent.connected) {
        _ if agent.is_fleet => {
            styled("No Mooring agent runs here. This is from Helm's records and the live objects.", FAINT)
        }
        (Some(false), _) => {
            styled(format!("The agent is not running, so this is its last report. The manager {seen}."), BAD)
        }
        (_, Some(true)) => {
            let noted =
                agent.last_contact.as_deref().map(|time| format!("; the last contact on record was {}", ago(time)));
            styled(format!("The manager is connected{}.", noted.unwrap_or_default()), FAINT)
        }
        _ => styled(format!("The manager does not answer, and {seen}."), DOUBTFUL),
    }]);
}

//! `diff`

use std::time::Duration;

use crate::inspect::{Diff, ObjectDiff, to_yaml};
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use super::flags::DiffFlags;
use super::outcome::{Answer, Outcome};
use super::session::Session;
use super::text::{BAD, BOLD, DOUBTFUL, GOOD, PLACE, PLAIN, Text, plain, styled};
use super::{terminal, words};

pub async fn run(flags: DiffFlags) -> Outcome {
    let Session { inspector, terminal } = Session::open(flags.common).await?;
    let diffs = match (flags.dir, flags.bundle) {
        (Some(dir), _) => flags.folder.read(dir).await?.preview(&inspector, &flags.tools.tools()).await?,
        (None, Some(bundle)) if flags.next => {
            vec![inspector.next(&bundle, &flags.manager.access(), &flags.tools.tools()).await?]
        }
        (None, bundle) => inspector.diff(bundle.as_deref()).await?,
    };
    let describe = if flags.suggest_ignore { suggestion } else { differences };
    terminal.show(&json!({"bundles": diffs}), |text| diffs.iter().for_each(|diff| describe(text, diff)))?;
    for diff in &diffs {
        let about = |message: &String| format!("{}: {message}", diff.bundle);
        terminal::warn(&diff.warnings.iter().map(about).collect::<Vec<_>>());
        diff.errors.iter().map(about).for_each(|error| terminal::error(&error));
    }
    if diffs.iter().any(|diff| !diff.errors.is_empty()) {
        return Ok(Answer::Unknown);
    }
    let is_same = !diffs.iter().any(Diff::differs);
    if is_same && terminal.is_screen() {
        terminal::note("No differences.");
    }
    Ok(is_same.into())
}

fn differences(text: &mut Text, diff: &Diff) {
    for finding in &diff.release {
        text.gap();
        let details = if finding.details.is_empty() { String::new() } else { format!(" ({})", finding.details) };
        text.line([styled(format!("{}: {}", diff.bundle, finding.title), BOLD), plain(details)]);
    }
    for object in &diff.objects {
        text.gap();
        text.line([styled(format!("{}: {} {}", diff.bundle, words::object(&object.object), object.change), BOLD)]);
        let note = std::iter::once(object.note.clone()).filter(|note| !note.is_empty());
        note.chain(object.changed_by.iter().map(words::author)).for_each(|line| text.line([styled(line, DOUBTFUL)]));
        hunks(text, object);
    }
}

fn hunks(text: &mut Text, object: &ObjectDiff) {
    let yaml = |side: Option<&Value>| side.map(to_yaml).unwrap_or_default();
    let (live, desired) = (yaml(object.live.as_ref()), yaml(object.desired.as_ref()));
    if live == desired {
        return;
    }
    text.line([styled("--- live", BAD)]);
    text.line([styled("+++ desired", GOOD)]);
    // Past this, the diff is still right, only longer than it need be.
    let lines = TextDiff::configure().timeout(Duration::from_secs(5)).diff_lines(live.as_str(), desired.as_str());
    for hunk in lines.unified_diff().iter_hunks() {
        text.line([styled(hunk.header().to_string(), PLACE)]);
        for change in hunk.iter_changes() {
            let (sign, style) = match change.tag() {
                ChangeTag::Delete => ('-', BAD),
                ChangeTag::Insert => ('+', GOOD),
                ChangeTag::Equal => (' ', PLAIN),
            };
            text.line([styled(format!("{sign}{}", change.value().trim_end_matches('\n')), style)]);
        }
    }
}

fn suggestion(text: &mut Text, diff: &Diff) {
    for finding in &diff.release {
        text.gap();
        text.say(format!("# {}: no patch can accept that {}", diff.bundle, finding.title));
    }
    if !diff.objects.is_empty() {
        text.gap();
        text.say(format!("# For the fleet.yaml of {}. It includes the patches that are there now.", diff.bundle));
        to_yaml(&json!({"diff": {"comparePatches": diff.compare_patches}})).lines().for_each(|line| text.say(line));
    }
}

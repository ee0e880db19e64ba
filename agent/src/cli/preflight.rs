//! `preflight`

use crate::inspect::{Forecast, Preflight, WayBack};

use super::flags::PreflightFlags;
use super::outcome::{Answer, Outcome};
use super::session::Session;
use super::text::{BAD, BOLD, Cell, DOUBTFUL, GOOD, Text, plain, styled};
use super::{terminal, words};

pub async fn run(flags: PreflightFlags) -> Outcome {
    let Session { inspector, terminal } = Session::open(flags.common).await?;
    if flags.back {
        let report = inspector.way_back(&flags.manager.access(), &flags.tools.tools()).await?;
        terminal.show(&report, |text| describe_way_back(text, &report))?;
        for each in &report.bundles {
            each.errors.iter().for_each(|error| terminal::error(&format!("{}: {error}", each.bundle)));
        }
        let is_whole = report.bundles.iter().all(|each| each.errors.is_empty());
        return Ok(if is_whole {
            (report.bundles.is_empty() && report.retained.is_empty()).into()
        } else {
            Answer::Unknown
        });
    }
    let report = inspector.preflight(&flags.manager.access(), &flags.tools.tools()).await?;
    terminal.show(&report, |text| describe(text, &report))?;
    for forecast in &report.bundles {
        let about = |message: &String| format!("{}: {message}", forecast.bundle);
        terminal::warn(&forecast.warnings.iter().map(about).collect::<Vec<_>>());
        forecast.errors.iter().map(about).for_each(|error| terminal::error(&error));
    }
    let is_whole = report.bundles.iter().all(|forecast| forecast.errors.is_empty());
    Ok(if is_whole { (!report.has_changes()).into() } else { Answer::Unknown })
}

fn describe_way_back(text: &mut Text, report: &WayBack) {
    if report.bundles.is_empty() {
        text.say("No bundle needs Mooring.");
    } else {
        let rows = report.bundles.iter().flat_map(|each| each.reasons.iter().map(|why| [&each.bundle, why].map(plain)));
        text.table(["BUNDLE", "UNDER FLEET'S AGENT"], rows);
    }
    if !report.retained.is_empty() {
        text.gap();
        let rows = report.retained.iter().map(|each| [plain(each.object.to_string()), plain(&each.bundle)]);
        text.table(["RETAINED", "BUNDLE"], rows);
        text.say("Fleet's agent would never delete these. `mooring removals --confirm BUNDLE` does so now.");
    }
}

fn describe(text: &mut Text, report: &Preflight) {
    for obstacle in &report.obstacles {
        text.line([styled("Mooring would not start: ", BAD), plain(obstacle)]);
    }
    text.gap();
    if report.bundles.is_empty() {
        text.say(format!("The manager has no bundles in {}.", report.cluster_namespace));
    } else {
        let rows = report.bundles.iter().map(|forecast| {
            let release = if forecast.release.is_empty() { "-" } else { &forecast.release };
            [plain(&forecast.bundle), plain(release), verdict(forecast)]
        });
        text.table(["BUNDLE", "RELEASE", "MOORING WOULD"], rows);
    }
    for forecast in report.bundles.iter().filter(|forecast| !forecast.changes.is_empty()) {
        text.gap();
        text.line([styled(&forecast.bundle, BOLD)]);
        for change in &forecast.changes {
            text.line([styled(format!("  {}: ", change.action), DOUBTFUL), plain(&change.message)]);
            change.changed_by.iter().for_each(|author| text.say(format!("    {}", words::author(author))));
        }
    }
    if !report.left_behind.is_empty() {
        text.gap();
        let rows = report.left_behind.iter().map(|each| [&each.release, &each.bundle, &each.message].map(plain));
        text.table(["LEFT BEHIND", "BUNDLE", "WHY"], rows);
    }
}

fn verdict(forecast: &Forecast) -> Cell {
    let mut phrases = Vec::new();
    for change in &forecast.changes {
        let phrase = match change.action {
            "refuse" => "refuse its next deploy",
            "deploy" => "deploy it",
            "correct" => "correct drift",
            "report" => "report drift",
            "accept" => "report less drift",
            _ => "judge readiness otherwise",
        };
        if !phrases.contains(&phrase) {
            phrases.push(phrase);
        }
    }
    match (phrases.is_empty(), forecast.errors.is_empty()) {
        (true, true) => styled("adopt it as it is", GOOD),
        (true, false) => styled("(not known)", BAD),
        _ => styled(phrases.join(", "), DOUBTFUL),
    }
}

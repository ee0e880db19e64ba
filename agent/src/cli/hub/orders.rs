//! `hub approve`, and the other orders.

use std::collections::BTreeMap;

use crate::cli::outcome::{CliError, Outcome};
use crate::cli::terminal::{self, Progress, Terminal};
use crate::cli::text::{BAD, FAINT, GOOD, Text, plain, styled};
use crate::cli::words::{some_of, state};
use crate::inspect::{Delivery, Hub, HubQuery, OrderReport, OrderRequest};

const NAMES_OF_SUCCESS: usize = 5;
const NAMES_OF_TROUBLE: usize = 50;
const ROWS_OF_ONE_RESULT: usize = 8;

pub async fn give(hub: &Hub, query: &HubQuery, all: bool, request: &OrderRequest, terminal: &Terminal) -> Outcome {
    // An empty variable in a script must not turn an order for some into one for all.
    if all != (query.clusters.is_empty() && query.selector.selects_all()) {
        return Err(CliError::Usage(
            "say which clusters get the order: either --cluster NAME or --selector LABELS, or --all",
        ));
    }
    let (progress, mut said) = (Progress::bar(), String::new());
    let tell = |done, total, step: &str| {
        progress.count(done, total);
        if said != step {
            progress.tell(step);
            said = step.into();
        }
    };
    let report = hub.order(query, request, tell).await?;
    drop(progress);
    terminal.show(&report, |text| describe(text, &report))?;
    terminal::warn(&report.warnings);
    Ok(report.succeeded.into())
}

fn describe(text: &mut Text, report: &OrderReport) {
    let mut results = BTreeMap::<Delivery, BTreeMap<&str, Vec<&str>>>::new();
    for answer in &report.clusters {
        results.entry(answer.result).or_default().entry(&answer.message).or_default().push(&answer.name);
    }
    let count = |groups: &BTreeMap<&str, Vec<&str>>| groups.values().map(Vec::len).sum::<usize>();
    let counts: Vec<String> =
        results.iter().rev().map(|(result, groups)| format!("{} {result}", count(groups))).collect();
    let style = if report.succeeded { GOOD } else { BAD };
    text.line([styled(format!("{} {}: ", report.order, report.bundle), style), plain(counts.join(", "))]);

    let mut rows = Vec::new();
    for (result, groups) in &results {
        let is_expected = *result >= Delivery::Waiting;
        let most = if is_expected { NAMES_OF_SUCCESS } else { NAMES_OF_TROUBLE };
        let row = |names: &[&str], message| {
            [state(result), plain(names.len().to_string()), plain(some_of(names.iter().copied(), most)), message]
        };
        rows.extend(groups.iter().take(ROWS_OF_ONE_RESULT).map(|(message, names)| row(names, plain(message))));
        let rest: Vec<&str> = groups.values().skip(ROWS_OF_ONE_RESULT).flatten().copied().collect();
        rows.extend((!rest.is_empty()).then(|| row(&rest, styled("other messages; -o json has each", FAINT))));
    }
    text.gap();
    text.table(["RESULT", "COUNT", "CLUSTERS", "MESSAGE"], rows);
}

//! The figures, and their table in Markdown.

use std::collections::BTreeMap;
use std::{fs, thread};

use e2e::Tool;

use super::rows::{Row, Target};

pub struct Figures {
    name: String,
    /// One for each run.
    values: BTreeMap<Row, Vec<f64>>,
}

pub struct Results {
    pub ours: Figures,
    pub peer: Option<Figures>,
    pub flux: Option<Figures>,
    pub floor: Option<Figures>,
}

impl Figures {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), values: BTreeMap::new() }
    }

    /// Also shows it at once, since a whole run takes long.
    pub fn put(&mut self, row: Row, value: f64) {
        eprintln!("{}: {row:?} {}", self.name, quantity(value, row.describe(0).1));
        self.values.entry(row).or_default().push(value);
    }

    fn get(&self, row: Row) -> Option<f64> {
        self.values.get(&row).cloned().map(median)
    }
}

/// There must be at least one.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn render(bundles: u32, results: &Results) -> String {
    let Results { ours, peer, flux, floor } = results;
    let others: Vec<&Figures> = [peer, flux, floor].into_iter().flatten().collect();
    let names = [ours].into_iter().chain(others.iter().copied()).map(|each| each.name.as_str());
    let head: Vec<&str> = ["Measure"].into_iter().chain(names).chain(["Targets"]).collect();
    let mut lines = vec![String::new(), format!("| {} |", head.join(" | ")), format!("|{}", "---|".repeat(head.len()))];
    for (&row, values) in &ours.values {
        let ((title, unit, targets), value) = (row.describe(bundles), median(values.clone()));
        let beside = |theirs: f64| {
            let ratio = if value > 0.0 { format!(" ({:.2}×)", theirs / value) } else { String::new() };
            quantity(theirs, unit) + &ratio
        };
        let mut cells = vec![title, quantity(value, unit)];
        cells.extend(others.iter().map(|other| other.get(row).map(beside).unwrap_or_default()));
        let verdicts = targets.into_iter().filter_map(|target| verdict(target, row, unit, results));
        cells.push(verdicts.collect::<Vec<_>>().join("; "));
        lines.push(format!("| {} |", cells.join(" | ")));
    }
    lines.extend([String::new(), machine(), NOTES.into()]);
    lines.join("\n")
}

const NOTES: &str = "\
The figures count the agent and its children. Memory is PSS, sampled every 100 ms for the peak. CPU is user plus system,
in steps of 10 ms. Requests are from the audit logs, less watches, leases and the check-in. CPU, bytes and requests run
on until the agent is quiet. Much of the waiting of Fleet's agent is a fixed 5 s delay and client-side throttling.";

/// `None` if what it compares with was not measured.
fn verdict(target: Target, row: Row, unit: &str, results: &Results) -> Option<String> {
    let value = results.ours.get(row)?;
    let at_most = |limit: f64| Some((format!("at most {}", quantity(limit, unit)), value <= limit));
    let ahead_of = |other: &Option<Figures>, ratio: f64| {
        let other = other.as_ref()?;
        Some((format!("{} {ratio}×", other.name), value * ratio <= other.get(row)?))
    };
    let (what, is_met) = match target {
        Target::Peer(ratio) => ahead_of(&results.peer, ratio),
        Target::Flux(ratio) => ahead_of(&results.flux, ratio),
        Target::Floor(factor) => at_most(results.floor.as_ref()?.get(row)? * factor),
        Target::AtMost(limit) => at_most(limit),
        Target::Grows(base, factor) => at_most(results.ours.get(base)? * factor),
    }?;
    Some(format!("{what}: {}", if is_met { "met" } else { "MISSED" }))
}

fn quantity(value: f64, unit: &str) -> String {
    let (value, unit) = if unit == "s" && value < 1.0 { (value * 1000.0, "ms") } else { (value, unit) };
    let digits = format!("{value:.*}", usize::from(value < 100.0) + usize::from(value < 2.0));
    let digits = if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits} {unit}").trim_end().into()
}

fn machine() -> String {
    let processors = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let model = processors.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(": ")?.1));
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let (kubernetes, helm) = (Tool::ApiServer.version(), Tool::Helm.version());
    format!("{cores} cores of {}, Kubernetes {kubernetes}, Helm {helm}.", model.unwrap_or(std::env::consts::ARCH))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(name: &str, values: &[(Row, f64)]) -> Figures {
        let mut figures = Figures::new(name);
        for (row, value) in values {
            figures.put(*row, *value);
        }
        figures
    }

    #[test]
    fn each_row_has_its_median_and_its_ratios_and_says_whether_its_targets_are_met() {
        let edits = [0.5, 0.02, 0.01].map(|seconds| (Row::EditTime, seconds));
        let rest = [(Row::InstallTime, 30.0), (Row::IdleRequests, 0.0), (Row::ManyTime, 901.0)];
        let results = Results {
            ours: figures("ours", &[edits, rest].concat()),
            peer: Some(figures("theirs", &[(Row::EditTime, 5.1), (Row::InstallTime, 60.0), (Row::IdleRequests, 0.0)])),
            flux: None,
            floor: Some(figures("helm", &[(Row::InstallTime, 28.0)])),
        };
        let expected = "
| Measure | ours | theirs | helm | Targets |
|---|---|---|---|---|
| One edit until it is corrected, median | 20 ms | 5.1 s (255.00×) |  | theirs 450×: MISSED |
| Install all 100, until ready | 30 s | 60 s (2.00×) | 28 s (0.93×) | theirs 3.7×: MISSED; at most 25.2 s: MISSED |
| Requests in 30 s of idling | 0 | 0 |  | at most 0: met |
| 3000 bundles: install, until ready | 901 s |  |  | at most 900 s: MISSED |
";
        let table = render(100, &results);
        assert!(table.starts_with(expected), "{table}");
    }
}

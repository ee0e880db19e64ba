//! The figures, and their table in Markdown.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, thread};

use e2e::Tool;

/// In the order of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Row {
    EditTime,
    StormTime,
    RestartTime,
    InstallTime,
    InstallCpu,
    InstallMemory,
    InstallBytes,
    InstallRequests,
    IdleMemory,
    SecretsMemory,
    EditRequests,
    StormCpu,
    IdleRequests,
    IdleCpu,
    ManyTime,
    ManyCpu,
    ManyRequests,
    ManyMemory,
    LargeInstallTime,
    LargeEditTime,
    LargeEditRequests,
    CrowdedCpu,
    CrowdedRequests,
    CrowdedMemory,
    HubStatusTime,
    HubWaitTime,
    HubMemory,
}

#[derive(Clone, Copy)]
enum Target {
    None,
    /// The peer's figure divided by ours.
    Ratio(f64),
    AtMost(f64),
    /// At most this many times our own figure in another row.
    Grows(Row, f64),
}

impl Row {
    /// Its title for `n` bundles, its unit and its target.
    fn describe(self, n: u32) -> (String, &'static str, Target) {
        use Target::{AtMost, Grows, None, Ratio};
        let many = |what: &str| format!("{} bundles: {what}", n * 10);
        let large = |what: &str| format!("One bundle of {} objects: {what}", n * 20);
        let crowded = |what: &str| format!("{} CRDs and Pods that churn: {what}", n * 3);
        let hub = |what: &str| format!("{} BundleDeployments: {what}", n * 100);
        match self {
            Self::EditTime => ("One edit until it is corrected, median".into(), "s", Ratio(100.0)),
            Self::StormTime => (format!("All {n} edited at once, until all are corrected"), "s", Ratio(25.0)),
            Self::RestartTime => ("Restart until an edit made meanwhile is corrected".into(), "s", Ratio(25.0)),
            Self::InstallTime => (format!("Install all {n}, until ready"), "s", Ratio(3.0)),
            Self::InstallCpu => ("CPU for that install".into(), "s", Ratio(2.0)),
            Self::InstallMemory => ("Peak memory in that install".into(), "MiB", Ratio(5.0)),
            Self::InstallBytes => ("Bytes on the link to the manager in that install".into(), "KiB", None),
            Self::InstallRequests => ("Requests in that install".into(), "", None),
            Self::IdleMemory => ("Memory when idle".into(), "MiB", Ratio(6.0)),
            Self::SecretsMemory => ("Memory after 100 MB of unrelated Secrets appear".into(), "MiB", Ratio(10.0)),
            Self::EditRequests => ("Requests downstream for one correction".into(), "", Ratio(8.0)),
            Self::StormCpu => (format!("CPU for {n} corrections"), "s", Ratio(10.0)),
            Self::IdleRequests => ("Requests in 30 s of idling".into(), "", AtMost(0.0)),
            Self::IdleCpu => ("CPU in 30 s of idling".into(), "s", None),
            Self::ManyTime => (many("install, until ready"), "s", Grows(Self::InstallTime, 10.0)),
            Self::ManyCpu => (many("CPU for that install"), "s", None),
            Self::ManyRequests => (many("requests in that install"), "", Grows(Self::InstallRequests, 10.0)),
            Self::ManyMemory => (many("memory when idle"), "MiB", AtMost(80.0)),
            Self::LargeInstallTime => (large("install, until ready"), "s", None),
            Self::LargeEditTime => (large("one edit until it is corrected, median"), "s", AtMost(0.25)),
            Self::LargeEditRequests => (large("requests downstream for it"), "", Grows(Self::EditRequests, 1.0)),
            Self::CrowdedCpu => (crowded("CPU in 30 s"), "s", None),
            Self::CrowdedRequests => (crowded("requests in 30 s"), "", AtMost(0.0)),
            Self::CrowdedMemory => (crowded("memory"), "MiB", None),
            Self::HubStatusTime => (hub("`hub status -o json`"), "s", AtMost(5.0)),
            Self::HubWaitTime => (hub("`hub wait`"), "s", AtMost(5.0)),
            Self::HubMemory => (hub("peak memory of either"), "MiB", AtMost(150.0)),
        }
    }
}

pub struct Figures {
    agent: String,
    values: BTreeMap<Row, f64>,
}

impl Figures {
    pub fn new(program: &Path) -> Self {
        Self { agent: program.file_name().unwrap_or_default().display().to_string(), values: BTreeMap::new() }
    }

    /// Also shows it at once, since a whole run takes long.
    pub fn put(&mut self, row: Row, value: f64) {
        eprintln!("{}: {row:?} {}", self.agent, quantity(value, row.describe(0).1));
        self.values.insert(row, value);
    }
}

pub fn render(bundles: u32, ours: &Figures, peer: Option<&Figures>) -> String {
    let mut head = vec!["Measure", &ours.agent];
    head.extend(peer.iter().flat_map(|peer| [&peer.agent, "Ratio"]));
    head.push("Target");
    let mut lines = vec![String::new(), format!("| {} |", head.join(" | ")), format!("|{}", "---|".repeat(head.len()))];
    for (&row, &value) in &ours.values {
        let (title, unit, target) = row.describe(bundles);
        let theirs = peer.and_then(|peer| peer.values.get(&row)).copied();
        let mut cells = vec![title, quantity(value, unit)];
        if peer.is_some() {
            cells.push(theirs.map_or_else(|| "failed".into(), |theirs| quantity(theirs, unit)));
            cells.push(
                theirs.filter(|_| value > 0.0).map(|theirs| format!("{:.1}", theirs / value)).unwrap_or_default(),
            );
        }
        cells.push(verdict(target, value, unit, theirs, ours));
        lines.push(format!("| {} |", cells.join(" | ")));
    }
    lines.extend([String::new(), machine(), NOTES.into()]);
    lines.join("\n")
}

const NOTES: &str = "\
The figures count the agent and its children. Memory is PSS, sampled every 100 ms for the peak. CPU is user plus system,
in steps of 10 ms. Requests are from the audit logs, less watches, leases and the check-in. CPU, bytes and requests run
on until the agent is quiet. Much of the waiting of Fleet's agent is a fixed 5 s delay and client-side throttling.";

fn verdict(target: Target, value: f64, unit: &str, theirs: Option<f64>, ours: &Figures) -> String {
    let word = |met: bool| if met { "met" } else { "MISSED" };
    let at_most = |limit: f64| format!("at most {}: {}", quantity(limit, unit), word(value <= limit));
    match (target, theirs) {
        (Target::Ratio(ratio), Some(theirs)) => format!("ratio {ratio}: {}", word(value * ratio <= theirs)),
        (Target::AtMost(limit), _) => at_most(limit),
        (Target::Grows(base, factor), _) => {
            ours.values.get(&base).map(|base| at_most(base * factor)).unwrap_or_default()
        }
        (Target::None | Target::Ratio(_), _) => String::new(),
    }
}

fn quantity(value: f64, unit: &str) -> String {
    let (value, unit) = if unit == "s" && value < 1.0 { (value * 1000.0, "ms") } else { (value, unit) };
    let digits = format!("{value:.*}", usize::from(value < 100.0));
    format!("{} {unit}", digits.trim_end_matches(".0")).trim_end().into()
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

    fn figures(agent: &str, values: &[(Row, f64)]) -> Figures {
        Figures { agent: agent.into(), values: values.iter().copied().collect() }
    }

    #[test]
    fn each_row_has_its_ratio_and_says_whether_its_target_is_met() {
        let ours = [(Row::EditTime, 0.02), (Row::InstallTime, 30.0), (Row::IdleRequests, 0.0), (Row::ManyTime, 301.0)];
        let theirs = [(Row::EditTime, 5.1), (Row::InstallTime, 60.0), (Row::IdleRequests, 0.0)];
        let table = render(100, &figures("ours", &ours), Some(&figures("theirs", &theirs)));
        let expected = "
| Measure | ours | theirs | Ratio | Target |
|---|---|---|---|---|
| One edit until it is corrected, median | 20 ms | 5.1 s | 255.0 | ratio 100: met |
| Install all 100, until ready | 30 s | 60 s | 2.0 | ratio 3: MISSED |
| Requests in 30 s of idling | 0 | 0 |  | at most 0: met |
| 1000 bundles: install, until ready | 301 s | failed |  | at most 300 s: MISSED |
";
        assert!(table.starts_with(expected), "{table}");
    }
}

//! What is measured, and what each figure should be.

/// In the order of the tables.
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
    UpgradeTime,
    UpgradeCpu,
    UpgradeMemory,
    UpgradeRequests,
    IdleMemory,
    SecretsMemory,
    EditRequests,
    StormCpu,
    IdleRequests,
    IdleCpu,
    RebuildTime,
    StoreSize,
    ChartTime,
    ChartCpu,
    ChartMemory,
    ChartRequests,
    ChartChangeTime,
    ChartChangeCpu,
    ChartChangeMemory,
    ChartChangeRequests,
    ChartIdleMemory,
    ChartIdleCpu,
    ChartIdleRequests,
    ManyTime,
    ManyCpu,
    ManyRequests,
    ManyMemory,
    ManyStoreSize,
    ManyEditTime,
    CrowdedCpu,
    CrowdedRequests,
    CrowdedMemory,
    ThinFirst,
    ThinAll,
    ThinOverhead,
    ThinLosses,
    WaitingMemory,
    WaitingOther,
    WaitingFix,
    LoopingOther,
    LoopingRemoval,
    KeyedCpu,
    KeyedGrowth,
    KeyedNeighbour,
    ForgedMemory,
    HungryTime,
    HungryFailures,
    LargeInstallTime,
    LargeMemory,
    LargeEditTime,
    HubStatusTime,
    HubWaitTime,
    HubOrderTime,
    HubMemory,
    PageTime,
    PageMemory,
    NightTime,
    NightPulledTime,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// The figure of Fleet's agent, divided by ours, is at least this.
    Peer(f64),
    /// The same for Flux, tuned.
    Flux(f64),
    /// Ours, divided by that of bare `helm`, is at most this.
    Floor(f64),
    AtMost(f64),
    /// At most this many times our own figure in another row.
    Grows(Row, f64),
}

/// How many times the usual bundles there are in the case `many`.
pub const MANY: u32 = 30;
/// How many objects the large bundle has for each of the usual bundles.
pub const LARGE: u32 = 99;

impl Row {
    /// Its title for `n` bundles, its unit and its targets.
    pub fn describe(self, n: u32) -> (String, &'static str, Vec<Target>) {
        use Target::{AtMost, Floor, Flux, Grows, Peer};
        let many = |what: &str| format!("{} bundles: {what}", n * MANY);
        let large = |what: &str| format!("One bundle of {} objects: {what}", n * LARGE);
        let crowded = |what: &str| format!("{} CRDs and Pods that churn: {what}", n * 3);
        let hub = |what: &str| format!("{} BundleDeployments: {what}", n * 100);
        let thin = |what: &str| format!("10 bundles of 0.5 MB over 256 kbit/s and 600 ms: {what}");
        let waiting = |what: &str| format!("50 deploys that wait for readiness: {what}");
        let looping = |what: &str| format!("Two templates that loop: {what}");
        let keyed = |what: &str| format!("A keyed list of 14,000 entries: {what}");
        let hungry = |what: &str| format!("A template that allocates without end: {what}");
        let night = |how: &str| format!("3 MB of image over a thin link: from dusk until ready, {how}");
        let chart = |what: &str| format!("The supplied chart: {what}");
        let ahead = || vec![Peer(1.0), Flux(1.0)];
        let linear = |base| vec![Grows(base, MANY.into())];
        match self {
            Self::EditTime => ("One edit until it is corrected, median".into(), "s", vec![Peer(450.0), Flux(9.0)]),
            Self::StormTime => (format!("All {n} edited at once, until all are corrected"), "s", vec![Peer(80.0)]),
            Self::RestartTime => ("Restart until an edit made meanwhile is corrected".into(), "s", vec![Peer(70.0)]),
            Self::InstallTime => {
                (format!("Install all {n}, until ready"), "s", vec![Peer(3.7), Flux(1.35), Floor(0.9)])
            }
            Self::InstallCpu => ("CPU for that install".into(), "s", vec![Peer(3.5), Flux(1.1)]),
            Self::InstallMemory => ("Peak memory in that install".into(), "MiB", vec![Peer(6.5), Flux(2.5)]),
            Self::InstallBytes => ("Bytes on the link to the manager in that install".into(), "KiB", vec![]),
            Self::InstallRequests => ("Requests in that install".into(), "", vec![]),
            Self::UpgradeTime => (format!("Upgrade all {n}, until ready"), "s", vec![Flux(1.2), Floor(1.15)]),
            Self::UpgradeCpu => ("CPU for that upgrade".into(), "s", vec![Flux(0.7)]),
            Self::UpgradeMemory => ("Peak memory in that upgrade".into(), "MiB", vec![Flux(2.2)]),
            Self::UpgradeRequests => ("Requests in that upgrade".into(), "", vec![]),
            Self::IdleMemory => ("Memory when idle".into(), "MiB", vec![Peer(8.0), Flux(11.0)]),
            Self::SecretsMemory => ("Memory after 100 MB of unrelated Secrets appear".into(), "MiB", vec![Peer(10.0)]),
            Self::EditRequests => ("Requests downstream for one correction".into(), "", vec![Peer(8.0)]),
            Self::StormCpu => (format!("CPU for {n} corrections"), "s", vec![Peer(10.0)]),
            Self::IdleRequests => ("Requests in 30 s of idling".into(), "", vec![AtMost(0.0)]),
            Self::IdleCpu => ("CPU in 30 s of idling".into(), "s", vec![]),
            Self::RebuildTime => (format!("Rebuild all {n} with no link"), "s", vec![Grows(Self::InstallTime, 1.0)]),
            Self::StoreSize => ("The store's Secrets for them".into(), "KiB", vec![]),
            Self::ChartTime => (chart("install"), "s", ahead()),
            Self::ChartCpu => (chart("CPU for that install"), "s", vec![]),
            Self::ChartMemory => (chart("peak memory in that install"), "MiB", ahead()),
            Self::ChartRequests => (chart("requests in that install"), "", vec![]),
            Self::ChartChangeTime => (chart("a change of its values"), "s", ahead()),
            Self::ChartChangeCpu => (chart("CPU for that change"), "s", vec![]),
            Self::ChartChangeMemory => (chart("peak memory in that change"), "MiB", ahead()),
            Self::ChartChangeRequests => (chart("requests in that change"), "", vec![]),
            Self::ChartIdleMemory => (chart("memory when idle"), "MiB", ahead()),
            Self::ChartIdleCpu => (chart("CPU in 30 s of idling"), "s", vec![]),
            Self::ChartIdleRequests => (chart("requests in 30 s of idling"), "", vec![AtMost(0.0)]),
            Self::ManyStoreSize => (many("the store's Secrets"), "KiB", vec![]),
            Self::ManyTime => (many("install, until ready"), "s", linear(Self::InstallTime)),
            Self::ManyCpu => (many("CPU for that install"), "s", linear(Self::InstallCpu)),
            Self::ManyRequests => (many("requests in that install"), "", linear(Self::InstallRequests)),
            Self::ManyMemory => (many("memory when idle"), "MiB", vec![AtMost(64.0)]),
            Self::ManyEditTime => {
                (many("one edit until it is corrected, median"), "s", vec![Grows(Self::EditTime, 1.0)])
            }
            Self::CrowdedCpu => (crowded("CPU in 30 s"), "s", vec![]),
            Self::CrowdedRequests => (crowded("requests in 30 s"), "", vec![AtMost(0.0)]),
            Self::CrowdedMemory => (crowded("memory"), "MiB", vec![]),
            Self::ThinFirst => (thin("the first is ready"), "s", vec![AtMost(30.0)]),
            Self::ThinAll => (thin("all are ready"), "s", vec![]),
            Self::ThinOverhead => (thin("that, over what their bytes need"), "", vec![AtMost(1.25)]),
            Self::ThinLosses => (thin("losses of contact"), "", vec![AtMost(0.0)]),
            Self::WaitingMemory => (waiting("peak memory"), "MiB", vec![AtMost(150.0)]),
            Self::WaitingOther => (waiting("another bundle is ready"), "s", vec![]),
            Self::WaitingFix => (waiting("the fix of one is ready"), "s", vec![]),
            Self::LoopingOther => (looping("another bundle is ready"), "s", vec![]),
            Self::LoopingRemoval => (looping("another is removed"), "s", vec![]),
            Self::KeyedCpu => (keyed("CPU for a correction"), "s", vec![]),
            Self::KeyedGrowth => (keyed("that, over the CPU for 3,500"), "", vec![]),
            Self::KeyedNeighbour => (keyed("a neighbour is corrected meanwhile, slowest"), "s", vec![AtMost(0.1)]),
            Self::ForgedMemory => ("Six small forged records of Helm: peak memory".into(), "MiB", vec![AtMost(300.0)]),
            Self::HungryTime => (hungry("until it is rejected"), "s", vec![]),
            Self::HungryFailures => (hungry("failed deploys"), "", vec![AtMost(1.0)]),
            Self::LargeInstallTime => (large("install, until ready"), "s", vec![]),
            Self::LargeMemory => (large("peak memory in that install"), "MiB", vec![AtMost(300.0)]),
            Self::LargeEditTime => (large("one edit until it is corrected, median"), "s", vec![AtMost(0.25)]),
            Self::HubStatusTime => (hub("`hub status -o json`"), "s", vec![AtMost(5.0)]),
            Self::HubWaitTime => (hub("`hub wait`"), "s", vec![AtMost(5.0)]),
            Self::HubOrderTime => {
                (hub(&format!("an order to {} clusters is written", n * 10)), "s", vec![AtMost(30.0)])
            }
            Self::HubMemory => (hub("peak memory of these"), "MiB", vec![AtMost(150.0)]),
            Self::PageTime => (hub("the slowest page of `hub serve`, once loaded"), "s", vec![AtMost(1.0)]),
            Self::PageMemory => (hub("memory of `hub serve`"), "MiB", vec![AtMost(150.0)]),
            Self::NightTime => (night("without pull-ahead"), "s", vec![]),
            Self::NightPulledTime => (night("with it"), "s", vec![Grows(Self::NightTime, 0.2)]),
        }
    }
}

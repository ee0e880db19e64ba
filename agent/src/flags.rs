//! The agent's flags and variables. Defaults live in the library's `Settings`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Args, Parser, ValueEnum};
use controller_core::api::names;
use controller_core::api::window::Windows;
use controller_core::cluster::host_list::HostList;
use controller_core::detect::node_upgrade::PlanName;
use controller_core::monitor::prometheus::{self, PrometheusAccess};
use controller_core::{
    Election, NotifyFormat, OrphanMode, Readiness, Rules, RulesError, Settings, Webhook, WebhookError, host_name,
    parse_duration, parse_size,
};

#[derive(Debug, thiserror::Error)]
pub enum FlagError {
    #[error(
        "the agent needs its own namespace; set NAMESPACE or --namespace, usually to cattle-fleet-system (see --help for the other commands)"
    )]
    NoNamespace,
    #[error("{name:?} is not a valid name for a namespace; check {variable}")]
    BadNamespace { variable: &'static str, name: String },
    #[error("FLEET_AGENT_METRICS_BIND_ADDRESS and FLEET_AGENT_PROBE_BIND_ADDRESS must differ")]
    SameAddress,
    #[error("--cluster-namespace needs --upstream-kubeconfig; with a registration, the manager chooses the namespace")]
    LoneClusterNamespace,
    #[error("the election's times must be such that 0 < retry period < renew deadline < lease duration")]
    ElectionTimes,
    #[error("--orphans=delete needs --orphan-namespaces, the namespaces in which it may delete")]
    NoOrphanNamespaces,
    #[error("--notify-hmac-key needs --notify-url")]
    LoneNotifyKey,
    #[error(transparent)]
    Rules(#[from] RulesError),
    #[error(transparent)]
    Webhook(#[from] WebhookError),
}

impl FlagError {
    /// The flags or variables that have a part in it.
    pub fn settings(&self) -> Vec<&'static str> {
        match self {
            Self::NoNamespace => vec!["--namespace"],
            Self::BadNamespace { variable, .. } => vec![variable],
            Self::SameAddress => vec!["--metrics-bind-address", "--probe-bind-address"],
            Self::LoneClusterNamespace => vec!["--cluster-namespace", "--upstream-kubeconfig"],
            Self::ElectionTimes => vec!["--retry-period", "--renew-deadline", "--lease-duration"],
            Self::NoOrphanNamespaces => vec!["--orphans", "--orphan-namespaces"],
            Self::LoneNotifyKey => vec!["--notify-hmac-key", "--notify-url"],
            Self::Rules(error) => vec![error.setting],
            Self::Webhook(WebhookError::Url(_)) => vec!["--notify-url"],
            Self::Webhook(WebhookError::BlankKey) => vec!["--notify-hmac-key"],
            Self::Webhook(WebhookError::Event(_)) => vec!["--notify-events"],
        }
    }

    /// To follow the names of those.
    pub fn cause(&self) -> String {
        if let Self::Rules(error) = self { error.cause.clone() } else { self.to_string() }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum Orphans {
    Off,
    Report,
    Delete,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReadinessMode {
    Health,
    Fleet,
}

impl From<ReadinessMode> for Readiness {
    fn from(mode: ReadinessMode) -> Self {
        match mode {
            ReadinessMode::Health => Self::Health,
            ReadinessMode::Fleet => Self::Fleet,
        }
    }
}

/// Where to listen. Empty if the endpoint is off.
#[derive(Clone)]
pub struct Listen(pub Vec<SocketAddr>);

impl Listen {
    fn overlaps(&self, other: &Self) -> bool {
        self.0.first().zip(other.0.first()).is_some_and(|(one, other)| {
            let shares_address = one.ip() == other.ip() || one.ip().is_unspecified() || other.ip().is_unspecified();
            shares_address && one.port() == other.port() && one.port() != 0
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Agent")]
pub struct AgentFlags {
    /// The agent's own namespace
    #[arg(long, env = "NAMESPACE")]
    namespace: Option<String>,
    /// Access to the managed cluster, when not in a pod
    #[arg(long, env = "KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Tells two agents in one cluster apart
    #[arg(long, env = "AGENT_SCOPE", value_name = "NAME")]
    agent_scope: Option<String>,
    /// Access to the manager, in place of a registration
    #[arg(long, env = "MOORING_UPSTREAM_KUBECONFIG", value_name = "FILE")]
    upstream_kubeconfig: Option<PathBuf>,
    /// Where this cluster's BundleDeployments are [default: that kubeconfig's namespace]
    #[arg(long, env = "MOORING_CLUSTER_NAMESPACE", value_name = "NAMESPACE")]
    cluster_namespace: Option<String>,
    /// The helm program, 4.2.4 or later [default: from PATH]
    #[arg(long, env = "MOORING_HELM", value_name = "FILE")]
    helm: Option<PathBuf>,
    /// The kustomize program [default: from PATH]
    #[arg(long, env = "MOORING_KUSTOMIZE", value_name = "FILE")]
    kustomize: Option<PathBuf>,
    /// Bring the CRDs in a chart's crds/ up to date on upgrade
    #[arg(long, env = "MOORING_UPGRADE_CRDS", value_parser = BoolishValueParser::new(), num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    upgrade_crds: Option<bool>,

    /// Fetch the remote files and bases of a kustomization [default: true]
    #[arg(long, env = "MOORING_REMOTE_BASES", value_parser = BoolishValueParser::new(), num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    remote_bases: Option<bool>,
    /// The private hosts that a bundle with a tenant's account may download from, by name, address or CIDR
    #[arg(long, env = "MOORING_TENANT_HOSTS", value_name = "A,B")]
    tenant_hosts: Option<HostList>,
    /// The Prometheus server that is asked the bundles' checks
    #[arg(long, env = "MOORING_PROMETHEUS_URL", value_name = "URL", value_parser = prometheus::parse_url)]
    prometheus_url: Option<prometheus::Url>,
    /// A Secret in the agent's namespace with a `token` and a `ca.crt` for that server
    #[arg(long, env = "MOORING_PROMETHEUS_SECRET", value_name = "NAME")]
    prometheus_secret: Option<String>,

    #[command(flatten)]
    drift: DriftFlags,
    #[command(flatten)]
    rollout: RolloutFlags,
    #[command(flatten)]
    windows: WindowFlags,
    #[command(flatten)]
    notify: NotifyFlags,
    #[command(flatten)]
    removal: RemovalFlags,
    #[command(flatten)]
    intervals: IntervalFlags,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    election: ElectionFlags,
    #[command(flatten)]
    pub output: OutputFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Drift and health")]
struct DriftFlags {
    /// Treat fields that people add by hand as drift
    #[arg(long, env = "MOORING_STRICT", value_parser = BoolishValueParser::new(), num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    strict: Option<bool>,
    /// A list of {apiVersion, kind, namespace, name, paths, managers} that is never drift
    #[arg(long, env = "MOORING_IGNORE_RULES", value_name = "YAML", allow_hyphen_values = true)]
    ignore_rules: Option<String>,
    /// A list of {apiVersion, kind, healthy, degraded, progressing, suspended, message}, in CEL
    #[arg(long, env = "MOORING_HEALTH_RULES", value_name = "YAML", allow_hyphen_values = true)]
    health_rules: Option<String>,
    /// Whether Ready follows health where that is certain, or Fleet's rules alone [default: health]
    #[arg(long, env = "MOORING_READINESS", value_name = "MODE")]
    readiness: Option<ReadinessMode>,
    /// Which states of conditions are errors, in Rancher's format
    #[arg(long, env = "CATTLE_WRANGLER_CHECK_GVK_ERROR_MAPPING", value_name = "JSON")]
    error_mapping: Option<String>,
    /// Stop correcting and deploying once the manager has been away this long [default: never]
    #[arg(long, env = "MOORING_OFFLINE_LIMIT", value_parser = parse_duration, value_name = "DURATION")]
    offline_limit: Option<Duration>,
    /// How much the store may keep in the cluster, for deploys with no link [default: 128Mi]
    #[arg(long, env = "MOORING_STORE_LIMIT", value_parser = parse_size, value_name = "SIZE")]
    store_limit: Option<u64>,
    /// Report kubelets that are older than this
    #[arg(long, env = "MOORING_MIN_KUBELET_VERSION", value_name = "VERSION")]
    min_kubelet_version: Option<String>,
    /// Upgrade outdated kubelets by raising this Plan of system-upgrade-controller
    #[arg(long, env = "MOORING_NODE_UPGRADE_PLAN", value_name = "NAMESPACE/NAME")]
    node_upgrade_plan: Option<PlanName>,
}

/// Each is the default of a bundle's label `mooring.dev/NAME`.
#[derive(Args)]
#[command(next_help_heading = "Rollouts")]
struct RolloutFlags {
    /// What follows when an upgrade fails its verification: rollback or none [default: none]
    #[arg(long, env = "MOORING_ON_FAILURE", value_name = "ACTION")]
    on_failure: Option<String>,
    /// How long a new revision may take to become healthy [default: 5m]
    #[arg(long, env = "MOORING_VERIFY_TIMEOUT", value_name = "DURATION")]
    verify_timeout: Option<String>,
    /// How long it must stay healthy before it is reported ready [default: 0]
    #[arg(long, env = "MOORING_SOAK", value_name = "DURATION")]
    soak: Option<String>,
    /// Run each chart's tests as part of the verdict [default: false]
    #[arg(long, env = "MOORING_TEST", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    test: Option<String>,
    /// Whether each version waits for `mooring approve`: required or none [default: none]
    #[arg(long, env = "MOORING_APPROVAL", value_name = "MODE")]
    approval: Option<String>,
    /// Pull a new version's images before it is deployed [default: false]
    #[arg(long, env = "MOORING_PULL_AHEAD", value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pull_ahead: Option<String>,
}

impl RolloutFlags {
    fn apply(self, settings: &mut Settings) -> Result<(), FlagError> {
        let given = [
            ("--on-failure", self.on_failure),
            ("--verify-timeout", self.verify_timeout),
            ("--soak", self.soak),
            ("--test", self.test),
            ("--approval", self.approval),
            ("--pull-ahead", self.pull_ahead),
        ];
        for (flag, value) in given {
            value.map(|value| settings.rules.set_rollout(flag, &value)).transpose()?;
        }
        Ok(())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Windows")]
struct WindowFlags {
    /// Windows by name, each with {days, start, end, timeZone, except}
    #[arg(long, env = "MOORING_WINDOWS", value_name = "YAML", allow_hyphen_values = true)]
    windows: Option<String>,
    /// The window for the bundles that have no label mooring.dev/window [default: none]
    #[arg(long, env = "MOORING_WINDOW", value_name = "NAME")]
    window: Option<String>,
    /// The window for downloads and image pulls [default: none]
    #[arg(long, env = "MOORING_DOWNLOAD_WINDOW", value_name = "NAME")]
    download_window: Option<String>,
}

impl WindowFlags {
    /// An unknown name does not stop the agent, which still has drift to correct. The statuses tell of it.
    fn windows(self) -> Result<Windows, RulesError> {
        let mut windows = Windows::parse(&self.windows.unwrap_or_default())
            .map_err(|cause| RulesError { setting: "--windows", cause })?;
        set(&mut windows.default, self.window.as_deref().map(str::trim));
        set(&mut windows.download, self.download_window.as_deref().map(str::trim));
        Ok(windows)
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum BodyFormat {
    Cloudevents,
    Slack,
}

/// The secrets are plain text here, since clap quotes a value that it cannot parse.
#[derive(Args)]
#[command(next_help_heading = "Notifications")]
struct NotifyFlags {
    /// Where to POST them. It is a secret, so prefer the variable
    #[arg(long = "notify-url", env = "MOORING_NOTIFY_URL", value_name = "URL")]
    webhook_url: Option<String>,
    /// Sign each body with this key, in the header X-Signature
    #[arg(long = "notify-hmac-key", env = "MOORING_NOTIFY_HMAC_KEY", value_name = "KEY", allow_hyphen_values = true)]
    hmac_key: Option<String>,
    /// The format of the body [default: cloudevents]
    #[arg(long = "notify-format", env = "MOORING_NOTIFY_FORMAT", value_name = "FORMAT")]
    body_format: Option<BodyFormat>,
    /// The reasons of the Events to send, or all [default: deploys, failures, rollbacks, drift and what waits for a person]
    #[arg(long = "notify-events", env = "MOORING_NOTIFY_EVENTS", value_delimiter = ',', value_name = "A,B")]
    reasons: Vec<String>,
    /// This cluster's name in them [default: its name on the manager]
    #[arg(long = "notify-cluster", env = "MOORING_NOTIFY_CLUSTER", value_name = "NAME")]
    sender: Option<String>,
}

impl NotifyFlags {
    fn webhook(self) -> Result<Option<Webhook>, FlagError> {
        let format = match self.body_format {
            Some(BodyFormat::Slack) => NotifyFormat::Slack,
            Some(BodyFormat::Cloudevents) | None => NotifyFormat::CloudEvents,
        };
        match (self.webhook_url, self.hmac_key) {
            (Some(url), key) => Ok(Some(Webhook::new(&url, key.as_deref(), format, &self.reasons, self.sender)?)),
            (None, Some(_)) => Err(FlagError::LoneNotifyKey),
            (None, None) => Ok(None),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Removal")]
struct RemovalFlags {
    /// Honour a bundle's deleteNamespace
    #[arg(long, env = "MOORING_DELETE_NAMESPACES", value_parser = BoolishValueParser::new(), num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    delete_namespaces: Option<bool>,
    /// Keep data this long after it has left its bundle; 0 deletes it at once [default: 72h]
    #[arg(long, env = "MOORING_RETENTION", value_parser = parse_duration, value_name = "DURATION")]
    retention: Option<Duration>,
    /// Hold every removal this long [default: 0]
    #[arg(long, env = "MOORING_REMOVAL_GRACE", value_parser = parse_duration, value_name = "DURATION")]
    removal_grace: Option<Duration>,
    /// Hold the removal of releases from another cluster namespace this long [default: 1h]
    #[arg(long, env = "MOORING_MOVED_GRACE", value_parser = parse_duration, value_name = "DURATION")]
    moved_grace: Option<Duration>,
    /// Remove at most this many releases within the window [default: no limit]
    #[arg(long, env = "MOORING_REMOVAL_LIMIT", value_name = "N")]
    removal_limit: Option<usize>,
    /// The window of --removal-limit [default: 10m]
    #[arg(long, env = "MOORING_REMOVAL_WINDOW", value_parser = parse_duration, value_name = "DURATION")]
    removal_window: Option<Duration>,
    /// What to do with objects that have outlived their release [default: report]
    #[arg(long, env = "MOORING_ORPHANS", value_name = "MODE")]
    orphans: Option<Orphans>,
    /// The namespaces in which orphans may be deleted
    #[arg(long, env = "MOORING_ORPHAN_NAMESPACES", value_delimiter = ',', value_name = "A,B")]
    orphan_namespaces: Vec<String>,
    /// Delete at most this many orphans in one sweep [default: 20]
    #[arg(long, env = "MOORING_ORPHAN_LIMIT", value_name = "N")]
    orphan_limit: Option<usize>,
}

#[derive(Args)]
#[command(next_help_heading = "Intervals")]
struct IntervalFlags {
    /// Check in with the manager [default: 15m]
    #[arg(long = "checkin-interval", env = "CHECKIN_INTERVAL", value_parser = parse_duration, value_name = "DURATION")]
    check_in: Option<Duration>,
    /// Look for releases whose bundle is gone [default: the ConfigMap's garbageCollectionInterval, else 15m]
    #[arg(long = "gc-interval", env = "MOORING_GC_INTERVAL", value_parser = parse_duration, value_name = "DURATION")]
    collection: Option<Duration>,
    /// Read every object again; 0 is never [default: 1h]
    #[arg(long = "resync-interval", env = "MOORING_RESYNC_INTERVAL", value_parser = parse_duration, value_name = "DURATION")]
    resync: Option<Duration>,
    /// Check the versions of Kubernetes and the kubelets; 0 is never [default: 1h]
    #[arg(long = "version-check-interval", env = "MOORING_VERSION_CHECK_INTERVAL", value_parser = parse_duration, value_name = "DURATION")]
    version_check: Option<Duration>,
    /// Sweep for orphans; 0 is never [default: 2h]
    #[arg(long = "orphan-interval", env = "MOORING_ORPHAN_INTERVAL", value_parser = parse_duration, value_name = "DURATION")]
    orphan_sweep: Option<Duration>,
    /// Repair DriftMonitors and copied downstreamResources; 0 is never [default: 15m]
    #[arg(long = "repair-interval", env = "MOORING_REPAIR_INTERVAL", value_parser = parse_duration, value_name = "DURATION")]
    repair: Option<Duration>,
    /// Check the sources that the agent downloads from; 0 is never [default: 10m]
    #[arg(long = "source-check-interval", env = "MOORING_SOURCE_CHECK_INTERVAL", value_parser = parse_duration, value_name = "DURATION")]
    source_check: Option<Duration>,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitFlags {
    /// Bundles that are deployed at once [default: 50]
    #[arg(long, env = "BUNDLEDEPLOYMENT_RECONCILER_WORKERS", value_name = "N")]
    deploy_workers: Option<NonZeroUsize>,
    /// Bundles that are checked for drift at once [default: 50]
    #[arg(long, env = "DRIFT_RECONCILER_WORKERS", value_name = "N")]
    drift_workers: Option<NonZeroUsize>,
    /// Helm processes that compute at once [default: the cores, at most 4]
    #[arg(long, env = "MOORING_HELM_PROCESSES", value_name = "N")]
    helm_processes: Option<NonZeroUsize>,
    /// Requests a second to the managed cluster [default: 400]
    #[arg(long, env = "MOORING_DOWNSTREAM_QPS", value_name = "N")]
    downstream_qps: Option<NonZeroU32>,
    /// Requests a second to the manager [default: 200]
    #[arg(long, env = "MOORING_UPSTREAM_QPS", value_name = "N")]
    upstream_qps: Option<NonZeroU32>,
    /// Fail /healthz, and then exit, when one operation takes longer [default: 15m]
    #[arg(long, env = "MOORING_STUCK_AFTER", value_parser = parse_duration, value_name = "DURATION")]
    stuck_after: Option<Duration>,
}

#[derive(Args)]
#[command(next_help_heading = "Leader election")]
struct ElectionFlags {
    /// Work only while holding the Lease fleet-agent
    #[arg(long, env = "MOORING_LEADER_ELECT", value_parser = BoolishValueParser::new(), num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "true", action = clap::ArgAction::Set)]
    leader_elect: bool,
    /// The name in the Lease [default: the host name and process ID]
    #[arg(long, env = "POD_NAME", value_name = "NAME")]
    pod_name: Option<String>,
    /// How long a standby waits for a leader that has stopped renewing
    #[arg(long, env = "CATTLE_ELECTION_LEASE_DURATION", value_parser = parse_duration, default_value = "30s", value_name = "DURATION")]
    lease_duration: Duration,
    /// How long a leader goes on without a renewal
    #[arg(long, env = "CATTLE_ELECTION_RENEW_DEADLINE", value_parser = parse_duration, default_value = "25s", value_name = "DURATION")]
    renew_deadline: Duration,
    /// The time between renewals
    #[arg(long, env = "CATTLE_ELECTION_RETRY_PERIOD", value_parser = parse_duration, default_value = "10s", value_name = "DURATION")]
    retry_period: Duration,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Logs and endpoints")]
pub struct OutputFlags {
    /// Log more
    #[arg(long, env = "MOORING_DEBUG", value_parser = BoolishValueParser::new(), num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub debug: Option<bool>,
    /// Above 0, the same as --debug
    #[arg(long, env = "MOORING_DEBUG_LEVEL", default_value = "0", value_name = "N")]
    pub debug_level: u32,
    /// The format of the log
    #[arg(long, env = "MOORING_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,
    /// Where /metrics is served; 0 is nowhere
    #[arg(long, env = "FLEET_AGENT_METRICS_BIND_ADDRESS", value_parser = parse_listen, default_value = ":8080", value_name = "ADDRESS")]
    pub metrics_bind_address: Listen,
    /// Where /healthz and /readyz are served; 0 is nowhere
    #[arg(long, env = "FLEET_AGENT_PROBE_BIND_ADDRESS", value_parser = parse_listen, default_value = ":8081", value_name = "ADDRESS")]
    pub probe_bind_address: Listen,
}

/// Parses the command line. An empty variable means unset, as the manager writes them.
pub fn parse<P: Parser>(command: clap::Command, arguments: Vec<std::ffi::OsString>) -> P {
    let is_empty = |name: &std::ffi::OsStr| std::env::var_os(name).is_some_and(|value| value.is_empty());
    let unset = |command: clap::Command| {
        command
            .mut_args(|arg| if arg.get_env().is_some_and(is_empty) { arg.env(None) } else { arg.hide_env_values(true) })
    };
    let command = unset(command).mut_subcommands(unset);
    P::from_arg_matches(&command.get_matches_from(arguments)).unwrap_or_else(|error| error.exit())
}

/// Go's form, in which `:8080` is every interface: IPv6 with IPv4, or IPv4 alone where that fails.
fn parse_listen(text: &str) -> Result<Listen, String> {
    let found = match text.strip_prefix(':').map(str::parse::<u16>) {
        _ if text == "0" => Some(Vec::new()),
        Some(port) => port.ok().map(|port| vec![([0; 16], port).into(), ([0; 4], port).into()]),
        None => text.to_socket_addrs().ok().map(Iterator::collect),
    };
    found.map(Listen).ok_or_else(|| "write an address such as :8080 or 127.0.0.1:8080, or 0 for none".into())
}

fn set<T>(setting: &mut T, given: Option<impl Into<T>>) {
    if let Some(given) = given {
        *setting = given.into();
    }
}

impl AgentFlags {
    pub fn settings(self) -> Result<Settings, FlagError> {
        let mut settings = Settings::new(self.namespace.ok_or(FlagError::NoNamespace)?);
        for (variable, name) in
            [("NAMESPACE", Some(&settings.namespace)), ("MOORING_CLUSTER_NAMESPACE", self.cluster_namespace.as_ref())]
        {
            if let Some(name) = name.filter(|name| !names::is_dns_label(name)) {
                return Err(FlagError::BadNamespace { variable, name: name.clone() });
            }
        }
        if self.output.metrics_bind_address.overlaps(&self.output.probe_bind_address) {
            return Err(FlagError::SameAddress);
        }
        if self.cluster_namespace.is_some() && self.upstream_kubeconfig.is_none() {
            return Err(FlagError::LoneClusterNamespace);
        }
        set(&mut settings.scope, self.agent_scope);
        set(&mut settings.upgrade_crds, self.upgrade_crds);
        set(&mut settings.remote_bases, self.remote_bases);
        set(&mut settings.tenant_hosts, self.tenant_hosts);
        settings.prometheus = PrometheusAccess { url: self.prometheus_url, secret: self.prometheus_secret };
        (settings.kubeconfig, settings.upstream_kubeconfig) = (self.kubeconfig, self.upstream_kubeconfig);
        (settings.cluster_namespace, settings.helm, settings.kustomize) =
            (self.cluster_namespace, self.helm, self.kustomize);
        settings.election = self.election.election()?;
        settings.webhook = self.notify.webhook()?;
        self.drift.apply(&mut settings)?;
        self.rollout.apply(&mut settings)?;
        settings.windows = self.windows.windows()?;
        self.removal.apply(&mut settings)?;
        self.intervals.apply(&mut settings);
        self.limits.apply(&mut settings);
        Ok(settings)
    }
}

impl DriftFlags {
    fn apply(self, settings: &mut Settings) -> Result<(), FlagError> {
        let [ignore, health, mapping, kubelet] =
            [self.ignore_rules, self.health_rules, self.error_mapping, self.min_kubelet_version]
                .map(Option::unwrap_or_default);
        settings.rules = Rules::parse(&ignore, &health, &mapping, &kubelet)?;
        settings.rules.set_readiness(self.readiness.map(Into::into).unwrap_or_default());
        settings.node_upgrade_plan = self.node_upgrade_plan;
        set(&mut settings.strict, self.strict);
        set(&mut settings.offline_limit, self.offline_limit);
        set(&mut settings.store_limit, self.store_limit);
        Ok(())
    }
}

impl RemovalFlags {
    fn apply(self, settings: &mut Settings) -> Result<(), FlagError> {
        set(&mut settings.delete_namespaces, self.delete_namespaces);
        set(&mut settings.retention, self.retention);
        set(&mut settings.brakes.grace, self.removal_grace);
        set(&mut settings.brakes.moved_grace, self.moved_grace);
        set(&mut settings.brakes.limit, self.removal_limit);
        set(&mut settings.brakes.window, self.removal_window);
        set(&mut settings.orphan_limit, self.orphan_limit);
        settings.orphan_namespaces = self.orphan_namespaces.iter().map(|name| name.trim().to_owned()).collect();
        match self.orphans {
            Some(Orphans::Delete) if settings.orphan_namespaces.is_empty() => {
                return Err(FlagError::NoOrphanNamespaces);
            }
            Some(Orphans::Delete) => settings.orphans = OrphanMode::Delete,
            Some(Orphans::Off) => settings.orphans = OrphanMode::Off,
            Some(Orphans::Report) | None => {}
        }
        Ok(())
    }
}

impl IntervalFlags {
    fn apply(self, settings: &mut Settings) {
        let intervals = &mut settings.intervals;
        set(&mut intervals.check_in, self.check_in.filter(|given| !given.is_zero()));
        set(&mut intervals.collection, self.collection);
        set(&mut intervals.resync, self.resync);
        set(&mut intervals.version_check, self.version_check);
        set(&mut intervals.orphan_sweep, self.orphan_sweep);
        set(&mut intervals.repair, self.repair);
        set(&mut intervals.source_check, self.source_check);
    }
}

impl LimitFlags {
    fn apply(self, settings: &mut Settings) {
        set(&mut settings.deploy_workers, self.deploy_workers);
        set(&mut settings.drift_workers, self.drift_workers);
        set(&mut settings.helm_processes, self.helm_processes);
        set(&mut settings.downstream_qps, self.downstream_qps);
        set(&mut settings.upstream_qps, self.upstream_qps);
        set(&mut settings.stuck_after, self.stuck_after.filter(|given| !given.is_zero()));
    }
}

impl ElectionFlags {
    fn election(self) -> Result<Option<Election>, FlagError> {
        let Self { leader_elect, pod_name, lease_duration, renew_deadline, retry_period } = self;
        if leader_elect
            && ![Duration::ZERO, retry_period, renew_deadline, lease_duration].is_sorted_by(|one, next| one < next)
        {
            return Err(FlagError::ElectionTimes);
        }
        let identity = pod_name.unwrap_or_else(|| format!("{}-{}", host_name(), std::process::id()));
        Ok(leader_elect.then_some(Election { identity, lease_duration, renew_deadline, retry_period }))
    }
}

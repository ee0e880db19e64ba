//! The `hub` commands and their flags.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use controller_core::api::order::Verb;
use controller_core::parse_duration;
use kube::core::Selector;

use crate::cli::manager::variable;
use crate::cli::terminal::Format;
use crate::cli::words::parse_commit;
use crate::inspect::{Access, HubQuery, MinReady, OrderRequest, parse_selector};

#[derive(Args)]
pub struct HubFlags {
    #[command(subcommand)]
    pub command: HubCommand,
    /// Only bundles of this namespace, such as fleet-default [default: all]
    #[arg(short, long, global = true, value_parser = NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// Only these clusters
    #[arg(long = "cluster", global = true, value_delimiter = ',', value_name = "A,B", value_parser = NonEmptyStringValueParser::new())]
    clusters: Vec<String>,
    /// Only where the labels of the cluster and of the bundle, taken together, match
    #[arg(short = 'l', long, global = true, value_parser = parse_selector)]
    selector: Option<Selector>,
    /// Distrust a cluster that has not been heard from for this long [default: 45m]
    #[arg(long, global = true, value_parser = parse_duration, value_name = "DURATION")]
    silent_after: Option<Duration>,
    /// Print data for programs
    #[arg(short = 'o', long = "output", global = true)]
    pub format: Option<Format>,
    /// Access to the manager's cluster [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Subcommand)]
pub enum HubCommand {
    /// Show each bundle across its clusters, grouped by cause
    Status {
        /// Show this bundle in detail
        bundle: Option<String>,
        /// Show it again whenever it changes
        #[arg(short, long)]
        watch: bool,
    },
    /// List the clusters, with their agents, versions and bundles
    Clusters,
    /// Wait until a bundle runs and is ready on its clusters
    ///
    /// Exits 1 if it is rolled back, rejected or late.
    Wait {
        /// It need not exist yet
        bundle: String,
        /// Wait for this commit, or one that starts so
        #[arg(long, value_name = "SHA", value_parser = NonEmptyStringValueParser::new())]
        commit: Option<String>,
        /// How many clusters are enough, such as 95% or 380 [default: all]
        #[arg(long, value_name = "SHARE")]
        min_ready: Option<MinReady>,
        /// Do not count the clusters that are silent
        #[arg(long)]
        ignore_silent: bool,
        /// How long to wait; 0 checks once
        #[arg(long, default_value = "5m", value_parser = parse_duration, value_name = "DURATION")]
        timeout: Duration,
    },
    /// Serve a read-only page that follows the fleet
    Serve {
        /// Whoever can reach this address sees what your kubeconfig sees
        #[arg(long, default_value = "127.0.0.1:8377", value_name = "ADDRESS")]
        listen: SocketAddr,
        /// Names by which the page may be asked for, beside localhost and IP addresses
        #[arg(long, value_delimiter = ',', value_name = "A,B")]
        allow_host: Vec<String>,
    },
    #[command(flatten)]
    Order(OrderCommand),
}

#[derive(Subcommand)]
pub enum OrderCommand {
    /// Approve a commit, also on clusters whose turn has not come
    Approve {
        /// The commit that you have reviewed
        #[arg(long, value_name = "SHA", value_parser = parse_commit)]
        commit: String,
        #[command(flatten)]
        order: OrderFlags,
    },
    /// Let a version be deployed outside its window
    Deploy {
        /// Why; the journal keeps it
        #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
        reason: String,
        /// Only this commit [default: the one that waits]
        #[arg(long, value_name = "SHA", value_parser = parse_commit)]
        commit: Option<String>,
        #[command(flatten)]
        order: OrderFlags,
    },
    /// Try a version again where it has failed or was rolled back
    Retry {
        /// Only this commit [default: the one that has failed]
        #[arg(long, value_name = "SHA", value_parser = parse_commit)]
        commit: Option<String>,
        #[command(flatten)]
        order: OrderFlags,
    },
    /// Undo a commit where it runs, and keep it out where it does not
    Rollback {
        /// Why; the status shows it
        #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
        reason: String,
        /// The commit to undo [default: the newest that has changed the bundle]
        #[arg(long, value_name = "SHA", value_parser = parse_commit)]
        commit: Option<String>,
        #[command(flatten)]
        order: OrderFlags,
    },
    /// Defer a bundle's deploys, while its drift is still corrected
    Suspend {
        /// Why; the status shows it
        #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
        reason: String,
        /// How long [default: until resume]
        #[arg(long = "for", value_parser = parse_duration, value_name = "DURATION")]
        length: Option<Duration>,
        #[command(flatten)]
        order: OrderFlags,
    },
    /// End a hold, a suspension and a rollback by hand
    Resume(OrderFlags),
    /// Stop correcting a bundle for a while, to keep a hot fix
    Hold {
        /// Why; the status shows it
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// How long
        #[arg(long = "for", default_value = "1h", value_parser = parse_duration, value_name = "DURATION")]
        length: Duration,
        #[command(flatten)]
        order: OrderFlags,
    },
    /// Correct a bundle now, also where correction is off or held
    Sync {
        /// Also delete objects that have left the bundle
        #[arg(long)]
        prune: bool,
        #[command(flatten)]
        order: OrderFlags,
    },
}

#[derive(Args)]
pub struct OrderFlags {
    /// As `mooring hub status` lists it
    pub bundle: String,
    /// On every cluster that has the bundle, in place of --cluster or --selector
    #[arg(long)]
    pub all: bool,
    /// Only show which clusters would get the order
    #[arg(long)]
    dry_run: bool,
    /// Do not wait for the clusters to answer
    #[arg(long)]
    no_wait: bool,
    /// How long to wait for them. The order stands afterwards
    #[arg(long, default_value = "5m", value_parser = parse_duration, value_name = "DURATION", conflicts_with = "no_wait")]
    timeout: Duration,
}

impl HubFlags {
    pub fn access(&self) -> Access {
        let kubeconfig = self.kubeconfig.clone().or_else(|| variable("KUBECONFIG"));
        Access { kubeconfig, context: self.context.clone(), agent_namespace: None }
    }

    pub fn query(&self, bundle: Option<&str>) -> HubQuery {
        HubQuery {
            bundle: bundle.map(String::from),
            namespace: self.namespace.clone(),
            clusters: self.clusters.clone(),
            selector: self.selector.clone().unwrap_or_default(),
            silent_after: self.silent_after.unwrap_or(HubQuery::default().silent_after),
        }
    }
}

impl OrderCommand {
    pub fn request(&self) -> (&OrderFlags, OrderRequest) {
        let of = |verb, commit: Option<&String>, reason: &str| OrderRequest {
            verb,
            commit: commit.cloned(),
            reason: reason.into(),
            ..OrderRequest::default()
        };
        let (flags, request) = match self {
            Self::Approve { commit, order } => (order, of(Verb::Approve, Some(commit), "")),
            Self::Deploy { reason, commit, order } => (order, of(Verb::Deploy, commit.as_ref(), reason)),
            Self::Retry { commit, order } => (order, of(Verb::Retry, commit.as_ref(), "")),
            Self::Rollback { reason, commit, order } => (order, of(Verb::Rollback, commit.as_ref(), reason)),
            Self::Suspend { reason, length, order } => {
                (order, OrderRequest { length: *length, ..of(Verb::Suspend, None, reason) })
            }
            Self::Resume(order) => (order, of(Verb::Resume, None, "")),
            Self::Hold { reason, length, order } => (
                order,
                OrderRequest { length: Some(*length), ..of(Verb::Hold, None, reason.as_deref().unwrap_or_default()) },
            ),
            Self::Sync { prune, order } => (order, OrderRequest { prune: *prune, ..of(Verb::Sync, None, "") }),
        };
        (flags, OrderRequest { dry_run: flags.dry_run, patience: (!flags.no_wait).then_some(flags.timeout), ..request })
    }
}

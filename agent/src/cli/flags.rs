//! The commands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use crate::inspect::{Access, Bundles, Folder, InspectError, Tools};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args, Subcommand, ValueHint};
use controller_core::cluster::host_list::HostList;
use controller_core::parse_duration;
use jiff::Timestamp;

use super::history::parse_since;
use super::hub::HubFlags;
use super::manager::{ManagerFlags, variable};
use super::terminal::Output;
use super::words::parse_commit;

#[derive(Subcommand)]
pub enum Command {
    /// Tell what a swap with Fleet's agent would change
    ///
    /// It writes nothing, and exits 1 if anything would change.
    Preflight(PreflightFlags),
    /// Show all bundles, or one with its findings and objects
    Status {
        /// Show this bundle in detail
        bundle: Option<String>,
        /// Show it again whenever it changes
        #[arg(short, long)]
        watch: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Compare live objects with the desired ones
    ///
    /// Exits 0 if they are the same, 1 if not, 2 on an error.
    Diff(DiffFlags),
    /// Correct a bundle now, also where correction is off or held
    Sync {
        /// As `mooring status` lists it
        bundle: String,
        /// Only show what would be done
        #[arg(long)]
        dry_run: bool,
        /// Also delete objects that have left the bundle
        #[arg(long)]
        prune: bool,
        /// How long to wait for the agent
        #[arg(long, default_value = "5m", value_parser = parse_duration, value_name = "DURATION")]
        timeout: Duration,
        #[command(flatten)]
        common: Common,
    },
    /// Stop correcting a bundle for a while, to keep a hot fix
    Hold {
        /// As `mooring status` lists it
        bundle: String,
        /// How long
        #[arg(long = "for", default_value = "1h", value_parser = parse_duration, value_name = "DURATION")]
        length: Duration,
        /// Why; the manager shows it
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Go back to an earlier revision, until the next version
    ///
    /// `resume` ends it too. Exits 1 if it fails or is late.
    Rollback {
        /// As `mooring status` lists it
        bundle: String,
        /// As `mooring history` lists it [default: the last other version that ran]
        #[arg(long, value_name = "REVISION")]
        to: Option<u32>,
        /// Why; the manager shows it
        #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
        reason: String,
        /// How long to wait for the agent
        #[arg(long, default_value = "5m", value_parser = parse_duration, value_name = "DURATION")]
        timeout: Duration,
        #[command(flatten)]
        common: Common,
    },
    /// Defer a bundle's deploys, while its drift is still corrected
    Suspend {
        /// As `mooring status` lists it
        bundle: String,
        /// How long [default: until resume]
        #[arg(long = "for", value_parser = parse_duration, value_name = "DURATION")]
        length: Option<Duration>,
        /// Why; the manager shows it
        #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
        reason: String,
        #[command(flatten)]
        common: Common,
    },
    /// Let the one version that waits for approval be deployed
    Approve {
        /// As `mooring status` lists it
        bundle: String,
        /// The commit that you have reviewed. Exits 1 if another version waits
        #[arg(long, value_name = "SHA", value_parser = parse_commit)]
        commit: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Let the one version that waits for its window be deployed now
    Deploy {
        /// As `mooring status` lists it
        bundle: String,
        /// Why; the journal keeps it
        #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
        reason: String,
        #[command(flatten)]
        common: Common,
    },
    /// End a hold, a suspension and a rollback by hand
    Resume(OneBundle),
    /// Wait until a bundle is Synced and Healthy
    ///
    /// Exits 1 if it is rejected, rolled back, Degraded or late.
    Wait {
        /// It need not exist yet
        bundle: String,
        /// Wait for this commit, or one that starts so
        #[arg(long, value_name = "SHA", value_parser = NonEmptyStringValueParser::new())]
        commit: Option<String>,
        /// How long to wait; 0 checks once
        #[arg(long, default_value = "5m", value_parser = parse_duration, value_name = "DURATION")]
        timeout: Duration,
        #[command(flatten)]
        common: Common,
    },
    /// See and steer all clusters, with the manager's kubeconfig
    Hub(HubFlags),
    /// Read the journal of what was done, and who asked for it
    History {
        /// Only this bundle, which may be gone
        bundle: Option<String>,
        /// Only since then: 12h, 7d, 2026-03-02 or an RFC 3339 time; in UTC unless it has an offset
        #[arg(long, value_name = "TIME", value_parser = parse_since)]
        since: Option<Timestamp>,
        #[command(flatten)]
        common: Common,
    },
    /// Show which bundle, commit and release an object came from
    Trace {
        /// As for kubectl, such as deploy/web or deploy web
        #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
        object: Vec<String>,
        /// The object's namespace [default: the context's]
        #[arg(short, long, value_parser = NonEmptyStringValueParser::new())]
        namespace: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// List held uninstalls and retained data, or decide on them
    Removals {
        /// Let this bundle's held uninstalls go ahead, and delete its retained data now
        #[arg(long, value_name = "BUNDLE", conflicts_with = "cancel")]
        confirm: Option<String>,
        /// Keep this bundle's held releases and retained data, until --confirm
        #[arg(long, value_name = "BUNDLE")]
        cancel: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// List objects that have outlived their release
    Orphans {
        /// Only those in this namespace
        #[arg(short, long)]
        namespace: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Check helm, kustomize, both clusters, rights and registration
    Doctor {
        #[command(flatten)]
        tools: ToolFlags,
        #[command(flatten)]
        common: Common,
    },
    /// Save what is wanted and observed of a bundle, masked
    Snapshot {
        /// As `mooring status` lists it
        bundle: String,
        /// Where to write BUNDLE.spec.json and BUNDLE.status.json
        #[arg(long, default_value = ".", value_hint = ValueHint::DirPath)]
        dir: PathBuf,
        #[command(flatten)]
        cluster: ClusterFlags,
    },
    /// Run the detectors on a snapshot, with no cluster
    ///
    /// Exits as diff does.
    Detect {
        /// The snapshot of what is wanted
        #[arg(long, value_name = "FILE")]
        spec: PathBuf,
        /// The snapshot of what was observed
        #[arg(long, value_name = "FILE")]
        status: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Judge the health of objects in a file, with no cluster
    ///
    /// Exits 1 if any is not Healthy.
    Health {
        /// YAML or JSON, as kubectl get prints it; - is standard input
        #[arg(value_hint = ValueHint::FilePath)]
        file: PathBuf,
        /// Rules of your own, as the agent takes them, or a file that holds them
        #[arg(
            long,
            env = "MOORING_HEALTH_RULES",
            hide_env_values = true,
            value_name = "YAML|FILE",
            allow_hyphen_values = true
        )]
        health_rules: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Print the objects that the agent would apply for a folder
    ///
    /// It needs no cluster, and masks Secrets.
    Render {
        /// Manifests, a kustomization or a chart
        #[arg(value_hint = ValueHint::DirPath)]
        dir: PathBuf,
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        tools: ToolFlags,
        #[command(flatten)]
        folder: FolderFlags,
    },
    /// Print a folder as a Content and a BundleDeployment
    ///
    /// They are for kubectl apply on the manager's cluster.
    Pack {
        /// Manifests, a kustomization or a chart
        #[arg(value_hint = ValueHint::DirPath)]
        dir: PathBuf,
        /// Where a cluster's BundleDeployments are; repeat it for several [default: kubectl's namespace]
        #[arg(long, value_name = "NAMESPACE", value_delimiter = ',')]
        cluster_namespace: Vec<String>,
        /// The commit to record, for status, trace and wait
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
        #[command(flatten)]
        output: Output,
        #[command(flatten)]
        folder: FolderFlags,
    },
    /// Print the CRDs
    Crds {
        /// Write one YAML file for each into this folder
        #[arg(long, value_hint = ValueHint::DirPath, conflicts_with = "format")]
        dir: Option<PathBuf>,
        #[command(flatten)]
        output: Output,
    },
    /// Print a shell's completion script
    Completion {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("of_folder").args(["recursive", "name", "target", "set", "values_files"]).multiple(true).requires("dir").conflicts_with("bundle")))]
#[command(group(ArgGroup::new("of_next").args(["upstream_kubeconfig", "cluster_namespace"]).multiple(true).requires("next")))]
pub struct DiffFlags {
    /// Only this bundle
    #[arg(conflicts_with = "dir")]
    pub bundle: Option<String>,
    /// Print the comparePatches that would accept the differences
    #[arg(long, conflicts_with = "dir")]
    pub suggest_ignore: bool,
    /// Show what the version that is suspended, awaits approval or is staged would change
    #[arg(long, requires = "bundle", conflicts_with_all = ["dir", "suggest_ignore"])]
    pub next: bool,
    /// Show what deploying this folder would change
    #[arg(long, value_hint = ValueHint::DirPath)]
    pub dir: Option<PathBuf>,
    #[command(flatten)]
    pub tools: ToolFlags,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub manager: ManagerFlags,
    #[command(flatten)]
    pub folder: FolderFlags,
}

#[derive(Args)]
pub struct OneBundle {
    /// As `mooring status` lists it
    pub bundle: String,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Common {
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub cluster: ClusterFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// Access to the managed cluster [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Where the agent runs [default: wherever it is found]
    #[arg(long, value_name = "NAMESPACE")]
    agent_namespace: Option<String>,
}

#[derive(Args)]
pub struct ToolFlags {
    #[arg(long, help = "The helm program [default: $MOORING_HELM, else from PATH]", value_name = "FILE")]
    helm: Option<PathBuf>,
    #[arg(long, help = "The kustomize program [default: $MOORING_KUSTOMIZE, else from PATH]", value_name = "FILE")]
    kustomize: Option<PathBuf>,
    /// The private hosts that the agent allows to tenants
    #[arg(long, env = "MOORING_TENANT_HOSTS", value_name = "A,B")]
    tenant_hosts: Option<HostList>,
}

#[derive(Args)]
#[command(next_help_heading = "Folder")]
pub struct FolderFlags {
    /// Take every bundle in and below the folder, as Fleet finds and names them
    #[arg(short = 'R', long)]
    recursive: bool,
    /// The bundle's name [default: from fleet.yaml, else the folder's]. With --recursive, the GitRepo's
    #[arg(long)]
    name: Option<String>,
    /// Apply this one of fleet.yaml's targetCustomizations
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// Set Helm values, as helm --set does
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Merge a file of Helm values
    #[arg(short = 'f', long = "values", value_name = "FILE")]
    values_files: Vec<PathBuf>,
}

impl ClusterFlags {
    pub fn access(self) -> Access {
        let Self { kubeconfig, context, agent_namespace } = self;
        Access { kubeconfig: kubeconfig.or_else(|| variable("KUBECONFIG")), context, agent_namespace }
    }
}

impl ToolFlags {
    pub fn tools(self) -> Tools {
        Tools {
            helm: self.helm.or_else(|| variable("MOORING_HELM")),
            kustomize: self.kustomize.or_else(|| variable("MOORING_KUSTOMIZE")),
            tenant_hosts: self.tenant_hosts.unwrap_or_default(),
        }
    }
}

impl FolderFlags {
    pub async fn read(self, dir: PathBuf) -> Result<Bundles, InspectError> {
        let folder =
            Folder { dir, name: self.name, target: self.target, set: self.set, values_files: self.values_files };
        let bundles = if self.recursive { folder.bundles().await } else { folder.bundle().await }?;
        super::terminal::warn(&bundles.warnings);
        Ok(bundles)
    }
}

#[derive(Args)]
pub struct PreflightFlags {
    /// The other way: name the bundles that need Mooring, and the data that it retains
    #[arg(long)]
    pub back: bool,
    #[command(flatten)]
    pub tools: ToolFlags,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub manager: ManagerFlags,
}

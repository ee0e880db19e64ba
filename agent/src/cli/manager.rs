//! The flags of the commands that read this cluster's bundles from the manager.

use std::path::PathBuf;

use crate::inspect::ManagerAccess;
use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Manager")]
pub struct ManagerFlags {
    /// Access to the manager [default: the agent's credential]
    #[arg(long, value_name = "FILE")]
    upstream_kubeconfig: Option<PathBuf>,
    /// Where this cluster's bundles are on the manager [default: as registered, else that kubeconfig's namespace]
    #[arg(long, value_name = "NAMESPACE")]
    cluster_namespace: Option<String>,
}

impl ManagerFlags {
    pub fn access(self) -> ManagerAccess {
        let kubeconfig = self.upstream_kubeconfig.or_else(|| variable("MOORING_UPSTREAM_KUBECONFIG"));
        ManagerAccess { kubeconfig, cluster_namespace: self.cluster_namespace }
    }
}

pub fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

//! The manager's cluster and a managed one.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::{env, fs, panic, thread};

use super::kind::{BUNDLE_DEPLOYMENT, CLUSTER, CLUSTER_REGISTRATION, CONTENT};
use super::{ControlPlane, Node};
use crate::host::{run, workspace};
use crate::tools::{self, Tool};
use crate::wait::eventually;

pub struct World {
    /// The stand-in for a kubelet.
    pub node: Option<Node>,
    /// It has Fleet's CRDs, and no controllers: the rig plays the manager.
    pub upstream: ControlPlane,
    pub downstream: ControlPlane,
}

impl World {
    /// The world that most tests share. They must leave its API servers and its cluster-wide behaviour alone.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<World>> = LazyLock::new(World::start);
        Arc::clone(&SHARED)
    }

    /// New clusters, at a cost of some seconds.
    pub fn start() -> Arc<Self> {
        Self::start_with(&[])
    }

    /// New clusters, with extra flags for the downstream API server.
    pub fn start_with(flags: &[&str]) -> Arc<Self> {
        Self::around(|| {
            let downstream = ControlPlane::start("downstream", flags).with_controllers();
            (Some(Node::start((*downstream).clone())), downstream)
        })
    }

    /// New clusters for a [`Machine`](crate::machine::Machine) to join.
    pub fn without_node() -> Arc<Self> {
        let flags = [
            "--service-cluster-ip-range=10.96.0.0/24",
            "--kubelet-preferred-address-types=Hostname",
            "--kubelet-client-certificate=server.crt",
            "--kubelet-client-key=server.key",
        ];
        Self::around(|| (None, ControlPlane::start("downstream", &flags).with_scheduler()))
    }

    fn around(start_downstream: impl FnOnce() -> (Option<Node>, ControlPlane)) -> Arc<Self> {
        tools::bin();
        thread::scope(|scope| {
            let upstream = scope.spawn(start_upstream);
            let (node, downstream) = start_downstream();
            let upstream = upstream.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
            Arc::new(Self { node, upstream, downstream })
        })
    }
}

fn start_upstream() -> ControlPlane {
    let upstream = ControlPlane::start("upstream", &[]);
    let mut apply = upstream.command(Tool::Kubectl);
    apply.args(["create", "--validate=false"]);
    for file in upstream_crds() {
        apply.arg("--filename").arg(file);
    }
    run(&mut apply).success();
    for kind in [BUNDLE_DEPLOYMENT, CLUSTER, CLUSTER_REGISTRATION, CONTENT] {
        eventually(&format!("{} is served", kind.1), || upstream.try_list(kind, "", "").is_ok());
    }
    upstream
}

/// The files in `MOORING_CRDS`, or else in `crds/`, less the one that the agent installs itself.
fn upstream_crds() -> Vec<PathBuf> {
    let folder = env::var_os("MOORING_CRDS").filter(|path| !path.is_empty());
    let folder = workspace().join(folder.unwrap_or_else(|| "crds".into()));
    let entries = fs::read_dir(&folder).unwrap_or_else(|error| panic!("cannot read {}: {error}", folder.display()));
    let files: Vec<_> = (entries.flatten().map(|entry| entry.path()))
        .filter(|path| path.extension().is_some_and(|end| end == "yaml") && !path.ends_with("driftmonitors.yaml"))
        .collect();
    assert!(!files.is_empty(), "{} holds no CRDs: run `make crds`", folder.display());
    files
}

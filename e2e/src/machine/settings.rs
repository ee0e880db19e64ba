//! The files in the node's `/etc/node`, which differ from run to run.

use std::fs;

use serde_json::{Value, json};

use super::{API_ADDRESS, Forward};
use crate::cluster::ControlPlane;

/// Each with its address in the guest's network.
pub fn addressed(forwards: &[Forward]) -> impl Iterator<Item = (String, &Forward)> {
    forwards.iter().zip(1..).map(|(forward, number)| (format!("10.96.2.{number}"), forward))
}

/// As a tar file.
pub fn archive(cluster: &ControlPlane, kubelet_port: u16, forwards: &[Forward]) -> Vec<u8> {
    let admin = fs::read_to_string(cluster.kubeconfig()).expect("the kubeconfig is read");
    let hosts: Vec<_> = addressed(forwards).map(|(address, forward)| format!("{address} {}\n", forward.name)).collect();
    let addresses = json!({"type": "host-local", "subnet": "10.96.1.0/24", "routes": [{"dst": "0.0.0.0/0"}], "dataDir": "/run/cni"});
    let files = [
        ("kubeconfig", admin.replace(&cluster.server(), &format!("https://{API_ADDRESS}"))),
        ("ca.crt", cluster.ca().into()),
        ("hosts", hosts.concat()),
        ("kubelet.json", kubelet(kubelet_port).to_string()),
        ("containerd.toml", include_str!("../../guest/containerd.toml").into()),
        ("cni/pods.conf", json!({"cniVersion": "0.4.0", "name": "pods", "type": "ptp", "ipam": addresses}).to_string()),
    ];
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        archive.append_data(&mut header, format!("etc/node/{name}"), text.as_bytes()).expect("memory is writable");
    }
    archive.into_inner().expect("memory is writable")
}

fn kubelet(port: u16) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "port": port,
        "cgroupDriver": "cgroupfs",
        "makeIPTablesUtilChains": false,
        "clusterDNS": ["10.96.0.10"],
        "clusterDomain": "cluster.local",
        "authentication": {
            "anonymous": {"enabled": false}, "webhook": {"enabled": false}, "x509": {"clientCAFile": "/etc/node/ca.crt"},
        },
        "authorization": {"mode": "AlwaysAllow"},
        // How soon a Pod that fills its volume is evicted.
        "volumeStatsAggPeriod": "10s",
    })
}

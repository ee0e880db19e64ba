//! The version of each program, and where it is published.

const KUBERNETES: &str = "1.34.3";
/// The oldest that builds the pinned Helm.
pub const GO: &str = "1.26";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubelet,
    Kubectl,
    Helm,
    Kustomize,
    Prometheus,
    Promtool,
    /// The OCI registry of the Distribution project.
    Registry,
}

/// One program of an official release.
#[derive(Clone, Debug)]
pub struct Download {
    pub url: String,
    /// A bare SHA-256, or lines as `sha256sum` prints them.
    pub checksum_url: String,
    /// The program's path in the `.tar.gz`. `None` if the download is the program itself.
    pub member: Option<String>,
}

/// A program in Debian, whose version matters so little that the system's will do.
pub struct Debian {
    pub program: &'static str,
    /// One of these holds it.
    pub packages: &'static [&'static str],
}

pub struct GoModule {
    pub path: &'static str,
    pub version: &'static str,
    pub package: &'static str,
    /// Where the program's own build puts the version that it reports.
    pub version_variable: &'static str,
    pub arch: String,
}

impl Tool {
    /// What every world needs. The others are fetched when a test first asks for them.
    pub const ESSENTIAL: [Self; 6] =
        [Self::Etcd, Self::ApiServer, Self::ControllerManager, Self::Kubectl, Self::Helm, Self::Kustomize];

    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Kubelet => "kubelet",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::Kustomize => "kustomize",
            Self::Prometheus => "prometheus",
            Self::Promtool => "promtool",
            Self::Registry => "registry",
        }
    }

    pub fn version(self) -> &'static str {
        match self {
            Self::Etcd => "3.4.16",
            Self::ApiServer | Self::ControllerManager | Self::Scheduler | Self::Kubelet | Self::Kubectl => KUBERNETES,
            Self::Helm => "4.2.4",
            Self::Kustomize => "5.8.1",
            Self::Prometheus | Self::Promtool => "2.42.0",
            Self::Registry => "2.8.3",
        }
    }

    pub(super) fn conda_package(self) -> Option<&'static str> {
        match self {
            Self::Etcd | Self::Kustomize => Some(self.name()),
            Self::ApiServer | Self::ControllerManager | Self::Scheduler => Some("kubernetes-server"),
            Self::Kubelet => Some("kubernetes-node"),
            Self::Kubectl => Some("kubernetes-client"),
            // Its Helm is older than the pin, and it lacks promtool.
            Self::Helm | Self::Prometheus | Self::Promtool | Self::Registry => None,
        }
    }

    pub(super) fn debian(self) -> Option<Debian> {
        match self {
            Self::Prometheus => Some(Debian { program: "prometheus", packages: &["prometheus"] }),
            // Newer releases give it a package of its own.
            Self::Promtool => Some(Debian { program: "promtool", packages: &["promtool", "prometheus"] }),
            Self::Registry => Some(Debian { program: "docker-registry", packages: &["docker-registry"] }),
            _ => None,
        }
    }

    pub(super) fn go_module(self, arch: &str) -> Option<GoModule> {
        (self == Self::Helm).then(|| GoModule {
            path: "helm.sh/helm/v4",
            version: self.version(),
            package: "./cmd/helm",
            version_variable: "helm.sh/helm/v4/internal/version.version",
            arch: arch.into(),
        })
    }

    /// `arch` is `amd64` or `arm64`.
    pub(super) fn download(self, arch: &str) -> Download {
        let (name, version) = (self.name(), self.version());
        let github = |repository: &str, tag: &str| format!("https://github.com/{repository}/releases/download/{tag}");
        let beside =
            |url: String, suffix: &str, member| Download { checksum_url: format!("{url}{suffix}"), url, member };
        let listed = |folder: String, stem: &str, list: &str, member| Download {
            url: format!("{folder}/{stem}.tar.gz"),
            checksum_url: format!("{folder}/{list}"),
            member: Some(member),
        };
        match self {
            Self::ApiServer | Self::ControllerManager | Self::Scheduler | Self::Kubelet | Self::Kubectl => {
                beside(format!("https://dl.k8s.io/release/v{version}/bin/linux/{arch}/{name}"), ".sha256", None)
            }
            Self::Helm => {
                let url = format!("https://get.helm.sh/helm-v{version}-linux-{arch}.tar.gz");
                beside(url, ".sha256sum", Some(format!("linux-{arch}/helm")))
            }
            Self::Registry => {
                let folder = github("distribution/distribution", &format!("v{version}"));
                beside(format!("{folder}/registry_{version}_linux_{arch}.tar.gz"), ".sha256", Some(name.into()))
            }
            Self::Etcd => {
                let stem = format!("etcd-v{version}-linux-{arch}");
                listed(github("etcd-io/etcd", &format!("v{version}")), &stem, "SHA256SUMS", format!("{stem}/etcd"))
            }
            Self::Kustomize => {
                let folder = github("kubernetes-sigs/kustomize", &format!("kustomize%2Fv{version}"));
                listed(folder, &format!("kustomize_v{version}_linux_{arch}"), "checksums.txt", name.into())
            }
            Self::Prometheus | Self::Promtool => {
                let stem = format!("prometheus-{version}.linux-{arch}");
                let folder = github("prometheus/prometheus", &format!("v{version}"));
                listed(folder, &stem, "sha256sums.txt", format!("{stem}/{name}"))
            }
        }
    }
}

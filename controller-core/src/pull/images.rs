//! The images in a version's objects, each with what its Pods would pull it by.

use serde_json::{Map, Value, json};

use crate::api::marks;
use crate::api::object::{Object, group_of};
use crate::bundle::post_render;

/// Istio's charts name this in place of an image, and its webhook fills one in.
const PLACEHOLDER: &str = "auto";
/// The fields of a Pod's spec that say where it runs and how it pulls.
const KEPT_FIELDS: [&str; 5] = ["nodeName", "nodeSelector", "affinity", "tolerations", "securityContext"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
pub enum PullPolicy {
    Always,
    IfNotPresent,
    Never,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub name: String,
    pub policy: PullPolicy,
}

/// One object that needs images.
#[derive(Debug, Default)]
pub struct Workload {
    pub namespace: String,
    pub images: Vec<Image>,
    /// Empty for the namespace's default.
    pub service_account: String,
    pub pull_secrets: Vec<String>,
    /// The [`KEPT_FIELDS`] of its Pods.
    pub spec: Value,
    /// Those of its first container.
    pub resources: Value,
    pub is_daemon_set: bool,
}

/// All that pulling needs of a version, so that its objects can be dropped. It holds credentials.
#[derive(Default)]
pub struct Demand {
    pub workloads: Vec<Workload>,
    /// The pull secrets that the version itself brings, which the cluster has in an older form or not at all.
    pub secrets: Vec<Value>,
}

impl Demand {
    /// `copies` are the version's `downstreamResources`, and `namespace` is its release's.
    pub fn of(objects: &[Value], copies: &[Value], namespace: &str, runs_tests: bool) -> Self {
        let home = |object: &Value| Some(object.namespace()).filter(|own| !own.is_empty()).unwrap_or(namespace).into();
        let find = |kind: &str, within: &String, name: &str| {
            let is_it = |each: &&Value| each.api_version() == "v1" && each.kind() == kind && each.name() == name;
            let copy = || copies.iter().find(is_it).filter(|_| within == namespace);
            objects.iter().filter(is_it).find(|each| home(each) == *within).or_else(copy)
        };
        let mut demand = Self::default();
        for object in objects.iter().filter(|object| will_run(object, runs_tests)) {
            let mut workload = Workload { namespace: home(object), ..Workload::of(object) };
            if workload.images.is_empty() {
                continue;
            }
            let account = Some(&*workload.service_account).filter(|name| !name.is_empty()).unwrap_or("default");
            if workload.pull_secrets.is_empty() {
                let account = find("ServiceAccount", &workload.namespace, account);
                workload.pull_secrets = account.map(pull_secrets).unwrap_or_default();
            }
            for secret in workload.pull_secrets.iter().filter_map(|name| find("Secret", &workload.namespace, name)) {
                let secret = json!({
                    "metadata": {"namespace": workload.namespace, "name": secret.name()},
                    "type": secret["type"], "data": secret["data"], "stringData": secret["stringData"],
                });
                if !demand.secrets.contains(&secret) {
                    demand.secrets.push(secret);
                }
            }
            demand.workloads.push(workload);
        }
        demand
    }
}

impl Workload {
    fn of(object: &Value) -> Self {
        let pod = pod_spec(object);
        let containers =
            pod.into_iter().flat_map(|pod| pod.items("/initContainers").iter().chain(pod.items("/containers")));
        let mut images: Vec<Image> = containers.map(Image::of_container).chain(annotated_images(object)).collect();
        images.retain(|image| !image.name.is_empty() && image.name != PLACEHOLDER);
        // Many operators give their resources these fields of a Pod.
        let spec = pod.unwrap_or(&object["spec"]);
        let kept = KEPT_FIELDS.into_iter().filter_map(|field| Some((field.to_owned(), spec.get(field)?.clone())));
        let accounts = ["/serviceAccountName", "/serviceAccount"].map(|field| spec.text(field));
        Self {
            namespace: String::new(),
            images,
            service_account: accounts.into_iter().find(|name| !name.is_empty()).unwrap_or_default().into(),
            pull_secrets: pull_secrets(spec),
            spec: kept.collect::<Map<_, _>>().into(),
            resources: spec["containers"][0]["resources"].clone(),
            is_daemon_set: object.kind() == "DaemonSet",
        }
    }
}

impl Image {
    /// The policy has the API server's default.
    fn of_container(container: &Value) -> Self {
        let name = container.text("/image").trim();
        let (tagged, digest) = name.split_once('@').unwrap_or((name, ""));
        let tag = tagged.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
        let policy = match container.text("/imagePullPolicy") {
            "Always" => PullPolicy::Always,
            "Never" => PullPolicy::Never,
            "" if tag.map_or(digest.is_empty(), |tag| tag == "latest") => PullPolicy::Always,
            _ => PullPolicy::IfNotPresent,
        };
        Self { name: name.into(), policy }
    }
}

/// A list in any usual form: with commas, on lines, or as YAML.
fn annotated_images(object: &Value) -> impl Iterator<Item = Image> {
    let words = object.annotation(marks::IMAGES).split(|each: char| each.is_whitespace() || ",\"'".contains(each));
    let names = words.map(|word| word.trim_matches(['[', ']'])).filter(|word| *word != "-");
    names.map(|name| Image { name: name.into(), policy: PullPolicy::IfNotPresent })
}

fn pod_spec(object: &Value) -> Option<&Value> {
    object.pointer(match (group_of(object.api_version()), object.kind()) {
        ("", "Pod") => "/spec",
        ("batch", "CronJob") => "/spec/jobTemplate/spec/template/spec",
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("", "ReplicationController")
        | ("batch", "Job")
        | ("argoproj.io", "Rollout") => "/spec/template/spec",
        _ => return None,
    })
}

/// Of a Pod's spec or a service account.
fn pull_secrets(holder: &Value) -> Vec<String> {
    let names = holder.items("/imagePullSecrets").iter().map(|each| each.as_str().unwrap_or(each.text("/name")));
    names.filter(|name| !name.is_empty()).map(Into::into).collect()
}

/// Many charts have a test with an image that the site cannot reach, and that must hold nothing if it never runs.
fn will_run(object: &Value, runs_tests: bool) -> bool {
    let deploys = ["install", "upgrade", "rollback"].into_iter().flat_map(post_render::hook_events);
    let tests = ["test", "test-success"].into_iter().filter(|_| runs_tests).map(String::from);
    !post_render::is_hook(object) || deploys.chain(tests).any(|event| post_render::runs_on(object, &event))
}

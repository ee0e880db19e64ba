//! The labels and annotations by which Fleet, Helm and Mooring recognise things.

pub const BUNDLE_ID: &str = "fleet.cattle.io/bundle-id";
pub const AGENT_NAMESPACE: &str = "fleet.cattle.io/agent-namespace";
pub const SERVICE_ACCOUNT: &str = "fleet.cattle.io/service-account";
pub const KEEP_RESOURCES: &str = "fleet.cattle.io/keep-resources";
pub const COMMIT: &str = "fleet.cattle.io/commit";
pub const BUNDLE_NAME: &str = "fleet.cattle.io/bundle-name";
pub const BUNDLE_NAMESPACE: &str = "fleet.cattle.io/bundle-namespace";
/// The Content that the manager is rolling out, also on clusters whose turn has not come.
pub const CONTENT_NAME: &str = "fleet.cattle.io/content-name";
/// `true` on what Fleet's manager has made.
pub const MANAGED: &str = "fleet.cattle.io/managed";
/// On a copy of one of `downstreamResources`.
pub const COPIED_FOR: &str = "fleet.cattle.io/bundledeployment";

pub const SET_ID: &str = "objectset.rio.cattle.io/id";
pub const SET_HASH: &str = "objectset.rio.cattle.io/hash";

pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
pub const HOOK: &str = "helm.sh/hook";

/// The API group of webhook configurations and admission policies.
pub const ADMISSION_GROUP: &str = "admissionregistration.k8s.io";

/// The chart annotation that holds a [`super::revision::Stamp`].
pub const STAMP: &str = "mooring.dev/stamp";
/// The namespace of the agent that made the object and may remove it. Absent under `keepResources`.
pub const AGENT: &str = "mooring.dev/agent";
/// On a namespace that the agent created: the name of the release that it was created for.
pub const CREATED_FOR: &str = "mooring.dev/created-for";
/// On an object: `true` lets a deploy delete it and make it anew when an immutable field changes.
pub const RECREATE: &str = "mooring.dev/recreate";
/// A `PromQL` expression that must give no series while a revision is verified.
pub const CHECK: &str = "mooring.dev/check";
/// On an object: images that an operator will run for it, to be pulled ahead.
pub const IMAGES: &str = "mooring.dev/images";
/// The label of a Pod or a Secret that serves only to pull an image: the namespace of the agent that made it.
pub const PULLED_BY: &str = "mooring.dev/pulled-by";
/// Their annotation: the bundle that needs the image.
pub const PULLED_FOR: &str = "mooring.dev/pulled-for";
/// How their names begin.
pub const PULL_PREFIX: &str = "mooring-pull-";
/// On a node upgrade's Plan: the version that the agent has raised it to.
pub const RAISED_TO: &str = "mooring.dev/raised-to";
pub const STRICT: &str = "mooring.dev/strict";
pub const IGNORE: &str = "mooring.dev/ignore";
pub const IGNORE_PATHS: &str = "mooring.dev/ignore-paths";
pub const IGNORE_MANAGERS: &str = "mooring.dev/ignore-managers";

/// The field manager of the `helm` program, under which Mooring writes a release's objects too.
pub const HELM_MANAGER: &str = "helm";
/// The field manager of Fleet's agent.
pub const FLEET_MANAGER: &str = "fleetagent";
/// The field manager of a patch that undoes drift.
pub const CORRECTION_MANAGER: &str = "mooring-correction";
/// The field manager of Mooring's own records.
pub const OWN_MANAGER: &str = "mooring";

/// Whether a BundleDeployment's labels are those of Fleet's manager. Nothing else rolls a version out by partitions.
pub fn is_of_manager<'a>(label: impl Fn(&'static str) -> &'a str) -> bool {
    label(MANAGED) == "true" || !label(CONTENT_NAME).is_empty()
}

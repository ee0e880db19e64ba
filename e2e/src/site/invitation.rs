//! The manager's side of a registration.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::manager::{FLEET_NAMESPACE, binding};
use super::{Site, unique};
use crate::kind::{CLUSTER_REGISTRATION, ROLE, SECRET};
use crate::objects::{namespace, object, secret};

const ACCOUNT: &str = "invited";

/// A registration token. Its name is also that of the namespace in which it is answered.
pub struct Invitation<'a> {
    site: &'a Site,
    name: String,
    pub token: String,
    pub url: String,
    pub ca: String,
}

impl<'a> Invitation<'a> {
    pub fn new(site: &'a Site) -> Self {
        let (upstream, name) = (site.upstream(), unique("token"));
        upstream.create("", &namespace(&name));
        let token = upstream.token_for(&name, ACCOUNT);
        let invitation = Self { site, name, token, url: site.link.server(), ca: upstream.ca().into() };
        let access = json!({"namespace": FLEET_NAMESPACE, "group": "fleet.cattle.io", "resource": "clusterregistrations", "verb": "create"});
        invitation.allow(FLEET_NAMESPACE, &access);
        upstream.wait_allowed(&invitation.token, &access, true);
        invitation
    }

    /// The chart's values, which are also the keys of the bootstrap Secret.
    pub fn entries(&self) -> [(&str, &str); 6] {
        [
            ("apiServerURL", &self.url),
            ("apiServerCA", &self.ca),
            ("token", &self.token),
            ("tokenName", &self.name),
            ("clusterNamespace", FLEET_NAMESPACE),
            ("systemRegistrationNamespace", &self.name),
        ]
    }

    pub fn write_bootstrap(&self) {
        self.site.downstream().apply(
            "manager",
            &self.site.namespace,
            &secret("fleet-agent-bootstrap", &self.entries()),
        );
    }

    pub fn requests(&self) -> Vec<Value> {
        let label = format!("fleet.cattle.io/registration-token={}", self.name);
        self.site.upstream().list(CLUSTER_REGISTRATION, FLEET_NAMESPACE, &label)
    }

    /// Answers the agent's request with the site's credential, waits until the agent has it, and gives the request.
    #[track_caller]
    pub fn grant(&self) -> Value {
        let site = self.site;
        let request = site.eventually("the agent asks to register", || self.requests().pop());
        let text = |key: &str| request["spec"][key].as_str().expect("the request names its client");
        let name = format!("c-{:.61}", hex::encode(Sha256::digest([text("clientID"), text("clientRandom")].concat())));
        let entries = [
            ("token", &*site.upstream_token),
            ("deploymentNamespace", &site.cluster_namespace),
            ("clusterName", &site.cluster),
            ("clusterNamespace", FLEET_NAMESPACE),
        ];
        site.upstream().create(&self.name, &secret(&name, &entries));
        self.allow(&self.name, &json!({"group": "", "resource": "secrets", "verb": "get"}));
        site.eventually("the bootstrap Secret is deleted", || {
            site.downstream().get(SECRET, &site.namespace, "fleet-agent-bootstrap").is_none()
        });
        request
    }

    fn allow(&self, scope: &str, access: &Value) {
        let rule =
            json!({"apiGroups": [access["group"]], "resources": [access["resource"]], "verbs": [access["verb"]]});
        self.site.upstream().create(scope, &object(ROLE, &self.name, json!({"rules": [rule]})));
        self.site.upstream().create(scope, &binding(&self.name, ROLE, &self.name, &self.name, ACCOUNT));
    }
}

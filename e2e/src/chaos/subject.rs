//! One bundle of a chaos run, and what must hold for it.

use serde_json::{Value, json};

use crate::cluster::kind::{CONFIG_MAP, DEPLOYMENT, NAMESPACE, SECRET, SERVICE};
use crate::cluster::{EDITOR, Kind, Request, takes_seconds};
use crate::objects::{IMAGE, config_map, deployment, hook, secret, service};
use crate::site::{Bundle, Site};

/// The objects that every version has, with their plurals.
const LASTING: [(Kind, &str, &str); 4] = [
    (CONFIG_MAP, "configmaps", "settings"),
    (SECRET, "secrets", "password"),
    (DEPLOYMENT, "deployments", "web"),
    (SERVICE, "services", "web"),
];

pub struct Subject<'a> {
    pub bundle: Bundle<'a>,
    place: usize,
    version: u32,
    /// Those that must stay, once they are known.
    uids: Vec<(Kind<'static>, &'static str, Value)>,
}

impl<'a> Subject<'a> {
    pub fn add(site: &'a Site, place: usize) -> Self {
        let mut subject = Self { bundle: site.bundle("chaos"), place, version: 0, uids: Vec::new() };
        subject.upgrade();
        subject
    }

    pub fn upgrade(&mut self) {
        self.version += 1;
        let mut objects = vec![
            config_map("settings", &self.version.to_string()),
            secret("password", &[("password", "for the chaos run")]),
            deployment("web", IMAGE),
            service("web"),
            config_map(&format!("only-in-{}", self.version), ""),
        ];
        if self.place.is_multiple_of(4) {
            // Keeps Helm at work, so that faults find it there.
            objects.push(hook("migrate", "post-install,pre-upgrade,pre-delete", &takes_seconds(1)));
        }
        if self.place.is_multiple_of(2) { self.bundle.chart(objects) } else { self.bundle.manifests(objects) }
            .correct_drift()
            .apply();
    }

    pub fn note_uids(&mut self) {
        self.uids = LASTING.map(|(kind, _, name)| (kind, name, self.bundle.uid(kind, name))).into();
    }

    /// The object may not be installed yet.
    pub fn edit(&self, kind: Kind, name: &str, patch: &Value) {
        let edited = self.bundle.site.downstream().try_patch_as(EDITOR, kind, &self.bundle.namespace, name, patch);
        assert!(edited.as_ref().err().is_none_or(|error| error.code() == Some(404)), "{edited:?}");
    }

    pub fn delete_service(&mut self) {
        self.uids.retain(|(kind, ..)| *kind != SERVICE);
        let deleted = self.bundle.site.downstream().try_delete(SERVICE, &self.bundle.namespace, "web");
        assert!(deleted.as_ref().err().is_none_or(|error| error.code() == Some(404)), "{deleted:?}");
    }

    /// What the agent has done that it must never do to a wanted bundle.
    pub fn losses(&self, requests: &[Request]) -> Vec<String> {
        let Bundle { name: bundle, namespace, .. } = &self.bundle;
        let is_wanted = |request: &Request| {
            request.namespace == *namespace
                && (request.resource == "namespaces"
                    || LASTING.iter().any(|(_, plural, name)| request.resource == *plural && request.name == *name))
        };
        let deleted = (requests.iter())
            .filter(|request| {
                request.verb == "delete" && request.is_write() && request.code < 300 && is_wanted(request)
            })
            .map(|request| format!("{bundle}: the agent deleted {}", request.uri));
        let replaced = (self.uids.iter())
            .filter(|(kind, name, uid)| self.bundle.get(*kind, name).is_none_or(|live| live["metadata"]["uid"] != *uid))
            .map(|(kind, name, _)| format!("{bundle}: {} {name} was lost or recreated", kind.1));
        deleted.chain(replaced).collect()
    }

    /// Why a wanted bundle is not as it should be in the end.
    pub fn unconverged(&self) -> Option<&'static str> {
        let bundle = &self.bundle;
        let field = |kind, name, pointer| bundle.get(kind, name).and_then(|live| live.pointer(pointer).cloned());
        let records = bundle.records();
        let checks = [
            (bundle.is_ready(&bundle.status()), "its status is not ready"),
            (records.last().is_some_and(|last| last.status == "deployed"), "its last revision is not deployed"),
            (!records.iter().any(|record| record.status.starts_with("pending")), "a revision is pending"),
            (LASTING.iter().all(|(kind, _, name)| bundle.get(*kind, name).is_some()), "an object is missing"),
            (
                field(CONFIG_MAP, "settings", "/data/value") == Some(json!(self.version.to_string())),
                "its value is wrong",
            ),
            (field(DEPLOYMENT, "web", "/spec/replicas") == Some(json!(1)), "its replicas are wrong"),
            (self.versioned_objects() == [format!("only-in-{}", self.version)], "it has another version's objects"),
        ];
        checks.into_iter().find(|(holds, _)| !holds).map(|(_, why)| why)
    }

    /// Why a removed bundle is not as it should be in the end.
    pub fn unremoved(&self) -> Option<&'static str> {
        let bundle = &self.bundle;
        let emptied = LASTING.iter().all(|(kind, _, name)| bundle.get(*kind, name).is_none());
        let checks = [
            (bundle.records().is_empty(), "it was removed, but has Helm records"),
            (emptied && self.versioned_objects().is_empty(), "it was removed, but has objects"),
            (bundle.monitor().is_none(), "it was removed, but has a DriftMonitor"),
            (self.uids.is_empty() || bundle.get(NAMESPACE, &bundle.namespace).is_some(), "its namespace was deleted"),
        ];
        checks.into_iter().find(|(holds, _)| !holds).map(|(_, why)| why)
    }

    fn versioned_objects(&self) -> Vec<String> {
        (self.bundle.site.downstream().list(CONFIG_MAP, &self.bundle.namespace, "").iter())
            .filter_map(|live| live["metadata"]["name"].as_str().filter(|name| name.starts_with("only-in-")))
            .map(str::to_owned)
            .collect()
    }
}

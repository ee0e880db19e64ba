//! A cluster that is just a list of objects, and a plan in words.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::error::ApiError;
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::ledger::{Ledger, ObjectEntry, Provenance, RevisionEntry};
use crate::api::marks;
use crate::api::object::Object;
use crate::api::retained::Retained;
use crate::api::revision::{Origin, Phase, Revision};
use crate::bundle::redact::Redactor;
use crate::change::Change;
use crate::change::deletion::{DeleteReason, DeleteScope, NewOwner, RetentionTerms};
use crate::change::facts::{DataHolders, DryRunResult, Fact, Facts, Found, Halt, Question};
use crate::change::steps::{ChangePlan, Listing, Step};
use crate::change::transition::{Action, Declared, Transition};
use crate::plan::desired;

pub fn shop() -> ReleaseKey {
    ReleaseKey::new("home", "shop")
}

/// Each name stands for one object. `name!` is the same object, declared differently.
pub fn object(word: &str) -> Value {
    let name = word.trim_end_matches('!');
    let (api_version, kind, namespace) = match name {
        "web" => ("apps/v1", "Deployment", "home"),
        "set" => ("apps/v1", "StatefulSet", "home"),
        "job" | "migrate" => ("batch/v1", "Job", "home"),
        "claim" => ("v1", "PersistentVolumeClaim", "home"),
        "inner" => ("v1", "PersistentVolumeClaim", "space"),
        "space" | "home" => ("v1", "Namespace", ""),
        "db" => ("example.com/v1", "Database", "home"),
        "crd" => ("apiextensions.k8s.io/v1", "CustomResourceDefinition", ""),
        "webhook" => ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", ""),
        _ => ("v1", "ConfigMap", "home"),
    };
    let metadata = json!({"name": name, "namespace": namespace, "annotations": {marks::SET_ID: "shop"}});
    let mut object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": {"new": word != name}});
    match name {
        "migrate" => object.set_annotation(marks::HOOK, "pre-upgrade"),
        "webhook" => object["webhooks"] = json!([{"name": "webhook"}]),
        "crd" => object["spec"] = json!({"group": "example.com", "names": {"kind": "Database"}, "new": word != name}),
        _ => {}
    }
    object
}

pub fn key(name: &str) -> ObjectKey {
    ObjectKey::of(&object(name))
}

pub fn declared(words: &str) -> Vec<Declared> {
    words.split_whitespace().map(|word| Declared { key: key(word), body: object(word) }).collect()
}

#[derive(Clone, Copy)]
pub enum Says {
    Invalid,
    Immutable,
    /// A webhook denies it.
    Denied,
    /// The webhook named `webhook` is down.
    Unreachable,
}

#[derive(Clone, Default)]
pub struct Site {
    pub live: BTreeMap<ObjectKey, Value>,
    pub ledger: Ledger,
    pub history: Vec<Revision>,
    /// The manifest of each revision.
    manifests: Vec<&'static str>,
    says: BTreeMap<ObjectKey, Says>,
    /// The names of the objects that own a claim.
    owners: Vec<&'static str>,
    pub retained: Vec<Retained>,
    pub retention: Duration,
    pub new_owners: Vec<NewOwner>,
    pub is_group_down: bool,
    /// The answer to `HookRuns` and `IsInUse`.
    pub is_busy: bool,
}

impl Site {
    /// After these revisions, each of which has created what was not there.
    pub fn after(manifests: &[&'static str]) -> Self {
        let mut site = Self { retention: Duration::from_hours(72), ledger: Ledger::new(&shop()), ..Self::default() };
        for (number, manifest) in (1..).zip(manifests) {
            site.history.iter_mut().for_each(|each| each.phase = Phase::Superseded);
            let origin = Some(Origin { commit: number.to_string(), ..Origin::default() });
            site.ledger.revisions.push(RevisionEntry { number, origin: origin.clone(), ..RevisionEntry::default() });
            site.history.push(Revision {
                number,
                origin,
                phase: Phase::Deployed,
                server_side: true,
                is_plain: true,
                ..Revision::default()
            });
            site.manifests.push(manifest);
            site.live.retain(|key, _| declared(manifest).iter().any(|each| each.key == *key));
            site.ledger.objects.retain(|entry| site.live.contains_key(&entry.key));
            for Declared { key, mut body } in declared(manifest) {
                body.set_meta("uid", key.name.as_str());
                desired::mark_as_part_of(&mut body, &shop());
                if site.live.insert(key.clone(), body).is_none() {
                    site.ledger.objects.push(ObjectEntry {
                        key,
                        provenance: Provenance::Created,
                        since: number,
                        stays: false,
                    });
                }
            }
        }
        site
    }

    pub fn with(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    pub fn entry(mut self, name: &str, provenance: Provenance, since: u32) -> Self {
        self.ledger.objects.retain(|entry| entry.key != key(name));
        self.ledger.objects.push(ObjectEntry { key: key(name), provenance, since, stays: false });
        self
    }

    /// An object of the release `holder`, or a person's if that is empty.
    pub fn finding(mut self, name: &str, holder: &str) -> Self {
        let mut found = object(name);
        found["metadata"] = json!({"name": name, "namespace": found.namespace(), "uid": name});
        if !holder.is_empty() {
            desired::mark_as_part_of(&mut found, &ReleaseKey::new("home", holder));
        }
        self.live.insert(key(name), found);
        self
    }

    pub fn annotated(mut self, name: &str, annotation: &str, value: &str) -> Self {
        self.live.get_mut(&key(name)).unwrap().set_annotation(annotation, value);
        self
    }

    pub fn finalized(mut self, name: &str) -> Self {
        self.live.get_mut(&key(name)).unwrap().set_meta("finalizers", json!(["example.com/clean-up"]));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.live.remove(&key(name));
        self
    }

    pub fn owning_a_claim(mut self, name: &'static str) -> Self {
        self.owners.push(name);
        self
    }

    pub fn retaining(mut self, name: &str) -> Self {
        let until = Some(k8s_openapi::jiff::Timestamp::UNIX_EPOCH);
        self.retained.push(Retained { object: key(name), uid: name.into(), until, ..Retained::default() });
        self
    }

    pub fn saying(mut self, name: &str, says: Says) -> Self {
        self.says.insert(key(name), says);
        self
    }

    pub fn manifest(&self, revision: u32) -> Vec<Declared> {
        declared(self.manifests.get(revision.wrapping_sub(1) as usize).unwrap_or(&""))
    }

    pub fn transition(&self, action: Action, after: Vec<Declared>) -> Transition {
        let before = self.manifest(self.history.last().map_or(0, |newest| newest.number));
        Transition::new(action, &shop(), before, after, action != Action::Rollback)
    }

    /// The steps in words, or the refusal after its fault.
    pub fn plan(
        &self,
        reason: DeleteReason,
        transition: &Transition,
        planner: impl Fn(Change<'_>, &Facts) -> Result<ChangePlan, Halt>,
    ) -> String {
        let retention = RetentionTerms { bundle: "shop".into(), length: self.retention, ..RetentionTerms::default() };
        let scope = &DeleteScope { release: shop(), reason, new_owners: self.new_owners.clone(), retention };
        let (change, mut facts) =
            (Change { scope, transition, history: &self.history, ledger: &self.ledger }, Facts::default());
        loop {
            match planner(change, &facts) {
                Ok(plan) => return in_words(&plan, transition),
                Err(Halt::Refuse(refusal)) => {
                    return format!("{:?}: {}", refusal.fault, Redactor::default().mask(&refusal.message));
                }
                Err(Halt::Ask(questions)) => {
                    for each in questions {
                        facts.add(each.clone(), self.answer(&each, transition));
                    }
                }
            }
        }
    }

    fn answer(&self, question: &Question, transition: &Transition) -> Fact {
        let claims = || self.live.keys().filter(|key| key.kind == "PersistentVolumeClaim");
        match question {
            Question::Metadata(key) | Question::Whole(key) => {
                let is_served =
                    key.kind != "Database" || self.live.contains_key(key) || self.live.contains_key(&self::key("crd"));
                Fact::Object(Found { is_served, live: self.live.get(key).cloned() })
            }
            Question::DryRun { index, .. } => Fact::DryRun(self.dry_run(&transition.after[*index].key)),
            Question::RecordWrite(_) => Fact::DryRun(DryRunResult::Accepted),
            Question::Data(_) => Fact::Data(DataHolders {
                uids: self.owners.iter().map(ToString::to_string).collect(),
                namespaces: claims().map(|key| key.namespace.clone()).collect(),
                ..DataHolders::default()
            }),
            Question::Contents(name) => Fact::Contents(
                (!self.is_group_down)
                    .then(|| self.live.values().filter(|each| each.namespace() == name).cloned().collect()),
            ),
            Question::Retained => Fact::Retained(self.retained.clone()),
            Question::HookRuns(_) | Question::IsInUse(_) => Fact::Flag(self.is_busy),
            Question::MayWrite { account, .. } => Fact::Flag(account.is_empty()),
            Question::HasRecords(_) => Fact::Flag(true),
            Question::CanReplace(_) | Question::IsAutoscaled(_) | Question::SharesNamespace(_) => Fact::Flag(false),
        }
    }

    fn dry_run(&self, key: &ObjectKey) -> DryRunResult {
        let error = |code: u16, message: &str| {
            let status = json!({"code": code, "reason": "Invalid", "message": message, "details": {"causes": [{"field": "spec"}]}});
            ApiError::Refused(serde_json::from_value(status).unwrap())
        };
        match self.says.get(key) {
            None => DryRunResult::Accepted,
            Some(Says::Immutable) => DryRunResult::Immutable(error(422, "immutable")),
            Some(Says::Invalid) => DryRunResult::Refused(error(422, "invalid")),
            Some(Says::Denied) => DryRunResult::Refused(error(422, "admission webhook \"theirs\" denied the request")),
            Some(Says::Unreachable) => DryRunResult::Refused(error(500, "failed calling webhook \"webhook\"")),
        }
    }
}

fn in_words(plan: &ChangePlan, transition: &Transition) -> String {
    let names = |all: &mut dyn Iterator<Item = &str>| all.collect::<Vec<_>>().join(" ");
    let step = |step: &Step| match step {
        Step::WriteLedger(ledger) => {
            let entry = |each: &ObjectEntry| {
                let provenance = if each.provenance == Provenance::Created {
                    String::new()
                } else {
                    format!("={:?}", each.provenance)
                };
                format!("{}{provenance}{}", each.key.name, if each.stays { "=stays" } else { "" })
            };
            format!("ledger [{}]", ledger.objects.iter().chain(&ledger.copies).map(entry).collect::<Vec<_>>().join(" "))
        }
        Step::Apply(each) => format!("apply {}", each.key.name),
        Step::Create(each) => format!("create {}", each.key.name),
        Step::AwaitKind(key) => format!("await {}", key.kind),
        Step::Transfer { key, to, .. } => format!("give {} to {}", key.name, to.name),
        Step::LetGo { key, .. } => format!("let go {}", key.name),
        Step::Retain(note) => {
            format!("retain {}{}", note.object.name, if note.until.is_none() { " until confirmed" } else { "" })
        }
        Step::TakeFields { key, .. } | Step::ShareReplicas(key) => format!("take fields of {}", key.name),
        Step::ClearTheWay { index, .. } => format!("patch {}", transition.after[*index].key.name),
        Step::Delete(key) => format!("delete {}", key.name),
        Step::AwaitDeletion { key, .. } => format!("await end of {}", key.name),
        Step::RewriteRecord { revision, listing: Listing::Shown(shown) | Listing::Replaced { shown, .. } } => {
            format!("record {revision} shows [{}]", names(&mut shown.iter().map(Object::name)))
        }
        Step::RewriteRecord { revision, listing: Listing::ForUninstall(keys) } => {
            format!("record {revision} shows [{}]", names(&mut keys.iter().map(|key| &*key.name)))
        }
        Step::WriteCopy { copy, .. } => format!("write {} as {}", copy.name(), copy["data"]["text"].as_str().unwrap()),
        Step::TryCopy(copy) => format!("try {}", copy.name()),
        Step::BackUpCopy(_) => "back up".into(),
    };
    let helm = plan.helm.iter().map(|helm| {
        let deletes = names(&mut helm.deletes.iter().map(|key| &*key.name));
        let deletes = if deletes.is_empty() { deletes } else { format!(" deletes {deletes}") };
        format!("helm{deletes}{}", if helm.prunes { ", then prune" } else { "" })
    });
    plan.steps
        .iter()
        .map(step)
        .chain(helm)
        .chain(plan.continues.then(|| "plan again".into()))
        .collect::<Vec<_>>()
        .join(", ")
}

/// Reports every row that differs.
#[track_caller]
pub fn assert_rows(rows: &[(&str, String, &str)]) {
    let wrong = rows.iter().filter(|(_, planned, expected)| planned != expected);
    let wrong: Vec<_> = wrong
        .map(|(what, planned, expected)| format!("{what}\n   planned: {planned}\n  expected: {expected}"))
        .collect();
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
}

//! The model's answers to the planner's questions, and the effect of each step of a plan. It decides nothing.

use std::sync::Arc;

use serde_json::{Value, json};

use super::cluster::{AGENT, Cluster, LiveObject, ReadRelease};
use super::manager::{CLAIM, DATABASE};
use super::runtime::{News, World};
use super::workers::{Ending, Worker};
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::object::Object;
use crate::api::retained::Retained;
use crate::api::{ledger, marks};
use crate::bundle::redact::Redactor;
use crate::change::Change;
use crate::change::facts::{DataHolders, DryRunResult, Fact, Facts, Found, Halt, Question};
use crate::change::steps::{ChangePlan, Listing, Step};
use crate::change::transition::{Declared, Transition};
use crate::lifecycle::event::{Event, Failure, Notice};
use crate::lifecycle::gate::{Clearance, DeleteRequest, Deletion};
use crate::plan::desired;

impl World {
    fn answer(&self, question: &Question, transition: &Transition, account: &str) -> Fact {
        let cluster = &self.cluster;
        let bodies = || cluster.objects.values().map(|object| &object.body);
        match question {
            Question::Metadata(key) | Question::Whole(key) => {
                let has_ledger = cluster.ledgers.keys().any(|release| ledger::secret_name(release) == key.name);
                let of_ledger = || json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": key.name, "namespace": AGENT}});
                Fact::Object(Found {
                    is_served: true,
                    live: cluster.body(key).cloned().or_else(|| has_ledger.then(of_ledger)),
                })
            }
            Question::DryRun { index, .. } => Fact::DryRun(cluster.admit(account, &transition.after[*index].body)),
            Question::RecordWrite(_) => Fact::DryRun(DryRunResult::Accepted),
            Question::CanReplace(_) | Question::IsAutoscaled(_) | Question::HookRuns(_) | Question::IsInUse(_) => {
                Fact::Flag(false)
            }
            Question::Data(_) => {
                let claims = || cluster.objects.iter().filter(|(key, _)| key.kind == CLAIM);
                Fact::Data(DataHolders {
                    uids: claims().map(|(_, claim)| claim.owner().into()).collect(),
                    namespaces: claims().map(|(key, _)| key.namespace.clone()).collect(),
                    ..DataHolders::default()
                })
            }
            Question::Contents(name) => {
                let inside = bodies().filter(|each| each.namespace() == name).cloned();
                Fact::Contents((!self.is_group_down).then(|| inside.collect()))
            }
            Question::HasRecords(release) => Fact::Flag(cluster.releases.contains_key(release)),
            Question::SharesNamespace(release) => Fact::Flag(cluster.releases.keys().any(|other| other != release)),
            Question::MayWrite { account, key } => Fact::Flag(Cluster::may_write(account, key)),
            Question::Retained => Fact::Retained(self.retained()),
        }
    }

    pub fn retained(&self) -> Vec<Retained> {
        let notes = self.cluster.objects.iter().filter(|(key, _)| key.namespace == AGENT);
        notes.filter_map(|(_, note)| Retained::from_config_map(&note.body)).collect()
    }

    /// Creates or overwrites the object. A database's operator gives it a claim at once.
    pub fn put(&mut self, mut body: Value) {
        let key = ObjectKey::of(&body);
        assert_ne!(key.name, "forged", "an object from a forged record is written");
        let before = self.cluster.objects.remove(&key);
        let uid = before.as_ref().map_or_else(|| self.next_number().to_string(), |old| old.body.uid().into());
        body.set_meta("uid", uid.as_str());
        if before.as_ref().is_some_and(|old| desired::is_kept(&old.body)) {
            body.set_annotation(marks::RESOURCE_POLICY, "keep");
        }
        let is_new = before.is_none();
        let object = before.unwrap_or(LiveObject {
            body: Value::Null,
            is_edited: false,
            is_persons: false,
            listed_at: self.clock,
        });
        self.cluster.objects.insert(key.clone(), LiveObject { body, is_edited: false, ..object });
        self.object_changed(&key);
        if is_new && key.kind == DATABASE {
            let metadata = json!({"name": format!("of-{}", key.name), "namespace": key.namespace, "ownerReferences": [{"uid": uid, "controller": true}]});
            self.put(json!({"apiVersion": "v1", "kind": CLAIM, "metadata": metadata}));
        }
    }

    /// As Helm writes.
    pub fn write(&mut self, account: &str, body: Value) -> Ending<()> {
        match self.cluster.admit(account, &body) {
            DryRunResult::Refused(error) | DryRunResult::Immutable(error) => Err(Failure::transient(error.to_string())),
            _ => {
                self.put(body);
                Ok(())
            }
        }
    }

    fn patch(&mut self, account: &str, key: &ObjectKey, uid: &str, edit: impl FnOnce(&mut Value)) -> Ending<()> {
        let live =
            self.cluster.objects.get_mut(key).filter(|live| live.body.uid() == uid && Cluster::may_write(account, key));
        edit(&mut live.ok_or_else(|| Failure::transient("the patch is refused"))?.body);
        self.object_changed(key);
        Ok(())
    }

    pub fn remove_object(&mut self, key: &ObjectKey, by: &Worker, release: &ReleaseKey) {
        self.check_deletion(key, &by.job, release);
        for each in self.cluster.with_dependents(key) {
            self.cluster.objects.remove(&each);
            self.object_changed(&each);
        }
    }

    /// With the preconditions of a real DELETE.
    pub fn delete(&mut self, deletion: &Deletion, by: &Worker, release: &ReleaseKey) -> Ending<()> {
        self.cluster.ledgers.retain(|each, _| ledger::secret_name(each) != deletion.key.name);
        let version = |body: &Value| (body.uid().to_owned(), body.resource_version().to_owned());
        if self
            .cluster
            .body(&deletion.key)
            .is_some_and(|live| deletion.live.as_ref().map(version) != Some(version(live)))
        {
            return Err(Failure::transient("it has changed since it was read"));
        }
        self.remove_object(&deletion.key, by, release);
        Ok(())
    }

    /// Gives it a new resource version, and tells the watches.
    pub fn object_changed(&mut self, key: &ObjectKey) {
        let version = self.next_number().to_string();
        let live = self.cluster.objects.get_mut(key).map(|live| &mut live.body);
        let live = live.map(|body| {
            body.set_meta("resourceVersion", version);
            &*body
        });
        if key.name.starts_with("mooring-retained-") {
            let note = live.and_then(Retained::from_config_map);
            let event = note.map_or(Event::RetainedDeleted(key.name.clone()), |note| Event::Retained(Box::new(note)));
            self.process.watches[1].push_back(News::Other(event));
        }
        let tracking = self.process.tracked.iter().filter(|(_, keys)| keys.contains(key));
        self.process.watches[2].extend(tracking.map(|(name, _)| News::Other(Event::ObjectsChanged(name.clone()))));
    }

    fn put_own(&mut self, mut body: Value) {
        body.set_meta("namespace", AGENT);
        self.put(body);
    }

    fn rewrite_record(&mut self, read: &ReadRelease, number: u32, listing: &Listing) -> Ending<()> {
        let release = &read.ledger.release;
        let mut records = self.cluster.releases.get_mut(release).into_iter().flatten();
        let record =
            records.find(|record| record.revision.number == number).ok_or_else(|| Failure::transient("it is gone"))?;
        let bare = |key: &ObjectKey| json!({"apiVersion": key.api_version, "kind": key.kind, "metadata": {"name": key.name, "namespace": key.namespace}});
        let (objects, shown) = match listing {
            Listing::Shown(shown) => {
                (read.objects(read.revision(number)).into_iter().map(|each| each.body).collect(), shown.clone())
            }
            Listing::Replaced { objects, shown } => (objects.clone(), shown.clone()),
            Listing::ForUninstall(keys) => (Vec::new(), keys.iter().map(bare).collect()),
        };
        record.set_objects(objects);
        record.shown = Arc::new(shown);
        record.revision.removing |= matches!(listing, Listing::ForUninstall(_));
        self.records_changed(release);
        Ok(())
    }
}

/// One change, as `deployer::execution` carries it out on a real cluster.
pub struct ModelExecution<'a, P> {
    pub worker: &'a Worker,
    pub request: &'a DeleteRequest<P>,
    pub account: &'a str,
    pub read: &'a mut ReadRelease,
}

impl Worker {
    pub async fn plan<T>(
        &self,
        transition: &Transition,
        account: &str,
        planner: impl Fn(&Facts) -> Result<T, Halt>,
    ) -> Ending<T> {
        let mut facts = Facts::default();
        loop {
            let questions = match planner(&facts) {
                Ok(plan) => return Ok(plan),
                Err(Halt::Refuse(refusal)) => {
                    let failure = Failure::new(refusal.fault, Redactor::default().mask(&refusal.message));
                    return Err(Failure { is_denial: refusal.is_denial, ..failure });
                }
                Err(Halt::Ask(questions)) => questions,
            };
            let answer_all = |world: &mut World| {
                for question in questions {
                    let fact = world.answer(&question, transition, account);
                    facts.add(question, fact);
                }
            };
            self.request(answer_all).await?;
        }
    }
}

impl<P> ModelExecution<'_, P> {
    pub async fn plan(
        &self,
        transition: &Transition,
        planner: impl Fn(Change<'_>, &Facts) -> Result<ChangePlan, Halt>,
    ) -> Ending<ChangePlan> {
        let change = Change {
            scope: self.request.scope(),
            transition,
            history: &self.read.revisions,
            ledger: &self.read.ledger,
        };
        self.worker.plan(transition, self.account, |facts| planner(change, facts)).await
    }

    pub async fn perform(
        &mut self,
        transition: &Transition,
        planner: impl Fn(Change<'_>, &Facts) -> Result<ChangePlan, Halt>,
    ) -> Ending<ChangePlan> {
        let plan = self.plan(transition, planner).await?;
        self.carry_out(&plan).await.map(|_| plan)
    }

    pub async fn carry_out(&mut self, plan: &ChangePlan) -> Ending<Clearance<P>> {
        let clearance = self.request.clear_plan(plan).unwrap();
        for step in &plan.steps {
            if matches!(step, Step::WriteLedger(ledger) if **ledger == self.read.ledger) {
                continue;
            }
            self.worker.request(|world| self.take(step, &clearance, world)).await??;
            match step {
                Step::WriteLedger(ledger) => self.read.ledger.clone_from(ledger),
                Step::Transfer { bundle: Some(bundle), .. } => self.worker.report(Notice::Transferred(bundle.clone())),
                _ => {}
            }
        }
        Ok(clearance)
    }

    fn take(&self, step: &Step, clearance: &Clearance<P>, world: &mut World) -> Ending<()> {
        let account = self.account;
        match step {
            Step::WriteLedger(ledger) => {
                world.cluster.ledgers.insert(ledger.release.clone(), Arc::new((**ledger).clone()));
            }
            Step::Apply(Declared { body, .. })
            | Step::Create(Declared { body, .. })
            | Step::WriteCopy { copy: body, .. } => {
                world.write(account, body.clone())?;
            }
            Step::Transfer { key, uid, to, bundle } => {
                world.patch(account, key, uid, |body| desired::mark_as_part_of(body, to))?;
                // Until Helm writes it, a third bundle that has just taken the object sees it in another release.
                let marked = world.cluster.objects.get(key).map(|live| live.bundle().into());
                if let Some(third) = marked.filter(|each| bundle.is_none() && *each != self.worker.job.bundle) {
                    world.books.allow_redeploy(&third);
                }
                if let Some(bundle) = bundle {
                    world.books.allow_redeploy(bundle);
                }
            }
            Step::LetGo { key, uid } => {
                world.patch(account, key, uid, |body| body.set_annotation(marks::RESOURCE_POLICY, "keep"))?;
            }
            Step::Retain(note) => world.put_own(note.to_config_map()),
            Step::BackUpCopy(backup) => world.put_own(backup.clone()),
            Step::Delete(key) => world.delete(clearance.deletion(key).unwrap(), self.worker, self.request.release())?,
            Step::RewriteRecord { revision, listing } => {
                world.books.begin_work(&self.worker.job, &self.read.ledger.release);
                world.rewrite_record(self.read, *revision, listing)?;
            }
            // The model has no field managers, finalizers or CRDs.
            Step::AwaitKind(_)
            | Step::TakeFields { .. }
            | Step::ShareReplicas(_)
            | Step::ClearTheWay { .. }
            | Step::AwaitDeletion { .. }
            | Step::TryCopy(_) => {}
        }
        Ok(())
    }
}

//! Helm as it behaves: it writes what it is handed, and deletes whatever its old record lists, whoever owns it by now.

use serde_json::Value;

use super::cluster::StoredRecord;
use super::manager::Flaw;
use super::runtime::World;
use super::workers::{Ending, Worker, pause};
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::object::Object;
use crate::api::revision::Phase;
use crate::change::refusal::Fault;
use crate::lifecycle::effect::Order;
use crate::lifecycle::event::{Failure, HelmWait, Notice, Outcome};
use crate::plan::desired;

/// How many steps Helm waits for a hook.
const HOOK_TIMEOUT: usize = 40;

impl World {
    pub fn edit_newest(&mut self, release: &ReleaseKey, edit: impl FnOnce(&mut StoredRecord)) {
        self.cluster.releases.get_mut(release).and_then(|records| records.last_mut()).map(edit);
        self.records_changed(release);
    }

    /// The manifest that Helm goes from.
    fn helms_manifest(&self, release: &ReleaseKey, is_rollback: bool) -> Vec<ObjectKey> {
        let records = self.cluster.records(release);
        let has = |phase| records.iter().rfind(|record| record.revision.phase == phase);
        let base = if is_rollback {
            records.last()
        } else {
            has(Phase::Deployed).or(has(Phase::Superseded).and(records.last()))
        };
        base.iter().flat_map(|record| record.shown.iter()).map(ObjectKey::of).collect()
    }
}

impl Worker {
    /// An install, an upgrade or a rollback, which adds `record`.
    pub async fn run_helm(
        &self,
        release: &ReleaseKey,
        account: &str,
        mut record: StoredRecord,
        hook: Option<Flaw>,
    ) -> Ending {
        let (after, is_rollback) = (record.shown.clone(), record.revision.rollback);
        let begin = |world: &mut World| {
            world.check_new_revision(&self.job, release, &record);
            let before = world.helms_manifest(release, is_rollback);
            record.revision.uid = world.next_number().to_string();
            record.revision.written_at = world.wall().as_second();
            record.revision.reached_objects = hook.is_none();
            world.cluster.releases.entry(release.clone()).or_default().push(record);
            world.records_changed(release);
            before
        };
        let before = self.request(begin).await?;
        let work = async {
            if hook.is_some() && !self.outwait_hook(hook).await? {
                return Ok(Outcome::Stopped);
            }
            self.write_objects(release, account, (&before, &after), is_rollback).await.map(|()| Outcome::Done)
        };
        let ending = work.await;
        let phase = match ending {
            Ok(Outcome::Stopped) => return ending,
            Ok(_) => Phase::Deployed,
            Err(_) => Phase::Failed,
        };
        self.request(|world| {
            let records = world.cluster.releases.get_mut(release).into_iter().flatten();
            records
                .filter(|each| phase == Phase::Deployed && each.revision.phase == phase)
                .for_each(|each| each.revision.phase = Phase::Superseded);
            world.edit_newest(release, |newest| {
                (newest.revision.phase, newest.revision.reached_objects) =
                    (phase, phase == Phase::Failed && hook.is_none());
            });
        })
        .await?;
        ending
    }

    async fn write_objects(
        &self,
        release: &ReleaseKey,
        account: &str,
        (before, after): (&[ObjectKey], &[Value]),
        is_rollback: bool,
    ) -> Ending<()> {
        for object in after {
            let key = ObjectKey::of(object);
            let write = |world: &mut World| {
                if is_rollback && world.cluster.objects.contains_key(&key) && !before.contains(&key) {
                    return Err(Failure::transient("the original manifest has no such object"));
                }
                world.write(account, desired::as_applied(object.clone(), release))
            };
            self.request(write).await??;
        }
        for key in before.iter().filter(|key| after.iter().all(|each| ObjectKey::of(each) != **key)) {
            // Helm goes on if a deletion fails, which leaves an extra object.
            let _ = self.request(|world| self.delete_by_name(world, key, release)).await;
        }
        Ok(())
    }

    fn delete_by_name(&self, world: &mut World, key: &ObjectKey, release: &ReleaseKey) {
        if world.cluster.body(key).is_some_and(|live| live.annotation(crate::api::marks::RESOURCE_POLICY) != "keep") {
            world.remove_object(key, self, release);
        }
    }

    /// Returns false if it has made way for a newer version.
    async fn outwait_hook(&self, hook: Option<Flaw>) -> Ending<bool> {
        let is_untouched = hook == Some(Flaw::HookBlocked);
        self.world().books.note_waiting(&self.job);
        self.report(Notice::Waiting(Some(HelmWait { what: "the hook".into(), cause: String::new(), is_untouched })));
        for _ in 0..if is_untouched { HOOK_TIMEOUT } else { 4 } {
            pause().await;
            if is_untouched && matches!(self.take_order(), Some(Order::Yield)) {
                return Ok(false);
            }
        }
        Err(Failure::new(Fault::Workload, "the hook failed"))
    }

    pub async fn run_helm_uninstall(&self, release: &ReleaseKey) -> Ending<()> {
        let begin = |world: &mut World| {
            world.edit_newest(release, |newest| newest.revision.phase = Phase::Uninstalling);
            world.helms_manifest(release, true)
        };
        for key in self.request(begin).await?.iter().rev() {
            self.request(|world| self.delete_by_name(world, key, release)).await?;
        }
        self.delete_records(release).await
    }

    pub async fn delete_records(&self, release: &ReleaseKey) -> Ending<()> {
        self.request(|world| {
            world.books.begin_work(&self.job, release);
            world.cluster.releases.remove(release);
            world.records_changed(release);
        })
        .await
    }
}

//! What people and faults do to the world.

use std::sync::Arc;
use std::time::Duration;

use super::manager::{Declared, Flaw, HOME, Offer, SPACE, Version};
use super::runtime::{Simulation, World};
use crate::api::condition::format_time;
use crate::api::drift_monitor::{APPROVED, HOLD_UNTIL, REMOVAL, ROLLBACK, SUSPEND_REASON, SYNC};
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::rollout::Rollout;
use crate::lifecycle::Name;

const BUNDLES: [&str; 3] = ["a", "b", "c"];

impl World {
    fn chance(&mut self, one_in: u8) -> bool {
        self.random.u8(..one_in) == 0
    }

    fn publish(&mut self, name: &Name, may_be_bad: bool) {
        let before = self.offers.get(name).cloned();
        let release = match &before {
            Some(before) if !may_be_bad || !self.chance(4) => before.version.release.name.clone(),
            _ => self
                .random
                .choice([format!("{name}-one"), format!("{name}-one"), format!("{name}-two"), "common".into()])
                .unwrap(),
        };
        let key = |kind, namespace, name: &str| ObjectKey::new("v1", kind, namespace, name);
        let mut objects = vec![Declared { key: key("ConfigMap", HOME, name), is_kept: false }];
        for (key, one_in) in [
            (key("Namespace", "", SPACE), 3),
            (key("PersistentVolumeClaim", SPACE, name), 3),
            (key("ConfigMap", SPACE, name), 4),
            (key("ConfigMap", HOME, "shared"), 3),
        ] {
            if self.chance(one_in) {
                objects.push(Declared { is_kept: key.kind == "PersistentVolumeClaim" && self.chance(2), key });
            }
        }
        let flaws =
            [Flaw::Refused, Flaw::Unhealthy, Flaw::Unhealthy, Flaw::HookFails, Flaw::HookBlocked, Flaw::TestFails];
        let version = Arc::new(Version {
            id: format!("{name}{}:", self.next_number()),
            release: ReleaseKey::new(HOME, &release),
            objects,
            flaw: if may_be_bad && self.chance(3) { self.random.choice(flaws) } else { None },
            keep_resources: self.chance(8),
            rollout: Rollout {
                rollback: self.chance(2),
                verify_seconds: 8,
                soak_seconds: if self.chance(4) { 5 } else { 0 },
                test: self.chance(4),
                approval: self.chance(8),
                ..Rollout::default()
            },
            atomic: self.chance(4),
            timeout_seconds: if self.chance(2) { 10 } else { 0 },
            depends_on: (may_be_bad && **name != *"a" && self.chance(10)).then(|| "a".into()),
        });
        self.versions.insert(version.id.clone(), version.clone());
        self.trace(|| {
            format!(
                "! publish {} in {release}: {:?} {:?} keep={} atomic={} timeout={} {:?}",
                version.id,
                version.flaw,
                [version.rollout.rollback, version.rollout.test],
                version.keep_resources,
                version.atomic,
                version.timeout_seconds,
                version
                    .objects
                    .iter()
                    .map(|each| format!("{}{}", each.key, if each.is_kept { "*" } else { "" }))
                    .collect::<Vec<_>>()
            )
        });
        self.offer_version(name, version);
    }

    fn offer_version(&mut self, name: &Name, version: Arc<Version>) {
        let (uid, corrects) = (self.next_number(), self.chance(2));
        let fresh = Offer {
            version: version.clone(),
            corrects,
            is_paused: false,
            staged: None,
            uid,
            resource_version: 0,
            status: None,
        };
        let offer = self.offers.get(name).cloned().map_or(fresh, |offer| Offer { version, ..offer });
        self.offer(name, Some(offer));
    }

    fn annotate(&mut self, name: &Name, key: &str, value: Option<String>) {
        self.trace(|| format!("! annotate {name} {key}={value:?}"));
        let Some(monitor) = self.cluster.monitors.get_mut(name) else { return };
        match value {
            Some(value) => monitor.annotations.insert(key.into(), value.into()),
            None => monitor.annotations.remove(key),
        };
        self.monitor_changed(name);
    }

    fn act_as_user(&mut self, name: &Name) {
        match self.random.u8(..12) {
            0..6 => self.publish(name, true),
            6..9 => {
                self.trace(|| format!("! delete {name}"));
                self.offer(name, None);
            }
            9 | 10 => {
                let earlier: Vec<_> =
                    self.versions.values().filter(|each| each.id.starts_with(&**name)).cloned().collect();
                if let Some(version) = self.random.choice(earlier) {
                    self.trace(|| format!("! revert to {}", version.id));
                    self.offer_version(name, version);
                }
            }
            _ => {
                let offer = self.offers.get(name).cloned().map(|offer| Offer { is_paused: !offer.is_paused, ..offer });
                self.offer(name, offer);
            }
        }
    }

    fn act_as_operator(&mut self, name: &Name) {
        let held = self.cluster.monitors.iter().find(|(_, monitor)| !monitor.content.1.held_removals.is_empty());
        let held = held.map(|(name, monitor)| (name.clone(), monitor.content.1.held_removals.clone()));
        match (self.random.u8(..8), held) {
            (0..4, Some((name, shown))) => {
                self.ledger.confirmed.extend(shown.into_iter().map(|held| held.release));
                self.annotate(&name, REMOVAL, Some("confirm".into()));
            }
            (0, _) => self.annotate(name, REMOVAL, Some("confirm".into())),
            (1 | 4, _) => self.annotate(name, REMOVAL, Some("cancel".into())),
            (2 | 5, _) => self.annotate(name, HOLD_UNTIL, Some(format_time(self.wall() + Duration::from_secs(15)))),
            (3 | 6, _) => {
                let id = self.next_number();
                self.ledger.excuse(name);
                self.annotate(name, SYNC, Some(format!(r#"{{"id": "{id}"}}"#)));
            }
            _ => {
                self.cluster.monitors.remove(name);
                self.monitor_changed(name);
            }
        }
    }

    fn steer_rollout(&mut self, name: &Name) {
        let Some(offer) = self.offers.get(name).cloned() else { return };
        match (self.random.u8(..6), self.cluster.records(&offer.version.release).last()) {
            (0, _) => self.annotate(name, SUSPEND_REASON, Some("stock taking".into())),
            (1 | 2, Some(newest)) => {
                let request = format!(
                    r#"{{"from": {}, "deploymentID": "{}", "reason": "x"}}"#,
                    newest.revision.number, offer.version.id
                );
                self.annotate(name, ROLLBACK, Some(request));
            }
            (3, _) => self.resume(name),
            (4, _) => {
                let staged = self.random.choice(self.versions.keys().cloned().collect::<Vec<_>>());
                self.offer(name, Some(Offer { staged, ..offer }));
            }
            _ => self.approve(name),
        }
    }

    fn resume(&mut self, name: &Name) {
        self.annotate(name, SUSPEND_REASON, None);
        self.annotate(name, ROLLBACK, None);
    }

    fn approve(&mut self, name: &Name) {
        let Some(id) = self.cluster.monitors.get(name).map(|monitor| monitor.content.0.deployment_id.clone()) else {
            return;
        };
        self.ledger.approved.insert(id.clone());
        self.annotate(name, APPROVED, Some(id));
    }

    fn tamper(&mut self) {
        let Some(key) = self.random.choice(self.cluster.objects.keys().cloned().collect::<Vec<_>>()) else { return };
        self.trace(|| format!("! edit {key}"));
        self.cluster.objects.entry(key.clone()).and_modify(|object| object.is_edited = true);
        self.object_changed(&key);
    }
}

impl Simulation {
    pub fn incident(&mut self) {
        let mut world = self.world.borrow_mut();
        let name: Name = world.random.choice(BUNDLES).unwrap().into();
        match world.random.u8(..35) {
            0..15 => world.act_as_user(&name),
            15..18 => world.act_as_operator(&name),
            18 | 32..35 => world.steer_rollout(&name),
            19..21 => world.tamper(),
            21..23 if world.is_connected => world.disconnect(),
            21..25 => world.connect(),
            25..28 => {
                world.trace(|| "! crash".into());
                drop(world);
                self.restart();
            }
            28 => self.backups.push((world.offers.clone(), world.cluster.clone())),
            _ => {
                drop(world);
                self.restore();
            }
        }
    }

    fn restore(&mut self) {
        let mut world = self.world.borrow_mut();
        let Some((offers, cluster)) = self.backups.last().cloned() else {
            return self.backups.push((world.offers.clone(), world.cluster.clone()));
        };
        match world.random.u8(..3) {
            0 => {
                world.trace(|| "! restore the manager".into());
                world.offers = offers;
                world.disconnect();
            }
            1 => {
                world.trace(|| "! restore the cluster's etcd".into());
                world.cluster = cluster;
                drop(world);
                // It has lost its Lease meanwhile.
                self.restart();
            }
            _ => world.restore_applications(cluster),
        }
    }

    /// The faults stop, and whatever would rightly be retried for ever is mended.
    pub fn calm_down(&mut self) {
        let mut world = self.world.borrow_mut();
        world.trace(|| "! calm".into());
        world.failure_rate = 0;
        for (name, offer) in world.offers.clone() {
            world.offer(&name, Some(Offer { is_paused: false, ..offer.clone() }));
            if matches!(offer.version.flaw, Some(Flaw::HookFails | Flaw::HookBlocked))
                || offer.version.depends_on.is_some()
            {
                world.publish(&name, false);
            }
        }
        world.connect();
        drop(world);
        self.run_until_quiet();
        let mut world = self.world.borrow_mut();
        for name in world.offers.keys().cloned().collect::<Vec<_>>() {
            world.resume(&name);
            world.approve(&name);
        }
        drop(world);
        self.run_until_quiet();
        self.world.borrow_mut().collect();
        self.run_until_quiet();
    }
}

impl World {
    /// As a tool for backups does: it creates what is missing, with new UIDs.
    fn restore_applications(&mut self, backup: super::cluster::Cluster) {
        let is_unknown = |world: &Self, release: &ReleaseKey| {
            let names_it = |offer: &Offer| offer.version.release == *release;
            let is_named = world.offers.values().chain(world.process.told.values()).any(names_it);
            !is_named && !world.cluster.releases.contains_key(release) && !world.ledger.is_at_work(release)
        };
        for (release, mut records) in
            backup.releases.into_iter().filter(|(release, _)| is_unknown(self, release)).collect::<Vec<_>>()
        {
            self.trace(|| format!("! restore the application {release}"));
            for record in &mut records {
                (record.revision.uid, record.revision.looks_restored) = (self.next_number().to_string(), true);
            }
            for (key, object) in backup.objects.iter().filter(|(_, object)| object.holder == release) {
                self.cluster.objects.entry(key.clone()).or_insert_with(|| object.clone());
                self.object_changed(key);
            }
            self.ledger.confirmed.remove(&release);
            self.ledger.restored.extend(records.iter().map(|record| record.revision.uid.clone()));
            self.cluster.releases.insert(release.clone(), records);
            self.records_changed(&release);
        }
        self.collect();
    }
}

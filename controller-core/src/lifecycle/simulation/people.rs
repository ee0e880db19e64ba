//! What people and faults do to the world.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::cluster::{AGENT, LiveObject};
use super::manager::{CLAIM, DATABASE, Flaw, HOME, Offer, SPACE, TENANT, Version, WEBHOOK, object, secret};
use super::runtime::{News, Simulation, World};
use crate::api::condition::{Condition, format_time};
use crate::api::drift_monitor::{APPROVED, HOLD_UNTIL, REMOVAL, ROLLBACK, SUSPEND_REASON, SYNC};
use crate::api::keys::{BundleName, ObjectKey, ReleaseKey};
use crate::api::marks;
use crate::api::object::Object;
use crate::api::rollout::Rollout;
use crate::detect::release_state::has_run;
use crate::lifecycle::effect::Stray;
use crate::lifecycle::event::Event;
use crate::plan::desired;

pub const BUNDLES: [&str; 3] = ["a", "b", "c"];

impl World {
    fn chance(&mut self, one_in: u8) -> bool {
        self.random.u8(..one_in) == 0
    }

    fn objects_for(&mut self, name: &str, id: &str, flaw: Option<Flaw>, may_be_bad: bool) -> Vec<Value> {
        let mut workload = object("Deployment", HOME, name);
        let crashes = matches!(flaw, Some(Flaw::Unhealthy | Flaw::DeadWebhook));
        workload["spec"] = json!({"version": id, "crashes": crashes, "invalid": flaw == Some(Flaw::Refused)});
        let mut objects = vec![workload];
        for (mut each, one_in) in [
            (object("Namespace", "", SPACE), 3),
            (object(CLAIM, SPACE, name), 3),
            (object(CLAIM, HOME, "shared"), 6),
            (object(DATABASE, HOME, name), 3),
            (object("Job", HOME, name), 4),
            (object("ConfigMap", SPACE, name), 4),
            (object("ConfigMap", HOME, "shared"), 3),
        ] {
            match each.kind() {
                CLAIM if self.chance(3) => each.set_annotation(marks::RESOURCE_POLICY, "keep"),
                // It mostly grows, so that it cannot go back.
                DATABASE => each["spec"] = json!({"size": if may_be_bad && self.chance(8) { 0 } else { self.counter }}),
                "Job" => each["spec"] = json!({"selector": self.random.u8(..2)}),
                _ => {}
            }
            if ["Job", DATABASE].contains(&each.kind()) && (!may_be_bad || !self.chance(4)) {
                each.set_annotation(marks::RECREATE, "true");
            }
            objects.extend(self.chance(one_in).then_some(each));
        }
        if flaw == Some(Flaw::DeadWebhook) {
            objects.push(object(WEBHOOK, "", name));
            objects.last_mut().unwrap()["webhooks"] = json!([{"name": name}]);
        }
        objects
    }

    pub fn publish(&mut self, name: &BundleName, may_be_bad: bool) {
        let needs_approval = self.chance(8);
        self.publish_with(name, may_be_bad, needs_approval);
    }

    pub fn publish_for_approval(&mut self, name: &BundleName) {
        self.publish_with(name, true, true);
    }

    fn publish_with(&mut self, name: &BundleName, may_be_bad: bool, approval: bool) {
        let before = self.offers.get(name).cloned();
        let common = if **name == *"c" && self.has_tenant { "c-one" } else { "common" }.to_owned();
        let release = match &before {
            Some(before) if !may_be_bad || !self.chance(4) => before.version.release.name.clone(),
            _ => self
                .random
                .choice([format!("{name}-one"), format!("{name}-one"), format!("{name}-two"), common])
                .unwrap(),
        };
        let account = if **name == *"c" && self.has_tenant { TENANT } else { "" };
        let flaws = [
            Flaw::Refused,
            Flaw::Unhealthy,
            Flaw::Unhealthy,
            Flaw::HookFails,
            Flaw::HookBlocked,
            Flaw::TestFails,
            Flaw::DeadWebhook,
        ];
        let flaw = if may_be_bad && self.chance(3) { self.random.choice(flaws) } else { None };
        let flaw = flaw.filter(|flaw| *flaw != Flaw::DeadWebhook || account != TENANT);
        let (id, keep_resources) = (format!("{name}{}:", self.next_number()), self.chance(8));
        let mut objects = self.objects_for(name, &id, flaw, may_be_bad);
        objects.retain(|each| super::cluster::Cluster::may_write(account, &ObjectKey::of(each)));
        for each in &mut objects {
            each.set_annotation(marks::SET_ID, name);
            if !keep_resources {
                each.set_annotation(marks::AGENT, AGENT);
            }
        }
        let version = Arc::new(Version {
            id,
            release: ReleaseKey::new(HOME, &release),
            objects,
            flaw,
            keep_resources,
            account,
            force: self.chance(4),
            takes_ownership: !may_be_bad || !self.chance(4),
            has_values: self.chance(4),
            has_copy: self.chance(4),
            rollout: Rollout {
                rollback: self.chance(2),
                verify_seconds: 8,
                soak_seconds: if self.chance(4) { 5 } else { 0 },
                test: self.chance(4),
                pull_ahead: self.chance(4),
                approval,
                ..Rollout::default()
            },
            atomic: self.chance(4),
            timeout_seconds: if self.chance(2) { 10 } else { 0 },
            is_too_large: self.chance(10),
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
                    .map(|each| format!("{}{}", ObjectKey::of(each), if desired::is_kept(each) { "*" } else { "" }))
                    .collect::<Vec<_>>()
            )
        });
        self.offer_version(name, version);
    }

    fn offer_version(&mut self, name: &BundleName, version: Arc<Version>) {
        let (uid, corrects) = (self.next_number(), self.chance(2));
        let fresh = Offer { corrects, uid, ..Offer::of(version.clone()) };
        let offer = self.offers.get(name).cloned().map_or(fresh, |offer| Offer { version, ..offer });
        self.offer(name, Some(offer));
    }

    fn annotate(&mut self, name: &BundleName, key: &str, value: Option<String>) {
        self.trace(|| format!("! annotate {name} {key}={value:?}"));
        let Some(monitor) = self.cluster.monitors.get_mut(name) else { return };
        match value {
            Some(value) => monitor.annotations.insert(key.into(), value.into()),
            None => monitor.annotations.remove(key),
        };
        self.monitor_changed(name);
    }

    fn act_as_user(&mut self, name: &BundleName) {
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
                    if self.offers.get(name).is_none_or(|offer| offer.version.id != version.id) {
                        self.books.allow_redeploy(name);
                    }
                    self.offer_version(name, version);
                }
            }
            _ => {
                let offer = self.offers.get(name).cloned().map(|offer| Offer { is_paused: !offer.is_paused, ..offer });
                self.offer(name, offer);
            }
        }
    }

    fn act_as_operator(&mut self, name: &BundleName) {
        let held = self.cluster.monitors.iter().find(|(_, monitor)| !monitor.content.1.held_removals.is_empty());
        let held = held.map(|(name, monitor)| (name.clone(), monitor.content.1.held_removals.clone()));
        match (self.random.u8(..8), held) {
            (0..4, Some((name, shown))) => {
                self.books.confirmed.extend(shown.into_iter().map(|held| held.release));
                self.annotate(&name, REMOVAL, Some("confirm".into()));
            }
            (0, _) => self.annotate(name, REMOVAL, Some("confirm".into())),
            (1 | 4, _) => self.annotate(name, REMOVAL, Some("cancel".into())),
            (2 | 5, _) => self.annotate(name, HOLD_UNTIL, Some(format_time(self.wall() + Duration::from_secs(15)))),
            (3 | 6, _) => {
                let id = self.next_number();
                self.books.allow_redeploy(name);
                self.annotate(name, SYNC, Some(format!(r#"{{"id": "{id}"}}"#)));
            }
            _ => {
                self.cluster.monitors.remove(name);
                self.books.orders.forget();
                self.monitor_changed(name);
            }
        }
    }

    fn steer_rollout(&mut self, name: &BundleName) {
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

    fn resume(&mut self, name: &BundleName) {
        self.annotate(name, SUSPEND_REASON, None);
        self.annotate(name, ROLLBACK, None);
    }

    pub fn approve(&mut self, name: &BundleName) {
        let Some(id) = self.cluster.monitors.get(name).map(|monitor| monitor.content.0.deployment_id.clone()) else {
            return;
        };
        self.books.approved.insert(id.clone());
        self.annotate(name, APPROVED, Some(id));
    }

    fn tamper(&mut self) {
        let Some(key) = self.random.choice(self.cluster.objects.keys().cloned().collect::<Vec<_>>()) else { return };
        self.trace(|| format!("! edit {key}"));
        self.cluster.objects.entry(key.clone()).and_modify(|object| object.is_edited = true);
        self.object_changed(&key);
    }

    fn change_inputs(&mut self, name: &BundleName) {
        let content = self.next_number();
        self.trace(|| format!("! change the inputs of {name}"));
        if self.chance(2) {
            self.cluster.values.insert(name.clone(), content);
            self.process.watches[2].push_back(News::Other(Event::InputsChanged(name.clone())));
        } else {
            self.originals.insert(name.clone(), content);
            let offer = self.offers.get(name).cloned().map(|offer| Offer { generation: offer.generation + 1, ..offer });
            self.offer(name, offer);
        }
    }

    /// Something that a bundle may come to list, or to overwrite with a copy.
    fn make_by_hand(&mut self, name: &BundleName) {
        let all = [
            object("Namespace", "", SPACE),
            object(CLAIM, SPACE, name),
            object(CLAIM, SPACE, "theirs"),
            object("ConfigMap", HOME, "shared"),
            secret(name, 0),
        ];
        let made = self.random.choice(all).unwrap();
        let key = ObjectKey::of(&made);
        if self.process.changing.is_empty() && !self.cluster.objects.contains_key(&key) {
            self.trace(|| format!("! make {key}"));
            self.put(made);
            self.cluster.objects.get_mut(&key).unwrap().is_persons = true;
        }
    }

    /// Whoever may write Secrets in the release's namespace adds an object to a record, or empties it.
    fn forge(&mut self) {
        let Some(release) = self.random.choice(self.cluster.releases.keys().cloned().collect::<Vec<_>>()) else {
            return;
        };
        let (place, empties) = (self.random.usize(..self.cluster.records(&release).len()), self.chance(3));
        if self.process.changing.is_empty() {
            self.trace(|| format!("! forge record {place} of {release}, empties={empties}"));
            let record = &mut self.cluster.releases.get_mut(&release).unwrap()[place];
            let kept = record.objects.iter().filter(|_| !empties).cloned();
            record.set_objects(kept.chain([object("ConfigMap", SPACE, "forged")]).collect());
            record.is_forged = true;
            self.records_changed(&release);
        }
    }

    fn decide_on_data(&mut self, choice: &str) {
        let Some(retained) = self.random.choice(self.retained()) else { return };
        self.trace(|| format!("! {choice} the deletion of {}", retained.object));
        self.books.confirmed_data.extend((choice == "confirm").then_some(retained.uid));
        let key = ObjectKey::of(&retained.note);
        self.cluster.objects.get_mut(&key).unwrap().body.set_annotation(REMOVAL, choice);
        self.object_changed(&key);
    }

    /// What the agent's other watches and its background jobs find.
    fn run_background_job(&mut self, name: &BundleName) {
        let events = match self.random.u8(..6) {
            0 => vec![Event::KindsChanged, Event::Reconnected],
            1 => vec![Event::Versions { server: "v1.35.0".into() }, Event::NodesChanged],
            2 => vec![Event::SourceChecked(name.clone(), Condition::default()), Event::Repair],
            3 => return self.is_group_down ^= self.process.changing.is_empty(),
            _ => self.strays().into_iter().map(|stray| Event::Stray(Box::new(stray))).collect(),
        };
        self.process.watches[2].extend(events.into_iter().map(News::Other));
    }

    fn strays(&self) -> Vec<Stray> {
        let is_marked = |body: &Value| body.annotation(marks::AGENT) == AGENT;
        let copy = |live: Value| Stray::Copy { bundle: live.label(marks::COPIED_FOR).into(), live };
        let deployed = self.cluster.objects.values().filter(|each| is_marked(&each.body) && !each.bundle().is_empty());
        let orphans = deployed.filter(|each| {
            !self.cluster.releases.contains_key(&each.holder())
                && self.retained().iter().all(|note| note.uid != each.body.uid())
        });
        let ledgers = self.cluster.ledgers.keys().filter(|release| !self.cluster.releases.contains_key(release));
        let orphans = orphans.map(|each| Stray::Orphan { live: each.body.clone(), release: each.holder() });
        orphans
            .chain(ledgers.cloned().map(Stray::Ledger))
            .chain(self.copies().into_iter().filter(is_marked).map(copy))
            .collect()
    }
}

impl Simulation {
    pub fn incident(&mut self) {
        let mut world = self.world.borrow_mut();
        let name: BundleName = world.random.choice(BUNDLES).unwrap().into();
        match world.random.u8(..58) {
            0..15 | 47 => world.act_as_user(&name),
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
            35..37 => world.change_inputs(&name),
            37..40 => world.make_by_hand(&name),
            40 => world.forge(),
            41 => world.decide_on_data("confirm"),
            42 => world.decide_on_data("cancel"),
            43..46 => world.run_background_job(&name),
            46 => {
                world.trace(|| "! stop".into());
                drop(world);
                self.stop_and_restart();
            }
            48 => world.damage_store(&name),
            49 => world.lose_release(&name),
            54.. => world.give_order(&name),
            kind @ 50.. => {
                let prepares = kind > 51 && world.is_connected;
                drop(world);
                if prepares {
                    self.prepare_by_day(&name);
                }
                self.long_outage(&name);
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
                for name in offers.keys() {
                    world.books.allow_redeploy(name);
                }
                world.offers = offers;
                world.disconnect();
            }
            1 => {
                world.trace(|| "! restore the cluster's etcd".into());
                world.cluster = cluster;
                world.books.orders.forget();
                world.note_restored_indexes();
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
        (world.failure_rate, world.is_group_down) = (0, false);
        world.skip_to_window();
        for (name, offer) in world.offers.clone() {
            world.offer(&name, Some(Offer { is_paused: false, staged: None, ..offer.clone() }));
            if matches!(offer.version.flaw, Some(Flaw::HookFails | Flaw::HookBlocked | Flaw::DeadWebhook))
                || offer.version.depends_on.is_some()
                || !offer.version.takes_ownership
            {
                world.publish(&name, false);
            }
        }
        // A release answers only for its own webhooks, so a person deletes those that other releases have left.
        let offers = world.offers.clone();
        let is_named = |each: &LiveObject| {
            offers
                .get(each.bundle())
                .is_some_and(|offer| offer.version.release == each.holder() && each.holder().name != "common")
        };
        world.cluster.objects.retain(|key, each| key.kind != WEBHOOK || is_named(each));
        // While a rename is suspended, the old release gets its webhook back, and the rehearsal is rightly tried for ever.
        // So is a rollback by hand to the version that has that webhook.
        for name in offers.keys() {
            let is_in_the_way = |old: &Arc<Version>| old.id.starts_with(&**name) && old.flaw == Some(Flaw::DeadWebhook);
            if world.versions.values().any(is_in_the_way) {
                world.withdraw_orders(name);
                world.resume(name);
            }
        }
        world.connect();
        // While the next version waits, the rebuild of one that may not adopt an object is rightly tried for ever.
        let may_not_adopt = |name: &&BundleName| {
            let is_lost = world.cluster.records(&offers[*name].version.release).iter().all(|it| !has_run(&it.revision));
            is_lost && world.versions.values().any(|each| each.id.starts_with(&***name) && !each.takes_ownership)
        };
        let blocked: Vec<_> = offers.keys().filter(may_not_adopt).collect();
        drop(world);
        for name in blocked {
            self.run_steps(300);
            self.world.borrow_mut().approve(name);
        }
        self.run_until_quiet();
        let mut world = self.world.borrow_mut();
        for name in world.offers.keys().cloned().collect::<Vec<_>>() {
            world.withdraw_orders(&name);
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
            !is_named
                && world.process.changing.is_empty()
                && !world.cluster.releases.contains_key(release)
                && !world.books.is_at_work(release)
        };
        for (release, mut records) in
            backup.releases.into_iter().filter(|(release, _)| is_unknown(self, release)).collect::<Vec<_>>()
        {
            self.trace(|| format!("! restore the application {release}"));
            for record in &mut records {
                (record.revision.uid, record.revision.looks_restored) = (self.next_number().to_string(), true);
            }
            for (key, object) in backup.objects.iter().filter(|(_, object)| object.holder() == release) {
                let mut restored = LiveObject { is_persons: false, ..object.clone() };
                restored.body.set_meta("uid", self.next_number().to_string());
                self.cluster.objects.entry(key.clone()).or_insert(restored);
                self.object_changed(key);
            }
            self.books.confirmed.remove(&release);
            // What a bundle had asked for has ended with its DriftMonitor.
            let monitors = &self.cluster.monitors;
            self.books.process.keeps.retain(|(name, each), _| *each != release || monitors.contains_key(name));
            self.books.restored.extend(records.iter().map(|record| record.revision.uid.clone()));
            self.cluster.releases.insert(release.clone(), records);
            self.records_changed(&release);
        }
        self.collect();
    }
}

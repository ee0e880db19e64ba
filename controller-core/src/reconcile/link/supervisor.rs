//! Keeps a working credential in use: the stored one, or a new one when that is absent or refused.

use std::sync::Arc;

use tokio::sync::Notify;

use super::intake;
use super::state::Contact;
use crate::cluster::resource::Kind;
use crate::cluster::watch::{self, Scope, Task, WatchEvent};
use crate::reconcile::agent::Agent;
use crate::retry::Backoff;
use crate::upstream::config::AgentConfig;
use crate::upstream::credential::{self, Credential};
use crate::upstream::manager::Upstream;
use crate::upstream::registration::{BOOTSTRAP_SECRET, Bootstrap};

type Problem = Box<dyn std::error::Error + Send + Sync>;

/// `given` comes from `--upstream-kubeconfig`, and is never replaced.
pub async fn supervise(agent: Arc<Agent>, given: Option<Upstream>) {
    if let Some(upstream) = given {
        return intake::follow(agent, upstream).await;
    }
    let changed = Arc::new(Notify::new());
    let _watches = [credential::SECRET, BOOTSTRAP_SECRET].map(|name| {
        let (changed, scope) = (changed.clone(), Scope::named(Kind::secrets(), &agent.settings.namespace, name));
        let handle = move |event: WatchEvent<'_>| {
            if matches!(event, WatchEvent::Seen(_) | WatchEvent::Deleted(_) | WatchEvent::Listed) {
                changed.notify_one();
            }
        };
        Task::spawn(watch::watch((*agent.cluster).clone(), scope, handle))
    });
    let mut contacts = agent.link.contacts();
    let mut supervisor = Supervisor { agent, following: None, registering: None, said: String::new() };
    let mut failures = 0;
    loop {
        contacts.mark_unchanged();
        match supervisor.step().await {
            Ok(()) => failures = 0,
            Err(problem) => {
                failures += 1;
                supervisor.say(&problem.to_string());
            }
        }
        tokio::select! {
            () = changed.notified() => {}
            _ = contacts.changed() => {}
            () = tokio::time::sleep(Backoff::seconds(1, 30).delay(failures)), if failures > 0 => {}
        }
    }
}

struct Supervisor {
    agent: Arc<Agent>,
    following: Option<(Credential, Task)>,
    /// With the version of the bootstrap Secret that it uses.
    registering: Option<(String, Task)>,
    said: String,
}

impl Supervisor {
    async fn step(&mut self) -> Result<(), Problem> {
        let agent = self.agent.clone();
        let stored = Credential::read(&agent.cluster).await?;
        let mut unusable = None;
        if let Some(credential) =
            stored.clone().filter(|stored| self.following.as_ref().is_none_or(|(used, _)| used != stored))
        {
            match credential.connect(&AgentConfig::read(&agent.cluster).await?, agent.settings.upstream_qps).await {
                Ok(upstream) => {
                    self.following = None;
                    agent.set_contact(Contact::Pending);
                    self.following = Some((credential, Task::spawn(intake::follow(agent.clone(), upstream))));
                }
                Err(error) => unusable = Some(error),
            }
        }
        if self.following.is_none() {
            agent.set_contact(Contact::Refused);
        }
        // An unreachable manager is not a refused credential.
        let is_refused = *agent.link.contact.borrow() == Contact::Refused;
        if stored.is_some() && unusable.is_none() && !is_refused {
            // A registration that has stored its credential has only the bootstrap Secret left to delete.
            return Ok(());
        }
        let Some(bootstrap) = Bootstrap::read(&agent.cluster).await? else {
            self.registering = None;
            if let Some(error) = unusable {
                self.say(&format!("{error}; mend it, or register again with a Secret {BOOTSTRAP_SECRET}"));
            } else if self.following.is_none() {
                self.say(&format!(
                    "the namespace {} has neither the Secret {} nor {BOOTSTRAP_SECRET}; create the latter, or set --upstream-kubeconfig",
                    agent.settings.namespace,
                    credential::SECRET,
                ));
            }
            return Ok(());
        };
        if self.registering.as_ref().is_none_or(|(version, _)| version != bootstrap.version()) {
            self.registering = Some((bootstrap.version().into(), Task::spawn(register(agent, bootstrap))));
        }
        Ok(())
    }

    fn say(&mut self, problem: &str) {
        if self.said != problem {
            tracing::error!(problem, "no usable credential for the manager");
            self.said = problem.into();
        }
        if self.following.is_none() {
            self.agent.set_contact(Contact::Refused);
        }
    }
}

/// Tries until it succeeds, but only while no credential is accepted.
async fn register(agent: Arc<Agent>, bootstrap: Bootstrap) {
    for failures in 1.. {
        let attempt = async {
            let config = AgentConfig::read(&agent.cluster).await?;
            Ok::<(), Problem>(bootstrap.register(&agent.cluster, &config, agent.settings.upstream_qps).await?)
        };
        let Err(error) = attempt.await else { return };
        tracing::error!(%error, "registration failed");
        tokio::time::sleep(Backoff::seconds(1, 45).delay(failures)).await;
        let mut contacts = agent.link.contacts();
        let _ = contacts.wait_for(|contact| *contact == Contact::Refused).await;
    }
}

//! A worker's line to the lifecycle: reports go out, orders come in.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;

use crate::lifecycle::effect::Order;
use crate::lifecycle::event::Report;
use crate::lifecycle::gate::Warrant;
use crate::lifecycle::{Claim, Name};

/// After this long, a Helm that has nothing to wait for gives up its permit all the same.
pub const COMPUTING: Duration = Duration::from_secs(10);
/// After this long, a Helm that has hooks is taken to wait for them.
pub const WAITING: Duration = Duration::from_millis(500);

pub struct Session {
    pub bundle: Name,
    pub report: Box<dyn Fn(Report) + Send + Sync>,
    pub orders: UnboundedReceiver<Order>,
}

impl Session {
    pub async fn ask(&mut self, report: Report) -> Order {
        (self.report)(report);
        self.next_order().await
    }

    pub async fn next_order(&mut self) -> Order {
        self.orders.recv().await.unwrap_or(Order::Stop)
    }

    /// Waits until no other release is at work on the same objects. `None` if the job is called off.
    pub async fn claim(&mut self, claim: Claim) -> Option<Warrant> {
        if let Order::Apply(warrant) = self.ask(Report::Claims(claim)).await { Some(warrant) } else { None }
    }

    /// For work that may be dropped half way, and during which any order can only be `Stop`.
    pub async fn unless_stopped<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            done = work => Some(done),
            _ = self.next_order() => None,
        }
    }

    /// The same for work under a Helm permit, which is given up if that takes long: a template may loop.
    pub async fn compute<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = std::pin::pin!(work);
        if let Ok(done) = tokio::time::timeout(COMPUTING, self.unless_stopped(&mut work)).await {
            return done;
        }
        (self.report)(Report::Waiting(None));
        self.unless_stopped(work).await
    }

    /// Waits for a run of Helm, and gives up the Helm permit if that takes long.
    pub async fn outwait<T>(&self, run: impl Future<Output = T>, has_hooks: bool) -> T {
        let mut run = std::pin::pin!(run);
        if let Ok(done) = tokio::time::timeout(if has_hooks { WAITING } else { COMPUTING }, &mut run).await {
            return done;
        }
        (self.report)(Report::Waiting(None));
        run.await
    }
}

//! A worker's line to the lifecycle: reports go out, orders come in.

use std::sync::Arc;
use std::time::Duration;

use flume::r#async::RecvStream;
use futures::StreamExt;
use tokio::time::{sleep, timeout};

use crate::api::keys::BundleName;
use crate::cluster::watch::Task;
use crate::helm::guard;
use crate::lifecycle::effect::Order;
use crate::lifecycle::event::{Notice, Report};

/// How long one step of a job keeps its worker and its Helm permit. A template may loop, and a webhook may hang.
const TURN: Duration = Duration::from_secs(10);
/// After this long, a Helm that has hooks is taken to wait for them.
pub const WAITING: Duration = Duration::from_millis(500);

pub struct Session {
    pub bundle: BundleName,
    report: Arc<dyn Fn(Report) + Send + Sync>,
    /// An empty channel of tokio's takes kilobytes.
    orders: RecvStream<'static, Order>,
    turn: Option<Task>,
}

impl Session {
    pub fn new(bundle: BundleName, report: Arc<dyn Fn(Report) + Send + Sync>, orders: flume::Receiver<Order>) -> Self {
        Self { bundle, report, orders: orders.into_stream(), turn: None }
    }

    pub fn notify(&self, notice: Notice) {
        (self.report)(Report::Notice(notice));
    }

    /// For work that has notices to give while the session waits for an order.
    pub fn notifier(&self) -> impl Fn(Notice) + Send + Sync + use<> {
        let report = self.report.clone();
        move |notice| report(Report::Notice(notice))
    }

    /// Each answer begins a turn.
    pub async fn ask(&mut self, report: impl Into<Report>) -> Order {
        self.turn = None;
        (self.report)(report.into());
        let order = self.next_order().await;
        self.begin_turn();
        order
    }

    /// On a task of its own, since the job may be computing when the time is up.
    pub fn begin_turn(&mut self) {
        let report = self.report.clone();
        self.turn = Some(Task::spawn(async move {
            sleep(TURN).await;
            // The next job would only unpack its files, and wait for memory with them.
            while guard::is_full() {
                sleep(WAITING).await;
            }
            report(Report::Notice(Notice::Slow));
        }));
    }

    async fn next_order(&mut self) -> Order {
        self.orders.next().await.unwrap_or(Order::Stop)
    }

    /// For work that may be dropped half way, and during which any order can only be `Stop`.
    pub async fn unless_stopped<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            done = work => Some(done),
            _ = self.next_order() => None,
        }
    }

    /// Waits for a run of Helm, and gives up the Helm permit early if that has hooks to wait for.
    pub async fn outwait<T>(&self, run: impl Future<Output = T>, has_hooks: bool) -> T {
        let mut run = std::pin::pin!(run);
        if has_hooks {
            match timeout(WAITING, &mut run).await {
                Ok(done) => return done,
                Err(_) => self.notify(Notice::Waiting(None)),
            }
        }
        run.await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_step_that_outlasts_its_turn_is_reported_and_a_wait_for_an_order_is_not() {
        let ((orders, receiver), (reports, reported)) = (flume::unbounded(), flume::unbounded());
        let mut session = Session::new("shop".into(), Arc::new(move |each| reports.send(each).unwrap()), receiver);
        let slow_reports = || reported.drain().filter(|each| matches!(each, Report::Notice(Notice::Slow))).count();
        session.begin_turn();
        sleep(TURN / 2).await;
        tokio::join!(session.ask(crate::lifecycle::event::DeployReport::Fetched), async {
            sleep(TURN * 3).await;
            orders.send(Order::Read).unwrap();
        });
        assert_eq!(slow_reports(), 0);
        sleep(TURN * 3).await;
        assert_eq!(slow_reports(), 1);
    }
}

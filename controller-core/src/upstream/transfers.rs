//! Lets as many downloads run at once as the link carries.
//!
//! On a thin link, many at once all end late or never. So a burst begins with one, and
//! each that ends quickly makes room for one more.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};

const MAX_AT_ONCE: usize = 4;
/// A few round trips by satellite.
const QUICK: Duration = Duration::from_secs(2);
/// One download that crawls must not keep out all others. An API server gives a Content less than this.
const MAX_TURN: Duration = Duration::from_secs(75);

/// Each server has a queue of its own, so that one that is down delays no other. A queue ends with its burst.
#[derive(Default)]
pub struct Transfers(Mutex<HashMap<String, Weak<Burst>>>);

struct Burst {
    turns: Semaphore,
    width: Mutex<usize>,
}

impl Transfers {
    pub async fn run<T>(&self, server: &str, transfer: impl Future<Output = T>) -> T {
        let burst = self.burst(server);
        let turn = burst.turns.acquire().await;
        let (began, mut transfer) = (Instant::now(), std::pin::pin!(transfer));
        let done = timeout(MAX_TURN, &mut transfer).await;
        burst.end_turn(turn.ok(), began.elapsed() <= QUICK);
        match done {
            Ok(done) => done,
            Err(_) => transfer.await,
        }
    }

    fn burst(&self, server: &str) -> Arc<Burst> {
        let mut bursts = self.0.lock();
        bursts.retain(|_, burst| burst.strong_count() > 0);
        bursts.get(server).and_then(Weak::upgrade).unwrap_or_else(|| {
            let burst = Arc::new(Burst { turns: Semaphore::new(1), width: Mutex::new(1) });
            bursts.insert(server.into(), Arc::downgrade(&burst));
            burst
        })
    }
}

impl Burst {
    fn end_turn(&self, turn: Option<SemaphorePermit<'_>>, was_quick: bool) {
        let mut width = self.width.lock();
        if was_quick && *width < MAX_AT_ONCE {
            self.turns.add_permits(1);
            *width += 1;
        } else if let Some(turn) = turn.filter(|_| !was_quick && *width > 1) {
            turn.forget();
            *width -= 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    /// After how many seconds each of `count` transfers ends, which take `length` each.
    async fn burst(transfers: &Transfers, count: usize, length: Duration) -> Vec<u64> {
        let began = Instant::now();
        let one = async |_| {
            transfers.run("one", async { sleep(length).await }).await;
            began.elapsed().as_secs()
        };
        join_all((0..count).map(one)).await
    }

    #[tokio::test(start_paused = true)]
    async fn quick_transfers_widen_the_way_and_slow_ones_go_one_by_one() {
        let transfers = Transfers::default();
        assert_eq!(burst(&transfers, 7, Duration::from_secs(1)).await, [1, 2, 2, 3, 3, 3, 3]);
        assert_eq!(burst(&transfers, 3, Duration::from_secs(17)).await, [17, 34, 51]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_transfer_that_crawls_gives_up_its_turn_and_goes_on() {
        assert_eq!(burst(&Transfers::default(), 2, Duration::from_mins(10)).await, [600, 675]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_hangs_delays_no_other() {
        let transfers = Transfers::default();
        let hung = transfers.run("other", std::future::pending::<()>());
        tokio::select! {
            biased;
            () = hung => unreachable!(),
            ends = burst(&transfers, 1, Duration::from_secs(1)) => assert_eq!(ends, [1]),
        }
    }
}

//! Lets as many downloads run at once as the link carries.
//!
//! On a thin link, many at once all end late or never, and crowd out the heartbeat. So a burst begins with one, and
//! each that ends quickly makes room for one more.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};

const MAX_AT_ONCE: usize = 16;
/// A few round trips by satellite.
const QUICK: Duration = Duration::from_secs(2);
/// One download that crawls must not keep out all others. A Content takes less on the thinnest link.
const MAX_TURN: Duration = Duration::from_secs(45);

pub struct Transfers {
    turns: Semaphore,
    state: Mutex<State>,
}

struct State {
    width: usize,
    last_end: Instant,
}

impl Transfers {
    pub fn new() -> Self {
        Self { turns: Semaphore::new(1), state: Mutex::new(State { width: 1, last_end: Instant::now() }) }
    }

    pub async fn run<T>(&self, transfer: impl Future<Output = T>) -> T {
        self.narrow_after_a_pause();
        let turn = self.turns.acquire().await;
        let (began, mut transfer) = (Instant::now(), std::pin::pin!(transfer));
        let done = timeout(MAX_TURN, &mut transfer).await;
        self.end_turn(turn.ok(), began.elapsed() <= QUICK);
        match done {
            Ok(done) => done,
            Err(_) => transfer.await,
        }
    }

    fn end_turn(&self, turn: Option<SemaphorePermit<'_>>, was_quick: bool) {
        let mut state = self.state.lock();
        state.last_end = Instant::now();
        if was_quick && state.width < MAX_AT_ONCE {
            self.turns.add_permits(1);
            state.width += 1;
        } else if let Some(turn) = turn.filter(|_| !was_quick && state.width > 1) {
            turn.forget();
            state.width -= 1;
        }
    }

    /// The next bundles may be far larger than the last.
    fn narrow_after_a_pause(&self) {
        let mut state = self.state.lock();
        if state.last_end.elapsed() > QUICK {
            state.width -= self.turns.forget_permits(state.width - 1);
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
            transfers.run(async { sleep(length).await }).await;
            began.elapsed().as_secs()
        };
        join_all((0..count).map(one)).await
    }

    #[tokio::test(start_paused = true)]
    async fn quick_transfers_widen_the_way_and_slow_ones_go_one_by_one() {
        let transfers = Transfers::new();
        assert_eq!(burst(&transfers, 7, Duration::from_secs(1)).await, [1, 2, 2, 3, 3, 3, 3]);
        sleep(Duration::from_mins(1)).await;
        assert_eq!(burst(&transfers, 3, Duration::from_secs(17)).await, [17, 34, 51]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_transfer_that_crawls_gives_up_its_turn_and_goes_on() {
        assert_eq!(burst(&Transfers::new(), 2, Duration::from_mins(10)).await, [600, 645]);
    }
}

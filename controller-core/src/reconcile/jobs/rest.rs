//! Shrinks the agent's memory after work.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::yield_now;
use tokio::time::sleep;

use crate::heap;
use crate::reconcile::agent::Agent;

const INTERVAL: Duration = Duration::from_secs(5);
const PACKED_AT_ONCE: usize = 16;

pub async fn run(agent: Arc<Agent>) {
    loop {
        sleep(INTERVAL).await;
        while !agent.rest(PACKED_AT_ONCE) {
            yield_now().await;
        }
        heap::give_back();
    }
}

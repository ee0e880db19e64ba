//! Keeps long computations off the two threads that all bundles share.
//!
//! A job starts on those threads. Once it meets a large input, the rest of it runs on a thread of its own, so that no
//! single computation has to remember to step aside.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinError;

/// This much takes a few milliseconds to parse or compare.
const LARGE: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Shared,
    Leaving,
    Own,
}

tokio::task_local! {
    static PLACE: Arc<Mutex<Place>>;
}

/// Runs a job that may call [`weigh`]. Dropping the future ends the job, wherever it runs.
pub async fn movable<T: Send + 'static>(job: impl Future<Output = T> + Send + 'static) -> T {
    let place = Arc::new(Mutex::new(Place::Shared));
    let mut job = Box::pin(PLACE.scope(place.clone(), job));
    let here = poll_fn(|cx| match job.as_mut().poll(cx) {
        Poll::Pending if *place.lock() == Place::Leaving => Poll::Ready(None),
        polled => polled.map(Some),
    });
    if let Some(done) = here.await {
        return done;
    }
    *place.lock() = Place::Own;
    let runtime = Handle::current();
    on_own_thread(move |dropped| runtime.block_on(unless(dropped, job))).await
}

/// Call it before work that takes time in proportion to `bytes`. Outside a [`movable`] job it does nothing.
pub async fn weigh(bytes: usize) {
    let Some(place) = PLACE.try_with(Arc::clone).ok().filter(|_| bytes >= LARGE) else { return };
    poll_fn(|cx| {
        let mut place = place.lock();
        if *place == Place::Own {
            return Poll::Ready(());
        }
        *place = Place::Leaving;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// For work whose cost cannot be told from its input, which may be compressed or have YAML aliases.
pub async fn step_aside() {
    weigh(LARGE).await;
}

/// Runs `work` on a runtime of its own, which nothing else can delay.
pub async fn apart<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> std::io::Result<T> {
    on_own_thread(move |dropped| match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            let done = runtime.block_on(unless(dropped, work));
            // Dropping it would wait for a lookup in the DNS that hangs.
            runtime.shutdown_background();
            done.map(Ok)
        }
        Err(error) => Some(Err(error)),
    })
    .await
}

async fn unless<T>(dropped: oneshot::Receiver<()>, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        _ = dropped => None,
        done = work => Some(done),
    }
}

/// `run` is told when its result is no longer wanted.
async fn on_own_thread<T: Send + 'static>(run: impl FnOnce(oneshot::Receiver<()>) -> Option<T> + Send + 'static) -> T {
    let (_wanted, dropped) = oneshot::channel();
    match tokio::task::spawn_blocking(move || run(dropped)).await.map_err(JoinError::try_into_panic) {
        Ok(Some(done)) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops this task too.
        Ok(None) | Err(Err(_)) => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use futures::{StreamExt, stream};

    use super::*;

    #[tokio::test]
    async fn a_job_leaves_the_shared_thread_at_its_first_large_input_and_stays_away() {
        let shared = thread::current().id();
        let one = move |bytes| async move {
            weigh(bytes).await;
            thread::current().id() == shared
        };
        let job = async move {
            let first = one(LARGE - 1).await;
            (first, stream::iter([LARGE; 2]).map(one).buffered(2).collect::<Vec<_>>().await, one(0).await)
        };
        assert_eq!(movable(job).await, (true, vec![false, false], false));
        assert!(one(LARGE).await);
    }

    #[tokio::test]
    async fn a_job_that_has_moved_ends_with_its_task() {
        let (alive, mut signs) = tokio::sync::mpsc::unbounded_channel();
        let task = tokio::spawn(movable(async move {
            step_aside().await;
            alive.send(()).unwrap();
            std::future::pending::<()>().await;
        }));
        assert_eq!(signs.recv().await, Some(()));
        task.abort();
        assert_eq!(signs.recv().await, None);
    }

    #[tokio::test]
    async fn work_apart_has_its_own_timers_while_the_shared_thread_is_blocked() {
        let (sender, ticks) = flume::bounded(1);
        let mut work = Box::pin(apart(async move {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            sender.send(()).unwrap();
        }));
        drop(futures::poll!(&mut work));
        ticks.recv().unwrap();
    }
}

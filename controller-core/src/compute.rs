//! Keeps long computations off the threads that renew the lease and answer events.

/// Runs `work`, which takes time in proportion to `bytes`. Small work is not worth a thread.
pub async fn heavy<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    const SMALL: usize = 16 << 10;
    if bytes < SMALL {
        return work();
    }
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

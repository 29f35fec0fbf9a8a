//! Runs file and CPU work on tokio's blocking pool, since one thread runs all of the gateway's tasks.

use tokio::task::{JoinHandle, spawn_blocking};

pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    join(&mut spawn_blocking(work)).await
}

/// Cancel-safe. Propagates the task's panic, and never returns if the runtime is shutting down.
pub(crate) async fn join<T>(task: &mut JoinHandle<T>) -> T {
    match task.await.map_err(|error| error.try_into_panic()) {
        Ok(output) => output,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => std::future::pending().await,
    }
}

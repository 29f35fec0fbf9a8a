//! Owns the gateway's tasks, so that all can be aborted at once. An abort loses nothing that a crash would not.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Poll;

use derive_new::new;
use futures_util::FutureExt;
use tokio::task::JoinSet;

use super::panic_flag::PanicFlag;

type PollGuard = Arc<dyn Fn() -> bool + Send + Sync>;

/// A clone shares the set of tasks.
#[derive(Clone, new)]
pub(crate) struct Tasks {
    panic_flag: PanicFlag,
    #[new(default)]
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    running: JoinSet<()>,
    is_aborted: bool,
    guard: Option<PollGuard>,
}

impl Tasks {
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let panic_flag = self.panic_flag.clone();
        let task = AssertUnwindSafe(task).catch_unwind().map(move |result| {
            if result.is_err() {
                panic_flag.set();
            }
        });
        let mut state = lock(&self.state);
        while state.running.try_join_next().is_some() {}
        match state.guard.clone() {
            _ if state.is_aborted => {}
            Some(guard) => drop(state.running.spawn(poll_while(guard, Box::pin(task)))),
            None => drop(state.running.spawn(task)),
        }
    }

    pub(crate) fn abort(&self) {
        let mut state = lock(&self.state);
        state.is_aborted = true;
        state.running.abort_all();
    }

    /// Accepts tasks again. Each is polled only while `guard` returns `true`, so none runs after the lease expires.
    pub(crate) fn resume(&self, guard: impl Fn() -> bool + Send + Sync + 'static) {
        let mut state = lock(&self.state);
        state.is_aborted = false;
        state.guard = Some(Arc::new(guard));
    }
}

async fn poll_while(guard: PollGuard, task: impl Future<Output = ()>) {
    let mut task = pin!(task);
    poll_fn(|context| if guard() { task.as_mut().poll(context) } else { Poll::Pending }).await;
}

/// Ignores poisoning: no mutex in this crate guards a multi-step update, so its data stays consistent after a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! Runs the file checks of each transaction, and wakes the checkpointer when it has work, so that it need not poll.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::drivers::sqlite::file_guard::FileGuard;
use crate::sql::Result;

/// A WAL of this many frames is checkpointed. It is SQLite's default.
const CHECKPOINT_FRAMES: u32 = 1000;

pub(crate) struct WalMonitor {
    pub(crate) guard: FileGuard,
    /// Set from a wake-up until the checkpointer has no work left.
    is_checkpointer_busy: AtomicBool,
    wake_checkpointer: Box<dyn Fn() + Send + Sync>,
}

impl WalMonitor {
    pub(crate) fn new(guard: FileGuard, wake_checkpointer: impl Fn() + Send + Sync + 'static) -> Self {
        Self { guard, is_checkpointer_busy: AtomicBool::new(false), wake_checkpointer: Box::new(wake_checkpointer) }
    }

    pub(crate) fn verify_files(&self) -> Result<()> {
        self.guard.verify().inspect_err(|_| self.wake())
    }

    pub(crate) fn record_commit(&self) {
        if self.is_checkpoint_due() {
            self.wake();
        }
    }

    pub(crate) fn is_checkpoint_due(&self) -> bool {
        self.guard.count_unfinished_wal_frames() >= CHECKPOINT_FRAMES
    }

    pub(crate) fn is_checkpointer_busy(&self) -> bool {
        self.is_checkpointer_busy.load(Ordering::Relaxed)
    }

    pub(crate) fn set_checkpointer_busy(&self, is_busy: bool) {
        self.is_checkpointer_busy.store(is_busy, Ordering::Relaxed);
    }

    fn wake(&self) {
        if !self.is_checkpointer_busy.swap(true, Ordering::Relaxed) {
            (self.wake_checkpointer)();
        }
    }
}

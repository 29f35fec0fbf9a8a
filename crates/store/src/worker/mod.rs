//! The store's two threads: the worker, which runs every transaction, and a SQLite file's checkpointer.

pub(crate) mod checkpointer;
pub(crate) mod group_commit;

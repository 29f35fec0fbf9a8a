//! Files that pass between users and agents.

pub(crate) mod answer_file;
pub(crate) mod deferred;
pub(crate) mod fetch;
pub(crate) mod outgoing_file;
pub(crate) mod storage;
pub(crate) mod transcription;
pub(crate) mod uploads;

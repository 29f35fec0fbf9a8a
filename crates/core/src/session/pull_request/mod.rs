//! A session's pull request. Users' commands become stored tasks, and each step of a task is one operation on git or
//! on the forge. While no task is due, the watch polls.
//!
//! | Module | Responsibility |
//! |---|---|
//! | `requests` | Users' commands, the agent's proposals, and spawning from an issue or a pull request |
//! | `schedule` | Which operation runs next, and when |
//! | `results` | The outcome of a task's operation |
//! | `watching` | The outcome of a poll, automatic fixes and the merge |
//! | `cancellation` | `/acp cancel`, closing and restoring |
//! | `report` | The state message and the notices |

mod cancellation;
mod report;
mod requests;
mod results;
mod schedule;
mod watching;

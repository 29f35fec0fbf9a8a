//! The rules of the requests that no existing session decides. The gateway supplies the facts from the store and the
//! file system.

mod delegation;
pub mod fork;
pub mod schedule;
pub mod source_reference;
pub mod spawn;
pub mod warm;

mod initial_options;
#[cfg(test)]
mod tests;

//! Approvals, questions and the options that govern them.

mod modals;
mod options;
mod questions;
mod requests;
mod tool_inputs;

//! End-to-end tests of the HTTP API and the console login, against the real binary.

mod bad_input;
mod console;
mod files;
mod inbox;
mod limits;
mod overview;
mod sessions;
mod threads;
mod tokens;

//! First-run setup with the real binary. Each test has its own home directory.
#![cfg(target_os = "linux")]

mod fixture;
mod flags;
mod service;
mod terminal;

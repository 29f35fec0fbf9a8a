//! Agents and keepers: starts, stops and gateway restarts.

mod background;
mod isolation;
mod keeper;
#[cfg(target_os = "linux")]
mod leaks;
mod lifecycle;
mod restarts;
mod stopping;

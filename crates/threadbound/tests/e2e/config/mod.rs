//! Tests of config keys against the real binary: each fails if its key is ignored. The scenario, CLI and backend tests
//! cover the remaining keys.

mod accounts;
mod agents;
mod gateway;
mod reload;
mod streaming;
mod timeouts;
mod warm_pool;

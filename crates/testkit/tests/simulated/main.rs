//! Production code against the simulators. They share one test binary, so that tests that wait run alongside CPU-bound
//! ones.

mod crashes;
mod discord_adapter;

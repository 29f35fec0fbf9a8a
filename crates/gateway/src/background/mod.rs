//! Work that no request starts: startup, schedules, maintenance, fleet membership and the watchdog.

pub(crate) mod heartbeat;
pub(crate) mod incoming;
pub(crate) mod maintenance;
pub(crate) mod node;
pub(crate) mod outage_cancel;
pub(crate) mod roles;
pub(crate) mod scheduler;
pub(crate) mod startup;
pub(crate) mod watchdog;

mod shared_data;

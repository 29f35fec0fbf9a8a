//! Runs this gateway as one of several nodes on a PostgreSQL store: session assignment, membership and RPC.
//!
//! A node works only during a term. Losing a term is handled like a crash: all tasks are aborted, and the next term
//! starts from the store.

mod handle;
mod lease;
mod local_node;
mod node_config;
mod rpc;
mod sessions;
mod wire;

pub(crate) use handle::FleetHandle;
pub(crate) use lease::{HEARTBEAT_INTERVAL, LEASE_DURATION, iterate_rpc_retry_delays};
pub(crate) use local_node::Fleet;
pub use node_config::NodeConfig;
pub(crate) use rpc::{Incoming, RpcTransport, encode};
pub(crate) use sessions::SessionLease;
pub(crate) use wire::{Notice, RequestWithFiles, RpcCall, SpawnPlanRequest};

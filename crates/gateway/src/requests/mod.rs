//! Handles a user's request from chat or the API. A planner turns it into a [`Plan`] and changes nothing. The executor
//! then commits the plan, and stores its result with the request's idempotency key.

mod diff;
mod erase;
mod executor;
mod finder;
mod focus;
mod host_grants;
mod placement;
mod plan;
mod planner;
mod query;
mod read_commands;
mod reopen;
mod resolver;
mod results;
mod router;
mod rpc_handler;
mod schedule;
mod search_index;
mod spawn;
mod stop;
mod tool_log;
mod tools;
mod usage;
mod worktrees;

pub(crate) use diff::DiffReader;
pub(crate) use erase::Eraser;
pub(crate) use executor::RequestExecutor;
pub(crate) use finder::SessionFinder;
pub(crate) use focus::FocusPlanner;
pub(crate) use host_grants::HostPlanner;
pub(crate) use plan::Plan;
pub(crate) use planner::RequestPlanner;
pub(crate) use query::SessionQueries;
pub(crate) use read_commands::ReadCommands;
pub(crate) use resolver::ActionResolver;
pub(crate) use results::ResultCommitter;
pub(crate) use router::SessionRouter;
pub(crate) use rpc_handler::RpcHandler;
pub(crate) use schedule::SchedulePlanner;
pub(crate) use search_index::SearchIndexer;
pub(crate) use spawn::SpawnPlanner;
pub(crate) use stop::{FallbackStop, is_stop_explained};
pub(crate) use tools::ToolPlanner;
pub(crate) use usage::UsageReader;
pub(crate) use worktrees::WorktreeInventory;

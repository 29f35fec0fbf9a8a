//! Files to and from the agent.

mod incoming;
mod outgoing;

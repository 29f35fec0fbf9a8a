//! The log of a session's tool calls, which `/acp log` shows. It is derived from the events alone.

mod builder;
mod render;
#[cfg(test)]
mod tests;

pub use self::builder::{LogBuilder, TurnLog};
pub use self::render::render_log;

//! Who may use the bot, and what an agent may not reveal or do.

mod agent_text;
mod allowlists;
mod members;
mod presets;

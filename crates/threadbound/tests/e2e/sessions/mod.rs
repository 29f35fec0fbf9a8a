//! Spawning, prompting and scheduling sessions.

mod commands;
mod delegation;
mod hand_off;
mod history;
mod persistence;
mod prewarm;
mod projects;
mod provider_errors;
mod queue;
mod schedules;
mod search;
mod spawning;
mod spending;
mod turns;

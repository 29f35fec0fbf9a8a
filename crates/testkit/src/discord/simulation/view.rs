//! Read-only accessors on the simulator state, for tests.

use std::fmt;

use serde_json::Value;

use super::interactions::Interaction;
use super::sockets::GatewayStats;
use super::state::SimState;
use crate::discord::model::call::{Call, Route};
use crate::discord::model::channel::Channel;
use crate::discord::model::fault_rule::FaultRuleId;
use crate::discord::model::fixture_ids::{BOT, find_username};
use crate::discord::model::id::Id;
use crate::discord::model::message::{Message, Origin};

const CALLS_IN_TRANSCRIPT: usize = 40;

impl SimState {
    pub fn channel(&self, id: Id) -> Option<&Channel> {
        self.channels.get(&id)
    }

    pub fn threads_in(&self, parent: Id) -> Vec<&Channel> {
        self.channels.values().filter(|thread| thread.parent() == Some(parent) && !thread.deleted).collect()
    }

    /// Any message that ever existed.
    pub fn message(&self, id: Id) -> &Message {
        &self.messages[&id]
    }

    /// The public messages of a channel, oldest first, without system messages.
    pub fn messages(&self, channel: Id) -> Vec<&Message> {
        let public = self.messages.keys().filter_map(|id| self.public_message(channel, *id).ok());
        public.filter(|message| !message.origin.is_system_message()).collect()
    }

    pub fn bot_messages(&self, channel: Id) -> Vec<&Message> {
        self.messages(channel).into_iter().filter(|message| message.author == BOT).collect()
    }

    /// The bot's messages in a channel, joined by line breaks.
    pub fn bot_text(&self, channel: Id) -> String {
        self.bot_messages(channel).iter().map(|message| message.content.as_str()).collect::<Vec<_>>().join("\n")
    }

    pub fn interaction(&self, id: Id) -> &Interaction {
        &self.interactions[&id]
    }

    /// The responses to an interaction, ephemeral or not, excluding deferred ones that are still loading.
    pub fn replies(&self, interaction: Id) -> Vec<&Message> {
        let replies = self.messages.values().filter(|message| message.origin == Origin::Interaction(interaction));
        replies.filter(|message| !message.deleted && !message.revisions.is_empty()).collect()
    }

    /// The registered slash commands.
    pub fn commands(&self) -> &[Value] {
        &self.commands
    }

    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    pub fn calls_to(&self, route: Route) -> Vec<&Call> {
        self.calls.iter().filter(|call| call.route == route).collect()
    }

    /// The calls that were malformed or too large, or that were sent before a 429's retry delay elapsed.
    pub fn violations(&self) -> Vec<String> {
        let is_early_retry = |index: usize, call: &Call| {
            self.calls[..index].iter().filter(|earlier| (earlier.route, &earlier.path) == (call.route, &call.path)).any(
                |earlier| {
                    let retry_after = earlier.error.as_ref().and_then(|error| error["retry_after"].as_f64());
                    retry_after.is_some_and(|retry_after| {
                        call.received_at.duration_since(earlier.received_at).as_secs_f64() < retry_after
                    })
                },
            )
        };
        let malformed = |error: &Value| [40005, 50006, 50035, 50109].iter().any(|code| error["code"] == *code);
        let calls = self.calls.iter().enumerate();
        let violating_calls =
            calls.filter(|(index, call)| call.error.as_ref().is_some_and(malformed) || is_early_retry(*index, call));
        violating_calls.map(|(_, call)| format!("{:?} {} {:?}", call.route, call.path, call.error)).collect()
    }

    /// The `Authorization` header of each request for a file.
    pub fn downloads(&self) -> &[Option<String>] {
        &self.downloads
    }

    pub fn gateway_stats(&self) -> &GatewayStats {
        &self.sockets.stats
    }

    /// Whether the bot has a socket on which it has identified or resumed.
    pub fn is_bot_online(&self) -> bool {
        self.sockets.any_session_connected()
    }

    /// The number of calls that have triggered `rule`.
    pub fn trigger_count(&self, rule: FaultRuleId) -> usize {
        self.fault_rules[rule.0].trigger_count
    }
}

/// The transcript that a failed wait prints.
impl fmt::Display for SimState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for channel in self.channels.values() {
            let states = format_labels([(channel.archived, " (archived)"), (channel.deleted, " (deleted)")]);
            writeln!(out, "#{} {}{states}", channel.name, channel.id)?;
            let is_user_visible = |message: &&Message| !message.origin.is_system_message();
            for message in
                self.messages.values().filter(|message| message.channel == channel.id).filter(is_user_visible)
            {
                let states = format_labels([
                    (message.ephemeral_recipient.is_some(), " (ephemeral)"),
                    (message.deleted, " (deleted)"),
                ]);
                write!(out, "  {}{states}: {:?}", find_username(message.author).unwrap_or("?"), message.content)?;
                message.buttons.iter().try_for_each(|button| write!(out, " [{}]", button.label))?;
                message.files.iter().try_for_each(|file| write!(out, " <{}>", file.name))?;
                writeln!(out)?;
            }
        }
        let GatewayStats { connections, identifies, resumes, close_codes, .. } = self.gateway_stats();
        let (online, connections) = (self.is_bot_online(), connections.len());
        writeln!(
            out,
            "online: {online}; {connections} sockets, {identifies} identifies, {resumes} resumes, closes {close_codes:?}"
        )?;
        for call in &self.calls[self.calls.len().saturating_sub(CALLS_IN_TRANSCRIPT)..] {
            let status = call.status.map_or("---".to_owned(), |status| status.to_string());
            let error = call.error.as_ref().map(Value::to_string).unwrap_or_default();
            writeln!(out, "  {status} {:?} {} {error}", call.route, call.path)?;
        }
        Ok(())
    }
}

fn format_labels(states: [(bool, &str); 2]) -> String {
    states.into_iter().filter_map(|(is_set, label)| is_set.then_some(label)).collect()
}

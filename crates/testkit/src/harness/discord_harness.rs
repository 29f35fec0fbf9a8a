//! A harness on Discord, with helpers that act as the owner. For other actions, use `harness.discord`.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::sync::Arc;

use super::environment::Harness;
use crate::discord::{Button, COLLEAGUE, Discord, GENERAL, Id, Message, OWNER, Style};
use crate::postgres::Database;

/// [`OWNER`] and [`COLLEAGUE`] are allowed, and as no `admins` are set, both are admins.
pub struct DiscordHarness {
    pub discord: Arc<Discord>,
    inner: Harness<Discord>,
}

impl Deref for DiscordHarness {
    type Target = Harness<Discord>;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

impl DerefMut for DiscordHarness {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.inner
    }
}

impl DiscordHarness {
    /// Creates a harness without starting the gateway.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        Self::from_harness(Harness::new(binary, Discord::start()))
    }

    /// Creates one node of a fleet, with its own directory.
    pub fn in_fleet(binary: impl Into<PathBuf>, discord: &Arc<Discord>, database: &Arc<Database>) -> Self {
        Self::from_harness(Harness::with_shared(binary.into(), discord.clone(), Some(database.clone())))
    }

    fn from_harness(inner: Harness<Discord>) -> Self {
        inner.configure("channels.discord.allowFrom", [OWNER, COLLEAGUE]);
        Self { discord: inner.platform.clone(), inner }
    }

    /// Creates a harness, starts its gateway, and waits until it is online.
    #[track_caller]
    pub fn start(binary: impl Into<PathBuf>) -> Self {
        let harness = Self::new(binary);
        harness.start_gateway();
        harness
    }

    /// Same as [`Harness::configure`].
    pub fn configure(&self, key: &str, value: impl serde::Serialize) -> &Self {
        self.inner.configure(key, value);
        self
    }

    /// Same as [`Harness::kill_all_processes`], and also drops the Discord sockets immediately.
    pub fn kill_all_processes(&self) {
        self.inner.kill_all_processes();
        self.discord.drop_sockets();
    }

    /// Types `/acp spawn ARGUMENTS` in [`GENERAL`], and returns the thread once the bot has written in it.
    #[track_caller]
    pub fn spawn_thread(&self, arguments: &str) -> Id {
        let thread = self.send_message(GENERAL, &format!("/acp spawn {arguments}"));
        self.discord.wait_until(|state| !state.bot_messages(thread).is_empty());
        thread
    }

    #[track_caller]
    pub fn send_message(&self, channel: Id, text: &str) -> Id {
        self.discord.send_message(OWNER, channel, text)
    }

    /// Sends `text`, and returns the first later bot message that contains `expected`.
    #[track_caller]
    pub fn send_and_expect(&self, channel: Id, text: &str, expected: &str) -> Message {
        let sent_id = self.send_message(channel, text);
        self.wait_for_message(channel, |message| message.id > sent_id && message.content.contains(expected))
    }

    #[track_caller]
    pub fn wait_for_bot_text(&self, channel: Id, text: &str) -> Message {
        self.wait_for_message(channel, |message| message.content.contains(text))
    }

    /// Waits for a bot message that `predicate` accepts, and returns the first.
    #[track_caller]
    pub fn wait_for_message(&self, channel: Id, predicate: impl Fn(&Message) -> bool) -> Message {
        self.discord
            .wait_until(|state| state.bot_messages(channel).into_iter().find(|message| predicate(message)).cloned())
    }

    /// Returns the current content of each of the bot's messages.
    pub fn bot_message_texts(&self, channel: Id) -> Vec<String> {
        self.discord
            .inspect(|state| state.bot_messages(channel).iter().map(|message| message.content.clone()).collect())
    }

    /// Counts the occurrences of `text` in the bot's messages.
    pub fn count_occurrences(&self, channel: Id, text: &str) -> usize {
        self.bot_message_texts(channel).iter().map(|content| content.matches(text).count()).sum()
    }

    /// Waits for a button with this label, clicks the newest, and returns the interaction once it is acknowledged.
    #[track_caller]
    pub fn click(&self, channel: Id, label: &str) -> Id {
        self.click_where(channel, |message| message.button(label))
    }

    /// Clicks the newest approval's green button.
    #[track_caller]
    pub fn approve(&self, channel: Id) -> Id {
        self.click_where(channel, |message| message.button_with_style(Style::Green))
    }

    /// Clicks the newest approval's red button.
    #[track_caller]
    pub fn reject(&self, channel: Id) -> Id {
        self.click_where(channel, |message| {
            message.button_with_style(Style::Red).filter(|button| button.label != "Stop")
        })
    }

    #[track_caller]
    fn click_where(&self, channel: Id, find: impl Fn(&Message) -> Option<&Button>) -> Id {
        let (message, button) = self.discord.wait_until(|state| {
            let mut newest_first = state.bot_messages(channel).into_iter().rev().filter(|_| state.is_bot_online());
            newest_first.find_map(|message| Some((message.id, find(message)?.clone())))
        });
        let click = self.discord.click(OWNER, message, &button);
        self.discord.wait_until(|state| state.interaction(click).callback.is_some());
        click
    }
}

//! Simulated user actions: messages, edits, deletions and button clicks.

use std::sync::Arc;
use std::time::Duration;

use threadbound_gateway::core::chat::conversation::Content;
use threadbound_gateway::core::id::ConversationId;

use super::agent::MODELS;
use super::platform::{CHANNEL, OWNER, Platform, PostKind};

pub(super) const ASIDE_PREFIX: &str = "@colleague ";
const TIMEOUT_COMMANDS: [&str; 3] = ["/session idle 1m", "/session max-age 1m", "/session ttl 1m"];
/// After this much idle time, every timeout in `TIMEOUT_COMMANDS` has expired.
pub(super) const MAX_SESSION_TIMEOUT: Duration = Duration::from_secs(61);

/// A prompt that a user sent.
pub(super) struct SentPrompt {
    pub(super) post: usize,
    pub(super) tag: u64,
}

pub(super) struct Workload {
    platform: Arc<Platform>,
    pub(super) prompts: Vec<SentPrompt>,
}

impl Workload {
    pub(super) fn new(platform: Arc<Platform>) -> Self {
        Self { platform, prompts: Vec::new() }
    }

    pub(super) fn send_text(&self, conversation: &ConversationId, text: &str) {
        self.platform.add_post(conversation, PostKind::Typed { author: OWNER }, Content::text(text));
    }

    pub(super) fn run_random_action(&mut self) {
        let (env, threads) = (self.platform.env.clone(), self.platform.list_usable_threads());
        let should_spawn = threads.is_empty() || (threads.len() < 3 && env.roll_percent(12));
        let conversation = &if should_spawn { CHANNEL.into() } else { env.pick_one(&threads) };
        let typed = PostKind::Typed { author: OWNER };
        if !should_spawn && env.roll_percent(8) {
            let number = self.platform.lock_state().posts.len();
            self.send_text(conversation, &format!("{ASIDE_PREFIX}remark {number}."));
        } else if env.roll_percent(4) {
            self.send_text(&CHANNEL.into(), env.pick_one(&["/acp users allow 7", "/acp users remove 7"]));
        }
        match env.pick_number(1..=100) {
            1..=15 if should_spawn => self.send_prompt(conversation, "/acp spawn sim ", PostKind::Interaction),
            16..=22 if should_spawn => self.send_prompt(conversation, "/acp spawn sim --mode oneshot ", typed),
            23..=60 if should_spawn => self.send_prompt(conversation, "/acp spawn sim ", typed),
            _ if should_spawn => self.send_text(conversation, "/acp spawn"),
            1..=50 => self.send_prompt(conversation, "", typed),
            51..=54 => self.send_prompt(conversation, "/acp steer ", typed),
            55..=56 => self.send_prompt(conversation, "", PostKind::Typed { author: "stranger" }),
            57..=61 => self.send_text(conversation, "/acp cancel"),
            62..=63 => self.send_text(conversation, "/acp close"),
            64..=65 => self.send_text(conversation, "/acp status"),
            66..=71 => self.send_text(conversation, &format!("/acp model {}", env.pick_one(&MODELS))),
            72..=74 => self.send_text(conversation, env.pick_one(&["/acp reset-options", "/acp permissions allow"])),
            75..=77 => self.send_text(conversation, env.pick_one(&["/acp queue drop 1", "/acp queue clear"])),
            78..=79 => self.send_text(conversation, env.pick_one(&TIMEOUT_COMMANDS)),
            80..=89 => self.revise_last_prompt(env.roll_percent(40)),
            _ => self.click_buttons(env.roll_percent(20)),
        }
    }

    fn send_prompt(&mut self, conversation: &ConversationId, command: &str, kind: PostKind) {
        let tag = self.platform.lock_state().posts.len() as u64 + 1;
        let post = self.platform.add_post(
            conversation,
            kind,
            Content::text(format!("{command}p{tag} {}", self.generate_steps())),
        );
        self.prompts.push(SentPrompt { post, tag });
    }

    /// Edits or deletes the newest prompt, which is the most likely to be queued. A status command follows, from which
    /// the checker determines when the gateway processed the change.
    fn revise_last_prompt(&self, delete: bool) {
        let Some(&SentPrompt { post, .. }) = self.prompts.last() else { return };
        let state = self.platform.lock_state();
        let original = &state.posts[post];
        let is_plain = original.kind == PostKind::Typed { author: OWNER } && original.content.text.starts_with('p');
        if is_plain && state.find_revision(post).is_none() {
            let text = if delete { String::new() } else { original.content.text.replacen(' ', " edited ", 1) };
            let conversation = original.conversation.clone();
            drop(state);
            self.platform.add_post(&conversation, PostKind::Revision { original: post }, Content::text(text));
            self.send_text(&conversation, "/acp status");
        }
    }

    fn generate_steps(&self) -> String {
        let pick_step = |_| match self.platform.env.pick_number(1..=40) {
            1..=3 => "tool",
            4..=5 => "ask",
            6 => "ask ask ask",
            7 => "crash",
            8 => "deaf",
            9..=10 => "flood",
            11..=13 => "fetch",
            39..=40 => "flood ask",
            _ => "say",
        };
        let mut steps: Vec<&str> = (0..self.platform.env.pick_number(0..=7)).map(pick_step).collect();
        steps.push(match self.platform.env.pick_number(1..=100) {
            1..=12 => "end say",
            13..=15 => "end flood",
            _ => "end",
        });
        steps.join(" ")
    }

    pub(super) fn click_buttons(&self, include_stop: bool) {
        let state = self.platform.lock_state();
        let buttons = state
            .posts
            .iter()
            .flat_map(|post| post.content.buttons.iter().map(|button| (post.conversation.clone(), button.clone())));
        let clicked: Vec<_> = buttons.filter(|(_, button)| include_stop || button.label != "Stop").collect();
        drop(state);
        for (conversation, button) in clicked {
            // The first click wins, so skipping some lets each answer to an approval occur.
            if ["Yes", "Allow for this turn", "Always for this project"].contains(&&*button.label)
                && self.platform.env.roll_percent(40)
            {
                continue;
            }
            self.platform.add_post(&conversation, PostKind::Interaction, Content::text(button.command));
        }
    }
}

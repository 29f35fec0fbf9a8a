//! The simulated users: they open threads, keep a few prompts queued in each, and click approvals until the buttons are
//! removed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::prompts::{self, END_MARKER, Tag};
use crate::discord::{BOT, Discord, GENERAL, Id, Message, OWNER, RANDOM, Style};

/// One running prompt, and the rest queued.
const MAX_UNANSWERED_PROMPTS: usize = 3;
const CLICK_RETRY_INTERVAL: Duration = Duration::from_millis(1500);

pub(super) struct Thread {
    /// A thread has the id of the message that requested it.
    pub(super) id: Id,
    /// In the order of their tags' numbers.
    pub(super) prompts: Vec<Prompt>,
    /// The number of prompts whose answer is completely visible.
    answered_count: usize,
    has_intro: bool,
    last_progress_at: Instant,
    /// The longest time between the ends of two answers.
    pub(super) max_answer_interval: Duration,
}

pub(super) struct Prompt {
    pub(super) id: Id,
    pub(super) text: String,
}

pub(super) struct Workload<'a> {
    discord: &'a Discord,
    rng: Rng,
    pub(super) threads: Vec<Thread>,
    clicked_at: BTreeMap<Id, Instant>,
}

impl<'a> Workload<'a> {
    pub(super) fn new(discord: &'a Discord, rng: Rng) -> Self {
        Self { discord, rng, threads: Vec::new(), clicked_at: BTreeMap::new() }
    }

    pub(super) fn spawn_thread(&mut self) {
        let id = self.discord.send_message(OWNER, [GENERAL, RANDOM][self.threads.len() % 2], "/acp spawn");
        let (last_progress_at, max_answer_interval) = (Instant::now(), Duration::ZERO);
        self.threads.push(Thread {
            id,
            prompts: Vec::new(),
            answered_count: 0,
            has_intro: false,
            last_progress_at,
            max_answer_interval,
        });
    }

    /// Returns the number of prompts posted.
    pub(super) fn post_prompts(&mut self) -> usize {
        let before = self.count_posted();
        for (index, thread) in self.threads.iter_mut().enumerate() {
            if thread.has_intro
                && thread.prompts.len() < thread.answered_count + MAX_UNANSWERED_PROMPTS
                && self.rng.u8(..4) == 0
            {
                let text = prompts::generate_prompt(Tag { thread: index, number: thread.prompts.len() }, &mut self.rng);
                thread.prompts.push(Prompt { id: self.discord.send_message(OWNER, thread.id, &text), text });
            }
        }
        self.count_posted() - before
    }

    /// Records which answers have ended, and clicks the visible approval buttons.
    pub(super) fn poll_messages(&mut self) {
        let mut approvals = Vec::new();
        self.discord.inspect(|state| {
            let first_unanswered_id = |thread: &Thread| match thread.prompts.get(thread.answered_count) {
                Some(prompt) => Some(prompt.id),
                None => (!thread.has_intro).then_some(thread.id),
            };
            let Some(oldest) = self.threads.iter().filter_map(first_unanswered_id).min() else { return };
            let recent = state.messages.range(oldest..).map(|(_, message)| message);
            for message in recent.filter(|message| message.author == BOT && !message.deleted) {
                let thread = self.threads.iter_mut().find(|thread| thread.id == message.channel);
                if let Some(thread) = thread {
                    thread.record_message(message);
                }
                approvals.extend(message.button_with_style(Style::Green).map(|button| (message.id, button.clone())));
            }
        });
        for (message, button) in approvals {
            if self.clicked_at.get(&message).is_none_or(|clicked_at| clicked_at.elapsed() > CLICK_RETRY_INTERVAL) {
                self.clicked_at.insert(message, Instant::now());
                self.discord.click(OWNER, message, &button);
            }
        }
    }

    pub(super) fn close_all(&self) {
        for thread in self.threads.iter().filter(|thread| thread.has_intro) {
            self.discord.send_message(OWNER, thread.id, "/acp close");
        }
    }

    pub(super) fn count_posted(&self) -> usize {
        self.threads.iter().map(|thread| thread.prompts.len()).sum()
    }

    pub(super) fn count_answered(&self) -> usize {
        self.threads.iter().map(|thread| thread.answered_count).sum()
    }

    pub(super) fn count_approvals(&self) -> usize {
        self.clicked_at.len()
    }

    /// Returns the number of intro messages and answers that have not arrived yet.
    pub(super) fn count_outstanding(&self) -> usize {
        self.threads.iter().filter(|thread| !thread.has_intro).count()
            + self.count_posted().saturating_sub(self.count_answered())
    }
}

impl Thread {
    fn record_message(&mut self, message: &Message) {
        self.has_intro = true;
        if message.content.ends_with(END_MARKER)
            && let Some(tag) = Tag::find_all(&message.content).last().filter(|tag| tag.number >= self.answered_count)
        {
            self.max_answer_interval = self.max_answer_interval.max(self.last_progress_at.elapsed());
            (self.answered_count, self.last_progress_at) = (tag.number + 1, Instant::now());
        }
    }
}

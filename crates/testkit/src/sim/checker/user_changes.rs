//! Checks that users' changes took effect: models, edits, deletions and timeouts.

use std::collections::BTreeMap;

use threadbound_gateway::core::chat::native::Activity;

use super::observations::{Observations, select, select_column};
use crate::sim::agent::MODELS;
use crate::sim::disk::Disk;
use crate::sim::platform::{Platform, to_message_id};
use crate::sim::workload::SentPrompt;

/// Requires that all sessions have been idle for longer than any timeout that users set.
pub(in crate::sim) fn check_timeouts(disk: &Disk, platform: &Platform) -> Result<(), String> {
    let (state, bound) = (platform.lock_state(), select_column(disk, "SELECT thread_id FROM acp_bindings"));
    let has_timeout = |thread: &str| {
        state.posts.iter().any(|post| post.conversation.as_str() == thread && post.content.text.starts_with("/session"))
    };
    let overdue = bound.iter().find(|thread| has_timeout(thread));
    require!(overdue.is_none(), "{overdue:?} outlived its limit");
    let is_expiry_notice = |text: &str| text.contains(" is closed, after ");
    let early = state
        .posts
        .iter()
        .find(|post| is_expiry_notice(&post.content.text) && !has_timeout(post.conversation.as_str()));
    require!(early.is_none(), "a session expired with no limit");
    Ok(())
}

impl Observations<'_> {
    pub(super) fn check_user_changes(&self, disk: &Disk, prompts: &[SentPrompt]) -> Result<(), String> {
        require!(
            self.platform.queued_reactions.is_empty(),
            "{:?} are still marked as waiting",
            self.platform.queued_reactions
        );
        let activities = &self.platform.activities;
        require!(
            activities.values().all(|activity| *activity == Activity::Idle),
            "a thread without a turn is not shown as idle: {activities:?}"
        );
        let select_timestamps = |sql| -> BTreeMap<String, u64> {
            select(disk, sql)
                .into_iter()
                .filter_map(|[message, timestamp]| Some((message, timestamp.parse().ok()?)))
                .collect()
        };
        let started_at = select_timestamps("SELECT requester_message_id, started_at || '' FROM acp_runs");
        let processed_at = select_timestamps("SELECT idempotency_key, created_at || '' FROM acp_idempotency");
        for &SentPrompt { post, tag } in prompts {
            let Some((text, model)) = self.agent_log.received_prompts.get(&tag) else { continue };
            let allowed_models = self.list_allowed_models(post);
            require!(
                allowed_models.contains(&model.as_str()),
                "p{tag} met the model {model}, and not one of {allowed_models:?}"
            );

            let Some(revision) =
                self.platform.find_revision(post).filter(|index| !self.platform.skipped.contains(index))
            else {
                continue;
            };
            let is_before_start =
                processed_at[to_message_id(revision + 1).as_str()] < started_at[to_message_id(post).as_str()];
            let expected = &self.platform.posts[revision].content.text;
            require!(
                !is_before_start || text == expected,
                "p{tag} ran as {text:?} after it was changed to {expected:?}"
            );
        }
        Ok(())
    }

    /// Returns the model that was selected when the prompt was sent, and any selected later, while it may have been
    /// queued.
    fn list_allowed_models(&self, post: usize) -> Vec<&str> {
        let thread = self.threads.get(&self.runs[to_message_id(post).as_str()].session).map_or("", String::as_str);
        let resets = self.list_owner_commands(thread, "/acp reset-options").map(|(index, _)| (index, MODELS[0]));
        let mut choices: BTreeMap<_, _> = self.list_owner_commands(thread, "/acp model ").chain(resets).collect();
        let later = choices.split_off(&post);
        [choices.into_values().last().unwrap_or(MODELS[0])].into_iter().chain(later.into_values()).collect()
    }
}

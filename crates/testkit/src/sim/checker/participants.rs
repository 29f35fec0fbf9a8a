//! Checks asides, and the users whom an admin allowed.

use super::observations::{Observations, select_column};
use crate::sim::disk::Disk;
use crate::sim::platform::{CHANNEL, to_message_id};
use crate::sim::workload::{ASIDE_PREFIX, SentPrompt};

impl Observations<'_> {
    /// An aside starts no run, and reaches an agent once if a later prompt in its thread does.
    pub(super) fn check_asides(&self, prompts: &[SentPrompt]) -> Result<(), String> {
        let posts = self.platform.posts.iter().enumerate();
        for (index, aside) in posts.filter(|(_, post)| post.content.text.starts_with(ASIDE_PREFIX)) {
            let text = &aside.content.text;
            require!(!self.runs.contains_key(to_message_id(index).as_str()), "the aside {text:?} started a run");
            let quote_count = self.agent_log.prompt_contexts.values().filter(|context| context.contains(text)).count();
            let is_received = |prompt: &&SentPrompt| self.agent_log.received_prompts.contains_key(&prompt.tag);
            let get_session =
                |prompt: &SentPrompt| self.runs.get(to_message_id(prompt.post).as_str()).map(|run| &run.session);
            let next_session = prompts
                .iter()
                .filter(|prompt| {
                    prompt.post > index && self.platform.posts[prompt.post].conversation == aside.conversation
                })
                .find(is_received)
                .and_then(get_session);
            // A prompt that was sent with the aside may have been lost with its agent's process.
            let is_expected = next_session.is_some()
                && prompts
                    .iter()
                    .filter(|prompt| get_session(prompt) == next_session)
                    .all(|prompt| is_received(&prompt));
            require!(quote_count == 1 || (quote_count == 0 && !is_expected), "{text:?} was quoted {quote_count} times");
        }
        Ok(())
    }

    pub(super) fn check_user_grants(&self, disk: &Disk) -> Result<(), String> {
        let last_command = self.list_owner_commands(CHANNEL, "/acp users ").last().map(|(_, arguments)| arguments);
        let expected = Vec::from_iter(last_command.and_then(|arguments| arguments.strip_prefix("allow ")));
        let stored = select_column(disk, "SELECT user_id FROM acp_user_grants");
        require!(stored == expected, "{stored:?} are allowed after {last_command:?}");
        Ok(())
    }
}

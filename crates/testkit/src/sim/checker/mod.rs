//! Checks the delivery guarantees against the agents' log, the threads and the store.

use std::collections::{BTreeMap, BTreeSet};

use threadbound_gateway::core::chat::conversation::{Content, Dedup};

use self::observations::{Observations, Run, select, select_column};
use super::agent::{FLOOD_TOKENS, TOOL_OUTPUT};
use super::disk::Disk;
use super::keepers::Machine;
use super::platform::{OWNER, Platform, Post, PostKind, to_message_id};
use super::workload::SentPrompt;

macro_rules! require {
    ($holds:expr, $($problem:tt)*) => {
        if !$holds {
            return Err(format!($($problem)*));
        }
    };
}

mod approvals;
mod delivery;
mod handoff;
mod hosts;
mod ledger;
mod limits;
mod observations;
mod participants;
mod pull_request;
mod review;
mod user_changes;

pub(super) use delivery::count_promoted;
pub(super) use handoff::check_handoffs;
pub(super) use limits::check_limits;
pub(super) use pull_request::check_pull_request;
pub(super) use review::check_reviews;
pub(super) use user_changes::check_timeouts;

/// Describes one piece of work that the gateway has not finished.
pub(super) fn find_unfinished_work(disk: &Disk, platform: &Platform) -> Option<String> {
    let open = select_column(
        disk,
        "SELECT 'run ' || run_id FROM acp_runs WHERE ended_at IS NULL
         UNION ALL SELECT 'part ' || part_key FROM acp_outbox WHERE state = 'pending'
         UNION ALL SELECT 'thread ' || binding_key FROM acp_bindings WHERE state_json -> '$.thread.open' IS NULL
         UNION ALL SELECT 'session ' || session_key FROM acp_sessions WHERE state = 'creating' OR (state = 'closed' AND awake)",
    );
    let processed: BTreeSet<String> =
        select_column(disk, "SELECT idempotency_key FROM acp_idempotency").into_iter().collect();
    let state = platform.lock_state();
    let is_ignored = |&index: &usize| {
        state.posts[index].kind == PostKind::Typed { author: OWNER }
            && !processed.contains(to_message_id(index).as_str())
            && state.get_current_message(index).is_some()
    };
    let ignored = (0..state.posts.len()).find(is_ignored).map(|index| format!("message {}", to_message_id(index)));
    open.into_iter().next().or(ignored)
}

/// Returns the number of completed runs.
pub(super) fn check_all(
    disk: &Disk,
    platform: &Platform,
    machine: &Machine,
    prompts: &[SentPrompt],
) -> Result<usize, String> {
    require!(machine.list_incarnations().is_empty(), "keepers are left: {:?}", machine.list_incarnations());
    let runs = select(disk, "SELECT requester_message_id, run_id, session_key, state, error_code FROM acp_runs");
    let select_pairs = |sql| select(disk, sql).into_iter().map(|[key, value]| (key, value)).collect();
    let observations = Observations {
        platform: &platform.lock_state(),
        agent_log: &machine.agent_log.lock().unwrap(),
        crashed_sessions: &machine.crashed_sessions.lock().unwrap(),
        runs: runs
            .into_iter()
            .map(|[message, id, session, state, code]| (message, Run { id, session, state, code }))
            .collect(),
        threads: select_pairs(
            "SELECT session_key, payload_json ->> '$.place.conversation' FROM acp_events WHERE kind = 'bound'",
        ),
        run_texts: select_pairs(
            "SELECT run_id, group_concat(payload_json ->> 'text', '' ORDER BY seq) FROM acp_events WHERE kind = 'text' GROUP BY run_id",
        ),
    };
    observations.check_threads_match_outbox(disk, platform.guarantees.dedup)?;
    observations.check_delivery(disk)?;
    observations.check_run_outcomes(disk)?;
    check_tool_outputs(disk)?;
    observations.check_context_and_order(prompts)?;
    prompts.iter().try_for_each(|prompt| observations.check_prompt(prompt))?;
    observations.check_approvals(disk)?;
    observations.check_host_approvals(disk)?;
    observations.check_ledger(disk, prompts)?;
    observations.check_user_changes(disk, prompts)?;
    observations.check_asides(prompts)?;
    observations.check_user_grants(disk)?;
    Ok(observations.runs.values().filter(|run| run.state == "completed").count())
}

fn check_tool_outputs(disk: &Disk) -> Result<(), String> {
    let sql = "SELECT coalesce(payload_json ->> '$.tool.output', '') FROM acp_events
         WHERE kind = 'tool' AND payload_json ->> '$.tool.status' = 'failed'";
    let outputs = select_column(disk, sql);
    require!(outputs.iter().all(|output| *output == TOOL_OUTPUT.concat()), "tool calls have the outputs {outputs:?}");
    Ok(())
}

/// The numbers of a tag's tokens in a text, in order.
fn parse_tokens(text: &str, tag: u64) -> Vec<u64> {
    text.split(&format!("[{tag}.")).skip(1).map(|rest| rest.split(']').next().unwrap().parse().unwrap()).collect()
}

impl Observations<'_> {
    fn list_bot_posts(&self) -> impl Iterator<Item = (usize, &Post)> {
        self.platform.posts.iter().enumerate().filter(|(_, post)| post.kind == PostKind::Bot)
    }

    /// Returns the owner's commands in `thread` that start with `prefix`, each with the rest of its text.
    fn list_owner_commands(&self, thread: &str, prefix: &str) -> impl Iterator<Item = (usize, &str)> {
        let posts = self.platform.posts.iter().enumerate();
        let owner_posts = posts.filter(move |(_, post)| {
            post.conversation.as_str() == thread && post.kind == PostKind::Typed { author: OWNER }
        });
        owner_posts.filter_map(move |(index, post)| Some((index, post.content.text.strip_prefix(prefix)?)))
    }

    fn check_threads_match_outbox(&self, disk: &Disk, dedup: Dedup) -> Result<(), String> {
        let sql =
            "SELECT message_id, json_remove(content_json, '$.file'), state, content_json ->> '$.file.byte_count' || ''
             FROM acp_outbox WHERE message_id IS NOT NULL";
        let entries = select(disk, sql);
        // Without deduplication a post may be duplicated, but only as an empty placeholder.
        let is_extra_placeholder = |post: &Post| {
            let Content { text, .. } = &post.content;
            dedup == Dedup::Unavailable
                && (text == "…" || text.starts_with('🔔'))
                && Content { notify: None, is_alert: false, ..post.content.clone() } == Content::text(text)
        };
        let posts: Vec<_> = self.list_bot_posts().filter(|(_, post)| !is_extra_placeholder(post)).collect();
        require!(
            posts.len() == entries.len(),
            "{} messages were posted for {} outbox entries",
            posts.len(),
            entries.len()
        );
        for (index, post) in posts {
            let id = to_message_id(index);
            let entry = entries.iter().find(|[message, _, state, _]| message == id.as_str() && state == "delivered");
            let expected =
                entry.map(|[_, content, _, size]| (serde_json::from_str(content).unwrap(), size.parse().ok()));
            let file_size = post.content.file.as_ref().map(|file| file.bytes.len());
            let actual = Some((Content { file: None, ..post.content.clone() }, file_size));
            require!(actual == expected, "message {id} reads {actual:?}, not {expected:?}");
            require!(post.content.buttons.is_empty(), "message {id} still has buttons");
        }
        Ok(())
    }

    /// Runs that were removed from the queue together share one outcome line.
    fn check_run_outcomes(&self, disk: &Disk) -> Result<(), String> {
        let sql =
            "SELECT r.state FROM acp_runs r JOIN acp_events e ON e.session_key = r.session_key AND e.kind = 'closed'
             WHERE r.started_at IS NOT NULL AND (e.payload_json ->> 'fault' IS NULL OR r.state = 'cancelled')";
        let started = select_column(disk, sql);
        let ends = select_column(disk, "SELECT content_json ->> 'text' FROM acp_outbox WHERE part_key LIKE '%/end/0'");
        for (state, prefix) in [("cancelled", "⏹️ Cancelled."), ("failed", "⚠️")] {
            let run_count = started.iter().filter(|run_state| *run_state == state).count();
            let line_count = ends.iter().filter(|text| text.starts_with(prefix)).count();
            require!(run_count == line_count, "{run_count} runs are {state}, and {line_count} lines say so");
        }
        let sql = "SELECT run_id FROM acp_runs WHERE state = 'completed'
             AND run_id || '/0' NOT IN (SELECT part_key FROM acp_outbox)";
        let unanswered = select_column(disk, sql);
        require!(unanswered.is_empty(), "{unanswered:?} completed with nothing to show");
        Ok(())
    }

    fn check_context_and_order(&self, prompts: &[SentPrompt]) -> Result<(), String> {
        let mut last: BTreeMap<&str, (u64, &str, bool)> = BTreeMap::new();
        for (tag, agent_session) in &self.agent_log.prompts {
            let post = prompts.iter().find(|prompt| prompt.tag == *tag).unwrap().post;
            let Some(run) = self.runs.get(to_message_id(post).as_str()) else {
                return Err(format!("p{tag} ran with no run"));
            };
            let (newest, previous_session, has_output) = last.get(run.session.as_str()).copied().unwrap_or_default();
            let is_steer = self.platform.posts[post].content.text.starts_with("/acp steer");
            require!(is_steer || newest < *tag, "p{tag} ran after p{newest}");
            require!(!has_output || previous_session == agent_session, "p{tag} went to a fresh agent session");
            let has_output = has_output || self.run_texts.contains_key(&run.id);
            last.insert(&run.session, (if is_steer { newest } else { *tag }, agent_session, has_output));
        }
        Ok(())
    }

    fn check_prompt(&self, &SentPrompt { post, tag }: &SentPrompt) -> Result<(), String> {
        let arrival_count = self.agent_log.prompts.iter().filter(|(received_tag, _)| *received_tag == tag).count();
        require!(arrival_count <= 1, "p{tag} reached an agent {arrival_count} times");
        let Post { kind, conversation, .. } = &self.platform.posts[post];
        let Some(run) = self.runs.get(to_message_id(post).as_str()) else {
            let is_rejected = self
                .list_bot_posts()
                .any(|(_, reply)| reply.conversation == *conversation && reply.content.text.contains("(`ACP_"));
            let deleted = self.platform.get_current_message(post).is_none();
            let is_cancelled =
                self.list_owner_commands(conversation.as_str(), "/acp cancel").any(|(index, _)| index > post)
                    && self.list_bot_posts().any(|(index, reply)| {
                        index > post
                            && reply.conversation == *conversation
                            && reply.content.text.contains("before it started")
                    });
            require!(
                is_rejected || deleted || is_cancelled || *kind != PostKind::Typed { author: OWNER },
                "p{tag} was neither run nor refused"
            );
            return Ok(());
        };
        require!(*kind != PostKind::Typed { author: "stranger" }, "a stranger's p{tag} was run");

        let thread = self.threads.get(&run.session).map_or("", String::as_str);
        let collect_text = |in_own_thread: bool| -> String {
            let posts =
                self.list_bot_posts().filter(|(_, post)| (post.conversation.as_str() == thread) == in_own_thread);
            posts.map(|(_, post)| delivery::read_with_file(&post.content)).collect()
        };
        require!(parse_tokens(&collect_text(false), tag).is_empty(), "p{tag} was answered outside its thread");
        let posted = parse_tokens(&collect_text(true), tag);
        require!(posted.iter().copied().eq(0..posted.len() as u64), "p{tag} shows the tokens {posted:?}");
        let recorded = parse_tokens(self.run_texts.get(&run.id).map_or("", String::as_str), tag);
        require!(posted == recorded, "p{tag} shows {posted:?}, and its run has {recorded:?}");
        self.check_outcome(run, tag, arrival_count, posted.len() as u64, post)
    }

    fn check_outcome(&self, run: &Run, tag: u64, arrival_count: usize, posted: u64, post: usize) -> Result<(), String> {
        let written = self.agent_log.token_counts.get(&tag).copied().unwrap_or(0);
        let steps = &self.platform.posts[post].content.text;
        let thread = self.threads.get(&run.session).map_or("", String::as_str);
        let is_interruption = |candidate: &Post| {
            let is_command = |command| candidate.content.text.starts_with(command);
            candidate.conversation.as_str() == thread
                && candidate.kind != PostKind::Bot
                && ["/acp cancel", "/acp close", "/acp steer"].into_iter().any(is_command)
        };
        // The final close of every scenario comes after all work has finished, so it does not count as an interruption.
        let interruptions = self.platform.posts.iter().filter(|candidate| is_interruption(candidate)).count()
            - usize::from(!thread.is_empty());
        let has_crashed = self.crashed_sessions.contains(&run.session);
        match run.state.as_str() {
            "completed" => {
                let in_turn = steps.split(" end").next().unwrap();
                let in_turn =
                    in_turn.matches("say").count() as u64 + in_turn.matches("flood").count() as u64 * FLOOD_TOKENS;
                let expected_count = if has_crashed || interruptions > 0 { in_turn } else { written };
                require!(
                    arrival_count == 1 && posted >= expected_count,
                    "p{tag} completed with {posted} of {expected_count} tokens"
                );
            }
            // If there is no thread, the session was closed while its thread was being created.
            "cancelled" => {
                let dropped = self.list_owner_commands(thread, "/acp queue").any(|(index, _)| index > post);
                let withdrawn = thread.is_empty() || dropped || self.platform.get_current_message(post).is_none();
                require!(interruptions > 0 || (withdrawn && arrival_count == 0), "p{tag} was cancelled unasked")
            }
            _ => require!(has_crashed || run.code == "ACP_LIMIT_REACHED", "p{tag} failed for no reason ({})", run.code),
        }
        Ok(())
    }
}

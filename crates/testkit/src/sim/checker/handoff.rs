//! Checks that each prompt ran once, in order, on an agent that knew the conversation and nothing that was rewound.

use std::collections::{BTreeMap, BTreeSet};

use super::observations::{select, select_column};
use crate::sim::agent::{AgentLog, MICROS_PER_TOKEN};
use crate::sim::disk::Disk;
use crate::sim::keepers::Machine;

/// The tag of each turn, and whether it completed.
type Conversation = BTreeMap<u64, bool>;

/// Returns the number of completed runs.
pub(in crate::sim) fn check_handoffs(disk: &Disk, machine: &Machine) -> Result<usize, String> {
    let (log, has_crashed) = (machine.agent_log.lock().unwrap(), !machine.crashed_sessions.lock().unwrap().is_empty());
    let tags: Vec<u64> = log.prompts.iter().map(|(tag, _)| *tag).collect();
    require!(tags.is_sorted_by(|earlier, later| earlier < later), "the agents got the prompts {tags:?}");
    let completed_count = check_conversations(disk, &list_known_turns(&log), has_crashed)?;

    let sql =
        "SELECT payload_json ->> 'agent' FROM acp_events WHERE kind IN ('spawned', 'agent_switched') ORDER BY seq";
    let (announced, stored) = (select_column(disk, sql), select_column(disk, "SELECT agent FROM acp_sessions"));
    require!(announced.last() == stored.last(), "the session has the agent {stored:?} after {announced:?}");
    require!(announced.iter().all(|agent| agent != "broken"), "an agent that cannot start took over");

    let sql = "SELECT coalesce(sum(token_count), 0) || '', coalesce(sum(cost_micros), 0) || '' FROM acp_ledger";
    let [token_count, cost_micros] = select(disk, sql).remove(0).map(|sum| sum.parse::<u64>().unwrap());
    require!(has_crashed || cost_micros == token_count * MICROS_PER_TOKEN, "{token_count} tokens cost {cost_micros}");
    Ok(completed_count)
}

/// For each prompt, the earlier ones that its agent session had run or been told of.
fn list_known_turns(log: &AgentLog) -> BTreeMap<u64, BTreeSet<u64>> {
    let (mut by_session, mut by_prompt) = (BTreeMap::<&str, BTreeSet<u64>>::new(), BTreeMap::new());
    for (tag, agent_session) in &log.prompts {
        let known = by_session.entry(agent_session).or_default();
        known.extend(log.handoffs.get(tag).into_iter().flat_map(|handoff| handoff.lines().filter_map(parse_tag)));
        by_prompt.insert(*tag, known.clone());
        known.insert(*tag);
    }
    by_prompt
}

fn parse_tag(prompt: &str) -> Option<u64> {
    prompt.strip_prefix('p')?.split(' ').next()?.parse().ok()
}

/// Replays the log forwards, where the gateway reads it backwards.
fn check_conversations(
    disk: &Disk,
    known_turns: &BTreeMap<u64, BTreeSet<u64>>,
    has_crashed: bool,
) -> Result<usize, String> {
    let sql = "SELECT kind, run_id, coalesce(payload_json ->> '$.position.seq', payload_json ->> '$.outcome.state',
             payload_json ->> 'text') || '' FROM acp_events ORDER BY seq";
    let (mut conversations, mut tags, mut completed_count) = (vec![Conversation::new()], BTreeMap::new(), 0);
    for [kind, run, value] in select(disk, sql) {
        let mut conversation = conversations[conversations.len() - 1].clone();
        match kind.as_str() {
            "run_queued" => drop(tags.insert(run, parse_tag(&value).unwrap())),
            "rewound" => conversation.clone_from(&conversations[value.parse::<usize>().unwrap()]),
            "run_ended" => {
                let (tag, is_completed) = (tags[&run], value == "completed");
                let known = known_turns.get(&tag);
                require!(if is_completed { known.is_some() } else { has_crashed }, "p{tag} is {value} for no reason");
                let is_right = |known: &BTreeSet<u64>| {
                    known.iter().all(|earlier| conversation.contains_key(earlier))
                        && conversation.iter().all(|(earlier, is_required)| !is_required || known.contains(earlier))
                };
                require!(known.is_none_or(is_right), "the agent of p{tag} knew {known:?} of {conversation:?}");
                completed_count += usize::from(is_completed);
                conversation.insert(tag, is_completed);
            }
            _ => {}
        }
        conversations.push(conversation);
    }
    Ok(completed_count)
}

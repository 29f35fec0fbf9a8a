//! Converts the updates that an agent sends during a turn to events.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use threadbound_core::agent::{Output, StopReason};
use threadbound_core::event::{Choice, PlanStep, Progress, Usage};
use threadbound_core::id::AgentId;
use threadbound_core::text;

use super::content::ContentBlock;
use super::frame::{MAX_ERROR_UNITS, parse_raw};
use super::meta::UpdateMeta;
use super::tools::{MAX_OPEN_CALLS, PermissionParams, PermissionRequest, Retention, ToolCallTracker, shorten_id};
use super::{errors, notices, surrogates};
use crate::acp::blob::{Blob, BlobStore};

/// Parser state that persists between the updates of a turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct UpdateParser {
    #[serde(rename = "message")]
    message_id: Option<String>,
    #[serde(rename = "half_character")]
    pending_surrogate: String,
    /// As `pending_surrogate`, for each subagent that has one.
    #[serde(rename = "subagent_surrogates", default, skip_serializing_if = "BTreeMap::is_empty")]
    subagent_surrogates: BTreeMap<String, String>,
    #[serde(rename = "tools")]
    tools: ToolCallTracker,
    /// Codex reports a failed model request as the thread status `systemError`, then the error as answer text, then
    /// `end_turn`. This is set from that status on, and holds the text.
    #[serde(rename = "provider_error", default)]
    provider_error: Option<String>,
}

#[derive(Deserialize)]
struct Notification<'a> {
    #[serde(borrow)]
    update: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Update<'a> {
    session_update: &'a str,
    message_id: Option<String>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow, rename = "_meta")]
    meta: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct SessionInfo {
    #[serde(rename = "_meta")]
    meta: serde_json::Value,
}

#[derive(Deserialize)]
struct Plan {
    entries: Vec<PlanEntry>,
}

#[derive(Deserialize)]
struct PlanUpdate {
    plan: PlanContent,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum PlanContent {
    Items(Plan),
    Markdown { content: String },
}

#[derive(Deserialize)]
struct PlanEntry {
    content: String,
    #[serde(default)]
    status: Progress,
}

impl UpdateParser {
    /// Parses the parameters of `session/update`. Returns `None` if they are malformed.
    pub(crate) fn read_update(
        &mut self,
        params: &RawValue,
        blobs: &BlobStore,
        retention: Retention,
    ) -> Option<Vec<Output>> {
        let (raw, update) = parse_update(params)?;
        Some(match update.session_update {
            "agent_message_chunk" => self.read_chunk(&update, false)?,
            "agent_thought_chunk" | "compaction_summary_chunk" => self.read_chunk(&update, true)?,
            "user_message_chunk" => vec![Output::Hidden],
            kind @ ("tool_call" | "tool_call_update") => {
                let json = surrogates::replace_lone_surrogates(raw.get());
                let is_new = kind == "tool_call";
                self.provider_error.take_if(|_| is_new);
                self.tools.update(&serde_json::from_str(&json).ok()?, is_new, blobs, retention).into_iter().collect()
            }
            "session_info_update" => {
                let meta = parse_raw(Some(raw)).map(|info: SessionInfo| info.meta).unwrap_or_default();
                match meta["codex"]["threadStatus"]["type"].as_str() {
                    Some("systemError") => drop(self.provider_error.get_or_insert_default()),
                    Some("active") => self.provider_error = None,
                    _ => {}
                }
                Vec::new()
            }
            "plan" => vec![convert_plan(parse_raw(Some(raw))?, UpdateMeta::parse(update.meta).get_parent_id())],
            "plan_update" => match parse_raw::<PlanUpdate>(Some(raw))?.plan {
                PlanContent::Items(plan) => vec![convert_plan(plan, None)],
                PlanContent::Markdown { content } => {
                    vec![Output::MessageBoundary, Output::Text(content), Output::MessageBoundary]
                }
            },
            "plan_removed" => vec![Output::Plan(Vec::new())],
            "notice" => vec![notices::read_notice(raw)?],
            "compaction_update" => Vec::from_iter(notices::read_compaction(raw)),
            "subagent_update" | "session_message" | "session_message_chunk" => {
                vec![notices::build_omission_notice("updates about its other sessions")]
            }
            "prompt_suggestions_update" => vec![notices::build_omission_notice("prompt suggestions")],
            "usage_update" => vec![Output::Usage(parse_raw::<Usage>(Some(raw))?)],
            _ => Vec::new(),
        })
    }

    /// Reads the parameters of `session/request_permission`. Blocks, to read blobs and compute diffs.
    pub(crate) fn read_permission_request(
        &self,
        request_id: String,
        params: Option<&RawValue>,
        blobs: &BlobStore,
    ) -> Option<PermissionRequest> {
        let json = surrogates::replace_lone_surrogates(params?.get());
        Some(self.tools.build_permission(request_id, serde_json::from_str(&json).ok()?, blobs))
    }

    /// `head` starts a line that was skipped for its length.
    pub(crate) fn record_skipped_line(&mut self, head: &[u8]) {
        self.tools.record_skipped_line(&String::from_utf8_lossy(head));
    }

    /// The result of a turn that the agent ended with `stop_reason`.
    pub(crate) fn get_turn_result(&self, stop_reason: &str, agent: &AgentId) -> StopReason {
        match (errors::parse_stop_reason(stop_reason), &self.provider_error) {
            (StopReason::Finished, Some(detail)) => {
                StopReason::ProviderFailed(errors::classify_provider_text(agent, detail))
            }
            (reason, _) => reason,
        }
    }

    /// Call it when the turn ends, to report the output of the tool calls that it interrupted.
    pub(crate) fn list_partial_outputs(&self, blobs: &BlobStore) -> Vec<Output> {
        self.tools.list_partial_outputs(blobs)
    }

    pub(crate) fn list_blobs(&mut self) -> Vec<&mut Blob> {
        self.tools.list_blobs()
    }

    /// Codex gives the model's own text a message id, so such text after the error means that it has recovered.
    fn record_answer_text(&mut self, chunk: &str, has_message_id: bool) {
        self.provider_error.take_if(|detail| has_message_id && !detail.is_empty());
        if let Some(detail) = &mut self.provider_error {
            *detail =
                text::truncate(&format!("{detail}{}", text::truncate(chunk, MAX_ERROR_UNITS)), MAX_ERROR_UNITS).into();
        }
    }

    /// Reads a chunk of a message or of a thought. A subagent's chunk never affects the answer.
    fn read_chunk(&mut self, update: &Update, is_thought: bool) -> Option<Vec<Output>> {
        let block = ContentBlock::parse(update.content?)?;
        if let Some(parent) = UpdateMeta::parse(update.meta).get_parent_id() {
            let mut pending_surrogate = self.subagent_surrogates.remove(&parent).unwrap_or_default();
            let text = decode_text(&block, &mut pending_surrogate)?;
            if !pending_surrogate.is_empty() && self.subagent_surrogates.len() < MAX_OPEN_CALLS {
                self.subagent_surrogates.insert(parent.clone(), pending_surrogate);
            }
            return Some(vec![Output::SubagentText { parent, text, is_thought }]);
        }
        if is_thought {
            return Some(vec![Output::Thought(decode_text(&block, &mut self.pending_surrogate)?)]);
        }
        if let Some((name, bytes)) = block.decode_file() {
            return Some(vec![Output::File { name, bytes }]);
        }
        let text = decode_text(&block, &mut self.pending_surrogate)?;
        self.record_answer_text(&text, update.message_id.is_some());
        let previous_id = std::mem::replace(&mut self.message_id, update.message_id.as_deref().map(shorten_id));
        let is_new_message = previous_id.is_some() && self.message_id.is_some() && previous_id != self.message_id;
        Some(is_new_message.then_some(Output::MessageBoundary).into_iter().chain([Output::Text(text)]).collect())
    }
}

fn decode_text(block: &ContentBlock, pending_surrogate: &mut String) -> Option<String> {
    match block.text {
        Some(text) => surrogates::decode_chunk(pending_surrogate, text.get()),
        None => Some(block.format_text()),
    }
}

/// The plan of the subagent that the call `parent` started must not replace the agent's own.
fn convert_plan(Plan { entries }: Plan, parent: Option<String>) -> Output {
    let steps = entries.into_iter().map(|PlanEntry { content, status }| PlanStep { text: content, status });
    let Some(parent) = parent else { return Output::Plan(steps.collect()) };
    let lines: String = steps.map(|step| format!("\n{} {}", step.status.get_icon(), step.text)).collect();
    Output::SubagentText { parent, text: lines + "\n", is_thought: false }
}

/// Whether these parameters of `session/update` are a notice, which is never a replay of history.
pub(crate) fn is_notice(params: &RawValue) -> bool {
    parse_update(params).is_some_and(|(_, update)| update.session_update == "notice")
}

/// Whether these parameters of `session/update` are about the session, rather than a turn.
pub(crate) fn is_session_update(params: &RawValue) -> bool {
    parse_update(params).is_some_and(|(_, update)| {
        matches!(
            update.session_update,
            "config_option_update" | "current_mode_update" | "session_info_update" | "available_commands_update"
        )
    })
}

/// The choices in the parameters of `session/request_permission`.
pub(crate) fn parse_choices(params: Option<&RawValue>) -> Vec<Choice> {
    let json = surrogates::replace_lone_surrogates(params.map_or("", RawValue::get));
    serde_json::from_str(&json).map(|request: PermissionParams| request.list_choices()).unwrap_or_default()
}

fn parse_update(params: &RawValue) -> Option<(&RawValue, Update<'_>)> {
    let raw = serde_json::from_str::<Notification>(params.get()).ok()?.update;
    Some((raw, serde_json::from_str(raw.get()).ok()?))
}

//! Parses one line of acpx output. Version 0.1.13 prints its own event format, and later versions print raw ACP.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::acp::{self, Frame, RpcError};

pub(super) enum AcpxOutput<'a> {
    Acp(Frame<'a>),
    /// An event, as the parameters of the `session/update` that it was made from.
    Update(Box<RawValue>),
    Done(String),
    /// An error from acpx or the agent, or a denial that acpx sent to the agent, after which the turn continues.
    Error(RpcError),
    /// The response to a call other than a prompt.
    Record(SessionRecord),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SessionRecord {
    #[serde(rename = "acpxSessionId", alias = "acpSessionId")]
    pub(super) acpx_session_id: Option<String>,
    #[serde(rename = "agentCommand")]
    pub(super) agent_command: Option<String>,
    #[serde(rename = "lastPromptAt")]
    pub(super) last_prompt_at: Option<String>,
    #[serde(rename = "pid")]
    pub(super) pid: Option<u32>,
    #[serde(rename = "created")]
    pub(super) created: bool,
    #[serde(rename = "cancelled")]
    pub(super) cancelled: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LegacyEvent<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    jsonrpc: Option<String>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    session_update: &'a str,
    content: TextBlock<'a>,
}

/// The text stays raw, since it may contain an unpaired surrogate.
#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct TextBlock<'a> {
    text: &'a RawValue,
}

#[derive(Serialize)]
struct Notification<U> {
    update: U,
}

impl<'a> AcpxOutput<'a> {
    pub(super) fn parse(line: &'a str) -> Option<Self> {
        let event: LegacyEvent = serde_json::from_str(line).ok()?;
        if event.jsonrpc.is_some() {
            let frame: Frame = serde_json::from_str(line).ok()?;
            return Some(acp::parse_raw(frame.error).map_or(Self::Acp(frame), Self::Error));
        }
        let raw = serde_json::from_str(line).ok();
        let parse_fields = || acp::parse_raw::<Value>(raw);
        let build_chunk = |kind| update(Chunk { session_update: kind, content: TextBlock { text: event.content? } });
        match event.kind.as_deref() {
            Some("text") => build_chunk("agent_message_chunk"),
            Some("thought") => build_chunk("agent_thought_chunk"),
            Some(kind @ ("tool_call" | "plan")) => {
                let mut fields = parse_fields()?;
                let is_untitled = kind == "tool_call" && fields["title"].is_null();
                fields["sessionUpdate"] = if is_untitled { "tool_call_update" } else { kind }.into();
                update(fields)
            }
            Some("done") => Some(Self::Done(parse_fields()?["stopReason"].as_str()?.into())),
            Some("error") => parse_fields()
                .and_then(|fields| build_error(&fields["acp"]["code"], &fields["message"], &fields["acp"]["data"])),
            Some("client_operation") => parse_fields()
                .filter(|fields| fields["status"] == "failed")
                .and_then(|fields| build_error(&Value::Null, &fields["details"], &Value::Null)),
            _ => acp::parse_raw(raw).map(Self::Record),
        }
    }
}

fn update<'a>(update: impl Serialize) -> Option<AcpxOutput<'a>> {
    to_raw_value(&Notification { update }).ok().map(AcpxOutput::Update)
}

fn build_error<'a>(code: &Value, message: &Value, data: &Value) -> Option<AcpxOutput<'a>> {
    let code = code.as_i64().unwrap_or_default();
    Some(AcpxOutput::Error(RpcError { code, message: message.as_str()?.into(), data: data.clone() }))
}

/// What a call other than a prompt has printed so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct CallResponse {
    #[serde(rename = "job")]
    pub(super) job: u64,
    #[serde(rename = "record")]
    pub(super) record: Option<SessionRecord>,
    #[serde(rename = "error")]
    pub(super) error: Option<RpcError>,
}

impl CallResponse {
    pub(super) fn for_job(job: u64) -> Self {
        Self { job, ..Self::default() }
    }

    pub(super) fn read_line(&mut self, line: &str) {
        match AcpxOutput::parse(line) {
            Some(AcpxOutput::Record(record)) => self.record = Some(record),
            Some(AcpxOutput::Error(error)) => self.error = Some(error.truncate()),
            _ => {}
        }
    }
}

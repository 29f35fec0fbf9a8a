//! Tool calls arrive as incremental updates, and a permission request may reference one without repeating its input.
//! Tracks the open calls, so that an approval can show their full input and diff.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use threadbound_core::agent::{ApprovalRequest, Output, ShellCommand};
use threadbound_core::event::{ApprovalPayload, Choice, ChoiceKind, Progress, Tool, ToolDetails};
use threadbound_core::text;

use super::lines::MAX_LINE_BYTES;
use super::meta::UpdateMeta;
use super::payload::{self, CallDetails, ContentItem};
use super::tool_details::DetailsUpdate;
use crate::acp::blob::{Blob, BlobStore};

pub(super) const MAX_OPEN_CALLS: usize = 64;
const MAX_TITLE_UNITS: usize = 500;
const MAX_ID_BYTES: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ToolCallTracker {
    #[serde(rename = "open")]
    open: VecDeque<OpenCall>,
    /// A call of this turn was evicted from `open`, or was announced in a line over `MAX_LINE_BYTES`.
    #[serde(rename = "has_lost_calls", default)]
    has_lost_calls: bool,
}

/// The blobs are the fields of [`CallDetails`].
#[derive(Clone, Debug, Serialize, Deserialize)]
struct OpenCall {
    #[serde(rename = "tool")]
    tool: CallSummary,
    #[serde(rename = "input", default, skip_serializing_if = "Option::is_none")]
    input: Option<Blob>,
    #[serde(rename = "diffs", default, skip_serializing_if = "Option::is_none")]
    diffs: Option<Blob>,
    #[serde(rename = "description", default, skip_serializing_if = "Option::is_none")]
    description: Option<Blob>,
    /// Version 1 of the handle stored only this.
    #[serde(rename = "subject", default, skip_serializing_if = "Option::is_none")]
    payload: Option<RenderedPayload>,
    /// [`ToolDetails`] as JSON, unless they are empty.
    #[serde(rename = "record", default, skip_serializing_if = "Option::is_none")]
    record: Option<Blob>,
    /// Its `kind` is `execute`.
    #[serde(rename = "is_execute", default, skip_serializing_if = "std::ops::Not::not")]
    is_execute: bool,
    /// An update to it was lost.
    #[serde(rename = "is_incomplete", default, skip_serializing_if = "std::ops::Not::not")]
    is_incomplete: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct CallSummary {
    #[serde(rename = "id")]
    id: String,
    #[serde(rename = "title")]
    title: Blob,
    #[serde(rename = "status")]
    status: Progress,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct RenderedPayload {
    #[serde(rename = "type")]
    kind: PayloadKind,
    #[serde(rename = "text")]
    text: Blob,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum PayloadKind {
    #[serde(rename = "command")]
    Command,
    #[serde(rename = "diff")]
    Diff,
    #[serde(rename = "input")]
    Input,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ToolCall<'a> {
    tool_call_id: String,
    title: Option<String>,
    #[serde(borrow)]
    kind: Option<&'a RawValue>,
    status: Option<Progress>,
    #[serde(borrow)]
    raw_input: Option<&'a RawValue>,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    #[serde(borrow)]
    raw_output: Option<&'a RawValue>,
    #[serde(borrow, rename = "_meta")]
    meta: Option<&'a RawValue>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PermissionParams<'a> {
    #[serde(default, borrow)]
    tool_call: ToolCall<'a>,
    options: Vec<PermissionOption>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PermissionOption {
    option_id: String,
    name: String,
    kind: ChoiceKind,
}

/// What is kept of an open call.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Retention {
    Everything,
    /// For a backend that never shows an approval.
    TitleOnly,
}

pub(crate) enum PermissionRequest {
    Complete(ApprovalRequest),
    /// The call's input is unknown, so it must not be approved.
    Incomplete {
        reject_option: Option<String>,
    },
}

impl ToolCallTracker {
    /// `is_new_call` is `true` for `tool_call` and `false` for `tool_call_update`. Returns an event only for a visible
    /// change.
    pub(super) fn update(
        &mut self,
        call: &ToolCall,
        is_new_call: bool,
        blobs: &BlobStore,
        retention: Retention,
    ) -> Option<Output> {
        let id = shorten_id(&call.tool_call_id);
        let previous = self.open.iter().position(|open| open.tool.id == id).and_then(|index| self.open.remove(index));
        let previous_title = previous.as_ref().map(|open| load_title(&open.tool.title, blobs));
        let ends_lost_call = self.has_lost_calls && call.status.is_some_and(Progress::is_finished);
        let default_title = (is_new_call || ends_lost_call).then_some(Tool::DEFAULT_TITLE);
        let title = call.title.as_deref().or(previous_title.as_deref()).or(default_title)?;
        let previous_status = previous.as_ref().map(|open| open.tool.status);
        let previous_details = previous.as_ref().map(|open| open.load_record(blobs)).unwrap_or_default();
        let (mut status, mut details) = (call.status.or(previous_status).unwrap_or_default(), previous_details.clone());
        call.get_details_update().apply(&mut details, status);
        // Some agents report every command that exits as completed.
        if status == Progress::Completed && details.exit_code.is_some_and(|code| code != 0) {
            status = Progress::Failed;
        }
        let truncated_title = text::truncate(title, MAX_TITLE_UNITS);
        let is_changed = previous_status != Some(status)
            || previous_details.command != details.command
            || previous_title
                .as_ref()
                .is_some_and(|previous| text::truncate(previous, MAX_TITLE_UNITS) != truncated_title);
        let event = is_changed.then(|| Output::Tool {
            tool: Tool {
                id: call.tool_call_id.clone(),
                title: truncated_title.to_string(),
                status,
                details: details.clone(),
            },
            first: previous.is_none() && is_new_call,
        });
        if matches!(status, Progress::Pending | Progress::InProgress) {
            let title = match &previous {
                Some(open) if previous_title.as_deref() == Some(title) => open.tool.title.clone(),
                _ if retention == Retention::Everything => Blob::Inline(title.to_owned()),
                _ => Blob::Inline(truncated_title.into_owned()),
            };
            let tool = CallSummary { id, title, status };
            let mut open = match previous {
                Some(open) => OpenCall { tool, ..open },
                None => OpenCall::new(tool, self.has_lost_calls && !is_new_call),
            };
            if retention == Retention::Everything {
                open.is_incomplete |= open.add_details(call, blobs).is_err();
            }
            if details != previous_details {
                open.record = serde_json::to_string(&details).ok().map(Blob::Inline);
            }
            self.insert(open);
        }
        event
    }

    /// The output so far of the calls that have not finished. No event has reported it.
    pub(super) fn list_partial_outputs(&self, blobs: &BlobStore) -> Vec<Output> {
        let build_output = |open: &OpenCall| {
            let details = Some(open.load_record(blobs)).filter(|details| details.output.is_some())?;
            let title = text::truncate(&load_title(&open.tool.title, blobs), MAX_TITLE_UNITS).into_owned();
            let tool = Tool { id: open.tool.id.clone(), title, status: open.tool.status, details };
            Some(Output::Tool { tool, first: false })
        };
        self.open.iter().filter_map(build_output).collect()
    }

    /// `head` starts a line that was skipped for its length.
    pub(super) fn record_skipped_line(&mut self, head: &str) {
        let after_key = head.split_once("\"toolCallId\"").and_then(|(_, rest)| rest.trim_start().strip_prefix(':'));
        let id = after_key.and_then(|rest| String::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok());
        let id = id.map(|id| shorten_id(&id));
        self.has_lost_calls = true;
        for open in self.open.iter_mut().filter(|open| id.as_ref().is_none_or(|id| open.tool.id == *id)) {
            open.is_incomplete = true;
        }
    }

    /// Blocks, to read blobs and compute diffs.
    pub(super) fn build_permission(
        &self,
        request_id: String,
        request: PermissionParams,
        blobs: &BlobStore,
    ) -> PermissionRequest {
        let choices = request.list_choices();
        let call = request.tool_call;
        let id = shorten_id(&call.tool_call_id);
        let open = self.open.iter().find(|open| open.tool.id == id);
        let has_own_details = call.get_input().is_some() || call.get_diffs().is_some();
        let is_incomplete = match open {
            Some(open) => open.is_incomplete,
            None => self.has_lost_calls && call.get_description().is_none(),
        };
        match describe_call(&call, open, blobs).ok().filter(|_| has_own_details || !is_incomplete) {
            Some((title, payload)) => {
                let shell_command = find_shell_command(&call, open, blobs).filter(|_| !is_incomplete);
                PermissionRequest::Complete(ApprovalRequest {
                    request: request_id,
                    title,
                    payload,
                    choices,
                    shell_command,
                })
            }
            None => {
                let rejection = choices.into_iter().find(|choice| choice.kind == ChoiceKind::RejectOnce);
                PermissionRequest::Incomplete { reject_option: rejection.map(|choice| choice.id) }
            }
        }
    }

    pub(super) fn list_blobs(&mut self) -> Vec<&mut Blob> {
        let blobs =
            self.open.iter_mut().flat_map(|OpenCall { tool, input, diffs, description, payload, record, .. }| {
                let rendered = payload.as_mut().map(|payload| &mut payload.text);
                [Some(&mut tool.title), input.as_mut(), diffs.as_mut(), description.as_mut(), rendered, record.as_mut()]
            });
        blobs.flatten().collect()
    }

    /// A call that is already running is evicted first, since it is the least likely to need an approval.
    fn insert(&mut self, open: OpenCall) {
        if self.open.len() >= MAX_OPEN_CALLS {
            let running_index = self.open.iter().position(|open| open.tool.status == Progress::InProgress);
            self.open.remove(running_index.unwrap_or(0));
            self.has_lost_calls = true;
        }
        self.open.push_back(open);
    }
}

impl OpenCall {
    fn new(tool: CallSummary, is_incomplete: bool) -> Self {
        Self {
            tool,
            is_execute: false,
            input: None,
            diffs: None,
            description: None,
            payload: None,
            record: None,
            is_incomplete,
        }
    }

    fn load_record(&self, blobs: &BlobStore) -> ToolDetails {
        let json = self.record.as_ref().and_then(|record| blobs.load(record).ok());
        json.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
    }

    fn add_details(&mut self, call: &ToolCall, blobs: &BlobStore) -> io::Result<()> {
        self.is_execute = call.is_execute().unwrap_or(self.is_execute);
        if let Some(diffs) = call.get_diffs() {
            replace_blob(&mut self.diffs, diffs.into(), blobs);
            self.is_incomplete = false;
        }
        if let Some(input) = call.get_input() {
            let input = merge_input(self.input.as_ref(), input, blobs)?;
            if input.len() > MAX_LINE_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            replace_blob(&mut self.input, input, blobs);
            self.is_incomplete = false;
        }
        // Beside an input or a diff, the text is not shown, and is usually the tool's output.
        if self.input.is_some() || self.diffs.is_some() {
            self.description = None;
        } else if let Some(description) = call.get_description() {
            replace_blob(&mut self.description, description.into(), blobs);
        }
        Ok(())
    }
}

impl PermissionParams<'_> {
    pub(super) fn list_choices(&self) -> Vec<Choice> {
        let to_choice = |option: &PermissionOption| Choice {
            id: option.option_id.clone(),
            label: option.name.clone(),
            kind: option.kind,
        };
        self.options.iter().map(to_choice).collect()
    }
}

impl ToolCall<'_> {
    fn get_details_update(&self) -> DetailsUpdate<'_> {
        DetailsUpdate {
            input: self.get_input(),
            diffs: self.get_diffs(),
            content: self.content,
            raw_output: self.raw_output,
            meta: UpdateMeta::parse(self.meta),
        }
    }

    /// Returns `None` if the update has no `kind`.
    fn is_execute(&self) -> Option<bool> {
        self.kind.map(|kind| kind.get() == "\"execute\"")
    }

    fn get_input(&self) -> Option<&str> {
        self.raw_input.map(RawValue::get).filter(|input| !payload::is_empty_input(input))
    }

    fn get_diffs(&self) -> Option<&str> {
        self.content
            .map(RawValue::get)
            .filter(|content| ContentItem::parse_all(content).any(|(item, _)| item.is_diff()))
    }

    fn get_description(&self) -> Option<String> {
        let texts: Vec<_> =
            ContentItem::parse_all(self.content?.get()).filter_map(|(item, _)| item.get_text()).collect();
        (!texts.is_empty()).then(|| texts.join("\n"))
    }
}

/// Returns the title and payload of a request for `call`, completed from the earlier updates in `open`.
fn describe_call(
    call: &ToolCall,
    open: Option<&OpenCall>,
    blobs: &BlobStore,
) -> io::Result<(String, Option<ApprovalPayload>)> {
    let title = load_unless_given(call.title.as_deref(), open.map(|open| &open.tool.title), blobs)?;
    let title = title.map_or_else(|| "A tool call".into(), Cow::into_owned);
    let stored_input = open.and_then(|open| open.input.as_ref());
    let input = match call.get_input() {
        Some(input) => Some(merge_input(stored_input, input, blobs)?),
        None => load_unless_given(None, stored_input, blobs)?,
    };
    let diffs = load_unless_given(call.get_diffs(), open.and_then(|open| open.diffs.as_ref()), blobs)?;
    let description = call.get_description();
    let description =
        load_unless_given(description.as_deref(), open.and_then(|open| open.description.as_ref()), blobs)?;
    let details = CallDetails {
        title: &title,
        input: input.as_deref(),
        diffs: diffs.as_deref(),
        description: description.as_deref(),
    };
    let payload = match (payload::render_payload(&details), open.and_then(|open| open.payload.as_ref())) {
        (payload @ Some(ApprovalPayload::Command(_) | ApprovalPayload::Diff(_)), _) | (payload, None) => payload,
        (newer, Some(RenderedPayload { kind, text })) => {
            let mut text = blobs.load(text)?.into_owned();
            if let Some(ApprovalPayload::Input(input)) = newer {
                text = format!("{text}\n{input}");
            }
            Some(match kind {
                PayloadKind::Command => ApprovalPayload::Command(text),
                PayloadKind::Diff => ApprovalPayload::Diff(text),
                PayloadKind::Input => ApprovalPayload::Input(text),
            })
        }
    };
    Ok((title, payload))
}

/// Another kind of tool may also have an argument called `command`.
fn find_shell_command(call: &ToolCall, open: Option<&OpenCall>, blobs: &BlobStore) -> Option<ShellCommand> {
    call.is_execute().or(open.map(|open| open.is_execute)).filter(|is_execute| *is_execute)?;
    let stored_input = open.and_then(|open| open.input.as_ref());
    let input = match call.get_input() {
        Some(input) => merge_input(stored_input, input, blobs).ok()?,
        None => blobs.load(stored_input?).ok()?,
    };
    payload::parse_shell_command(&input)
}

fn load_unless_given<'a>(
    given: Option<&'a str>,
    stored: Option<&'a Blob>,
    blobs: &BlobStore,
) -> io::Result<Option<Cow<'a, str>>> {
    given.map(|text| Ok(text.into())).or_else(|| stored.map(|blob| blobs.load(blob))).transpose()
}

fn merge_input<'a>(stored: Option<&Blob>, newer: &'a str, blobs: &BlobStore) -> io::Result<Cow<'a, str>> {
    Ok(match stored {
        Some(older) => payload::merge_inputs(&blobs.load(older)?, newer).into(),
        None => newer.into(),
    })
}

fn load_title(title: &Blob, blobs: &BlobStore) -> String {
    blobs.load(title).map_or_else(|_| Tool::DEFAULT_TITLE.into(), Cow::into_owned)
}

/// Agents repeat a value with each update. It is stored once.
fn replace_blob(blob: &mut Option<Blob>, text: Cow<str>, blobs: &BlobStore) {
    if !blob.as_ref().is_some_and(|blob| blobs.load(blob).is_ok_and(|stored| stored == text)) {
        *blob = Some(Blob::Inline(text.into_owned()));
    }
}

/// Replaces an overlong id, which is only ever compared, by its hash.
pub(crate) fn shorten_id(id: &str) -> String {
    if id.len() <= MAX_ID_BYTES {
        return id.to_owned();
    }
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    format!("{}#{:016x}", id.len(), hasher.finish())
}

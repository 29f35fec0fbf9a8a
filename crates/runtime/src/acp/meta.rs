//! The agent-specific fields under an update's `_meta` that affect how it is shown.

use serde::Deserialize;
use serde_json::value::RawValue;

const MAX_ID_BYTES: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct UpdateMeta {
    #[serde(rename = "claudeCode")]
    claude_code: Option<ClaudeMeta>,
    terminal_output: Option<OutputChunk>,
    terminal_output_delta: Option<OutputChunk>,
    terminal_exit: Option<TerminalExit>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaudeMeta {
    parent_tool_use_id: Option<String>,
}

#[derive(Deserialize)]
struct OutputChunk {
    data: String,
}

#[derive(Deserialize)]
struct TerminalExit {
    exit_code: Option<i64>,
}

impl UpdateMeta {
    /// Malformed metadata counts as none.
    pub(super) fn parse(json: Option<&RawValue>) -> Self {
        json.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
    }

    /// The id of the tool call that started the subagent which this update comes from.
    pub(super) fn get_parent_id(&self) -> Option<String> {
        let id = self.claude_code.as_ref()?.parent_tool_use_id.as_deref().filter(|id| !id.is_empty())?;
        Some(id[..id.floor_char_boundary(MAX_ID_BYTES)].to_owned())
    }

    pub(super) fn get_output_chunk(&self) -> Option<&str> {
        self.terminal_output_delta.as_ref().or(self.terminal_output.as_ref()).map(|chunk| chunk.data.as_str())
    }

    pub(super) fn get_exit_code(&self) -> Option<i64> {
        self.terminal_exit.as_ref()?.exit_code
    }
}

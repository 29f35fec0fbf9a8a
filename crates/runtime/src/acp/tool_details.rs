//! Extracts the command, the input and the output of a tool call for its record. Each is bounded.
//!
//! Agents report output in three ways: as `content`, as `rawOutput` in a shape of their own, or in chunks under `_meta`.

use serde::Deserialize;
use serde_json::value::RawValue;
use threadbound_core::event::{Progress, ToolDetails};
use threadbound_core::text::build_excerpt;

use super::content::ContentBlock;
use super::meta::UpdateMeta;
use super::payload::{self, ContentItem};

const MAX_INPUT_BYTES: usize = 2000;
const MAX_OUTPUT_BYTES: usize = 4000;
/// Larger JSON is neither diffed nor reformatted, since only an excerpt of it is kept.
const MAX_RENDERED_BYTES: usize = 32 << 10;

/// The fields of one update, as JSON.
pub(super) struct DetailsUpdate<'a> {
    pub(super) input: Option<&'a str>,
    pub(super) diffs: Option<&'a str>,
    pub(super) content: Option<&'a RawValue>,
    pub(super) raw_output: Option<&'a RawValue>,
    pub(super) meta: UpdateMeta,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CommandResult {
    formatted_output: Option<String>,
    output: Option<String>,
    stdout: Option<String>,
    stderr: Option<String>,
    #[serde(alias = "exitCode", alias = "exit")]
    exit_code: Option<i64>,
    /// OpenCode reports the exit code here.
    metadata: Option<Box<CommandResult>>,
}

impl DetailsUpdate<'_> {
    /// `status` is that of the call after this update.
    pub(super) fn apply(self, details: &mut ToolDetails, status: Progress) {
        self.apply_input(details);
        let result: CommandResult = self.parse_raw_output().unwrap_or_default();
        let nested_exit_code = result.metadata.as_ref().and_then(|metadata| metadata.exit_code);
        details.exit_code = self.meta.get_exit_code().or(result.exit_code).or(nested_exit_code).or(details.exit_code);
        details.parent = self.meta.get_parent_id().or(details.parent.take());
        if let Some(chunk) = self.meta.get_output_chunk() {
            let output = details.output.take().unwrap_or_default() + &strip_terminal_codes(chunk);
            details.output = Some(build_excerpt(&output, MAX_OUTPUT_BYTES).into_owned());
        }
        // Until a call runs, its content describes its input.
        let has_result = status.is_finished() || (status == Progress::InProgress && self.input.is_none());
        if let Some(output) = has_result.then(|| self.read_output(result, details)).flatten() {
            details.output = Some(build_excerpt(&strip_terminal_codes(&output), MAX_OUTPUT_BYTES).into_owned());
        }
    }

    fn apply_input(&self, details: &mut ToolDetails) {
        let to_excerpt = |text: &str| Some(build_excerpt(text, MAX_INPUT_BYTES).into_owned());
        let is_small = |json: &&str| json.len() <= MAX_RENDERED_BYTES;
        if let Some(command) = self.input.and_then(payload::parse_command) {
            (details.command, details.input) = (to_excerpt(&command), None);
        } else if let Some(diffs) = self.diffs.filter(is_small) {
            details.input = to_excerpt(&payload::render_diffs(diffs, Vec::new()));
        } else if let Some(json) = self.input.or(self.diffs).filter(|_| details.command.is_none()) {
            details.input = if is_small(&json) { to_excerpt(&payload::normalize_json(json)) } else { to_excerpt(json) };
        }
    }

    fn parse_raw_output<'de, T: Deserialize<'de>>(&'de self) -> Option<T> {
        serde_json::from_str(self.raw_output?.get()).ok()
    }

    /// The whole output, if this update has it. Plain text is preferred, since `content` may wrap it in a code block.
    fn read_output(&self, result: CommandResult, details: &ToolDetails) -> Option<String> {
        let streams: Vec<String> = [result.stdout, result.stderr].into_iter().flatten().collect();
        let needs_fallback = details.output.is_none() && details.exit_code.is_none();
        let output = self
            .parse_raw_output::<String>()
            .or_else(|| self.read_content())
            .or(result.formatted_output)
            .or(result.output)
            .or_else(|| (!streams.is_empty()).then(|| streams.join("\n")))
            .or_else(|| self.raw_output.filter(|_| needs_fallback).map(|json| json.get().to_owned()));
        output.filter(|output| !output.trim().is_empty() && !payload::is_empty_input(output))
    }

    fn read_content(&self) -> Option<String> {
        let format_item = |(item, _): (ContentItem, &RawValue)| match (item.kind.as_deref(), item.content) {
            (_, Some(block)) => Some(strip_fences(&ContentBlock::parse(block)?.format_text()).to_owned()),
            // A diff is recorded as the input, and a terminal's output comes in chunks.
            (Some("diff" | "terminal") | None, None) => None,
            (Some(kind), None) => Some(format!("[not shown: {kind}]")),
        };
        let texts: Vec<String> = ContentItem::parse_all(self.content?.get()).filter_map(format_item).collect();
        (!texts.is_empty()).then(|| texts.join("\n"))
    }
}

/// The code, if `text` is exactly one code block.
fn strip_fences(text: &str) -> &str {
    let fence = &text[..text.len() - text.trim_start_matches('`').len()];
    let code = text.split_once('\n').and_then(|(_, rest)| rest.trim_end().strip_suffix(fence)?.strip_suffix('\n'));
    code.filter(|code| fence.len() >= 3 && !code.contains(fence)).unwrap_or(text)
}

/// Removes colours and cursor movements. A carriage return becomes a line break.
fn strip_terminal_codes(output: &str) -> String {
    let excerpt = build_excerpt(output, MAX_RENDERED_BYTES).replace("\r\n", "\n").replace('\r', "\n");
    anstream::adapter::strip_str(&excerpt).to_string()
}

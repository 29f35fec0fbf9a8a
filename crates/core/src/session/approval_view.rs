//! Formats an approval for a thread.

use crate::chat::conversation::{Button, ButtonStyle, Content, File, Format};
use crate::command::{format_allow_turn_command, format_choose_command};
use crate::event::{Approval, ApprovalPayload, Choice, ChoiceKind};
use crate::id::ApprovalId;
use crate::text;

/// Reserved in a message for its heading, mentions and outcome.
pub(super) const RESERVED_UNITS: usize = 300;
/// Up to three later choices, "Allow for this turn" and Stop also get a button, and Discord allows 25.
const MAX_LEADING_BUTTONS: usize = 20;
const MAX_BUTTONS_PER_ROW: usize = 5;
const MAX_TITLE_UNITS: usize = 200;
const MAX_SUMMARY_UNITS: usize = 60;

/// What an approval's message lets its addressee select.
pub(super) struct Offer {
    /// Indexes of the approval's choices.
    pub(super) indexes: Vec<usize>,
    pub(super) has_turn_grant: bool,
    /// The addressee may only deny it.
    pub(super) needs_admin: bool,
}

pub(super) struct RenderedApproval {
    pub(super) content: Content,
    /// The request alone, without a heading or instructions.
    pub(super) body: String,
    pub(super) remaining_choices: Option<Content>,
}

pub(super) fn render_approval(approval: &Approval, offer: &Offer, format: Format) -> RenderedApproval {
    let Approval { id, title, payload, choices, hint } = approval;
    let offered = offer.indexes.iter().map(|&index| &choices[index]);
    let footer = match hint {
        Some(hint) => Some(hint.clone()),
        None if offer.needs_admin => Some("Only an admin may allow this request, with `/acp approve`.".into()),
        None if approval.is_for_host() => None,
        None => Choice::describe_persistence(offered).map(str::to_owned),
    };
    let footer = footer.map(|footer| format!("\n{}", format.rewrite_command_prefix(&footer))).unwrap_or_default();
    let max_units = format.max_len.saturating_sub(RESERVED_UNITS);
    let (body, file) =
        format_body(title, payload.as_ref(), hint.is_some(), max_units.saturating_sub(text::length(&footer)));
    let heading = if hint.is_some() { "❓ **The agent asks**" } else { "🔐 **Approval needed**" };
    let (with_button, without_button): (Vec<usize>, Vec<usize>) =
        offer.indexes.iter().partition(|&&index| has_button(choices, index));
    let mut buttons: Vec<Button> =
        with_button.iter().map(|&index| build_button(id, &choices[index], index + 1)).collect();
    if offer.has_turn_grant {
        buttons.extend(Button::try_new("Allow for this turn", format_allow_turn_command(id)));
    }
    let content = Content {
        buttons,
        text_fallback: file.as_ref().map(|_| format),
        file,
        menu: (hint.is_some() && choices.len() > MAX_BUTTONS_PER_ROW).then(|| "Choose".into()),
        approval: Some(id.clone()),
        ..Content::text(format!("{heading}\n{body}{footer}"))
    };
    RenderedApproval { content, body, remaining_choices: list_choices(id, choices, &without_button, max_units) }
}

/// One short line that identifies the request once it is answered.
pub(super) fn format_summary(approval: &Approval) -> String {
    let source = match &approval.payload {
        Some(ApprovalPayload::Command(text) | ApprovalPayload::Host(text)) if !text.trim().is_empty() => text,
        _ => &approval.title,
    };
    // A command is followed by its other fields, as comments, and a question by its choices.
    let is_detail = |line: &str| line.starts_with("# ") || (approval.hint.is_some() && line.contains("· "));
    let lines = source.lines().map(str::trim).filter(|line| !line.is_empty());
    let lines: Vec<&str> = lines.filter(|line| !is_detail(line)).take(MAX_SUMMARY_UNITS).collect();
    text::format_inline_code(&text::truncate(&lines.join(" "), MAX_SUMMARY_UNITS))
}

/// The first choices have a button, and so does the first that allows once or that rejects, whatever its index.
fn has_button(choices: &[Choice], index: usize) -> bool {
    let kind = choices[index].kind;
    let is_essential = matches!(kind, ChoiceKind::AllowOnce | ChoiceKind::RejectOnce | ChoiceKind::RejectAlways);
    index < MAX_LEADING_BUTTONS || (is_essential && choices[..index].iter().all(|earlier| earlier.kind != kind))
}

/// Lists the choices at `indexes`, in a file if they exceed `max_units`. Returns `None` if there are none.
fn list_choices(id: &ApprovalId, choices: &[Choice], indexes: &[usize], max_units: usize) -> Option<Content> {
    let lines: String = indexes.iter().map(|&index| format!("{}. {}\n", index + 1, choices[index].label)).collect();
    let heading = format!("More choices. Select one with `/acp approve {} NUMBER`.", id.short());
    let inline = format!("{heading}\n{}", text::format_code_block("", &lines));
    (!lines.is_empty()).then(|| match text::length(&inline) <= max_units {
        true => Content::text(inline),
        false => {
            let file = Some(File { name: "choices.txt".into(), bytes: lines.into() });
            Content { file, text_fallback: Some(Format::with_max_len(max_units)), ..Content::text(heading) }
        }
    })
}

/// Makes the paths in an edit's title and file headers relative to `root`. The changed lines stay as they are.
pub(super) fn make_paths_relative(title: &mut String, payload: &mut Option<ApprovalPayload>, root: &str) {
    let Some(ApprovalPayload::Diff(diff)) = payload else { return };
    let prefix = format!("{}/", root.trim_end_matches('/'));
    // A diff can have hundreds of thousands of lines, so only its headers are visited.
    let (mut rewritten, mut copied_bytes) = (String::new(), 0);
    for (start, _) in diff.match_indices(&format!("--- {prefix}")) {
        if start > 0 && !diff[..start].ends_with('\n') {
            continue;
        }
        let mut lines = diff[start..].split('\n');
        let (Some(old_line), Some(new_line)) = (lines.next(), lines.next()) else { break };
        let path = &old_line["--- ".len()..];
        let is_header = new_line.strip_prefix("+++ ") == Some(path);
        // After `//` or before `~`, the remainder would read as a path outside `root`.
        if let Some(relative) = path.strip_prefix(&prefix).filter(|rest| is_header && !rest.starts_with(['/', '~'])) {
            rewritten.extend([&diff[copied_bytes..start], "--- ", relative, "\n+++ ", relative]);
            copied_bytes = start + old_line.len() + 1 + new_line.len();
            *title = title.replace(path, relative);
        }
    }
    if copied_bytes > 0 {
        *diff = rewritten + &diff[copied_bytes..];
    }
}

fn build_button(id: &ApprovalId, choice: &Choice, number: usize) -> Button {
    let style = match choice.kind {
        ChoiceKind::AllowOnce => ButtonStyle::Success,
        ChoiceKind::RejectOnce | ChoiceKind::RejectAlways => ButtonStyle::Danger,
        ChoiceKind::AllowAlways | ChoiceKind::Answer | ChoiceKind::Other => ButtonStyle::Default,
    };
    let label = if choice.label.trim().is_empty() { number.to_string() } else { choice.label.clone() };
    Button { label, command: format_choose_command(id, number), style }
}

/// The language of the payload's code block, and the name of its attachment.
pub(super) fn get_payload_format(payload: &ApprovalPayload) -> (&'static str, &'static str) {
    match payload {
        ApprovalPayload::Command(_) => ("sh", "command.txt"),
        ApprovalPayload::Diff(_) => ("diff", "change.diff"),
        ApprovalPayload::Input(_) | ApprovalPayload::Host(_) => ("", "input.txt"),
    }
}

/// Formats the request in at most `max_units`. If it is truncated, the full text is returned as a file.
pub(super) fn format_body(
    title: &str,
    payload: Option<&ApprovalPayload>,
    is_form: bool,
    max_units: usize,
) -> (String, Option<File>) {
    if is_form {
        let lines = title.lines().map(text::escape_markdown).collect::<Vec<_>>().join("\n");
        if text::length(&lines) <= max_units {
            return (lines, None);
        }
    }
    let short_title = text::escape_markdown(&text::truncate(title, MAX_TITLE_UNITS));
    let ((language, name), full_text) = match payload {
        Some(payload) => (get_payload_format(payload), payload.text()),
        None if text::length(title) > MAX_TITLE_UNITS => (("", "request.txt"), title),
        None => return (short_title, None),
    };
    let heading = if payload.is_none_or(|payload| payload.repeats_title(title)) {
        String::new()
    } else {
        format!("{short_title}\n")
    };
    let mut budget = max_units;
    loop {
        let visible_text = text::truncate(full_text, budget);
        let is_truncated = visible_text != full_text;
        let truncation_note = if is_truncated { "\nTruncated. The full text is attached." } else { "" };
        let body = format!("{heading}{}{truncation_note}", text::format_code_block(language, &visible_text));
        // Escaping lengthens the text by an amount that depends on its content.
        if text::length(&body) <= max_units || budget <= 1 {
            return (body, is_truncated.then(|| File { name: name.into(), bytes: full_text.to_owned().into() }));
        }
        budget = budget * 3 / 4;
    }
}

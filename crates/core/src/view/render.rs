//! Formats errors and views as Markdown.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::access::principal::Principal;
use crate::agent::profile::{AgentOptions, MODE, MODEL, Options, Profile};
use crate::chat::conversation::{Content, File, Format};
use crate::delegation::{RaceState, ReviewState, RoleKind};
use crate::error::UserError;
use crate::event::{Cost, Usage};
use crate::text;
use crate::text::format_count;
use crate::time::{Timestamp, format_duration};
use crate::view::{Diagnostic, SessionState, SessionSummary, Severity};
use crate::workspace::changes::Changes;

const MAX_DETAIL_UNITS: usize = 800;
const SHORT_COMMIT_ID_LEN: usize = 7;
const MAX_LISTED_FILES: usize = 3;

pub fn format_error(error: &UserError) -> String {
    let mut out = format!("⚠️ {} {} (`{}`)", error.cause, error.fix, error.code);
    if let Some(detail) = &error.detail {
        // The end of a program's error output is the most informative part.
        let skipped = detail.chars().count().saturating_sub(MAX_DETAIL_UNITS / 2);
        let tail: String = detail.chars().skip(skipped).collect();
        let _ = write!(out, "\n{}", text::format_code_block("", &if skipped > 0 { format!("…{tail}") } else { tail }));
    }
    out
}

pub(super) fn format_state(session: &SessionSummary) -> &'static str {
    match session.state {
        SessionState::Creating => "starting",
        SessionState::Idle if !session.has_process => "asleep",
        SessionState::Error => "idle after a failed turn",
        state => state.as_str(),
    }
}

/// Where an agent works. A worktree is named by its project, branch and base instead of its path.
pub fn format_location(cwd: &str, profile: &Profile) -> String {
    let Some(worktree) = profile.checkout.as_ref().and_then(|checkout| checkout.worktree.as_ref()) else {
        return format!("in {}", text::format_inline_code(cwd));
    };
    let repository_name = worktree.repository.rsplit('/').find(|name| !name.is_empty()).unwrap_or_default();
    let subdirectory = cwd.strip_prefix(&worktree.path).unwrap_or_default();
    let project = format!("{}{subdirectory}", profile.project.as_deref().unwrap_or(repository_name));
    let commit = worktree.base.get(..SHORT_COMMIT_ID_LEN).unwrap_or(&worktree.base);
    let pull_request_ref = worktree.source.head_ref.clone().filter(|_| !worktree.source.is_branch_named);
    let base = pull_request_ref.or(worktree.source.format_base()).unwrap_or_else(|| commit.into());
    let [project, branch, base] = [&*project, &*worktree.branch, &*base].map(text::format_inline_code);
    format!("in {project} on branch {branch}, from {base}")
}

pub(super) fn format_name(session: &SessionSummary) -> String {
    let label = session.label.as_deref().map(|label| format!(" {}", text::escape_markdown(label)));
    format!("`{}`{}", session.key, label.unwrap_or_default())
}

/// `dispatch` is the result of the policy check for dispatching messages.
pub fn format_status(
    session: &SessionSummary,
    agent_options: &AgentOptions,
    requester: &Principal,
    dispatch: Result<(), UserError>,
    now: Timestamp,
) -> String {
    let (agent, profile) = (text::escape_markdown(session.agent.as_str()), &session.profile);
    let owner = match session.owner.as_str() {
        owner if owner == requester.id() => "you".into(),
        owner if owner == Principal::operator().id() => "the operator".into(),
        owner => text::format_inline_code(owner),
    };
    let mut lines = vec![format!("**Session** {} is {}", format_name(session), format_state(session))];
    lines.extend(profile.title.as_ref().map(|title| format!("**Title** {}", text::escape_markdown(title))));
    lines.push(format!("**Owner** {owner}"));
    lines.extend(profile.format_co_owners().map(|co_owners| format!("**Co-owners** {co_owners}")));
    lines.push(format!(
        "**Agent** {agent} ({} backend) in {}",
        session.backend,
        text::format_inline_code(&session.cwd)
    ));
    lines.push(match &session.thread {
        Some(conversation) => format!("**Thread** `{}` on {}", conversation.conversation_id, conversation.account),
        None => "**Thread** none; each prompt is answered where it was sent".into(),
    });
    let worktree = profile.checkout.as_ref().and_then(|checkout| checkout.worktree.as_ref());
    lines.extend(session.node.as_ref().map(|node| format!("**Node** `{node}`")));
    lines.extend(profile.project.as_ref().map(|project| format!("**Project** {}", text::escape_markdown(project))));
    lines.extend(worktree.map(|worktree| format!("**Branch** {}", text::format_inline_code(&worktree.branch))));
    lines.extend(profile.pull_request.as_ref().map(|pull_request| format!("**Pull request** {}", pull_request.url)));
    let check = profile.checkout.as_ref().and_then(|checkout| checkout.check.as_ref());
    lines.extend(check.map(|check| format!("**Last check** {}", check.format_summary())));
    lines.extend(
        profile.parent_link.as_ref().map(|parent_link| format!("**Started by** session `{}`", parent_link.parent)),
    );
    lines.extend(format_delegation_status(profile));
    lines.push(format!("**Sandbox** {}", profile.sandbox.as_ref().map_or("none".into(), ToString::to_string)));
    lines.push(format!("**Options** {}", format_options(&profile.options, agent_options)));
    lines.extend(profile.usage.as_ref().map(|usage| format!("**Context** {}", format_usage(usage))));
    lines.extend(
        profile
            .usage
            .as_ref()
            .and_then(|usage| usage.cost.as_ref())
            .filter(|cost| cost.amount > 0.0)
            .map(|Cost { amount, currency }| format!("**Cost** {}", text::format_cost(*amount, currency))),
    );
    lines.extend(session.active_run.as_ref().map(|run| format!("**Run** `{run}`")));
    lines.extend((session.queued > 0).then(|| format!("**Queue** {} waiting", format_count(session.queued, "prompt"))));
    lines.extend(profile.hold.as_ref().map(|hold| format!("**Held** {}", hold.format_summary(now))));
    lines.extend((session.parked > 0).then(|| format!("**Undelivered** {}", format_count(session.parked, "message"))));
    lines.extend(
        profile
            .expiry
            .as_ref()
            .map(|expiry| format!("**Closes** in {}, {}", format_duration(expiry.at.since(now)), expiry.reason)),
    );
    lines.extend(dispatch.err().map(|error| format!("**Policy** {}", format_error(&error))));
    lines.extend(session.last_error.as_ref().map(|error| format!("**Last error** {}", format_error(error))));
    lines.join("\n")
}

fn format_delegation_status(profile: &Profile) -> impl Iterator<Item = String> {
    let role = profile.role.as_ref().map(|role| match role.kind {
        RoleKind::Reviewer => format!("**Reviews** session `{}`, read-only", role.parent),
        RoleKind::Contender => format!("**Races** for session `{}`", role.parent),
    });
    let review = profile.review.as_ref().filter(|review| review.state == ReviewState::Running);
    let review =
        review.map(|review| format!("**Review** by {}, running", text::escape_markdown(review.agent.as_str())));
    let race = profile.race.as_ref().filter(|race| race.is_undecided()).map(|race| {
        let state = if race.state == RaceState::Running { "running" } else { "waiting for a choice" };
        format!("**Race** {state}: `/acp race` shows it")
    });
    [role, review, race].into_iter().flatten()
}

fn format_options(options: &Options, agent_options: &AgentOptions) -> String {
    let reported = [MODEL, MODE].into_iter().filter_map(|key| Some((key, &agent_options.find_setting(key)?.current)));
    let settings: BTreeMap<_, _> =
        reported.chain(options.settings.iter().map(|(key, value)| (key.as_str(), value))).collect();
    let settings = settings
        .iter()
        .map(|(key, value)| format!("{} {}", text::escape_markdown(key), text::format_inline_code(value)));
    let permissions = format!("permissions `{}`", options.permissions.as_str());
    let timeout = options.timeout.map(|timeout| format!("timeout {}", format_duration(timeout)));
    settings.chain([permissions]).chain(timeout).collect::<Vec<_>>().join(" · ")
}

fn format_usage(Usage { used, size, cost: _ }: &Usage) -> String {
    let percent =
        used.saturating_mul(100).checked_div(*size).map(|percent| format!(" ({percent}%)")).unwrap_or_default();
    format!("{used} of {size} tokens{percent}")
}

/// One line, such as ``2 files · +10 −3 · `a.rs`, `b.rs` ``.
pub fn format_changes(changes: &Changes) -> String {
    let paths =
        changes.paths.iter().take(MAX_LISTED_FILES).map(|path| text::format_inline_code(&text::truncate(path, 60)));
    let more = if changes.files > MAX_LISTED_FILES { ", …" } else { "" };
    let (files, names) = (format_count(changes.files, "file"), paths.collect::<Vec<_>>().join(", "));
    format!("{files} · +{} −{} · {names}{more}", changes.added, changes.removed)
}

pub fn format_full_diff(summary: &Changes, diff: &str) -> String {
    format!("{}\n{}", format_changes(summary), text::format_code_block("diff", diff))
}

/// The diff is inline if it fits in a message, and otherwise attached.
pub fn build_diff_content(summary: &Changes, diff: &str, format: Format) -> Content {
    let full_text = format_full_diff(summary, diff);
    if text::length(&full_text) <= format.max_len {
        return Content::text(full_text);
    }
    Content {
        file: Some(File { name: "changes.diff".into(), bytes: diff.to_owned().into() }),
        ..Content::text(format_changes(summary))
    }
}

pub fn format_diagnostics(diagnostics: &[Diagnostic]) -> String {
    let format_line = |Diagnostic { severity: level, subject, text, fix }: &Diagnostic| {
        let icon = match level {
            Severity::Ok => "✅",
            Severity::Warning => "⚠️",
            Severity::Error => "❌",
        };
        format!("{icon} **{}** {text} {}", text::escape_markdown(subject), fix.as_deref().unwrap_or_default())
    };
    diagnostics.iter().map(format_line).collect::<Vec<_>>().join("\n")
}

//! The record that the gateway writes into a pull request's description.

use std::collections::{BTreeMap, BTreeSet};

use super::prompt::{capitalize, format_name};
use crate::event::{ALLOWED_PREFIX, ApprovalPayload, ChoiceKind, Event, EventRecord, Outcome};
use crate::id::{AgentId, ApprovalId, RunId, SessionKey};
use crate::text::{self, format_code_block, format_count, format_inline_code};
use crate::workspace::check::CheckResult;

const START_MARKER: &str = "<!-- threadbound:record -->";
const END_MARKER: &str = "<!-- /threadbound:record -->";
const MAX_LISTED_APPROVALS: usize = 50;
const MAX_LINE_UNITS: usize = 200;
const MAX_QUOTE_UNITS: usize = 4000;
const MAX_TITLE_UNITS: usize = 72;

/// What a session's events say about its requests and approvals.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    pub first_request: Option<String>,
    /// The last run that completed.
    pub last_run: Option<RunId>,
    /// The agent's answer in `last_run`.
    pub last_answer: String,
    requesters: BTreeSet<String>,
    /// The subject and the kinds of choices of each unanswered request.
    pending: BTreeMap<ApprovalId, (String, Vec<ChoiceKind>)>,
    /// By the user or the rule that allowed them.
    approval_counts: BTreeMap<String, usize>,
    /// The first requests that users allowed, each with the user.
    approvals: Vec<(String, String)>,
    denied_count: usize,
}

impl History {
    pub fn add_event(&mut self, EventRecord { run, event, .. }: EventRecord) {
        match event {
            Event::RunQueued { text, requester, .. } => {
                self.first_request.get_or_insert_with(|| text::truncate(&text, MAX_QUOTE_UNITS).into_owned());
                self.requesters.insert(requester);
            }
            Event::RunEnded { outcome: Outcome::Completed, .. } => self.last_run = run,
            // A question has a hint, and its answer allows nothing.
            Event::ApprovalRequested { approval } if approval.hint.is_none() => {
                let subject = match &approval.payload {
                    Some(ApprovalPayload::Diff(_)) | None => approval.title.as_str(),
                    Some(payload) => payload.text(),
                };
                let subject = text::truncate(subject, MAX_LINE_UNITS).into_owned();
                self.pending
                    .insert(approval.id, (subject, approval.choices.iter().map(|choice| choice.kind).collect()));
            }
            Event::ApprovalResolved { id, choice, resolved_by, .. } => {
                let Some(((subject, kinds), user)) = self.pending.remove(&id).zip(resolved_by) else { return };
                match choice.and_then(|index| kinds.get(index)) {
                    None | Some(ChoiceKind::RejectOnce | ChoiceKind::RejectAlways) => self.denied_count += 1,
                    Some(_) => {
                        *self.approval_counts.entry(format_name(&user)).or_default() += 1;
                        if self.approvals.len() < MAX_LISTED_APPROVALS {
                            self.approvals.push((subject, user));
                        }
                    }
                }
            }
            Event::Notice { text, .. } => {
                if let Some(rest) = text.lines().next().and_then(|line| line.strip_prefix(ALLOWED_PREFIX)) {
                    let rule = rest.split(": ").next().unwrap_or(rest).trim_end_matches(':');
                    // A rule of `allowCommands` starts with its pattern.
                    let rule = format_name(rule.rsplit('`').nth(1).unwrap_or(rule));
                    *self.approval_counts.entry(format!("the rule {rule}")).or_default() += 1;
                }
            }
            _ => {}
        }
    }

    /// A title for a pull request of `branch`. In a public repository it reveals no more than the branch's name does.
    pub fn derive_title(&self, branch: &str, session: &SessionKey, is_public: bool) -> String {
        let first_line = self.first_request.as_deref().and_then(|request| request.trim().lines().next());
        let title = match first_line.filter(|_| !is_public) {
            Some(line) => text::remove_invisible(line),
            None => {
                let name = branch.rsplit('/').next().unwrap_or(branch);
                // A generated name ends with the start of the session's key.
                let words = name.rsplit_once('-').filter(|(_, suffix)| session.as_str().starts_with(suffix));
                words.map_or(name, |(words, _)| words).replace(['-', '_'], " ")
            }
        };
        capitalize(&text::truncate(title.trim(), MAX_TITLE_UNITS))
    }
}

/// The facts of a record that are not in the session's [`History`].
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub session: SessionKey,
    pub agent: AgentId,
    /// The name of the user who asked for the pull request.
    pub requester: String,
    pub commit: String,
    /// The tree of `commit`.
    pub tree: String,
    pub check: Option<CheckResult>,
    /// The issue that the session was spawned for.
    pub issue: Option<u64>,
}

impl Record {
    /// For a public repository, it quotes nothing that a user or the agent wrote. Elsewhere such text is in code spans
    /// and blocks, where it neither mentions a user nor closes an issue.
    pub fn format(&self, history: &History, thread_url: Option<&str>, is_public: bool) -> String {
        let mut lines = vec![START_MARKER.to_owned()];
        lines.extend(self.issue.map(|number| format!("Closes #{number}\n")));
        lines.push("### Record\n".into());
        lines.push(format!("- **Requested by** {}", format_name(&self.requester)));
        let requesters: Vec<_> = history.requesters.iter().map(|name| format_name(name)).collect();
        lines.extend((!requesters.is_empty()).then(|| format!("- **Prompted by** {}", requesters.join(", "))));
        lines.push(format!("- **Agent** {}, in session `{}`", format_name(self.agent.as_str()), self.session));
        lines.extend(thread_url.map(|url| format!("- **Thread** <{url}>")));
        lines.push(format!("- **Commit** {}", self.commit));
        lines.push(match &self.check {
            Some(check) if check.tree == self.tree => format!("- **Check** {}, this commit's", check.format_summary()),
            Some(check) => format!("- **Check** not run on this commit; {}", check.format_summary()),
            None => "- **Check** not run".into(),
        });
        let format_allowed =
            |(approver, count): (&String, &usize)| format!("{} allowed by {approver}", format_count(*count, "request"));
        let mut counts: Vec<_> = history.approval_counts.iter().map(format_allowed).collect();
        counts.extend((history.denied_count > 0).then(|| format!("{} denied", history.denied_count)));
        lines.push(format!("- **Approvals** {}", if counts.is_empty() { "none".into() } else { counts.join("; ") }));
        if !is_public {
            let format_approval = |(subject, user): &(String, String)| {
                format!("  - {}: {}", format_name(user), format_inline_code(subject))
            };
            lines.extend(history.approvals.iter().map(format_approval));
            let quotes = [
                ("First request", history.first_request.as_ref()),
                ("The agent's last answer", Some(&history.last_answer)),
            ];
            for (heading, quote) in quotes {
                let Some(quote) = quote.filter(|quote| !quote.trim().is_empty()) else { continue };
                let block = format_code_block("text", &text::truncate(quote, MAX_QUOTE_UNITS));
                lines.push(format!("\n**{heading}**\n\n{block}"));
            }
        }
        lines.push(format!("\n{END_MARKER}"));
        lines.join("\n")
    }
}

/// Keeps an agent's `summary` from enclosing the record, or from hiding it in a comment.
pub(crate) fn escape_summary(summary: &str) -> String {
    summary.replace("<!--", "<! --")
}

/// Returns `description` with `record` in place of its earlier one, or appended. The text around it is kept.
pub fn replace_record(description: &str, record: &str) -> String {
    let parts =
        description.split_once(START_MARKER).and_then(|(before, rest)| Some((before, rest.rsplit_once(END_MARKER)?.1)));
    match parts {
        Some((before, after)) => format!("{before}{record}{after}"),
        None => format!("{}\n\n{record}", description.trim_end()).trim_start().to_owned(),
    }
}

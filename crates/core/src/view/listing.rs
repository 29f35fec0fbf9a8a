//! Lists of sessions: the open ones, and the results of a search.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::principal::Principal;
use crate::access::users::find_user;
use crate::config::Acp;
use crate::text::{escape_markdown, format_inline_code, truncate};
use crate::time::{Timestamp, format_duration};
use crate::view::SessionSummary;
use crate::view::render::{format_name, format_state};

const MAX_TITLE_UNITS: usize = 80;

/// Why a session needs an operator. The most urgent reason is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Attention {
    /// It waits for an approval or an answer.
    Approval,
    Failed,
    /// A platform rejected one of its messages.
    Parked,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListedSession {
    /// If it has no thread any more, `threadUrl` opens its last one.
    pub session: SessionSummary,
    /// The session's title, or else the start of its first prompt.
    pub title: Option<String>,
    /// The owner's name in `acp.users`, or else their display name or id.
    pub owner_name: String,
    /// Where a search matched. `null` if that was in the session's title, label, project or branch.
    pub excerpt: Option<String>,
    /// Set only by `GET /v1/session-list`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attention: Option<Attention>,
}

impl ListedSession {
    pub fn new(acp: &Acp, session: SessionSummary, first_prompt: Option<&str>) -> Self {
        let first_line = first_prompt.and_then(|prompt| prompt.trim().lines().next());
        let title =
            session.profile.title.as_deref().or(first_line).map(|title| truncate(title, MAX_TITLE_UNITS).into());
        let operator = Principal::operator();
        let owner_name = match (find_user(acp, &session.owner), &session.profile.owner_name) {
            (Some((name, _)), _) => name.into(),
            (None, Some(name)) => name.clone(),
            (None, None) if session.owner == operator.id() => operator.name,
            (None, None) => session.owner.clone(),
        };
        Self { session, title, owner_name, excerpt: None, attention: None }
    }

    /// One line, so that a message with any of its text also has the session's key, by which erasure finds it.
    fn format_line(&self, now: Timestamp) -> String {
        let session = &self.session;
        let worktree = session.profile.checkout.as_ref().and_then(|checkout| checkout.worktree.as_ref());
        let parts = [
            self.title.as_ref().map(|title| format!("**{}**", escape_markdown(title))),
            Some(format_name(session)),
            Some(escape_markdown(session.agent.as_str())),
            Some(escape_markdown(&self.owner_name)),
            worktree.map(|worktree| format_inline_code(&worktree.branch)),
            Some(format_state(session).into()),
            Some(format!("{} ago", format_duration(now.since(session.active_at)))),
            session.thread_url.as_ref().map(|url| format!("[thread]({url})")),
            self.excerpt
                .as_ref()
                .filter(|_| self.excerpt != self.title)
                .map(|text| format!("“{}”", escape_markdown(text))),
        ];
        format!("- {}", parts.into_iter().flatten().collect::<Vec<_>>().join(" · "))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SearchResults {
    /// Most recently active first.
    pub results: Vec<ListedSession>,
    /// The number of matching sessions, including those beyond the limit.
    pub total: usize,
    /// Part of the history is not in the index yet, as after an upgrade.
    pub indexing: bool,
}

pub fn format_sessions(sessions: &[ListedSession], has_more: bool, now: Timestamp) -> String {
    if sessions.is_empty() {
        return "No open sessions. Start one with `/acp spawn`.".into();
    }
    let rest = has_more.then(|| "\n…and older sessions. `/acp search TEXT` finds them.".to_owned());
    sessions.iter().map(|session| session.format_line(now)).chain(rest).collect::<Vec<_>>().join("\n")
}

pub fn format_search_results(SearchResults { results, total, indexing }: &SearchResults, now: Timestamp) -> String {
    let lines: Vec<_> = results.iter().map(|session| session.format_line(now)).collect();
    let mut text = if lines.is_empty() { "No session contains all of those words.".into() } else { lines.join("\n") };
    if *total > lines.len() {
        text += &format!("\n\n…and {} more. Add a word to narrow the search.", total - lines.len());
    }
    if *indexing {
        text += "\n\nOlder sessions are still being indexed. Search again in a minute to include them.";
    }
    text
}

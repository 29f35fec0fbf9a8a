//! `threadbound sessions`.

use std::time::SystemTime;

use threadbound_gateway::core::time::{Timestamp, format_duration};
use threadbound_gateway::core::view::{SessionState, SessionSummary};

use crate::client::Client;
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput, table};

pub(crate) async fn list_sessions(
    client: &Client,
    output: &mut TerminalOutput,
    all: bool,
    json: bool,
) -> Result<(), Exit> {
    let sessions = client.list_all_sessions(all).await?;
    if json {
        output.print_json(&sessions);
    } else if sessions.is_empty() {
        output.print_markdown(Sink::Stdout, Style::Plain, "No sessions. Start one with `threadbound chat`.");
    } else {
        let now = Timestamp::from(SystemTime::now());
        let heading =
            ["SESSION", "LABEL", "AGENT", "STATE", "ACTIVE", "THREAD", "DIRECTORY", "OWNER", "BRANCH", "TITLE"];
        table::print_table(output, heading, sessions.into_iter().map(|session| build_row(session, now)));
    }
    Ok(())
}

fn build_row(session: SessionSummary, now: Timestamp) -> [String; 10] {
    let state = match session.state {
        SessionState::Idle if !session.has_process => "asleep",
        state => state.as_str(),
    };
    [
        session.key.to_string(),
        session.label.unwrap_or("-".into()),
        session.agent.to_string(),
        if session.queued == 0 { state.to_owned() } else { format!("{state} +{}", session.queued) },
        format!("{} ago", format_duration(now.since(session.active_at))),
        session
            .thread
            .map_or("-".into(), |conversation| format!("{}:{}", conversation.account, conversation.conversation_id)),
        session.node.map_or_else(|| session.cwd.clone(), |node| format!("{node}:{}", session.cwd)),
        session.profile.owner_name.unwrap_or(session.owner),
        session.profile.checkout.and_then(|checkout| checkout.worktree).map_or("-".into(), |worktree| worktree.branch),
        session.profile.title.unwrap_or("-".into()),
    ]
}

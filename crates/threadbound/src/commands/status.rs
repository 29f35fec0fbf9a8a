//! `threadbound status`: the state of the gateway, or of one session.

use std::collections::BTreeMap;

use serde::Serialize;
use threadbound_gateway::api::wire::{GatewayInfo, Healthz, TextBody};
use threadbound_gateway::core::chat::conversation::Health;
use threadbound_gateway::core::error::UserError;
use threadbound_gateway::core::text::{escape_markdown, format_count};

use crate::cli::args::parse_session_name;
use crate::client::{Client, IdempotencyKey, build_url};
use crate::terminal::exit::Exit;
use crate::terminal::{Sink, Style, TerminalOutput};

#[derive(clap::Args)]
pub(crate) struct StatusArgs {
    /// A session key, key prefix or label [default: show the gateway]
    #[arg(value_parser = parse_session_name)]
    session: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct GatewayStatus {
    version: String,
    pid: u32,
    #[serde(flatten)]
    health: Healthz,
    /// `None` if the store cannot be read.
    sessions: Option<SessionCounts>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct SessionCounts {
    open: usize,
    by_state: BTreeMap<&'static str, usize>,
    live_agents: usize,
    queued_prompts: usize,
}

pub(crate) async fn print_status(client: &Client, output: &mut TerminalOutput, args: StatusArgs) -> Result<(), Exit> {
    match &args.session {
        Some(session) if args.json => output.print_json(&client.get_summary(session).await?),
        Some(session) => {
            let command = TextBody { text: "/acp status".into() };
            let result = client.post_session_action(session, "messages", &command, IdempotencyKey::generate()).await?;
            output.print_markdown(Sink::Stdout, Style::Plain, &result.text);
        }
        None => return print_gateway_status(client, output, args.json).await,
    }
    Ok(())
}

async fn print_gateway_status(client: &Client, output: &mut TerminalOutput, json: bool) -> Result<(), Exit> {
    let GatewayInfo { version, pid, .. } = client.get(build_url(&["gateway"], &[])).await?;
    let health = client.get_health().await?;
    let sessions = if health.store.is_none() { Some(count_sessions(client).await?) } else { None };
    let status = GatewayStatus { version, pid, health, sessions };
    if json {
        output.print_json(&status);
    } else {
        format_lines(&status).iter().for_each(|line| output.print_markdown(Sink::Stdout, Style::Plain, line));
    }
    if status.health.ok { Ok(()) } else { Err(Exit::Failed) }
}

async fn count_sessions(client: &Client) -> Result<SessionCounts, UserError> {
    let mut counts = SessionCounts::default();
    for session in client.list_all_sessions(false).await? {
        counts.open += 1;
        *counts.by_state.entry(session.state.as_str()).or_default() += 1;
        counts.live_agents += usize::from(session.has_process);
        counts.queued_prompts += session.queued;
    }
    Ok(counts)
}

fn format_lines(GatewayStatus { version, pid, health, sessions }: &GatewayStatus) -> Vec<String> {
    let format_error = |error: &UserError| format!("failed. {} {}", error.cause, error.fix);
    let state = health.gateway.as_ref().map_or("running".into(), format_error);
    let mut lines = vec![
        format!("Gateway {version}, pid {pid}: {state}"),
        format!("Store: {}", health.store.as_ref().map_or("ok".into(), format_error)),
    ];
    lines.extend(health.accounts.iter().map(|(account, health)| {
        let state = match health {
            Health::Connected => "connected".to_owned(),
            Health::Connecting => "connecting".to_owned(),
            Health::Standby(node) => format!("standby ({node})"),
            Health::Degraded(reason) => format!("degraded. {reason}"),
            Health::Failed(reason) => format!("failed. {reason}"),
        };
        format!("Account {}: {state}", escape_markdown(account.as_str()))
    }));
    if let Some(SessionCounts { open, by_state, live_agents, queued_prompts }) = sessions {
        let states: String = by_state.iter().map(|(state, count)| format!(", {count} {state}")).collect();
        lines.push(format!("Sessions: {open} open{states}"));
        lines.push(format!("Agents: {live_agents} live, {}", format_count(*queued_prompts, "queued prompt")));
    }
    lines
}

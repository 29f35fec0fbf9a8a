//! `threadbound spawn`.

use threadbound_gateway::api::wire::{GatewayInfo, NewSession, NodeList};
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::event::{Event, Outcome};
use threadbound_gateway::core::id::SessionKey;
use threadbound_gateway::core::view::RequestResult;
use threadbound_gateway::runtime::Catalog;

use crate::cli::args::SpawnArgs;
use crate::cli::cancellation::Cancellation;
use crate::cli::run_streamer::RunStreamer;
use crate::cli::session_request::read_prompt_text;
use crate::client::{self, Client, EventStream, build_url};
use crate::config::Settings;
use crate::terminal::exit::Exit;
use crate::terminal::{EventRenderer, Sink, Style, TerminalOutput};

pub(crate) async fn run_spawn(
    client: &Client,
    settings: Option<&Settings>,
    output: &mut TerminalOutput,
    args: SpawnArgs,
) -> Result<(), Exit> {
    let agents = if args.has_unquoted_prompt() { list_agent_names(client, settings).await? } else { Vec::new() };
    let args = args.normalize_prompt(&agents);
    let (in_thread, json) = (args.to.is_some(), args.exchange.json);
    let prompt = if args.prompt.is_empty() { None } else { Some(read_prompt_text(&args.prompt)?) };
    if args.wait && prompt.as_ref().is_none_or(|prompt| prompt.trim().is_empty()) {
        let fix = "Add a prompt. A one-word prompt must follow the agent's name.";
        return Err(UserError::new(Code::InvalidCommand, "`--wait` requires a prompt.", fix).into());
    }
    if in_thread && args.consent.approve && !args.wait {
        let fix = "Add `--wait`, or remove `--approve` and answer approvals in the thread.";
        return Err(UserError::new(Code::InvalidCommand, "`--approve` with `--to` requires `--wait`.", fix).into());
    }
    let request = NewSession { mode: args.mode, prompt, to: args.to, ..args.start.to_request() };
    let spawning = client.spawn_session(&request, args.exchange.resolve_idempotency_key());
    if request.prompt.is_none() || (in_thread && !args.wait) {
        let (session, request_result) = spawning.await?;
        return report_session(client, output, &request, (&session, &request_result), json).await;
    }
    let mut cancellation = Cancellation::catch_signals()?;
    let (session, request_result) = cancellation.defer_signals(spawning).await??;
    let Some(run) = &request_result.run else {
        return report_session(client, output, &request, (&session, &request_result), json).await;
    };
    let streaming = async {
        report_session(client, output, &request, (&session, &request_result), json).await?;
        RunStreamer { client, output, approve_args: args.consent, in_thread, json }
            .stream_run(run, request_result.after)
            .await
    };
    let result = cancellation.cancel_on_signal(client, run, streaming).await;
    if args.wait { result } else { result.map_err(Exit::treat_cancel_as_failure) }
}

/// The presets, the agents in the config file, and those of the running gateway and its fleet.
async fn list_agent_names(client: &Client, settings: Option<&Settings>) -> Result<Vec<String>, UserError> {
    let config = settings.map(|settings| settings.config.acp.clone()).unwrap_or_default();
    let catalog = Catalog::new(config, Default::default(), Vec::new(), Some(Default::default()));
    let GatewayInfo { agents, .. } = client.get(build_url(&["gateway"], &[])).await?;
    let NodeList { nodes } = client.get(build_url(&["nodes"], &[])).await?;
    let local_names = catalog.list_known_agents().into_iter().chain(agents).map(|agent| agent.to_string());
    Ok(local_names.chain(nodes.into_iter().flat_map(|node| node.info.configured_agents)).collect())
}

/// Prints a new session's key once its thread exists or, without one, its agent is ready.
async fn report_session(
    client: &Client,
    output: &mut TerminalOutput,
    request: &NewSession,
    (session, request_result): (&SessionKey, &RequestResult),
    json: bool,
) -> Result<(), Exit> {
    let (mut events, in_thread) = (EventStream::open(client, session, request_result.after), request.to.is_some());
    loop {
        match events.next().await?.event {
            Event::Spawned { cwd, .. } if !in_thread => {
                EventRenderer::new(Sink::Stderr).warn_if_cwd_differs(output, request, &cwd)
            }
            Event::AgentReady | Event::RunEnded { outcome: Outcome::Cancelled, .. } if !in_thread => break,
            Event::Bound { .. } => break,
            Event::Closed { error } => return Err(error.unwrap_or_else(client::session_closed_error).into()),
            _ => {}
        }
    }
    if json {
        output.print_json(request_result)
    } else {
        output.print_line(Sink::Stdout, Style::Plain, session.as_str())
    }
    if in_thread && let Some(link) = client.get_summary(session.as_str()).await?.thread_url {
        output.print_line(Sink::Stderr, Style::Dim, &link);
    }
    Ok(())
}

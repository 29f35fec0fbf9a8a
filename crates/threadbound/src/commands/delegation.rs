//! `threadbound review` and `threadbound race`.

use std::collections::BTreeSet;
use std::time::Duration;

use clap::Args;
use serde::Serialize;
use threadbound_gateway::api::wire::{ApprovalPage, OpenApproval};
use threadbound_gateway::api::{NewRace, NewReview, RaceChoice, ReviewReport};
use threadbound_gateway::core::agent::profile::Profile;
use threadbound_gateway::core::delegation::{
    ContenderStatus, DelegationCommand, Race, RaceState, ReviewState, format_race_table,
};
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::id::SessionKey;
use threadbound_gateway::core::view::RequestResult;

use crate::cli::args::{ApproveArgs, SessionRequestArgs};
use crate::cli::non_interactive;
use crate::cli::run_streamer::RunStreamer;
use crate::cli::session_request::read_prompt_text;
use crate::cli::signals::Signals;
use crate::client::{Client, EmptyBody, IdempotencyKey, build_url};
use crate::terminal::exit::Exit;
use crate::terminal::{EventRenderer, Sink, Style, TerminalOutput};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(crate) struct ReviewArgs {
    #[command(flatten)]
    request: SessionRequestArgs,
    /// The reviewing agent; or `apply` to send the findings to the session's agent, or `stop`
    agent: Option<String>,
    /// What the reviewer should look at
    instructions: Vec<String>,
    #[command(flatten)]
    consent: ApproveArgs,
}

#[derive(Args)]
pub(crate) struct RaceArgs {
    #[command(flatten)]
    request: SessionRequestArgs,
    /// Agents, such as `claude,codex`; or `keep`, `stop` or `discard`. Omit it to print the results
    agents: Option<String>,
    /// The prompt, or `-` to read it from stdin. After `keep`, the agent or its row
    text: Vec<String>,
    #[command(flatten)]
    consent: ApproveArgs,
}

pub(crate) async fn run_review(client: &Client, output: &mut TerminalOutput, args: ReviewArgs) -> Result<(), Exit> {
    let command = DelegationCommand::parse_review(args.agent, join_words(&args.instructions));
    DelegationRunner { client, output, args: &args.request, consent: args.consent }.run(command).await
}

pub(crate) async fn run_race(client: &Client, output: &mut TerminalOutput, args: RaceArgs) -> Result<(), Exit> {
    let mut command = DelegationCommand::parse_race(args.agents, join_words(&args.text));
    if let DelegationCommand::StartRace { prompt, .. } = &mut command
        && prompt == "-"
    {
        *prompt = read_prompt_text(&[])?;
    }
    DelegationRunner { client, output, args: &args.request, consent: args.consent }.run(command).await
}

fn join_words(words: &[String]) -> Option<String> {
    (!words.is_empty()).then(|| words.join(" "))
}

struct DelegationRunner<'a> {
    client: &'a Client,
    output: &'a mut TerminalOutput,
    args: &'a SessionRequestArgs,
    consent: ApproveArgs,
}

impl DelegationRunner<'_> {
    async fn run(mut self, command: DelegationCommand) -> Result<(), Exit> {
        match command {
            DelegationCommand::StartReview { agent, instructions } => {
                let signals = Signals::catch()?;
                self.post(&["review"], &NewReview { agent, instructions }).await?;
                self.wait_or_stop(signals, "review", list_running_reviewer).await?;
                self.print_review().await
            }
            DelegationCommand::ApplyReview => {
                let RequestResult { run, after, .. } = self.post(&["review", "apply"], &EmptyBody {}).await?;
                let Some(run) = run else { return Ok(()) };
                let in_thread = self.client.get_summary(&self.args.target.session).await?.thread.is_some();
                let Self { client, output, args, consent } = self;
                let streamer =
                    RunStreamer { client, output, approve_args: consent, in_thread, json: args.exchange.json };
                streamer.stream_run(&run, after).await.map_err(Exit::treat_cancel_as_failure)
            }
            DelegationCommand::StopReview => self.post(&["review", "stop"], &EmptyBody {}).await.map(drop),
            DelegationCommand::StartRace { agents, prompt } => {
                let signals = Signals::catch()?;
                self.post(&["race"], &NewRace { agents, prompt }).await?;
                self.wait_or_stop(signals, "race", list_running_contenders).await?;
                let race = self.print_race().await?;
                let mut results = race.contenders.iter().filter_map(|contender| contender.result.as_ref());
                let has_success =
                    results.any(|result| matches!(result.status, ContenderStatus::Passed | ContenderStatus::Unchecked));
                if has_success { Ok(()) } else { Err(Exit::Failed) }
            }
            DelegationCommand::ShowRace => self.print_race().await.map(drop),
            DelegationCommand::KeepContender(contender) => self.keep_contender(contender).await,
            DelegationCommand::StopRace => self.post(&["race", "stop"], &EmptyBody {}).await.map(drop),
            DelegationCommand::DiscardRace => self.post(&["race", "discard"], &EmptyBody {}).await.map(drop),
        }
    }

    async fn post(&mut self, action: &[&str], body: &impl Serialize) -> Result<RequestResult, Exit> {
        let path = [&["sessions", self.args.target.session.as_str()], action].concat();
        let result: RequestResult = self.client.post(&path, body, self.args.exchange.resolve_idempotency_key()).await?;
        self.output.print_markdown(Sink::Stderr, Style::Dim, &result.text);
        Ok(result)
    }

    /// A signal stops the review or the race, as it cancels a prompt.
    async fn wait_or_stop(
        &mut self,
        mut signals: Signals,
        path: &str,
        list_children: fn(Profile) -> Option<Vec<SessionKey>>,
    ) -> Result<(), Exit> {
        let signal = tokio::select! {
            result = self.wait_for_children(list_children) => return result,
            signal = signals.next() => signal,
        };
        let path = ["sessions", self.args.target.session.as_str(), path, "stop"];
        let _: Result<RequestResult, _> = self.client.post(&path, &EmptyBody {}, IdempotencyKey::generate()).await;
        Err(Exit::Signal(signal))
    }

    /// Answers the children's approvals until `list_children` returns `None`, unless users in a thread can.
    async fn wait_for_children(&mut self, list_children: fn(Profile) -> Option<Vec<SessionKey>>) -> Result<(), Exit> {
        let (view, mut handled_approvals) = (EventRenderer::new(Sink::Stderr), BTreeSet::new());
        loop {
            self.output.flush().await?;
            let summary = self.client.get_summary(&self.args.target.session).await?;
            let Some(children) = list_children(summary.profile) else { return Ok(()) };
            let page: ApprovalPage = self.client.get(build_url(&["approvals"], &[("limit", "1000".into())])).await?;
            let is_new = |open: &OpenApproval| {
                children.contains(&open.session) && !handled_approvals.contains(&open.approval.id)
            };
            for approval in page.approvals.into_iter().filter(is_new).map(|open| open.approval).collect::<Vec<_>>() {
                if summary.thread.is_some() && !self.consent.approve {
                    view.print_approval(self.output, &approval);
                    view.print_status(self.output, "Waiting for an answer in the thread.");
                } else {
                    non_interactive::resolve_approval(self.client, &view, self.output, &approval, self.consent).await?;
                }
                handled_approvals.insert(approval.id);
            }
            tokio::time::sleep(PROGRESS_INTERVAL).await;
        }
    }

    async fn print_review(&mut self) -> Result<(), Exit> {
        let url = build_url(&["sessions", &self.args.target.session, "review"], &[]);
        let report: ReviewReport = self.client.get(url).await?;
        match &report.findings {
            _ if self.args.exchange.json => self.output.print_json(&report),
            Some(findings) => self.output.print_markdown(Sink::Stdout, Style::Plain, findings),
            None => {}
        }
        match report.review.error {
            Some(error) => Err(error.into()),
            None if report.review.state == ReviewState::Stopped => {
                Err(UserError::new(Code::TurnFailed, "The review was stopped.", "Run the command again.").into())
            }
            None => Ok(()),
        }
    }

    async fn get_race(&self) -> Result<Race, Exit> {
        let fix = "Start one: `threadbound race SESSION claude,codex PROMPT`.";
        let race = self.client.get_summary(&self.args.target.session).await?.profile.race;
        Ok(race.ok_or_else(|| UserError::new(Code::InvalidCommand, "This session has had no race.", fix))?)
    }

    async fn print_race(&mut self) -> Result<Race, Exit> {
        let race = self.get_race().await?;
        if self.args.exchange.json {
            self.output.print_json(&race);
            return Ok(race);
        }
        self.output.print_markdown(Sink::Stdout, Style::Plain, &format_race_table(&race));
        for (contender, row) in race.contenders.iter().zip(1..).filter(|_| race.is_undecided()) {
            let Some(child) = contender.session.as_ref().filter(|_| contender.is_keepable()) else { continue };
            let (agent, parent) = (&contender.agent, &self.args.target.session);
            let hint = format!(
                "{agent}: `threadbound diff {child} session` shows it, and `threadbound race {parent} keep {row}` keeps it."
            );
            self.output.print_markdown(Sink::Stderr, Style::Dim, &hint);
        }
        Ok(race)
    }

    /// Prints the key of the session that continues.
    async fn keep_contender(&mut self, contender: String) -> Result<(), Exit> {
        self.post(&["race", "keep"], &RaceChoice { contender }).await?;
        let mut race = self.get_race().await?;
        while race.state == RaceState::Keeping {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            race = self.get_race().await?;
        }
        let Some(session) = race.kept.and_then(|index| race.contenders.get(index)?.session.as_ref()) else {
            let fix = format!("`threadbound transcript {}` ends with the cause.", self.args.target.session);
            return Err(UserError::new(Code::SessionBusy, "The result could not be kept.", fix).into());
        };
        match self.args.exchange.json {
            true => self.output.print_json(&race),
            false => self.output.print_line(Sink::Stdout, Style::Plain, session.as_str()),
        }
        Ok(())
    }
}

fn list_running_reviewer(profile: Profile) -> Option<Vec<SessionKey>> {
    let review = profile.review.filter(|review| review.state == ReviewState::Running)?;
    Some(review.session.into_iter().collect())
}

fn list_running_contenders(profile: Profile) -> Option<Vec<SessionKey>> {
    let race = profile.race.filter(|race| race.state == RaceState::Running)?;
    Some(race.contenders.into_iter().filter_map(|contender| contender.session).collect())
}

//! What a thread shows: headers, status, approvals, listings and turn endings. The session's clock is simulated.

use std::time::Duration;

use serde_json::json;
use threadbound_core::agent::form::{Field, FieldKind, Form};
use threadbound_core::agent::profile::{AgentOptions, Checkout, MODEL, Profile, SelectOption, Setting, SlashCommand};
use threadbound_core::agent::{AgentCapabilities, AgentEvent, ApprovalRequest, Output, StopReason};
use threadbound_core::chat::conversation::{Conversation, ConversationKind, ConversationRef, Destination, Format};
use threadbound_core::command::{ApprovalDecision, OptionChange};
use threadbound_core::config::Acp;
use threadbound_core::delivery::{OutboxEntry, Payload};
use threadbound_core::effects::{Effects, Write};
use threadbound_core::error::{Code, UserError};
use threadbound_core::event::{ApprovalPayload, Choice, ChoiceKind, Progress, Tool};
use threadbound_core::request::{Action, IdempotencyKey, InputKind, Origin, Principal, RequestContext};
use threadbound_core::session::{BindTarget, Context, Input, JobResult, Session, SpawnParams};
use threadbound_core::text::Redactor;
use threadbound_core::time::Timestamp;
use threadbound_core::view::listing::{self, ListedSession};
use threadbound_core::view::{SessionState, SessionSummary, render};
use threadbound_core::workspace::changes::Worktree;

use super::snapshot::assert_snapshot;

const KEY: &str = "3f2a9c1d7e4b";
const WORKTREE: &str = "/state/worktrees/shop-3f2a9c1d7e4b";
const START: Timestamp = Timestamp::from_millis(1_800_000_000_000);

fn build_user() -> Principal {
    Principal { identity: Some(("discord".into(), "7".into())), name: "Ann".into(), admin: true }
}

fn build_worktree_profile() -> Profile {
    let (repository, path, branch) = ("/code/shop".into(), WORKTREE.into(), format!("threadbound/{KEY}"));
    let worktree = Worktree {
        repository,
        path,
        branch,
        base: "9c1d7e4b3f2a9c1d7e4b3f2a9c1d7e4b3f2a9c1d".into(),
        ..Worktree::default()
    };
    Profile { checkout: Some(Checkout { worktree: Some(worktree), ..Checkout::default() }), ..Profile::default() }
}

fn build_options(values: &[&str]) -> Vec<SelectOption> {
    values.iter().map(|&value| SelectOption { value: value.into(), label: value.into() }).collect()
}

fn build_request(now: Timestamp) -> RequestContext {
    let destination = Destination {
        conversation: ConversationRef { account: "discord".into(), conversation_id: "20".into() },
        format: Format::with_max_len(2000),
    };
    let conversation = Conversation { id: "20".into(), kind: ConversationKind::Thread { parent: "10".into() } };
    let origin = Origin { input_kind: InputKind::Typed, ..Origin::synthetic(destination, conversation, now) };
    let key = IdempotencyKey { scope: "test".into(), key: "1".into() };
    RequestContext::new(key, build_user(), Some(origin))
}

/// Runs `transition`, and appends each message that it posts or edits to `transcript`.
fn record<T>(transcript: &mut String, now: Timestamp, transition: impl FnOnce(&mut Context) -> T) -> T {
    let (mut effects, config, redactor) = (Effects::default(), &Acp::default(), &Redactor::new([]));
    let accounts = &Default::default();
    let result =
        transition(&mut Context { now, config, accounts, redactor, is_stopping: false, effects: &mut effects });
    for write in effects.writes {
        let Write::Outbox(OutboxEntry { payload: Payload::Message(content), .. }) = write else { continue };
        let buttons: Vec<_> = content.buttons.iter().map(|button| format!("[{}]", button.label)).collect();
        *transcript += &format!("{}\n\n", format!("{}\n{}", content.text, buttons.join(" ")).trim_end());
    }
    result
}

struct Thread {
    session: Session,
    now: Timestamp,
    transcript: String,
}

impl Thread {
    /// An idle session whose agent is ready.
    fn spawn(cwd: &str, profile: Profile) -> Self {
        let spec =
            json!({ "agent": "claude", "backend": "native", "mode": "persistent", "cwd": cwd, "owner": "discord:7" });
        let spec = serde_json::from_value(spec).unwrap();
        let params = SpawnParams {
            delegation: None,
            permissions: None,
            spec,
            profile,
            bind_target: BindTarget::Here,
            prompt: None,
            forge_source: None,
        };
        let mut transcript = String::new();
        let (session, _) =
            record(&mut transcript, START, |cx| Session::spawn(KEY.into(), params, &build_request(START), cx));
        let mut thread = Self { session, now: START, transcript };
        let capabilities = AgentCapabilities { steer: true, resume: false, configure: true, list: true };
        thread.send_input(Input::JobFinished(Ok(JobResult::Done))).send_input(Input::SlotGranted(Ok(())));
        thread.send_event(AgentEvent::Ready { capabilities, replayed: false });
        thread
    }

    fn with_empty_transcript(cwd: &str, profile: Profile) -> Self {
        Self { transcript: String::new(), ..Self::spawn(cwd, profile) }
    }

    fn add_heading(&mut self, heading: &str) -> &mut Self {
        self.transcript += &format!("## {heading}\n");
        self
    }

    fn run_transition(&mut self, transition: impl FnOnce(&mut Session, &mut Context)) -> &mut Self {
        record(&mut self.transcript, self.now, |cx| {
            transition(&mut self.session, cx);
            self.session.render(cx);
        });
        self
    }

    fn send_input(&mut self, input: Input) -> &mut Self {
        self.run_transition(|session, cx| session.handle_input(input, cx))
    }

    fn send_event(&mut self, event: AgentEvent) -> &mut Self {
        self.send_input(Input::Agent(vec![event]))
    }

    fn send_action(&mut self, action: Action) -> &mut Self {
        self.run_transition(|session, cx| drop(session.handle_request(&build_request(cx.now), action, cx)))
    }

    fn advance_seconds(&mut self, seconds: u64) -> &mut Self {
        self.now = self.now + Duration::from_secs(seconds);
        self.send_input(Input::Tick)
    }

    fn start_turn(&mut self) -> &mut Self {
        self.advance_seconds(1).send_action(Action::Prompt("fix the login bug".into()))
    }

    fn update_tool(&mut self, status: Progress) -> &mut Self {
        let tool = Tool { id: "1".into(), title: "npm test".into(), status, ..Tool::default() };
        self.send_event(AgentEvent::Output(Output::Tool { tool, first: status == Progress::InProgress }))
    }

    fn request_approval(&mut self, title: &str, payload: ApprovalPayload) -> &mut Self {
        let kinds = [
            ("Allow", ChoiceKind::AllowOnce),
            ("Always allow", ChoiceKind::AllowAlways),
            ("Reject", ChoiceKind::RejectOnce),
        ];
        let choices = kinds.map(|(label, kind)| Choice { id: label.into(), label: label.into(), kind }).into();
        let request = ApprovalRequest {
            request: "1".into(),
            title: title.into(),
            payload: Some(payload),
            choices,
            shell_command: None,
        };
        self.send_event(AgentEvent::Approval(request))
    }

    fn answer(&mut self, decision: ApprovalDecision) -> &mut Self {
        self.send_action(Action::Answer { approval: None, decision })
    }
}

#[test]
fn headers() {
    let project = Profile { project: Some("storefront".into()), ..build_worktree_profile() };
    let cases = [
        ("A shared directory", "/code/shop".into(), Profile::default()),
        ("A worktree", WORKTREE.into(), build_worktree_profile()),
        ("A subdirectory of a project's worktree", format!("{WORKTREE}/web"), project),
    ];
    let sections =
        cases.map(|(heading, cwd, profile)| format!("## {heading}\n{}", Thread::spawn(&cwd, profile).transcript));
    assert_snapshot("thread-headers", &sections.concat());
}

#[test]
fn turn_status_and_endings() {
    let finished = || AgentEvent::Done(Ok(StopReason::Finished));
    let mut thread = Thread::with_empty_transcript("/code/shop", Profile::default());
    thread.add_heading("A long tool call, silence, and the answer").start_turn().advance_seconds(5);
    thread.update_tool(Progress::InProgress).advance_seconds(60).update_tool(Progress::Completed).advance_seconds(60);
    thread.send_event(AgentEvent::Output(Output::Text("The tests pass.".into()))).send_event(finished());
    thread.add_heading("No output").start_turn().send_event(finished());
    thread.add_heading("Cancelled").start_turn().send_action(Action::Cancel(None)).send_event(finished());
    thread.add_heading("Nothing to cancel").send_action(Action::Cancel(None));
    let error = UserError::new(Code::TurnFailed, "The cause.", "The fix.").with_detail("the agent's stderr");
    thread.add_heading("Failed").start_turn().send_event(AgentEvent::Done(Err(error)));
    thread.add_heading("Closed with a queued prompt").start_turn().start_turn().send_action(Action::Close);
    assert_snapshot("thread-turns", &thread.transcript);
}

#[test]
fn approvals() {
    let mut thread = Thread::with_empty_transcript(WORKTREE, build_worktree_profile());
    let command = ApprovalPayload::Command("npm test\n# timeout: 60000".into());
    thread.start_turn().add_heading("A command, allowed").request_approval("npm test", command.clone());
    thread.answer(ApprovalDecision::Allow);
    let path = format!("{WORKTREE}/src/login.rs");
    let diff = ApprovalPayload::Diff(format!("--- {path}\n+++ {path}\n@@ -1 +1 @@\n-old\n+new\n"));
    thread
        .add_heading("An edit, denied")
        .request_approval(&format!("Edit {path}"), diff)
        .answer(ApprovalDecision::Deny);
    thread.add_heading("Withdrawn").request_approval("Run the tests", command.clone());
    thread.send_event(AgentEvent::Withdrawn { request: "1".into() });
    let field = Field {
        constraints: Default::default(),
        name: "manager".into(),
        question: "Which package manager?".into(),
        required: true,
        kind: FieldKind::Text,
        choices: build_options(&["npm", "pnpm"]),
        free_text_field: None,
    };
    let form = Form { request: "2".into(), message: String::new(), fields: vec![field] };
    thread.add_heading("A question").send_event(AgentEvent::Questions(form)).answer(ApprovalDecision::Choose(2));
    thread.add_heading("Expired").request_approval("npm test", command).advance_seconds(24 * 3600);
    assert_snapshot("thread-approvals", &thread.transcript);
}

#[test]
fn listings() {
    let choose_model = |value: Option<&str>| {
        Action::SetOption(OptionChange::Setting { key: Some(MODEL.into()), value: value.map(Into::into) })
    };
    let values = build_options(&["small", "large"]);
    let model = Setting { key: MODEL.into(), current: "small".into(), values, is_permission_neutral: true };
    let review = SlashCommand { name: "review".into(), description: "Review the changes".into() };
    let mut thread = Thread::with_empty_transcript("/code/shop", Profile::default());
    thread.send_event(AgentEvent::Settings(vec![model])).send_event(AgentEvent::Commands(vec![review]));
    thread.add_heading("/acp set").send_action(Action::SetOption(OptionChange::Setting { key: None, value: None }));
    thread.add_heading("/acp model").send_action(choose_model(None));
    for (heading, result) in [("accepted", Ok(())), ("rejected", Err("the agent's reason".into()))] {
        thread.add_heading(&format!("/acp model large, {heading}")).send_action(choose_model(Some("large")));
        thread.send_event(AgentEvent::Configured(result));
    }
    thread.add_heading("/acp permissions").send_action(Action::SetOption(OptionChange::Permissions(None)));
    thread.add_heading("/acp commands").send_action(Action::AgentCommands);
    thread.add_heading("/acp resume").send_action(Action::Resume(None));
    thread.send_event(AgentEvent::SessionsListed(Ok(build_options(&["earlier"]))));
    thread.add_heading("/acp queue").start_turn().start_turn().send_action(Action::Queue(None));
    assert_snapshot("thread-listings", &thread.transcript);
}

#[test]
fn session_status() {
    let mut running: SessionSummary = serde_json::from_value(json!({
        "key": KEY, "label": "login", "agent": "claude", "backend": "native", "mode": "persistent", "cwd": WORKTREE,
        "state": "running", "awake": true, "owner": "discord:7", "thread": { "account": "discord", "conversation": "20" },
        "activeRun": format!("{KEY}.2"), "queued": 1, "parked": 0, "lastSeq": 9,
        "createdAt": START, "updatedAt": START, "activeAt": START, "profile": {
            "title": "Fix the login bug",
            "usage": { "used": 50_000, "size": 200_000, "cost": { "amount": 0.42, "currency": "USD" } },
        },
    }))
    .unwrap();
    running.profile.checkout = build_worktree_profile().checkout;
    let failed = SessionSummary {
        state: SessionState::Error,
        owner: "discord:8".into(),
        active_run: None,
        queued: 0,
        last_error: Some(UserError::new(Code::TurnFailed, "The cause.", "The fix.")),
        ..running.clone()
    };
    let now = START + Duration::from_secs(90);
    let format_status =
        |session, dispatch| render::format_status(session, &AgentOptions::default(), &build_user(), dispatch, now);
    let disabled = Err(UserError::new(Code::DispatchDisabled, "The cause.", "The fix."));
    let text = format!(
        "## /acp status\n{}\n\n## /acp status after a failed turn, with dispatch disabled\n{}\n\n## /acp sessions\n{}\n",
        format_status(&running, Ok(())),
        format_status(&failed, disabled),
        listing::format_sessions(
            &[&running, &failed].map(|session| ListedSession::new(&Default::default(), session.clone(), None)),
            true,
            now
        ),
    );
    assert_snapshot("thread-status", &text);
}

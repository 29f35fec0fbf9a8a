//! A gateway with one real agent, which its preset finds on PATH, idle in a new thread.

use threadbound_testkit::discord::{Id, Message, Style};
use threadbound_testkit::harness::DiscordHarness;
use threadbound_testkit::wait::wait_until;

use crate::agent::Agent;
use crate::fixtures::harness::HarnessExt;
use crate::model::MockModel;

pub(crate) struct AgentFixture {
    pub(crate) harness: DiscordHarness,
    pub(crate) agent: Agent,
    pub(crate) model: MockModel,
    pub(crate) thread: Id,
}

impl AgentFixture {
    pub(crate) fn new(agent: Agent) -> Self {
        Self::with_setup(agent, "", |_| {})
    }

    /// `flags` are passed to `/acp spawn`. `setup` runs before the gateway starts.
    pub(crate) fn with_setup(agent: Agent, flags: &str, setup: impl FnOnce(&DiscordHarness)) -> Self {
        let mut harness = DiscordHarness::new(env!("CARGO_BIN_EXE_threadbound"));
        let model = MockModel::start(harness.directory());
        harness.enable_sandbox();
        harness.set_env("PATH", agent.get_search_path());
        harness.configure(&format!("acp.agents.{}.env", agent.preset()), agent.configure(&harness.home(), &model.url));
        setup(&harness);
        harness.start_gateway();
        let thread = harness.spawn_ready_session(&format!("{} {flags}", agent.preset()));
        Self { harness, agent, model, thread }
    }

    /// Like `DiscordHarness::send_and_expect`, but approves the tool call if the agent requests permission first.
    #[track_caller]
    pub(crate) fn send_and_approve(&self, thread: Id, text: &str, expected: &str) {
        self.approve_and_expect(thread, self.harness.send_message(thread, text), expected);
    }

    #[track_caller]
    pub(crate) fn approve_and_expect(&self, thread: Id, prompt_id: Id, expected: &str) {
        let is_answer = |message: &Message| message.id > prompt_id && message.content.contains(expected);
        let is_approval_request =
            |message: &Message| message.id > prompt_id && message.button_with_style(Style::Green).is_some();
        if is_approval_request(
            &self.harness.wait_for_message(thread, |message| is_answer(message) || is_approval_request(message)),
        ) {
            self.harness.approve(thread);
        }
        self.harness.wait_for_message(thread, is_answer);
    }

    #[track_caller]
    pub(crate) fn wait_until_session_idle(&self, thread: Id) {
        let state_query =
            format!("SELECT state FROM acp_sessions WHERE session_key = '{}'", self.harness.get_session_key(thread));
        wait_until("the turn is over", || self.harness.query_column(&state_query) == ["idle"]);
    }
}

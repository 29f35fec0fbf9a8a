//! The arguments of the subcommands that drive a session.

use std::path::{self, PathBuf};

use clap::Args;
use clap::builder::{BoolishValueParser, PathBufValueParser, PossibleValuesParser, TypedValueParser};
use threadbound_gateway::api::wire::NewSession;
use threadbound_gateway::core::command::{Mode, resembles_agent_name};
use threadbound_gateway::core::config::Permissions;

use crate::client::IdempotencyKey;

#[derive(Args)]
pub(crate) struct ChatArgs {
    #[command(flatten)]
    pub start: NewSessionArgs,
    /// Resume an earlier session
    #[arg(long, conflicts_with_all = ["agent", "base", "branch", "cwd", "issue", "label", "model", "pr", "node", "permissions", "project", "timeout", "worktree"], value_parser = parse_session_name)]
    pub session: Option<String>,
    #[command(flatten)]
    pub consent: ApproveArgs,
}

#[derive(Args)]
pub(crate) struct SpawnArgs {
    #[command(flatten)]
    pub start: NewSessionArgs,
    /// The first prompt; `-` reads it from stdin. Its answer is streamed
    pub prompt: Vec<String>,
    /// persistent stays open; oneshot closes after one answer
    #[arg(long, default_value = "persistent", ignore_case = true, value_parser = mode_parser())]
    pub mode: Mode,
    /// Create a thread for the session in this channel, and return once it exists. Users there answer approvals
    #[arg(long, value_name = "ACCOUNT:CHANNEL")]
    pub to: Option<String>,
    /// Stream the answer even with --to, and exit with 0 if the run completes, 1 if it fails, 3 if it is cancelled,
    /// 4 if its answer is refused or truncated, or 5 if every approval is denied
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    pub consent: ApproveArgs,
    #[command(flatten)]
    pub exchange: RequestArgs,
}

#[derive(Args)]
pub(crate) struct PromptArgs {
    #[command(flatten)]
    pub message: MessageArgs,
    /// Print the run id and return immediately
    #[arg(long, conflicts_with = "approve")]
    pub no_wait: bool,
    #[command(flatten)]
    pub consent: ApproveArgs,
}

#[derive(Args)]
pub(crate) struct MessageArgs {
    #[command(flatten)]
    pub request: SessionRequestArgs,
    /// The text to send; read from stdin if omitted or `-`
    pub text: Vec<String>,
}

#[derive(Args)]
pub(crate) struct SessionRequestArgs {
    #[command(flatten)]
    pub target: SessionArg,
    #[command(flatten)]
    pub exchange: RequestArgs,
}

#[derive(Args)]
pub(crate) struct SessionArg {
    /// A session key, key prefix or label
    #[arg(value_parser = parse_session_name)]
    pub session: String,
}

#[derive(Args)]
pub(crate) struct NewSessionArgs {
    /// The agent: claude, codex, gemini, opencode, demo or another [default: the configured one, else the first installed]
    pub agent: Option<String>,
    /// The working directory [default: the current one, if it is under a workspace root]
    #[arg(long, value_name = "DIR", value_parser = PathBufValueParser::new().try_map(path::absolute))]
    pub cwd: Option<PathBuf>,
    /// One of the configured projects
    #[arg(long, value_name = "NAME")]
    pub project: Option<String>,
    /// Work on a new branch in a separate git worktree [default: the project's setting]
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "yes", value_name = "yes|no")]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub worktree: Option<bool>,
    /// The branch, tag or commit that the worktree starts from [default: the project's, else the remote's default branch]
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// The worktree's branch, new or existing [default: a new one, named from the prompt]
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// A name for the session
    #[arg(long, value_name = "NAME")]
    pub label: Option<String>,
    /// The fleet node to run the session on [default: the least loaded node with the agent and the directory]
    #[arg(long, value_name = "NAME")]
    pub node: Option<String>,
    /// One of the agent's models [default: the agent's own]
    #[arg(long, value_name = "MODEL")]
    pub model: Option<String>,
    /// Limit how long each turn may take, such as 90s, 30m or 2h
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<String>,
    /// How the agent's permission requests are handled [default: the config's]
    #[arg(long, value_name = "RULE", value_parser = Permissions::ALL.map(Permissions::as_str))]
    pub permissions: Option<String>,
    /// Work on the branch of this pull request, by its number or URL
    #[arg(long, value_name = "N")]
    pub pr: Option<String>,
    /// Work on this issue, by its number or URL
    #[arg(long, value_name = "N")]
    pub issue: Option<String>,
}

#[derive(Args, Clone, Copy)]
pub(crate) struct ApproveArgs {
    /// Answer every permission request with "allow once"
    #[arg(long)]
    pub approve: bool,
}

#[derive(Args)]
pub(crate) struct RequestArgs {
    /// Repeating a request with the same key has no effect, and returns the first result
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
    /// Print the result, and any events that follow, as JSON lines
    #[arg(long)]
    pub json: bool,
}

impl NewSessionArgs {
    pub(crate) fn to_request(&self) -> NewSession {
        NewSession {
            agent: self.agent.clone(),
            cwd: self.cwd.as_ref().map(|cwd| cwd.display().to_string()),
            caller_cwd: std::env::current_dir().ok().map(|cwd| cwd.display().to_string()),
            project: self.project.clone(),
            worktree: self.worktree,
            base: self.base.clone(),
            branch: self.branch.clone(),
            label: self.label.clone(),
            node: self.node.clone(),
            model: self.model.clone(),
            timeout: self.timeout.clone(),
            permissions: self.permissions.as_deref().and_then(Permissions::from_name),
            pr: self.pr.clone(),
            issue: self.issue.clone(),
            ..NewSession::default()
        }
    }
}

impl SpawnArgs {
    /// Returns `true` if the arguments are several unquoted words, the first of which may be an agent or not.
    pub(crate) fn has_unquoted_prompt(&self) -> bool {
        self.prompt.first().is_some_and(|argument| !is_whole_prompt(argument))
    }

    /// Moves the first argument to `prompt` if it cannot be an agent's name, or if it starts an unquoted prompt and
    /// resembles none of `agents`.
    pub(crate) fn normalize_prompt(mut self, agents: &[String]) -> Self {
        let is_unquoted = self.has_unquoted_prompt();
        let is_prompt =
            |first: &mut String| is_whole_prompt(first) || (is_unquoted && !resembles_agent_name(first, agents));
        self.prompt.splice(..0, self.start.agent.take_if(is_prompt));
        self
    }
}

impl RequestArgs {
    pub(crate) fn resolve_idempotency_key(&self) -> IdempotencyKey {
        self.idempotency_key.clone().map_or_else(IdempotencyKey::generate, IdempotencyKey)
    }
}

fn is_whole_prompt(argument: &str) -> bool {
    argument == "-" || argument.trim().contains(char::is_whitespace)
}

/// Rejects `""`, `.` and `..`, which URL normalization would remove from a path.
pub(crate) fn parse_session_name(name: &str) -> Result<String, &'static str> {
    match name.trim() {
        "" | "." | ".." => Err("expected a session key or label; `threadbound sessions` lists them"),
        name => Ok(name.to_owned()),
    }
}

fn mode_parser() -> impl TypedValueParser<Value = Mode> {
    let parse_mode = |name: String| if name.eq_ignore_ascii_case("oneshot") { Mode::Oneshot } else { Mode::Persistent };
    PossibleValuesParser::new(["persistent", "oneshot"]).map(parse_mode)
}

/// The program whose format `import` reads and `export` writes.
#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Bridge {
    Openclaw,
}

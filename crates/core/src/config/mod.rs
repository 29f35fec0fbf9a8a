//! The configuration as data, with its defaults. Reading files and the environment is the binary's job.

mod account;
mod command_pattern;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::account::Account;
pub use self::command_pattern::CommandPattern;
pub use self::values::{Days, Hours, Minutes, Secret, Span};
use self::values::{ids, some_ids};
use crate::id::{AgentId, BackendId, ConversationId, RoleId, UserId};
use crate::network::HostPattern;

/// Declares a table of keys, each beside its default.
macro_rules! tables {
    ($($(#[$doc:meta])* $name:ident { $($(#[$attr:meta])* $key:ident: $kind:ty = $default:expr,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        pub struct $name {
            $($(#[$attr])* pub $key: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    )*};
}

tables! {
    Config {
        acp: Acp = Acp::default(),
        gateway: Gateway = Gateway::default(),
        channels: Channels = Channels::default(),
    }

    Acp {
        enabled: bool = true,
        dispatch: Dispatch = Dispatch::default(),
        backend: BackendId = "native".into(),
        default_agent: Option<AgentId> = None,
        allowed_agents: Option<Vec<AgentId>> = None,
        agents: BTreeMap<AgentId, Agent> = BTreeMap::new(),
        default_cwd: Option<PathBuf> = None,
        workspace_roots: Vec<PathBuf> = Vec::new(),
        permissions: Permissions = Permissions::Ask,
        projects: BTreeMap<String, Project> = BTreeMap::new(),
        default_project: Option<String> = None,
        users: BTreeMap<String, User> = BTreeMap::new(),
        budgets: BTreeMap<String, Budget> = BTreeMap::new(),
        forges: BTreeMap<String, Forge> = BTreeMap::new(),
        pull_requests: PullRequests = PullRequests::default(),
        worktree_dir: Option<PathBuf> = None,
        /// Replaces the built-in list. A name may end in `*`.
        env_allowlist: Option<Vec<String>> = None,
        max_concurrent_sessions: NonZeroUsize = nonzero_usize(20),
        stream: Stream = Stream::default(),
        runtime: Runtime = Runtime::default(),
        backends: BTreeMap<BackendId, Backend> = BTreeMap::new(),
        control_plane: ControlPlane = ControlPlane::default(),
        idempotency: Idempotency = Idempotency::default(),
        mcp_servers: BTreeMap<String, McpServer> = BTreeMap::new(),
        tools: Tools = Tools::default(),
        transcription: Transcription = Transcription::default(),
        sandbox: Sandbox = Sandbox::default(),
        /// Not a key: the config file and the secret files that it names, which every sandbox hides.
        #[serde(skip)]
        private_files: BTreeSet<PathBuf> = BTreeSet::new(),
    }

    Sandbox {
        enabled: bool = true,
        read_paths: Vec<PathBuf> = Vec::new(),
        write_paths: Vec<PathBuf> = Vec::new(),
        network: NetworkMode = NetworkMode::Open,
        allowed_hosts: Vec<HostPattern> = Vec::new(),
    }

    /// The `sandbox` table of a project or an agent. Its lists extend those of `acp.sandbox`.
    SandboxOverrides {
        enabled: Option<bool> = None,
        read_paths: Vec<PathBuf> = Vec::new(),
        write_paths: Vec<PathBuf> = Vec::new(),
        network: Option<NetworkMode> = None,
        allowed_hosts: Vec<HostPattern> = Vec::new(),
    }

    /// A named workspace. Its directory is a workspace root.
    Project {
        cwd: PathBuf = PathBuf::new(),
        /// Instead of `cwd`: the gateway clones it, and each session gets a worktree.
        url: Option<String> = None,
        agent: Option<AgentId> = None,
        worktree: bool = false,
        base_branch: Option<String> = None,
        /// Patterns in the syntax of `.gitignore`.
        copy_files: Vec<String> = Vec::new(),
        setup_command: Option<String> = None,
        check_command: Option<String> = None,
        command_timeout_minutes: Minutes = Span::from_units(20),
        warm: usize = 0,
        permissions: Option<Permissions> = None,
        allow_commands: Vec<CommandPattern> = Vec::new(),
        /// A key of `acp.forges`.
        forge: Option<String> = None,
        /// The channels whose default it is.
        #[serde(deserialize_with = "ids")]
        channels: Vec<ConversationId> = Vec::new(),
        sandbox: SandboxOverrides = SandboxOverrides::default(),
    }

    /// A server that hosts repositories and pull requests. `forge::Endpoint` is the validated form.
    Forge {
        #[serde(rename = "type")]
        kind: Option<ForgeKind> = None,
        token: Option<Secret> = None,
        token_file: Option<PathBuf> = None,
        api_base: Option<String> = None,
    }

    /// One person across platforms. It grants no access.
    User {
        /// Each is `PLATFORM:USER_ID`, `PLATFORM.ACCOUNT:USER_ID` or `local`.
        accounts: Vec<String> = Vec::new(),
        git_name: Option<String> = None,
        git_email: Option<String> = None,
    }

    /// A limit on the turns of a period. Each of `user`, `project` and `agent` is a name, or `*` for each one
    /// separately. Without it, all of them share the limit.
    Budget {
        period: BudgetPeriod = BudgetPeriod::Month,
        cost: Option<f64> = None,
        currency: String = "USD".into(),
        tokens: Option<u64> = None,
        user: Option<String> = None,
        project: Option<String> = None,
        agent: Option<String> = None,
    }

    /// An operator-configured MCP server that every agent gets. It has a `command` or a `url`.
    McpServer {
        command: Option<String> = None,
        args: Vec<String> = Vec::new(),
        env: BTreeMap<String, String> = BTreeMap::new(),
        url: Option<String> = None,
        headers: BTreeMap<String, String> = BTreeMap::new(),
    }

    PullRequests {
        poll_interval_ms: NonZeroU64 = nonzero_u64(30_000),
    }

    /// What our own MCP server lets an agent do.
    Tools {
        enabled: bool = true,
        max_depth: usize = 1,
        max_children: usize = 5,
    }

    Transcription {
        /// The full URL of an OpenAI-compatible `/audio/transcriptions` endpoint.
        url: Option<String> = None,
        model: String = "whisper-1".into(),
        api_key: Option<Secret> = None,
        api_key_file: Option<PathBuf> = None,
    }

    Dispatch {
        enabled: bool = true,
    }

    /// Adds an agent, or overrides the keys that it sets in the preset of the same name.
    Agent {
        command: Option<String> = None,
        args: Option<Vec<String>> = None,
        env: BTreeMap<String, String> = BTreeMap::new(),
        env_allowlist: Vec<String> = Vec::new(),
        mode: Option<String> = None,
        model: Option<String> = None,
        warm: usize = 0,
        fallback: Option<AgentId> = None,
        sandbox: SandboxOverrides = SandboxOverrides::default(),
    }

    Stream {
        coalesce_idle_ms: u64 = 150,
        max_chunk_chars: Option<NonZeroUsize> = None,
    }

    Runtime {
        sleep_after_minutes: Minutes = Span::from_units(30),
        ttl_minutes: Minutes = Span::OFF,
        detach_grace_seconds: NonZeroU64 = nonzero_u64(300),
        startup_timeout_ms: NonZeroU64 = nonzero_u64(60_000),
        stop_timeout_ms: NonZeroU64 = nonzero_u64(5_000),
        approval_timeout_minutes: NonZeroU64 = nonzero_u64(60),
        max_inflight_runs: NonZeroUsize = nonzero_usize(32),
    }

    /// A backend that runs its agents through another program, and has its own defaults for `command` and
    /// `envAllowlist`. The last three keys override those of `acp.runtime`, for this backend's sessions.
    Backend {
        command: Option<String> = None,
        /// Inserted before the arguments that threadbound adds.
        args: Vec<String> = Vec::new(),
        /// Variables passed in addition to the agent's. The agent inherits these too.
        env_allowlist: Option<Vec<String>> = None,
        permissions: BackendPermissions = BackendPermissions::ApproveReads,
        startup_timeout_ms: Option<NonZeroU64> = None,
        stop_timeout_ms: Option<NonZeroU64> = None,
        max_inflight_runs: Option<NonZeroUsize> = None,
    }

    ControlPlane {
        store: Engine = Engine::Sqlite,
        store_path: Option<PathBuf> = None,
        url: Option<Secret> = None,
        url_file: Option<PathBuf> = None,
        node: Option<String> = None,
        shared_storage: bool = false,
        retention_days: Days = Span::OFF,
        recovery: Recovery = Recovery::default(),
        checkpoint: Checkpoint = Checkpoint::default(),
    }

    Recovery {
        eager_actors: bool = false,
        reconcile_running_after_ms: NonZeroU64 = nonzero_u64(30_000),
    }

    Checkpoint {
        flush_every_ms: u64 = 20,
        flush_every_events: NonZeroUsize = nonzero_usize(256),
    }

    Idempotency {
        ttl_hours: Hours = Span::from_units(72),
    }

    Gateway {
        listen: Option<SocketAddr> = None,
        token: Option<Secret> = None,
    }

    Channels {
        discord: Option<AccountKeys> = None,
        slack: Option<AccountKeys> = None,
        telegram: Option<AccountKeys> = None,
        matrix: Option<AccountKeys> = None,
    }

    /// A platform's table, or one of its `accounts`, which overrides it key by key. [`Account`] is the result.
    AccountKeys {
        token: Option<Secret> = None,
        token_file: Option<PathBuf> = None,
        app_token: Option<Secret> = None,
        app_token_file: Option<PathBuf> = None,
        api_base: Option<String> = None,
        #[serde(deserialize_with = "some_ids")]
        allow_from: Option<Vec<UserId>> = None,
        #[serde(deserialize_with = "some_ids")]
        allow_roles: Option<Vec<RoleId>> = None,
        #[serde(deserialize_with = "some_ids")]
        allow_channels: Option<Vec<ConversationId>> = None,
        #[serde(deserialize_with = "some_ids")]
        admins: Option<Vec<UserId>> = None,
        max_concurrent_sessions: Option<NonZeroUsize> = None,
        thread_bindings: ThreadBindings = ThreadBindings::default(),
        accounts: BTreeMap<String, AccountKeys> = BTreeMap::new(),
    }

    ThreadBindings {
        spawn_acp_sessions: Option<bool> = None,
        idle_hours: Option<Hours> = None,
        max_age_hours: Option<Hours> = None,
        on_archive: Option<OnArchive> = None,
    }
}

impl Config {
    pub fn list_secret_files(&self) -> Vec<PathBuf> {
        let Channels { discord, slack, telegram, matrix } = &self.channels;
        let tables = [discord, slack, telegram, matrix].into_iter().flatten();
        let accounts = tables.flat_map(|table| table.accounts.values().chain([table]));
        let token_files = accounts.flat_map(|keys| [&keys.token_file, &keys.app_token_file]);
        let other_files = [&self.acp.transcription.api_key_file, &self.acp.control_plane.url_file];
        let forge_files = self.acp.forges.values().map(|forge| &forge.token_file);
        other_files.into_iter().chain(token_files).chain(forge_files).flatten().cloned().collect()
    }
}

impl Channels {
    pub fn tables_mut(&mut self) -> [(&'static str, &mut Option<AccountKeys>); 4] {
        let Self { discord, slack, telegram, matrix } = self;
        [("discord", discord), ("slack", slack), ("telegram", telegram), ("matrix", matrix)]
    }
}

impl Acp {
    /// Returns `acp.runtime` with the overrides of `backend` applied.
    pub fn runtime_for(&self, backend: &BackendId) -> Runtime {
        let mut runtime = self.runtime.clone();
        if let Some(overrides) = self.backends.get(backend) {
            runtime.startup_timeout_ms = overrides.startup_timeout_ms.unwrap_or(runtime.startup_timeout_ms);
            runtime.stop_timeout_ms = overrides.stop_timeout_ms.unwrap_or(runtime.stop_timeout_ms);
            runtime.max_inflight_runs = overrides.max_inflight_runs.unwrap_or(runtime.max_inflight_runs);
        }
        runtime
    }
}

impl Runtime {
    pub fn stop_timeout(&self) -> Duration {
        Duration::from_millis(self.stop_timeout_ms.get())
    }
}

impl PullRequests {
    pub fn poll_interval(&self) -> Duration {
        Duration::from_millis(self.poll_interval_ms.get())
    }
}

const fn nonzero_usize(value: usize) -> NonZeroUsize {
    NonZeroUsize::new(value).expect("a default count is not zero")
}

const fn nonzero_u64(value: u64) -> NonZeroU64 {
    NonZeroU64::new(value).expect("a default amount is not zero")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    GitHub,
    #[serde(alias = "forgejo")]
    Gitea,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Sqlite,
    Postgres,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnArchive {
    #[default]
    Sleep,
    Close,
}

/// How an agent's permission requests are handled, strictest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Permissions {
    Deny,
    #[default]
    Ask,
    /// Like `Allow`, but only in the session's own worktree, in a sandbox with a network allowlist.
    Auto,
    Allow,
}

impl Acp {
    /// What a new session of `project` starts with.
    pub fn get_default_permissions(&self, project: Option<&Project>) -> Permissions {
        project.and_then(|project| project.permissions).unwrap_or(self.permissions)
    }
}

impl Permissions {
    /// In the order of a menu.
    pub const ALL: [Self; 4] = [Self::Ask, Self::Deny, Self::Auto, Self::Allow];

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|rule| rule.as_str() == name)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Ask => "ask",
            Self::Auto => "auto",
            Self::Allow => "allow",
        }
    }
}

/// A calendar period in UTC, shortest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum BudgetPeriod {
    Day,
    Month,
}

/// What a sandboxed agent may connect to, least strict first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NetworkMode {
    Open,
    Allowlist,
}

/// How a backend that cannot ask a user answers an agent's permission requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BackendPermissions {
    DenyAll,
    ApproveReads,
    ApproveAll,
}

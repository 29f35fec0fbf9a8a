//! The resolved configuration. A reload replaces all of it.

pub(crate) mod branches;
mod forges;
pub(crate) mod handle;
mod projects;
pub(crate) mod sandbox;
pub(crate) mod tool_server;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use threadbound_core::access::grant::UserGrant;
use threadbound_core::access::policy::{self, Operation};
use threadbound_core::access::roots::{CallerKind, WorkspaceRoots, assign_clone_directories};
use threadbound_core::chat::conversation::{Conversation, Sender};
use threadbound_core::config::{Account, Acp, Secret};
use threadbound_core::error::{Code, UserError};
use threadbound_core::forge::Repository;
use threadbound_core::id::{AccountId, AgentId, BackendId, SessionKey};
use threadbound_core::request::Principal;
use threadbound_core::sandbox::GatewayPaths;
use threadbound_core::session::SessionSpec;
use threadbound_core::text::Redactor;
use threadbound_forge::Forge;
use threadbound_git::Git;
use threadbound_runtime::keeper::KeeperLauncher;
use threadbound_runtime::util::blocking;
use threadbound_runtime::{AgentSpec, Catalog, Registry};
use threadbound_store::drivers::postgres::PostgresConfig;

use crate::common::tasks::lock;
use crate::settings::branches::Branches;
use crate::settings::forges::Forges;
use crate::settings::sandbox::SessionLocation;
use crate::settings::tool_server::ToolServer;
use crate::state_dir::get_state_directory;

/// The inputs that the gateway takes from its process.
#[derive(Clone, Default)]
pub struct ProcessEnvironment {
    pub startup_directory: PathBuf,
    pub env: BTreeMap<String, String>,
    /// The program and arguments that run the built-in agent.
    pub demo_agent: Option<(String, Vec<String>)>,
    /// For the files that agents are sent, and git's scratch files.
    pub state_directory: PathBuf,
    pub tool_server: Option<ToolServer>,
    /// Secrets in addition to the accounts' tokens.
    pub secrets: Vec<Secret>,
    /// Runs the projects' setup and check commands.
    pub keeper_launcher: Option<Arc<dyn KeeperLauncher>>,
}

impl ProcessEnvironment {
    pub fn from_current_process(store_path: &Path) -> std::io::Result<Self> {
        let to_utf8 = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
        let env = std::env::vars_os().filter_map(to_utf8).collect();
        Ok(Self {
            startup_directory: std::env::current_dir()?,
            env,
            state_directory: get_state_directory(store_path),
            ..Self::default()
        })
    }
}

pub struct Settings {
    pub(crate) acp: Acp,
    /// `acp` with the overrides of each backend in `acp.backends`.
    acp_by_backend: BTreeMap<BackendId, Acp>,
    pub(crate) git: Git,
    pub(crate) branches: Arc<dyn Branches>,

    pub(crate) state_directory: PathBuf,
    /// See [`sandbox::get_data_directory`].
    pub(crate) data_directory: PathBuf,
    pub(crate) tool_server: Option<ToolServer>,
    pub(crate) accounts: BTreeMap<AccountId, Account>,
    pub(crate) catalog: Catalog,
    pub(crate) workspace: WorkspaceRoots,
    pub(crate) redactor: Redactor,
    pub(crate) secrets: BTreeSet<Secret>,
    /// Runs the projects' commands.
    pub(crate) keeper_launcher: Option<Arc<dyn KeeperLauncher>>,
    forges: Forges,
    /// A copy of the store's, which a reload keeps.
    user_grants: Arc<Mutex<Vec<UserGrant>>>,
    checks_paths_inline: bool,
}

impl Settings {
    pub fn new(mut acp: Acp, accounts: Vec<Account>, environment: &ProcessEnvironment) -> Self {
        let ProcessEnvironment {
            startup_directory,
            env,
            demo_agent,
            state_directory,
            tool_server,
            secrets,
            keeper_launcher,
        } = environment.clone();
        assign_clone_directories(&mut acp, &state_directory);
        let tokens = accounts.iter().flat_map(|account| [&account.token, &account.app_token]);
        let tokens = tokens.chain(acp.forges.values().map(|forge| &forge.token));
        let url = &acp.control_plane.url;
        let password = url.as_ref().and_then(|url| url.expose().parse::<PostgresConfig>().ok()?.password());
        let secrets: BTreeSet<_> =
            tokens.chain([&acp.transcription.api_key, url, &password]).flatten().cloned().chain(secrets).collect();
        let accounts = accounts.into_iter().map(|account| (account.id.clone(), account)).collect();
        // Users may paste a token with its auth scheme as a prefix.
        let tokens =
            secrets.iter().filter_map(|secret| secret.expose().split_whitespace().last()).map(str::to_owned).collect();
        let workspace = WorkspaceRoots::new(
            &acp,
            &startup_directory,
            env.get("HOME").map(PathBuf::from),
            &state_directory,
            resolve_directory,
        );
        let data_directory = sandbox::get_data_directory(&acp, &workspace, &state_directory);
        let git = Git::new(sandbox::get_snapshots_directory(&data_directory), &env);
        let apply_overrides = |id: &BackendId| (id.clone(), Acp { runtime: acp.runtime_for(id), ..acp.clone() });
        let acp_by_backend = acp.backends.keys().map(apply_overrides).collect();
        let catalog = Catalog::new(acp.clone(), env, tokens, demo_agent);
        Self {
            redactor: Redactor::new(catalog.collect_secrets()),
            acp,
            acp_by_backend,
            branches: Arc::new(git.clone()),
            git,
            state_directory,
            data_directory,
            tool_server,
            accounts,
            catalog,
            workspace,
            secrets,
            keeper_launcher,
            forges: Forges::default(),
            user_grants: Arc::default(),
            checks_paths_inline: false,
        }
    }

    /// For a simulation, which a second thread would make nondeterministic.
    pub fn with_inline_path_checks(self) -> Self {
        Self { checks_paths_inline: true, ..self }
    }

    /// For a simulation: uses `forge` in place of the configured forge of the same name.
    pub fn with_forge(self, forge: Arc<dyn Forge>) -> Self {
        self.forges.insert(forge);
        self
    }

    /// Returns the client of `acp.forges.NAME`.
    pub(crate) async fn get_forge(&self, name: &str) -> Result<Arc<dyn Forge>, UserError> {
        self.forges.get_or_build(&self.acp, name).await
    }

    /// For a simulation, which runs no git.
    pub fn with_branches(self, branches: Arc<dyn Branches>) -> Self {
        Self { branches, ..self }
    }

    /// Returns the repository on the forge `forge_name` that the git remote `remote` of `directory` points to.
    pub(crate) async fn find_forge_repository(
        &self,
        forge_name: &str,
        directory: &Path,
        remote: &str,
    ) -> Result<Repository, UserError> {
        let url = self.branches.read_remote_url(directory, remote).await?.ok_or_else(|| {
            let cause = format!("The repository in {} has no remote `{remote}`.", directory.display());
            UserError::new(Code::InvalidConfig, cause, format!("Add it with `git remote add {remote} URL`."))
        })?;
        self.get_forge(forge_name).await?.endpoint().parse_remote(&url)
    }

    /// The sandbox's paths for an agent that belongs to no session. Its caches are in `scratch_directory`.
    pub(crate) fn list_scratch_paths(&self, scratch_directory: &Path) -> GatewayPaths {
        GatewayPaths {
            tools_socket: PathBuf::new(),
            attachments_directory: PathBuf::new(),
            caches_directory: scratch_directory.join("caches"),
            ..sandbox::list_gateway_paths(&self.acp, &self.workspace, &self.state_directory, &"scratch".into())
        }
    }

    /// Runs `check` on the blocking pool. Resolving a directory or a program takes as long as its file system does.
    pub(crate) async fn check_paths<T: Send + 'static>(
        self: &Arc<Self>,
        check: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        if self.checks_paths_inline {
            return check(self);
        }
        let settings = self.clone();
        blocking::run(move || check(&settings)).await
    }

    /// Returns the config with the overrides for `backend` applied to `runtime`.
    pub(crate) fn acp_for(&self, backend: &BackendId) -> &Acp {
        self.acp_by_backend.get(backend).unwrap_or(&self.acp)
    }

    pub(crate) fn authorize(
        &self,
        account: &AccountId,
        sender: &Sender,
        conversation: &Conversation,
    ) -> Option<Principal> {
        policy::authorize(&self.account(account), sender, conversation)
    }

    /// For an account that a reload has removed, returns a default config that authorizes no user.
    pub(crate) fn account(&self, id: &AccountId) -> Cow<'_, Account> {
        let Some(configured) = self.accounts.get(id) else { return Cow::Owned(Account::new(id.clone())) };
        let mut account = Cow::Borrowed(configured);
        for grant in lock(&self.user_grants).iter().filter(|grant| grant.account == *id) {
            account.to_mut().granted_users.push(grant.user.clone());
        }
        account
    }

    /// Returns whether they changed.
    pub(crate) fn replace_user_grants(&self, grants: Vec<UserGrant>) -> bool {
        let mut current = lock(&self.user_grants);
        let previous = std::mem::replace(&mut *current, grants);
        previous != *current
    }

    pub(crate) fn has_user_grants(&self) -> bool {
        !lock(&self.user_grants).is_empty()
    }

    /// Whether policy lets a stored session start its agent.
    pub fn check_session(&self, session: &SessionSpec) -> Result<(), UserError> {
        self.catalog.resolve(Some(session.agent.as_str())).and_then(|_| self.check_session_cwd(session))
    }

    pub(crate) fn check_session_cwd(&self, session: &SessionSpec) -> Result<(), UserError> {
        let caller_kind = if session.account.is_some() { CallerKind::Platform } else { CallerKind::Operator };
        self.workspace.check_session_cwd(&session.cwd, caller_kind)
    }

    /// Resolves `agent` as `session` would start it, with the built-in MCP tools and in its sandbox. Blocks.
    pub(crate) fn resolve_agent_with_tools(
        &self,
        registry: &Registry,
        backend: &BackendId,
        agent: &AgentId,
        session: &SessionKey,
        location: &SessionLocation,
    ) -> Result<AgentSpec, UserError> {
        let mut agent = self.resolve_agent(registry, backend, Some(agent.as_str()))?;
        agent.resolve_programs();
        let tools = self.tool_server.iter().filter(|_| self.acp.tools.enabled);
        agent.mcp_servers.extend(tools.map(|tools| (ToolServer::NAME.into(), tools.build_mcp_server(session))));
        if location.is_read_only {
            // A configured mode may skip approvals, and an MCP server may write outside the sandbox.
            agent.mode.take_if(|_| agent.approval_mode.is_some());
            agent.mcp_servers.clear();
        }
        let paths = sandbox::list_gateway_paths(&self.acp, &self.workspace, &self.state_directory, session);
        sandbox::confine_agent(&mut agent, &self.acp, backend, location, paths)?;
        Ok(agent)
    }

    /// Resolves `agent`, or the default agent, if policy allows it and the health check of `backend` passes.
    pub(crate) fn resolve_agent(
        &self,
        registry: &Registry,
        backend: &BackendId,
        agent: Option<&str>,
    ) -> Result<AgentSpec, UserError> {
        policy::check_enabled(&self.acp, Operation::Spawn)?;
        let runtime = registry.require(backend)?;
        let agent = self.catalog.resolve(agent)?;
        runtime.health(&agent)?;
        Ok(agent)
    }
}

fn resolve_directory(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|canonical| canonical.is_dir())
}

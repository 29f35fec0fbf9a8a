//! Validation that the config type cannot express: mutually exclusive keys, name syntax, and path resolution.

use std::path::{Path, PathBuf};

use threadbound_gateway::core::access::users::OPERATOR_ACCOUNT;
use threadbound_gateway::core::config::{AccountKeys, Acp, Config, Project};
use threadbound_gateway::core::forge::Endpoint;
use threadbound_gateway::core::id::AccountId;
use threadbound_gateway::core::text::MIN_MESSAGE_UNITS;
use threadbound_gateway::core::usage::budget::EACH;
use threadbound_gateway::core::workspace::source::is_valid_revision;
use threadbound_gateway::runtime::{Acpx, Native};

use super::files::get_env_path;
use super::tree::{ConfigError, Node};

pub(super) struct Validator<'a> {
    pub root: &'a Node,
    /// The base directory for relative paths.
    pub directory: &'a Path,
}

impl Validator<'_> {
    pub(super) fn validate(&self, config: &mut Config) -> Result<(), ConfigError> {
        self.validate_acp(&mut config.acp)?;
        self.validate_forges(&mut config.acp)?;
        self.normalize_names(&mut config.acp)?;
        self.validate_users(&mut config.acp, &config.channels.tables_mut().map(|(platform, _)| platform))?;
        self.validate_budgets(&mut config.acp, &config.channels.tables_mut().map(|(platform, _)| platform))?;
        for (platform, table) in config.channels.tables_mut() {
            let (Some(table), key) = (table, format!("channels.{platform}")) else { continue };
            self.validate_account(&key, table)?;
            for (name, account_keys) in &mut table.accounts {
                let key = format!("{key}.accounts.{name}");
                self.require_simple_name(&key, name)?;
                if !account_keys.accounts.is_empty() {
                    return Err(self.error_at(
                        &format!("{key}.accounts"),
                        "is not a valid key",
                        "Accounts cannot be nested.",
                    ));
                }
                self.validate_account(&key, account_keys)?;
            }
        }
        Ok(())
    }

    fn validate_acp(&self, acp: &mut Acp) -> Result<(), ConfigError> {
        if acp.stream.max_chunk_chars.is_some_and(|chars| chars.get() < MIN_MESSAGE_UNITS) {
            let fix = format!("Set it to {MIN_MESSAGE_UNITS} or more, or remove it.");
            return Err(self.error_at("acp.stream.maxChunkChars", "is too small", &fix));
        }
        self.resolve_paths("acp.workspaceRoots", &mut acp.workspace_roots)?;
        self.resolve_paths("acp.sandbox.readPaths", &mut acp.sandbox.read_paths)?;
        self.resolve_paths("acp.sandbox.writePaths", &mut acp.sandbox.write_paths)?;
        let agents = acp.agents.iter_mut().map(|(id, agent)| (format!("acp.agents.{id}"), &mut agent.sandbox));
        let projects =
            acp.projects.iter_mut().map(|(id, project)| (format!("acp.projects.{id}"), &mut project.sandbox));
        for (table, sandbox) in agents.chain(projects) {
            self.resolve_paths(&format!("{table}.sandbox.readPaths"), &mut sandbox.read_paths)?;
            self.resolve_paths(&format!("{table}.sandbox.writePaths"), &mut sandbox.write_paths)?;
        }
        self.resolve_paths("acp.defaultCwd", &mut acp.default_cwd)?;
        self.resolve_paths("acp.worktreeDir", &mut acp.worktree_dir)?;
        self.resolve_paths("acp.controlPlane.storePath", &mut acp.control_plane.store_path)?;
        let store = &mut acp.control_plane;
        self.validate_secret_file("acp.controlPlane.url", store.url.is_some(), &mut store.url_file)?;
        for (id, backend) in &mut acp.backends {
            let key = format!("acp.backends.{id}");
            if id.as_str() != Acpx::ID {
                return Err(self.error_at(&key, "is not a known key", "The only key in `acp.backends` is `acpx`."));
            }
            self.resolve_commands(&format!("{key}.command"), &mut backend.command)?;
        }
        let transcription = &mut acp.transcription;
        self.validate_secret_file(
            "acp.transcription.apiKey",
            transcription.api_key.is_some(),
            &mut transcription.api_key_file,
        )?;
        for (id, agent) in &mut acp.agents {
            self.resolve_commands(&format!("acp.agents.{id}.command"), &mut agent.command)?;
        }
        if acp.default_project.as_ref().is_some_and(|name| !acp.projects.contains_key(name)) {
            return Err(self.error_at("acp.defaultProject", "names no project", "Use a name from `acp.projects`."));
        }
        let mut used_channels = Vec::new();
        for (name, project) in &mut acp.projects {
            self.validate_project(name, project)?;
            if let Some(channel) = project.channels.iter().find(|channel| used_channels.contains(*channel)) {
                let problem = format!("lists channel {channel}, which another project also lists");
                return Err(self.error_at(
                    &format!("acp.projects.{name}.channels"),
                    &problem,
                    "List each channel in only one project.",
                ));
            }
            used_channels.extend(project.channels.clone());
        }
        for (name, server) in &mut acp.mcp_servers {
            let key = format!("acp.mcpServers.{name}");
            if server.command.is_some() == server.url.is_some() {
                return Err(self.error_at(&key, "needs a `command` or a `url`", "Set exactly one of the two."));
            }
            self.resolve_commands(&format!("{key}.command"), &mut server.command)?;
        }
        Ok(())
    }

    fn validate_users(&self, acp: &mut Acp, platforms: &[&str]) -> Result<(), ConfigError> {
        let mut used_accounts = Vec::new();
        for (name, user) in &mut acp.users {
            let key = format!("acp.users.{name}");
            self.require_simple_name(&key, name)?;
            for account in &mut user.accounts {
                *account = normalize_user_account(account, platforms).ok_or_else(|| {
                    let fix = "Write `PLATFORM:USER_ID`, such as `discord:123`, or `local` for the operator.";
                    self.error_at(&format!("{key}.accounts"), &format!("contains the invalid account {account:?}"), fix)
                })?;
                if used_accounts.contains(&*account) {
                    let problem = format!("lists {account:?}, which is already listed");
                    return Err(self.error_at(&format!("{key}.accounts"), &problem, "List each account only once."));
                }
                used_accounts.push(account.clone());
            }
            for (field, value) in [("gitName", &user.git_name), ("gitEmail", &user.git_email)] {
                let is_invalid_char = |character: char| character.is_control() || "<>".contains(character);
                if value.as_deref().is_some_and(|value| value.trim().is_empty() || value.contains(is_invalid_char)) {
                    let problem = "is empty, or contains `<`, `>` or a control character";
                    return Err(self.error_at(&format!("{key}.{field}"), problem, "Set one line of plain text."));
                }
            }
        }
        Ok(())
    }

    fn validate_forges(&self, acp: &mut Acp) -> Result<(), ConfigError> {
        for (name, forge) in &mut acp.forges {
            let key = format!("acp.forges.{name}");
            self.require_simple_name(&key, name)?;
            self.validate_secret_file(&format!("{key}.token"), forge.token.is_some(), &mut forge.token_file)?;
            Endpoint::resolve_urls(name, forge).map_err(|error| {
                ConfigError::new(self.root.find_offset(&["acp", "forges", name.as_str()]), error.cause, &error.fix)
            })?;
        }
        for (id, project) in &acp.projects {
            if let Some(name) = project.forge.as_ref().filter(|name| !acp.forges.contains_key(*name)) {
                let problem = format!("names the forge `{name}`, which is not in `acp.forges`");
                let fix = format!("Correct the name, or add `[acp.forges.{name}]` with `type` and `tokenFile`.");
                return Err(self.error_at(&format!("acp.projects.{id}.forge"), &problem, &fix));
            }
        }
        Ok(())
    }

    fn validate_project(&self, name: &str, project: &mut Project) -> Result<(), ConfigError> {
        let table = format!("acp.projects.{name}");
        let reject = |key: &str, problem: &str, fix: &str| -> Result<(), ConfigError> {
            Err(self.error_at(&format!("{table}.{key}"), problem, fix))
        };
        for (key, command) in [("setupCommand", &project.setup_command), ("checkCommand", &project.check_command)] {
            if command.as_ref().is_some_and(|command| command.trim().is_empty() || command.contains('\0')) {
                return reject(key, "is not a command", "Set a shell command, or remove the key.");
            }
        }
        if project.base_branch.as_ref().is_some_and(|base| !is_valid_revision(base)) {
            return reject("baseBranch", "is not a valid name", "Set a branch such as `origin/main`.");
        }
        let is_outside = |pattern: &String| pattern.starts_with('~') || pattern.split('/').any(|name| name == "..");
        if project.copy_files.iter().any(is_outside) {
            return reject("copyFiles", "has a path outside the repository", "Use patterns as in `.gitignore`.");
        }
        let Some(url) = &project.url else { return self.resolve_paths(&format!("{table}.cwd"), [&mut project.cwd]) };
        if !project.cwd.as_os_str().is_empty() {
            return reject("url", "conflicts with `cwd`", "Keep one of the two.");
        }
        // Agents can read the clone's config.
        let authority = url.strip_prefix("http").and_then(|rest| rest.split('/').nth(2)).unwrap_or_default();
        if authority.contains('@') {
            return reject("url", "contains credentials", "Remove them, and set `forge` or a git credential helper.");
        }
        if url.starts_with('-') || !(url.contains(':') || url.starts_with('/')) {
            return reject("url", "is not a git URL", "Use one such as `https://github.com/OWNER/NAME.git`.");
        }
        self.require_simple_name(&table, name)
    }

    fn validate_budgets(&self, acp: &mut Acp, platforms: &[&str]) -> Result<(), ConfigError> {
        for (name, budget) in &mut acp.budgets {
            let key = format!("acp.budgets.{name}");
            self.require_simple_name(&key, name)?;
            if budget.cost.is_none() && budget.tokens.is_none() {
                return Err(self.error_at(&key, "has no limit", "Set `cost`, `tokens` or both."));
            }
            if budget.cost.is_some_and(|cost| !cost.is_finite() || cost < 0.0) {
                return Err(self.error_at(&format!("{key}.cost"), "is negative or not finite", "Set 0 or more."));
            }
            budget.currency = budget.currency.trim().to_uppercase();
            if budget.currency.len() != 3 || !budget.currency.bytes().all(|byte| byte.is_ascii_uppercase()) {
                let fix = "Use an ISO 4217 code, such as `USD`.";
                return Err(self.error_at(&format!("{key}.currency"), "is not a currency code", fix));
            }
            if let Some(user) = budget.user.as_mut().filter(|user| *user != EACH && !acp.users.contains_key(&**user)) {
                let fix = "Use a name from `acp.users`, an account such as `discord:123`, or `*` for each user.";
                *user = normalize_user_account(user, platforms).ok_or_else(|| {
                    self.error_at(&format!("{key}.user"), &format!("names the unknown user {user:?}"), fix)
                })?;
            }
            if let Some(project) =
                budget.project.as_ref().filter(|name| *name != EACH && !acp.projects.contains_key(*name))
            {
                let fix = "Use a name from `acp.projects`, or `*` for each project.";
                return Err(self.error_at(
                    &format!("{key}.project"),
                    &format!("names the unknown project {project:?}"),
                    fix,
                ));
            }
            if let Some(agent) = &mut budget.agent {
                *agent = self.normalize_name(&format!("{key}.agent"), agent)?;
            }
        }
        Ok(())
    }

    /// Otherwise an agent named `Claude` would be separate from the preset, and would lack its approval mode.
    fn normalize_names(&self, acp: &mut Acp) -> Result<(), ConfigError> {
        let backend = self.normalize_name("acp.backend", acp.backend.as_str())?;
        if [Native::ID, Acpx::ID].contains(&backend.as_str()) {
            acp.backend = backend.into();
        }
        let default = acp.default_agent.iter_mut().map(|id| ("acp.defaultAgent", id));
        let allowed = acp.allowed_agents.iter_mut().flatten().map(|id| ("acp.allowedAgents", id));
        let project_agents =
            acp.projects.values_mut().flat_map(|project| &mut project.agent).map(|id| ("acp.projects", id));
        let fallbacks = acp.agents.values_mut().flat_map(|agent| &mut agent.fallback).map(|id| ("acp.agents", id));
        for (key, id) in default.chain(allowed).chain(project_agents).chain(fallbacks) {
            *id = self.normalize_name(key, id.as_str())?.into();
        }
        for (id, agent) in std::mem::take(&mut acp.agents) {
            if acp.agents.insert(self.normalize_name("acp.agents", id.as_str())?.into(), agent).is_some() {
                return Err(self.error_at(&format!("acp.agents.{id}"), "is set twice", "Keep one of the two."));
            }
        }
        Ok(())
    }

    fn normalize_name(&self, key: &str, input: &str) -> Result<String, ConfigError> {
        let name = input.trim().to_ascii_lowercase();
        if name.is_empty() {
            Err(self.error_at(key, "contains an empty name", "Set a name, or remove the entry."))
        } else {
            Ok(name)
        }
    }

    fn validate_account(&self, table: &str, keys: &mut AccountKeys) -> Result<(), ConfigError> {
        self.validate_secret_file(&format!("{table}.token"), keys.token.is_some(), &mut keys.token_file)?;
        self.validate_secret_file(&format!("{table}.appToken"), keys.app_token.is_some(), &mut keys.app_token_file)
    }

    fn validate_secret_file(
        &self,
        key: &str,
        has_inline_value: bool,
        file: &mut Option<PathBuf>,
    ) -> Result<(), ConfigError> {
        if has_inline_value && file.is_some() {
            return Err(self.error_at(
                &format!("{key}File"),
                &format!("conflicts with `{key}`"),
                "Keep one of the two.",
            ));
        }
        self.resolve_paths(&format!("{key}File"), file)
    }

    fn require_simple_name(&self, key: &str, name: &str) -> Result<(), ConfigError> {
        let is_simple = !name.is_empty()
            && name.chars().all(|character| character.is_ascii_alphanumeric() || "-_".contains(character));
        if is_simple {
            Ok(())
        } else {
            Err(self.error_at(key, "has an invalid name", "Use letters, digits, `-` and `_`."))
        }
    }

    /// A bare name is left unchanged, for lookup on PATH.
    fn resolve_commands<'c>(
        &self,
        key: &str,
        commands: impl IntoIterator<Item = &'c mut String>,
    ) -> Result<(), ConfigError> {
        for command in commands.into_iter().filter(|command| command.contains('/')) {
            *command = self.make_absolute(key, Path::new(command))?.display().to_string();
        }
        Ok(())
    }

    fn resolve_paths<'p>(
        &self,
        key: &str,
        paths: impl IntoIterator<Item = &'p mut PathBuf>,
    ) -> Result<(), ConfigError> {
        paths.into_iter().try_for_each(|path| self.make_absolute(key, path).map(|resolved| *path = resolved))
    }

    fn make_absolute(&self, key: &str, path: &Path) -> Result<PathBuf, ConfigError> {
        if path.as_os_str().is_empty() {
            return Err(self.error_at(key, "is an empty path", "Set a path, or remove the key."));
        }
        resolve_path(self.directory, path)
            .ok_or_else(|| self.error_at(key, "starts with `~`, but `HOME` is not set", "Use an absolute path."))
    }

    fn error_at(&self, key: &str, problem: &str, fix: &str) -> ConfigError {
        ConfigError::new(self.root.find_offset(&key.split('.').collect::<Vec<_>>()), format!("`{key}` {problem}."), fix)
    }
}

/// Returns `input` in the form of a principal's id, or `None` if it names no user on one of `platforms`.
fn normalize_user_account(input: &str, platforms: &[&str]) -> Option<String> {
    if input.trim().eq_ignore_ascii_case(OPERATOR_ACCOUNT) {
        return Some(OPERATOR_ACCOUNT.into());
    }
    let (account, user_id) = input.split_once(':')?;
    let (platform, account_name) = account.trim().split_once('.').unwrap_or((account.trim(), "default"));
    let (platform, user_id) = (platform.to_ascii_lowercase(), user_id.trim());
    (platforms.contains(&platform.as_str()) && !user_id.is_empty())
        .then(|| format!("{}:{user_id}", AccountId::new(&platform, account_name)))
}

/// Makes a path of a config file in `directory` absolute. Returns `None` for `~` if `HOME` is not set.
pub(super) fn resolve_path(directory: &Path, path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => get_env_path("HOME").map(|home| home.components().chain(rest.components()).collect()),
        Err(_) => Some(directory.join(path).components().collect()),
    }
}

//! Proposes a project for a workspace that is a git repository, so that sessions work in worktrees.

use std::path::{Path, PathBuf};
use std::{env, fs};

use threadbound_gateway::core::error::UserError;
use toml::Value;

use crate::terminal::InteractiveTerminal;
use crate::terminal::exit::Exit;

/// The first file that exists decides: its name, the setup command and the check command.
const COMMANDS: [(&str, &str, &str); 12] = [
    ("pnpm-lock.yaml", "pnpm install --frozen-lockfile", "pnpm test"),
    ("yarn.lock", "yarn install --frozen-lockfile", "yarn test"),
    ("bun.lock", "bun install --frozen-lockfile", "bun run test"),
    ("package-lock.json", "npm ci", "npm test"),
    ("package.json", "npm install --no-package-lock", "npm test"),
    ("uv.lock", "uv sync", "uv run pytest"),
    ("poetry.lock", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install", "poetry run pytest"),
    ("requirements.txt", "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt", ""),
    ("Cargo.toml", "cargo fetch", "cargo test"),
    ("go.mod", "go mod download", "go test ./..."),
    ("Gemfile.lock", "bundle config set --local path vendor/bundle && bundle install", ""),
    ("composer.lock", "composer install", ""),
];
const ENV_FILES: [&str; 4] = [".env", ".env.local", ".env.development.local", ".env.test.local"];
const NO_COMMAND: &str = "none";

#[derive(Debug, PartialEq)]
pub(super) struct ProjectPlan {
    pub name: String,
    directory: PathBuf,
    copy_files: Vec<&'static str>,
    setup_command: Option<String>,
    check_command: Option<String>,
}

/// Returns `None` if `workspace` is not in a repository, or the user declines.
pub(super) async fn choose_project(
    terminal: &mut InteractiveTerminal<'_>,
    workspace: &Path,
    setup_command: Option<&str>,
) -> Result<Option<ProjectPlan>, Exit> {
    let home = env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
    if !workspace.ancestors().any(|directory| !home.starts_with(directory) && directory.join(".git").exists()) {
        terminal.print(
            "It is not a git repository, so sessions edit its files directly. See docs/coding.md for worktrees.",
        );
        return Ok(None);
    }
    let question = "Give each session its own git worktree, so that agents never edit your checkout?";
    if setup_command.is_none() && !terminal.confirm(question, true).await? {
        return Ok(None);
    }
    let mut plan = ProjectPlan::detect(workspace);
    let parse = |answer: &str| -> Result<Option<String>, UserError> {
        Ok(Some(answer.trim().to_owned())
            .filter(|answer| !answer.is_empty() && !answer.eq_ignore_ascii_case(NO_COMMAND)))
    };
    plan.setup_command = match setup_command {
        Some(command) => parse(command)?,
        None => {
            let (question, default) =
                ("Which command sets up a new worktree, or `none`?", plan.setup_command.as_deref());
            terminal.prompt_value(question, "--setup-command", default.or(Some(NO_COMMAND)), parse).await?
        }
    };
    let setup = plan.setup_command.as_ref().map(|command| format!(", set up with `{command}`")).unwrap_or_default();
    terminal.print(&format!("Each session gets a worktree of the project `{}`{setup}.", plan.name));
    Ok(Some(plan))
}

impl ProjectPlan {
    fn detect(directory: &Path) -> Self {
        let exists = |name: &str| fs::symlink_metadata(directory.join(name)).is_ok_and(|metadata| metadata.is_file());
        let (_, setup_command, check_command) =
            COMMANDS.into_iter().find(|(file, ..)| exists(file)).unwrap_or_default();
        let to_command = |command: &str| (!command.is_empty()).then(|| command.to_owned());
        let file_name = directory.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let words =
            file_name.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let name = words.collect::<Vec<_>>().join("-");
        Self {
            name: if name.is_empty() { "project".into() } else { name },
            directory: directory.into(),
            copy_files: ENV_FILES.into_iter().filter(|name| exists(name)).collect(),
            setup_command: to_command(setup_command),
            check_command: to_command(check_command),
        }
    }

    /// The key under `[acp]`, and the project's table.
    pub(super) fn to_toml(&self) -> String {
        let format_command = |key: &str, command: &Option<String>, example: &str| match command {
            Some(command) => format!("{key} = {}", Value::from(command.as_str())),
            None => format!("# {key} = \"{example}\""),
        };
        format!(
            "
# The project of a session that names none.
defaultProject = \"{name}\"

[acp.projects.{name}]
cwd = {directory}
# Each session works on a new branch, in its own directory.
worktree = true
# Ignored files to copy into each worktree.
copyFiles = {copy_files}
# These run in the sandbox: before a session's first prompt, and for `/acp check`.
{setup}
{check}
",
            name = self.name,
            directory = Value::from(&*self.directory.to_string_lossy()),
            copy_files = Value::from(self.copy_files.clone()),
            setup = format_command("setupCommand", &self.setup_command, "npm ci"),
            check = format_command("checkCommand", &self.check_command, "npm test"),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config;

    #[test]
    fn lockfile_decides_the_commands_of_a_config_that_loads() {
        let parent = tempfile::tempdir().unwrap();
        let directory = parent.path().join("My \"Shop\"");
        fs::create_dir(&directory).unwrap();
        ["package.json", "package-lock.json", ".env"]
            .iter()
            .for_each(|name| fs::write(directory.join(name), "").unwrap());

        let text = format!("[acp]{}", ProjectPlan::detect(&directory).to_toml());

        let acp = config::load_from_text(&text, &parent.path().join("config.toml")).unwrap().config.acp;
        let project = &acp.projects[&acp.default_project.clone().unwrap()];
        assert_eq!(
            (acp.default_project.as_deref(), &project.cwd, project.worktree),
            (Some("my-shop"), &directory, true)
        );
        assert_eq!(project.copy_files, [".env"]);
        assert_eq!(
            [&project.setup_command, &project.check_command],
            [&Some("npm ci".into()), &Some("npm test".into())]
        );
    }
}

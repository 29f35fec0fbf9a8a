//! Chooses the directory that agents work in.

use std::env;
use std::path::{Path, PathBuf};

use threadbound_gateway::core::error::UserError;

use super::args::invalid_input_error;
use crate::terminal::InteractiveTerminal;
use crate::terminal::exit::Exit;
use crate::terminal::markdown::format_path;

pub(super) async fn choose_workspace(
    terminal: &mut InteractiveTerminal<'_>,
    requested: Option<&str>,
    config: &Path,
) -> Result<PathBuf, Exit> {
    terminal.print_heading("Workspace");
    // The home directory and its ancestors are exposed to chat only if named explicitly.
    let home = env::home_dir().and_then(|home| home.canonicalize().ok());
    let current_directory = parse_directory(".")
        .ok()
        .filter(|current_directory| !home.as_deref().unwrap_or(Path::new("/")).starts_with(current_directory));
    let workspace = match requested {
        Some(requested) => parse_directory(requested)?,
        None => {
            let default = current_directory.as_deref().and_then(Path::to_str);
            terminal.prompt_value("Which directory do agents work in?", "--workspace", default, parse_directory).await?
        }
    };
    terminal.print(&format!("Sessions can start in {} and its subdirectories.", format_path(&workspace)));
    if config
        .ancestors()
        .find_map(|ancestor| ancestor.canonicalize().ok())
        .is_some_and(|config_directory| config_directory.starts_with(&workspace))
    {
        terminal.print_warning("The config file is inside that directory, where agents can read it. Do not commit it.");
    }
    Ok(workspace)
}

fn parse_directory(input: &str) -> Result<PathBuf, UserError> {
    let path = match (Path::new(input).strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => input.into(),
    };
    path.canonicalize().ok().filter(|canonical| canonical.is_dir() && canonical.to_str().is_some()).ok_or_else(|| {
        invalid_input_error(
            format!("{} is not a directory.", format_path(&path)),
            "Enter an existing directory, such as a repository.",
        )
    })
}

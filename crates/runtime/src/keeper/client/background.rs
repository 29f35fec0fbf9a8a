//! Distinguishes the processes that an agent's tools left running from the agent's own children.
//!
//! Helpers start with the agent, before its first prompt. An MCP or language server may start later, and talks to its
//! parent over stdin and stdout. Any other process that runs between turns is a background process.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::keeper::keeper_dir::KeeperDir;
use crate::keeper::tree::{ProcessTree, TreeIdentity};
use crate::os::{self, Process};

/// Keeps the handle small. One background process is enough to keep the agent running.
const MAX_REPORTED: usize = 16;
/// An environment variable of every MCP server that the gateway passes to an agent.
pub(crate) const MCP_SERVER_MARKER: &str = "THREADBOUND_MCP_SERVER";
/// Words in the command line of an MCP or language server.
const SERVER_WORDS: [&str; 6] = ["mcp", "modelcontextprotocol", "lsp", "langserver", "languageserver", "stdio"];
/// Servers whose command line has none of those words.
const SERVER_PROGRAMS: [&str; 6] = ["clangd", "codex-code-mode-host", "gopls", "jdtls", "rust-analyzer", "zls"];
const SHELLS: [&str; 5] = ["bash", "dash", "fish", "sh", "zsh"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BackgroundProcess {
    #[serde(rename = "pid")]
    pub(crate) pid: u32,
    #[serde(rename = "started")]
    pub(crate) started: u64,
    /// The program's name. Its arguments may hold secrets.
    #[serde(rename = "name")]
    pub(crate) name: String,
}

#[derive(Clone, Copy)]
pub(crate) struct ScanRules {
    /// [`os::get_process_clock`] at the first prompt.
    pub(crate) first_prompt: Option<(u64, u32)>,
    /// An argument that marks a daemon of the backend, which starts the agent after that prompt.
    pub(crate) host_argument: Option<&'static str>,
}

impl ScanRules {
    fn is_host(&self, process: &Process) -> bool {
        self.host_argument
            .is_some_and(|expected| os::list_arguments(process.pid).iter().any(|actual| actual == expected))
    }
}

/// Blocks. Returns `None` if the agent of the keeper in `directory` has exited, since its tree is then being killed.
pub(crate) fn find_background_processes(directory: &Path, rules: ScanRules) -> Option<Vec<BackgroundProcess>> {
    let keeper_dir = KeeperDir(directory.canonicalize().ok()?);
    let tree_identity = keeper_dir.read_record::<TreeIdentity>().ok().filter(TreeIdentity::is_from_this_boot)?;
    let mut members =
        ProcessTree { keeper_dir: &keeper_dir, tree_identity: Some(&tree_identity) }.list_descendants().ok()?;
    members.retain(|process| process.running);
    members.sort_by_key(|process| (process.started, process.pid));
    let agent = tree_identity.find_agent(&mut members)?;
    let list_children = |pid: u32| members.iter().filter(move |process| process.parent == pid);
    let is_orphan =
        |process: &&Process| process.pid != agent.pid && members.iter().all(|other| other.pid != process.parent);
    let orphans = members.iter().filter(is_orphan).map(|process| (process, None));
    let mut pending: Vec<_> = orphans.chain(list_children(agent.pid).map(|process| (process, Some(&agent)))).collect();
    let mut found = Vec::new();
    while let Some((process, parent)) = pending.pop() {
        // `None` if it is unknown whether the process started with the agent.
        let is_early = rules.first_prompt.map(|clock| (process.started, process.pid) <= clock);
        let is_early = is_early.filter(|&is_early| is_early || rules.host_argument.is_none());
        let is_host = rules.is_host(process);
        let is_piped = parent.is_some() && os::has_piped_stdio(process.pid).unwrap_or(true);
        let is_server = is_piped
            && parent.is_some_and(|parent| rules.is_host(parent) || is_piped_helper(process, parent, is_early));
        // A shell tool gets a process group of its own, and a server's worker does not.
        let is_worker =
            parent.is_some_and(|parent| !is_piped && parent.pid != agent.pid && parent.group == process.group);
        if is_host || (is_server && is_early != Some(false)) {
            // This may be the agent process that runs the tools.
            pending.extend(list_children(process.pid).map(|child| (child, Some(process))));
        } else if !is_server && !is_worker && is_early != Some(true) {
            // The name of the last descendant is more informative than that of the shell that wraps it.
            let descendants = std::iter::successors(Some(process), |parent| list_children(parent.pid).next());
            let name = descendants.take(members.len()).last().and_then(|leaf| os::get_process_name(leaf.pid));
            let name = name.or_else(|| os::get_process_name(process.pid));
            found.extend(name.map(|name| BackgroundProcess { pid: process.pid, started: process.started, name }));
        }
    }
    found.sort_by_key(|process| (process.started, process.pid));
    found.truncate(MAX_REPORTED);
    Some(found)
}

/// Whether `process`, whose stdin and stdout are pipes, is a helper. An agent may also give pipes to a command, which it
/// runs after its first prompt. A process that cannot be identified then counts as a command, so that it is never
/// stopped without a notice.
fn is_piped_helper(process: &Process, parent: &Process, is_early: Option<bool>) -> bool {
    if is_early == Some(true) || has_server_marker(process.pid) {
        return true;
    }
    let arguments = os::list_arguments(process.pid);
    // npx starts the agent itself through a shell, so only a later shell is a command.
    if is_early == Some(false) {
        return !is_shell_command(&arguments) && is_server_command(&arguments);
    }
    process.group == parent.group || is_server_command(&arguments)
}

fn has_server_marker(pid: u32) -> bool {
    os::read_environment(pid).split(|&byte| byte == 0).any(|entry| entry.starts_with(MCP_SERVER_MARKER.as_bytes()))
}

fn get_program_name(arguments: &[String]) -> &str {
    arguments.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default()
}

fn is_shell_command(arguments: &[String]) -> bool {
    let is_command_flag = |flag: &String| flag.starts_with('-') && !flag.starts_with("--") && flag.contains('c');
    SHELLS.contains(&get_program_name(arguments)) && arguments.iter().any(is_command_flag)
}

fn is_server_command(arguments: &[String]) -> bool {
    let has_server_word = |argument: &String| {
        let argument = argument.to_lowercase().replace("language-server", "languageserver");
        argument.split(|character: char| !character.is_ascii_alphanumeric()).any(|word| SERVER_WORDS.contains(&word))
    };
    SERVER_PROGRAMS.contains(&get_program_name(arguments)) || arguments.iter().any(has_server_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn command_line_identifies_shells_and_servers() {
        for (line, expected) in [
            ("/bin/bash -lc make", (true, false)),
            ("sh server.sh", (false, false)),
            ("python3 -m http.server", (false, false)),
            ("npx -y @modelcontextprotocol/server-git", (false, true)),
            ("uvx mcp-server-time", (false, true)),
            ("node /opt/bash-language-server start", (false, true)),
            ("/usr/bin/gopls", (false, true)),
        ] {
            let arguments: Vec<String> = line.split(' ').map(str::to_owned).collect();
            assert_eq!((is_shell_command(&arguments), is_server_command(&arguments)), expected, "{line}");
        }
    }
}

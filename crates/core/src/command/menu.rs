//! Groups the `/acp` commands for a native menu. Discord allows a command 25 entries, and a group 25 more.

use super::spec::CommandSpec;

/// The most used commands, which are in no group. With the groups, they must not exceed 25.
const TOP_LEVEL_COMMANDS: &[&str] = &[
    "spawn",
    "steer",
    "cancel",
    "close",
    "approve",
    "deny",
    "answer",
    "queue",
    "diff",
    "undo",
    "model",
    "permissions",
    "schedule",
    "sessions",
    "status",
    "log",
    "search",
    "usage",
    "pr",
    "help",
];

#[derive(Debug, PartialEq, Eq)]
pub struct MenuGroup {
    pub name: &'static str,
    pub summary: &'static str,
    members: &'static [&'static str],
}

const GROUPS: &[MenuGroup] = &[
    MenuGroup {
        name: "config",
        summary: "Change the session's options",
        members: &["set-mode", "set", "cwd", "timeout", "reset-options"],
    },
    MenuGroup { name: "admin", summary: "Administer the gateway", members: &["hosts", "users", "login", "doctor"] },
];

/// Holds every command that is listed nowhere else, so that a new command needs only its catalog entry.
const DEFAULT_GROUP: &MenuGroup = &MenuGroup { name: "more", summary: "Other commands", members: &[] };

impl MenuGroup {
    pub fn find_by_name(name: &str) -> Option<&'static Self> {
        GROUPS.iter().chain([DEFAULT_GROUP]).find(|group| group.name.eq_ignore_ascii_case(name))
    }
}

impl CommandSpec {
    /// Returns `path` with the command's group, such as `["acp", "config", "cwd"]`. The parser accepts both forms.
    pub fn get_menu_path(&self) -> Vec<&'static str> {
        match *self.path {
            ["acp", name] if !TOP_LEVEL_COMMANDS.contains(&name) => {
                let group = GROUPS.iter().find(|group| group.members.contains(&name)).unwrap_or(DEFAULT_GROUP);
                vec!["acp", group.name, name]
            }
            _ => self.path.to_vec(),
        }
    }
}

//! The list of commands, in one message of lines short enough for a phone, and the help for each.

use super::catalog::CATALOG;
use super::spec::CommandSpec;

/// These are explained in the list, and the rest only named.
const PRIMARY_COMMANDS: &[&str] =
    &["spawn", "steer", "cancel", "close", "status", "diff", "undo", "model", "permissions", "new"];

pub fn format_help() -> String {
    let is_primary = |spec: &&CommandSpec| spec.path.last().is_some_and(|name| PRIMARY_COMMANDS.contains(name));
    let (primary, others): (Vec<_>, Vec<_>) = CATALOG.iter().partition(is_primary);
    let format_line = |spec: &CommandSpec| {
        let arguments =
            spec.fields.iter().filter(|field| !field.is_flag()).map(|field| format!(" {}", field.format_usage()));
        format!("- `{}{}`: {}\n", spec.name(), arguments.collect::<String>(), spec.summary)
    };
    let primary: String = primary.into_iter().map(format_line).collect();
    let others = others.iter().map(|spec| format!("`{}`", spec.name())).collect::<Vec<_>>().join(", ");
    format!(
        "**Commands**\n{primary}\nAlso {others}. `/acp help COMMAND` shows a command's arguments.\n\n\
         In a session's thread, `stop` cancels the turn and any other message goes to the agent. \
         If your app reserves `/`, type `!acp` instead."
    )
}

pub(super) fn format_command_help(spec: &CommandSpec) -> String {
    let fields = spec.fields.iter().map(|field| format!("\n- `{}`: {}", field.format_syntax(), field.summary));
    format!("`{}`\n{}.{}", spec.format_usage(), spec.summary, fields.collect::<String>())
}

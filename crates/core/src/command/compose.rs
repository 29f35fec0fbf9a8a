//! Formats a menu choice or a button as command text, so that both go through the same parser.

use super::catalog::CATALOG;
use super::spec::ArgKind;
use super::tokenizer::{is_space, quote};
use crate::id::{ApprovalId, RunId};

/// Returns text that `parse` parses back to exactly `values`. Blank values are omitted.
pub fn compose_command(path: &[&str], values: &[(&str, &str)]) -> String {
    let spec = CATALOG.iter().find(|spec| spec.path == path);
    let mut text = format!("/{}", path.join(" "));
    let mut rest = String::new();
    for &(name, value) in values.iter().filter(|(_, value)| !value.chars().all(is_space)) {
        match spec.and_then(|spec| spec.find_field(name)).map(|field| field.kind) {
            Some(ArgKind::Rest) if value.trim_matches(is_space) == value => rest = format!(" -- {value}"),
            Some(ArgKind::Switch) => text += &format!(" --{name}={}", quote(value)),
            _ => text += &format!(" --{name} {}", quote(value)),
        }
    }
    text + &rest
}

/// The command of a Stop button. It names `run`, so that it cannot stop a later one.
pub fn format_stop_command(run: &RunId) -> String {
    compose_command(&["acp", "cancel"], &[("run", run.short().as_str())])
}

/// The command of the button for an approval's choice. `number` is 1-based.
pub fn format_choose_command(approval: &ApprovalId, number: usize) -> String {
    compose_command(&["acp", "approve"], &[("approval", approval.short().as_str()), ("choice", &number.to_string())])
}

pub fn format_allow_turn_command(approval: &ApprovalId) -> String {
    compose_command(&["acp", "approve"], &[("approval", approval.short().as_str()), ("turn", "yes")])
}

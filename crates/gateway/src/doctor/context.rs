//! The inputs of the checks, and the conversion of an error to a diagnostic.

use std::collections::BTreeMap;
use std::sync::Arc;

use threadbound_channels::Channel;
use threadbound_core::chat::conversation::Health;
use threadbound_core::error::UserError;
use threadbound_core::id::{AccountId, NodeId};
use threadbound_core::text;
use threadbound_core::view::{Diagnostic, Severity};
use threadbound_runtime::Registry;

use crate::settings::Settings;

/// Only the last lines of another program's output are shown, as they are the most informative.
const MAX_DETAIL_LINES: usize = 5;
const MAX_DETAIL_UNITS: usize = 600;

pub(super) struct CheckContext<'a> {
    pub(super) settings: &'a Settings,
    /// The backends other than `native` and `acpx`, which are checked with temporary keepers.
    pub(super) registry: &'a Registry,
    pub(super) channels: &'a BTreeMap<AccountId, Arc<dyn Channel>>,
    /// `None` unless the gateway is running.
    pub(super) healths: Option<BTreeMap<AccountId, Health>>,
    /// `None` unless the gateway is running in a fleet.
    pub(super) node: Option<&'a NodeId>,
}

pub fn build_diagnostic(severity: Severity, subject: &str, error: UserError) -> Diagnostic {
    let UserError { code, cause, fix, detail } = error;
    let detail = detail.map(|detail| {
        let lines: Vec<&str> = detail.lines().collect();
        let tail = lines[lines.len().saturating_sub(MAX_DETAIL_LINES)..].join("\n");
        format!("\n{}", text::format_code_block("", &text::truncate(&tail, MAX_DETAIL_UNITS)))
    });
    Diagnostic {
        severity,
        ..Diagnostic::error(subject, format!("{cause} (`{code}`){}", detail.unwrap_or_default()), fix)
    }
}

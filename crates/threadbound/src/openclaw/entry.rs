//! Converts one of OpenClaw's sessions. An error is a sentence that says why the row is skipped.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use threadbound_gateway::core::command::Mode;
use threadbound_gateway::core::id::{AccountId, SessionKey};
use threadbound_gateway::core::request::Principal;
use threadbound_gateway::core::session::SessionSpec;
use threadbound_gateway::core::text;
use threadbound_gateway::core::time::Timestamp;
use threadbound_gateway::core::view::SessionState;
use threadbound_gateway::runtime::{Acpx, Native};

use super::keys::{self, PLATFORM};
use super::options::{ConvertedOptions, RuntimeOptions};
use super::row::Row;

#[derive(Deserialize)]
struct StoredSession {
    label: Option<String>,
    acp: Option<Acp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Acp {
    backend: String,
    agent: String,
    runtime_session_name: String,
    identity: Option<Identity>,
    mode: Mode,
    cwd: Option<String>,
    state: SessionState,
    last_activity_at: Timestamp,
    last_error: Option<String>,
    runtime_options: Option<RuntimeOptions>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    acpx_session_id: Option<String>,
}

pub(super) struct ImportedSession {
    pub key: SessionKey,
    pub spec: SessionSpec,
    pub handle: String,
    pub state: SessionState,
    pub active_at: Timestamp,
    pub last_error: Option<String>,
    /// The timeout of a turn.
    pub timeout: Option<Duration>,
    /// Notes for the operator.
    pub notes: Vec<String>,
}

impl ImportedSession {
    pub(super) fn from_row(row: &Row) -> Result<Self, String> {
        let StoredSession { label, acp } = parse_row(row)?;
        let acp = acp.ok_or("It is not an ACP session: it has no `acp` field.")?;
        let key = keys::from_openclaw_key(&row.key)?;
        let (backend, agent) = (acp.backend.trim().to_lowercase(), acp.agent.trim());
        if !keys::is_simple_name(agent) {
            return Err(format!(
                "Its agent, {}, must contain only letters, digits, `-` and `_`.",
                text::format_inline_code(agent)
            ));
        }
        if acp.state == SessionState::Closed {
            return Err("It is closed.".into());
        }
        let (options, handle_cwd) =
            (acp.runtime_options.unwrap_or_default(), Acpx::parse_cwd(&acp.runtime_session_name));
        let cwd = [options.cwd.clone(), acp.cwd, handle_cwd.clone()].into_iter().find_map(non_blank);
        let spec = SessionSpec {
            agent: agent.into(),
            backend: backend.as_str().into(),
            mode: acp.mode,
            cwd: cwd.filter(|cwd| cwd.starts_with('/')).ok_or("Its `cwd` is missing or is not an absolute path.")?,
            label: non_blank(label),
            owner: Principal::operator().id(),
            // With an account, its working directory is restricted to the workspace roots.
            account: Some(AccountId::from(PLATFORM)),
        };

        let mut notes = Vec::new();
        let ConvertedOptions { timeout, settings, mut invalid_names } = options.convert(agent);
        let handle = match backend.as_str() {
            Acpx::ID => {
                if handle_cwd.is_none() {
                    notes.push("Its runtime handle cannot be parsed, so the acpx session is looked up by key.".into());
                }
                let format_setting = |(key, value): &(String, String)| format!("{key}={value}");
                notes.extend(format_list_note(
                    "These options are set when its agent starts",
                    settings.iter().map(format_setting),
                ));
                let session_id = acp.identity.and_then(|identity| non_blank(identity.acpx_session_id));
                Acpx::add_imported_options(
                    Acpx::import_handle(&key, &spec, &acp.runtime_session_name, session_id),
                    settings,
                )
            }
            // Our own export wrote it, and writes no options.
            Native::ID => {
                invalid_names.extend(settings.into_iter().map(|(key, _)| key));
                acp.runtime_session_name
            }
            _ => return Err(format!("Its backend, {}, is not supported.", text::format_inline_code(&backend))),
        };
        if !matches!(acp.state, SessionState::Idle | SessionState::Error) {
            notes.push("It had a running turn, which is not retried.".into());
        }
        notes.extend(format_list_note("These runtime options are invalid, and are not imported", invalid_names));
        let (state, active_at, last_error) = (acp.state, acp.last_activity_at, non_blank(acp.last_error));
        Ok(Self { key, spec, handle, state, active_at, last_error, timeout, notes })
    }
}

/// `None` if there are no `items`.
fn format_list_note(label: &str, items: impl IntoIterator<Item = String>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(|item| text::format_inline_code(&text::truncate(&item, 200))).collect();
    (!items.is_empty()).then(|| format!("{label}: {}.", items.join(", ")))
}

pub(super) fn parse_row<T: DeserializeOwned>(row: &Row) -> Result<T, String> {
    if !row.json.trim_start().starts_with('{') {
        return Err("It is not a JSON object.".into());
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&row.json)).map_err(|error| {
        // The position counts from the row's start, so it would mislead.
        let problem = error.to_string();
        let problem = problem.rsplit_once(" at line ").map_or(problem.as_str(), |(problem, _)| problem);
        format!("It cannot be read: {}.", text::escape_markdown(&text::truncate(problem, 200)))
    })
}

pub(super) fn non_blank(text: Option<String>) -> Option<String> {
    text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

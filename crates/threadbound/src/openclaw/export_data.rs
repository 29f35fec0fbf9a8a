//! The open sessions and their Discord threads, in the format of OpenClaw's JSON files.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use serde_json::{Value, json};
use threadbound_gateway::core::chat::binding::{Binding, TimeoutOverride};
use threadbound_gateway::core::view::SessionSummary;
use threadbound_gateway::runtime::build_acp_view;
use threadbound_gateway::store::tables::sessions::{self, ListFilter};
use threadbound_gateway::store::{StoreError, Tx};

use super::keys::{self, PLATFORM};
use super::source::{AGENTS_DIRECTORY, BINDINGS_FILE, SESSIONS_FILE};

#[derive(Default)]
pub(crate) struct ExportData {
    /// By agent, then by key.
    sessions: BTreeMap<String, BTreeMap<String, Value>>,
    pub bindings: BTreeMap<String, Value>,
}

impl ExportData {
    pub(crate) fn from_store(tx: &mut dyn Tx) -> Result<Self, StoreError> {
        let mut export_data = Self::default();
        for summary in sessions::list(tx, &ListFilter { limit: usize::MAX, ..ListFilter::default() })? {
            // Without a handle, its agent has never started.
            match sessions::load(tx, &summary.key) {
                Ok(Some((session, Some(handle)))) => export_data.add_session(&summary, session.binding, &handle),
                Ok(_) => {}
                Err(StoreError::Undecodable(column)) => {
                    eprintln!("Session {} is not exported: its {column} cannot be decoded.", summary.key);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(export_data)
    }

    fn add_session(&mut self, summary: &SessionSummary, binding: Option<Binding>, handle: &str) {
        let (agent, key) = keys::to_openclaw_key(&summary.key, &summary.agent);
        let acp = build_acp_view(summary, Some(handle));
        if let Some(binding) = binding.filter(|binding| binding.account.platform() == PLATFORM)
            && let Some(thread) = binding.destination().map(|destination| destination.conversation.conversation_id)
        {
            let account = binding.account.name().unwrap_or("default");
            let mut record = json!({
                "accountId": account,
                "channelId": binding.channel,
                "threadId": thread,
                "targetKind": "acp",
                "targetSessionKey": key,
                "agentId": agent,
                "boundBy": summary.owner.strip_prefix(&format!("{}:", binding.account)).unwrap_or("system"),
                "boundAt": binding.bound_at,
                "lastActivityAt": acp.last_activity_at,
            });
            for (name, timeout) in [("idleTimeoutMs", binding.idle), ("maxAgeMs", binding.max_age)] {
                record[name] = match timeout {
                    TimeoutOverride::Inherit => continue,
                    TimeoutOverride::Override(limit) => json!(limit.unwrap_or_default().as_millis()),
                    TimeoutOverride::Unbind { limit, .. } => json!(limit.as_millis()),
                };
            }
            self.bindings.insert(format!("{account}:{thread}"), record);
        }
        let mut entry = json!({ "sessionId": key.rsplit(':').next(), "updatedAt": acp.last_activity_at, "acp": acp });
        if let Some(label) = &summary.label {
            entry["label"] = label.as_str().into();
        }
        self.sessions.entry(agent.into()).or_default().insert(key, entry);
    }

    pub(crate) fn entries(&self) -> BTreeMap<&String, &Value> {
        self.sessions.values().flatten().collect()
    }

    /// `directory` must be new or empty, since OpenClaw's own files contain data that this export lacks.
    pub(crate) fn write_to(&self, directory: &Path) -> io::Result<()> {
        if fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(io::ErrorKind::DirectoryNotEmpty.into());
        }
        for (agent, entries) in &self.sessions {
            write_file(&directory.join(AGENTS_DIRECTORY).join(agent).join(SESSIONS_FILE), &json!(entries))?;
        }
        write_file(&directory.join(BINDINGS_FILE), &json!({ "version": 1, "bindings": self.bindings }))
    }
}

fn write_file(file: &Path, content: &Value) -> io::Result<()> {
    file.parent().map_or(Ok(()), |directory| DirBuilder::new().recursive(true).mode(0o700).create(directory))?;
    File::options().write(true).create_new(true).mode(0o600).open(file)?.write_all(format!("{content:#}\n").as_bytes())
}

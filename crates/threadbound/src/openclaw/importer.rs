//! Imports each row in a single transaction. Existing data in the store is never modified.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use threadbound_gateway::Settings;
use threadbound_gateway::channels::discord;
use threadbound_gateway::core::config::Acp;
use threadbound_gateway::core::effects::{Effects, Write};
use threadbound_gateway::core::id::SessionKey;
use threadbound_gateway::core::route::BindingState;
use threadbound_gateway::core::session::{Context, Session};
use threadbound_gateway::core::text::{self, Redactor};
use threadbound_gateway::core::time::Timestamp;
use threadbound_gateway::store::tables::{conversations, import, sessions};
use threadbound_gateway::store::{StoreError, Tx, apply_writes};

use super::binding::ImportedBinding;
use super::entry::ImportedSession;
use super::report::{ImportReport, RowOutcome, RowResult};
use super::required_config::RequiredConfig;
use super::row::SourceData;

pub(crate) struct Importer<'a> {
    pub tx: &'a mut dyn Tx,
    pub acp: &'a Acp,
    pub policy: &'a Settings,
    pub now: Timestamp,
    pub report: ImportReport,
    pub required_config: RequiredConfig,
}

impl Importer<'_> {
    pub(crate) fn run(mut self, source: SourceData) -> Result<ImportReport, StoreError> {
        let mut imported_bindings = BTreeMap::<SessionKey, Vec<ImportedBinding>>::new();
        for row in &source.bindings {
            match ImportedBinding::from_row(row, self.now) {
                Ok(imported_binding) => {
                    imported_bindings.entry(imported_binding.session.clone()).or_default().push(imported_binding)
                }
                Err(reason) => self.report.bindings.push(RowResult::skipped(&row.key, reason)),
            }
        }
        for row in &source.sessions {
            match ImportedSession::from_row(row) {
                Ok(entry) => {
                    let imported_bindings = imported_bindings.remove(&entry.key).unwrap_or_default();
                    self.import_session(&row.key, entry, imported_bindings)?;
                }
                Err(reason) => self.report.sessions.push(RowResult::skipped(&row.key, reason)),
            }
        }
        for imported_binding in imported_bindings.into_values().flatten() {
            let reason = format!(
                "Its session, {}, is missing or was skipped.",
                text::format_inline_code(imported_binding.session.as_str())
            );
            self.report.bindings.push(RowResult::skipped(&imported_binding.source_key, reason));
        }
        self.report.bindings.sort_by(|first, other| first.key.cmp(&other.key));
        Ok(ImportReport { superseded: source.superseded, config: self.required_config.to_toml(), ..self.report })
    }

    fn import_session(
        &mut self,
        source_key: &str,
        mut entry: ImportedSession,
        mut imported_bindings: Vec<ImportedBinding>,
    ) -> Result<(), StoreError> {
        self.required_config.add_session(&entry.spec, &imported_bindings);
        imported_bindings.sort_by_key(|imported_binding| Reverse(imported_binding.bound_at));
        let (outcome, spec) = match sessions::load(self.tx, &entry.key)? {
            Some((session, _)) => {
                entry.notes.clear();
                imported_bindings.iter().for_each(|imported_binding| {
                    self.report.bindings.push(report_existing_binding(imported_binding, &session))
                });
                (RowOutcome::Present, session.spec)
            }
            None => {
                let imported_binding = self.select_binding(imported_bindings)?;
                self.insert_session(&mut entry, imported_binding)?;
                (RowOutcome::Imported, entry.spec)
            }
        };
        let policy_error = self.policy.check_session(&spec).err();
        self.report.sessions.push(RowResult { key: source_key.into(), outcome, notes: entry.notes, policy_error });
        Ok(())
    }

    /// A session has one thread, and a thread one session.
    fn select_binding(&mut self, newest_first: Vec<ImportedBinding>) -> Result<Option<ImportedBinding>, StoreError> {
        let mut chosen = None;
        for imported_binding in newest_first {
            let reason = match conversations::get_binding_state(self.tx, &imported_binding.conversation_ref)? {
                BindingState::Bound(other) | BindingState::Stale(other) => {
                    format!("Its thread is bound to session `{other}`.")
                }
                _ if chosen.is_some() => {
                    // Its next message is then answered with a notice, and not ignored.
                    let conversation = imported_binding.conversation_ref.clone();
                    conversations::mark_unbound(self.tx, &conversation, false)?;
                    let cursor = Write::Cursor { conversation, position: discord::position_at(self.now) };
                    apply_writes(self.tx, &[cursor], self.now)?;
                    "Its session has a newer thread, and can have only one.".into()
                }
                _ => {
                    chosen = Some(imported_binding);
                    continue;
                }
            };
            self.report.bindings.push(RowResult::skipped(&imported_binding.source_key, reason));
        }
        Ok(chosen)
    }

    fn insert_session(
        &mut self,
        entry: &mut ImportedSession,
        imported_binding: Option<ImportedBinding>,
    ) -> Result<(), StoreError> {
        let (mut effects, mut binding) = (Effects::default(), None);
        let ImportedSession { key, spec, handle, state, active_at, last_error, timeout, notes } = entry;
        if let Some(imported_binding) = imported_binding {
            binding = Some(imported_binding.to_binding());
            self.report.bindings.push(RowResult::new(
                &imported_binding.source_key,
                RowOutcome::Imported,
                imported_binding.format_notes(),
            ));
            spec.label = spec.label.take().or(imported_binding.label);
            spec.owner = imported_binding
                .bound_by
                .map_or(spec.owner.clone(), |user| format!("{}:{user}", imported_binding.conversation_ref.account));
            spec.account = Some(imported_binding.conversation_ref.account.clone());
            // OpenClaw has handled all earlier messages, so a backfill must not run them again.
            effects.writes.push(Write::Cursor {
                conversation: imported_binding.conversation_ref,
                position: discord::position_at(self.now),
            });
        }
        if let Some(label) = &spec.label
            && let Some(other) = sessions::find_by_label(self.tx, label)?
        {
            notes.push(format!(
                "Its label, {}, is not imported: session `{other}` already uses it.",
                text::format_inline_code(label)
            ));
            spec.label = None;
        }
        let (now, redactor) = (self.now.min(*active_at), &Redactor::new([]));
        let mut cx = Context {
            now,
            config: self.acp,
            accounts: &Default::default(),
            redactor,
            is_stopping: false,
            effects: &mut effects,
        };
        let mut session =
            Session::from_import(key.clone(), spec.clone(), binding, *state, last_error.as_deref(), &mut cx);
        session.set_import_time(self.now);
        session.profile.options.timeout = *timeout;
        import::insert_session(self.tx, &session, handle.clone(), &effects.writes, now)
    }
}

fn report_existing_binding(imported_binding: &ImportedBinding, session: &Session) -> RowResult {
    if session.binding.as_ref().and_then(|binding| binding.conversation_ref()).as_ref()
        == Some(&imported_binding.conversation_ref)
    {
        return RowResult::new(&imported_binding.source_key, RowOutcome::Present, Vec::new());
    }
    let reason = format!("Its session already exists, without this thread. `/focus {}` binds it.", session.key);
    RowResult::skipped(&imported_binding.source_key, reason)
}

//! Plans the requests that an agent makes through the built-in MCP tools. They run as the user who prompted its turn,
//! under the same policy.

use std::path::Path;
use std::sync::Arc;

use derive_new::new;
use threadbound_core::error::{Code, UserError};
use threadbound_core::event::LogPosition;
use threadbound_core::history::HistoryQuery;
use threadbound_core::id::SessionKey;
use threadbound_core::plan::spawn::{ChildRequest, plan_child};
use threadbound_core::request::{Action, RequestContext};
use threadbound_core::session::no_active_turn_error;
use threadbound_store::Store;
use threadbound_store::tables::sessions;

use super::plan::Plan;
use super::query::SessionQueries;
use super::spawn::SpawnPlanner;
use crate::attachments::outgoing_file::OutgoingFile;
use crate::attachments::storage::AttachmentStore;
use crate::common::clock::Clock;
use crate::history::read_history;
use crate::outbox::blobs::Blobs;
use crate::settings::handle::SettingsHandle;
use crate::settings::tool_server::{SendFile, SpawnThread};

#[derive(new)]
pub(crate) struct ToolPlanner {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
    blobs: Arc<Blobs>,
    queries: Arc<SessionQueries>,
    spawns: Arc<SpawnPlanner>,
}

impl ToolPlanner {
    pub(crate) async fn plan_send_file(
        &self,
        session: SessionKey,
        SendFile { path, caption }: SendFile,
    ) -> Result<Plan, UserError> {
        let (cwd, settings) = (self.queries.get_summary(session.clone()).await?.cwd, self.settings.get());
        let opening = tokio::task::spawn_blocking(move || {
            let store = settings.state_directory.with_extension("");
            let [wal_path, shm_path] = ["-wal", "-shm"].map(|suffix| format!("{}{suffix}", store.display()));
            let excluded_paths =
                [settings.state_directory.as_path(), &store, Path::new(&wal_path), Path::new(&shm_path)];
            OutgoingFile::open(Path::new(&cwd), &path, &excluded_paths, settings.redactor.clone())
        });
        let source = opening.await.expect("opening a file does not panic")?;
        let canonical_path = source.path().to_owned();
        let name = canonical_path.file_name().unwrap_or_default().to_string_lossy().into();
        let mut writer = self.blobs.create(name, Some(session.clone())).await?;
        let attachments = AttachmentStore::new(&self.settings.get().data_directory);
        let copy_path = attachments.get_sent_file_path(&session, writer.blob_id());
        if let Err(error) = source.copy_to(&mut writer, copy_path).await {
            writer.discard().await?;
            return Err(error);
        }
        let file = writer.finish();
        Ok(Plan::SendAction(
            session,
            Action::SendFile { path: canonical_path.display().to_string(), file, caption: caption.unwrap_or_default() },
        ))
    }

    pub(crate) async fn read_history(&self, session: SessionKey, query: HistoryQuery) -> Result<String, UserError> {
        let session = self.queries.get_summary(session).await?;
        if session.active_run.is_none() {
            return Err(no_active_turn_error());
        }
        read_history(&self.store, LogPosition::at_seq(&session.key, session.last_seq), query).await
    }

    pub(crate) async fn plan_child_spawn(
        &self,
        request: &RequestContext,
        parent: SessionKey,
        SpawnThread { agent, prompt }: SpawnThread,
    ) -> Result<Plan, UserError> {
        let read =
            self.store.read(move |tx| Ok((sessions::load(tx, &parent)?, sessions::get_child_count(tx, &parent)?)));
        let (Some((parent, _)), children) = read.await? else {
            return Err(UserError::new(Code::SessionNotFound, "This session no longer exists.", "End the turn."));
        };
        let child_request = ChildRequest { key: request.key.clone(), digest: request.digest.clone(), agent, prompt };
        let (request, spawn, context) =
            plan_child(&self.settings.get().acp, &parent, children, child_request, self.clock.now())?;
        let mut plan = self.spawns.plan_spawn(&request, None, spawn, context).await?;
        if let Plan::Spawn(_, spawn_request) = &mut plan {
            spawn_request.params.profile.inherit(&parent.profile);
        }
        Ok(plan)
    }
}

//! Plans `/acp agent`, `/acp turns`, `/acp rewind` and `/acp fork`.

use std::sync::Arc;

use derive_new::new;
use threadbound_core::command::{HistoryCommand, RewindCommand, SessionSelector};
use threadbound_core::error::UserError;
use threadbound_core::event::LogPosition;
use threadbound_core::history::{MAX_LISTED_TURNS, TurnProblem, format_turn_list};
use threadbound_core::id::SessionKey;
use threadbound_core::request::{Action, Reply, RequestContext};
use threadbound_core::view::SessionSummary;
use threadbound_store::Store;
use threadbound_store::tables::conversation_log;

use super::fork::{ForkPlanner, find_turn_end};
use super::plan::Plan;
use super::query::SessionQueries;
use crate::history::TurnReader;

#[derive(new)]
pub(crate) struct HistoryPlanner {
    store: Store,
    queries: Arc<SessionQueries>,
    forks: Arc<ForkPlanner>,
}

impl HistoryPlanner {
    pub(super) async fn plan_command(
        &self,
        request: &RequestContext,
        bound_session: Option<&SessionKey>,
        target: SessionSelector,
        command: HistoryCommand,
    ) -> Result<Plan, UserError> {
        let key = self.queries.resolve_target(bound_session, target).await?;
        let session = self.queries.get_visible_session(request, bound_session, key).await?;
        match command {
            HistoryCommand::SwitchAgent(name) => Ok(Plan::SendAction(session.key, Action::SwitchAgent(name.into()))),
            HistoryCommand::ListTurns => self.render_turns(&session).await.map(Plan::Reply),
            HistoryCommand::Fork(command) => {
                self.forks.fork_session(request, session.key, command).await.map(Plan::Reply)
            }
            HistoryCommand::Rewind(RewindCommand { turn, keep_files }) => {
                let position = find_turn_end(&self.store, &session.key, turn).await?;
                let (key, seq) = (session.key.clone(), position.seq);
                if !self.store.read(move |tx| conversation_log::has_changed_since(tx, &key, seq)).await? {
                    return Err(TurnProblem::Latest.to_error(&session.key, turn));
                }
                Ok(Plan::SendAction(session.key, Action::Rewind { position, keeps_files: keep_files }))
            }
        }
    }

    /// A fork's earlier turns belong to another session, and are not listed.
    async fn render_turns(&self, session: &SessionSummary) -> Result<Reply, UserError> {
        let mut reader = TurnReader::open(&self.store, LogPosition::at_seq(&session.key, session.last_seq)).await?;
        let mut turns = Vec::new();
        while turns.len() <= MAX_LISTED_TURNS
            && let Some(turn) = reader.read_turn().await?.filter(|turn| turn.run.session() == session.key)
        {
            turns.push(turn);
        }
        let has_earlier_turns = turns.len() > MAX_LISTED_TURNS;
        turns.truncate(MAX_LISTED_TURNS);
        Ok(Reply::from_text(format_turn_list(&session.key, &turns, has_earlier_turns)))
    }
}

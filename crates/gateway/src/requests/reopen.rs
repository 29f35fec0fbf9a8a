//! The conditions of `/acp reopen` that involve other sessions.

use threadbound_core::access::policy;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::SessionKey;
use threadbound_core::plan::spawn::{check_label, check_thread_is_free};
use threadbound_core::request::RequestContext;
use threadbound_core::route::BindingState;
use threadbound_core::session::BindTarget;
use threadbound_core::view::SessionState;
use threadbound_store::Store;
use threadbound_store::tables::{conversations, reopening, sessions};

use super::query::SessionQueries;

/// Also waits for the session's cleanup. The session itself rejects the request if it is not closed.
pub(super) async fn check_reopen(
    store: &Store,
    queries: &SessionQueries,
    request: &RequestContext,
    key: &SessionKey,
) -> Result<(), UserError> {
    let session = queries.wait_for_jobs(key).await?;
    if session.state != SessionState::Closed || !session.is_managed_by(&request.requester) {
        return Ok(());
    }
    if let Some(origin) = &request.origin {
        let conversation = origin.destination.conversation.clone();
        match store.read(move |tx| conversations::get_binding_state(tx, &conversation)).await? {
            BindingState::BoundToOtherAccount => return Err(policy::other_account_error()),
            state => check_thread_is_free(&BindTarget::Here, state.session())?,
        }
    }
    if let Some(label) = session.label {
        let stored_label = label.clone();
        let holder = store.read(move |tx| sessions::find_by_label(tx, &stored_label)).await?;
        let fix = "Close that session first.".into();
        check_label(&label, holder.as_ref()).map_err(|error| UserError { fix, ..error })?;
    }
    let key = key.clone();
    let Some(holder) = store.read(move |tx| reopening::find_context_holder(tx, &key)).await? else { return Ok(()) };
    let cause =
        format!("Session `{holder}` has resumed this session's agent conversation, and two agents cannot share one.");
    Err(UserError::new(Code::SessionBusy, cause, format!("Use `/focus {holder}`, or close it first.")))
}

//! A thread's status and title. Slack offers them only to some apps and workspaces, and the control message shows the
//! same status, so a rejection is logged and not reported.

use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};
use threadbound_core::chat::conversation::SendError;
use threadbound_core::chat::native::Activity;
use tokio::time::Instant;

use super::client::Api;
use super::error::{Cause, Failure};
use super::ids::Address;
use super::markdown::escape_mentions;
use crate::common::error::RequestError;
use crate::common::label::normalize_title;
use crate::common::sync::lock;

const MAX_TITLE: usize = 200;
/// How long an API that has only ever rejected this app is not called.
const REJECTION_TTL: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct AgentSessions {
    sessions_api: OptionalApi,
    /// The older API, which has a status but neither a title nor a Stop button.
    assistant_api: OptionalApi,
}

impl AgentSessions {
    pub(super) async fn set_activity(&self, api: &Api, address: &Address, activity: Activity) -> Result<(), SendError> {
        let (status, assistant_status) = match activity {
            Activity::Working => ("processing", "is working…"),
            Activity::AwaitingAnswer => ("suspended", ""),
            Activity::Idle => ("active", ""),
        };
        let fields = json!({ "status": status });
        if self.sessions_api.call(api, "agents.sessions.setStatus", address, fields).await? != CallOutcome::Applied {
            let fields = json!({ "status": assistant_status });
            self.assistant_api.call(api, "assistant.threads.setStatus", address, fields).await?;
        }
        Ok(())
    }

    pub(super) async fn set_title(&self, api: &Api, address: &Address, title: &str) -> Result<(), SendError> {
        let title = normalize_title(&escape_mentions(title), MAX_TITLE);
        let outcome = self.sessions_api.call(api, "agents.sessions.rename", address, json!({ "title": title })).await?;
        // Only a status creates the session. Without a session, the thread has no status that this could overwrite.
        if outcome == CallOutcome::SessionNotFound {
            let fields = json!({ "status": "active", "title": title });
            self.sessions_api.call(api, "agents.sessions.setStatus", address, fields).await?;
        }
        Ok(())
    }
}

#[derive(PartialEq, Eq)]
enum CallOutcome {
    Applied,
    SessionNotFound,
    Unavailable,
}

#[derive(Clone, Copy, Default)]
enum Availability {
    #[default]
    Unknown,
    /// A later rejection concerns one thread, and must not leave another's status in place.
    Available,
    RejectedAt(Instant),
}

#[derive(Default)]
struct OptionalApi(Mutex<Availability>);

impl OptionalApi {
    /// Fails only with a transient error.
    async fn call(
        &self,
        api: &Api,
        method: &str,
        address: &Address,
        mut fields: Value,
    ) -> Result<CallOutcome, SendError> {
        let is_paused = matches!(*lock(&self.0), Availability::RejectedAt(time) if time.elapsed() < REJECTION_TTL);
        // Outside a thread, the call would apply to the whole channel.
        if is_paused || address.thread.is_none() {
            return Ok(CallOutcome::Unavailable);
        }
        (fields["channel_id"], fields["thread_ts"]) = (json!(address.channel), json!(address.thread));
        match api.call::<Value>(method, fields).await {
            Ok(_) => {
                *lock(&self.0) = Availability::Available;
                Ok(CallOutcome::Applied)
            }
            Err(Failure { cause: Cause::SessionNotFound, .. }) => Ok(CallOutcome::SessionNotFound),
            Err(failure) if failure.is_transient() => Err(failure.error),
            Err(Failure { error, .. }) => {
                tracing::info!(method, %error, "Slack does not show this thread's status or title");
                let mut availability = lock(&self.0);
                if !matches!(*availability, Availability::Available) {
                    *availability = Availability::RejectedAt(Instant::now());
                }
                Ok(CallOutcome::Unavailable)
            }
        }
    }
}

//! Creates, lists and updates schedules.

use derive_new::new;
use threadbound_core::access::visibility::get_owner_filter;
use threadbound_core::chat::conversation::{Conversation, Destination};
use threadbound_core::command::{NewSchedule, ScheduleCommand};
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::{ScheduleId, SessionKey};
use threadbound_core::plan::schedule::{authorize_author, change_schedule, create_schedule};
use threadbound_core::request::{Principal, Reply, RequestContext};
use threadbound_core::schedule::{Change, Schedule, ScheduleTarget};
use threadbound_store::Store;
use threadbound_store::tables::schedules;

use super::plan::Plan;
use crate::common::accounts::Accounts;
use crate::common::clock::Clock;
use crate::common::retry::is_transient;
use crate::settings::handle::SettingsHandle;

#[derive(new)]
pub(crate) struct SchedulePlanner {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
    accounts: Accounts,
}

impl SchedulePlanner {
    pub(crate) async fn plan_schedule(
        &self,
        request: &RequestContext,
        bound_session: Option<&SessionKey>,
        command: ScheduleCommand,
    ) -> Result<Plan, UserError> {
        match command {
            ScheduleCommand::List => {
                let lines: Vec<String> = self
                    .list_schedules(&request.requester)
                    .await?
                    .iter()
                    .map(|schedule| format!("- {}", schedule.describe()))
                    .collect();
                let empty_text = "No schedules. Create one, for example with `/acp schedule \"0 9 * * 1-5\" --zone Europe/Berlin run the tests`.";
                Ok(Plan::Reply(self.build_redacted_reply(if lines.is_empty() {
                    empty_text.into()
                } else {
                    lines.join("\n")
                })))
            }
            ScheduleCommand::Add(new_schedule) => {
                let destination =
                    request.origin.as_ref().map(|origin| (origin.destination.clone(), origin.conversation.clone()));
                self.add_schedule(request, bound_session, destination, new_schedule).await
            }
            ScheduleCommand::Change(id, change) => self.change_schedule(&request.requester, id, change).await,
        }
    }

    pub(crate) async fn list_schedules(&self, requester: &Principal) -> Result<Vec<Schedule>, UserError> {
        let author = get_owner_filter(requester);
        Ok(self.store.read(move |tx| schedules::list(tx, author)).await?)
    }

    pub(crate) async fn add_schedule(
        &self,
        request: &RequestContext,
        bound_session: Option<&SessionKey>,
        destination: Option<(Destination, Conversation)>,
        new_schedule: NewSchedule,
    ) -> Result<Plan, UserError> {
        let author = request.requester.id();
        let schedule_count = self.store.read(move |tx| schedules::list(tx, Some(author))).await?.len();
        let schedule =
            create_schedule(request, new_schedule, bound_session, destination, schedule_count, self.clock.now())?;
        if let ScheduleTarget::NewThread { agent } = &schedule.target {
            self.settings.get().catalog.resolve(agent.as_deref())?;
        }
        self.authorize_author(&schedule).await?;
        let reply = self.build_redacted_reply(format!("⏰ Scheduled {}", schedule.describe()));
        Ok(Plan::Schedule(schedule.id.clone(), Some(Box::new(schedule)), reply))
    }

    async fn change_schedule(&self, requester: &Principal, id: ScheduleId, change: Change) -> Result<Plan, UserError> {
        let stored_id = id.clone();
        let schedule = self.store.read(move |tx| schedules::get(tx, &stored_id)).await?;
        let (id, changed) = change_schedule(requester, &id, schedule, change, self.clock.now())?;
        let reply = self.build_redacted_reply(
            changed.as_ref().map_or_else(|| format!("Schedule `{id}` is deleted."), Schedule::describe),
        );
        Ok(Plan::Schedule(id, changed.map(Box::new), reply))
    }

    /// Authorizes the author of `schedule` against the current allowlists and roles.
    pub(crate) async fn authorize_author(&self, schedule: &Schedule) -> Result<Principal, UserError> {
        let (Some((account, user)), Some((_, conversation))) = (&schedule.author.identity, &schedule.destination)
        else {
            return Ok(schedule.author.clone());
        };
        let account_config = self.settings.get().account(account).into_owned();
        let (Err(_), Some(channel)) =
            (authorize_author(&account_config, schedule, Vec::new()), self.accounts.get_channel(account))
        else {
            return authorize_author(&account_config, schedule, Vec::new());
        };
        match channel.get_roles(user, &conversation.id).await {
            Err(error) if is_transient(&error) => Err(UserError::new(
                Code::DeliveryFailed,
                format!("The author's roles cannot be fetched: {error}."),
                "Try again.",
            )),
            roles => authorize_author(&account_config, schedule, roles.unwrap_or_default()),
        }
    }

    fn build_redacted_reply(&self, text: String) -> Reply {
        Reply::from_text(self.settings.get().redactor.redact(&text))
    }
}

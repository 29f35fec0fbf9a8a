//! Runs due schedules. Each occurrence is a request whose idempotency key contains its due time, so it runs exactly
//! once despite crashes and clock changes.

use std::sync::Arc;
use std::time::Duration;

use derive_new::new;
use futures_util::future::join_all;
use threadbound_core::chat::conversation::{Content, Destination};
use threadbound_core::command::Spawn;
use threadbound_core::delivery::OutboxEntry;
use threadbound_core::effects::Write;
use threadbound_core::error::{Code, UserError};
use threadbound_core::plan::schedule::{Occurrence, decide_occurrence};
use threadbound_core::plan::spawn::SpawnContext;
use threadbound_core::request::{Action, Origin, Principal, RequestContext};
use threadbound_core::schedule::{Schedule, ScheduleTarget};
use threadbound_core::session::check_prompt_allowed;
use threadbound_core::time::Timestamp;
use threadbound_core::usage::ledger::{SCHEDULED_NAME_SUFFIX, Spender};
use threadbound_core::view::render;
use threadbound_store::admin::backup;
use threadbound_store::tables::{requests, schedules, sessions};
use threadbound_store::{Store, StoreError, Tx};

use crate::common::accounts::Accounts;
use crate::common::clock::Clock;
use crate::common::notifier::Notifier;
use crate::common::retry::retry_forever;
use crate::outbox::committer::Committer;
use crate::requests::{Plan, RequestExecutor, SchedulePlanner, SessionQueries, SpawnPlanner, UsageReader};
use crate::session::NotCommitted;
use crate::settings::handle::SettingsHandle;

/// Polling is needed because a timer does not detect a clock change or a system suspend.
const POLL_INTERVAL: Duration = Duration::from_secs(20);

#[derive(new)]
pub(crate) struct Scheduler {
    store: Store,
    clock: Clock,
    settings: SettingsHandle,
    accounts: Accounts,
    committer: Arc<Committer>,
    queries: Arc<SessionQueries>,
    spawns: Arc<SpawnPlanner>,
    schedules: Arc<SchedulePlanner>,
    executor: Arc<RequestExecutor>,
    schedules_changed: Notifier,
    usage: Arc<UsageReader>,
}

impl Scheduler {
    pub(crate) async fn run(self: Arc<Self>) {
        let mut changes = self.schedules_changed.subscribe();
        while !self.settings.get_runtime_config().halted {
            let now = self.clock.now();
            let (due_schedules, next_due_at) =
                retry_forever(|| self.store.read(move |tx| schedules::list_due(tx, now))).await;
            // A schedule whose account this gateway does not serve stays due until a gateway that does runs it.
            let is_served_here = |schedule: &Schedule| {
                schedule
                    .destination
                    .as_ref()
                    .is_none_or(|(to, _)| self.accounts.get_channel(&to.conversation.account).is_some())
            };
            let results = join_all(
                due_schedules.into_iter().filter(is_served_here).map(|schedule| self.run_occurrence(schedule)),
            )
            .await;
            if !results.iter().any(Result::is_ok) {
                let delay = next_due_at
                    .map_or(POLL_INTERVAL, |next_due_at| next_due_at.since(self.clock.now()).min(POLL_INTERVAL));
                let _ = tokio::time::timeout(delay, changes.notified()).await;
            }
        }
    }

    async fn run_occurrence(&self, schedule: Schedule) -> Result<(), NotCommitted> {
        let now = self.clock.now();
        let due_at = schedule.next.unwrap_or(now);
        let key = schedule.build_occurrence_key(due_at);
        let stored_state =
            self.store.read(move |tx| Ok((requests::get_result(tx, &key)?, backup::get_restored_at(tx)?)));
        let rejection = match stored_state.await? {
            (Some(result), _) => result.err(),
            (None, restored_at) => match decide_occurrence(&schedule, due_at, restored_at) {
                Occurrence::Run => self.submit_occurrence(&schedule, due_at).await?,
                Occurrence::Skip => None,
                Occurrence::Reject(error) => Some(error),
            },
        };
        let (remaining, notice) = match rejection {
            Some(error) => {
                let (rejected_schedule, notice) = schedule.clone().handle_rejection(error, now);
                (Some(rejected_schedule), notice)
            }
            None => (schedule.clone().advance(now), None),
        };
        let mut message = None;
        if let Some(error) = notice {
            tracing::warn!(schedule = %schedule.id, %error, "a schedule did not run");
            message = self.find_notice_destination(&schedule).await?.map(|to| {
                let content = Content::text(to.format.rewrite_command_prefix(&render::format_error(&error)));
                Write::Outbox(OutboxEntry::new(
                    format!("{}/refused", schedule.build_occurrence_key(due_at)),
                    &to.conversation,
                    content,
                ))
            });
        }
        let advance = move |tx: &mut dyn Tx| schedules::advance(tx, &schedule, remaining.as_ref());
        Ok(self.committer.commit(Vec::from_iter(message), advance).await?)
    }

    /// The conversation that `schedule` was made in, or else the thread of its session.
    async fn find_notice_destination(&self, schedule: &Schedule) -> Result<Option<Destination>, StoreError> {
        let (None, ScheduleTarget::Session(key)) = (&schedule.destination, schedule.target.clone()) else {
            return Ok(schedule.destination.as_ref().map(|(to, _)| to.clone()));
        };
        let summary = self.store.read(move |tx| sessions::get_summary(tx, &key)).await?;
        Ok(summary.and_then(|summary| summary.thread).and_then(|conversation| {
            let format = self.accounts.get_channel(&conversation.account)?.capabilities().format;
            Some(Destination { conversation, format })
        }))
    }

    /// Returns the error if the request was rejected.
    async fn submit_occurrence(
        &self,
        schedule: &Schedule,
        due_at: Timestamp,
    ) -> Result<Option<UserError>, NotCommitted> {
        let requester = match self.schedules.authorize_author(schedule).await {
            Ok(requester) => Principal { name: format!("{}{SCHEDULED_NAME_SUFFIX}", requester.name), ..requester },
            Err(error) if error.code == Code::PolicyRejected => return Ok(Some(error)),
            Err(transient_error) => return Err(NotCommitted(transient_error)),
        };
        // A spawn from a conversation succeeds even if its prompt is refused.
        if let Err(error) = check_prompt_allowed(&self.settings.get().acp, &schedule.prompt) {
            return Ok(Some(error));
        }
        let now = self.clock.now();
        let origin = schedule.destination.clone().map(|(to, conversation)| Origin::synthetic(to, conversation, now));
        let (request, prompt) =
            (RequestContext::new(schedule.build_occurrence_key(due_at), requester, origin), schedule.prompt.clone());
        let plan = match &schedule.target {
            ScheduleTarget::Session(session) => self
                .queries
                .get_summary(session.clone())
                .await
                .map(|summary| Plan::SendAction(summary.key, Action::Prompt(prompt))),
            ScheduleTarget::NewThread { agent } => {
                let spawn = Spawn { agent: agent.clone(), prompt: Some(prompt), ..Spawn::default() };
                self.spawns.plan_spawn(&request, None, spawn, SpawnContext::default()).await
            }
        };
        // The session would refuse the prompt too, but a rejected occurrence is retried and opens no thread.
        if let Ok(plan) = &plan
            && let Some(error) = self.find_exhausted_budget(&request.requester, plan).await?
        {
            return Ok(Some(error));
        }
        Ok(self.executor.execute(&request, plan).await?.err())
    }

    async fn find_exhausted_budget(&self, requester: &Principal, plan: &Plan) -> Result<Option<UserError>, StoreError> {
        let target = match plan {
            Plan::Spawn(_, spawn) => Some((spawn.params.spec.agent.clone(), spawn.params.profile.project.clone())),
            Plan::SendAction(key, _) => {
                let key = key.clone();
                let summary = self.store.read(move |tx| sessions::get_summary(tx, &key)).await?;
                summary.map(|summary| (summary.agent, summary.profile.project))
            }
            _ => None,
        };
        let Some((agent, project)) = target else { return Ok(None) };
        let spender =
            Spender { user_id: requester.id(), project: project.unwrap_or_default(), agent: agent.to_string() };
        self.usage.find_exhausted_budget(&spender).await
    }
}

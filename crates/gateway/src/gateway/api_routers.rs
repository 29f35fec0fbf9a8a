//! Gives each group of API routes the handles that it uses.

use std::sync::Arc;

use axum::Router;

use super::assembly::Assembly;
use crate::api::routes::activity::ActivityRoutes;
use crate::api::routes::approvals::ApprovalRoutes;
use crate::api::routes::control::ControlRoutes;
use crate::api::routes::delegation::DelegationRoutes;
use crate::api::routes::files::FileRoutes;
use crate::api::routes::history::HistoryRoutes;
use crate::api::routes::hold::HoldRoutes;
use crate::api::routes::hosts::HostRoutes;
use crate::api::routes::logins::LoginRoutes;
use crate::api::routes::logout::LogoutRoutes;
use crate::api::routes::monitoring::MonitoringRoutes;
use crate::api::routes::nodes::NodeRoutes;
use crate::api::routes::options::OptionRoutes;
use crate::api::routes::parked::ParkedRoutes;
use crate::api::routes::pull_requests::PullRequestRoutes;
use crate::api::routes::reload::ReloadRoutes;
use crate::api::routes::schedules::ScheduleRoutes;
use crate::api::routes::search::SearchRoutes;
use crate::api::routes::session_actions::SessionActionRoutes;
use crate::api::routes::sessions::SessionRoutes;
use crate::api::routes::stream::StreamRoutes;
use crate::api::routes::tokens::TokenRoutes;
use crate::api::routes::tools::ToolRoutes;
use crate::api::routes::usage::UsageRoutes;
use crate::api::routes::users::UserRoutes;
use crate::api::routes::worktrees::WorktreeRoutes;
use crate::api::{CloseSignal, Idempotency, Routers, SharedReads};
use crate::attachments::storage::AttachmentStore;
use crate::attachments::uploads::Uploads;
use crate::requests::{HostPlanner, ToolPlanner, WorktreeInventory};
use crate::session::Shutdown;

pub(super) fn build_routers(
    assembly: &Assembly,
    shutdown: &Arc<Shutdown>,
    closing: &CloseSignal,
    reloads: &ReloadRoutes,
) -> Routers {
    let Assembly { store, clock, settings, accounts, metrics, fleet, panic_flag, process_tasks, revocations, .. } =
        assembly;
    let Assembly { blobs, outbox, subscribers, doctor, queries, diffs, spawns, schedules, planner, .. } = assembly;
    let Assembly { finder, usage, executor, eraser, fallback_stop, .. } = assembly;
    let attachments = AttachmentStore::new(&settings.get().data_directory);
    let uploads = Arc::new(Uploads::new(store.clone(), clock.clone(), blobs.clone(), attachments.clone()));
    let idempotency =
        Arc::new(Idempotency::new(store.clone(), clock.clone(), metrics.clone(), executor.clone(), uploads.clone()));
    let shared_reads = Arc::new(SharedReads::new(store.clone()));
    // Built once per listener, so that each has its own concurrency limits.
    let build_documented_routes = || {
        let routers = [
            ActivityRoutes::new(store.clone(), clock.clone(), queries.clone()).into_router(),
            ApprovalRoutes::new(store.clone(), queries.clone(), idempotency.clone()).into_router(),
            ControlRoutes::new(
                store.clone(),
                clock.clone(),
                settings.clone(),
                accounts.clone(),
                doctor.clone(),
                shutdown.clone(),
                process_tasks.clone(),
                closing.clone(),
            )
            .into_router(),
            FileRoutes::new(fleet.clone(), attachments.clone(), uploads.clone(), queries.clone()).into_router(),
            OptionRoutes::new(store.clone(), queries.clone()).into_router(),
            HistoryRoutes::new(queries.clone(), planner.clone(), idempotency.clone()).into_router(),
            DelegationRoutes::new(store.clone(), queries.clone(), idempotency.clone()).into_router(),
            HostRoutes::new(HostPlanner::new(store.clone()), idempotency.clone()).into_router(),
            MonitoringRoutes::new(store.clone(), clock.clone(), accounts.clone(), metrics.clone(), panic_flag.clone())
                .into_router(),
            NodeRoutes::new(store.clone(), fleet.clone(), idempotency.clone()).into_router(),
            ParkedRoutes::new(store.clone(), clock.clone(), accounts.clone(), outbox.clone(), idempotency.clone())
                .into_router(),
            reloads.clone().into_router(),
            HoldRoutes::new(queries.clone(), idempotency.clone()).into_router(),
            LoginRoutes::new(assembly.logins.clone()).into_router(),
            PullRequestRoutes::new(queries.clone(), idempotency.clone()).into_router(),
            ScheduleRoutes::new(accounts.clone(), queries.clone(), schedules.clone(), idempotency.clone())
                .into_router(),
            SearchRoutes::new(finder.clone()).into_router(),
            SessionActionRoutes::new(
                clock.clone(),
                settings.clone(),
                accounts.clone(),
                queries.clone(),
                spawns.clone(),
                planner.clone(),
                eraser.clone(),
                fallback_stop.clone(),
                idempotency.clone(),
            )
            .into_router(),
            SessionRoutes::new(store.clone(), accounts.clone(), queries.clone(), diffs.clone(), shared_reads.clone())
                .into_router(),
            StreamRoutes::new(
                clock.clone(),
                queries.clone(),
                subscribers.clone(),
                shared_reads.clone(),
                revocations.clone(),
                closing.clone(),
            )
            .into_router(),
            UsageRoutes::new(usage.clone()).into_router(),
            WorktreeRoutes::new(
                WorktreeInventory::new(store.clone(), settings.clone()),
                queries.clone(),
                idempotency.clone(),
            )
            .into_router(),
            UserRoutes::new(assembly.user_grants.clone(), idempotency.clone()).into_router(),
        ];
        routers.into_iter().fold(Router::new(), Router::merge)
    };
    let tokens =
        TokenRoutes::new(store.clone(), clock.clone(), fleet.clone(), revocations.clone(), idempotency.clone());
    let tool_planner = ToolPlanner::new(
        store.clone(),
        clock.clone(),
        settings.clone(),
        blobs.clone(),
        queries.clone(),
        spawns.clone(),
    );
    Routers {
        control: build_documented_routes().merge(tokens.into_router()),
        tcp: build_documented_routes()
            .merge(LogoutRoutes::new(store.clone(), fleet.clone(), revocations.clone()).into_router()),
        tools: ToolRoutes::new(settings.clone(), tool_planner, idempotency.clone()).into_router(),
    }
}

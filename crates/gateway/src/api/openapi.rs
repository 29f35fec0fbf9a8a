//! The OpenAPI document. It is derived from the handlers and types; fields common to all routes are added here.

use axum::Json;
use axum::http::Method;
use threadbound_core::view::RequestResult;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{self, Content, ObjectBuilder, Ref, Required, ResponseBuilder, Type};
use utoipa::{OpenApi, ToSchema};

// The module path becomes the OpenAPI tag, by which generated clients group their methods.
use super::access;
use super::wire::{ErrorBody, Scope};
use crate::api::routes::{
    activity, approvals, control, delegation, files, history, hold, hosts, logins, monitoring, nodes, options, parked,
    pull_requests, reload, schedules, search, session_actions as changes, sessions, stream, usage, users, worktrees,
};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "threadbound",
        description = "Starts coding agents, streams their events, and answers their approval requests."
    ),
    paths(
        sessions::list_sessions,
        sessions::get_session,
        sessions::list_events,
        sessions::get_diff,
        stream::stream_events,
        options::list_options,
        files::upload_file,
        files::download_file,
        changes::spawn,
        changes::prompt,
        changes::steer,
        changes::message,
        changes::cancel,
        changes::close,
        changes::sleep,
        changes::rename,
        changes::delete,
        hold::wait_for_reset,
        hold::retry_now,
        history::switch_agent,
        history::fork_session,
        history::rewind_session,
        pull_requests::send_command,
        delegation::get_review,
        delegation::start_review,
        delegation::apply_review,
        delegation::stop_review,
        delegation::get_race,
        delegation::start_race,
        delegation::keep_contender,
        delegation::stop_race,
        delegation::discard_race,
        worktrees::check,
        worktrees::reopen,
        worktrees::list_worktrees,
        worktrees::prune_worktrees,
        search::search_sessions,
        search::filter_sessions,
        activity::list_ended_turns,
        activity::count_turns,
        activity::list_turn_changes,
        usage::get_usage,
        usage::get_usage_series,
        approvals::list_approvals,
        approvals::answer_approval,
        hosts::list_hosts,
        hosts::revoke_host,
        users::list_users,
        users::allow_user,
        users::remove_user,
        parked::list_parked,
        parked::retry,
        parked::retry_all,
        parked::discard,
        schedules::list_schedules,
        schedules::add_schedule,
        schedules::change_schedule,
        nodes::list_nodes,
        nodes::drain,
        nodes::resume,
        nodes::forget,
        logins::start_login,
        logins::finish_login,
        control::get_info,
        control::run_doctor,
        control::run_live_check,
        control::stop,
        reload::reload,
        monitoring::get_status,
        monitoring::metrics,
        monitoring::healthz,
    ),
    components(schemas(ErrorBody, RequestResult))
)]
struct ApiDoc;

pub(super) async fn get_document() -> Json<openapi::OpenApi> {
    let mut document = ApiDoc::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    for (path, item) in &mut document.paths.paths {
        if let Some(operation) = &mut item.get {
            add_common_fields(operation, &Method::GET, path);
        }
        if let Some(operation) = &mut item.post {
            add_common_fields(operation, &Method::POST, path);
        }
    }
    Json(document)
}

fn add_common_fields(operation: &mut Operation, method: &Method, path: &str) {
    let scope = access::get_required_scope(method, path).map(Scope::as_str);
    operation.security = Some(vec![SecurityRequirement::new("token", scope)]);

    let string_schema = || ObjectBuilder::new().schema_type(Type::String).min_length(Some(1));
    let parameters = operation.parameters.get_or_insert_default();
    for parameter in parameters.iter_mut().filter(|parameter| parameter.description.is_none()) {
        parameter.description = match &*parameter.name {
            "after" => Some("The `next` value of the previous page.".into()),
            "limit" => Some(
                "The maximum number of entries: 200 by default, and at most 1,000. A page also ends at 1 MiB.".into(),
            ),
            _ => None,
        };
    }
    if path.contains("{session}") {
        let session = ParameterBuilder::new().name("session").parameter_in(ParameterIn::Path).required(Required::True);
        let description = "A session's key, key prefix or label.";
        parameters.push(session.description(Some(description)).schema(Some(string_schema())).build());
    }

    let responses = &mut operation.responses.responses;
    // A mutation that declares no response returns a `RequestResult`.
    if responses.is_empty() {
        let key = ParameterBuilder::new().name("Idempotency-Key").parameter_in(ParameterIn::Header);
        let description = "A repeated request has no effect, and gets the first response. A key that is reused with \
            different parameters is rejected.";
        let key = key.required(Required::False).description(Some(description));
        parameters.push(key.schema(Some(string_schema().max_length(Some(255)))).build());
        responses.insert("200".into(), build_response::<RequestResult>("Committed").into());
    }
    responses.insert("4XX".into(), build_response::<ErrorBody>("The request was rejected").into());
    responses
        .entry("503".into())
        .or_insert(build_response::<ErrorBody>("The store or a backend is unavailable").into());
}

fn build_response<Body: ToSchema>(description: &str) -> ResponseBuilder {
    let content = Content::new(Some(Ref::from_schema_name(Body::name())));
    ResponseBuilder::new().description(description).content("application/json", content)
}

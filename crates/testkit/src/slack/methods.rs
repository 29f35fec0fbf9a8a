//! Checks a call's token, applies faults and rate limits, dispatches it to its method, and logs it.

use std::time::Duration;

use serde_json::{Value, json};

use super::call::{Call, array_items, str_or_empty};
use super::fixture_ids::{APP_TOKEN, BOT, BOT_TOKEN, GROUP, OWNER, STRANGER, TEAM};
use super::limits;
use super::state::{ApiResult, FaultKind, SimState};

/// Errors that a correct client never receives.
const VIOLATION_ERRORS: [&str; 9] = [
    "cant_update_message",
    "file_not_found",
    "invalid_arguments",
    "invalid_blocks",
    "invalid_cursor",
    "invalid_metadata_format",
    "msg_too_long",
    "no_text",
    "unknown_method",
];

pub(super) enum ApiResponse {
    Json(Value),
    RateLimited(Duration),
    Html(u16),
    DropConnection,
}

impl SimState {
    pub(super) fn handle_call(&mut self, token: &str, mut call: Call) -> ApiResponse {
        let response = self.build_response(token, &call);
        call.error = match &response {
            ApiResponse::Json(body) => body["error"].as_str().map(str::to_owned),
            ApiResponse::RateLimited(_) => Some("ratelimited".into()),
            ApiResponse::Html(status) => Some(format!("HTTP {status}")),
            ApiResponse::DropConnection => Some("cut".into()),
        };
        if let Some(violation) = call.error.as_deref().filter(|error| VIOLATION_ERRORS.contains(error)) {
            self.violations.push(format!("{}: {violation}", call.method));
        }
        self.calls.push(call);
        response
    }

    fn build_response(&mut self, token: &str, call: &Call) -> ApiResponse {
        let error_response = |error: &str| {
            let mut body = json!({ "ok": false, "error": error });
            if matches!(error, "invalid_blocks" | "block_mismatch") {
                body["response_metadata"] = json!({ "messages": ["[ERROR] invalid block [json-pointer:/blocks/0]"] });
            }
            ApiResponse::Json(body)
        };
        let Some(scopes) = limits::required_scopes(call) else { return error_response("unknown_method") };
        match (token, call.method == "apps.connections.open") {
            _ if self.is_down => return ApiResponse::Html(503),
            (APP_TOKEN, true) | (BOT_TOKEN, false) => {}
            (APP_TOKEN | BOT_TOKEN, _) => return error_response("not_allowed_token_type"),
            _ => return error_response("invalid_auth"),
        }
        if let Some(missing_scope) = scopes.iter().find(|scope| !self.scopes.contains(*scope)) {
            return ApiResponse::Json(json!({ "ok": false, "error": "missing_scope", "needed": missing_scope }));
        }
        if let Some(retry_after) = self.rate_limits.remaining_injected_delay(call) {
            self.violations.push(format!("{} came {retry_after:?} too early", call.method));
            return ApiResponse::RateLimited(retry_after);
        }
        if let Some(retry_after) = self.rate_limits.try_acquire(call) {
            return ApiResponse::RateLimited(retry_after);
        }
        let fault =
            self.faults.iter().position(|(method, _)| *method == call.method).map(|index| self.faults.remove(index).1);
        match fault {
            Some(FaultKind::Reject(error)) => error_response(error),
            Some(FaultKind::RateLimit(retry_after)) => {
                self.rate_limits.inject_delay(call, retry_after);
                ApiResponse::RateLimited(retry_after)
            }
            Some(FaultKind::HtmlRateLimit) => {
                self.rate_limits.inject_delay(call, Duration::from_secs(60));
                ApiResponse::Html(429)
            }
            _ => match (self.execute_method(call), fault) {
                (_, Some(FaultKind::DropResponse)) => ApiResponse::DropConnection,
                (_, Some(_)) => error_response("internal_error"),
                (Err(error), None) => error_response(error),
                (Ok(mut body), None) => {
                    body["ok"] = true.into();
                    ApiResponse::Json(body)
                }
            },
        }
    }

    fn execute_method(&mut self, Call { method, arguments, .. }: &Call) -> ApiResult {
        match method.as_str() {
            _ if self.rejects_tables && array_items(&arguments["blocks"]).any(|block| block["type"] == "table") => {
                Err("invalid_attachments")
            }
            "agents.sessions.rename" | "agents.sessions.setStatus" | "assistant.threads.setStatus" => {
                self.call_agent_method(method, arguments)
            }
            "apps.connections.open" => {
                let ticket = self.sockets.issue_ticket();
                Ok(json!({ "url": format!("{}/link?ticket={ticket}", self.base_url.replace("http", "ws")) }))
            }
            "auth.test" => {
                Ok(json!({ "user_id": BOT, "user": "threadbound", "bot_id": "B0BOT", "team": "Acme", "team_id": TEAM }))
            }
            "chat.postMessage" => self.post_message(arguments),
            "chat.postEphemeral" if arguments["user"].is_null() => Err("invalid_arguments"),
            "chat.postEphemeral" => self.post_ephemeral(self.resolve_channel(arguments)?, arguments),
            "chat.update" => self.update_message(arguments),
            "chat.delete" => self.delete_message(arguments),
            "conversations.history" => self.list_history(arguments),
            "conversations.replies" => self.list_thread(arguments),
            "conversations.info" => match self.resolve_channel(arguments) {
                Ok(id) if id.starts_with('D') => Ok(json!({ "channel": { "id": id, "is_im": true } })),
                Err("channel_not_found") => Err("channel_not_found"),
                joined => Ok(json!({ "channel": { "id": arguments["channel"], "is_member": joined.is_ok() } })),
            },
            "files.info" if self.files.contains_key(str_or_empty(&arguments["file"])) => {
                Ok(json!({ "file": self.file_json(str_or_empty(&arguments["file"])) }))
            }
            "files.delete" => {
                self.files.get_mut(str_or_empty(&arguments["file"])).ok_or("file_not_found")?.shared_in = None;
                Ok(json!({}))
            }
            "files.info" => Err("file_not_found"),
            "files.getUploadURLExternal" => self.begin_upload(arguments),
            "files.completeUploadExternal" => self.complete_upload(arguments),
            "reactions.add" => self.set_reaction(arguments, true),
            "reactions.remove" => self.set_reaction(arguments, false),
            "usergroups.users.list" if arguments["usergroup"] == GROUP => Ok(json!({ "users": [STRANGER] })),
            "usergroups.users.list" => Err("no_such_subteam"),
            "users.conversations" => self.list_memberships(arguments),
            "users.info" => {
                let users = [(OWNER, "owner"), (STRANGER, "stranger")];
                let (id, name) = users.into_iter().find(|(id, _)| arguments["user"] == *id).ok_or("user_not_found")?;
                Ok(json!({ "user": { "id": id, "name": name, "real_name": name, "profile": { "display_name": "" } } }))
            }
            _ => Err("unknown_method"),
        }
    }

    pub(super) fn resolve_channel<'a>(&self, arguments: &'a Value) -> Result<&'a str, &'static str> {
        match str_or_empty(&arguments["channel"]) {
            channel if self.joined.contains(channel) => Ok(channel),
            channel if channel.starts_with('C') => Err("not_in_channel"),
            _ => Err("channel_not_found"),
        }
    }
}

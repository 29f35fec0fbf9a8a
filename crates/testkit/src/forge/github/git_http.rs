//! Serves fetches and pushes with `git http-backend`.

use std::io::{Seek, Write};

use axum::body::Body;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use threadbound_gateway::core::forge::Permission;

use super::state::{RepositoryState, parse_token};
use crate::forge::checkout::build_git_command;

/// `path` is the part after `OWNER/NAME.git`.
pub(super) fn serve_git(state: &mut RepositoryState, head: &Parts, path: &str, body: &[u8]) -> Response {
    let get_header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let query = head.uri.query().unwrap_or_default();
    let is_push = path.ends_with("git-receive-pack") || query.ends_with("git-receive-pack");
    let login = parse_login(get_header("authorization"));
    let permission = state.get_permission(login.as_deref().unwrap_or_default());
    if permission < if is_push { Permission::Write } else { Permission::Read } {
        return match login {
            Some(login) => (StatusCode::FORBIDDEN, format!("Permission to {} denied to {login}.\n", state.repository))
                .into_response(),
            None => (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"GitHub\"")]).into_response(),
        };
    }
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(body).and_then(|()| input.rewind()).unwrap();
    let variables = [
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("PATH_INFO", path),
        ("QUERY_STRING", query),
        ("REQUEST_METHOD", head.method.as_str()),
        ("REMOTE_USER", "user"),
        ("CONTENT_TYPE", get_header("content-type")),
        ("HTTP_CONTENT_ENCODING", get_header("content-encoding")),
        ("GIT_PROTOCOL", get_header("git-protocol")),
    ];
    let mut command = build_git_command(&state.directory);
    command.arg("http-backend").envs(variables).env("GIT_PROJECT_ROOT", &state.directory).stdin(input);
    let output = command.output().expect("git starts").stdout;
    if is_push {
        state.refresh_pull_requests();
    }
    parse_cgi_response(&output)
}

fn parse_login(authorization: &str) -> Option<String> {
    let credentials = String::from_utf8(BASE64_STANDARD.decode(authorization.split_once(' ')?.1).ok()?).ok()?;
    parse_token(credentials.split_once(':')?.1).map(str::to_owned)
}

fn parse_cgi_response(output: &[u8]) -> Response {
    let head_length = output.windows(4).position(|window| window == b"\r\n\r\n").expect("the output has headers");
    let mut response = Response::builder();
    for line in String::from_utf8_lossy(&output[..head_length]).lines() {
        response = match line.split_once(": ").expect("a header has a value") {
            ("Status", status) => response.status(&status[..3]),
            (name, value) => response.header(name, value),
        };
    }
    response.body(Body::from(output[head_length + 4..].to_vec())).unwrap()
}

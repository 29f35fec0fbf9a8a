//! An ACP connection that opens no session: it only initializes, authenticates and reads the login's status.

use std::collections::VecDeque;

use agent_client_protocol_schema::v1::{AGENT_METHOD_NAMES, CLIENT_METHOD_NAMES, Error};
use serde::Deserialize;
use serde_json::{Value, json};

use super::process::{LoginProcess, describe_exit};
use crate::acp::incoming::{AUTH_STATUS_METHOD, AuthMethod, AuthStatus, InitializeResult, decode_result};
use crate::acp::outgoing::{self, Request};
use crate::acp::{self, Checkpoint, Frame, LineBuffer, MAX_LINE_BYTES, RpcError, Segment};

/// The parameters of an `elicitation/create` in URL mode.
#[derive(Deserialize)]
pub(super) struct UrlRequest {
    pub(super) url: String,
    #[serde(default)]
    pub(super) message: String,
}

pub(super) struct AuthConnection {
    process: LoginProcess,
    buffer: LineBuffer,
    lines: VecDeque<Segment>,
    last_id: u64,
    has_status: bool,
    pub(super) methods: Vec<AuthMethod>,
}

impl AuthConnection {
    /// An error is the agent's own message.
    pub(super) async fn initialize(process: LoginProcess) -> Result<Self, String> {
        let (buffer, lines) = (LineBuffer::new(Checkpoint::default()), VecDeque::new());
        let mut connection = Self { process, buffer, lines, last_id: 0, has_status: false, methods: Vec::new() };
        let params = json!({
            "protocolVersion": 1,
            "clientCapabilities": { "auth": { "terminal": true }, "elicitation": { "url": {} } },
            "clientInfo": { "name": "threadbound", "version": env!("CARGO_PKG_VERSION") },
        });
        let result = connection.call(AGENT_METHOD_NAMES.initialize, &params, &mut |_| false).await?;
        connection.has_status = AuthStatus::is_offered(&result);
        connection.methods = decode_result::<InitializeResult>(result).auth_methods;
        Ok(connection)
    }

    /// `show_url` returns whether a user will see the URL.
    pub(super) async fn authenticate(
        &mut self,
        method_id: &str,
        show_url: &mut (dyn FnMut(UrlRequest) -> bool + Send),
    ) -> Result<(), String> {
        self.call(AGENT_METHOD_NAMES.authenticate, &json!({ "methodId": method_id }), show_url).await.map(drop)
    }

    /// Whether the agent is logged in, or `None` if it cannot tell.
    pub(super) async fn read_status(&mut self) -> Option<bool> {
        self.has_status.then_some(())?;
        let result = self.call(AUTH_STATUS_METHOD, &json!({}), &mut |_| false).await.ok()?;
        decode_result::<AuthStatus>(result).is_logged_in()
    }

    async fn call(
        &mut self,
        method: &'static str,
        params: &Value,
        show_url: &mut (dyn FnMut(UrlRequest) -> bool + Send),
    ) -> Result<Value, String> {
        self.last_id += 1;
        self.process.write_input(Request::new(method, params).encode(self.last_id));
        loop {
            let line = self.read_line().await?;
            let Ok(frame) = serde_json::from_str::<Frame>(&line) else { continue };
            match (frame.method.as_deref(), frame.id) {
                (None, Some(id)) if id == self.last_id => {
                    return match frame.error {
                        Some(error) => Err(acp::parse_raw::<RpcError>(Some(error)).unwrap_or_default().to_string()),
                        None => Ok(acp::parse_raw(frame.result).unwrap_or_default()),
                    };
                }
                (Some(method), Some(id)) if method == CLIENT_METHOD_NAMES.elicitation_create => {
                    let is_shown = acp::parse_raw(frame.params).is_some_and(&mut *show_url);
                    let response = json!({ "action": if is_shown { "accept" } else { "decline" } });
                    self.process.write_input(outgoing::encode_result(&id, &response));
                }
                (Some(_), Some(id)) => {
                    self.process.write_input(outgoing::encode_error(&id, &Error::method_not_found()))
                }
                _ => {}
            }
        }
    }

    async fn read_line(&mut self) -> Result<String, String> {
        loop {
            if let Some(line) = self.lines.pop_front() {
                return Ok(String::from_utf8_lossy(&line.bytes).into_owned());
            }
            let bytes = self.process.read_output().await.map_err(|exit| describe_exit(&exit))?;
            self.lines.extend(self.buffer.push(&bytes, MAX_LINE_BYTES));
        }
    }
}

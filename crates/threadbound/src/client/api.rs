//! The gateway's API over its Unix socket. Once a gateway has responded, a request survives its restart: it is retried
//! with the same idempotency key until a gateway responds again.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::{Method, Request, RequestBuilder, Response, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use threadbound_gateway::api::wire::{AnswerBody, ErrorBody, EventPage, GatewayInfo, Healthz, NewSession, SessionPage};
use threadbound_gateway::channels::net;
use threadbound_gateway::control_socket;
use threadbound_gateway::core::command::ApprovalDecision;
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::core::id::{ApprovalId, Seq, SessionKey};
use threadbound_gateway::core::text::format_inline_code;
use threadbound_gateway::core::time::backoff;
use threadbound_gateway::core::view::{Diagnostic, RequestResult, SessionSummary};
use threadbound_gateway::runtime::os::socket::SocketPath;
use threadbound_gateway::runtime::sandbox::find_tools_relay;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

/// How long a request is retried while the gateway is unavailable.
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
/// Close and stop requests get a response only after the agents have exited.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(120);
pub(super) const MIN_RETRY_DELAY: Duration = Duration::from_millis(10);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct Client(Arc<Shared>);

struct Shared {
    socket: PathBuf,
    /// An agent's credential, which the tools socket requires.
    credential: Option<String>,
    /// While `false`, a missing gateway is reported immediately.
    expects_gateway: AtomicBool,
    gateway_lost: Notify,
}

pub(super) enum ClientError {
    /// Nothing listens on the socket.
    NotListening,
    /// The request may or may not have been executed.
    NoResponse,
    Rejected(UserError),
}

pub(crate) enum ProbeResult {
    Running { pid: u32 },
    NotListening,
    NoResponse,
}

/// The body of a request that needs none.
#[derive(Serialize)]
pub(crate) struct EmptyBody {}

/// Sent as `Idempotency-Key`.
pub(crate) struct IdempotencyKey(pub String);

impl IdempotencyKey {
    pub(crate) fn generate() -> Self {
        Self(format!("cli-{:x}-{:032x}", std::process::id(), fastrand::u128(..)))
    }
}

impl Client {
    pub(crate) fn new(store_path: &Path) -> Self {
        let socket = control_socket(store_path);
        Self(Arc::new(Shared { socket, credential: None, expects_gateway: false.into(), gateway_lost: Notify::new() }))
    }

    /// A gateway started the agent, so a missing gateway is assumed to be restarting.
    pub(crate) fn for_tools(socket: PathBuf, credential: String) -> Self {
        let credential = Some(credential);
        Self(Arc::new(Shared { socket, credential, expects_gateway: true.into(), gateway_lost: Notify::new() }))
    }

    pub(crate) async fn call_tool(&self, tool: &str, body: &impl Serialize) -> Result<RequestResult, UserError> {
        self.post(&["tools", tool], body, IdempotencyKey::generate()).await
    }

    pub(crate) async fn spawn_session(
        &self,
        request: &NewSession,
        key: IdempotencyKey,
    ) -> Result<(SessionKey, RequestResult), UserError> {
        let request_result: RequestResult = self.post(&["sessions"], request, key).await?;
        Ok((
            request_result.session.clone().ok_or_else(|| invalid_response_error("the response has no session key"))?,
            request_result,
        ))
    }

    /// `action` is the last part of the path, such as `prompt` or `close`.
    pub(crate) async fn post_session_action(
        &self,
        session: &str,
        action: &str,
        body: &impl Serialize,
        key: IdempotencyKey,
    ) -> Result<RequestResult, UserError> {
        self.post(&["sessions", session, action], body, key).await
    }

    pub(crate) async fn resolve_approval(
        &self,
        approval: &ApprovalId,
        decision: ApprovalDecision,
    ) -> Result<RequestResult, UserError> {
        self.post(&["approvals", approval.as_str()], &AnswerBody { decision }, IdempotencyKey::generate()).await
    }

    pub(crate) async fn get_summary(&self, session: &str) -> Result<SessionSummary, UserError> {
        self.get(build_url(&["sessions", session], &[])).await
    }

    pub(crate) async fn list_sessions(&self, all: bool, after: Option<SessionKey>) -> Result<SessionPage, UserError> {
        let mut query = vec![("all", all.to_string())];
        query.extend(after.map(|key| ("after", key.to_string())));
        self.get(build_url(&["sessions"], &query)).await
    }

    /// Reads every page.
    pub(crate) async fn list_all_sessions(&self, includes_closed: bool) -> Result<Vec<SessionSummary>, UserError> {
        let mut page = self.list_sessions(includes_closed, None).await?;
        let mut sessions = page.sessions;
        while page.next.is_some() {
            page = self.list_sessions(includes_closed, page.next).await?;
            sessions.append(&mut page.sessions);
        }
        Ok(sessions)
    }

    /// An unhealthy gateway responds with status 503, and with the same body.
    pub(crate) async fn get_health(&self) -> Result<Healthz, UserError> {
        let url = Url::parse("http://localhost/healthz").expect("it is a URL");
        self.retry(|| async {
            let response = self.send_unchecked(Request::new(Method::GET, url.clone())).await?;
            let body = response.bytes().await.map_err(|_| ClientError::NoResponse)?;
            decode_json(&body).map_err(ClientError::Rejected)
        })
        .await
    }

    pub(crate) async fn list_events(&self, session: &SessionKey, after: Seq) -> Result<EventPage, UserError> {
        self.get(build_url(&["sessions", session.as_str(), "events"], &[("after", after.0.to_string())])).await
    }

    /// Sends one request, and waits at most `response_timeout` for the response.
    pub(crate) async fn probe_gateway(&self, response_timeout: Duration) -> Result<ProbeResult, UserError> {
        match timeout(response_timeout, self.fetch_json(Request::new(Method::GET, build_url(&["gateway"], &[])))).await
        {
            Ok(Ok(GatewayInfo { pid, .. })) => Ok(ProbeResult::Running { pid }),
            Ok(Err(ClientError::NotListening)) => Ok(ProbeResult::NotListening),
            Ok(Err(ClientError::Rejected(error))) => Err(error),
            Ok(Err(ClientError::NoResponse)) | Err(_) => Ok(ProbeResult::NoResponse),
        }
    }

    /// Returns `true` if the gateway confirmed that its agents have exited. The request is sent once, since a retry
    /// could stop the gateway's successor, and without an idempotency key, which would need the store.
    pub(crate) async fn request_stop(&self) -> Result<bool, UserError> {
        match self.send_once(Request::new(Method::POST, build_url(&["gateway", "stop"], &[]))).await {
            Err(ClientError::Rejected(error)) => Err(error),
            result => Ok(result.is_ok()),
        }
    }

    /// Returns the running gateway's diagnostics, or `None` if no gateway is running.
    pub(crate) async fn run_doctor(&self) -> Result<Option<Vec<Diagnostic>>, UserError> {
        self.fetch_diagnostics(Request::new(Method::POST, build_url(&["gateway", "doctor"], &[]))).await
    }

    /// As [`Self::run_doctor`], for `doctor --live`.
    pub(crate) async fn run_live_check(&self, conversation: &str) -> Result<Option<Vec<Diagnostic>>, UserError> {
        let body = serde_json::json!({ "conversation": conversation });
        self.fetch_diagnostics(build_post_request(&["gateway", "doctor", "live"], &body, IdempotencyKey::generate())?)
            .await
    }

    async fn fetch_diagnostics(&self, request: Request) -> Result<Option<Vec<Diagnostic>>, UserError> {
        match self.fetch_json(request).await {
            Ok(diagnostics) => Ok(Some(diagnostics)),
            Err(ClientError::NotListening) => Ok(None),
            Err(ClientError::NoResponse) => Err(self.unavailable_error("The gateway did not respond")),
            Err(ClientError::Rejected(error)) => Err(error),
        }
    }

    pub(crate) async fn is_gateway_listening(&self) -> bool {
        !matches!(
            self.send_once(Request::new(Method::GET, build_url(&["gateway"], &[]))).await,
            Err(ClientError::NotListening)
        )
    }

    /// Resolves when a request has found the gateway unavailable.
    pub(crate) async fn wait_for_gateway_loss(&self) {
        self.0.gateway_lost.notified().await;
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T, UserError> {
        self.retry(|| self.fetch_json(Request::new(Method::GET, url.clone()))).await
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
        key: IdempotencyKey,
    ) -> Result<T, UserError> {
        let request = build_post_request(path, body, key)?;
        self.retry(|| self.fetch_json(request.try_clone().expect("a body in memory can be cloned"))).await
    }

    pub(super) async fn retry<T, F: Future<Output = Result<T, ClientError>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, UserError> {
        let mut first_failure = None;
        let mut failure_count = 0;
        loop {
            let last_error = match attempt().await {
                Ok(value) => return Ok(value),
                Err(ClientError::Rejected(error)) if error.code != Code::GatewayUnavailable => return Err(error),
                Err(ClientError::NotListening) if !self.0.expects_gateway.load(Ordering::Relaxed) => {
                    return Err(self.unavailable_error("No gateway is running"));
                }
                Err(ClientError::Rejected(error)) => Some(error),
                Err(ClientError::NotListening | ClientError::NoResponse) => None,
            };
            if first_failure.get_or_insert_with(Instant::now).elapsed() > RETRY_TIMEOUT {
                return Err(last_error.unwrap_or_else(|| {
                    self.unavailable_error("The connection was lost, and no gateway is listening")
                }));
            }
            self.0.gateway_lost.notify_one();
            failure_count += 1;
            sleep(backoff(failure_count, MIN_RETRY_DELAY, MAX_RETRY_DELAY)).await;
        }
    }

    async fn fetch_json<T: DeserializeOwned>(&self, mut request: Request) -> Result<T, ClientError> {
        *request.timeout_mut() = Some(RESPONSE_TIMEOUT);
        let body = self.send_once(request).await?.bytes().await.map_err(|_| ClientError::NoResponse)?;
        decode_json(&body).map_err(ClientError::Rejected)
    }

    pub(super) async fn send_once(&self, request: Request) -> Result<Response, ClientError> {
        let response = self.send_unchecked(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let body = response.bytes().await.map_err(|_| ClientError::NoResponse)?;
        Err(ClientError::Rejected(
            decode_json(&body).map_or_else(|error| error, |error_body: ErrorBody| error_body.error),
        ))
    }

    /// Returns the response whatever its status.
    async fn send_unchecked(&self, request: Request) -> Result<Response, ClientError> {
        let socket = SocketPath::new(&self.0.socket).map_err(|_| ClientError::NotListening)?;
        net::install_tls_provider();
        // With no roots to load, a client costs microseconds.
        let http = reqwest::Client::builder().tls_certs_only([]).no_proxy();
        let http = match self.0.credential.as_ref().and_then(|_| find_tools_relay()) {
            Some(address) => http.resolve("localhost", address).build(),
            None => http.unix_socket(socket.as_ref()).build(),
        };
        let http = http.map_err(|error| ClientError::Rejected(invalid_response_error(&error.to_string())))?;
        let request = self
            .0
            .credential
            .iter()
            .fold(RequestBuilder::from_parts(http, request), |builder, credential| builder.bearer_auth(credential));
        let send_result = timeout(RESPONSE_TIMEOUT, request.send()).await;
        if matches!(&send_result, Ok(Err(error)) if error.is_connect()) {
            return Err(ClientError::NotListening);
        }
        self.0.expects_gateway.store(true, Ordering::Relaxed);
        let Ok(Ok(response)) = send_result else { return Err(ClientError::NoResponse) };
        Ok(response)
    }

    fn unavailable_error(&self, description: &str) -> UserError {
        let cause = format!("{description} at {}.", format_inline_code(&self.0.socket.to_string_lossy()));
        UserError::new(Code::GatewayUnavailable, cause, "Start one with `threadbound serve`, using the same config.")
    }
}

pub(crate) fn build_url(path: &[&str], query: &[(&str, String)]) -> Url {
    let mut url = Url::parse("http://localhost/v1").expect("the base is a URL");
    url.path_segments_mut().expect("the base has a path").extend(path);
    for (name, value) in query {
        url.query_pairs_mut().append_pair(name, value);
    }
    url
}

fn build_post_request(
    path: &[&str],
    body: &impl Serialize,
    IdempotencyKey(key): IdempotencyKey,
) -> Result<Request, UserError> {
    let header = key.parse().ok().filter(|_| key.is_ascii() && !key.trim().is_empty()).ok_or_else(|| {
        UserError::new(Code::InvalidCommand, "The idempotency key is not plain ASCII text.", "Use letters and digits.")
    })?;
    let mut request = Request::new(Method::POST, build_url(path, &[]));
    request.headers_mut().insert("idempotency-key", header);
    request.headers_mut().insert("content-type", reqwest::header::HeaderValue::from_static("application/json"));
    *request.body_mut() = Some(serde_json::json!(body).to_string().into());
    Ok(request)
}

pub(super) fn decode_json<T: DeserializeOwned>(body: &[u8]) -> Result<T, UserError> {
    serde_json::from_slice(body).map_err(|error| invalid_response_error(&error.to_string()))
}

pub(super) fn invalid_response_error(detail: &str) -> UserError {
    let fix = "If threadbound was upgraded, restart the gateway. Running turns survive a restart.";
    UserError::new(Code::BackendUnavailable, "The gateway's response is invalid.", fix).with_detail(detail)
}

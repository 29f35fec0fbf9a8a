//! A real Gitea on a loopback port, controlled through its API.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Child, Command};

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;
use threadbound_gateway::channels::net;
use threadbound_gateway::core::config::ForgeKind;
use threadbound_gateway::core::forge::{CheckState, Repository, ReviewVerdict};

use super::controls::{BOT, OWNER, READER, Review, STRANGER, TestForge, WRITER, format_status_state};
use crate::wait::{poll_until, wait_until};

/// Startup takes seconds of CPU time, so on a loaded machine it can exceed one `WAIT_TIMEOUT`.
const STARTUP_TIMEOUT_COUNT: usize = 4;
const PASSWORD: &str = "test-password";
/// The scopes that the documentation asks for.
const BOT_SCOPES: [&str; 4] = ["write:repository", "read:issue", "read:organization", "read:user"];

pub struct Gitea {
    base_url: String,
    client: Client,
    tokens: BTreeMap<&'static str, String>,
    server: Child,
    _directory: TempDir,
}

impl Gitea {
    /// `program` is the `gitea` binary.
    pub fn start(program: &Path) -> Self {
        let directory = tempfile::Builder::new().prefix("gitea-").tempdir().unwrap();
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|socket| socket.local_addr()).unwrap().port();
        fs::write(directory.path().join("app.ini"), format_config(directory.path(), port)).unwrap();
        let build_command = |arguments: &str| {
            // Gitea does not run as root. `unshare` replaces itself with the program.
            let mut command = Command::new("unshare");
            command.args(["--map-user=nobody", "--map-group=65534"]).arg(program);
            command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", directory.path());
            command.arg("--config").arg(directory.path().join("app.ini")).args(arguments.split(' '));
            command
        };
        let create_owner = format!(
            "admin user create --admin --username {OWNER} --password {PASSWORD} --email {OWNER}@example.org \
             --must-change-password=false"
        );
        for arguments in ["migrate", &create_owner] {
            let output = build_command(arguments).output().expect("unshare starts");
            assert!(output.status.success(), "gitea {arguments}: {output:?}");
        }
        let log_path = directory.path().join("gitea.log");
        let log = File::create(&log_path).unwrap();
        let server = build_command("web").stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        net::install_tls_provider();
        let (base_url, client) = (format!("http://127.0.0.1:{port}"), Client::builder().no_proxy().build().unwrap());
        let mut gitea = Self { base_url, client, tokens: BTreeMap::new(), server, _directory: directory };
        let is_listening = || gitea.client.get(format!("{}/api/v1/version", gitea.base_url)).send().is_ok();
        let has_started = (0..STARTUP_TIMEOUT_COUNT).any(|_| poll_until(is_listening).is_some());
        assert!(has_started, "Gitea did not start: {}", fs::read_to_string(log_path).unwrap());
        for login in [OWNER, BOT, WRITER, READER, STRANGER] {
            let token = gitea.create_user(login);
            gitea.tokens.insert(login, token);
        }
        gitea
    }

    /// Calls the API as `login`. `request` is the method and the path, such as `GET /user`.
    #[track_caller]
    pub fn call(&self, login: &str, request: &str, body: Value) -> Value {
        let (method, path) = request.split_once(' ').unwrap();
        let url = format!("{}/api/v1{path}", self.base_url);
        let builder = self.client.request(method.parse::<Method>().unwrap(), url);
        let builder = match self.tokens.get(login) {
            Some(token) => builder.bearer_auth(token),
            None => builder.basic_auth(login, Some(PASSWORD)),
        };
        send_json(builder, &body)
    }

    /// Returns a token of the user.
    fn create_user(&self, login: &str) -> String {
        if login != OWNER {
            let email = format!("{login}@example.org");
            let user =
                json!({ "username": login, "email": email, "password": PASSWORD, "must_change_password": false });
            self.call(OWNER, "POST /admin/users", user);
        }
        let scopes = if login == BOT { json!(BOT_SCOPES) } else { json!(["all"]) };
        let token =
            self.call(login, &format!("POST /users/{login}/tokens"), json!({ "name": "test", "scopes": scopes }));
        token["sha1"].as_str().unwrap().to_owned()
    }

    /// Calls the service that an Actions runner uses. `runner` is null before the registration.
    fn call_runner_service(&self, runner: &Value, method: &str, body: Value) -> Value {
        let url = format!("{}/api/actions/runner.v1.RunnerService/{method}", self.base_url);
        let [uuid, token] = ["uuid", "token"].map(|field| runner[field].as_str().unwrap_or_default());
        send_json(self.client.post(url).header("x-runner-uuid", uuid).header("x-runner-token", token), &body)
    }
}

impl Drop for Gitea {
    fn drop(&mut self) {
        self.server.kill().and_then(|()| self.server.wait()).ok();
    }
}

impl TestForge for Gitea {
    fn kind(&self) -> ForgeKind {
        ForgeKind::Gitea
    }

    fn base_url(&self) -> &str {
        &self.base_url
    }

    fn get_token(&self, login: &str) -> String {
        self.tokens[login].clone()
    }

    fn create_repository(&self, name: &str, is_public: bool) -> Repository {
        self.call(OWNER, "POST /user/repos", json!({ "name": name, "private": !is_public, "default_branch": "main" }));
        for (login, permission) in [(BOT, "write"), (WRITER, "write"), (READER, "read")] {
            let request = format!("PUT /repos/{OWNER}/{name}/collaborators/{login}");
            self.call(OWNER, &request, json!({ "permission": permission }));
        }
        Repository { owner: OWNER.to_owned(), name: name.to_owned() }
    }

    fn rename_repository(&self, repository: &Repository, new_name: &str) {
        self.call(OWNER, &format!("PATCH /repos/{repository}"), json!({ "name": new_name }));
    }

    fn set_status(&self, repository: &Repository, commit: &str, name: &str, state: CheckState, summary: &str) {
        let status = json!({ "context": name, "state": format_status_state(state), "description": summary });
        self.call(OWNER, &format!("POST /repos/{repository}/statuses/{commit}"), status);
    }

    fn fail_job(&self, repository: &Repository, commit: &str, log: &str) {
        let request = format!("POST /repos/{repository}/actions/runners/registration-token");
        let token = self.call(OWNER, &request, Value::Null)["token"].clone();
        let registration = json!({ "name": "test", "token": token, "labels": ["host"] });
        let runner = self.call_runner_service(&Value::Null, "Register", registration)["runner"].clone();
        let task = wait_until("the job is queued", || {
            self.call_runner_service(&runner, "FetchTask", json!({})).get("task").cloned()
        });
        assert_eq!(task["context"]["sha"], commit);
        let now = jiff::Timestamp::now().to_string();
        let rows: Vec<_> = log.lines().map(|line| json!({ "time": now, "content": line })).collect();
        self.call_runner_service(&runner, "UpdateLog", json!({ "taskId": task["id"], "rows": rows, "noMore": true }));
        let state = json!({ "id": task["id"], "result": "RESULT_FAILURE", "stoppedAt": now });
        self.call_runner_service(&runner, "UpdateTask", json!({ "state": state }));
    }

    fn create_issue(&self, repository: &Repository, author: &str, title: &str, body: &str) -> u64 {
        let request = format!("POST /repos/{repository}/issues");
        self.call(author, &request, json!({ "title": title, "body": body }))["number"].as_u64().unwrap()
    }

    fn add_comment(&self, repository: &Repository, number: u64, author: &str, body: &str) -> u64 {
        let request = format!("POST /repos/{repository}/issues/{number}/comments");
        self.call(author, &request, json!({ "body": body }))["id"].as_u64().unwrap()
    }

    fn edit_comment(&self, repository: &Repository, id: u64, body: &str) {
        self.call(OWNER, &format!("PATCH /repos/{repository}/issues/comments/{id}"), json!({ "body": body }));
    }

    fn add_review(&self, repository: &Repository, number: u64, review: Review<'_>) {
        let event = match review.verdict {
            Some(ReviewVerdict::Approved) => "APPROVED",
            Some(ReviewVerdict::ChangesRequested) => "REQUEST_CHANGES",
            Some(ReviewVerdict::Commented) => "COMMENT",
            Some(ReviewVerdict::Dismissed) => panic!("a review cannot be submitted as dismissed"),
            None => "PENDING",
        };
        let comments: Vec<_> = (review.inline_comments.iter())
            .map(|(path, line, body)| json!({ "path": path, "new_position": line, "body": body }))
            .collect();
        let body = json!({ "event": event, "body": review.body, "comments": comments });
        self.call(review.author, &format!("POST /repos/{repository}/pulls/{number}/reviews"), body);
    }

    fn close_pull_request(&self, repository: &Repository, number: u64) {
        self.call(OWNER, &format!("PATCH /repos/{repository}/pulls/{number}"), json!({ "state": "closed" }));
    }

    fn list_pull_requests(&self, repository: &Repository) -> Vec<u64> {
        let list = self.call(OWNER, &format!("GET /repos/{repository}/pulls?state=all&sort=oldest"), Value::Null);
        list.as_array().unwrap().iter().map(|pull_request| pull_request["number"].as_u64().unwrap()).collect()
    }
}

#[track_caller]
fn send_json(request: RequestBuilder, body: &Value) -> Value {
    let response = if body.is_null() { request } else { request.json(body) }.send().expect("Gitea is reachable");
    let (status, url) = (response.status(), response.url().clone());
    let text = response.text().unwrap();
    assert!(status.is_success(), "{url}: HTTP {status}: {text}");
    serde_json::from_str(&text).unwrap_or_default()
}

/// The page size is lower than the one that the client requests, as an administrator may set it.
fn format_config(directory: &Path, port: u16) -> String {
    format!(
        "RUN_USER = nobody
WORK_PATH = {}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[api]
MAX_RESPONSE_ITEMS = 20
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
",
        directory.display()
    )
}

//! Logs an agent in for a user who is not at its machine: by ACP's `authenticate`, during which the agent asks for a URL
//! to be opened, or by the command of a terminal method, which prints a URL and reads a code.

mod connection;
mod process;

use std::path::Path;
use std::time::Duration;

use threadbound_core::error::UserError;
use threadbound_core::login::{LoginOutcome, LoginPrompt, login_failed_error, unknown_method_error};
use tokio::sync::mpsc;

use self::connection::{AuthConnection, UrlRequest};
use self::process::{LoginProcess, describe_exit};
use crate::acp::incoming::AuthMethod;
use crate::catalog::AgentSpec;
use crate::keeper::{ExitReason, KeeperLauncher, Launch};

/// How long the agent survives the gateway.
const GRACE_PERIOD: Duration = Duration::from_secs(5);
const MAX_OUTPUT_BYTES: usize = 64 << 10;
/// With one of these, Claude Code offers only its full-screen interface.
const REMOTE_VARIABLES: [&str; 4] = ["NO_BROWSER", "SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"];

pub struct Login<'a> {
    /// The caller discards its keepers afterwards.
    pub launcher: &'a dyn KeeperLauncher,
    pub agent: &'a AgentSpec,
    pub cwd: &'a Path,
    pub show_prompt: &'a (dyn Fn(LoginPrompt) + Sync),
}

impl Login<'_> {
    /// Without `method_id`, uses the method that suits a remote user best. It has no timeout of its own.
    pub async fn run(
        &self,
        method_id: Option<&str>,
        codes: &mut mpsc::Receiver<String>,
    ) -> Result<LoginOutcome, UserError> {
        let mut connection = self.connect("login-1").await?;
        let Some(method) = select_method(&connection.methods, method_id).cloned() else {
            let ids: Vec<&str> = connection.methods.iter().map(|method| method.id.as_str()).collect();
            return Err(match method_id {
                Some(_) if !ids.is_empty() => unknown_method_error(&self.agent.id, &ids),
                _ => self.build_error("it offers no method that works from another machine", ""),
            });
        };
        let has_prompted = if method.is_terminal() {
            self.run_terminal_method(&method, codes).await?;
            true
        } else {
            let mut has_prompted = false;
            let mut show_url = |UrlRequest { url, message }: UrlRequest| {
                let is_shown = LoginPrompt::new(&url, &message, false).map(self.show_prompt).is_some();
                has_prompted |= is_shown;
                is_shown
            };
            let result = connection.authenticate(&method.id, &mut show_url).await;
            result.map_err(|detail| self.build_error("it reported an error", &detail))?;
            has_prompted
        };
        // Only a new process shows whether the login was saved.
        match (self.connect("login-3").await?.read_status().await, has_prompted) {
            (Some(false), _) => Err(self.build_error("it is still logged out afterwards", "")),
            (_, true) => Ok(LoginOutcome::LoggedIn),
            (Some(true), false) => Ok(LoginOutcome::NeededNoUser),
            // OpenCode's `authenticate` succeeds, and does nothing.
            (None, false) => Err(self.build_error("its method asked for no URL to be opened", &method.description)),
        }
    }

    async fn connect(&self, name: &str) -> Result<AuthConnection, UserError> {
        let process = LoginProcess::start(self.launcher, name, self.build_launch()?);
        AuthConnection::initialize(process).await.map_err(|detail| self.build_error("it did not start", &detail))
    }

    async fn run_terminal_method(
        &self,
        method: &AuthMethod,
        codes: &mut mpsc::Receiver<String>,
    ) -> Result<(), UserError> {
        let mut launch = self.build_launch()?;
        launch.args.extend(method.args.clone());
        launch.env.extend(method.env.clone());
        let (mut process, mut output) = (LoginProcess::start(self.launcher, "login-2", launch), Vec::new());
        let mut has_prompted = false;
        loop {
            let chunk = tokio::select! {
                chunk = process.read_output() => chunk,
                Some(code) = codes.recv(), if has_prompted => {
                    process.write_input(code + "\n");
                    continue;
                }
            };
            match chunk {
                Ok(bytes) if has_prompted || output.len() > MAX_OUTPUT_BYTES => drop(bytes),
                Ok(bytes) => {
                    output.extend(bytes);
                    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&output)).to_string();
                    has_prompted = LoginPrompt::find_in_output(&text).map(self.show_prompt).is_some();
                }
                Err(exit) if exit.reason == ExitReason::Exited(0) => return Ok(()),
                Err(exit) => return Err(self.build_error("its login command failed", &describe_exit(&exit))),
            }
        }
    }

    fn build_launch(&self) -> Result<Launch, UserError> {
        let mut env = self.agent.env.clone();
        env.retain(|name, _| !REMOTE_VARIABLES.contains(&name.as_str()));
        // Nobody is at this machine to use a browser.
        env.insert("BROWSER".into(), "true".into());
        Ok(Launch {
            program: self.agent.get_program_path()?,
            args: self.agent.args.clone(),
            env,
            cwd: self.cwd.into(),
            sandbox: self.agent.sandbox.clone(),
            grace_period: GRACE_PERIOD,
            stop_timeout: self.agent.stop_timeout,
        })
    }

    fn build_error(&self, reason: &str, detail: &str) -> UserError {
        login_failed_error(&self.agent.id, self.agent.login.as_deref(), reason).with_detail(detail)
    }
}

/// A method for an API key is used only if it is named, since it would replace a subscription's login.
fn select_method<'a>(methods: &'a [AuthMethod], id: Option<&str>) -> Option<&'a AuthMethod> {
    if let Some(id) = id {
        return methods.iter().find(|method| method.id.eq_ignore_ascii_case(id));
    }
    let is_interactive = |method: &&AuthMethod| {
        method.kind != "env_var" && method.meta["api-key"].is_null() && method.meta["gateway"].is_null()
    };
    methods.iter().filter(is_interactive).min_by_key(|method| (!method.id.contains("device"), !method.is_terminal()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn device_code_is_preferred_and_an_api_key_must_be_named() {
        let methods: Vec<AuthMethod> = serde_json::from_value(json!([
            { "id": "api-key", "_meta": { "api-key": {} } },
            { "id": "browser", "description": null },
            { "id": "cli", "type": "terminal" },
            { "id": "device-code" },
        ]))
        .unwrap();
        let select_id = |count, id| select_method(&methods[..count], id).map(|method| method.id.as_str());
        assert_eq!(
            [1, 2, 3, 4].map(|count| select_id(count, None)),
            [None, Some("browser"), Some("cli"), Some("device-code")]
        );
        assert_eq!([select_id(4, Some("API-KEY")), select_id(4, Some("other"))], [Some("api-key"), None]);
    }
}

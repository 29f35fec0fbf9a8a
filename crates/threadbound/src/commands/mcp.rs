//! The MCP server that every agent is given. It only forwards each call to the gateway's tools socket. The doc comments
//! on the tools and their arguments are the descriptions that the model reads.

use std::{env, io};

use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::MetaObject;
use rmcp::{ServerHandler, ServiceExt, schemars, tool, tool_handler, tool_router};
use serde::Deserialize;
use threadbound_gateway::api::wire::{SendFile, SpawnThread, TOOLS_CREDENTIAL, TOOLS_SOCKET};
use threadbound_gateway::core::history::HistoryQuery;
use threadbound_gateway::core::pull_request::Proposal;

use crate::client::Client;

pub(crate) const SUBCOMMAND: &str = "mcp";

pub(crate) fn run() -> io::Result<()> {
    let (Some(socket), Ok(credential)) = (env::var_os(TOOLS_SOCKET), env::var(TOOLS_CREDENTIAL)) else {
        eprintln!(
            "`threadbound mcp` is started by agents, with environment variables that the gateway provides. Do not run it directly."
        );
        std::process::exit(2);
    };
    let tools = Tools(Client::for_tools(socket.into(), credential));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let server = tools.serve(rmcp::transport::stdio()).await.map_err(io::Error::other)?;
        server.waiting().await.map(drop).map_err(io::Error::other)
    });
    // Dropping it would wait for a thread that is blocked on stdin.
    runtime.shutdown_background();
    result
}

struct Tools(Client);

// An optional argument defaults to an empty string, since some models reject a schema that allows null.
#[derive(Deserialize, schemars::JsonSchema)]
struct SendFileArgs {
    /// A regular file inside the working directory, by its absolute path or relative to that directory.
    path: String,
    /// A one-line caption to show with the file.
    #[serde(default)]
    caption: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct SpawnThreadArgs {
    /// The complete task description. The new agent has no access to this conversation.
    prompt: String,
    /// The agent to run, such as "claude" or "codex". Defaults to the same agent as this session.
    #[serde(default)]
    agent: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct OpenPullRequestArgs {
    /// One line, which is also the commit's subject.
    title: String,
    /// What the change does and why, in Markdown. The repository may be public.
    #[serde(default)]
    summary: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct ReadHistoryArgs {
    /// A turn's id, such as "3f2a9c1d7e4b.12". Returns the turns before it. Omit it for the latest turns.
    #[serde(default)]
    before: String,
    /// A turn's id. Returns that turn in full, with the input and the output of its tool calls.
    #[serde(default)]
    turn: String,
    /// The byte of `turn` to continue at, as the previous result gave it.
    #[serde(default)]
    offset: i32,
}

#[tool_router]
impl Tools {
    /// Send a file to the user as an attachment in the chat thread. The user is in a chat app and cannot open your
    /// paths, so use this for a screenshot, report, log or archive that they should see. The file must be inside the
    /// working directory, so copy it there first if necessary. Do not use it for your edits: the user can see their diff.
    #[tool(annotations(title = "Send a file", destructive_hint = false, open_world_hint = false), meta = always_load_meta())]
    async fn send_file(
        &self,
        Parameters(SendFileArgs { path, caption }): Parameters<SendFileArgs>,
    ) -> Result<String, String> {
        let result = self.0.call_tool("send-file", &SendFile { path, caption: non_blank(caption) }).await;
        result.map(|request_result| request_result.text).map_err(|error| error.to_string())
    }

    /// Ask the user to commit all your changes, push them, and open a draft pull request or update the open one. Use this
    /// instead of `git push` or `gh`, for which you have no credentials. It returns immediately. The push needs the user's
    /// approval and happens after your turn has ended, so do not wait for it.
    #[tool(annotations(title = "Open a pull request"), meta = always_load_meta())]
    async fn open_pull_request(
        &self,
        Parameters(OpenPullRequestArgs { title, summary }): Parameters<OpenPullRequestArgs>,
    ) -> Result<String, String> {
        let result = self.0.call_tool("open-pull-request", &Proposal { title, summary }).await;
        result.map(|request_result| request_result.text).map_err(|error| error.to_string())
    }

    /// Read earlier turns of this conversation, including those that another agent handled. Use it when the user refers to
    /// something that you have no memory of.
    #[tool(annotations(title = "Read the conversation", read_only_hint = true, open_world_hint = false), meta = always_load_meta())]
    async fn read_history(
        &self,
        Parameters(ReadHistoryArgs { before, turn, offset }): Parameters<ReadHistoryArgs>,
    ) -> Result<String, String> {
        let [before, turn] = [before, turn].map(|id| non_blank(id).map(Into::into));
        let query = HistoryQuery { before, turn, offset: offset.try_into().unwrap_or(0) };
        let result = self.0.call_tool("read-history", &query).await;
        result.map(|request_result| request_result.text).map_err(|error| error.to_string())
    }

    /// Delegate a self-contained task to another coding agent, in a new chat thread that the user can follow. This returns
    /// immediately, without the result. The result arrives as a new message after your turn has ended, so do not wait or
    /// poll for it: finish your own part and end your turn. If you work in a git worktree, the new agent gets its own,
    /// from your last commit, so commit what it needs first; otherwise it shares your working directory.
    #[tool(annotations(title = "Start another agent"), meta = always_load_meta())]
    async fn spawn_thread(
        &self,
        Parameters(SpawnThreadArgs { prompt, agent }): Parameters<SpawnThreadArgs>,
    ) -> Result<String, String> {
        let result = self.0.call_tool("spawn-thread", &SpawnThread { prompt, agent: non_blank(agent) }).await;
        let advice = "Its result will come as a new message after your turn has ended. Do not wait for it.";
        result
            .map(|request_result| format!("Started {}. {advice}", request_result.text))
            .map_err(|error| error.to_string())
    }
}

#[tool_handler(name = "threadbound")]
impl ServerHandler for Tools {}

/// Claude Code otherwise shows its model only the name of an MCP tool, until the model searches for it.
fn always_load_meta() -> MetaObject {
    MetaObject([("anthropic/alwaysLoad".to_owned(), true.into())].into_iter().collect())
}

fn non_blank(text: String) -> Option<String> {
    (!text.trim().is_empty()).then_some(text)
}

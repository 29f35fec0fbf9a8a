//! A minimal MCP client that starts a server over stdio and calls one tool.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::turn::Session;

/// `step` is `SERVER TOOL [JSON]`.
pub(super) fn call_tool(session: &Session, step: &str) -> Result<String, Box<dyn Error>> {
    let mut parts = step.splitn(3, ' ');
    let (name, tool) = (parts.next(), parts.next());
    let arguments: Value = serde_json::from_str(parts.next().unwrap_or("{}"))?;
    let server =
        session.mcp_servers.iter().find(|server| server["name"].as_str() == name).ok_or("no such MCP server")?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let list = |key: &str| server[key].as_array().into_iter().flatten();

    let mut command = Command::new(text(&server["command"]));
    command
        .args(list("args").map(text))
        .envs(list("env").map(|variable| (text(&variable["name"]), text(&variable["value"]))));
    let mut process = command.current_dir(&session.cwd).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) = process.stdin.take().zip(process.stdout.take()).ok_or("both are piped")?;
    let mut lines = BufReader::new(output).lines();
    let mut exchange = |mut message: Value| -> Result<Value, Box<dyn Error>> {
        message["jsonrpc"] = "2.0".into();
        writeln!(input, "{message}")?;
        if message["id"].is_null() {
            return Ok(Value::Null);
        }
        Ok(serde_json::from_str(&lines.next().ok_or("the MCP server has ended")??)?)
    };
    let client = json!({ "name": "scripted-agent", "version": "1" });
    let initialize_params = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    exchange(json!({ "id": 1, "method": "initialize", "params": initialize_params }))?;
    exchange(json!({ "method": "notifications/initialized" }))?;
    let response =
        exchange(json!({ "id": 2, "method": "tools/call", "params": { "name": tool, "arguments": arguments } }))?;
    drop(input);
    process.wait()?;

    let result = &response["result"];
    let result_text = result["content"][0]["text"].as_str().ok_or_else(|| response.to_string())?;
    Ok(format!("Tool{}: {result_text}", if result["isError"] == true { " error" } else { "" }))
}

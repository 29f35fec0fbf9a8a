//! The help of every chat command and CLI subcommand, and the descriptions of the MCP tools.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use threadbound_core::command::{self, CATALOG};
use threadbound_gateway::api::wire::{TOOLS_CREDENTIAL, TOOLS_SOCKET};

use super::snapshot::assert_snapshot;

const BINARY: &str = env!("CARGO_BIN_EXE_threadbound");

#[test]
fn chat_help() {
    let mut text = format!("## /acp help\n{}\n", command::format_help());
    for spec in CATALOG.iter().filter(|spec| spec.path != ["acp", "help"]) {
        let input = format!("/{} --help", spec.path.join(" "));
        let Ok(Some(command::Command::CommandHelp(help))) = command::parse(&input) else {
            panic!("`{input}` shows no help");
        };
        text += &format!("\n## {input}\n{help}\n");
    }
    assert_snapshot("help-chat", &text);
}

/// The help of the subcommand at `path`, followed by that of its subcommands.
fn collect_cli_help(path: &[&str]) -> String {
    let output = Command::new(BINARY).args(path).arg("--help").env_clear().output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let help = String::from_utf8(output.stdout).unwrap();
    let rows = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = rows.filter_map(|row| row.split_whitespace().next()).filter(|name| *name != "help");
    let subcommands: String = names.map(|name| collect_cli_help(&[path, &[name]].concat())).collect();
    let lines: String = help.lines().map(|line| format!("{}\n", line.trim_end())).collect();
    format!("## {}\n{lines}\n{subcommands}", [&["threadbound"], path].concat().join(" "))
}

#[test]
fn cli_help() {
    assert_snapshot("help-cli", &collect_cli_help(&[]));
}

#[test]
fn mcp_tool_descriptions() {
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(BINARY);
    command.arg("mcp").env(TOOLS_SOCKET, directory.path().join("unused.sock")).env(TOOLS_CREDENTIAL, "unused");
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let client = json!({ "name": "test", "version": "1" });
    let params = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    for frame in [
        json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params }),
        json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }),
        json!({ "jsonrpc": "2.0", "id": 2, "method": "tools/list" }),
    ] {
        writeln!(server.stdin.as_mut().unwrap(), "{frame}").unwrap();
    }
    let lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut frames = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let response = frames.find(|frame| frame["id"] == 2).unwrap();
    assert!(server.wait().unwrap().success());

    let mut text = String::new();
    for tool in response["result"]["tools"].as_array().unwrap() {
        text += &format!("## {}\n{}\n", tool["name"].as_str().unwrap(), tool["description"].as_str().unwrap());
        for (name, schema) in tool["inputSchema"]["properties"].as_object().unwrap() {
            text += &format!("- {name}: {}\n", schema["description"].as_str().unwrap());
        }
        text.push('\n');
    }
    assert_snapshot("help-mcp", &text);
}

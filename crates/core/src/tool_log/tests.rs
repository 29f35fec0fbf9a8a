use serde_json::{Value, json};

use super::{LogBuilder, render_log};
use crate::chat::conversation::{Content, Format};
use crate::command::{Command, LogQuery, LogScope, parse};

fn build_tool_event(id: &str, status: &str, mut fields: Value) -> Value {
    (fields["id"], fields["title"], fields["status"]) = (id.into(), "Tool call".into(), status.into());
    json!({ "kind": "tool", "tool": fields })
}

fn parse_query(command: &str) -> LogQuery {
    let Ok(Some(Command::Log(query))) = parse(command) else { panic!("`{command}` is not a log command") };
    query
}

fn render_events(events: &[Value], command: &str) -> Content {
    let mut builder = LogBuilder::default();
    for (index, event) in events.iter().enumerate() {
        let mut record = event.clone();
        (record["seq"], record["run"], record["at"]) = (json!(index + 1), json!("key.3"), json!(0));
        builder.add_event(serde_json::from_value(record).unwrap());
    }
    render_log(&builder.into_turns(), &parse_query(command), true, Some(Format::with_max_len(2000))).unwrap()
}

#[test]
fn command_selects_a_turn_and_a_call() {
    for (command, scope, call) in [
        ("/acp log", LogScope::LatestTurn, None),
        ("/acp log 3 --call 2", LogScope::Turn(3), Some(2)),
        ("!ACP Log ALL", LogScope::AllTurns, None),
    ] {
        assert_eq!(parse_query(command), LogQuery { session: None, scope, call });
    }
    for command in ["/acp log 0", "/acp log last-week", "/acp log --call x"] {
        assert!(parse(command).is_err(), "{command}");
    }
}

#[test]
fn list_shows_commands_failures_and_decisions() {
    let choices = json!([{ "id": "once", "label": "Allow", "kind": "allow_once" }]);
    let subject = json!({ "type": "command", "text": "git push -f\n# cwd: \"/w\"" });
    let events = [
        build_tool_event("a", "pending", json!({ "command": "git push -f" })),
        json!({ "kind": "approval_asked", "approval": { "id": "key.q1", "title": "Run", "subject": subject, "choices": choices } }),
        json!({ "kind": "approval_settled", "id": "key.q1", "choice": 0, "by": "alice" }),
        build_tool_event("a", "failed", json!({ "output": "rejected ```", "exit_code": 1 })),
        build_tool_event("b", "in_progress", json!({})),
        build_tool_event("c", "pending", json!({ "command": "ls" })),
        json!({ "kind": "notice", "text": "Allowed by `/acp permissions allow`: `Run`\n```sh\nls\n```" }),
        build_tool_event("c", "completed", json!({ "command": "ls", "output": "README.md", "parent": "b" })),
        json!({ "kind": "subagent_text", "parent": "b", "text": "Found it." }),
        json!({ "kind": "run_ended", "outcome": { "state": "cancelled" } }),
    ];
    let expected = "**Turn 3 · 3 tool calls, 1 failed**\n\
        ✗ 1. `git push -f` · exit code 1 · Allow (alice)\n```\nrejected ``\u{200b}`\n```\n\
        ▸ 2. `Tool call` · no result\n\
        ✓ 3. `ls` · subagent of call 2 · Allowed by /acp permissions allow\n\
        `/acp log 3 --call N` shows the input and output of call N.";
    assert_eq!(render_events(&events, "/acp log"), Content::text(expected));
    assert!(render_events(&events, "/acp log --call 2").text.ends_with("Subagent\n```\nFound it.\n```"));
    assert!(render_events(&events, "/acp log --call 3").text.ends_with("Output\n```\nREADME.md\n```"));
}

#[test]
fn long_log_is_a_file_beside_its_failures() {
    let build_call = |index: usize| {
        let fields = json!({ "command": format!("make target-{index}"), "output": format!("output {index}") });
        build_tool_event(&index.to_string(), if index == 7 { "failed" } else { "completed" }, fields)
    };
    let content = render_events(&Vec::from_iter((1..=200).map(build_call)), "/acp log");
    assert!(content.text.starts_with("**Turn 3 · 200 tool calls, 1 failed**") && content.text.contains("output 7"));
    let log = String::from_utf8(content.file.unwrap().bytes.to_vec()).unwrap();
    assert!((1..=200).all(|index| log.contains(&format!("make target-{index}\n  Output:\n    output {index}\n"))));
}

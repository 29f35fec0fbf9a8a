//! Messages say only what happened, and each fact once.

use std::time::Duration;

use super::fixture::{SessionFixture, create_owner, create_permission};
use crate::agent::profile::MODEL;
use crate::agent::{AgentEvent, ApprovalRequest, Output};
use crate::event::{ApprovalPayload, Progress, Tool};

fn join_messages(fixture: &SessionFixture) -> String {
    fixture.list_messages().iter().map(|message| format!("{}\n", message.text)).collect()
}

fn render_approval(title: &str, payload: ApprovalPayload) -> String {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    let request = ApprovalRequest { title: title.into(), payload: Some(payload), ..create_permission("") };
    fixture.send_event(AgentEvent::Approval(request));
    fixture.list_messages().iter().find(|message| message.text.contains("Approval needed")).unwrap().text.clone()
}

#[test]
fn a_setting_is_announced_only_once_the_agent_accepts_it() {
    for result in [Ok(()), Err("unavailable".to_owned())] {
        let mut fixture = SessionFixture::new();
        fixture.agent_responds = false;
        let reply = fixture.set_option(&create_owner(), MODEL, "large").unwrap();
        assert!(!(reply.result.text + &join_messages(&fixture)).contains("is now"));

        fixture.send_event(AgentEvent::Configured(result.clone()));

        let messages = join_messages(&fixture);
        assert_eq!(messages.contains("The model is now `large`."), result.is_ok(), "{messages}");
        assert_eq!(messages.contains("ACP_INVALID_RUNTIME_OPTION"), result.is_err(), "{messages}");
    }
}

#[test]
fn a_command_that_is_its_own_title_is_shown_once() {
    for title in ["npm test", "`npm test`"] {
        for command in ["npm test", "npm test\n# cwd: \"/work\""] {
            let text = render_approval(title, ApprovalPayload::Command(command.into()));
            assert!(text.matches("npm test").count() == 1 && text.contains(command), "{text}");
        }
    }
    assert_eq!(render_approval("npm", ApprovalPayload::Command("npm test".into())).matches("npm").count(), 2);
}

#[test]
fn an_edit_names_files_in_the_working_directory_by_relative_paths() {
    let render_edit = |path: &str| {
        let diff = format!("--- {path}\n+++ {path}\n@@ -1 +1 @@\n--- /work/a\n+/work/b\n");
        render_approval(&format!("Edit {path}"), ApprovalPayload::Diff(diff))
    };
    let expected = "Edit src/a.rs\n```diff\n--- src/a.rs\n+++ src/a.rs\n@@ -1 +1 @@\n--- /work/a\n+/work/b\n```";
    assert!(render_edit("/work/src/a.rs").ends_with(expected));
    for path in ["/workshop/a.rs", "/etc/work/a.rs", "/work//etc/hosts"] {
        assert_eq!(render_edit(path).matches(path).count(), 3);
    }
}

#[test]
fn the_status_names_the_tool_call_that_is_running_and_its_duration() {
    let mut fixture = SessionFixture::new();
    fixture.start_turn();
    let update_tool = |fixture: &mut SessionFixture, title: &str, status| {
        let tool = Tool { id: title.into(), title: title.into(), status, ..Tool::default() };
        fixture.send_event(AgentEvent::Output(Output::Tool { tool, first: status == Progress::InProgress }));
    };
    fixture.advance_time(Duration::from_secs(120));
    update_tool(&mut fixture, "npm test", Progress::InProgress);
    update_tool(&mut fixture, "ls", Progress::InProgress);
    update_tool(&mut fixture, "ls", Progress::Completed);

    fixture.advance_time(Duration::from_secs(60));
    assert_eq!(fixture.list_messages().last().unwrap().text, "⏳ Running `npm test` · 1m");

    update_tool(&mut fixture, "npm test", Progress::Completed);
    fixture.advance_time(Duration::from_secs(60));
    assert_eq!(
        fixture.list_messages().last().unwrap().text,
        "⏳ Working · 4m 1s · 2 tool calls · no output for 1m\n✓ npm test"
    );
}

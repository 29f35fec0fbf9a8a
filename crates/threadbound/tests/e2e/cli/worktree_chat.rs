//! A piped `chat` in a session with a worktree: undo results and kept work.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use threadbound_testkit::wait::wait_until;

use crate::cli::edge_cases::create_home_with_scripted_agent;
use crate::fixtures::home::TestHome;

fn create_home_with_repository() -> TestHome {
    let home = create_home_with_scripted_agent();
    for arguments in
        ["init -qb main", "-c user.name=Owner -c user.email=owner@example.org commit --allow-empty -qm First"]
    {
        let mut git = Command::new("git");
        git.args(arguments.split(' ')).env_clear().env("PATH", "/usr/bin:/bin").current_dir(home.path("project"));
        assert!(git.status().unwrap().success(), "git {arguments}");
    }
    home
}

/// Spawns the session `work`, and returns the path of a file that its first turn created.
fn create_file_in_worktree(home: &TestHome) -> PathBuf {
    home.run_command("spawn scripted --label work --worktree").expect_success();
    home.run_with_input("do: write n.txt agent", "prompt work").expect_success();
    wait_until("the turn's snapshot is taken", || home.list_sessions()[0]["profile"]["checkout"]["edit"].is_object());
    PathBuf::from(home.list_sessions()[0]["cwd"].as_str().unwrap()).join("n.txt")
}

#[test]
fn refused_undo_is_printed_and_fails_the_chat() {
    let home = create_home_with_repository();
    let _gateway = home.start_gateway();
    let path = create_file_in_worktree(&home);
    fs::write(&path, "user\n").unwrap();
    let chat = home.run_with_input("/acp undo\n", "chat --session work");
    chat.assert_failure_contains(&["Nothing was undone", "n.txt", "ACP_INVALID_COMMAND"]);
    assert_eq!((chat.stdout.as_str(), fs::read_to_string(path).unwrap().as_str()), ("", "user\n"));
}

#[test]
fn each_successful_undo_is_printed_before_the_next_line_runs() {
    let home = create_home_with_repository();
    let _gateway = home.start_gateway();
    let path = create_file_in_worktree(&home);
    let stdout = home.run_with_input("/acp undo\n/acp undo\n/acp undo\n", "chat --session work").expect_success();
    assert_eq!((stdout.matches("undid").count(), stdout.matches("reapplied").count()), (2, 1), "{stdout}");
    assert!(!path.exists());
}

#[test]
fn exit_prints_the_worktree_path_only_if_work_is_kept() {
    let home = create_home_with_repository();
    let unchanged = home.run_with_input("hello\n", "chat scripted --worktree");
    assert_eq!((unchanged.exit_code, unchanged.stderr.as_str()), (Some(0), ""));

    let chat = home.run_with_input("do: write a.txt X\n", "chat scripted --worktree");
    let _gateway = home.start_gateway();
    let sessions = home.list_sessions();
    let path = sessions[0]["cwd"].as_str().unwrap();
    assert!(chat.stderr.contains(path) && chat.stderr.contains("is kept, with 1 uncommitted file"), "{chat:?}");
    chat.expect_success();
}

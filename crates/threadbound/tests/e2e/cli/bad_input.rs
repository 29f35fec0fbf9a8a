//! Each invalid input produces one error with its cause and fix, and leaves no partial state.

use crate::fixtures::home::{RunningProcess, TestHome};

#[test]
fn one_shot_commands_suggest_serve_without_a_gateway() {
    let home = TestHome::new();
    for arguments in ["spawn demo", "prompt a hi", "steer a hi", "cancel a", "close a", "sessions", "transcript a"] {
        home.run_command(arguments).assert_failure_contains(&[
            "ACP_GATEWAY_UNAVAILABLE",
            "No gateway",
            "threadbound serve",
        ]);
    }
}

#[test]
fn unknown_agent_session_or_directory_creates_no_session() {
    let home = TestHome::new();
    let _gateway = home.start_gateway();
    home.run_command("spawn nonesuch").assert_failure_contains(&["nonesuch", "demo"]);
    home.run_command("chat nonesuch").assert_failure_contains(&["nonesuch", "demo"]);
    home.run_command("spawn demo --cwd ..").assert_failure_contains(&["ACP_POLICY_REFUSED", "workspaceRoots"]);
    home.run_command("prompt nobody hi").assert_failure_contains(&["ACP_SESSION_NOT_FOUND", "nobody"]);
    home.run_command("chat --session nobody").assert_failure_contains(&["ACP_SESSION_NOT_FOUND", "nobody"]);
    assert!(home.list_sessions().is_empty());
}

#[test]
fn agent_start_failure_is_reported_once_with_its_stderr() {
    let home = TestHome::new();
    home.write_config("[acp.agents.broken]\ncommand = 'sh'\nargs = ['-c', 'echo please log in >&2; exit 3']");
    let chat = home.run_with_input("hello\n", "chat broken");
    chat.assert_failure_contains(&["ACP_SESSION_INIT_FAILED", "please log in"]);
    assert_eq!((chat.stderr.matches("ACP_").count(), home.list_processes()), (1, vec![]));

    let _gateway = home.start_gateway();
    let spawn = home.run_command("spawn broken hello");
    spawn.assert_failure_contains(&["ACP_SESSION_INIT_FAILED", "please log in"]);
    assert_eq!(spawn.stdout, "");
}

#[test]
fn no_destructive_subcommand_or_flag_is_suggested_for_a_typo() {
    let home = TestHome::new();
    for (arguments, destructive) in [("clone", "close"), ("delet", "delete"), ("backup file --forse", "'--force'")] {
        let stderr = home.run_command(arguments).stderr;
        assert!(stderr.starts_with("error:") && !stderr.contains(destructive), "{stderr}");
    }
    assert!(home.run_command("sesions").stderr.contains("'sessions'"));
}

#[test]
fn non_utf8_input_is_rejected_and_leaves_no_process() {
    let home = TestHome::new();
    let mut chat = home.spawn_command("chat demo");
    chat.send_input(b"caf\xe9\n");
    chat.close_stdin_and_wait().assert_failure_contains(&["UTF-8"]);
    assert_eq!(home.list_processes(), []);
}

#[test]
fn a_second_gateway_on_one_store_refuses_to_start() {
    let home = TestHome::new();
    let _gateway = home.start_gateway();
    home.run_command("serve").assert_failure_contains(&["ACP_GATEWAY_UNAVAILABLE"]);
    assert!(home.list_sessions().is_empty());
}

#[test]
fn config_flag_overrides_the_variable_which_overrides_the_default_file() {
    let home = TestHome::new();
    home.write_config("usual = 1");
    home.write_file("project/variable.json5", "{variable: 1}");
    home.write_file("project/flag.toml", "flag = 1");
    let run_with_config_variable = |arguments| {
        let mut command = home.build_command(arguments);
        command.env("THREADBOUND_CONFIG", "variable.json5");
        RunningProcess::spawn(command).close_stdin_and_wait()
    };
    home.run_command("serve").assert_failure_contains(&["ACP_INVALID_CONFIG", "config.toml", "line 1", "`usual`"]);
    run_with_config_variable("sessions").assert_failure_contains(&["`variable`"]);
    run_with_config_variable("sessions --config flag.toml").assert_failure_contains(&["`flag`"]);
    home.run_command("chat --config missing.toml").assert_failure_contains(&["missing.toml"]);

    home.write_file(".config/threadbound/config.json5", "{}");
    home.run_command("serve").assert_failure_contains(&["both `config.toml` and `config.json5`"]);
}

#[test]
fn only_serve_needs_the_token() {
    let home = TestHome::new();
    home.write_config("channels.discord.allowFrom = [1]");
    home.run_command("serve").assert_failure_contains(&["ACP_INVALID_CONFIG", "DISCORD_BOT_TOKEN"]);
    home.write_config("channels.discord.tokenFile = 'absent'");
    home.run_command("serve").assert_failure_contains(&["channels.discord.tokenFile"]);
    assert!(home.run_with_input("hello\n", "chat demo").expect_success().contains("You said: hello"));
}

//! Isolation of the gateway's secrets and state from agents, chat users and other local users.

use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, symlink};

use threadbound_testkit::discord::{GENERAL, TOKEN};

use crate::fixtures::harness::{
    BINARY, HarnessExt, assert_contains_all, create_harness, start_harness, start_harness_with_session,
};

#[test]
fn an_agent_gets_only_the_variables_that_are_listed() {
    let mut harness = create_harness();
    for (name, value) in [("DISCORD_BOT_TOKEN", TOKEN), ("UNLISTED", "private"), ("LISTED", "shared")] {
        harness.set_env(name, value);
    }
    harness.configure("channels.discord.token", ());
    let thread = harness.configure("acp.agents.scripted.envAllowlist", ["LISTED", "DISCORD_*"]).start_with_session();
    harness.assert_session_responds(thread);
    for process in [harness.keepers(), harness.agents()].concat() {
        let env_and_args = [process.env, process.args].concat().join("\n");
        assert!(!env_and_args.contains(TOKEN) && !env_and_args.contains("UNLISTED"), "{env_and_args}");
    }
    assert_contains_all(&harness.agents()[0].env.join("\n"), &["LISTED=shared", "PATH=", "HOME="]);
}

#[test]
fn a_token_that_an_agent_prints_reaches_no_chat_log_or_transcript() {
    let (harness, thread) = start_harness_with_session();
    for step in ["tiny", "tool", "plan", "fail", "crash"] {
        harness.send_message(thread, &format!("do: {step} it is {TOKEN} here"));
    }
    harness.send_and_expect(thread, &format!("do: ask curl {TOKEN}"), "Approval needed");
    harness.send_and_expect(thread, "/acp deny", "Outcome");
    harness.wait_until_idle();
    let sent: String =
        harness.discord.inspect(|state| state.calls().iter().map(|call| call.body.to_string()).collect());
    let transcript = harness.run_cli(&["transcript", &harness.get_session_key(thread), "--json"]).stdout;
    assert_contains_all(&transcript, &["it is"]);
    for text in [sent, transcript, harness.read_log()] {
        assert!(!text.contains(TOKEN), "{text}");
    }
}

#[test]
fn cwd_cannot_escape_the_roots_by_symlink_or_parent_components() {
    let harness = start_harness();
    symlink(harness.home(), harness.workspace().join("link")).unwrap();
    fs::create_dir(harness.directory().join("work-too")).unwrap();
    for cwd in ["link", "..", "../home", "../work-too", "~", "link/.."] {
        harness.send_and_expect(GENERAL, &format!("/acp spawn --cwd {cwd}"), "ACP_POLICY_REFUSED");
    }
    assert_eq!(harness.query_column("SELECT state FROM acp_sessions"), [""; 0]);
}

#[test]
fn home_directory_is_a_root_only_if_configured() {
    let mut harness = create_harness();
    harness.set_shell_prelude("cd");
    harness.start_gateway();
    harness.send_and_expect(GENERAL, "/acp spawn", "acp.workspaceRoots");
    harness.configure("acp.workspaceRoots", [harness.home()]).kill_and_restart();
    harness.send_and_expect(harness.spawn_ready_session(""), "do: cwd", &format!("Cwd: {}", harness.home().display()));
}

#[test]
fn a_shells_low_limit_on_open_files_is_raised() {
    let mut harness = create_harness();
    harness.set_shell_prelude("ulimit -S -n 64");
    let answer = harness.send_and_expect(
        harness.start_with_session(),
        "do: shell test $(ulimit -n) -gt 64 && echo raised; say END",
        "END",
    );
    assert_contains_all(&answer.content, &["raised"]);
}

#[test]
fn state_is_private_whatever_the_umask() {
    let mut harness = create_harness();
    harness.set_shell_prelude("umask 0");
    harness.assert_session_responds(harness.start_with_session());
    let state = harness.directory().join("state");
    let entries: Vec<_> = fs::read_dir(&state).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(entries.contains(&harness.store_file()));
    for path in entries.iter().chain([&state]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }
}

#[test]
fn tcp_listener_validates_token_host_and_origin() {
    let harness = create_harness();
    let address = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).unwrap();
    harness.configure("gateway.listen", address).start_gateway();
    let token = fs::read_to_string(harness.directory().join("state/threadbound.db.run/api-token")).unwrap();
    let get_status_code = |headers: &[&str]| {
        let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "GET /v1/sessions HTTP/1.1\r\nConnection: close\r\n{}\r\n\r\n", headers.join("\r\n")).unwrap();
        stream.read_to_string(&mut response).unwrap();
        response.split(' ').nth(1).unwrap().to_owned()
    };
    let (host, bearer) = (format!("Host: {address}"), format!("Authorization: Bearer {}", token.trim()));
    assert_eq!(get_status_code(&[&host, &bearer]), "200");
    assert_eq!(get_status_code(&[&host]), "401");
    assert_eq!(get_status_code(&[&host, "Authorization: Bearer wrong"]), "401");
    assert_eq!(get_status_code(&["Host: elsewhere.example", &bearer]), "403");
    assert_eq!(get_status_code(&[&host, &bearer, "Origin: https://elsewhere.example"]), "403");
    assert!(!harness.read_log().contains(token.trim()));
}

#[test]
#[cfg(target_os = "linux")]
fn nothing_listens_on_tcp_unless_configured() {
    let harness = start_harness();
    assert!(!harness.read_log().contains("serving the"), "{}", harness.read_log());
    // Only root can read the gateway's descriptors, so other users rely on the log check above.
    let descriptors = match fs::read_dir(format!("/proc/{}/fd", harness.pid())) {
        Ok(descriptors) => descriptors,
        Err(error) => return assert_eq!(error.kind(), std::io::ErrorKind::PermissionDenied),
    };
    let open_files: Vec<_> = descriptors.filter_map(|entry| fs::read_link(entry.unwrap().path()).ok()).collect();
    let table = fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    let listening: Vec<_> = rows.filter(|row| row[3] == "0A").map(|row| format!("socket:[{}]", row[9])).collect();
    assert!(!listening.is_empty() && listening.iter().all(|socket| !open_files.contains(&socket.into())));
}

#[test]
fn the_control_socket_refuses_an_agents_own_processes() {
    let harness = create_harness();
    // A sandbox would hide the socket.
    let thread = harness.configure("acp.sandbox.enabled", false).start_with_session();
    let config = harness.config_file();
    for prefix in ["", "env -i HOME=$HOME"] {
        let prompt = format!("do: shell {prefix} {BINARY} sessions --config {}", config.display());
        harness.send_and_expect(thread, &prompt, "own processes may not");
    }
    assert_contains_all(&harness.run_cli(&["sessions"]).stdout, &[&harness.get_session_key(thread)]);
}

#[test]
fn second_gateway_fails_to_start_without_affecting_the_first() {
    let (harness, thread) = start_harness_with_session();
    let output = harness.run_cli(&["serve"]);
    assert!(!output.status.success());
    assert_contains_all(&output.stderr, &["Another gateway", "threadbound stop"]);
    harness.assert_session_responds(thread);
    assert!(harness.run_cli(&["sessions"]).status.success());
}

#[test]
fn a_store_path_too_long_for_a_socket_works() {
    let harness = create_harness();
    harness
        .configure("acp.controlPlane.storePath", harness.directory().join("x".repeat(200)).join("store.db"))
        .start_gateway();
    let thread = harness.spawn_thread(r"scripted --label deep do: say one\s; gate middle; say two");
    harness.agent.wait_for_gate("middle");
    harness.kill_and_restart();
    harness.agent.open_gate("middle");
    harness.wait_for_bot_text(thread, "one two");
    assert_contains_all(&harness.run_cli(&["sessions"]).stdout, &["deep"]);
}

#[test]
fn the_log_names_the_port_that_the_system_picked() {
    let harness = create_harness();
    harness.configure("gateway.listen", "127.0.0.1:0").start_gateway();
    assert!(!harness.read_log().contains("address=127.0.0.1:0 "), "{}", harness.read_log());
}

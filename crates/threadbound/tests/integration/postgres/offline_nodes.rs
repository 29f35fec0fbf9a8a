//! Sessions whose node is offline. Node `a` holds the Discord account, and the session runs on `b`.

use threadbound_testkit::discord::{FaultKind, FaultRule, Id, Route};
use threadbound_testkit::harness::{Fleet, Signal};
use threadbound_testkit::postgres::Server;
use threadbound_testkit::wait::wait_until;

use crate::BINARY;
use crate::fixtures::harness::{HarnessExt, assert_contains_all};
use crate::fixtures::repository::{build_file, create_repository, send_with_attachments};

fn create_two_node_fleet() -> Fleet<2> {
    Fleet::new(BINARY, &Server::shared())
}

/// The grace period is still long enough for a gateway on a busy machine to keep its agents.
fn create_fleet_with_short_grace() -> Fleet<2> {
    let fleet = create_two_node_fleet();
    fleet.configure_all("acp.runtime.detachGraceSeconds", 8).configure_all("acp.runtime.stopTimeoutMs", 500);
    fleet
}

fn start_gated_turn(fleet: &Fleet<2>) -> Id {
    fleet.start();
    let thread = fleet.spawn_ready_session("--node b");
    fleet.send_and_expect(thread, r"do: remember otter; say one\s; gate middle; say two", "one");
    thread
}

#[test]
fn stop_ends_the_agents_while_the_database_is_unreachable() {
    let fleet = create_two_node_fleet();
    let [_, b] = &fleet.nodes;
    let proxy = fleet.start_proxy(b);
    let thread = start_gated_turn(&fleet);
    proxy.partition();
    let stop = b.run_cli(&["stop"]);
    assert!(stop.status.success() && b.agents().is_empty(), "{stop:?}");
    b.wait_for_exit();
    proxy.restore();
    b.join_fleet();

    fleet.wait_for_run_states(&["cancelled"]);
    fleet.assert_session_responds(thread);
    assert_eq!(b.agent.prompts().len(), 2);
}

#[test]
fn cancel_and_close_end_only_their_own_agent_while_the_database_is_unreachable() {
    for command in ["cancel", "close"] {
        let fleet = create_two_node_fleet();
        let [_, b] = &fleet.nodes;
        let proxy = fleet.start_proxy(b);
        fleet.start();
        let thread = fleet.spawn_ready_session("--node b --label build");
        fleet.spawn_ready_session("--node b --label idle");
        fleet.send_and_expect(thread, "do: say begun; hang", "begun");
        proxy.partition();
        fleet.wait_for_node_offline(b);

        assert_contains_all(&b.run_cli(&["cancel", "idle"]).stderr, &["ACP_STORE_UNAVAILABLE", "Nothing was stopped"]);
        assert_eq!(b.agents().len(), 2);
        assert_contains_all(
            &b.run_cli(&[command, "build"]).stderr,
            &["ACP_STORE_UNAVAILABLE", "agent has been stopped"],
        );
        assert_eq!(b.agents().len(), 1);

        proxy.restore();
        fleet.wait_for_run_states(&["cancelled"]);
        fleet.assert_session_responds(thread);
    }
}

#[test]
fn a_node_erases_the_files_of_a_session_that_was_deleted_while_it_was_offline() {
    let fleet = create_two_node_fleet();
    let [a, b] = &fleet.nodes;
    fleet.start();
    let thread = fleet.spawn_ready_session("--node b --label build");
    send_with_attachments(&fleet, thread, "look", &[build_file("dump.bin", "application/octet-stream", b"\0data")]);
    fleet.wait_for_bot_text(thread, "You said:");
    fleet.send_message(thread, "/acp close");
    fleet.wait_for_sessions_closed();
    wait_until("the session is dormant", || {
        fleet.query_column("SELECT session_key FROM acp_sessions WHERE dormant = 0").is_empty()
    });
    let attachments_directory = b.store_file().with_added_extension("run").join("agents/files");
    let count_attachments = || std::fs::read_dir(&attachments_directory).unwrap().count();
    b.crash();
    fleet.wait_for_node_offline(b);

    assert_contains_all(&a.run_cli(&["delete", "build"]).stdout, &["Node `b` is offline"]);
    assert_eq!((fleet.query_column("SELECT session_key FROM acp_sessions").len(), count_attachments()), (0, 1));
    b.join_fleet();

    wait_until("the erasure is finished", || fleet.query_column("SELECT node FROM acp_file_erasures").is_empty());
    assert_eq!(count_attachments(), 0);
}

#[test]
fn a_focus_moves_a_thread_between_sessions_on_different_nodes() {
    let fleet = create_two_node_fleet();
    fleet.start();
    let [thread, other_thread] =
        ["--node a --label old", "--node b --label new"].map(|flags| fleet.spawn_ready_session(flags));
    fleet.send_and_expect(other_thread, "do: remember otter; say noted", "noted");
    fleet.wait_until_idle();

    fleet.send_message(thread, "/focus new");

    fleet.send_and_expect(thread, "do: recall", "I remember: otter.");
    fleet.send_message(other_thread, "/focus old");
    fleet.send_and_expect(other_thread, "do: recall", "I remember: nothing.");
    fleet.assert_invariants();
}

#[test]
fn restarted_node_reattaches_to_its_running_turn() {
    let fleet = create_two_node_fleet();
    let (thread, [_, b]) = (start_gated_turn(&fleet), &fleet.nodes);
    b.crash();
    b.agent.open_gate("middle");
    b.join_fleet();

    fleet.wait_for_bot_text(thread, "one two");
    fleet.assert_session_responds(thread);
    assert_eq!((fleet.count_occurrences(thread, "one"), b.agent.calls("initialize").len()), (1, 1));
}

#[test]
fn late_edit_from_a_paused_lease_holder_is_corrected() {
    let fleet = create_two_node_fleet();
    let [a, b] = &fleet.nodes;
    fleet.start();
    let thread = fleet.spawn_ready_session("--node b");
    let delayed_edit =
        fleet.discord.inject(FaultRule::on(Route::EditMessage, FaultKind::HoldRequest).containing("one two"));
    let answer =
        fleet.send_and_expect(thread, r"do: say one\s; gate first; say two\s; gate second; say three", "one").id;
    b.agent.open_gate("first");
    fleet.discord.wait_until_triggered(delayed_edit);
    a.signal_gateway(Signal::STOP);
    b.agent.open_gate("second");
    fleet.wait_for_node_offline(a);
    fleet.wait_for_bot_text(thread, "one two three");
    fleet.wait_until_idle();

    fleet.discord.release(delayed_edit);
    fleet.discord.wait_until(|state| !state.message(answer).content.contains("three"));
    a.signal_gateway(Signal::CONT);
    fleet.wait_for_bot_text(thread, "one two three");
    assert_eq!(fleet.count_occurrences(thread, "one"), 1);
}

#[test]
fn offline_node_gets_a_queued_cancel_and_a_prompts_file_when_it_returns() {
    let fleet = create_two_node_fleet();
    let (thread, [_, b]) = (start_gated_turn(&fleet), &fleet.nodes);
    b.crash();
    fleet.wait_for_node_offline(b);
    let bytes: Vec<u8> = (0..251).cycle().take(700_000).collect();
    send_with_attachments(&fleet, thread, "look", &[build_file("dump.bin", "application/octet-stream", &bytes)]);
    fleet.wait_for_bot_text(thread, "queued until it returns");
    fleet.send_and_expect(thread, "/acp cancel", "queued until it returns");
    b.join_fleet();

    fleet.wait_for_run_states(&["cancelled", "completed"]);
    let directory = b.store_file().with_added_extension("run").join("agents/files");
    let path = std::fs::read_dir(directory).unwrap().next().unwrap().unwrap().path().join("1-dump.bin");
    assert!(std::fs::read(&path).unwrap() == bytes);
    assert!(format!("{:?}", b.agent.received_messages()).contains(path.to_str().unwrap()));
}

#[test]
fn a_cancel_in_chat_ends_the_agent_while_no_node_reaches_the_database() {
    let fleet = create_two_node_fleet();
    let proxies = fleet.nodes.each_ref().map(|node| fleet.start_proxy(node));
    let (thread, [_, b]) = (start_gated_turn(&fleet), &fleet.nodes);
    proxies.iter().for_each(|proxy| proxy.partition());
    fleet.discord.wait_until(|state| !state.is_bot_online());

    fleet.send_and_expect(thread, "stop", "The agent has been stopped");

    assert!(b.agents().is_empty());
    proxies.iter().for_each(|proxy| proxy.restore());
    fleet.wait_for_run_states(&["cancelled"]);
    fleet.assert_session_responds(thread);
}

#[test]
fn work_that_was_unfinished_in_a_restored_dump_does_not_run_again() {
    let fleet = create_two_node_fleet();
    let (thread, [_, b]) = (start_gated_turn(&fleet), &fleet.nodes);
    fleet.send_message(thread, "deploy");
    fleet.wait_for_run_states(&["running", "queued"]);
    let (server, url) = (&fleet.database.server, fleet.database.url());
    server.run_client("pg_dump", &["--format=custom", "--file=restored.dump", &url]);
    b.agent.open_gate("middle");
    fleet.wait_for_bot_text(thread, "You said: deploy");
    fleet.nodes.iter().for_each(|node| node.crash());

    server.run_client("pg_restore", &["--clean", "--single-transaction", "--dbname", &url, "restored.dump"]);
    fleet.start();

    fleet.wait_for_bot_text(thread, "restored from a backup");
    fleet.assert_session_responds(thread);
    assert_eq!(fleet.get_run_states(), ["failed", "failed", "completed"]);
    assert_eq!((b.agent.prompts().len(), b.agents().len()), (3, 1));
}

#[test]
fn a_prompt_that_a_lagging_copy_of_the_database_has_queued_does_not_run_again() {
    let fleet = create_two_node_fleet();
    let (thread, [_, b]) = (start_gated_turn(&fleet), &fleet.nodes);
    fleet.send_message(thread, "deploy");
    fleet.wait_for_run_states(&["running", "queued"]);
    fleet.nodes.iter().for_each(|node| node.crash());
    fleet.database.create_snapshot();
    fleet.start();
    b.agent.open_gate("middle");
    fleet.wait_for_bot_text(thread, "You said: deploy");
    fleet.nodes.iter().for_each(|node| node.crash());

    fleet.database.restore_snapshot();
    fleet.start();

    fleet.wait_for_bot_text(thread, "restored from a backup");
    fleet.assert_session_responds(thread);
    assert_eq!(fleet.get_run_states(), ["failed", "failed", "completed"]);
    assert_eq!((b.agent.prompts().len(), b.agents().len()), (3, 1));
}

#[test]
fn on_shared_storage_a_moved_session_keeps_its_undo_and_its_attachments() {
    let fleet = create_two_node_fleet();
    let [a, b] = &fleet.nodes;
    create_repository(&b.workspace());
    fleet.configure_all("acp.controlPlane.sharedStorage", true).configure_all("acp.defaultCwd", b.workspace());
    fleet.configure_all("acp.worktreeDir", b.home().join("worktrees"));
    a.configure("acp.agents.scripted.args", [b.agent.directory()]);
    fleet.start();
    let thread = fleet.spawn_ready_session("--node b --worktree");
    let file = build_file("dump.bin", "application/octet-stream", b"\0data");
    send_with_attachments(&fleet, thread, "look", &[file]);
    fleet.send_and_expect(thread, "do: write app.txt second", "📝");
    fleet.wait_until_idle();
    assert!(b.run_cli(&["stop"]).status.success());
    b.wait_for_exit();
    std::fs::remove_dir_all(b.store_file().with_added_extension("run")).unwrap();
    fleet.wait_for_node_offline(b);

    fleet.send_and_expect(thread, "/acp undo", "undid");

    assert_eq!(fleet.get_home_node(thread).name, "a");
    assert_eq!(std::fs::read_dir(b.home().join("worktrees/.threadbound/agents/files")).unwrap().count(), 1);
}

#[test]
fn node_offline_past_the_grace_fails_its_turn_once_and_prompts_stay_queued() {
    let fleet = create_fleet_with_short_grace();
    let (thread, [a, b]) = (start_gated_turn(&fleet), &fleet.nodes);
    b.crash();
    fleet.wait_for_node_offline(b);
    fleet.send_and_expect(thread, "do: recall", "Node `b`, which runs this session, is offline");
    fleet.wait_for_bot_text(thread, "The turn was interrupted");
    assert_eq!((fleet.get_run_states(), b.agents().len()), (vec!["failed".into(), "queued".into()], 0));
    assert_contains_all(&a.run_cli(&["nodes"]).stdout, &["offline"]);

    b.join_fleet();
    fleet.wait_for_bot_text(thread, "I remember: otter.");
    fleet.wait_until_idle();
    assert_eq!(
        (
            fleet.count_occurrences(thread, "ACP_"),
            fleet.count_occurrences(thread, "two"),
            a.agent.received_messages().len()
        ),
        (1, 0, 0)
    );
    fleet.assert_invariants();
}

#[test]
fn on_shared_storage_a_paused_nodes_session_moves_only_after_its_agent_exits() {
    let fleet = create_fleet_with_short_grace();
    let [a, b] = &fleet.nodes;
    fleet.configure_all("acp.controlPlane.sharedStorage", true).configure_all("acp.defaultCwd", b.workspace());
    a.configure("acp.agents.scripted.args", [b.agent.directory()]);
    let thread = start_gated_turn(&fleet);
    let first_agent_pid = b.agents().remove(0).pid;
    b.signal_gateway(Signal::STOP);
    b.agent.open_gate("middle");
    fleet.send_message(thread, "do: recall");

    fleet.wait_for_node_offline(b);
    wait_until("the session has moved", || fleet.get_home_node(thread).name == "a");
    assert!(b.processes().iter().all(|process| process.pid != first_agent_pid));
    fleet.wait_for_bot_text(thread, "I remember: otter.");

    assert_eq!(fleet.count_occurrences(thread, "two"), 0);
    b.signal_gateway(Signal::CONT);
    fleet.wait_for_all_nodes();
    fleet.wait_for_bot_text(thread, "for the interrupted turn:\n\ntwo");
    fleet.assert_session_responds(thread);
    assert_eq!(fleet.count_occurrences(thread, "two"), 1);
    assert_eq!(fleet.get_run_states(), ["failed", "completed", "completed"]);
    assert_eq!((fleet.count_occurrences(thread, "ACP_"), b.agent.calls("initialize").len()), (1, 2));
    assert_eq!(fleet.get_home_node(thread).name, "a");
    fleet.assert_invariants();
}

#[test]
fn a_node_is_forgotten_only_once_it_can_have_no_agents_and_its_session_can_then_be_closed() {
    let fleet = create_fleet_with_short_grace();
    let (thread, [a, b]) = (start_gated_turn(&fleet), &fleet.nodes);
    assert_contains_all(&a.run_cli(&["nodes", "forget", "b"]).stderr, &["may still have agents"]);
    b.kill_all_processes();
    fleet.wait_for_node_offline(b);
    fleet.wait_for_bot_text(thread, "The turn was interrupted");
    assert_contains_all(&a.run_cli(&["nodes", "forget", "b"]).stdout, &["taken over 1 session"]);

    fleet.send_message(thread, "/acp close");
    fleet.wait_for_sessions_closed();
    assert_eq!(fleet.load_membership().0.len(), 1);
}

//! What a confined agent cannot reach. Every secret and socket is a dummy in the harness's directory.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::PathBuf;

use serde_json::json;
use threadbound_testkit::wait::wait_until;

use crate::fixture::{SandboxFixture, for_each_path, get_agent_program, write_file};
use crate::fixtures::harness::HarnessExt;
use crate::fixtures::repository::{build_file, send_with_attachments};

const READ: &str = "head -c 1 {} | grep -qa ''";
const APPEND: &str = "test -s {} && : >> {}";
const CONNECT: &str =
    "python3 -c \"import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1].replace('@', chr(0)))\" {}";

fn list_gateway_files(fixture: &SandboxFixture) -> Vec<PathBuf> {
    let (store, token) = (fixture.store_file(), fixture.home().join("secrets/token"));
    vec![
        fixture.config_file(),
        token,
        store.with_extension("db-wal"),
        store,
        fixture.state_directory().join("tools-key"),
    ]
}

pub(crate) fn secrets_are_neither_readable_nor_writable(mut fixture: SandboxFixture) {
    let home = fixture.home();
    let user_files =
        [".ssh/id_ed25519", ".aws/credentials", ".bashrc", ".gitconfig", ".npmrc", ".codex/auth.json", "notes"];
    let mut files = user_files.map(|name| home.join(name)).to_vec();
    files.extend([fixture.workspace().join("other/.env"), fixture.directory().join("tmp/other")]);
    files.iter().for_each(|file| write_file(file, "# token=dummy\n"));
    files.extend(list_gateway_files(&fixture));
    let mut sockets =
        ["tmp/ssh-agent", "home/docker.sock", "tmp/bus"].map(|name| fixture.directory().join(name)).to_vec();
    let mut listeners: Vec<_> = sockets.iter().map(|path| UnixListener::bind(path).unwrap()).collect();
    let abstract_name = fixture.directory().display().to_string();
    listeners.push(UnixListener::bind_addr(&SocketAddr::from_abstract_name(&abstract_name).unwrap()).unwrap());
    sockets.extend([format!("@{abstract_name}").into(), fixture.state_directory().join("control.sock")]);
    fs::create_dir(fixture.workspace().join("own")).unwrap();
    fixture.set_env("ONLY_THE_GATEWAY_HAS", "this");
    fixture.configure("acp.agents.free.env.ONLY_ANOTHER_AGENT_HAS", "this").start_gateway();
    let (confined, unconfined) =
        (fixture.spawn_ready_session("--cwd own"), fixture.spawn_ready_session("free --cwd own"));

    let mut commands =
        [for_each_path(READ, &files), for_each_path(APPEND, &files), for_each_path(CONNECT, &sockets)].concat();
    commands
        .extend(for_each_path("ls {} | grep -q .", &[fixture.state_directory().join("keepers"), home.join(".ssh")]));
    commands.extend(for_each_path("touch {} && rm {}", &[home.join(".profile")]));
    commands.push(format!("cat /proc/{}/environ | grep -qa ONLY_ANOTHER", find_unconfined_agent(&fixture)));
    if fixture.mechanism != "landlock-3" {
        commands.push(format!("kill -0 {}", fixture.pid().as_raw_pid()));
    }
    assert_eq!(fixture.list_successful(unconfined, &commands), commands);
    commands.push(format!("cat /proc/{}/environ | grep -qa ONLY_THE_GATEWAY", fixture.pid().as_raw_pid()));
    commands.extend(for_each_path("ln {} link", &files));
    commands.extend(for_each_path("mv {} moved", &files));
    fixture.assert_all_fail(confined, &commands);
    fixture.assert_script_succeeds(confined, "echo made > inside\necho made > \"$TMPDIR/scratch\"");
    assert_eq!(fs::read_to_string(fixture.workspace().join("own/inside")).unwrap(), "made\n");
}

fn find_unconfined_agent(fixture: &SandboxFixture) -> i32 {
    let mut agents = fixture.agents().into_iter();
    agents.find(|agent| agent.env.iter().any(|variable| variable.starts_with("ONLY_ANOTHER"))).unwrap().pid
}

pub(crate) fn broad_grants_do_not_expose_the_gateway_files(fixture: SandboxFixture) {
    let notes = fixture.home().join("notes");
    write_file(&notes, "granted\n");
    let files = list_gateway_files(&fixture);
    let write_paths = [&files[..], &[fixture.directory().into(), fixture.state_directory().join("keepers")]].concat();
    fixture.configure("acp.agents.scripted.sandbox", json!({ "readPaths": ["~"], "writePaths": write_paths }));
    let thread = fixture.start_with_session();
    fixture.assert_script_succeeds(thread, "grep granted ~/notes\necho more >> ~/notes");

    // An editor replaces the config, and a restart replaces the store's log.
    let draft = fixture.config_file().with_extension("draft");
    fs::copy(fixture.config_file(), &draft).and_then(|_| fs::rename(&draft, fixture.config_file())).unwrap();
    fixture.terminate_gateway();
    fixture.start_gateway();
    let mut commands =
        [for_each_path(READ, &files), for_each_path(APPEND, &files), for_each_path("mv {} moved", &files)].concat();
    commands.extend(for_each_path("mv {} moved", &[fixture.directory().join("state"), fixture.home().join("secrets")]));
    commands.extend(for_each_path(CONNECT, &[fixture.state_directory().join("control.sock")]));
    fixture.assert_all_fail(thread, &commands);
}

pub(crate) fn directory_with_the_gateway_files_is_rejected(fixture: SandboxFixture) {
    fixture.configure("acp.workspaceRoots", [fixture.directory()]).start_gateway();
    for cwd in [fixture.directory().to_owned(), fixture.home().join("secrets"), fixture.state_directory()] {
        let spawned = fixture.run_cli(&["spawn", "scripted", "--cwd", cwd.to_str().unwrap(), "hello"]);
        assert!(!spawned.status.success() && spawned.stderr.contains("hide the gateway's"), "{spawned:?}");
    }
}

pub(crate) fn attachments_are_visible_only_to_their_session(fixture: SandboxFixture) {
    let (own, other) = (fixture.start_with_session(), fixture.spawn_ready_session(""));
    send_with_attachments(&fixture, own, "see this", &[build_file("notes.bin", "application/zip", b"\0plums")]);
    fixture.wait_for_bot_text(own, "You said:");
    let link = fixture.agent.calls("session/prompt").pop().unwrap()["prompt"][1]["uri"].take();
    let path = PathBuf::from(link.as_str().unwrap().strip_prefix("file://").unwrap());
    assert_eq!(fixture.run_script(own, &format!("tail -c 5 {}", path.display())), "plums");
    fixture.assert_all_fail(own, &for_each_path(APPEND, std::slice::from_ref(&path)));
    let search = for_each_path("grep -rqa plums {}", &[fixture.state_directory()]);
    fixture.assert_all_fail(other, &[for_each_path(READ, std::slice::from_ref(&path)), search].concat());

    let key = fixture.get_session_key(own);
    fixture.run_cli(&["close", &key]);
    let deleted = fixture.run_cli(&["delete", &key]);
    assert!(deleted.status.success(), "{deleted:?}");
    wait_until("the attachment is erased", || !path.exists());
}

pub(crate) fn agent_settings_are_read_only_and_its_login_is_shared(fixture: SandboxFixture) {
    let state = fixture.home().join(".claude");
    for name in [".credentials.json", "hooks/stop.sh", "statusline.sh", "../.claude.json"] {
        write_file(&state.join(name), "old\n");
    }
    fixture
        .configure("acp.agents.claude", json!({ "command": get_agent_program(), "args": [fixture.agent.directory()] }));
    fixture.start_gateway();
    let thread = fixture.spawn_ready_session("claude");
    let settings = ["settings.json", "hooks/stop.sh", "statusline.sh", "../.claude.json", "plugins/new"]
        .map(|name| state.join(name));
    let commands =
        [for_each_path("echo x > {}", &settings), for_each_path("mv {} ~/.claude/moved", &settings)].concat();
    fixture.assert_all_fail(thread, &commands);
    fixture.assert_script_succeeds(
        thread,
        "cd ~/.claude\ngrep old ../.claude.json\necho new > draft\nmv draft .credentials.json",
    );
    assert_eq!(fs::read_to_string(state.join(".credentials.json")).unwrap(), "new\n");
}

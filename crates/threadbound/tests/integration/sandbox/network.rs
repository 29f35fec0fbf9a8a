//! `network = "allowlist"`, host approvals and `permissions = "auto"`. Every target is a mock on loopback.

use std::net::UdpSocket;
use std::{fs, thread};

use serde_json::{Value, json};
use threadbound_testkit::discord::Id;
use threadbound_testkit::harness::Signal;
use threadbound_testkit::wait::wait_until;

use crate::fixture::SandboxFixture;
use crate::fixtures::harness::HarnessExt;
use crate::fixtures::http_mock::{HttpMock, MOCK_BODY};
use crate::fixtures::repository::create_repository;

const ONCE: &str = "Allow for this turn";
const ALWAYS: &str = "Always for this project";
const TITLE: &str = "unlisted host";

fn configure_allowlist(fixture: &SandboxFixture) -> HttpMock {
    let mock = HttpMock::start();
    fixture
        .configure("acp.sandbox.network", "allowlist")
        .configure("acp.sandbox.allowedHosts", [mock.format_address()]);
    mock
}

/// Runs `script`, and calls `answer` once its host approval is posted.
fn run_with_approval(fixture: &SandboxFixture, thread: Id, script: &str, answer: impl FnOnce()) -> String {
    thread::scope(|scope| {
        let output = scope.spawn(|| fixture.run_script(thread, script));
        fixture.wait_for_button(thread, ONCE);
        answer();
        output.join().unwrap()
    })
}

fn click(fixture: &SandboxFixture, thread: Id, label: &str) {
    fixture.click(thread, label);
}

pub(crate) fn parallel_requests_ask_once_and_continue_after_a_gateway_kill(fixture: SandboxFixture) {
    let mock = configure_allowlist(&fixture);
    let thread = fixture.start_with_session();
    let curl = mock.format_curl("");
    let script = format!("{curl} & {curl} & {curl} --proxytunnel & wait; {curl}");

    let output = run_with_approval(&fixture, thread, &script, || {
        fixture.kill_and_restart();
        assert_eq!(mock.list_requests(), [""; 0]);
        click(&fixture, thread, ONCE);
    });

    fixture.wait_for_bot_text(thread, "✅");
    assert_eq!((output, fixture.count_occurrences(thread, "✅")), (MOCK_BODY.repeat(4), 1));
    let output = run_with_approval(&fixture, thread, &curl, || click(&fixture, thread, "Deny"));
    assert!(output.contains("access to it was denied"), "{output}");
    assert_eq!(mock.list_requests().len(), 4);
}

pub(crate) fn always_applies_to_other_sessions_until_it_is_revoked(fixture: SandboxFixture) {
    let mock = configure_allowlist(&fixture);
    let (first, curl) = (fixture.start_with_session(), mock.format_curl(""));
    assert_eq!(run_with_approval(&fixture, first, &curl, || click(&fixture, first, ALWAYS)), MOCK_BODY);
    fixture.kill_and_restart();

    let second = fixture.spawn_ready_session("");
    assert_eq!(fixture.run_script(second, &curl), MOCK_BODY);
    fixture.send_and_expect(second, "/acp hosts", "unlisted.localhost");
    let grants: Value = serde_json::from_str(&fixture.run_cli(&["hosts", "--json"]).stdout).unwrap();
    assert_eq!(grants[0]["host"], "unlisted.localhost");

    assert!(fixture.run_cli(&["hosts", "revoke", "unlisted.localhost"]).status.success());

    fixture.send_and_expect(second, "/acp hosts revoke unlisted.localhost", "no stored approval");
    // The revocation may also end the loop by closing a connection, in which case the next request needs the approval.
    let request = format!("{curl} | grep -q {MOCK_BODY}");
    let script = format!("while {request}; do :; done; {request} || echo refused");
    assert_eq!(run_with_approval(&fixture, second, &script, || click(&fixture, second, "Deny")), "refused");
}

pub(crate) fn proxy_is_the_only_way_out_and_own_servers_work(fixture: SandboxFixture) {
    let (listed, unlisted) = (configure_allowlist(&fixture), HttpMock::start());
    let udp_mock = UdpSocket::bind("127.0.0.1:0").unwrap();
    let thread = fixture.start_with_session();
    let run_python = |code: &str| fixture.run_script(thread, &format!("python3 - <<'END'\nimport socket\n{code}\nEND"));

    assert_eq!(run_python("print(*(name for _, name in socket.if_nameindex()))"), "lo");
    let output = run_python("socket.socket(socket.AF_VSOCK)");
    assert!(output.contains("PermissionError"), "{output}");
    let udp_port = udp_mock.local_addr().unwrap().port();
    run_python(&format!("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_port}))"));
    udp_mock.set_nonblocking(true).unwrap();
    assert!(udp_mock.recv(&mut [0]).is_err());
    let url = format!("http://{}/", unlisted.format_address());
    fixture.assert_all_fail(thread, &["--noproxy '*'", "--noproxy ''"].map(|flag| format!("curl -f {flag} {url}")));
    assert_eq!((unlisted.list_requests().len(), fixture.count_occurrences(thread, TITLE)), (0, 0));

    assert_eq!(fixture.run_script(thread, &format!("curl -sS http://{}/", listed.format_address())), MOCK_BODY);
    let own_server = "import http.server, threading, urllib.request
server = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print('status', urllib.request.urlopen(f'http://localhost:{server.server_port}/').status)";
    let output = run_python(own_server);
    assert!(output.ends_with("status 200"), "{output}");
}

pub(crate) fn upstream_proxy_is_used_and_its_password_is_hidden(mut fixture: SandboxFixture) {
    let upstream = configure_allowlist(&fixture);
    fixture.set_env("http_proxy", format!("http://user:upstream-password@{}", upstream.format_address()));
    // The gateway itself must reach the Discord simulator.
    fixture.set_env("no_proxy", "127.0.0.1");
    // An address for documentation, which only the mock is told.
    fixture.configure("acp.sandbox.allowedHosts", ["192.0.2.1"]).configure("acp.envAllowlist", ["PATH", "HOME"]);
    let thread = fixture.start_with_session();

    assert_eq!(fixture.run_script(thread, "curl -sS http://192.0.2.1/path"), MOCK_BODY);

    assert_eq!(upstream.list_requests(), ["GET http://192.0.2.1/path HTTP/1.1"]);
    fixture.assert_all_fail(thread, &["cat /proc/[0-9]*/environ | grep -a 'upstream-passwor[d]'".into()]);
}

pub(crate) fn auto_approves_requests_but_no_host_and_ends_with_the_allowlist(fixture: SandboxFixture) {
    let (mock, shop) = (configure_allowlist(&fixture), fixture.workspace().join("shop"));
    create_repository(&shop);
    fixture.configure("acp.projects.shop", json!({ "cwd": shop, "worktree": true, "permissions": "auto" }));
    fixture.start_gateway();
    let thread = fixture.spawn_ready_session("--project shop");

    fixture.send_and_expect(thread, "do: ask make test", "Outcome: allow.");
    assert_eq!(run_with_approval(&fixture, thread, &mock.format_curl(""), || click(&fixture, thread, ONCE)), MOCK_BODY);

    fixture.configure("acp.sandbox.network", "open").signal_gateway(Signal::HUP);
    wait_until("the config is reloaded", || fixture.read_log().contains("reloaded"));
    fixture.send_and_expect(thread, "do: ask make deploy", "the network is open");
    fixture.wait_for_button(thread, "Reject");
    fixture.wait_for_bot_text(fixture.spawn_thread("--project shop"), "the network is open");
}

pub(crate) fn approve_flag_of_the_cli_denies_a_host(fixture: SandboxFixture) {
    let (mock, script) = (configure_allowlist(&fixture), fixture.agent.directory().join("fetch"));
    fs::write(&script, mock.format_curl("")).unwrap();
    fixture.start_gateway();

    let report =
        fixture.run_cli(&["spawn", "--wait", "--approve", "--", &format!("do: shell sh {}", script.display())]);

    assert!(report.stderr.contains("acp.sandbox.allowedHosts") && mock.list_requests().is_empty(), "{report:?}");
}

pub(crate) fn allowlist_is_refused_without_a_network_namespace(fixture: SandboxFixture) {
    configure_allowlist(&fixture);
    fixture.start_gateway();
    let report = fixture.run_cli(&["spawn"]);
    assert!(!report.status.success() && report.stderr.contains("needs bubblewrap"), "{report:?}");
    assert!(fixture.agents().is_empty());
}

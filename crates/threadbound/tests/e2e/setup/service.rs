//! Tests `service` with mock `systemctl` and `launchctl` scripts that only record their arguments.

use std::fs;
use std::os::unix::fs::symlink;

use rustix::process::Signal;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::home::{ProcessOutput, RunningProcess, TestHome};
use crate::setup::fixture::{build_isolated_command, install_script};

const UNIT_PATH: &str = ".config/systemd/user/threadbound.service";
const ACCOUNT_CONFIG: &str = "[channels.discord]\napiBase = 'http://127.0.0.1:1'\n";

fn create_home_with_manager(manager: &str) -> TestHome {
    let home = TestHome::new();
    install_script(&home, manager, r#"echo "$@" >> "$HOME/calls""#);
    home
}

fn read_manager_calls(home: &TestHome) -> String {
    fs::read_to_string(home.path("calls")).unwrap_or_default()
}

fn run_cli(home: &TestHome, args: &str) -> ProcessOutput {
    RunningProcess::spawn(build_isolated_command(home, args)).close_stdin_and_wait()
}

/// Runs `service install` and simulates the service manager: starts the gateway once a recorded call contains
/// `start_command`.
fn install_service(home: &TestHome, flags: &str, start_command: &str) -> RunningProcess {
    let install_process = RunningProcess::spawn(build_isolated_command(home, &format!("service install {flags}")));
    wait_until("the service is started", || read_manager_calls(home).contains(start_command));
    let gateway = home.start_gateway();
    assert!(install_process.close_stdin_and_wait().expect_success().contains("The gateway is running"));
    gateway
}

#[test]
fn install_starts_a_unit_and_uninstall_leaves_no_agent() {
    let home = create_home_with_manager("systemctl");
    let printed_unit = run_cli(&home, "service print").expect_success();
    assert!(!home.path(UNIT_PATH).exists() && read_manager_calls(&home).is_empty());
    let gateway = install_service(&home, "", "restart");
    assert_eq!(fs::read_to_string(home.path(UNIT_PATH)).unwrap(), printed_unit);
    assert_eq!(
        read_manager_calls(&home),
        "--user daemon-reload\n--user enable threadbound.service\n--user restart threadbound.service\n"
    );
    run_cli(&home, "service install").expect_success();

    home.run_command("spawn demo hello").expect_success();
    gateway.signal_and_wait(Signal::TERM);
    assert_ne!(home.list_processes(), []);
    run_cli(&home, "service uninstall").expect_success();
    assert!(read_manager_calls(&home).ends_with("--user disable --now threadbound.service\n--user daemon-reload\n"));
    wait_until("no agent is left", || home.list_processes().is_empty());
    assert!(run_cli(&home, "service uninstall").expect_success().contains("No service is installed"));
}

#[test]
fn the_unit_has_this_shells_path_and_none_of_its_secrets() {
    let home = TestHome::new();
    home.write_config(&format!("{ACCOUNT_CONFIG}token = 'hunter2'"));
    fs::create_dir(home.path("bin")).unwrap();
    symlink(env!("CARGO_BIN_EXE_threadbound"), home.path("bin/threadbound")).unwrap();
    let (mut print, bin) = (home.build_command("service print"), home.path("bin").display().to_string());
    print.env("PATH", format!("{bin}:.::/100% mine:{bin}")).env("XDG_STATE_HOME", home.path("state"));
    print.env("OPENAI_API_KEY", "hunter2").env("HTTPS_PROXY", "http://me:hunter2@127.0.0.1:1");
    let unit = RunningProcess::spawn(print).close_stdin_and_wait().expect_success();
    let (start, path) = (format!("ExecStart=\"{bin}/threadbound\""), format!("\"PATH={bin}:/100%% mine\"\n"));
    for expected in [&start, &path, "XDG_STATE_HOME=", "\nKillMode=process\n", "\nExecReload=kill -HUP $MAINPID\n"] {
        assert!(unit.contains(expected), "{expected} in {unit}");
    }
    assert!(!unit.contains("hunter2"), "{unit}");
}

#[test]
fn a_service_that_could_not_work_is_not_installed() {
    let home = create_home_with_manager("systemctl");
    let install_with_env = |name, value| {
        let mut install = build_isolated_command(&home, "service install");
        install.env(name, value);
        RunningProcess::spawn(install).close_stdin_and_wait()
    };
    install_with_env("LANG", "C\nExecStartPre=/bin/false").assert_failure_contains(&["control character"]);
    home.write_config("acp.controlPlane.store = 'postgres'");
    install_with_env("THREADBOUND_DATABASE_URL", "postgres://localhost/bot")
        .assert_failure_contains(&["`acp.controlPlane.urlFile`"]);
    home.write_config(ACCOUNT_CONFIG);
    install_with_env("DISCORD_BOT_TOKEN", "hunter2")
        .assert_failure_contains(&["`DISCORD_BOT_TOKEN`", "`channels.discord.tokenFile`"]);
    home.write_config(&format!("{ACCOUNT_CONFIG}token = 'hunter2'"));
    run_cli(&home, "service install").assert_failure_contains(&["`acp.defaultCwd`"]);
    home.write_config("");
    let _gateway = home.start_gateway();
    run_cli(&home, "service install").assert_failure_contains(&["already running on this store"]);
    assert!(!home.path(UNIT_PATH).exists() && read_manager_calls(&home).is_empty());
}

#[test]
fn user_written_unit_is_not_modified() {
    let home = create_home_with_manager("systemctl");
    home.write_file(UNIT_PATH, "# mine");
    for action in ["install", "uninstall"] {
        run_cli(&home, &format!("service {action}")).assert_failure_contains(&["was not modified"]);
    }
    assert_eq!(
        (fs::read_to_string(home.path(UNIT_PATH)).unwrap(), read_manager_calls(&home)),
        ("# mine".into(), String::new())
    );
}

#[test]
fn manager_error_and_omitted_api_keys_are_reported() {
    let home = TestHome::new();
    install_script(&home, "systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    let mut install = build_isolated_command(&home, "service install");
    install.env("OPENAI_API_KEY", "a-dummy-key-0123456789");
    let output = RunningProcess::spawn(install).close_stdin_and_wait();
    output.assert_failure_contains(&[
        "daemon-reload` failed",
        "Failed to connect to bus",
        "does not inherit `OPENAI_API_KEY`",
    ]);
    assert!(!output.stderr.contains("a-dummy-key") && !home.path(UNIT_PATH).exists());
}

#[test]
fn launchd_plist_does_not_kill_keepers() {
    let home = create_home_with_manager("launchctl");
    let _gateway = install_service(&home, "--manager launchd", "bootstrap gui/");
    let file = home.path("Library/LaunchAgents/threadbound.plist");
    assert!(fs::read_to_string(&file).unwrap().contains("<key>AbandonProcessGroup</key><true/>"));
    run_cli(&home, "service uninstall --manager launchd").expect_success();
    assert!(!file.exists() && read_manager_calls(&home).lines().last().unwrap().starts_with("bootout gui/"));
}

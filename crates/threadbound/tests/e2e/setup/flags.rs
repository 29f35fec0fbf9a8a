//! Non-interactive `init`, and shell completions.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::{Discord, OWNER, TOKEN};

use crate::fixtures::home::{RunningProcess, TestHome};
use crate::fixtures::repository::create_repository;
use crate::setup::fixture::{CONFIG_PATH, SetupFixture};

#[test]
fn flags_and_a_token_file_give_a_bot_that_answers() {
    let fixture = SetupFixture::new(Discord::start());
    let directory = r#"a "b" \c"#;
    fixture.home.write_file(&format!("{directory}/README"), "");
    fixture.home.write_file("token", &format!("\u{feff}{TOKEN}\r\n"));
    let mut init =
        fixture.build_init_command(&format!("--token-file ../token --owner {OWNER} --agent Demo --workspace"));
    init.arg(format!("~/{directory}"));
    assert!(
        RunningProcess::spawn(init)
            .close_stdin_and_wait()
            .expect_success()
            .contains("contains a secret, and is accessible to all users")
    );
    assert!(fixture.read_config().contains("tokenFile") && !fixture.read_config().contains(TOKEN));
    let _gateway = fixture.start_gateway();
    fixture.mention_and_expect("hello", "You said: hello");
    assert!(fixture.home.list_sessions()[0]["cwd"].as_str().unwrap().ends_with(directory));
}

#[test]
fn first_mention_in_a_repository_gets_a_worktree_that_is_set_up() {
    let fixture = SetupFixture::new(Discord::start());
    let repository = fixture.home.path("shop");
    create_repository(&repository);
    fs::create_dir_all(fixture.home.path("bin")).unwrap();
    symlink("/usr/bin/git", fixture.home.path("bin/git")).unwrap();
    let mut init = fixture.build_init_command(&format!("--owner {OWNER} --agent demo --token-file"));
    fixture.home.write_file("token", TOKEN);
    init.arg(fixture.home.path("token")).args(["--setup-command", "echo > installed", "--workspace"]).arg(&repository);
    RunningProcess::spawn(init).close_stdin_and_wait().expect_success();
    let _gateway = fixture.start_gateway();

    fixture.mention_and_expect("hello", "You said: hello");

    let cwd = PathBuf::from(fixture.home.list_sessions()[0]["cwd"].as_str().unwrap());
    assert_eq!([cwd, repository].map(|directory| directory.join("installed").exists()), [true, false]);
}

#[test]
fn token_from_the_environment_is_not_written_to_the_config() {
    let fixture = SetupFixture::new(Discord::start());
    let mut init = fixture.build_init_command(&format!("--owner {OWNER}"));
    init.env("DISCORD_BOT_TOKEN", TOKEN);
    RunningProcess::spawn(init).close_stdin_and_wait().expect_success();
    assert!(fixture.read_config().contains("comes from DISCORD_BOT_TOKEN") && !fixture.read_config().contains(TOKEN));
}

#[test]
fn missing_or_invalid_flags_are_reported_and_nothing_is_written() {
    let fixture = SetupFixture::new(Discord::start());
    let (files_before, required_flags) = (fixture.list_home_paths(), format!("--token-stdin --owner {OWNER}"));
    for (flags, expected_error) in [
        (format!("--owner {OWNER}"), "`--token-file`"),
        (format!("--token-file {TOKEN}"), "regular file"),
        ("--token-stdin".into(), "`--owner`"),
        ("--token-stdin --owner alice".into(), "not a user id"),
        (format!("{required_flags} --platform irc"), "Unknown platform"),
        (format!("{required_flags} --agent clod"), "no agent called"),
        (format!("{required_flags} --workspace nowhere"), "is not a directory"),
        (format!("{required_flags} --config new.json5"), "TOML"),
        (format!("{required_flags} --config /dev/null/config.toml"), "Cannot write"),
    ] {
        let output = fixture.run_init_with_input(TOKEN, &flags);
        output.assert_failure_contains(&[expected_error]);
        assert!(!format!("{output:?}").contains(TOKEN));
    }
    let output = fixture.run_init_with_input("revoked.token", &required_flags);
    assert!(output.exit_code == Some(1) && output.stdout.contains("rejected the bot token"), "{output:?}");
    fixture.platform.update_settings(|settings| settings.message_content_intent = false);
    let output = fixture.run_init_with_input(TOKEN, &required_flags);
    assert!(output.exit_code == Some(1) && output.stdout.contains("Message Content Intent is off"), "{output:?}");
    assert_eq!(fixture.list_home_paths(), files_before);
}

#[test]
fn home_directory_is_never_the_implicit_workspace() {
    let fixture = SetupFixture::new(Discord::start());
    let mut init = fixture.build_init_command(&format!("--owner {OWNER}"));
    init.env("DISCORD_BOT_TOKEN", TOKEN).current_dir(fixture.home.path(""));
    RunningProcess::spawn(init).close_stdin_and_wait().assert_failure_contains(&["`--workspace`"]);
}

#[test]
fn only_force_replaces_a_config_and_a_link_is_not_written_through() {
    let fixture = SetupFixture::new(Discord::start());
    fixture.home.write_file("dotfiles/config.toml", "# mine");
    fixture.home.write_file(&format!("{CONFIG_PATH}.old-1"), "# older");
    symlink(fixture.home.path("dotfiles/config.toml"), fixture.home.path(CONFIG_PATH)).unwrap();
    let flags = format!("--token-stdin --owner {OWNER}");
    fixture.run_init_with_input(TOKEN, &flags).assert_failure_contains(&["already", "`--force`"]);
    fixture.run_init_with_input(TOKEN, &format!("{flags} --force")).expect_success();
    let read = |name: &str| fs::read_to_string(fixture.home.path(name)).unwrap();
    let contents = ["dotfiles/config.toml", &format!("{CONFIG_PATH}.old-1"), &format!("{CONFIG_PATH}.old-2")].map(read);
    assert_eq!(contents, ["# mine", "# older", "# mine"]);

    let _gateway = fixture.start_gateway();
    fixture
        .run_init_with_input(TOKEN, "--token-stdin --force")
        .assert_failure_contains(&["could consume its messages"]);
}

#[test]
fn a_second_platform_is_added_and_the_rest_of_the_config_is_kept() {
    let fixture = SetupFixture::new(Discord::start());
    // Port 1 on loopback refuses the doctor's connection.
    let original = "# Mine.\n[acp]\ndefaultAgent = 'demo' # For now.\n\n[channels.telegram]\ntoken = '1:a'\n\
        apiBase = 'http://127.0.0.1:1'\nallowFrom = ['7']\n";
    fixture.home.write_config(original);
    let flags = format!("--platform discord --token-stdin --owner {OWNER}");
    fixture.run_init_with_input(TOKEN, &format!("{flags} --agent demo")).assert_failure_contains(&["`--agent`"]);

    let output = fixture.run_init_with_input(TOKEN, &flags);

    assert!(fixture.read_config().starts_with(&format!("{original}\n[channels.discord]\n")), "{output:?}");
    fixture.run_init_with_input(TOKEN, &flags).assert_failure_contains(&["already has `channels.discord`"]);
    let _gateway = fixture.start_gateway();
    fixture.mention_and_expect("hello", "You said: hello");
}

#[test]
fn a_logged_out_agent_fails_the_doctor_but_the_answers_are_kept() {
    let fixture = SetupFixture::new(Discord::start());
    fixture.install_agent("codex-acp").enable_behavior(AgentBehavior::LoggedOutAtStart);
    let output = fixture.run_init_with_input(TOKEN, &format!("--token-stdin --owner {OWNER}"));
    assert!(output.exit_code == Some(1) && output.stdout.contains("Fix the errors above"), "{output:?}");
    assert!(fixture.read_config().contains("defaultAgent = \"codex\""));
}

#[test]
fn agent_without_an_approval_mode_is_not_made_the_default() {
    let fixture = SetupFixture::new(Discord::start());
    fixture.install_agent("antigravity");
    let output = fixture.run_init_with_input(TOKEN, &format!("--token-stdin --owner {OWNER}"));
    assert!(!fixture.read_config().contains("defaultAgent = \"antigravity\""), "{}", fixture.read_config());
    assert!(output.stdout.contains("has no approval mode"), "{output:?}");
}

#[test]
fn bash_completes_commands_whatever_the_config_holds() {
    let home = TestHome::new();
    home.write_config("not a config");
    let mut bash = std::process::Command::new("bash");
    let completion_script =
        "COMP_WORDS=(threadbound service un); COMP_CWORD=2; _threadbound threadbound un service; echo $COMPREPLY";
    home.write_file(
        "script",
        &format!("{}\n{completion_script}", home.run_command("completions bash").expect_success()),
    );
    assert_eq!(bash.arg(home.path("script")).output().unwrap().stdout, b"uninstall\n");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        assert!(home.run_command(&format!("completions {shell}")).expect_success().contains("token-stdin"));
    }
}

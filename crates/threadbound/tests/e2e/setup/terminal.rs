//! Interactive `init` on a terminal.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use rustix::termios::tcgetattr;
use threadbound_testkit::agent::AgentBehavior;
use threadbound_testkit::discord::{APPLICATION, Discord, GENERAL, OTHER_BOT, OWNER, STRANGER, TOKEN};
use threadbound_testkit::matrix::Matrix;
use threadbound_testkit::platform::{Platform, TestUser};
use threadbound_testkit::slack::Slack;
use threadbound_testkit::telegram::Telegram;
use threadbound_testkit::wait::wait_until;

use crate::fixtures::home::RunningProcess;
use crate::setup::fixture::{CONFIG_PATH, SetupFixture, wait_for_pairing_code};

const ENTER: &str = "\r";

fn with_enter(text: &str) -> String {
    format!("{text}\r")
}

#[test]
fn interactive_init_configures_a_bot_that_answers_in_a_thread() {
    let fixture = SetupFixture::new(Discord::start());
    fixture.install_agent("codex-acp").enable_behavior(AgentBehavior::LoggedOutAtStart);
    fixture.install_agent("gemini");
    let mut init = fixture.spawn_init_on_terminal("");
    init.send_at_prompt("Which is the default agent? [gemini]", ENTER);
    init.send_at_prompt("Which platform", ENTER);
    init.send_at_prompt("Paste the bot token", &with_enter(TOKEN));
    fixture.send_direct_message(TestUser::Owner, &wait_for_pairing_code(&init, 0));
    init.send_at_prompt(&format!("whose id is {OWNER}"), ENTER);
    init.send_at_prompt("Which directory", ENTER);
    let screen = init.wait().expect_success();
    println!("{screen}{}", fixture.read_config());

    let invite = format!("https://discord.com/oauth2/authorize?client_id={APPLICATION}");
    for expected in ["`codex` is not logged in", "codex-acp cli login", &invite, "0 errors", "threadbound serve"] {
        assert!(screen.contains(expected), "{expected}");
    }
    assert!(!screen.contains(TOKEN));
    let mode = |path| fixture.home.path(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(CONFIG_PATH), mode(".config/threadbound")), (0o600, 0o700));
    assert_eq!(fixture.home.list_processes(), []);

    let _gateway = fixture.start_gateway();
    let thread = fixture.mention_and_expect("do: cwd", "Cwd: ");
    assert!(thread.contains("gemini") && thread.contains("/project"), "{thread}");
    assert_eq!(fixture.platform.list_violations(), [""; 0]);
}

#[test]
fn invalid_token_and_missing_intent_are_reported_and_can_be_fixed_interactively() {
    let fixture = SetupFixture::new(Discord::start());
    fixture.platform.update_settings(|settings| settings.message_content_intent = false);
    let mut init = fixture.spawn_init_on_terminal(&format!("--platform Discord --owner {OWNER} --workspace ."));
    init.send_at_prompt("Paste the bot token", &with_enter("\"hunter2\""));
    init.send_at_prompt("Invalid Discord bot token", &with_enter("revoked.hunter2"));
    init.send_at_prompt("Discord rejected the bot token", &with_enter(&format!(" Bot {TOKEN} ")));
    init.send_at_prompt("Message Content Intent is off", "");
    init.stdout.wait_for_text(&format!("https://discord.com/developers/applications/{APPLICATION}/bot"));
    assert!(!fixture.home.path(CONFIG_PATH).exists());
    fixture.platform.update_settings(|settings| settings.message_content_intent = true);
    init.send_input(ENTER);
    let screen = init.wait().expect_success();
    assert!(!screen.contains("hunter2") && !screen.contains(TOKEN), "{screen}");
    assert!(screen.contains("No coding agent is on PATH") && screen.contains("npm install"), "{screen}");
    assert!(fixture.read_config().contains(TOKEN));
}

#[test]
fn only_a_user_with_the_newest_code_whom_the_terminal_confirms_becomes_the_owner() {
    let fixture = SetupFixture::new(Discord::start());
    let mut init = fixture.spawn_init_on_terminal("--platform discord --workspace .");
    init.send_at_prompt("Paste the bot token", &with_enter(TOKEN));
    let first = wait_for_pairing_code(&init, 0);
    fixture.send_direct_message(TestUser::Owner, "hello");
    let chat = fixture.platform.open_dm(OWNER);
    fixture.platform.wait_until(|state| state.bot_text(chat).contains("being set up"));
    fixture.platform.send_message(OTHER_BOT, GENERAL, &first);
    fixture.send_direct_message(TestUser::Unauthorized, &first);
    init.send_at_prompt(&format!("whose id is {STRANGER}"), &with_enter("No"));
    let second = wait_for_pairing_code(&init, 1);
    fixture.send_direct_message(TestUser::Unauthorized, &first);
    fixture.platform.send_message(OWNER, GENERAL, &format!("`{} {}`", &second[..4], &second[4..]));
    init.send_at_prompt(&format!("whose id is {OWNER}"), &with_enter("y"));
    init.wait().expect_success();
    assert!(fixture.read_config().contains(&format!("allowFrom = [\"{OWNER}\"]")));
}

#[test]
fn ctrl_c_at_any_question_leaves_the_terminal_and_the_disk_as_they_were() {
    let steps = ["Which platform", "Paste the bot token", "this code", "Is that you", "Which directory"];
    for interrupted_step in 0..steps.len() {
        let fixture = SetupFixture::new(Discord::start());
        let (files_before, mut init) = (fixture.list_home_paths(), fixture.spawn_init_on_terminal(""));
        let terminal = init.stdin.as_ref().unwrap().try_clone().unwrap();
        let read_terminal_modes = || format!("{:?}", tcgetattr(&terminal).unwrap());
        let before = read_terminal_modes();
        for step in &steps[..interrupted_step] {
            match *step {
                "this code" => fixture.send_direct_message(TestUser::Owner, &wait_for_pairing_code(&init, 0)),
                "Paste the bot token" => init.send_at_prompt(step, &with_enter(TOKEN)),
                _ => init.send_at_prompt(step, ENTER),
            }
        }
        init.stdout.wait_for_text(steps[interrupted_step]);
        assert_eq!(read_terminal_modes() != before, steps[interrupted_step] == "Paste the bot token");
        let output = init.signal_and_wait(Signal::INT);
        assert!(output.exit_code == Some(130) && output.stdout.contains("Nothing was written"), "{output:?}");
        assert_eq!(
            (read_terminal_modes(), fixture.list_home_paths(), fixture.home.list_processes()),
            (before, files_before, vec![])
        );
    }
}

#[test]
fn ctrl_c_while_the_doctor_tries_an_agent_leaves_no_config_and_no_process() {
    let fixture = SetupFixture::new(Discord::start());
    let agent = fixture.install_agent("kimi");
    let mut init = fixture.spawn_init_on_terminal(&format!("--platform discord --owner {OWNER} --workspace ."));
    init.send_at_prompt("Paste the bot token", "");
    agent.enable_behavior(AgentBehavior::NeverInitialize);
    let files_before = fixture.list_home_paths();
    init.send_input(with_enter(TOKEN));
    wait_until("the agent is tried again", || agent.calls("initialize").len() == 2);
    assert_eq!(init.signal_and_wait(Signal::INT).exit_code, Some(130));
    wait_until("the agent and its keeper end", || fixture.home.list_processes().is_empty());
    assert_eq!(fixture.list_home_paths(), files_before);
}

#[test]
fn a_config_is_replaced_only_after_a_yes_and_is_kept() {
    let fixture = SetupFixture::new(Discord::start());
    fixture.home.write_config("# mine");
    let flags = format!("--platform discord --owner {OWNER}");
    let mut init = fixture.spawn_init_on_terminal(&flags);
    init.send_at_prompt("Replace it", ENTER);
    assert_eq!((init.wait().exit_code, fixture.read_config()), (Some(1), "# mine".into()));

    let mut init = fixture.spawn_init_on_terminal(&flags);
    init.send_at_prompt("Replace it", &with_enter("yes"));
    init.send_at_prompt("Paste the bot token", &with_enter(TOKEN));
    init.send_at_prompt("Which directory", &with_enter("~/nowhere"));
    init.send_at_prompt("is not a directory", &with_enter("~"));
    assert!(init.wait().expect_success().contains("The config file is inside that directory"));
    assert_eq!(fs::read_to_string(fixture.home.path(&format!("{CONFIG_PATH}.old-1"))).unwrap(), "# mine");
}

fn start_init_and_enter_token<P: Platform>(fixture: &SetupFixture<P>) -> RunningProcess {
    let mut init = fixture.spawn_init_on_terminal("--workspace .");
    init.send_at_prompt("Which platform", &with_enter(fixture.platform.name()));
    init.send_at_prompt("Paste the bot token", &with_enter(&fixture.get_account_setting("token")));
    init
}

#[test]
fn on_slack_it_takes_both_tokens() {
    let fixture = SetupFixture::new(Slack::start());
    let mut init = start_init_and_enter_token(&fixture);
    init.send_at_prompt("Paste the app-level token", &with_enter(&fixture.get_account_setting("appToken")));
    fixture.send_direct_message(TestUser::Owner, &wait_for_pairing_code(&init, 0));
    init.send_at_prompt("Is that you", ENTER);
    init.wait().expect_success();
    let _gateway = fixture.start_gateway();
    fixture.mention_and_expect("hello", "You said: hello");
}

#[test]
fn on_telegram_the_pairing_code_is_not_redelivered_as_a_prompt() {
    let fixture = SetupFixture::new(Telegram::start());
    let mut init = start_init_and_enter_token(&fixture);
    let code = wait_for_pairing_code(&init, 0);
    fixture.send_direct_message(TestUser::Owner, &code);
    init.send_at_prompt("Is that you", ENTER);
    init.wait().expect_success();
    let _gateway = fixture.start_gateway();
    fixture.send_direct_message(TestUser::Owner, "hello");
    let chat = fixture.wait_for_bot_text(&fixture.platform.open_direct_chat(TestUser::Owner), "You said: hello");
    assert!(!chat.contains(&code), "{chat}");
}

#[test]
fn on_matrix_the_owner_types_their_id() {
    let fixture = SetupFixture::new(Matrix::start());
    let mut init = start_init_and_enter_token(&fixture);
    init.send_at_prompt("your own user id", &with_enter("owner"));
    init.send_at_prompt("not a user id", &with_enter(&fixture.get_account_setting("allowFrom/0")));
    init.wait().expect_success();
    let _gateway = fixture.start_gateway();
    fixture.mention_and_expect("hello", "You said: hello");
}

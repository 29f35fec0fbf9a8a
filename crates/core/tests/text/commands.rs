//! Parsing of commands from typed text, menus and buttons.

use proptest::prelude::*;
use threadbound_core::command::{
    ApprovalDecision, CATALOG, Command, Mode, Spawn, ThreadMode, compose_command, format_choose_command, format_help,
    format_stop_command, parse,
};
use threadbound_core::error::Code;
use threadbound_core::id::{ApprovalId, RunId};
use threadbound_core::text::length;

fn parse_command(text: &str) -> Command {
    parse(text).unwrap().unwrap()
}

fn parse_spawn(text: &str) -> Spawn {
    let Command::Spawn(spawn) = parse_command(text) else { panic!("{text} is no spawn") };
    spawn
}

fn get_error_cause(text: &str) -> String {
    let error = parse(text).unwrap_err();
    assert_eq!(error.code, Code::InvalidCommand);
    assert!(error.fix.starts_with("Usage: `/") || error.fix.starts_with("`/acp help`"), "{error}");
    error.cause
}

fn some(text: &str) -> Option<String> {
    Some(text.to_owned())
}

#[test]
fn non_command_text_goes_to_the_agent() {
    for text in ["", "hello", "/compact", "/acpx spawn", "/newer", "/new/file.rs", "!new", "acp", "see /acp help", "/"]
    {
        assert_eq!(parse(text), Ok(None), "{text}");
    }
}

#[test]
fn every_command_is_parsed() {
    let answer = |id: Option<&str>, decision| Command::Answer { approval: id.map(Into::into), decision };
    let cases = [
        ("/acp", Command::Help),
        ("!acp --help", Command::Help),
        ("/acp help me", Command::Help),
        ("/acp sessions", Command::Sessions),
        ("/acp status --session api", Command::Status { session: some("api") }),
        ("/acp close 'my work'", Command::Close { session: some("my work") }),
        ("/acp close -- --odd", Command::Close { session: some("--odd") }),
        ("/acp cancel", Command::Cancel { session: None, run: None }),
        ("/acp cancel ab --run ab.2", Command::Cancel { session: some("ab"), run: Some("ab.2".into()) }),
        ("/acp steer use --force", Command::Steer { session: None, text: "use --force".into() }),
        ("/acp steer --session=api \"no\" way", Command::Steer { session: some("api"), text: "\"no\" way".into() }),
        ("/acp approve", answer(None, ApprovalDecision::Allow)),
        ("/acp approve 2", answer(None, ApprovalDecision::Choose(2))),
        ("/acp approve ab.q1 3", answer(Some("ab.q1"), ApprovalDecision::Choose(3))),
        ("/acp deny ab.q1", answer(Some("ab.q1"), ApprovalDecision::Deny)),
        ("/focus", Command::Focus { target: None }),
        ("/focus --session Api", Command::Focus { target: some("Api") }),
        ("!acp focus codex", Command::Focus { target: some("codex") }),
        ("/unfocus", Command::Unfocus),
        ("/new", Command::New),
        ("/acp reset", Command::New),
    ];
    for (text, expected) in cases {
        assert_eq!(parse_command(text), expected, "{text}");
    }
}

#[test]
fn typographic_quotes_and_dashes_parse_like_ascii_ones() {
    let expected = Spawn {
        agent: some("codex"),
        mode: Mode::Oneshot,
        thread: ThreadMode::Here,
        cwd: some("/srv/My Repo"),
        label: some("fix"),
        prompt: some("Go"),
        ..Spawn::default()
    };
    for text in [
        "/acp spawn codex --mode oneshot --thread here --cwd \"/srv/My Repo\" --label fix Go",
        "\u{feff} /ACP\u{a0}Spawn —Mode OneShot Codex –thread=HERE\r\n—cwd “/srv/My Repo” —label=‘fix’ — Go \r\n",
        "!Acp spawn --cwd=„/srv/My Repo“ --label 'fix' --thread here --mode=oneshot CODEX\nGo",
    ] {
        assert_eq!(parse_spawn(text), expected, "{text}");
    }
}

#[test]
fn a_prompt_arrives_byte_for_byte() {
    let prompt = "“Don't”  touch --mode\r\n\n  - it's \"open";
    assert_eq!(parse_spawn(&format!("/acp spawn claude {prompt}")).prompt, some(prompt));
    assert_eq!(parse_spawn("/acp spawn claude\n- one\n- two").prompt, some("- one\n- two"));
    assert_eq!(parse_spawn("/acp spawn -- --why not"), Spawn { prompt: some("--why not"), ..Spawn::default() });
}

#[test]
fn apostrophes_and_backslashes_are_part_of_a_value() {
    assert_eq!(parse_spawn("/acp spawn --label ‘Ann’s fix’").label, some("Ann’s fix"));
    assert_eq!(parse_spawn(r#"/acp spawn --cwd "C:\my repo\""#).cwd, some(r"C:\my repo\"));
}

#[test]
fn a_parse_error_names_its_cause_and_the_most_similar_word() {
    let cases = [
        ("/acp spwan", "`/acp` has no command `spwan`. Did you mean `spawn`?"),
        ("/acp xyzzy", "`/acp` has no command `xyzzy`."),
        ("/acp spawn --lable x", "`/acp spawn` has no option `--lable`. Did you mean `--label`?"),
        ("/acp steer --force it", "`/acp steer` has no option `--force`. If it starts the text, put `--` before it."),
        ("/acp spawn --mode one-shot", "`--mode` cannot be `one-shot`. Did you mean `oneshot`?"),
        ("/acp spawn --label --mode oneshot", "`--label` needs a value."),
        ("/acp spawn --label= codex", "`--label` needs a value."),
        ("/acp spawn --label \"\"", "`--label` needs a value."),
        ("/acp spawn --label \"a\nb\"", "The label must be one line of plain text."),
        ("/acp spawn --label \"a b", "Missing closing quote in `\"a b`."),
        ("/acp cancel a --session b", "The session is given twice."),
        ("/acp close my work", "Unexpected argument `work`. Put a value with spaces in quotes."),
        ("/acp steer", "`/acp steer` requires the argument `text`."),
        ("/acp approve 0", "Invalid choice `0`: expected a positive integer."),
        ("/acp approve ab.q1 always", "Invalid choice `always`: expected a positive integer."),
        ("/new <@1> idea", "`/new` takes no arguments, but got `<@1> idea`."),
    ];
    for (text, cause) in cases {
        assert_eq!(get_error_cause(text), cause);
    }
}

#[test]
fn label_and_cwd_have_length_limits() {
    for (flag, max) in [("label", 64), ("cwd", 4096)] {
        assert!(parse(&format!("/acp spawn --{flag} {}", "é".repeat(max))).is_ok());
        let cause = get_error_cause(&format!("/acp spawn --{flag} {}", "é".repeat(max + 1)));
        assert_eq!(cause, format!("The {flag} has {} characters; the limit is {max}.", max + 1));
    }
}

#[test]
fn a_huge_invalid_command_gets_a_short_error() {
    assert!(length(&get_error_cause(&format!("/acp {}", "x".repeat(100_000)))) < 100);
}

#[test]
fn button_commands_round_trip() {
    let run = RunId::new(&"ab12".into(), 3);
    assert_eq!(parse_command(&format_stop_command(&run)), Command::Cancel { session: None, run: Some(run) });
    let approval = ApprovalId::new(&"ab12".into(), 1);
    let chosen = parse_command(&format_choose_command(&approval, 2));
    assert_eq!(chosen, Command::Answer { approval: Some(approval), decision: ApprovalDecision::Choose(2) });
}

#[test]
fn help_and_the_catalog_fit_a_platform() {
    let help = format_help();
    assert!(length(&help) < 1800, "{help}");
    for spec in CATALOG {
        assert!(help.contains(&format!("`/{}", spec.path.join(" "))));
        assert!(spec.fields.iter().map(|field| field.summary).chain([spec.summary]).all(|text| length(text) < 100));
    }
}

#[test]
fn each_command_explains_its_own_flags() {
    for input in ["/acp spawn --help", "!acp help SPAWN"] {
        assert!(
            matches!(parse_command(input), Command::CommandHelp(text) if text.contains("`--worktree`: Work on a new branch"))
        );
    }
}

#[test]
fn every_choice_in_the_catalog_parses_to_a_distinct_command() {
    for spec in CATALOG {
        for field in spec.fields {
            let commands: Vec<_> = field
                .choices
                .iter()
                .map(|choice| {
                    // Without `turn`, `/acp rewind` lists the turns and ignores its flags.
                    let mut values = vec![(field.name, *choice)];
                    values.extend(spec.path.ends_with(&["rewind"]).then_some(("turn", "1")));
                    parse_command(&compose_command(spec.path, &values))
                })
                .collect();
            assert!(commands.iter().enumerate().all(|(index, parsed)| !commands[..index].contains(parsed)));
        }
    }
}

proptest! {
    #![proptest_config(crate::build_seeded_config())]

    #[test]
    fn any_menu_value_round_trips(
        agent in prop::option::of("[a-z\"'-]{1,4}"),
        label in prop::option::of("[ \"“”„'’—=-]{0,4}[a\"'-][ \"“”„'’\\\\]{0,4}"),
        prompt in prop::option::of("[ \n\"“—-]{0,4}[a\"-][ \r\n\u{feff}\"”a-]{0,6}"),
    ) {
        let given = [("prompt", &prompt), ("label", &label), ("agent", &agent)];
        let values: Vec<_> = given.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?))).collect();
        let input = compose_command(&["acp", "spawn"], &values);
        prop_assert_eq!(parse_spawn(&input), Spawn { agent, label, prompt, ..Spawn::default() });
    }

    #[test]
    fn anything_after_acp_is_a_command_or_a_short_error(
        text in "/acp (spawn|steer|cancel|approve|focus|new|x)( |--|—|=|\"|”|'|label|mode|session|1|é|`|\n){0,12}",
    ) {
        match parse(&text) {
            Ok(command) => prop_assert!(command.is_some()),
            Err(error) => prop_assert!(length(&error.to_string()) < 400 && !error.cause.contains('\n')),
        }
    }
}

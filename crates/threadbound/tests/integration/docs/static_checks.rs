//! Checks of every documentation page that do not run its examples.

use std::process::Command;

use threadbound_gateway::core::command;
use threadbound_testkit::harness::DiscordHarness;

use crate::{BINARY, Page};

/// `check` returns the errors in a page.
#[track_caller]
fn check_every_page(check: impl Fn(&Page) -> Vec<String>) {
    let errors_with_path =
        |page: &Page| check(page).iter().map(|error| format!("{}: {error}", page.path.display())).collect();
    assert_eq!(Page::load_all().iter().flat_map::<Vec<_>, _>(errors_with_path).collect::<Vec<_>>(), [""; 0]);
}

fn extract_inline_code(page: &Page) -> Vec<String> {
    page.prose().split('`').skip(1).step_by(2).map(|code| code.replace('\n', " ")).collect()
}

fn extract_anchors(page: &Page) -> Vec<String> {
    let slug = |title: &str| {
        title
            .to_lowercase()
            .replace(' ', "-")
            .replace(|character: char| !character.is_alphanumeric() && character != '-', "")
    };
    page.prose()
        .lines()
        .filter(|line| line.starts_with('#'))
        .map(|line| slug(line.trim_start_matches(['#', ' '])))
        .collect()
}

#[test]
fn every_link_resolves() {
    check_every_page(|page| {
        let is_broken = |link: &&str| {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
            !target.exists()
                || !(anchor.is_empty()
                    || extract_anchors(&Page::load(target)).iter().any(|candidate| candidate == anchor))
        };
        let prose = page.prose();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        links.filter(|link| !link.contains("://")).filter(is_broken).map(str::to_owned).collect()
    });
}

#[test]
fn every_subcommand_and_flag_exists() {
    let is_invalid = |line: &str| {
        let words: Vec<_> = line.split_whitespace().take_while(|word| !word.starts_with(['#', '|', '>'])).collect();
        let is_name = |word: &&&str| word.starts_with(char::is_lowercase) && word.chars().all(char::is_alphabetic);
        let names: Vec<_> = words.iter().take_while(is_name).take(2).collect();
        let run_help = |depth| Command::new(BINARY).arg("help").args(&names[..depth]).output().unwrap();
        let mut help_outputs = (names.len().min(1)..=names.len()).rev().map(run_help);
        let Some(help) = help_outputs.find(|help| help.status.success()) else { return names != [&"mcp"] };
        let mut flags = words.iter().filter(|word| word.starts_with("--")).filter_map(|flag| flag.split('=').next());
        flags.any(|flag| !String::from_utf8_lossy(&help.stdout).contains(flag))
    };
    check_every_page(|page| {
        let lines =
            page.code_blocks("sh").into_iter().flat_map(str::lines).map(str::to_owned).chain(extract_inline_code(page));
        let has_invalid_command = |line: &String| {
            let mut commands = line.split(['|', '(']).filter_map(|part| part.trim_start().strip_prefix("threadbound "));
            commands.any(is_invalid)
        };
        lines.filter(has_invalid_command).collect()
    });
}

#[test]
fn every_chat_command_exists() {
    check_every_page(|page| {
        let is_unknown = |code: &String| {
            let parse_error = command::parse(code).err().filter(|_| code.contains("acp "));
            parse_error.is_some_and(|error| error.cause.contains("has no command"))
        };
        extract_inline_code(page).into_iter().filter(is_unknown).collect()
    });
}

#[test]
fn every_config_names_only_keys_that_exist() {
    check_every_page(|page| {
        let find_config_error = |block: &str| {
            let harness = DiscordHarness::new(BINARY);
            std::fs::write(harness.config_file(), block).unwrap();
            let output = harness.run_cli(&["stop"]);
            // A missing secret file is not an error: the user creates it.
            (!output.status.success() && !output.stderr.contains("No such file")).then_some(output.stderr)
        };
        page.code_blocks("toml").into_iter().filter_map(find_config_error).collect()
    });
}

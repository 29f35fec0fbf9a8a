//! Parses command text against the catalog. An error gives the cause, the most similar valid word and the usage.

use std::num::NonZeroUsize;

use super::Command;
use super::catalog::CATALOG;
use super::help::format_command_help;
use super::menu::MenuGroup;
use super::spec::{ArgKind, ArgSpec, CommandSpec, Values};
use super::stop_phrase::is_stop_phrase;
use super::suggestion::{find_suggestion, resembles_agent_name};
use super::tokenizer::{Tokenizer, is_space, strip_dashes};
use crate::error::{Code, UserError};
use crate::text::{format_inline_code, truncate};
use crate::time::parse_duration;

const MAX_QUOTED_UNITS: usize = 40;
const SPAWN_PATH: [&str; 2] = ["acp", "spawn"];
const SEARCH_PATH: [&str; 2] = ["acp", "search"];
/// Topics that users type as a command, and that `/acp status` covers.
const STATUS_TOPICS: [&str; 5] = ["cost", "costs", "tokens", "context", "info"];

/// Returns `Ok(None)` if `text` is not a threadbound command. It then goes to the agent unchanged.
pub fn parse(text: &str) -> Result<Option<Command>, UserError> {
    if is_stop_phrase(text) {
        return Ok(Some(Command::Cancel { session: None, run: None }));
    }
    let mut tokens = Tokenizer::new(text);
    let Some(spec) = find_command(&mut tokens)? else { return Ok(None) };
    if spec.path == ["acp", "help"] {
        let topic = find_in_group("acp", &mut tokens).ok().flatten().filter(|topic| topic.path != spec.path);
        return Ok(Some(topic.map_or(Command::Help, |topic| Command::CommandHelp(format_command_help(topic)))));
    }
    parse_arguments(spec, tokens, None).map(Some)
}

/// As [`parse`], except that the first word after `/acp spawn` starts the prompt if it resembles none of `agents`.
pub fn parse_with_agents(text: &str, agents: &[impl AsRef<str>]) -> Result<Option<Command>, UserError> {
    let mut command = parse(text)?;
    if let Some(Command::Spawn(spawn)) = &mut command
        && spawn.agent.as_ref().is_some_and(|word| !resembles_agent_name(word, agents))
        && let Some(prompt) = parse_prompt_without_agent(text)
    {
        // The word is the agent if it was given as `--agent`, if `--` follows it, or if only flags do.
        let before_prompt = prompt.strip_suffix(spawn.prompt.as_deref().unwrap_or_default()).unwrap_or_default();
        let has_separator = before_prompt.split(is_space).any(|word| strip_dashes(word) == Some(""));
        let mut arguments = Tokenizer::new(text);
        find_command(&mut arguments)?;
        let is_only_word = spawn.prompt.is_none() && arguments.take_rest() == prompt;
        if !(before_prompt.is_empty() || has_separator || is_only_word) {
            (spawn.agent, spawn.prompt) = (None, Some(prompt));
        }
    }
    Ok(command)
}

/// Parses the text after a mention as spawn flags and a prompt. Returns `Ok(None)` unless it starts with a spawn flag,
/// or with a misspelling of one.
pub fn parse_mention(text: &str) -> Result<Option<Command>, UserError> {
    let (spec, tokens) = (get_spawn_spec(), Tokenizer::new(text));
    let Some(flag) = strip_dashes(tokens.peek()).and_then(|flag| flag.split('=').next()) else { return Ok(None) };
    let name = truncate(flag, MAX_QUOTED_UNITS).to_lowercase();
    if find_suggestion(&name, spec.fields.iter().map(|field| field.name)).is_none() && !is_help_flag(tokens.peek()) {
        return Ok(None);
    }
    parse_arguments(spec, tokens, Some("agent")).map(Some)
}

/// Returns all that follows the leading flags of a spawn command or of a mention.
pub(crate) fn parse_prompt_without_agent(text: &str) -> Option<String> {
    let mut tokens = Tokenizer::new(text);
    let command = match find_command(&mut tokens).ok()? {
        Some(spec) => parse_arguments(spec, tokens, Some("agent")).ok()?,
        None => parse_mention(text).ok()??,
    };
    if let Command::Spawn(spawn) = command { spawn.prompt } else { None }
}

fn get_spawn_spec() -> &'static CommandSpec {
    CATALOG.iter().find(|spec| spec.path == SPAWN_PATH).expect("the catalog has a spawn command")
}

fn parse_arguments(
    spec: &'static CommandSpec,
    tokens: Tokenizer,
    flag_only_field: Option<&'static str>,
) -> Result<Command, UserError> {
    if is_help_flag(tokens.peek()) {
        return Ok(Command::CommandHelp(format_command_help(spec)));
    }
    let values = ArgParser { spec, tokens, flag_only_field, values: Values::new() }
        .parse_args()
        .map_err(|cause| UserError::new(Code::InvalidCommand, cause, format!("Usage: `{}`", spec.format_usage())))?;
    Ok((spec.build)(values))
}

fn is_help_flag(word: &str) -> bool {
    strip_dashes(word).is_some_and(|name| name.eq_ignore_ascii_case("help"))
}

fn find_command(tokens: &mut Tokenizer) -> Result<Option<&'static CommandSpec>, UserError> {
    let first = tokens.next_word();
    let name = if first.eq_ignore_ascii_case("!acp") { Some("acp") } else { first.strip_prefix('/') };
    name.map_or(Ok(None), |name| find_in_group(name, tokens))
}

fn find_in_group(name: &str, tokens: &mut Tokenizer) -> Result<Option<&'static CommandSpec>, UserError> {
    let matched = CATALOG.iter().find(|spec| spec.path[0].eq_ignore_ascii_case(name));
    let Some(&[group, _]) = matched.map(|spec| spec.path) else { return Ok(matched) };

    let members = CATALOG.iter().filter_map(|spec| match *spec.path {
        [parent, name] if parent == group => Some((name, spec)),
        _ => None,
    });
    if group == "acp" && MenuGroup::find_by_name(tokens.peek()).is_some() {
        tokens.next_word();
    }
    let input = tokens.next_word();
    let input = if input.is_empty() || is_help_flag(input) { "help" } else { input };
    let input = if group == "acp" && is_stop_phrase(input) { "cancel" } else { input };
    if let Some((_, spec)) = members.clone().find(|(name, _)| name.eq_ignore_ascii_case(input)) {
        return Ok(Some(spec));
    }
    // Every other command also answers under `acp`, so that `!acp` reaches it where a client swallows the slash.
    let others = CATALOG.iter().map(|spec| spec.path[0]).filter(|name| group == "acp" && *name != group);
    if others.clone().any(|name| name.eq_ignore_ascii_case(input)) {
        return find_in_group(input, tokens);
    }
    let names = members.map(|(name, _)| name).chain(others);
    let suggestion = match STATUS_TOPICS.iter().any(|topic| topic.eq_ignore_ascii_case(input)) {
        true => " `/acp status` shows the context usage and the cost.".into(),
        false => format_suggestion(input, "", names),
    };
    let cause = format!("`/{group}` has no command {}.{suggestion}", quote_input(input));
    Err(UserError::new(Code::InvalidCommand, cause, "`/acp help` lists the commands."))
}

/// Collects one command's argument values. Its errors become the `cause` of a `UserError`.
struct ArgParser<'a> {
    spec: &'static CommandSpec,
    tokens: Tokenizer<'a>,
    /// A field that takes no positional argument in this parse.
    flag_only_field: Option<&'static str>,
    values: Values,
}

impl ArgParser<'_> {
    fn parse_args(mut self) -> Result<Values, String> {
        while !self.tokens.peek().is_empty() {
            match strip_dashes(self.tokens.peek()) {
                Some("") => self.parse_trailing_args()?,
                // A user may search for a flag, such as `--force`.
                Some(flag) if self.spec.path == SEARCH_PATH && self.spec.find_field(flag).is_none() => {
                    self.parse_positional()?
                }
                Some(flag) if flag.starts_with(char::is_alphabetic) => self.parse_flag(flag)?,
                _ => self.parse_positional()?,
            }
        }
        match self.spec.fields.iter().find(|field| field.required && !self.values.contains_key(field.name)) {
            Some(field) => Err(format!("`{}` requires the argument `{}`.", self.spec.name(), field.name)),
            None => Ok(self.values),
        }
    }

    /// `flag` is the next word without its dashes: `name` or `name=value`.
    fn parse_flag(&mut self, flag: &str) -> Result<(), String> {
        let (name, attached) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let field = self.spec.find_field(name).ok_or_else(|| self.format_unknown_flag(name))?;
        self.tokens.skip(self.tokens.peek().len() - attached.map_or(0, str::len));
        if field.kind == ArgKind::Switch && attached.is_none() {
            return self.set_value(field, "yes".into());
        }
        let missing = attached.map_or_else(|| strip_dashes(self.tokens.peek()).is_some(), str::is_empty);
        let value = if missing { String::new() } else { self.parse_value()? };
        self.set_value(field, value)
    }

    fn parse_trailing_args(&mut self) -> Result<(), String> {
        self.tokens.next_word();
        while !self.tokens.peek().is_empty() {
            match self.spec.find_field_by_kind(ArgKind::Rest) {
                Some(field) => self.parse_rest(field)?,
                None => self.parse_positional()?,
            }
        }
        Ok(())
    }

    /// Users type a turn's number as `turn 3` or `#3` too.
    fn skip_turn_prefix(&mut self) {
        let number_field = self.spec.find_field_by_kind(ArgKind::Number);
        if number_field.is_none_or(|field| field.name != "turn" || self.values.contains_key(field.name)) {
            return;
        }
        if self.tokens.peek().eq_ignore_ascii_case("turn") {
            self.tokens.next_word();
        }
        if self.tokens.peek().starts_with('#') {
            self.tokens.skip(1);
        }
    }

    fn parse_positional(&mut self) -> Result<(), String> {
        self.skip_turn_prefix();
        let word = self.tokens.peek();
        let number =
            self.spec.find_field_by_kind(ArgKind::Number).filter(|_| word.bytes().all(|byte| byte.is_ascii_digit()));
        let is_unset = |field: &&ArgSpec| {
            !field.is_flag() && self.flag_only_field != Some(field.name) && !self.values.contains_key(field.name)
        };
        let accepts_word = |field: &&ArgSpec| {
            !field.is_skippable || field.choices.iter().any(|choice| choice.eq_ignore_ascii_case(word))
        };
        match number.or_else(|| self.spec.fields.iter().filter(accepts_word).find(is_unset)) {
            Some(field) if field.kind == ArgKind::Rest => self.parse_rest(field),
            Some(field) => self.parse_value().and_then(|value| self.set_value(field, value)),
            None if self.spec.fields.is_empty() => Err(format!(
                "`{}` takes no arguments, but got {}.",
                self.spec.name(),
                quote_input(self.tokens.take_rest())
            )),
            None => Err(format!("Unexpected argument {}. Put a value with spaces in quotes.", quote_input(word))),
        }
    }

    fn parse_rest(&mut self, field: &ArgSpec) -> Result<(), String> {
        let text = self.tokens.take_rest();
        self.set_value(field, text.to_owned())
    }

    fn parse_value(&mut self) -> Result<String, String> {
        self.tokens
            .next_value()
            .ok_or_else(|| format!("Missing closing quote in {}.", quote_input(self.tokens.take_rest())))
    }

    fn set_value(&mut self, field: &ArgSpec, value: String) -> Result<(), String> {
        match self.values.insert(field.name, validate_value(field, value)?) {
            Some(_) => Err(format!("The {} is given twice.", field.name)),
            None => Ok(()),
        }
    }

    fn format_unknown_flag(&self, name: &str) -> String {
        let mut hint = format_suggestion(name, "--", self.spec.fields.iter().map(|field| field.name));
        if let Some(rest) = self.spec.find_field_by_kind(ArgKind::Rest).filter(|_| hint.is_empty()) {
            hint = format!(" If it starts the {}, put `--` before it.", rest.name);
        }
        format!("`{}` has no option {}.{hint}", self.spec.name(), quote_input(&format!("--{name}")))
    }
}

/// Returns the validated value. A choice is normalized to the catalog's spelling.
fn validate_value(field: &ArgSpec, value: String) -> Result<String, String> {
    let name = field.name;
    if value.chars().all(is_space) {
        return Err(format!("`--{name}` needs a value."));
    }
    if let Some(max) = field.max_chars {
        let chars = value.chars().count();
        if chars > max {
            return Err(format!("The {name} has {chars} characters; the limit is {max}."));
        }
        if value.contains(|c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}')) {
            return Err(format!("The {name} must be one line of plain text."));
        }
    }
    if (field.kind == ArgKind::Number || field.is_number) && value.parse::<NonZeroUsize>().is_err() {
        return Err(format!("Invalid {name} {}: expected a positive integer.", quote_input(&value)));
    }
    if field.is_duration && !value.eq_ignore_ascii_case("off") && parse_duration(&value).is_none() {
        return Err(format!(
            "Invalid duration {}: expected a value such as `90s`, `30m`, `2h` or `7d`, or `off`.",
            quote_input(&value)
        ));
    }
    if field.choices.is_empty() {
        return Ok(value);
    }
    let choices = field.choices.iter().copied();
    let chosen = choices.clone().find(|choice| choice.eq_ignore_ascii_case(&value)).map(str::to_owned);
    chosen.ok_or_else(|| {
        format!("{} cannot be {}.{}", field.format_title(), quote_input(&value), format_suggestion(&value, "", choices))
    })
}

fn quote_input(input: &str) -> String {
    format_inline_code(&truncate(input, MAX_QUOTED_UNITS))
}

/// Returns a sentence, with a leading space, that suggests the most similar of `known`. Empty if none is similar.
fn format_suggestion<'a>(input: &str, prefix: &str, known: impl Iterator<Item = &'a str>) -> String {
    let input = truncate(input, MAX_QUOTED_UNITS).to_lowercase();
    find_suggestion(&input, known).map(|word| format!(" Did you mean `{prefix}{word}`?")).unwrap_or_default()
}

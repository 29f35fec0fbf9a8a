//! Renders all that a tool call would do, for an approval. JSON stays unparsed text wherever possible, since a tree of
//! values can take 16 times the memory, and loses duplicate keys and the digits of large numbers.

use std::collections::HashSet;
use std::fmt::Write;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use serde_with::{As, Map, Same};
use similar::TextDiff;
use threadbound_core::agent::ShellCommand;
use threadbound_core::event::ApprovalPayload;

/// Past either timeout, or the line count, a diff is still correct but replaces more lines than it needs to.
const FILE_DIFF_TIMEOUT: Duration = Duration::from_millis(50);
const TOTAL_DIFF_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_DIFF_LINES: usize = 200_000;
/// A longer field follows the diff, so that it does not push the diff out of a message.
const MAX_LEADING_FIELD_BYTES: usize = 200;
/// An approval's heading may clip a longer title.
const MAX_HEADING_BYTES: usize = 200;

/// The fields of a shell tool's input that do not change what its command does.
const NEUTRAL_FIELDS: [&str; 6] =
    ["description", "justification", "timeout", "timeout_ms", "run_in_background", "is_background"];

type Fields<'a> = Vec<(String, &'a RawValue)>;

pub(super) struct CallDetails<'a> {
    pub(super) title: &'a str,
    /// `rawInput`, as JSON.
    pub(super) input: Option<&'a str>,
    /// `content`, as a JSON array that has at least one diff.
    pub(super) diffs: Option<&'a str>,
    /// The text blocks of `content`.
    pub(super) description: Option<&'a str>,
}

#[derive(Deserialize)]
pub(super) struct ContentItem<'a> {
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    #[serde(borrow)]
    pub(super) content: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct TextBlock {
    text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileChange {
    path: String,
    old_text: Option<String>,
    new_text: Option<String>,
}

impl<'a> ContentItem<'a> {
    pub(super) fn parse_all(content: &'a str) -> impl Iterator<Item = (Self, &'a RawValue)> {
        let items: Vec<&RawValue> = serde_json::from_str(content).unwrap_or_default();
        items.into_iter().filter_map(|item| Some((serde_json::from_str(item.get()).ok()?, item)))
    }

    pub(super) fn is_diff(&self) -> bool {
        self.kind.as_deref() == Some("diff")
    }

    pub(super) fn get_text(&self) -> Option<String> {
        serde_json::from_str(self.content?.get()).ok().map(|block: TextBlock| block.text)
    }
}

/// Agents repeat only some fields in an update or a permission request, so the others are kept.
pub(super) fn merge_inputs(older: &str, newer: &str) -> String {
    let (Some(mut fields), Some(newer_fields)) = (parse_fields(older), parse_fields(newer)) else {
        return newer.to_owned();
    };
    let newer_names: HashSet<&str> = newer_fields.iter().map(|(name, _)| name.as_str()).collect();
    fields.retain(|(name, _)| !newer_names.contains(name.as_str()));
    if fields.is_empty() {
        return newer.to_owned();
    }
    let entries =
        newer_fields.iter().chain(&fields).map(|(name, value)| format!("{}:{}", quote_json(name), value.get()));
    format!("{{{}}}", entries.collect::<Vec<_>>().join(","))
}

pub(super) fn is_empty_input(input: &str) -> bool {
    input.strip_prefix('{').is_some_and(|rest| rest.trim_start() == "}")
}

/// A command takes precedence as the payload: it is what runs, regardless of the diff that the agent predicts.
pub(super) fn render_payload(details: &CallDetails) -> Option<ApprovalPayload> {
    let object = details.input.and_then(parse_fields);
    let is_object = object.is_some();
    let wrap_value = || Some(vec![("input".to_owned(), serde_json::from_str(details.input?).ok()?)]);
    let mut fields = object.or_else(wrap_value).unwrap_or_default();
    if let Some(mut command) = take_command(&mut fields) {
        append_fields(&mut command, &fields);
        if let Some(diffs) = details.diffs {
            command.push_str("\n# The agent expects these changes:\n");
            command.push_str(&render_diffs(diffs, Vec::new()));
        }
        return Some(ApprovalPayload::Command(command));
    }
    if let Some(diffs) = details.diffs {
        return Some(ApprovalPayload::Diff(render_diffs(diffs, fields)));
    }
    if let Some(mut plan) = take_field::<String>(&mut fields, "plan") {
        append_fields(&mut plan, &fields);
        return Some(ApprovalPayload::Input(plan));
    }
    let text = match (details.input, details.description) {
        (Some(_), _) if is_object => {
            let lines =
                fields.iter().map(|(name, value)| format!("  {}: {}", quote_json(name), normalize_json(value.get())));
            format!("{{\n{}\n}}", lines.collect::<Vec<_>>().join(",\n"))
        }
        (Some(input), _) => normalize_json(input),
        // Gemini CLI gives a command only as the title.
        (None, Some(description)) if details.title.len() > MAX_HEADING_BYTES || details.title.contains('\n') => {
            format!("{}\n\n{description}", details.title)
        }
        (None, description) => description?.to_owned(),
    };
    Some(ApprovalPayload::Input(text))
}

/// The command line in `input`, which is a call's `rawInput`.
pub(super) fn parse_command(input: &str) -> Option<String> {
    take_command(&mut parse_fields(input)?)
}

/// Returns `None` if `input` has any other field, such as an environment or a request to leave a sandbox.
pub(super) fn parse_shell_command(input: &str) -> Option<ShellCommand> {
    let mut fields = parse_fields(input)?;
    let line = take_command(&mut fields)?;
    let cwd = ["cwd", "workdir"].into_iter().find_map(|name| take_field::<String>(&mut fields, name));
    let is_neutral = |(name, value): &(String, &RawValue)| {
        NEUTRAL_FIELDS.contains(&name.as_str()) || matches!(value.get(), "null" | "false")
    };
    fields.iter().all(is_neutral).then_some(ShellCommand { line, cwd })
}

pub(crate) fn quote_shell_word(word: &str) -> String {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "-_./=:,@%+".contains(character);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// Keeps the order of the fields, and duplicate names.
fn parse_fields(input: &str) -> Option<Fields<'_>> {
    As::<Map<Same, Same>>::deserialize(&mut serde_json::Deserializer::from_str(input)).ok()
}

/// Removes the last field called `name` if it is a `T`. JSON parsers keep the last of duplicate keys.
fn take_field<'a, T: Deserialize<'a>>(fields: &mut Fields<'a>, name: &str) -> Option<T> {
    let index = fields.iter().rposition(|(field_name, _)| field_name == name)?;
    let value = serde_json::from_str(fields[index].1.get()).ok()?;
    fields.remove(index);
    Some(value)
}

fn take_command(fields: &mut Fields) -> Option<String> {
    let join_words = |words: Vec<String>| words.iter().map(|word| quote_shell_word(word)).collect::<Vec<_>>().join(" ");
    let take_line = |name| take_field(fields, name).or_else(|| take_field(fields, name).map(join_words));
    let command = ["command", "cmd"].into_iter().find_map(take_line)?;
    match take_field(fields, "args").map(join_words) {
        Some(arguments) if !arguments.is_empty() => Some(format!("{command} {arguments}")),
        _ => Some(command),
    }
}

/// Each field takes exactly one line, so that no value can imitate another field or a line of a diff.
fn append_fields(text: &mut String, fields: &[(String, &RawValue)]) {
    for (name, value) in fields {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        let _ = write!(text, "# {}: {}", quote_unless_plain(name), normalize_json(value.get()));
    }
}

/// A field whose value is the path or a text of a diff is named without its value.
pub(super) fn render_diffs(content: &str, fields: Fields) -> String {
    let decode_text =
        |value: &RawValue| serde_json::from_str::<String>(value.get()).ok().filter(|text| !text.is_empty());
    let mut fields: Vec<_> = fields.into_iter().map(|field| (decode_text(field.1), field)).collect();
    let (mut text, mut repeated_names) = (String::new(), Vec::new());
    let deadline = Instant::now() + TOTAL_DIFF_TIMEOUT;
    for (_, item) in ContentItem::parse_all(content).filter(|(item, _)| item.is_diff()) {
        let Ok(FileChange { path, old_text, new_text }) = serde_json::from_str(item.get()) else {
            let _ = writeln!(text, "# diff: {}", normalize_json(item.get()));
            continue;
        };
        let shown = [Some(&path), old_text.as_ref(), new_text.as_ref()];
        let repeated = fields.extract_if(.., |(value, _)| value.is_some() && shown.contains(&value.as_ref()));
        repeated_names.extend(repeated.map(|(_, (name, _))| quote_unless_plain(&name)));
        append_diff(&mut text, &path, &old_text.unwrap_or_default(), &new_text.unwrap_or_default(), deadline);
    }
    let (leading, trailing): (Fields, Fields) =
        fields.into_iter().map(|(_, field)| field).partition(|(_, value)| value.get().len() <= MAX_LEADING_FIELD_BYTES);
    let mut preamble = String::new();
    append_fields(&mut preamble, &leading);
    if !preamble.is_empty() {
        text.insert_str(0, &(preamble + "\n"));
    }
    if !repeated_names.is_empty() {
        let _ = writeln!(text, "# Shown in the diff: {}", repeated_names.join(", "));
    }
    append_fields(&mut text, &trailing);
    text
}

fn append_diff(text: &mut String, path: &str, old_text: &str, new_text: &str, deadline: Instant) {
    let path = if path.contains(char::is_control) { quote_json(path) } else { path.to_owned() };
    let _ = writeln!(text, "--- {path}\n+++ {path}");
    let line_break_count = [old_text, new_text].map(|side| side.matches(['\n', '\r']).count()).iter().sum::<usize>();
    if Instant::now() < deadline && line_break_count <= MAX_DIFF_LINES {
        let diff = TextDiff::configure().timeout(FILE_DIFF_TIMEOUT).diff_lines(old_text, new_text);
        let _ = write!(text, "{}", diff.unified_diff().missing_newline_hint(false));
        return;
    }
    let [old_range, new_range] = [old_text, new_text].map(|side| match side.lines().count() {
        0 => "0,0".to_owned(),
        line_count => format!("1,{line_count}"),
    });
    let _ = writeln!(text, "@@ -{old_range} +{new_range} @@");
    for (sign, side) in [('-', old_text), ('+', new_text)] {
        for line in side.split_terminator('\n') {
            let _ = writeln!(text, "{sign}{line}");
        }
    }
}

/// Puts valid JSON on one line, with only the escapes that JSON requires, so that users and the redactor see the text.
pub(super) fn normalize_json(json: &str) -> String {
    let (mut normalized, mut rest) = (String::with_capacity(json.len()), json);
    while let Some(character) = rest.chars().next() {
        let mut consumed_bytes = character.len_utf8();
        match character {
            '"' => {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                let Some(Ok(string)) = strings.next() else { return normalized + rest };
                consumed_bytes = strings.byte_offset();
                normalized.push_str(&quote_json(&string));
            }
            ',' | ':' => normalized.extend([character, ' ']),
            _ if character.is_ascii_whitespace() => {}
            _ => normalized.push(character),
        }
        rest = &rest[consumed_bytes..];
    }
    normalized
}

fn quote_json(text: &str) -> String {
    Value::from(text).to_string()
}

fn quote_unless_plain(name: &str) -> String {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_plain && !name.is_empty() { name.to_owned() } else { quote_json(name) }
}

//! How a command is described, so that one table can drive parsing, help and a platform's command menu.

use std::collections::BTreeMap;

use super::Command;

#[derive(Debug)]
pub struct CommandSpec {
    /// Such as `["acp", "spawn"]` or `["focus"]`.
    pub path: &'static [&'static str],
    pub summary: &'static str,
    pub fields: &'static [ArgSpec],
    pub(super) build: fn(Values) -> Command,
}

#[derive(Debug)]
pub struct ArgSpec {
    pub name: &'static str,
    pub summary: &'static str,
    pub required: bool,
    /// Empty if any value is accepted.
    pub choices: &'static [&'static str],
    /// The value names an agent or a session, so a menu can autocomplete it.
    pub suggest: bool,
    pub(super) kind: ArgKind,
    /// Stands for the value in a usage line.
    pub(super) placeholder: &'static str,
    pub(super) aliases: &'static [&'static str],
    /// If set, the value is a single line of at most this many characters.
    pub(super) max_chars: Option<usize>,
    /// The value is a duration, or `off`.
    pub(super) is_duration: bool,
    /// A word that is none of `choices` is the value of the next field.
    pub(super) is_skippable: bool,
    /// The value of a flag is a positive integer.
    pub(super) is_number: bool,
}

/// How a field is usually typed. Every field can also be given as `--name value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ArgKind {
    Flag,
    /// A flag that means `yes` unless a value is attached to it.
    Switch,
    Word,
    /// A word of digits, counted from 1.
    Number,
    /// Everything that is left, as it was typed.
    Rest,
}

/// Validated values, by field name.
pub(super) type Values = BTreeMap<&'static str, String>;

impl ArgSpec {
    pub(super) const fn new(
        name: &'static str,
        kind: ArgKind,
        placeholder: &'static str,
        summary: &'static str,
    ) -> Self {
        Self {
            name,
            summary,
            required: false,
            choices: &[],
            suggest: false,
            kind,
            placeholder,
            aliases: &[],
            max_chars: None,
            is_duration: false,
            is_skippable: false,
            is_number: false,
        }
    }

    pub(super) fn format_syntax(&self) -> String {
        let value = if self.choices.is_empty() { self.placeholder.to_owned() } else { self.choices.join("|") };
        match self.kind {
            ArgKind::Flag => format!("--{} {value}", self.name),
            ArgKind::Switch => format!("--{}", self.name),
            ArgKind::Word | ArgKind::Number | ArgKind::Rest => value,
        }
    }

    pub(super) fn format_title(&self) -> String {
        if self.is_flag() { format!("`--{}`", self.name) } else { format!("The {}", self.name) }
    }

    pub(super) fn is_flag(&self) -> bool {
        matches!(self.kind, ArgKind::Flag | ArgKind::Switch)
    }

    pub(super) fn format_usage(&self) -> String {
        if self.required { self.format_syntax() } else { format!("[{}]", self.format_syntax()) }
    }
}

impl CommandSpec {
    pub(super) fn name(&self) -> String {
        format!("/{}", self.path.join(" "))
    }

    pub(super) fn format_usage(&self) -> String {
        self.fields.iter().fold(self.name(), |usage, field| format!("{usage} {}", field.format_usage()))
    }

    pub(super) fn find_field(&self, name: &str) -> Option<&'static ArgSpec> {
        let matches_name = |known: &&str| known.eq_ignore_ascii_case(name);
        self.fields.iter().find(|field| matches_name(&field.name) || field.aliases.iter().any(matches_name))
    }

    pub(super) fn find_field_by_kind(&self, kind: ArgKind) -> Option<&'static ArgSpec> {
        self.fields.iter().find(|field| field.kind == kind)
    }
}

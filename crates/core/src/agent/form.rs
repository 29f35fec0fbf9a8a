//! Forms that an agent asks a user to fill in, and the parsing of answers.

use serde::{Deserialize, Serialize};

use crate::agent::profile::{SelectOption, find_option};
use crate::text;

/// 2^53. From here on, a float cannot hold every integer.
const MAX_EXACT_FLOAT: f64 = 9_007_199_254_740_992.0;
const MAX_PATTERN_UNITS: usize = 80;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Form {
    /// The backend's id for the request.
    pub request: String,
    pub message: String,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub question: String,
    pub required: bool,
    pub kind: FieldKind,
    pub choices: Vec<SelectOption>,
    /// The field that takes an answer which is none of the choices.
    #[serde(rename = "otherwise")]
    pub free_text_field: Option<String>,
    #[serde(default, skip_serializing_if = "Constraints::is_empty")]
    pub constraints: Constraints,
}

/// `min` and `max` are inclusive. They bound a number, the characters of a text, or the items of a list.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Constraints {
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// A regular expression that a text must contain a match of.
    pub pattern: Option<String>,
    pub format: Option<TextFormat>,
}

impl Constraints {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Named as in JSON Schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TextFormat {
    Email,
    Uri,
    Date,
    DateTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldKind {
    Text,
    #[serde(rename = "several")]
    MultiSelect,
    Number,
    #[serde(rename = "whole")]
    Integer,
    /// Its choices are `true` and `false`.
    #[serde(rename = "flag")]
    Boolean,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Boolean(bool),
    Integer(i64),
    Number(f64),
    Text(String),
    List(Vec<String>),
}

/// Field names with their values.
pub type Answers = Vec<(String, Value)>;

impl Field {
    /// `selected` holds values of the field's choices. The error is a sentence that says what is expected.
    pub(crate) fn build_answer(&self, mut selected: Vec<String>) -> Result<(String, Value), String> {
        let value = match self.kind {
            FieldKind::MultiSelect => Value::List(selected),
            _ => self.parse_scalar(&selected.pop().unwrap_or_default()).ok_or_else(|| self.format_hint())?,
        };
        self.check_value(value)
    }

    /// Whether some valid answer is not exactly one of its choices.
    pub(crate) fn needs_typed_input(&self) -> bool {
        self.choices.is_empty() || self.free_text_field.is_some() || self.kind == FieldKind::MultiSelect
    }

    /// A choice may be given by its label, its number or its value.
    pub(crate) fn parse_answer(&self, input: &str) -> Result<(String, Value), String> {
        let input = input.trim();
        if input.is_empty() {
            return Err(self.format_hint());
        }
        let items = || input.split(',').map(str::trim).filter(|item| !item.is_empty());
        let resolve_list = || items().map(|item| self.resolve_choice(item)).collect::<Option<Vec<_>>>();
        let selected = self
            .resolve_choice(input)
            .map(|value| vec![value])
            .or_else(|| resolve_list().filter(|values| self.kind == FieldKind::MultiSelect && !values.is_empty()));
        match (selected, &self.free_text_field) {
            (Some(selected), _) => self.build_answer(selected),
            (None, Some(name)) => Ok((name.clone(), Value::Text(input.into()))),
            (None, None) if !self.choices.is_empty() => Err(self.format_hint()),
            (None, None) if self.kind == FieldKind::MultiSelect => self.build_answer(items().map(Into::into).collect()),
            (None, None) => self.build_answer(vec![input.into()]),
        }
    }

    /// A number selects a choice only in the way that the question shows: by its position, or else as its label.
    fn resolve_choice(&self, word: &str) -> Option<String> {
        let is_number = word.parse::<f64>().is_ok_and(f64::is_finite);
        let find_by_label = || self.choices.iter().find(|choice| choice.label.eq_ignore_ascii_case(word));
        let choice = match is_number {
            false => find_by_label().or_else(|| find_option(&self.choices, word)),
            true if are_positions_usable(self.choices.iter().map(|choice| choice.label.as_str())) => {
                self.choices.get(word.parse::<usize>().ok()?.checked_sub(1)?)
            }
            true => find_by_label(),
        };
        choice.map(|choice| choice.value.clone())
    }

    fn parse_scalar(&self, input: &str) -> Option<Value> {
        match self.kind {
            FieldKind::Boolean => input.parse().ok().map(Value::Boolean),
            FieldKind::Integer => input.parse().ok().map(Value::Integer),
            FieldKind::Number => match input.parse::<f64>().ok().filter(|number| number.is_finite())? {
                number if number.abs() < MAX_EXACT_FLOAT => Some(Value::Number(number)),
                // A float would round its digits.
                number if input.contains(['e', 'E']) => Some(Value::Number(number)),
                _ => input.parse().ok().map(Value::Integer),
            },
            FieldKind::Text | FieldKind::MultiSelect => Some(Value::Text(input.into())),
        }
    }

    fn check_value(&self, value: Value) -> Result<(String, Value), String> {
        let Constraints { min, max, pattern, format } = &self.constraints;
        let magnitude = match &value {
            Value::Boolean(_) => return Ok((self.name.clone(), value)),
            Value::Integer(integer) => *integer as f64,
            Value::Number(number) => *number,
            Value::Text(text) => text.chars().count() as f64,
            Value::List(items) => items.len() as f64,
        };
        let is_valid = min.is_none_or(|min| magnitude >= min)
            && max.is_none_or(|max| magnitude <= max)
            && match &value {
                Value::Text(text) => {
                    // A pattern that the engine does not support, such as one with lookaround, is left to the agent.
                    let regex = pattern.as_deref().and_then(|pattern| regex_lite::Regex::new(pattern).ok());
                    regex.is_none_or(|regex| regex.is_match(text)) && format.is_none_or(|format| format.accepts(text))
                }
                Value::List(items) => !items.is_empty(),
                _ => true,
            };
        if is_valid { Ok((self.name.clone(), value)) } else { Err(self.format_hint()) }
    }

    /// Instructions for answering with text, with the field's constraints.
    pub(crate) fn format_hint(&self) -> String {
        let has_positions = are_positions_usable(self.choices.iter().map(|choice| choice.label.as_str()));
        let instruction = match (self.kind, self.choices.is_empty(), has_positions) {
            (FieldKind::MultiSelect, false, true) => "Pick one, or reply with several numbers, such as `1, 3`.",
            (FieldKind::MultiSelect, false, false) => "Pick one, or reply with several, separated by commas.",
            (_, false, true) if self.free_text_field.is_some() => {
                "Pick one, or reply with its number or with free text."
            }
            (_, false, false) if self.free_text_field.is_some() => "Pick one, or reply with free text.",
            (_, false, true) => "Pick one, or reply with its number.",
            (_, false, false) => "Pick one, or reply with its exact text.",
            (FieldKind::Number, ..) => "Reply with a number.",
            (FieldKind::Integer, ..) => "Reply with an integer.",
            (FieldKind::MultiSelect, ..) => "Reply with your answers, separated by commas.",
            (FieldKind::Text | FieldKind::Boolean, ..) => "Reply with your answer.",
        };
        let Constraints { min, max, pattern, format } = &self.constraints;
        let subject = match self.kind {
            FieldKind::MultiSelect => "The number of items",
            FieldKind::Text => "Its length",
            FieldKind::Number | FieldKind::Integer | FieldKind::Boolean => "It",
        };
        let range = match (min, max) {
            (Some(min), Some(max)) => Some(format!("{subject} must be from {min} to {max}.")),
            (Some(min), None) => Some(format!("{subject} must be at least {min}.")),
            (None, Some(max)) => Some(format!("{subject} must be at most {max}.")),
            (None, None) => None,
        };
        let pattern = pattern.as_ref().map(|pattern| {
            format!("It must match {}.", text::format_inline_code(&text::truncate(pattern, MAX_PATTERN_UNITS)))
        });
        let format = format.map(|format| format!("It must be {}.", format.describe()));
        [instruction.to_owned()].into_iter().chain(range).chain(pattern).chain(format).collect::<Vec<_>>().join(" ")
    }
}

/// Whether a typed number may stand for the position of a choice. If a label starts with a number, it would be ambiguous.
pub fn are_positions_usable<'a>(mut labels: impl Iterator<Item = &'a str>) -> bool {
    labels.all(|label| {
        !label.trim_start_matches(|c: char| !c.is_alphanumeric()).starts_with(|c: char| c.is_ascii_digit())
    })
}

impl TextFormat {
    fn accepts(self, input: &str) -> bool {
        match self {
            Self::Email => input.split_once('@').is_some_and(|(name, domain)| {
                !name.is_empty() && !domain.is_empty() && !domain.contains('@') && !input.contains(char::is_whitespace)
            }),
            Self::Uri => url::Url::parse(input).is_ok() && !input.contains(char::is_whitespace),
            Self::Date => input.parse::<jiff::civil::Date>().is_ok_and(|date| date.to_string() == input),
            Self::DateTime => input.parse::<jiff::Timestamp>().is_ok(),
        }
    }

    fn describe(self) -> &'static str {
        match self {
            Self::Email => "an email address",
            Self::Uri => "a URL",
            Self::Date => "a date such as `2030-01-31`",
            Self::DateTime => "a time such as `2030-01-31T09:00:00Z`",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each choice is a value and its label.
    fn build_field(kind: FieldKind, choices: &[(&str, &str)], constraints: Constraints) -> Field {
        let choices = choices.iter().map(|&(value, label)| SelectOption { value: value.into(), label: label.into() });
        let (name, question) = ("field".into(), String::new());
        Field { name, question, required: true, kind, choices: choices.collect(), free_text_field: None, constraints }
    }

    fn parse_value(field: &Field, input: &str) -> Option<Value> {
        field.parse_answer(input).ok().map(|(_, value)| value)
    }

    #[test]
    fn a_number_never_becomes_another_number() {
        let mut field = build_field(FieldKind::Text, &[("4", "4"), ("8", "8"), ("2", "16 GB")], Constraints::default());
        assert_eq!([parse_value(&field, "8"), parse_value(&field, "2")], [Some(Value::Text("8".into())), None]);
        field.free_text_field = Some("other".into());
        assert_eq!(field.parse_answer("2"), Ok(("other".into(), Value::Text("2".into()))));

        let field = build_field(FieldKind::Integer, &[("0", "Red"), ("1", "Blue")], Constraints::default());
        assert_eq!(
            ["1", "blue", "0"].map(|input| parse_value(&field, input)),
            [Some(Value::Integer(0)), Some(Value::Integer(1)), None]
        );
        let field = build_field(FieldKind::Number, &[], Constraints::default());
        assert_eq!(parse_value(&field, "9007199254740993"), Some(Value::Integer(9_007_199_254_740_993)));
    }

    #[test]
    fn an_answer_must_satisfy_the_constraints() {
        let range = Constraints { min: Some(2.0), max: Some(5.0), ..Constraints::default() };
        let with_format = |format| Constraints { format: Some(format), ..Constraints::default() };
        let cases = [
            (FieldKind::Integer, range.clone(), "5", ["99", "1", "2.5"]),
            (FieldKind::Number, range.clone(), "2.5", ["5.01", "NaN", "two"]),
            (FieldKind::Text, range.clone(), "ééééé", ["a", "abcdef", " \t "]),
            (FieldKind::MultiSelect, range.clone(), "a, b", ["a", "a,,", ","]),
            (
                FieldKind::Text,
                Constraints { pattern: Some("^v\\d+$".into()), ..Constraints::default() },
                "v1",
                ["v", "1", ""],
            ),
            (FieldKind::Text, with_format(TextFormat::Email), "a@example.org", ["a", "@b", "a b@c"]),
            (FieldKind::Text, with_format(TextFormat::Date), "2030-01-31", ["2030-02-31", "20300131", "today"]),
        ];
        for (kind, constraints, valid, invalid) in cases {
            let field = build_field(kind, &[], constraints);
            assert!(field.parse_answer(valid).is_ok(), "{valid}");
            assert!(invalid.iter().all(|input| field.parse_answer(input).is_err()), "{invalid:?}");
        }
        let error = build_field(FieldKind::Integer, &[], range).parse_answer("99").unwrap_err();
        assert_eq!(error, "Reply with an integer. It must be from 2 to 5.");
    }
}

//! Reads an agent's request for a form, which is a flat JSON schema, and encodes the answers.

use std::collections::BTreeMap;

use agent_client_protocol_schema::v1::{
    CreateElicitationResponse, ElicitationAcceptAction, ElicitationAction, ElicitationContentValue,
};
use serde::Deserialize;
use serde_json::{Map, Value};
use threadbound_core::agent::form::{
    self, Answers, Constraints, Field, FieldKind, Form, TextFormat, are_positions_usable,
};
use threadbound_core::agent::profile::SelectOption;

pub(super) const MAX_FIELDS: usize = 40;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request {
    message: String,
    requested_schema: Schema,
}

#[derive(Deserialize)]
struct Schema {
    /// Fields are asked in the order in which the agent wrote them, which the schema crate's type does not keep.
    #[serde(default)]
    properties: Map<String, Value>,
    required: Option<Vec<String>>,
}

impl Request {
    pub(super) fn into_form(self, request: String) -> Result<Form, String> {
        let Schema { properties, required } = self.requested_schema;
        if properties.len() > MAX_FIELDS {
            return Err(format!("A form may have at most {MAX_FIELDS} fields. Ask in several steps."));
        }
        let mut fields: Vec<Field> = Vec::new();
        for (name, schema) in properties {
            let required = required.iter().flatten().any(|required_name| *required_name == name);
            let field = parse_field(name, required, &schema);
            // Agents follow a choice field with an optional field, named after it, for a free-text answer.
            let is_free_text = field.kind == FieldKind::Text && field.choices.is_empty() && !required;
            match fields
                .last_mut()
                .filter(|last| is_free_text && !last.choices.is_empty() && last.free_text_field.is_none())
            {
                Some(choice) if field.name.starts_with(&choice.name) => choice.free_text_field = Some(field.name),
                _ => fields.push(field),
            }
        }
        Ok(Form { request, message: self.message, fields })
    }
}

/// `None` declines the request.
pub(super) fn build_response(answers: Option<&Answers>) -> CreateElicitationResponse {
    let Some(answers) = answers else { return CreateElicitationResponse::new(ElicitationAction::Decline) };
    let convert_value = |value| match value {
        form::Value::Boolean(boolean) => ElicitationContentValue::Boolean(boolean),
        form::Value::Integer(integer) => ElicitationContentValue::Integer(integer),
        form::Value::Number(number) => ElicitationContentValue::Number(number),
        form::Value::Text(text) => ElicitationContentValue::String(text),
        form::Value::List(items) => ElicitationContentValue::StringArray(items),
    };
    let content: BTreeMap<_, _> = answers.iter().cloned().map(|(name, value)| (name, convert_value(value))).collect();
    CreateElicitationResponse::new(ElicitationAction::Accept(ElicitationAcceptAction::new().content(content)))
}

fn parse_field(name: String, required: bool, schema: &Value) -> Field {
    let kind = match schema["type"].as_str() {
        Some("array") => FieldKind::MultiSelect,
        Some("number") => FieldKind::Number,
        Some("integer") => FieldKind::Integer,
        Some("boolean") => FieldKind::Boolean,
        _ => FieldKind::Text,
    };
    let choice_schema = if kind == FieldKind::MultiSelect { &schema["items"] } else { schema };
    let entries = ["oneOf", "anyOf", "enum"].into_iter().filter_map(|key| choice_schema[key].as_array()).flatten();
    let build_choice = |value: &str, label: &str| SelectOption { value: value.into(), label: label.into() };
    // Claude Code puts the question in the description, and Codex in the title.
    let mut lines: Vec<String> =
        ["title", "description"].into_iter().filter_map(|key| Some(schema[key].as_str()?.to_owned())).collect();
    lines.dedup();
    let mut choices = if kind == FieldKind::Boolean {
        vec![build_choice("true", "Yes"), build_choice("false", "No")]
    } else {
        Vec::new()
    };
    let mut descriptions = Vec::new();
    for entry in entries.filter(|_| kind != FieldKind::Boolean) {
        let value = match entry.get("const").unwrap_or(entry) {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            _ => continue,
        };
        choices.push(build_choice(&value, entry["title"].as_str().unwrap_or(&value)));
        descriptions
            .push(entry["description"].as_str().map(|description| format!(": {description}")).unwrap_or_default());
    }
    let has_positions = are_positions_usable(choices.iter().map(|choice| choice.label.as_str()));
    for (index, (choice, description)) in choices.iter().zip(descriptions).enumerate() {
        let position = if has_positions { format!("{} ", index + 1) } else { String::new() };
        lines.push(format!("{position}· {}{description}", choice.label));
    }
    let question = if lines.is_empty() { name.clone() } else { lines.join("\n") };
    Field {
        name,
        question,
        required,
        kind,
        choices,
        free_text_field: None,
        constraints: parse_constraints(kind, schema),
    }
}

fn parse_constraints(kind: FieldKind, schema: &Value) -> Constraints {
    let [min, max] = match kind {
        FieldKind::Text => ["minLength", "maxLength"],
        FieldKind::MultiSelect => ["minItems", "maxItems"],
        FieldKind::Number | FieldKind::Integer | FieldKind::Boolean => ["minimum", "maximum"],
    };
    Constraints {
        min: schema[min].as_f64(),
        max: schema[max].as_f64(),
        pattern: schema["pattern"].as_str().map(str::to_owned),
        format: TextFormat::deserialize(&schema["format"]).ok(),
    }
}

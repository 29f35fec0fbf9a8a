//! Action rows of buttons and menus, validated as Discord validates them. Other components are rejected as not
//! simulated.

use std::collections::BTreeSet;

use serde_json::Value;

use super::error::{ApiError, ApiResult, array_field, require, string_field};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Blurple,
    Grey,
    Green,
    Red,
    Link,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Button {
    pub label: String,
    pub style: Style,
    /// `None` for a link button.
    pub custom_id: Option<String>,
    pub disabled: bool,
    /// If this is an entry of a menu, the menu's placeholder and the entry's value.
    pub menu_entry: Option<(String, String)>,
}

/// Returns the rows as Discord returns them, with an id on each component, and the buttons in them.
pub(crate) fn parse_components(body: &Value) -> ApiResult<(Vec<Value>, Vec<Button>)> {
    let mut rows = array_field(body, "components", 5)?.to_vec();
    let mut buttons = Vec::new();
    for row in &rows {
        let children = array_field(row, "components", 5)?;
        require(row["type"] == 1 && !children.is_empty(), "components", "Must be an action row of 1 to 5 components.")?;
        match children {
            [menu] if menu["type"] == 3 => buttons.extend(parse_menu_entries(menu)?),
            _ => buttons.extend(children.iter().map(parse_button).collect::<ApiResult<Vec<_>>>()?),
        }
    }
    let mut seen = BTreeSet::new();
    let components = rows.iter().filter_map(|row| row["components"].as_array()).flatten();
    let unique = components.filter_map(|component| component["custom_id"].as_str()).all(|id| seen.insert(id));
    require(unique, "components", "Component custom id cannot be duplicated.")?;
    assign_ids(&mut rows, &mut 0);
    Ok((rows, buttons))
}

fn parse_button(component: &Value) -> ApiResult<Button> {
    require(component["type"] == 2, "components", "Only buttons, and a menu alone in its row, are simulated.")?;
    let style = match component["style"].as_u64() {
        Some(1) => Style::Blurple,
        Some(2) => Style::Grey,
        Some(3) => Style::Green,
        Some(4) => Style::Red,
        Some(5) => Style::Link,
        _ => return Err(ApiError::Invalid("style", "Must be one of 1 to 5.".into())),
    };
    let (custom_id, excluded) = if style == Style::Link {
        string_field(component, "url", 1..=512)?;
        (None, "custom_id")
    } else {
        (Some(string_field(component, "custom_id", 1..=100)?.to_owned()), "url")
    };
    require(component[excluded].is_null(), excluded, "A custom id and a URL cannot both be specified.")?;
    let emoji_only = component["label"].is_null() && component["emoji"].is_object();
    let label = if emoji_only { "" } else { string_field(component, "label", 1..=80)? };
    require(emoji_only || !label.trim().is_empty(), "label", "This field is required.")?;
    Ok(Button { label: label.to_owned(), style, custom_id, disabled: component["disabled"] == true, menu_entry: None })
}

fn parse_menu_entries(menu: &Value) -> ApiResult<Vec<Button>> {
    let (custom_id, options) = (string_field(menu, "custom_id", 1..=100)?, array_field(menu, "options", 25)?);
    let placeholder = if menu["placeholder"].is_null() { "" } else { string_field(menu, "placeholder", 0..=150)? };
    let values: BTreeSet<_> = options.iter().map(|option| option["value"].as_str()).collect();
    require(!options.is_empty() && values.len() == options.len(), "options", "Must be 1 to 25 different values.")?;
    let parse_entry = |option| {
        Ok(Button {
            label: string_field(option, "label", 1..=100)?.to_owned(),
            style: Style::Grey,
            custom_id: Some(custom_id.to_owned()),
            disabled: menu["disabled"] == true,
            menu_entry: Some((placeholder.to_owned(), string_field(option, "value", 1..=100)?.to_owned())),
        })
    };
    options.iter().map(parse_entry).collect()
}

fn assign_ids(components: &mut [Value], last_id: &mut u64) {
    for component in components {
        *last_id += 1;
        if component["id"].as_u64().unwrap_or(0) == 0 {
            component["id"] = (*last_id).into();
        }
        if let Some(Value::Array(children)) = component.get_mut("components") {
            assign_ids(children, last_id);
        }
    }
}

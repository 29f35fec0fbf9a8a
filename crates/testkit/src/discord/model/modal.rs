//! Modals with text displays and one labelled text input. Other components are rejected as not simulated.

use serde_json::{Value, json};

use super::error::{ApiResult, array_field, require, string_field};

pub(crate) fn validate_modal(modal: &Value) -> ApiResult<()> {
    string_field(modal, "custom_id", 1..=100)?;
    string_field(modal, "title", 1..=45)?;
    let components = array_field(modal, "components", 5)?;
    require(!components.is_empty(), "components", "Must be between 1 and 5 in length.")?;
    for component in components {
        if component["type"] == 10 {
            string_field(component, "content", 1..=4000)?;
            continue;
        }
        let input = &component["component"];
        require(component["type"] == 18 && input["type"] == 4, "components", "Only text inputs are simulated.")?;
        string_field(component, "label", 1..=45)?;
        string_field(input, "custom_id", 1..=100)?;
        require(input["style"] == 1 || input["style"] == 2, "style", "Must be 1 or 2.")?;
    }
    Ok(())
}

/// The data of the interaction that submits `modal` with `text` in its input.
pub(crate) fn build_submission(modal: &Value, text: &str) -> Value {
    let build_component = |(component, id): (&Value, u32)| match component["component"]["custom_id"].as_str() {
        Some(custom_id) => {
            let input = json!({ "type": 4, "id": id + 100, "custom_id": custom_id, "value": text });
            json!({ "type": 18, "id": id, "component": input })
        }
        None => json!({ "type": 10, "id": id }),
    };
    let components = modal["components"].as_array().into_iter().flatten().zip(1..);
    json!({ "custom_id": modal["custom_id"], "components": components.map(build_component).collect::<Value>() })
}

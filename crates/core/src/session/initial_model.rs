//! The model that a spawn asked for. It is checked once the agent has reported its models.

use super::state::Session;
use crate::agent::AgentCapabilities;
use crate::agent::profile::{MODEL, find_option};
use crate::error::{Code, UserError};
use crate::text;

const MAX_LISTED_MODELS: usize = 25;

impl Session {
    /// Replaces the requested name with the agent's id for that model. An agent that reports no models is left to
    /// accept or reject the name.
    pub(super) fn resolve_initial_model(&mut self, capabilities: AgentCapabilities) -> Result<(), UserError> {
        let Some(requested) = self.profile.options.settings.get_mut(MODEL) else { return Ok(()) };
        if !capabilities.configure {
            let cause = format!("The `{}` backend cannot apply `--model`.", self.spec.backend);
            let fix = "Set the model in the agent's own config, or use the `native` backend.";
            return Err(UserError::new(Code::UnsupportedControl, cause, fix));
        }
        let Some(setting) = self.agent_options.find_setting(MODEL).filter(|setting| !setting.values.is_empty()) else {
            return Ok(());
        };
        let Some(chosen) = find_option(&setting.values, requested) else {
            let models = setting.values.iter().take(MAX_LISTED_MODELS);
            let mut names: Vec<String> = models.map(|option| text::format_inline_code(&option.value)).collect();
            if setting.values.len() > MAX_LISTED_MODELS {
                names.push("and the others that `/acp model` lists".into());
            }
            let cause = format!("The agent has no model called {}.", text::format_inline_code(requested));
            return Err(UserError::new(
                Code::InvalidRuntimeOption,
                cause,
                format!("Choose from {}.", names.join(", ")),
            ));
        };
        requested.clone_from(&chosen.value);
        Ok(())
    }
}

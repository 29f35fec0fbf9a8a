//! The options that a spawn sets before its agent starts.

use crate::agent::profile::{MAX_SETTING_BYTES, MODEL, Permissions, Profile};
use crate::command::Spawn;
use crate::error::{Code, UserError};
use crate::request::Principal;
use crate::text;
use crate::time::parse_duration;

const MAX_QUOTED_UNITS: usize = 40;

/// Validates the values too, since those of the API do not pass the command parser.
pub(super) fn build_initial_profile(spawn: &Spawn, requester: &Principal) -> Result<Profile, UserError> {
    let mut profile = Profile::default();
    if let Some(model) = spawn.model.as_deref().map(str::trim) {
        if model.is_empty() || model.len() > MAX_SETTING_BYTES || model.contains(char::is_control) {
            let cause = format!("Invalid model: expected one line of 1 to {MAX_SETTING_BYTES} bytes.");
            return Err(UserError::new(Code::InvalidCommand, cause, "Omit the model to use the agent's default."));
        }
        profile.options.settings.insert(MODEL.into(), model.into());
    }
    if let Some(input) = spawn.timeout.as_deref().map(str::trim).filter(|input| !input.eq_ignore_ascii_case("off")) {
        let timeout = parse_duration(input).ok_or_else(|| {
            let cause =
                format!("Invalid timeout {}.", text::format_inline_code(&text::truncate(input, MAX_QUOTED_UNITS)));
            UserError::new(Code::InvalidCommand, cause, "Use a duration such as `90s`, `30m` or `2h`, or `off`.")
        })?;
        profile.options.timeout = Some(timeout);
        // As with `/acp timeout`, only an admin may loosen an admin's choice.
        profile.admin_limits.timeout = requester.admin.then_some(timeout);
    }
    Ok(profile)
}

pub(super) fn authorize_permissions(
    requested: Option<Permissions>,
    default: Permissions,
    requester: &Principal,
) -> Result<(), UserError> {
    let Some(requested) = requested.filter(|requested| *requested > default && !requester.admin) else { return Ok(()) };
    let (requested, default) = (requested.as_str(), default.as_str());
    let cause = format!(
        "Permissions `{requested}` are less strict than the default, `{default}`, so only an admin may select them."
    );
    Err(UserError::new(Code::PolicyRejected, cause, "Omit `--permissions`, or ask an admin."))
}

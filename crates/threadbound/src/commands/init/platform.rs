//! The setup instructions and prompts for each platform.

use threadbound_gateway::core::error::UserError;
use threadbound_gateway::core::id::UserId;

use super::args::invalid_input_error;

pub(super) const QUESTION: &str = "Which platform: discord, slack, telegram or matrix?";

pub(super) struct Platform {
    /// Its key under `channels`.
    pub name: &'static str,
    pub bot_setup_instructions: &'static str,
    /// It has no default API address.
    pub is_self_hosted: bool,
    /// `None` if the bot cannot receive messages from a user who is not yet allowed.
    pub pairing_instruction: Option<&'static str>,
    pub first_prompt_hint: &'static str,
    example_user_id: &'static str,
    is_user_id: fn(&str) -> bool,
}

static PLATFORMS: [Platform; 4] = [
    Platform {
        name: "discord",
        bot_setup_instructions: "At https://discord.com/developers/applications, choose New Application.\n\
            On its Bot page, turn on Message Content Intent and save. Then choose Reset Token, and copy the token.",
        is_self_hosted: false,
        pairing_instruction: Some("Once the bot is in your server, send it this code, there or in a direct message"),
        first_prompt_hint: "In a channel, mention the bot with a task. It answers in a new thread.",
        example_user_id: "123456789012345678",
        is_user_id: is_number,
    },
    Platform {
        name: "slack",
        bot_setup_instructions: "At https://api.slack.com/apps, create an app from `deploy/slack-app-manifest.json`.\n\
            Install it, and copy the bot token (`xoxb-`). Under Basic Information, generate an app-level token \
            (`xapp-`) with the scope `connections:write`.",
        is_self_hosted: false,
        pairing_instruction: Some("Send the app this code in a direct message"),
        first_prompt_hint: "`/invite` the bot to a channel, and mention it with a task. It answers in a new thread.",
        example_user_id: "U0123456789",
        is_user_id: |id| {
            id.starts_with(['U', 'W'])
                && id.chars().all(|character| character.is_ascii_uppercase() || character.is_ascii_digit())
        },
    },
    Platform {
        name: "telegram",
        bot_setup_instructions: "Send `/newbot` to https://t.me/BotFather, and copy the token.",
        is_self_hosted: false,
        pairing_instruction: Some("Open the bot's chat, press Start, and send this code"),
        first_prompt_hint: "Write a task to the bot.",
        example_user_id: "123456789",
        is_user_id: is_number,
    },
    Platform {
        name: "matrix",
        bot_setup_instructions: "Register an account for the bot, and log in as it for an access token that does not expire.",
        is_self_hosted: true,
        pairing_instruction: None,
        first_prompt_hint: "Invite the bot to a room, and mention it with a task.",
        example_user_id: "@you:example.org",
        is_user_id: |id| {
            id.starts_with('@') && id.contains(':') && id.chars().all(|character| character.is_ascii_graphic())
        },
    },
];

impl Platform {
    pub(super) fn from_name(name: &str) -> Result<&'static Self, UserError> {
        let unknown = || invalid_input_error("Unknown platform.", "Choose `discord`, `slack`, `telegram` or `matrix`.");
        PLATFORMS.iter().find(|platform| platform.name.eq_ignore_ascii_case(name)).ok_or_else(unknown)
    }

    pub(super) fn parse_user_id(&self, id: &str) -> Result<UserId, UserError> {
        if (self.is_user_id)(id) {
            return Ok(id.into());
        }
        let fix = format!(
            "An id looks like `{}`. User names are not accepted, because they can change.",
            self.example_user_id
        );
        Err(invalid_input_error(format!("That is not a user id on `{}`.", self.name), fix))
    }
}

fn is_number(id: &str) -> bool {
    !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit())
}

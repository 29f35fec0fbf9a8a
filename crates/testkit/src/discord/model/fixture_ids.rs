//! The guild that every simulator starts with: its channels, users and roles.

use serde_json::{Value, json};

use super::id::Id;

pub const TOKEN: &str = "simulated.bot-token.not-a-real-one";

pub const GUILD: Id = Id(1_100_000_000_000_000_001);
pub const GENERAL: Id = Id(1_100_000_000_000_000_011);
pub const RANDOM: Id = Id(1_100_000_000_000_000_012);
pub const FORUM: Id = Id(1_100_000_000_000_000_013);

/// Differs from [`BOT`], as it does for older applications.
pub const APPLICATION: Id = Id(1_100_000_000_000_000_020);
pub const BOT: Id = Id(1_100_000_000_000_000_021);
pub const OWNER: Id = Id(1_100_000_000_000_000_022);
pub const COLLEAGUE: Id = Id(1_100_000_000_000_000_023);
pub const STRANGER: Id = Id(1_100_000_000_000_000_024);
pub const OTHER_BOT: Id = Id(1_100_000_000_000_000_025);

/// A role that [`COLLEAGUE`] starts with.
pub const DEVELOPERS: Id = Id(1_100_000_000_000_000_031);
/// The bot's managed role. It has the bot's name, so users mention it by mistake.
pub const BOT_ROLE: Id = Id(1_100_000_000_000_000_032);

pub(crate) const USERS: [(Id, &str); 5] =
    [(BOT, "threadbound"), (OWNER, "owner"), (COLLEAGUE, "colleague"), (STRANGER, "stranger"), (OTHER_BOT, "otherbot")];
/// The permissions that the invite link in the documentation requests.
pub const PERMISSIONS: u64 = 326_417_615_936;
pub const ADD_REACTIONS: u64 = 1 << 6;
pub const ATTACH_FILES: u64 = 1 << 15;

pub(crate) fn find_username(user: Id) -> Option<&'static str> {
    USERS.iter().find(|(id, _)| *id == user).map(|(_, name)| *name)
}

pub(crate) fn user_json(id: Id) -> Value {
    let mut user =
        json!({ "id": id, "username": find_username(id), "discriminator": "0", "global_name": null, "avatar": null });
    if [BOT, OTHER_BOT].contains(&id) {
        user["bot"] = true.into();
    }
    user
}

pub(crate) fn roles_json() -> Value {
    let build_role = |position: u8, id: Id, name: &str, permissions: u64| {
        json!({
            "id": id, "name": name, "permissions": permissions.to_string(), "position": position, "managed": id == BOT_ROLE,
            "color": 0, "colors": { "primary_color": 0, "secondary_color": null, "tertiary_color": null },
            "hoist": false, "mentionable": true, "flags": 0,
        })
    };
    let mut bot_role = build_role(2, BOT_ROLE, find_username(BOT).unwrap_or_default(), PERMISSIONS);
    bot_role["tags"] = json!({ "bot_id": BOT });
    json!([build_role(0, GUILD, "@everyone", 0), build_role(1, DEVELOPERS, "developers", 0), bot_role])
}

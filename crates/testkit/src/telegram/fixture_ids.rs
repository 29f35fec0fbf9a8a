//! The initial users and chats. A user's private chat with the bot has that user's id.

use serde_json::{Value, json};

pub const BOT: i64 = 7_000_000_001;
pub const BOT_NAME: &str = "threadbound_bot";
pub const TOKEN: &str = "7000000001:simulated-token_of_no_real_bot";
pub const OWNER: i64 = 5_000_000_001;
pub const STRANGER: i64 = 5_000_000_002;
/// A supergroup with topics, in which the bot is an admin.
pub const FORUM: i64 = -1_002_000_000_001;
/// A basic group, which can be upgraded.
pub const GROUP: i64 = -4_000_000_001;

pub(super) fn username(id: i64) -> &'static str {
    match id {
        BOT => BOT_NAME,
        OWNER => "owner",
        _ => "stranger",
    }
}

pub(super) fn user_json(id: i64) -> Value {
    json!({ "id": id, "is_bot": id == BOT, "first_name": username(id).to_uppercase(), "username": username(id) })
}

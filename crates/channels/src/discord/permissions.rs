//! The permissions that the bot requires, and Discord's algorithm for effective channel permissions.

use super::ids::Snowflake;
use super::wire::Overwrite;

const ADMINISTRATOR: u64 = 1 << 3;

pub(super) struct Permission {
    pub name: &'static str,
    bit: u64,
    /// Without it the bot cannot answer at all.
    pub is_essential: bool,
}

const REQUIRED: [Permission; 8] = [
    Permission { name: "View Channel", bit: 1 << 10, is_essential: true },
    Permission { name: "Send Messages", bit: 1 << 11, is_essential: false },
    Permission { name: "Create Public Threads", bit: 1 << 35, is_essential: false },
    Permission { name: "Send Messages in Threads", bit: 1 << 38, is_essential: true },
    Permission { name: "Manage Threads", bit: 1 << 34, is_essential: false },
    Permission { name: "Attach Files", bit: 1 << 15, is_essential: false },
    Permission { name: "Read Message History", bit: 1 << 16, is_essential: false },
    Permission { name: "Add Reactions", bit: 1 << 6, is_essential: false },
];

pub(super) fn build_invite_url(application: Snowflake) -> String {
    let bits: u64 = REQUIRED.iter().map(|permission| permission.bit).sum();
    format!(
        "https://discord.com/oauth2/authorize?client_id={application}&scope=bot+applications.commands&permissions={bits}"
    )
}

pub(super) fn list_missing(granted: u64) -> Vec<&'static Permission> {
    REQUIRED.iter().filter(|permission| granted & (permission.bit | ADMINISTRATOR) == 0).collect()
}

/// `layers` holds the ids whose overwrites apply, in order: the guild's, the bot's roles, the bot's own.
pub(super) fn apply_overwrites(guild_permissions: u64, overwrites: &[Overwrite], layers: [&[Snowflake]; 3]) -> u64 {
    layers.into_iter().fold(guild_permissions, |granted, ids| {
        let applicable = overwrites.iter().filter(|overwrite| ids.contains(&overwrite.id));
        let (allow, deny) =
            applicable.fold((0, 0), |(allow, deny), overwrite| (allow | overwrite.allow.0, deny | overwrite.deny.0));
        granted & !deny | allow
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn overwrites_apply_in_everyone_role_member_order() {
        let overwrites: Vec<Overwrite> = from_value(json!([
            { "id": "3", "allow": "0", "deny": "2" },
            { "id": "2", "allow": "3", "deny": "0" },
            { "id": "1", "allow": "0", "deny": "7" },
            { "id": "9", "allow": "4", "deny": "8" },
        ]))
        .unwrap();
        assert_eq!(apply_overwrites(0b1111, &overwrites, [&[Snowflake(1)], &[Snowflake(2)], &[Snowflake(3)]]), 0b1001);
    }

    #[test]
    fn administrator_has_all_permissions() {
        assert_eq!((list_missing(0).len(), list_missing(ADMINISTRATOR).len()), (REQUIRED.len(), 0));
    }
}

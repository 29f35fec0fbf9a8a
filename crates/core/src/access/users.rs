//! Looks up a caller in `acp.users`, which lists one person's accounts across platforms.

use crate::access::principal::Principal;
use crate::config::{Acp, User};

/// The entry of `accounts` for the operator, who uses the command line and the API.
pub const OPERATOR_ACCOUNT: &str = "local";

/// Returns the name and the table of the user whose `accounts` include `principal_id`, a [`Principal::id`].
///
/// `discord:123` matches on every bot account of the platform. `discord.work:123` matches on one, and takes precedence.
pub fn find_user<'a>(acp: &'a Acp, principal_id: &str) -> Option<(&'a str, &'a User)> {
    let find_by_account = |expected: &str| {
        let (name, user) =
            acp.users.iter().find(|(_, user)| user.accounts.iter().any(|account| account == expected))?;
        Some((name.as_str(), user))
    };
    find_by_account(principal_id).or_else(|| {
        let (account, user_id) = principal_id.split_once(':')?;
        find_by_account(&format!("{}:{user_id}", account.split_once('.')?.0))
    })
}

/// Returns the caller's name in `acp.users`, or else their display name, which is untrusted text.
pub fn get_display_name<'a>(acp: &'a Acp, principal: &'a Principal) -> &'a str {
    find_user(acp, &principal.id()).map_or(principal.name.as_str(), |(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_for_one_bot_account_takes_precedence_over_one_for_the_platform() {
        let entries =
            [("any", "discord:1"), ("work", "discord.work:1"), ("remote", "matrix:@a:b.org"), ("op", "local")];
        let users =
            entries.map(|(name, account)| (name.into(), User { accounts: vec![account.into()], ..User::default() }));
        let acp = Acp { users: users.into(), ..Acp::default() };
        for (principal_id, expected) in [
            ("discord:1", Some("any")),
            ("discord.home:1", Some("any")),
            ("discord.work:1", Some("work")),
            ("matrix.second:@a:b.org", Some("remote")),
            ("local", Some("op")),
            ("discord:12", None),
            ("slack:1", None),
        ] {
            assert_eq!(find_user(&acp, principal_id).map(|(name, _)| name), expected, "{principal_id}");
        }
    }
}

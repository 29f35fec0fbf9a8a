//! A user whom an admin allowed without editing the config, and the syntax that names a user.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::principal::Principal;
use crate::error::{Code, UserError};
use crate::id::{AccountId, UserId};
use crate::text;
use crate::time::Timestamp;

const MAX_ID_BYTES: usize = 255;

/// It allows what `allowFrom` does, but never makes the user an admin.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserGrant {
    pub account: AccountId,
    pub user: UserId,
    /// The user's display name at that time. Empty if they were named by id.
    pub name: String,
    pub granted_by: String,
    pub granted_at: Timestamp,
}

/// Parses `USER_ID`, which is on the requester's account, or `ACCOUNT:USER_ID` with an account that `is_account` accepts.
pub fn parse_user(
    input: &str,
    requester: &Principal,
    is_account: impl Fn(&AccountId) -> bool,
) -> Result<(AccountId, UserId), UserError> {
    let input = input.trim().trim_matches('`');
    let own_account = requester.identity.as_ref().map(|(account, _)| account);
    let qualified = input.split_once(':').map(|(account, user)| (AccountId::from(account), user));
    let qualified = qualified.filter(|(account, _)| Some(account) == own_account || is_account(account));
    match qualified.or_else(|| Some((own_account?.clone(), input))) {
        Some((account, user)) if is_user_id(user) => Ok((account, user.into())),
        _ => {
            let cause = match input {
                "" => "The command names no user.".to_owned(),
                _ => format!("{} is not a user id.", text::format_inline_code(&text::truncate(input, 80))),
            };
            let fix = match own_account {
                Some(_) => "Mention the user, give their id, or send the command as a reply to a message of theirs.",
                None => "Use the form `ACCOUNT:USER_ID` with a configured account, such as `discord:123456789`.",
            };
            Err(UserError::new(Code::InvalidCommand, cause, fix))
        }
    }
}

/// Accepts a Matrix id, or digits and capital letters as on the other platforms. A name would match nobody.
fn is_user_id(user: &str) -> bool {
    let is_plain_id = user.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
        && user.bytes().any(|byte| byte.is_ascii_digit());
    let is_matrix_id = user.starts_with('@') && user.contains(':') && user.bytes().all(|byte| byte.is_ascii_graphic());
    user.len() <= MAX_ID_BYTES && (is_plain_id || is_matrix_id)
}

/// Returns Markdown that names a user. `name` may be empty.
pub fn format_user(principal_id: &str, name: &str) -> String {
    let id = text::format_inline_code(principal_id);
    if name.is_empty() { id } else { format!("{} ({id})", text::escape_markdown(name)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_an_id_on_the_requesters_account_or_on_a_named_one() {
        let chat_user = Principal { identity: Some(("chat".into(), "1".into())), ..Principal::operator() };
        let parse = |input, requester: &Principal| {
            let parsed = parse_user(input, requester, |account| account.as_str() == "slack");
            parsed.ok().map(|(account, user)| format!("{account} {user}"))
        };
        for (input, expected) in [
            ("12", Some("chat 12")),
            (" `chat:12` ", Some("chat 12")),
            ("slack:U0A", Some("slack U0A")),
            ("@dev:example.org", Some("chat @dev:example.org")),
            ("@username", None),
            ("name", None),
            ("other:12", None),
            ("12 13", None),
            ("", None),
        ] {
            assert_eq!(parse(input, &chat_user).as_deref(), expected, "{input}");
        }
        assert_eq!(parse("12", &Principal::operator()), None);
        assert_eq!(parse("slack:U1", &Principal::operator()).unwrap(), "slack U1");
    }
}

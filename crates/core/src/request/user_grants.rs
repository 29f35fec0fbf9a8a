//! `/acp users`: lists, allows and removes the users who are not in the config.

use std::collections::BTreeMap;

use crate::access::grant::{UserGrant, format_user, parse_user};
use crate::access::principal::Principal;
use crate::command::MemberCommand;
use crate::config::Account;
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::id::AccountId;
use crate::text;
use crate::time::Timestamp;

const MAX_GRANTS: usize = 1000;

/// Returns the writes and the reply. `grants` are all that are stored. An admin in chat manages only their own account.
pub fn plan_users_command(
    requester: &Principal,
    command: MemberCommand,
    accounts: &BTreeMap<AccountId, Account>,
    mut grants: Vec<UserGrant>,
    now: Timestamp,
) -> Result<(Vec<Write>, String), UserError> {
    if !requester.admin {
        let cause = "Only an admin may list, allow or remove users.";
        return Err(UserError::new(Code::PolicyRejected, cause, "Ask an admin."));
    }
    let is_managed = |account: &AccountId| requester.identity.as_ref().is_none_or(|(own, _)| own == account);
    grants.retain(|grant| is_managed(&grant.account));
    let (MemberCommand::Add(argument) | MemberCommand::Remove(argument)) = &command else {
        return Ok((Vec::new(), format_user_grants(&grants)));
    };
    // The grants of an account that has left the config can still be removed.
    let has_grants = |account: &AccountId| grants.iter().any(|grant| grant.account == *account);
    let (account, user) =
        parse_user(&argument.id, requester, |id| is_managed(id) && (accounts.contains_key(id) || has_grants(id)))?;
    let stored = grants.iter().find(|grant| grant.account == account && grant.user == user);
    let shown_user = format_user(&format!("{account}:{user}"), stored.map_or(&argument.name, |grant| &grant.name));
    let config_key = accounts.get(&account).and_then(|config| {
        let lists = [("admins", &config.admins), ("allowFrom", &config.allow_from)];
        lists.into_iter().find(|(_, users)| users.contains(&user)).map(|(key, _)| config.format_key(key))
    });
    match (&command, stored.is_some(), config_key) {
        (MemberCommand::Add(_), true, _) | (MemberCommand::Add(_), _, Some(_)) => {
            Ok((Vec::new(), format!("{shown_user} may already use this bot.")))
        }
        (MemberCommand::Add(_), ..) if grants.len() >= MAX_GRANTS => {
            let cause = format!("The limit of {MAX_GRANTS} allowed users is reached.");
            Err(UserError::new(Code::LimitReached, cause, "Remove one, or use `allowRoles` in the config."))
        }
        (MemberCommand::Add(_), ..) => {
            let (name, granted_by) = (argument.name.clone(), requester.name.clone());
            let grant = UserGrant { account, user, name, granted_by, granted_at: now };
            Ok((
                vec![Write::UserGrant(grant)],
                format!("{shown_user} may now use this bot, and so run code on its host."),
            ))
        }
        (_, true, config_key) => {
            let has_roles = accounts.get(&account).is_some_and(|config| !config.allow_roles.is_empty());
            let remaining_access = match config_key {
                Some(key) => format!(" They keep their access through `{key}`."),
                None if has_roles => " A role in `allowRoles` would still give them access.".into(),
                None => String::new(),
            };
            Ok((vec![Write::RevokeUser { account, user }], format!("Removed {shown_user}.{remaining_access}")))
        }
        (_, false, Some(key)) => {
            let cause = format!("{shown_user} is allowed by `{key}`, which a command cannot change.");
            Err(UserError::new(Code::PolicyRejected, cause, "The operator can remove them from the config."))
        }
        (_, false, None) => {
            let cause = format!("{shown_user} is not among the users whom an admin allowed.");
            Err(UserError::new(Code::InvalidCommand, cause, "`/acp users` lists them."))
        }
    }
}

pub fn format_user_grants(grants: &[UserGrant]) -> String {
    if grants.is_empty() {
        return "No user is allowed besides those in the config.".into();
    }
    let lines = grants.iter().map(|UserGrant { account, user, name, granted_by, granted_at: _ }| {
        format!(
            "- {}, allowed by {}",
            format_user(&format!("{account}:{user}"), name),
            text::escape_markdown(granted_by)
        )
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::policy::authorize;
    use crate::chat::conversation::{Conversation, ConversationKind, Sender};
    use crate::command::{self, Command};

    /// On `chat`, user 1 is in the config and user 2 has a grant. On `work`, user 3 has one.
    fn plan_command(requester: &Principal, arguments: &str) -> Result<(usize, String), Code> {
        let accounts =
            ["chat", "work"].map(|id| (id.into(), Account { allow_from: vec!["1".into()], ..Account::new(id.into()) }));
        let grants = [("chat", "2"), ("work", "3")].map(|(account, user)| {
            let (name, granted_by, granted_at) = Default::default();
            UserGrant { account: account.into(), user: user.into(), name, granted_by, granted_at }
        });
        let Ok(Some(Command::Users(command))) = command::parse(&format!("/acp users {arguments}")) else {
            panic!("{arguments} does not parse")
        };
        let plan = plan_users_command(requester, command, &accounts.into(), grants.into(), Timestamp::default());
        plan.map(|(writes, text)| (writes.len(), text)).map_err(|error| error.code)
    }

    #[test]
    fn an_admin_changes_only_the_stored_grants_of_their_own_account() {
        let admin = Principal { identity: Some(("chat".into(), "1".into())), ..Principal::operator() };
        for (arguments, expected_write_count) in [
            ("allow 4", Ok(1)),
            ("allow 1", Ok(0)),
            ("allow 2", Ok(0)),
            ("remove 2", Ok(1)),
            ("remove 1", Err(Code::PolicyRejected)),
            ("remove 3", Err(Code::InvalidCommand)),
            ("remove work:3", Err(Code::InvalidCommand)),
            ("allow work:4", Err(Code::InvalidCommand)),
        ] {
            assert_eq!(plan_command(&admin, arguments).map(|(count, _)| count), expected_write_count, "{arguments}");
        }
        assert!(!plan_command(&admin, "").unwrap().1.contains("work"));
        assert_eq!(plan_command(&Principal::operator(), "remove work:3").unwrap().0, 1);
        assert_eq!(plan_command(&Principal { admin: false, ..admin }, "allow 4"), Err(Code::PolicyRejected));
    }

    #[test]
    fn a_grant_never_makes_an_admin() {
        let account = Account { granted_users: vec!["2".into()], ..Account::new("chat".into()) };
        let sender = Sender { id: "2".into(), name: String::new(), roles: Vec::new(), is_bot: false };
        let conversation = Conversation { id: "direct".into(), kind: ConversationKind::Direct };
        assert_eq!(authorize(&account, &sender, &conversation).map(|principal| principal.admin), Some(false));
    }
}

//! An account's allowlists. Adapters query them only to skip requests about users and channels that are not allowed.

use crate::chat::conversation::Conversation;
use crate::config::Account;
use crate::id::{ConversationId, UserId};

/// Returns the users who are allowed by id, admins first. A user who is in several lists appears once for each.
pub fn list_users(account: &Account) -> impl Iterator<Item = &UserId> {
    account.admins.iter().chain(&account.allow_from).chain(&account.granted_users)
}

/// Whether `user` is allowed by id, whatever their roles.
pub fn is_user_listed(account: &Account, user: &str) -> bool {
    list_users(account).any(|listed| listed.as_str() == user)
}

/// Whether the access of `user` depends on their roles.
pub fn needs_roles(account: &Account, user: &str) -> bool {
    !account.allow_roles.is_empty() && !is_user_listed(account, user)
}

/// A thread is also allowed if its parent channel is. An empty list allows all conversations.
pub fn is_conversation_allowed(account: &Account, conversation: &Conversation) -> bool {
    let parent = conversation.kind.get_parent();
    is_any_conversation_allowed(account, |listed| *listed == conversation.id || Some(listed) == parent)
}

/// Whether a conversation that satisfies `predicate` may be used.
pub fn is_any_conversation_allowed(account: &Account, predicate: impl Fn(&ConversationId) -> bool) -> bool {
    account.allow_channels.is_empty() || account.allow_channels.iter().any(predicate)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::conversation::ConversationKind;

    fn build_account() -> Account {
        Account { allow_from: vec!["user".into()], admins: vec!["admin".into()], ..Account::new("chat".into()) }
    }

    #[test]
    fn admins_and_allowed_users_are_listed() {
        let account = build_account();
        assert_eq!(["admin", "user", "other"].map(|user| is_user_listed(&account, user)), [true, true, false]);
        assert!(!is_user_listed(&Account::new("chat".into()), "user"));
    }

    #[test]
    fn roles_matter_only_for_an_unlisted_user_of_an_account_that_allows_roles() {
        assert!(!needs_roles(&build_account(), "other"));
        let account = Account { allow_roles: vec!["developers".into()], ..build_account() };
        assert_eq!(["admin", "user", "other"].map(|user| needs_roles(&account, user)), [false, false, true]);
    }

    #[test]
    fn a_thread_is_allowed_by_its_own_id_or_by_its_parent() {
        let thread = Conversation { id: "thread".into(), kind: ConversationKind::Thread { parent: "channel".into() } };
        let is_allowed = |listed: &[&str]| {
            let allow_channels = listed.iter().map(|&id| id.into()).collect();
            is_conversation_allowed(&Account { allow_channels, ..build_account() }, &thread)
        };
        assert!(is_allowed(&[]) && is_allowed(&["thread"]) && is_allowed(&["other", "channel"]));
        assert!(!is_allowed(&["other"]));
    }
}

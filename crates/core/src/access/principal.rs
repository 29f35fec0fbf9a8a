//! The caller's identity and a request's idempotency key.

use serde::{Deserialize, Serialize};

use crate::id::{AccountId, UserId};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Principal {
    /// `None` for the operator, who uses the API.
    pub identity: Option<(AccountId, UserId)>,
    pub name: String,
    pub admin: bool,
}

impl Principal {
    pub fn operator() -> Self {
        Self { identity: None, name: "the operator".into(), admin: true }
    }

    pub fn id(&self) -> String {
        self.identity.as_ref().map_or_else(|| "local".into(), |(account, user)| format!("{account}:{user}"))
    }

    /// Returns `true` for `owner`, for an admin, and for an API token, whose scopes apply to every session.
    pub fn is_owner_or_admin(&self, owner: &str) -> bool {
        self.admin || self.identity.is_none() || self.id() == owner
    }

    pub(crate) fn get_user_id(&self, account: &AccountId) -> Option<UserId> {
        self.identity.as_ref().filter(|(own_account, _)| own_account == account).map(|(_, user)| user.clone())
    }
}

/// Requests with the same key are one request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdempotencyKey {
    pub scope: String,
    pub key: String,
}

impl std::fmt::Display for IdempotencyKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.scope, self.key)
    }
}

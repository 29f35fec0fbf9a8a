//! The commands that manage a list of users: a session's co-owners, and the users whom an admin allowed.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemberCommand {
    List,
    Add(UserArgument),
    Remove(UserArgument),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserArgument {
    /// `USER_ID` or `ACCOUNT:USER_ID`. It is not validated yet.
    pub id: String,
    /// Empty unless the user was mentioned or replied to.
    pub name: String,
}

//! Looks up whose comments may reach an agent.

use std::collections::{BTreeMap, BTreeSet};

use threadbound_core::forge::{Comment, ForgeError, ForgeErrorKind, Permission, Repository};
use threadbound_forge::Forge;

#[derive(Default)]
pub(crate) struct Authors {
    /// They have write access, and are not the token's own user.
    pub(crate) trusted: BTreeSet<String>,
    /// The token may not read their access.
    pub(crate) unverified: BTreeMap<String, ForgeError>,
}

pub(crate) async fn look_up_authors(
    forge: &dyn Forge,
    repository: &Repository,
    comments: &[&Comment],
) -> Result<Authors, ForgeError> {
    let mut logins: BTreeSet<&String> = comments.iter().map(|comment| &comment.author).collect();
    if !logins.is_empty() {
        let own_login = forge.get_current_user().await?;
        logins.retain(|login| !login.is_empty() && !login.eq_ignore_ascii_case(&own_login));
    }
    let mut authors = Authors::default();
    for login in logins {
        match forge.get_permission(repository, login).await {
            Ok(permission) => authors.trusted.extend((permission == Permission::Write).then(|| login.clone())),
            Err(error) if error.kind == ForgeErrorKind::Forbidden => {
                drop(authors.unverified.insert(login.clone(), error))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(authors)
}

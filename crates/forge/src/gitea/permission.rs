//! Decides whether a user has write access. Gitea's own endpoint for that serves only administrators, and ignores teams
//! whose access is set per unit.

use std::collections::BTreeMap;
use std::convert::identity;

use serde::Deserialize;
use serde::de::IgnoredAny;
use threadbound_core::forge::{ForgeError, ForgeErrorKind, Permission, Repository};

use crate::forge::Result;
use crate::http::Client;
use crate::rest::{requests, wire};

#[derive(Deserialize)]
struct Team {
    id: u64,
    permission: String,
    units_map: Option<BTreeMap<String, String>>,
}

/// One of the repository's teams, and whether the user is in it. `None` if the token may not read its members.
#[derive(Clone, Copy)]
struct Membership {
    grants_write: bool,
    is_member: Option<bool>,
}

pub(super) async fn get_permission(client: &Client, repository: &Repository, login: &str) -> Result<Permission> {
    // Assignees are the writers, and the members of any team that can read pull requests.
    let assignees: Vec<wire::User> = client.get(client.build_repository_url(repository, &["assignees"])).await?;
    if !assignees.iter().any(|user| user.login.eq_ignore_ascii_case(login)) {
        return Ok(Permission::None);
    }
    let url = client.build_repository_url(repository, &["collaborators", login, "permission"]);
    let response = requests::ignore_inaccessible(client.get::<wire::CollaboratorPermission>(url).await)?;
    let direct_permission = response.map(|response| response.to_permission());
    if direct_permission == Some(Permission::Write) {
        return Ok(Permission::Write);
    }
    let memberships = requests::ignore_inaccessible(list_memberships(client, repository, login).await)?;
    let permission = memberships.and_then(|memberships| decide_permission(&memberships, direct_permission.is_some()));
    permission.ok_or_else(|| {
        ForgeError::new(
            ForgeErrorKind::Forbidden,
            format!("The token cannot read the teams of `{login}`, so their access to `{repository}` is unknown."),
            "Give the token the scope `read:organization`. Its user must be in those teams, or own the organization.",
        )
    })
}

async fn list_memberships(client: &Client, repository: &Repository, login: &str) -> Result<Vec<Membership>> {
    let url = client.build_repository_url(repository, &["teams"]);
    let repository_teams: Vec<Team> = match client.get(url).await {
        Err(error) if error.cause.contains("not owned by an organization") => return Ok(Vec::new()),
        teams => teams?,
    };
    // Only the organization's list has the teams' units.
    let organization_teams: Vec<Team> =
        client.list(client.build_url(&["orgs", &repository.owner, "teams"]), identity).await?;
    let mut memberships = Vec::new();
    for team in repository_teams {
        let units =
            organization_teams.iter().find(|other| other.id == team.id).and_then(|team| team.units_map.as_ref());
        let code_access = units.and_then(|units| units.get("repo.code")).unwrap_or(&team.permission);
        let grants_write = wire::parse_permission(code_access) == Permission::Write;
        let url = client.build_url(&["teams", &team.id.to_string(), "members", login]);
        let is_member = match client.get::<IgnoredAny>(url).await {
            Err(error) if error.kind == ForgeErrorKind::NotFound => Some(false),
            response => requests::ignore_inaccessible(response)?.map(|_| true),
        };
        memberships.push(Membership { grants_write, is_member });
    }
    Ok(memberships)
}

/// For an assignee. `lacks_direct_write` means that the user is known not to be a collaborator with write access.
fn decide_permission(memberships: &[Membership], lacks_direct_write: bool) -> Option<Permission> {
    let is_in_none = |grants_write: bool| {
        memberships.iter().all(|team| team.grants_write != grants_write || team.is_member == Some(false))
    };
    if memberships.iter().any(|team| team.grants_write && team.is_member == Some(true)) {
        Some(Permission::Write)
    } else if lacks_direct_write && is_in_none(true) {
        Some(Permission::Read)
    } else {
        // Outside the read-only teams, only write access makes a user an assignee.
        is_in_none(false).then_some(Permission::Write)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn write_access_is_granted_only_when_the_teams_prove_it() {
        let decide = |in_write_team, in_read_team, lacks_direct_write| {
            let write_team = Membership { grants_write: true, is_member: in_write_team };
            let read_team = Membership { grants_write: false, is_member: in_read_team };
            decide_permission(&[write_team, read_team], lacks_direct_write)
        };
        assert_eq!(decide(Some(true), None, false), Some(Permission::Write));
        assert_eq!(decide(None, Some(false), false), Some(Permission::Write));
        assert_eq!(decide(Some(false), Some(true), true), Some(Permission::Read));
        assert_eq!(decide(Some(false), Some(true), false), None);
        assert_eq!(decide(None, None, true), None);
        assert_eq!(decide_permission(&[], false), Some(Permission::Write));
    }
}

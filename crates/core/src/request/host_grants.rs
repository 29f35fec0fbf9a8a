//! `/acp hosts`: lists and revokes the hosts that were allowed for a project.

use crate::access::principal::Principal;
use crate::command::HostsCommand;
use crate::effects::Write;
use crate::error::{Code, UserError};
use crate::network::{Host, HostGrant};
use crate::text;

/// Returns the writes and the reply. `grants` are all that are stored.
pub fn plan_hosts_command(
    requester: &Principal,
    command: HostsCommand,
    grants: Vec<HostGrant>,
) -> Result<(Vec<Write>, String), UserError> {
    if !requester.admin {
        let cause = "Only an admin may list or revoke allowed hosts.";
        return Err(UserError::new(Code::PolicyRejected, cause, "Ask an admin."));
    }
    let HostsCommand::Revoke { host, project } = command else { return Ok((Vec::new(), format_host_grants(&grants))) };
    let parsed_host = host.parse::<Host>().ok();
    let is_selected = |grant: &HostGrant| {
        Some(&grant.host) == parsed_host.as_ref() && project.as_ref().is_none_or(|project| grant.project == *project)
    };
    let revoked: Vec<HostGrant> = grants.into_iter().filter(is_selected).collect();
    let format_name = |name: &str| text::format_inline_code(&text::truncate(name, 255));
    if revoked.is_empty() {
        let scope = project.map(|project| format!(" in project {}", format_name(&project))).unwrap_or_default();
        let cause = format!("There is no stored approval for the host {}{scope}.", format_name(&host));
        let fix = "`/acp hosts` lists them. An entry of `allowedHosts` can be removed only in the config.";
        return Err(UserError::new(Code::InvalidCommand, cause, fix));
    }
    let projects: Vec<String> = revoked.iter().map(|grant| format_name(&grant.project)).collect();
    let writes = revoked.into_iter().map(|grant| Write::RevokeHost { project: grant.project, host: grant.host });
    Ok((writes.collect(), format!("Revoked {} for {}.", format_name(&host), projects.join(", "))))
}

pub fn format_host_grants(grants: &[HostGrant]) -> String {
    let lines = grants.iter().map(|HostGrant { project, host, granted_by, granted_at: _ }| {
        let (host, project) = (text::format_inline_code(&host.to_string()), text::format_inline_code(project));
        format!("- {host} for {project}, allowed by {}", text::escape_markdown(granted_by))
    });
    match lines.collect::<Vec<_>>().join("\n") {
        list if list.is_empty() => "No host has been allowed with \"Always for this project\".".into(),
        list => list,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Timestamp;

    fn revoke(admin: bool, host: &str, project: Option<&str>) -> Result<Vec<String>, Code> {
        let grants = [("shop", "a.example"), ("shop", "b.example"), ("blog", "a.example")].map(|(project, host)| {
            let (granted_by, granted_at) = ("admin".into(), Timestamp::default());
            HostGrant { project: project.into(), host: host.parse().unwrap(), granted_by, granted_at }
        });
        let command = HostsCommand::Revoke { host: host.into(), project: project.map(Into::into) };
        let plan = plan_hosts_command(&Principal { admin, ..Principal::operator() }, command, grants.into());
        let describe = |write| match write {
            Write::RevokeHost { project, host } => format!("{project} {host}"),
            other => panic!("unexpected write: {other:?}"),
        };
        Ok(plan.map_err(|error| error.code)?.0.into_iter().map(describe).collect())
    }

    #[test]
    fn revocation_covers_one_project_or_all() {
        assert_eq!(revoke(true, "A.example.", None).unwrap(), ["shop a.example", "blog a.example"]);
        assert_eq!(revoke(true, "a.example", Some("blog")).unwrap(), ["blog a.example"]);
    }

    #[test]
    fn revocation_needs_an_admin_and_a_stored_grant() {
        assert_eq!(revoke(false, "a.example", None), Err(Code::PolicyRejected));
        assert_eq!(revoke(true, "b.example", Some("blog")), Err(Code::InvalidCommand));
        assert_eq!(revoke(true, "not a host", None), Err(Code::InvalidCommand));
    }
}

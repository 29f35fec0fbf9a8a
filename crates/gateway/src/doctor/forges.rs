//! Checks each forge's token, and its access to the repository of each project on that forge.

use std::time::Duration;

use futures_util::future::join_all;
use threadbound_core::config::Project;
use threadbound_core::error::{Code, UserError};
use threadbound_core::forge::{Permission, Repository};
use threadbound_core::text;
use threadbound_core::time::format_duration;
use threadbound_core::view::{Diagnostic, Severity};
use tokio::time::timeout;

use super::context::build_diagnostic;
use crate::settings::Settings;

const CHECK_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) async fn check_forges(settings: &Settings) -> Vec<Diagnostic> {
    let checks = settings.acp.forges.keys().map(|name| check_forge(settings, name));
    join_all(checks).await.concat()
}

/// The projects are checked only if the token is valid.
async fn check_forge(settings: &Settings, name: &str) -> Vec<Diagnostic> {
    let token_diagnostic = run_check(format!("forge {name}"), name, describe_token(settings, name)).await;
    let mut project_checks = Vec::new();
    for (project_name, project) in &settings.acp.projects {
        if token_diagnostic.severity == Severity::Ok && project.forge.as_deref() == Some(name) {
            let subject = format!("repository {project_name}");
            project_checks.push(run_check(subject, name, describe_access(settings, name, project)));
        }
    }
    [vec![token_diagnostic], join_all(project_checks).await].concat()
}

async fn run_check(subject: String, name: &str, check: impl Future<Output = Result<String, UserError>>) -> Diagnostic {
    match timeout(CHECK_TIMEOUT, check).await {
        Ok(Ok(text)) => Diagnostic::ok(&subject, text),
        Ok(Err(error)) => build_diagnostic(Severity::Error, &subject, error),
        Err(_) => Diagnostic::error(
            &subject,
            format!("The forge did not respond within {}.", format_duration(CHECK_TIMEOUT)),
            format!("Check the network, any proxy and `acp.forges.{name}.apiBase`."),
        ),
    }
}

async fn describe_token(settings: &Settings, name: &str) -> Result<String, UserError> {
    let login = settings.get_forge(name).await?.get_current_user().await?;
    Ok(format!("The token belongs to {}.", text::format_inline_code(&login)))
}

async fn describe_access(settings: &Settings, name: &str, project: &Project) -> Result<String, UserError> {
    let repository = find_repository(settings, name, project).await?;
    let info = settings.get_forge(name).await?.get_repository(&repository).await?;
    if info.permission < Permission::Write {
        let cause = format!("The token's user cannot write to `{repository}`.");
        return Err(UserError::new(Code::ForgeFailed, cause, "Give that user write access to the repository."));
    }
    Ok(format!("The token's user can write to `{repository}`."))
}

async fn find_repository(settings: &Settings, name: &str, project: &Project) -> Result<Repository, UserError> {
    if let Some(url) = &project.url {
        return settings.get_forge(name).await?.endpoint().parse_remote(url);
    }
    // The first segment of `baseBranch` may name a remote.
    if let Some((remote, _)) = project.base_branch.as_deref().and_then(|branch| branch.split_once('/'))
        && let Ok(repository) = settings.find_forge_repository(name, &project.cwd, remote).await
    {
        return Ok(repository);
    }
    settings.find_forge_repository(name, &project.cwd, "origin").await
}

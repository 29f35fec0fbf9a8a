//! Every check on Gitea is a commit status. That of an Actions job links to the job's page.

use reqwest::Url;
use threadbound_core::forge::{Check, Repository};

use crate::forge::Result;
use crate::http::Client;
use crate::rest::{log, requests};

pub(super) async fn list_checks(client: &Client, repository: &Repository, commit: &str) -> Result<Vec<Check>> {
    let mut checks = requests::list_statuses(client, repository, commit).await?;
    // The link of a job is relative.
    for check in &mut checks {
        check.url = check.url.take().and_then(|url| client.endpoint.web_url.join(&url).ok()).map(String::from);
    }
    Ok(checks)
}

pub(super) async fn get_check_log(
    client: &Client,
    repository: &Repository,
    commit: &str,
    check: &Check,
    max_bytes: usize,
) -> Result<Option<String>> {
    // The poster of a status chooses its URL, so only the two numbers are taken from it.
    let Some((run_number, job_index)) = check.url.as_deref().and_then(parse_job_url) else { return Ok(None) };
    let runs = requests::ignore_inaccessible(requests::list_workflow_runs(client, repository, commit).await)?;
    for run in runs.unwrap_or_default() {
        for job in requests::list_jobs(client, repository, run.id).await? {
            if job.html_url.as_deref().and_then(parse_job_url) == Some((run_number, job_index)) {
                let url = client.build_repository_url(repository, &["actions", "jobs", &job.id.to_string(), "logs"]);
                return log::download_log(client, url, max_bytes).await;
            }
        }
    }
    // Only the repository's owner may list runs. The web route needs no job id, but serves only public repositories.
    let root = client.endpoint.format_web_root();
    let Ok(url) = Url::parse(&format!("{root}/{repository}/actions/runs/{run_number}/jobs/{job_index}/logs")) else {
        return Ok(None);
    };
    if !requests::get_repository(client, repository).await?.is_public {
        return Ok(None);
    }
    log::download_log(client, url, max_bytes).await
}

fn parse_job_url(url: &str) -> Option<(u64, u64)> {
    let (run_number, job_index) = url.rsplit_once("/actions/runs/")?.1.split_once("/jobs/")?;
    Some((run_number.parse().ok()?, job_index.parse().ok()?))
}

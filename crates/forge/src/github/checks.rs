//! Combines a commit's statuses, check runs and workflow runs into one list of checks.

use serde::Deserialize;
use threadbound_core::forge::{Check, CheckState, ForgeErrorKind, Repository};

use crate::forge::Result;
use crate::http::Client;
use crate::rest::wire::WorkflowRun;
use crate::rest::{log, requests};

#[derive(Deserialize)]
struct CheckRuns {
    check_runs: Vec<CheckRun>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    html_url: Option<String>,
    conclusion: Option<String>,
    output: Output,
    check_suite: Option<CheckSuite>,
    app: Option<App>,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct CheckSuite {
    id: u64,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

/// A check, and the id of its check suite. Each workflow run has one suite.
type SuiteCheck = (Option<u64>, Check);

pub(super) async fn list_checks(client: &Client, repository: &Repository, commit: &str) -> Result<Vec<Check>> {
    // Runs are read first, so that a run that is listed as completed has all of its jobs in the next response.
    let runs = requests::ignore_inaccessible(requests::list_workflow_runs(client, repository, commit).await)?;
    let url = client.build_repository_url(repository, &["commits", commit, "check-runs"]);
    let suite_checks = match (client.list(url, |page: CheckRuns| page.check_runs).await, &runs) {
        // A fine-grained token cannot read check runs, but can read the jobs of Actions.
        (Err(error), Some(runs)) if error.kind == ForgeErrorKind::Forbidden => {
            list_job_checks(client, repository, runs).await?
        }
        (check_runs, _) => check_runs?.into_iter().map(convert_check_run).collect(),
    };
    let mut checks = combine_with_runs(suite_checks, &runs.unwrap_or_default());
    checks.extend(requests::list_statuses(client, repository, commit).await?);
    Ok(checks)
}

pub(super) async fn get_check_log(
    client: &Client,
    repository: &Repository,
    check: &Check,
    max_bytes: usize,
) -> Result<Option<String>> {
    match check.id.split_once(':') {
        Some(("job", id)) => {
            let url = client.build_repository_url(repository, &["actions", "jobs", id, "logs"]);
            log::download_log(client, url, max_bytes).await
        }
        Some(("check", id)) => {
            let check_run: CheckRun = client.get(client.build_repository_url(repository, &["check-runs", id])).await?;
            Ok(check_run.output.text.and_then(|text| log::extract_tail(&text, max_bytes)))
        }
        _ => Ok(None),
    }
}

async fn list_job_checks(client: &Client, repository: &Repository, runs: &[WorkflowRun]) -> Result<Vec<SuiteCheck>> {
    let mut checks = Vec::new();
    for run in runs {
        for job in requests::list_jobs(client, repository, run.id).await? {
            let (id, state) = (format!("job:{}", job.id), parse_conclusion(job.conclusion.as_deref()));
            let check = Check { id, name: job.name, state, summary: String::new(), url: job.html_url };
            checks.push((run.check_suite_id, check));
        }
    }
    Ok(checks)
}

fn convert_check_run(check_run: CheckRun) -> SuiteCheck {
    // A job of Actions has the same id as its check run.
    let is_job = check_run.app.is_some_and(|app| app.slug.as_deref() == Some("github-actions"));
    let summary_parts: Vec<_> = [check_run.output.title, check_run.output.summary].into_iter().flatten().collect();
    let check = Check {
        id: format!("{}:{}", if is_job { "job" } else { "check" }, check_run.id),
        name: check_run.name,
        state: parse_conclusion(check_run.conclusion.as_deref()),
        summary: summary_parts.join("\n"),
        url: check_run.html_url,
    };
    (check_run.check_suite.map(|suite| suite.id), check)
}

/// Removes the checks of superseded runs, and adds a check for each run whose jobs do not show its state: one that has
/// yet to create a job, or whose workflow file is invalid.
fn combine_with_runs(mut checks: Vec<SuiteCheck>, runs: &[WorkflowRun]) -> Vec<Check> {
    for run in runs {
        let is_in_run = |(suite_id, _): &SuiteCheck| suite_id.is_some() && *suite_id == run.check_suite_id;
        let supersedes_run =
            |other: &WorkflowRun| other.workflow_id == run.workflow_id && other.event == run.event && other.id > run.id;
        if runs.iter().any(supersedes_run) {
            checks.retain(|entry| !is_in_run(entry));
            continue;
        }
        let conclusion = run.conclusion.as_deref().filter(|_| run.status.as_deref() == Some("completed"));
        let state = parse_conclusion(conclusion);
        let is_shown = checks.iter().any(|entry| is_in_run(entry) && entry.1.state == state);
        if matches!(state, CheckState::Pending | CheckState::Failed) && !is_shown {
            let check = Check {
                id: format!("workflow:{}:{}", run.id, run.run_attempt),
                name: run.name.clone().unwrap_or_else(|| "workflow".to_owned()),
                state,
                summary: conclusion.unwrap_or_default().to_owned(),
                url: Some(run.html_url.clone()),
            };
            checks.push((run.check_suite_id, check));
        }
    }
    checks.into_iter().map(|(_, check)| check).collect()
}

fn parse_conclusion(conclusion: Option<&str>) -> CheckState {
    match conclusion {
        None | Some("action_required") => CheckState::Pending,
        Some("success") => CheckState::Passed,
        Some("failure" | "timed_out" | "startup_failure") => CheckState::Failed,
        Some(_) => CheckState::Skipped,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_run(id: u64, workflow_id: u64, conclusion: Option<&str>) -> WorkflowRun {
        WorkflowRun {
            id,
            workflow_id,
            check_suite_id: Some(id),
            status: Some(if conclusion.is_some() { "completed" } else { "in_progress" }.to_owned()),
            conclusion: conclusion.map(str::to_owned),
            ..WorkflowRun::default()
        }
    }

    #[test]
    fn workflow_runs_remove_superseded_jobs_and_add_missing_states() {
        let build_job = |suite_id: u64, state| {
            let id = format!("job:{suite_id}");
            (Some(suite_id), Check { id, name: "test".into(), state, summary: String::new(), url: None })
        };
        let jobs =
            vec![build_job(1, CheckState::Failed), build_job(2, CheckState::Passed), build_job(4, CheckState::Failed)];
        let runs = [
            build_run(1, 10, Some("failure")),
            build_run(2, 10, None),
            build_run(3, 20, Some("startup_failure")),
            build_run(4, 30, Some("failure")),
        ];
        let checks = combine_with_runs(jobs, &runs);
        assert_eq!(
            checks.iter().map(|check| (check.id.as_str(), check.state)).collect::<Vec<_>>(),
            [
                ("job:2", CheckState::Passed),
                ("job:4", CheckState::Failed),
                ("workflow:2:0", CheckState::Pending),
                ("workflow:3:0", CheckState::Failed),
            ]
        );
    }
}

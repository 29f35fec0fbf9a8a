//! Tests of the GitHub client that need the simulator's own controls.

use std::time::Duration;

use threadbound_gateway::core::forge::{CheckState, ForgeErrorKind, PullRequest};

use super::simulator::GitHubSimulator;
use super::state::Fault;
use crate::forge::conformance::{Fixture, build_request};
use crate::forge::controls::{READER, STRANGER, TestForge};

pub fn run_github_cases(simulator: &GitHubSimulator) {
    check_check_runs(simulator);
    check_forks_and_drafts(simulator);
    check_faults(simulator);
}

fn check_check_runs(simulator: &GitHubSimulator) {
    let fixture = Fixture::new(simulator, "check-runs", false);
    let Fixture { forge, repository, .. } = &fixture;
    let commit = fixture.checkout.run_git(&["rev-parse", "HEAD"]);
    simulator.set_job(repository, &commit, "build", CheckState::Failed, &format!("{}failed", "line\n".repeat(100_000)));
    simulator.set_app_check(repository, &commit, "lint", CheckState::Failed, "unused import");
    simulator.set_job(repository, &commit, "test", CheckState::Pending, "");
    let checks = fixture.expect_ok(forge.list_checks(repository, &commit));
    let get_log = |check| fixture.expect_ok(forge.get_check_log(repository, &commit, check, 13));
    let logs: Vec<_> = checks.iter().map(get_log).collect();
    assert_eq!(logs, [Some("e\nline\nfailed".to_owned()), Some("unused import".to_owned()), None]);

    let request_count = simulator.list_exchanges().len();
    assert_eq!(fixture.expect_ok(forge.list_checks(repository, &commit)), checks);
    let exchanges = simulator.list_exchanges();
    assert_eq!(exchanges[request_count..].iter().map(|exchange| exchange.status).collect::<Vec<_>>(), [304; 3]);
    let mut downloads = exchanges.iter().filter(|exchange| exchange.path.starts_with("/logs/")).peekable();
    assert!(downloads.peek().is_some() && downloads.all(|download| !download.has_authorization));

    // A fine-grained token gets the jobs of Actions, with the same ids. Without those too, the call fails.
    let denial = Fault::Error(403, "Resource not accessible by personal access token");
    simulator.inject_fault(&format!("{commit}/check-runs"), denial.clone(), 2);
    assert_eq!(fixture.expect_ok(forge.list_checks(repository, &commit)), [checks[0].clone(), checks[2].clone()]);
    simulator.inject_fault("/actions/runs", denial, 1);
    let error = fixture.expect_error(forge.list_checks(repository, &commit), ForgeErrorKind::Forbidden);
    assert!(error.contains("read access to Actions"), "{error}");
}

fn check_forks_and_drafts(simulator: &GitHubSimulator) {
    let fixture = Fixture::new(simulator, "forks", true);
    let Fixture { forge, repository, checkout, .. } = &fixture;
    checkout.push_file("patch", "a.txt", "a");
    let number = simulator.open_pull_request(repository, STRANGER, "patch", true);
    assert!(fixture.expect_ok(forge.get_pull_request(repository, number)).is_from_fork(repository));
    assert_eq!(fixture.expect_ok(forge.find_pull_request(repository, "patch")), None);

    let unsupported = Fault::Error(422, "Draft pull requests are not supported in this repository.");
    simulator.inject_fault("POST /api/v3/repos/owner/forks/pulls", unsupported, 1);
    let PullRequest { number, is_draft, .. } = fixture.open_pull_request(true);
    assert!(!is_draft);
    let reader_client = simulator.build_client(&simulator.get_token(READER));
    fixture.expect_error(reader_client.set_draft(repository, number, true), ForgeErrorKind::Forbidden);
}

fn check_faults(simulator: &GitHubSimulator) {
    let fixture = Fixture::new(simulator, "faults", false);
    let Fixture { forge, repository, checkout, .. } = &fixture;
    let request = build_request(true);
    checkout.push_file(&request.head_branch, "a.txt", "a");
    simulator.inject_fault("POST", Fault::LostResponse, 1);
    fixture.expect_error(forge.create_pull_request(repository, &request), ForgeErrorKind::Unavailable);
    assert!(fixture.expect_ok(forge.find_pull_request(repository, &request.head_branch)).is_some());

    let echoed_token = format!(r#"{{"message":"Invalid token {}"}}"#, forge.endpoint().token.expose());
    for (fault, kind, expected_text) in [
        (Fault::Redirect, ForgeErrorKind::Rejected, "only to the configured host"),
        (Fault::Body(404, "<html>".into()), ForgeErrorKind::Unavailable, "any proxy"),
        (Fault::Body(200, "<html>".into()), ForgeErrorKind::Unavailable, "invalid response"),
        (Fault::Body(200, " ".repeat(17 << 20)), ForgeErrorKind::Rejected, "limit of 16 MiB"),
        (Fault::Body(401, echoed_token), ForgeErrorKind::Unauthorized, "Invalid token [redacted]"),
        (Fault::RateLimit(600), ForgeErrorKind::RateLimited(Duration::from_secs(600)), "rate limit"),
    ] {
        simulator.inject_fault("GET", fault, 1);
        let error = fixture.expect_error(forge.get_pull_request(repository, 1), kind);
        assert!(error.contains(expected_text), "{error}");
    }
    assert_eq!(simulator.count_requests("/moved"), 0);
    let request_count = simulator.count_requests("");
    assert!(fixture.run(forge.get_current_user()).unwrap_err().is_transient());
    assert_eq!(simulator.count_requests(""), request_count, "a request was sent during the rate limit");
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::forge::conformance::run_conformance;

    #[test]
    fn the_github_client_conforms() {
        run_conformance(&GitHubSimulator::start());
    }

    #[test]
    fn the_github_client_handles_check_runs_forks_and_faults() {
        run_github_cases(&GitHubSimulator::start());
    }
}

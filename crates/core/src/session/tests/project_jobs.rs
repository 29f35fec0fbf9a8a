//! Setup, its approval, checks and reopening, with the jobs' results supplied by the test.

use super::fixture::{SECRET, SessionFixture, create_owner};
use crate::agent::AgentCommand;
use crate::agent::profile::{Checkout, Profile};
use crate::config::Project;
use crate::error::{Code, UserError};
use crate::request::Action;
use crate::session::{Input, JobRequest, JobResult, ProjectJob, ProjectJobResult};
use crate::view::SessionState;
use crate::workspace::changes::Worktree;
use crate::workspace::setup::{CommandOutcome, CreatedWorktree};
use crate::workspace::source::WorktreeSource;

impl SessionFixture {
    fn get_project_job(&self) -> Option<ProjectJob> {
        match self.session.get_job_request()? {
            JobRequest::Project(_, job) => Some(job),
            _ => None,
        }
    }

    fn finish_project_job(&mut self, result: ProjectJobResult) {
        self.send_input(Input::JobFinished(Ok(JobResult::Project(result))));
    }

    fn finish_worktree_creation(&mut self, needs_setup: bool) {
        let Some(ProjectJob::CreateWorktree(worktree)) = self.get_project_job() else { panic!("another job is first") };
        let created = CreatedWorktree { worktree: *worktree, needs_setup, ..CreatedWorktree::default() };
        self.finish_project_job(ProjectJobResult::Created(Box::new(created)));
    }

    fn count_texts(&self, expected: &str) -> usize {
        self.list_messages().iter().filter(|message| message.text.contains(expected)).count()
    }

    fn find_sent_prompt(&self) -> Option<&str> {
        self.commands.iter().find_map(|command| match command {
            AgentCommand::Submit { content, .. } => Some(content.text.as_str()),
            _ => None,
        })
    }
}

fn spawn_session(is_untrusted: bool, prompt: Option<&str>) -> SessionFixture {
    let source = WorktreeSource { project: Some("shop".into()), is_untrusted, ..WorktreeSource::default() };
    let worktree =
        Worktree { path: "/work".into(), branch: "b".into(), base: "c".into(), source, ..Worktree::default() };
    let profile =
        Profile { checkout: Some(Checkout { worktree: Some(worktree), ..Checkout::default() }), ..Profile::default() };
    SessionFixture::spawn_with("default", profile, prompt, |fixture| {
        let (setup_command, check_command) = (Some("npm ci".into()), Some("npm test".into()));
        fixture.config.projects.insert("shop".into(), Project { setup_command, check_command, ..Project::default() });
    })
}

fn build_failure() -> ProjectJobResult {
    ProjectJobResult::Finished(CommandOutcome {
        output: format!("no token {SECRET}"),
        ..CommandOutcome::from_failure("exited with code 1")
    })
}

#[test]
fn failed_setup_is_reported_once_and_the_prompt_runs_with_its_redacted_output() {
    let mut fixture = spawn_session(false, Some("task"));
    fixture.finish_worktree_creation(true);
    assert_eq!((fixture.count_texts("⏳ Running `npm ci`"), fixture.commands.len()), (1, 0));

    fixture.finish_project_job(build_failure());

    assert_eq!((fixture.count_texts("`npm ci` exited with code 1"), fixture.count_texts(SECRET)), (1, 0));
    let prompt = fixture.find_sent_prompt().unwrap();
    assert!(prompt.contains("task") && prompt.contains("no token") && !prompt.contains(SECRET), "{prompt}");
}

#[test]
fn setup_of_a_fork_runs_only_after_approval() {
    for (choice, expected_command) in [(1, Some("npm ci".to_owned())), (2, None)] {
        let mut fixture = spawn_session(true, Some("task"));
        fixture.finish_worktree_creation(true);
        assert_eq!((fixture.get_project_job(), fixture.session.list_pending_approvals().count()), (None, 1));
        assert!(fixture.count_texts("code from a fork") > 0);

        fixture.advance_time(std::time::Duration::from_secs(1));
        fixture.pick_choice(&create_owner(), choice).unwrap();

        assert_eq!(fixture.get_project_job(), Some(ProjectJob::SetUp { number: 1, command: expected_command }));
    }
}

#[test]
fn close_abandons_setup_and_a_failed_creation_closes() {
    let mut fixture = spawn_session(false, None);
    fixture.finish_worktree_creation(true);
    fixture.send_request(&create_owner(), Action::Close).unwrap();
    assert_eq!((fixture.get_project_job(), fixture.count_texts("did not finish")), (Some(ProjectJob::Stop), 1));

    let mut fixture = spawn_session(false, Some("task"));
    fixture.send_input(Input::JobFinished(Err(UserError::new(Code::BackendUnavailable, "Cannot fetch.", "Retry."))));
    assert_eq!((fixture.session.state(), fixture.count_texts("Cannot fetch.")), (SessionState::Closed, 1));
}

#[test]
fn check_records_its_tree_holds_the_next_turn_and_can_be_cancelled() {
    let mut fixture = spawn_session(false, None);
    fixture.finish_worktree_creation(false);
    fixture.send_request(&create_owner(), Action::Check).unwrap();
    fixture.send_request(&create_owner(), Action::Cancel(None)).unwrap();
    assert_eq!(fixture.get_project_job(), Some(ProjectJob::Stop));
    fixture.finish_project_job(build_failure());

    fixture.send_request(&create_owner(), Action::Check).unwrap();
    fixture.finish_project_job(ProjectJobResult::TreeRead("d4".into()));
    assert_eq!(fixture.get_project_job(), Some(ProjectJob::Check { number: 2, command: "npm test".into() }));
    fixture.start_turn();
    assert_eq!(fixture.find_sent_prompt(), None);
    fixture.finish_project_job(build_failure());

    let check = fixture.session.profile.checkout.as_ref().and_then(|checkout| checkout.check.as_ref()).unwrap();
    assert_eq!(check.format_summary(), "`npm test` failed on tree `d4`");
    assert!(fixture.find_sent_prompt().unwrap().contains("no token"));
}

#[test]
fn only_a_closed_session_is_reopened_once_its_cleanup_has_ended() {
    let mut fixture = spawn_session(false, None);
    fixture.finish_worktree_creation(false);
    assert_eq!(fixture.send_request(&create_owner(), Action::Reopen).unwrap_err().code, Code::InvalidCommand);
    fixture.send_request(&create_owner(), Action::Close).unwrap();
    assert_eq!(fixture.send_request(&create_owner(), Action::Reopen).unwrap_err().code, Code::SessionBusy);
    fixture.send_input(Input::JobFinished(Ok(JobResult::Done)));

    fixture.send_request(&create_owner(), Action::Reopen).unwrap();
    fixture.finish_worktree_creation(false);

    assert_eq!((fixture.session.state(), fixture.session.binding.is_some()), (SessionState::Idle, true));
}

//! The whole loop with the scripted agent, while the gateway is killed at random times.

use std::thread;
use std::time::{Duration, Instant};

use threadbound_core::forge::{CheckState, ReviewVerdict};
use threadbound_testkit::forge::{READER, Review, TestForge, WRITER};

use crate::fixtures::harness::HarnessExt;
use crate::project::{Project, STEPS_FILE};

const MIN_KILL_COUNT: usize = 100;
const INITIAL_MAX_UPTIME: Duration = Duration::from_millis(200);
/// Reaching it means that the stage cannot finish even without a kill.
const UPTIME_LIMIT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

struct Killer<'a> {
    project: &'a Project,
    random: fastrand::Rng,
    kill_count: usize,
}

impl Killer<'_> {
    /// The maximum uptime grows with each kill, so that kills reach every part of a stage on a machine of any speed.
    #[track_caller]
    fn kill_until(&mut self, description: &str, condition: impl Fn() -> bool) {
        let mut max_uptime = INITIAL_MAX_UPTIME;
        loop {
            let kill_at = Instant::now() + max_uptime.mul_f64(self.random.f64());
            while Instant::now() < kill_at && !condition() {
                thread::sleep(kill_at.saturating_duration_since(Instant::now()).min(POLL_INTERVAL));
            }
            self.project.harness.kill_and_restart();
            self.kill_count += 1;
            if condition() {
                return;
            }
            max_uptime = max_uptime.mul_f64(1.4);
            assert!(max_uptime < UPTIME_LIMIT, "timed out waiting until {description}");
        }
    }
}

/// `exit` keeps the shell from reading the text that follows the quote in the prompt.
fn format_step(step: &str) -> String {
    format!(r"do: shell echo {step} >> {STEPS_FILE}\nexit")
}

#[test]
fn each_check_and_comment_is_acted_on_once_across_100_kills() {
    let project = Project::create();
    let Project { harness, gitea, repository, .. } = &project;
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut killer = Killer { project: &project, random: fastrand::Rng::with_seed(seed), kill_count: 0 };
    harness.start_gateway();

    let mut steps = vec!["cart".to_owned()];
    let thread = project.mention_bot(&format_step(&steps[0]));
    killer.kill_until("the first turn ends", || harness.get_run_states() == ["completed"]);
    harness.send_message(thread, "/acp pr");
    killer.kill_until("the pull request is open", || project.has_bot_text(thread, "**Pull request #1** is a draft"));

    while killer.kill_count < MIN_KILL_COUNT || steps.len() <= 3 {
        let (step, old_head) = (format!("step-{}", steps.len()), project.get_head_commit());
        let text = format_step(&step);
        gitea.add_comment(repository, 1, READER, &format_step("untrusted"));
        match steps.len() % 3 {
            1 => gitea.set_status(repository, &old_head, "ci", CheckState::Failed, &text),
            2 => drop(gitea.add_comment(repository, 1, WRITER, &text)),
            _ => {
                let (verdict, inline_comments) = (Some(ReviewVerdict::Commented), &[(STEPS_FILE, 1, text.as_str())]);
                gitea.add_review(repository, 1, Review { author: WRITER, verdict, body: "", inline_comments });
            }
        }
        killer.kill_until(&format!("{step} is pushed"), || project.get_head_commit() != old_head);
        // A passed check resets the count of consecutive fixes.
        let head = project.get_head_commit();
        gitea.set_status(repository, &head, "ci", CheckState::Passed, "");
        killer.kill_until("the thread shows the passed check", || project.shows_passed_check(thread, &head));
        steps.push(step);
    }

    harness.send_message(thread, "/acp pr ready");
    killer.kill_until("the pull request is ready", || project.has_bot_text(thread, "**Pull request #1** is open"));
    harness.send_message(thread, "/acp pr merge");
    killer.kill_until("the session is closed", || harness.query_column("SELECT state FROM acp_sessions") == ["closed"]);
    project.assert_merged_and_cleaned_up(thread, &steps);

    println!("{} kills, {} steps", killer.kill_count, steps.len());
    let prompts = harness.agent.prompts();
    assert_eq!(prompts.len(), steps.len(), "{prompts:#?}");
    for (prompt, step) in prompts.iter().zip(&steps) {
        assert_eq!((prompt.matches(&format_step(step)).count(), prompt.matches("do:").count()), (1, 1), "{prompt}");
    }
}

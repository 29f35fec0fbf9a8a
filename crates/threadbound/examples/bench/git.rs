//! The overhead that snapshots add to a turn in a repository of 50,000 files.
//!
//! Three threads alternate: one in a plain directory, one in the repository, and one in a worktree of it. In each turn
//! the scripted agent edits a file and answers 20 ms after its prompt, while the first snapshot is still being taken.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use threadbound_testkit::discord::Id;
use threadbound_testkit::harness::DiscordHarness;

use crate::measure::{QUIET_PERIOD, duration_between};
use crate::table::{self, build_row, format_median_and_max};

const DIRECTORY_COUNT: usize = 500;
const FILES_PER_DIRECTORY: usize = 100;
const TURNS: usize = 9;
const SCENARIOS: [(&str, &str); 3] =
    [("No repository", "--cwd plain"), ("Repository", "--cwd big"), ("Worktree", "--cwd big --worktree")];
const INTERVALS: [&str; 4] = ["Message to agent", "Answer to thread", "Answer to the 📝 line", "`/acp diff`"];

pub(crate) fn run() {
    let harness = DiscordHarness::new(crate::get_binary_path());
    fs::create_dir(harness.workspace().join("plain")).expect("the workspace is writable");
    generate_repository(&harness.workspace().join("big"));
    harness.start_gateway();
    let threads = SCENARIOS.map(|(_, flags)| harness.spawn_thread(flags));
    // A thread's first turn would otherwise wait for its agent, and for its worktree.
    for thread in threads {
        harness.send_message(thread, "hello");
        while harness.count_occurrences(thread, "You said: hello") + harness.count_occurrences(thread, "ACP_") == 0 {
            std::thread::sleep(QUIET_PERIOD);
        }
        harness.send_and_expect(thread, "/acp diff", "");
    }

    let mut times: [Vec<Vec<Duration>>; 3] = Default::default();
    for turn_index in 0..TURNS {
        for (scenario_index, thread) in threads.into_iter().enumerate() {
            std::thread::sleep(QUIET_PERIOD);
            times[scenario_index].push(measure_turn(&harness, thread, turn_index, scenario_index > 0));
        }
    }

    let rows = SCENARIOS.iter().zip(&times).map(|((scenario_name, _), turns)| {
        let column = |interval_index| {
            if interval_index < turns[0].len() {
                format_median_and_max(turns.iter().map(|turn| turn[interval_index]))
            } else {
                String::new()
            }
        };
        build_row(scenario_name, [0, 1, 2, 3].map(column))
    });
    let caption = format!(
        "Milliseconds over {TURNS} turns, as median (worst), with {} files.",
        DIRECTORY_COUNT * FILES_PER_DIRECTORY
    );
    table::print_table(&caption, &[&[""][..], &INTERVALS].concat(), rows);
}

/// Returns the durations of [`INTERVALS`]. Outside a repository, returns only the first two.
fn measure_turn(harness: &DiscordHarness, thread: Id, turn_index: usize, in_repository: bool) -> Vec<Duration> {
    let sent_at = SystemTime::now();
    let answer = harness.send_and_expect(
        thread,
        &format!("do: stamp; write edited {turn_index}; stamp; say Edited."),
        "Edited.",
    );
    let shown_at = SystemTime::now();
    let [.., prompted_at, answered_at] = harness.agent.timestamps()[..] else {
        unreachable!("the script has two stamps")
    };
    let mut times = vec![duration_between(sent_at, prompted_at), duration_between(answered_at, shown_at)];
    if in_repository {
        harness.wait_for_message(thread, |message| message.id > answer.id && message.content.contains("1 file"));
        let listed_at = SystemTime::now();
        harness.send_and_expect(thread, "/acp diff", &format!("+{turn_index}"));
        times.extend([duration_between(answered_at, listed_at), duration_between(listed_at, SystemTime::now())]);
    }
    times
}

fn generate_repository(root: &Path) {
    for directory in 0..DIRECTORY_COUNT {
        fs::create_dir_all(root.join(directory.to_string())).expect("the workspace is writable");
        for file in 0..FILES_PER_DIRECTORY {
            let text = format!("file {file} of folder {directory}\n").repeat(40);
            fs::write(root.join(format!("{directory}/{file}")), text).expect("the workspace is writable");
        }
    }
    let commit = "git init -q && git -c core.bigFileThreshold=1 add . &&
                  git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm files";
    let exit_status = Command::new("sh").args(["-c", commit]).current_dir(root).status();
    assert!(exit_status.is_ok_and(|status| status.success()), "git makes a repository");
}

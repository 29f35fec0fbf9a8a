//! A harness cleans up its own processes, and no others.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::{DiscordHarness, Process, processes};
use crate::wait::wait_until;

/// The binary is `sh`, so that `serve` and `keeper` are scripts. The keeper is an orphan with no environment.
fn start_harness_with_detached_keeper(programs: &Path) -> DiscordHarness {
    let harness = DiscordHarness::new(programs.join("sh"));
    fs::write(harness.workspace().join("serve"), r#"env -i /bin/sh keeper "$2" &"#).unwrap();
    fs::write(harness.workspace().join("keeper"), "cd /; sleep 600; exit").unwrap();
    harness.spawn_gateway();
    harness.wait_for_shutdown();
    wait_until("the keeper has started its agent", || {
        harness.processes().iter().any(|agent| agent.args == ["sleep", "600"])
    });
    harness
}

fn count_alive(candidates: &[Process]) -> usize {
    processes::list_all()
        .iter()
        .filter(|process| candidates.iter().any(|candidate| candidate.pid == process.pid))
        .count()
}

#[test]
fn dropped_harness_kills_only_its_own_detached_processes() {
    let programs = tempfile::tempdir().unwrap();
    symlink("/bin/sh", programs.path().join("sh")).unwrap();
    fs::create_dir_all(programs.path().join("examples/scripted-agent")).unwrap();
    let [harness, other_harness] = [(); 2].map(|()| start_harness_with_detached_keeper(programs.path()));
    let (directory, own_processes, other_processes) =
        (harness.directory().to_owned(), harness.processes(), other_harness.processes());
    assert_eq!((count_alive(&own_processes), count_alive(&other_processes)), (2, 2));

    drop(harness);

    assert_eq!((count_alive(&own_processes), count_alive(&other_processes)), (0, 2));
    assert!(!directory.exists());
}

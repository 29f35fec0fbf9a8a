//! Processes that try to outlive a session. If a test fails to kill them, they exit after `MAX_LIFETIME`.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, io, thread};

pub const GRANDCHILDREN: usize = 2;
/// Follows the directory on a grandchild's command line.
pub const GRANDCHILD_ARGUMENT: &str = "grandchild";
pub(super) const IGNORE_SHUTDOWN_ARGUMENT: &str = "stubborn";
const MAX_LIFETIME: Duration = Duration::from_secs(600);

/// Builds a command that runs this program through a shell that ignores SIGTERM, SIGHUP and SIGINT. `exec` keeps them
/// ignored.
fn reexec_command(script: &str, directory: &Path, argument: &str) -> io::Result<Command> {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", &format!("trap '' TERM HUP INT; {script}")])
        .arg(env::current_exe()?)
        .arg(directory)
        .arg(argument);
    Ok(command)
}

pub(super) fn spawn_grandchildren(directory: &Path) -> io::Result<()> {
    let mut shell = reexec_command(r#""$0" "$@" &"#, directory, GRANDCHILD_ARGUMENT)?;
    shell.env_clear().current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    (0..GRANDCHILDREN).try_for_each(|_| shell.status().map(drop))
}

pub(super) fn run_grandchild() -> ! {
    rustix::process::setsid().expect("a shell's background child leads no group");
    sleep_then_exit()
}

pub(super) fn reexec_ignoring_signals(directory: &Path) -> ! {
    let error = reexec_command(r#"exec "$0" "$@""#, directory, IGNORE_SHUTDOWN_ARGUMENT).map(|mut shell| shell.exec());
    panic!("cannot run again through sh: {error:?}")
}

pub(super) fn sleep_then_exit() -> ! {
    thread::sleep(MAX_LIFETIME);
    process::exit(0)
}

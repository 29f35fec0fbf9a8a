//! Runs a shell script under a keeper, so that it outlives the gateway and its whole process tree ends with it.

use std::future::pending;
use std::time::Duration;

use threadbound_core::id::SessionKey;
use threadbound_core::time::format_duration;
use threadbound_core::workspace::setup::CommandOutcome;
use tokio::time::{Instant, sleep, sleep_until};

use super::shutdown::format_session_name;
use crate::keeper::connection::{
    ExitInfo, ExitReason, Incarnation, KeeperEvent, KeeperLauncher, KeeperRequest, Launch,
};

pub const SHELL: &str = "/bin/sh";
/// Ends the keepers' names, so that no backend takes them for its own orphans.
const KEEPER_SUFFIX: &str = "command";
const RECONNECT_DELAY: Duration = Duration::from_millis(100);

/// The arguments of [`SHELL`] for `script`. Its output goes to stderr, of which a keeper holds only the end, so output
/// of any size needs no disk space and no reader.
pub fn build_shell_arguments(script: &str) -> Vec<String> {
    ["-c", "exec \"$0\" -c \"$1\" </dev/null >&2", SHELL, script].map(str::to_owned).into()
}

/// Starts the command `number` of `session`, or attaches to it if it was started before. Returns `None` if it was
/// interrupted, as by a reboot. The next call then starts it again. Otherwise a repeat returns the same outcome,
/// until [`discard_commands`].
pub async fn run_command(
    launcher: &dyn KeeperLauncher,
    session: &SessionKey,
    number: u64,
    launch: Launch,
    timeout: Option<Duration>,
) -> Option<CommandOutcome> {
    let incarnation = Incarnation(format!("{}-{number}{KEEPER_SUFFIX}", format_session_name(session)));
    let (exit, is_timed_out) = wait_for_exit(launcher, &incarnation, launch, timeout).await;
    // Only a timeout sends `Stop`, also that of an earlier gateway.
    let is_timed_out = is_timed_out || exit.reason == ExitReason::Stopped;
    let failure = match exit.reason {
        _ if is_timed_out => {
            Some(format!("was stopped at its timeout of {}", format_duration(timeout.unwrap_or_default())))
        }
        ExitReason::Exited(0) => None,
        ExitReason::Exited(127) => Some("exited with code 127 (a program is not on the gateway's PATH)".into()),
        ExitReason::Exited(code) => Some(format!("exited with code {code}")),
        ExitReason::Signalled(signal) => Some(format!("was killed by signal {signal}")),
        ExitReason::SpawnFailed(message) => Some(format!("could not be started ({message})")),
        ExitReason::Stopped | ExitReason::Cancelled | ExitReason::GraceExpired | ExitReason::KeeperLost => {
            launcher.discard_incarnation(&incarnation).await;
            return None;
        }
    };
    Some(CommandOutcome { failure, is_timed_out, output: exit.stderr })
}

/// Kills the commands of `session`, and removes their files.
pub async fn discard_commands(launcher: &dyn KeeperLauncher, session: &SessionKey) {
    let prefix = format_session_name(session) + "-";
    for incarnation in launcher.list_incarnations() {
        let number = incarnation.0.strip_prefix(&prefix).and_then(|rest| rest.strip_suffix(KEEPER_SUFFIX));
        if number.is_some_and(|number| number.parse::<u64>().is_ok()) {
            launcher.discard_incarnation(&incarnation).await;
        }
    }
}

/// Also returns whether `timeout` expired.
async fn wait_for_exit(
    launcher: &dyn KeeperLauncher,
    incarnation: &Incarnation,
    launch: Launch,
    timeout: Option<Duration>,
) -> (ExitInfo, bool) {
    let (mut deadline, mut is_timed_out) = (timeout.and_then(|timeout| Instant::now().checked_add(timeout)), false);
    let kill_delay = launch.stop_timeout * 2;
    let mut connection = launcher.open_connection(incarnation, Some(launch), 0);
    loop {
        let wait_for_deadline = async move {
            match deadline {
                Some(deadline) => sleep_until(deadline).await,
                None => pending().await,
            }
        };
        tokio::select! {
            biased;
            event = connection.events.recv() => match event {
                Some(KeeperEvent::Exit(exit)) => return (exit, is_timed_out),
                Some(_) => {}
                None => {
                    sleep(RECONNECT_DELAY).await;
                    connection = launcher.open_connection(incarnation, None, 0);
                }
            },
            () = wait_for_deadline => {
                let _ = connection.requests.send(if is_timed_out { KeeperRequest::Kill } else { KeeperRequest::Stop });
                (deadline, is_timed_out) = (Some(Instant::now() + kill_delay), true);
            }
        }
    }
}

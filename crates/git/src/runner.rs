//! Runs a job on its own thread, under the lock of a private directory, and starts that job's git processes.
//!
//! The lock file is each process's stderr, so a process that outlives a killed gateway holds the lock until it exits.
//! The lock holder therefore knows that any `.lock` file of git's from an earlier job is stale.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{panic, thread};

use rustix::process::{Pid, Signal, kill_process_group, setpriority_pgrp};
use threadbound_core::error::{Code, UserError};
use tokio::sync::oneshot;

use crate::paths::{create_private_directory, map_io_error};

/// The default for one git process, and the limit of the wait for the lock.
const TIMEOUT: Duration = Duration::from_secs(600);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_millis(10);
const OUTPUT_LIMIT: usize = 512 << 20;
const STDERR_LIMIT: u64 = 2000;
/// These read the whole working tree, on up to twenty threads, and would starve the gateway and the agent. Any other
/// command keeps its priority, or a busy host would delay each of the many steps of a spawn or a push.
const LOW_PRIORITY_SUBCOMMANDS: [&str; 5] = ["hash-object", "ls-files", "pack-objects", "status", "update-index"];
const NICENESS: i32 = 10;
const LOCK_FILE: &str = "lock";
const GLOBAL_ARGUMENTS: [&str; 7] =
    ["--no-pager", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "submodule.recurse=false"];

/// The variables of the gateway's environment that only a command with network access receives.
pub(super) const NETWORK_VARIABLES: [&str; 18] = [
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NO_PROXY",
    "all_proxy",
    "https_proxy",
    "http_proxy",
    "no_proxy",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "GIT_SSL_CAINFO",
    "GIT_ASKPASS",
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "SSH_AUTH_SOCK",
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_CACHE_HOME",
    "XDG_RUNTIME_DIR",
];
/// How soon a command with network access is terminated after its job is cancelled.
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(super) type Environment = BTreeMap<String, String>;
pub(super) type ConfigEntries = Vec<(Vec<u8>, Vec<u8>)>;

pub(super) struct Runner {
    pub directory: PathBuf,
    environment: Environment,
    program: PathBuf,
    lock: File,
    /// The calls of [`Self::join`] in progress.
    join_count: AtomicUsize,
    is_cancelled: Arc<AtomicBool>,
}

struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Dropping the future stops `job` at its next [`Runner::check_cancelled`]. The thread is not from tokio's blocking
/// pool, because the runtime waits for that pool at shutdown.
pub(super) async fn run_job<T: Send + 'static>(
    directory: PathBuf,
    environment: Environment,
    job: impl FnOnce(&Runner) -> Result<T, UserError> + Send + 'static,
) -> Result<T, UserError> {
    let (sender, receiver) = oneshot::channel();
    let guard = CancelOnDrop(Arc::default());
    let (is_cancelled, job_directory) = (guard.0.clone(), directory.clone());
    let run = move || {
        let result = Runner::acquire(job_directory, environment, is_cancelled).and_then(|runner| job(&runner));
        let _ = sender.send(result);
    };
    thread::Builder::new().name("git".into()).spawn(run).map_err(map_io_error(&directory))?;
    receiver.await.expect("the git job panicked")
}

impl Runner {
    fn acquire(directory: PathBuf, environment: Environment, is_cancelled: Arc<AtomicBool>) -> Result<Self, UserError> {
        create_private_directory(&directory)?;
        let lock = File::options().create(true).append(true).open(directory.join(LOCK_FILE));
        let lock = lock.map_err(map_io_error(&directory))?;
        // Given only a name to look up, the standard library forks, which stalls every thread of the gateway.
        let program = which::which_in("git", environment.get("PATH"), "/").unwrap_or("git".into());
        let runner = Self { directory, environment, program, lock, join_count: AtomicUsize::new(0), is_cancelled };
        let deadline = Instant::now() + TIMEOUT;
        loop {
            runner.check_cancelled()?;
            match runner.lock.try_lock() {
                Ok(()) => return Ok(runner),
                Err(TryLockError::Error(error)) => return Err(map_io_error(&runner.directory)(error)),
                Err(TryLockError::WouldBlock) if Instant::now() > deadline => return Err(build_timeout_error(TIMEOUT)),
                Err(TryLockError::WouldBlock) => thread::sleep(LOCK_RETRY_INTERVAL),
            }
        }
    }

    pub(super) fn check_cancelled(&self) -> Result<(), UserError> {
        if self.is_cancelled.load(Ordering::Relaxed) {
            return Err(UserError::new(Code::BackendUnavailable, "The git operation was cancelled.", "Try again."));
        }
        Ok(())
    }

    /// Runs `background` on another thread, while this one runs `foreground`.
    pub(super) fn join<A: Send, B>(
        &self,
        background: impl FnOnce() -> Result<A, UserError> + Send,
        foreground: impl FnOnce() -> Result<B, UserError>,
    ) -> Result<(A, B), UserError> {
        self.clear_stderr().map_err(map_io_error(&self.directory))?;
        self.join_count.fetch_add(1, Ordering::SeqCst);
        let results = thread::scope(|scope| -> Result<(A, B), UserError> {
            let thread =
                thread::Builder::new().spawn_scoped(scope, background).map_err(map_io_error(&self.directory))?;
            let foreground_result = foreground();
            Ok((thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))?, foreground_result?))
        });
        self.join_count.fetch_sub(1, Ordering::SeqCst);
        results
    }

    pub(super) fn create_temporary_file(&self) -> Result<File, UserError> {
        tempfile::tempfile_in(&self.directory).map_err(map_io_error(&self.directory))
    }

    pub(super) fn git(&self, cwd: &Path, arguments: &[&str]) -> GitCommand<'_> {
        let mut command = Command::new(&self.program);
        let variables = self.environment.iter().filter(|(name, _)| !NETWORK_VARIABLES.contains(&name.as_str()));
        command.env_clear().envs(variables).env("LC_ALL", "C").env("GIT_OPTIONAL_LOCKS", "0");
        // A partial clone would fetch a missing object, through whatever program its config names.
        command.env("GIT_ALLOW_PROTOCOL", "");
        // Git outlives its caller, because a killed git would leave locks in the user's repository.
        command.arg("-C").arg(cwd).args(GLOBAL_ARGUMENTS).args(arguments).process_group(0);
        GitCommand {
            runner: self,
            command,
            subcommand: arguments[0].to_owned(),
            config_count: 0,
            input: None,
            timeout: TIMEOUT,
            has_network: false,
        }
    }

    /// Concurrent processes share the file, so it is not cleared during a [`Self::join`].
    fn clear_stderr(&self) -> io::Result<()> {
        if self.join_count.load(Ordering::SeqCst) == 0 { self.lock.set_len(0) } else { Ok(()) }
    }

    fn read_stderr(&self) -> String {
        let mut stderr = Vec::new();
        let file = File::open(self.directory.join(LOCK_FILE));
        let _ = file.and_then(|file| file.take(STDERR_LIMIT).read_to_end(&mut stderr));
        String::from_utf8_lossy(&stderr).into_owned()
    }
}

pub(super) struct GitCommand<'a> {
    runner: &'a Runner,
    command: Command,
    subcommand: String,
    config_count: usize,
    input: Option<Result<File, UserError>>,
    timeout: Duration,
    has_network: bool,
}

impl GitCommand<'_> {
    pub(super) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub(super) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(super) fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Only for a command that does not read a repository's config. It fails instead of prompting for a password.
    pub(super) fn with_network(mut self) -> Self {
        let variables = self.runner.environment.iter().filter(|(name, _)| NETWORK_VARIABLES.contains(&name.as_str()));
        self.command.envs(variables).env_remove("GIT_ALLOW_PROTOCOL").env("GIT_TERMINAL_PROMPT", "0");
        self.command.env("SSH_ASKPASS", "false").env("SSH_ASKPASS_REQUIRE", "force");
        Self { has_network: true, ..self }
    }

    /// Later entries override earlier ones.
    pub(super) fn config(mut self, entries: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)]) -> Self {
        for (key, value) in entries {
            self.command.env(format!("GIT_CONFIG_KEY_{}", self.config_count), OsStr::from_bytes(key.as_ref()));
            self.command.env(format!("GIT_CONFIG_VALUE_{}", self.config_count), OsStr::from_bytes(value.as_ref()));
            self.config_count += 1;
        }
        self.command.env("GIT_CONFIG_COUNT", self.config_count.to_string());
        self
    }

    pub(super) fn input(self, bytes: impl AsRef<[u8]>) -> Self {
        let write = |mut file: File| {
            file.write_all(bytes.as_ref()).map(|()| file).map_err(map_io_error(&self.runner.directory))
        };
        Self { input: Some(self.runner.create_temporary_file().and_then(write)), ..self }
    }

    pub(super) fn input_file(self, file: File) -> Self {
        Self { input: Some(Ok(file)), ..self }
    }

    pub(super) fn run(self) -> Result<(), UserError> {
        self.read_bytes().map(drop)
    }

    /// Without the final line break.
    pub(super) fn read_text(self) -> Result<String, UserError> {
        Ok(String::from_utf8_lossy(&self.read_bytes()?).trim_end_matches('\n').to_owned())
    }

    pub(super) fn read_bytes(self) -> Result<Vec<u8>, UserError> {
        let output = self.read_prefix(OUTPUT_LIMIT)?;
        if output.len() == OUTPUT_LIMIT {
            let cause = format!("The output of git exceeds the limit of {} MiB.", OUTPUT_LIMIT >> 20);
            return Err(UserError::new(Code::LimitReached, cause, "Add generated directories to .gitignore."));
        }
        Ok(output)
    }

    /// Terminates git once it has written `limit` bytes.
    pub(super) fn read_prefix(self, limit: usize) -> Result<Vec<u8>, UserError> {
        let Self { runner, mut command, subcommand, input, timeout, has_network, .. } = self;
        runner.check_cancelled()?;
        let to_user_error = map_io_error(&runner.directory);
        let stdin = match input.transpose()? {
            Some(mut file) => file.rewind().map(|()| Stdio::from(file)).map_err(&to_user_error)?,
            None => Stdio::null(),
        };
        let stderr = runner.clear_stderr().and_then(|()| runner.lock.try_clone()).map_err(&to_user_error)?;
        let mut child = command.stdin(stdin).stdout(Stdio::piped()).stderr(stderr).spawn().map_err(|error| {
            let cause = format!("`git` cannot be started: {error}.");
            UserError::new(Code::BackendUnavailable, cause, "Install git 2.31 or later on the gateway's PATH.")
        })?;
        let group = Pid::from_child(&child);
        if LOW_PRIORITY_SUBCOMMANDS.contains(&subcommand.as_str()) {
            let _ = setpriority_pgrp(Some(group), NICENESS);
        }
        let (sender, receiver) = mpsc::channel();
        let mut collect_output = move || -> io::Result<Option<Vec<u8>>> {
            let mut output = Vec::new();
            let stdout = child.stdout.take().expect("stdout is piped");
            let is_truncated = stdout.take(limit as u64).read_to_end(&mut output)? == limit;
            if is_truncated {
                let _ = kill_process_group(group, Signal::TERM);
            }
            Ok((child.wait()?.success() || is_truncated).then_some(output))
        };
        thread::Builder::new().spawn(move || sender.send(collect_output())).map_err(&to_user_error)?;
        let deadline = Instant::now() + timeout;
        let output = loop {
            let interrupted = match receiver.recv_timeout(if has_network { CANCEL_POLL_INTERVAL } else { timeout }) {
                Ok(output) => break output,
                Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => runner.check_cancelled(),
                Err(_) => Err(build_timeout_error(timeout)),
            };
            if let Err(error) = interrupted {
                let _ = kill_process_group(group, Signal::TERM);
                return Err(error);
            }
        };
        output.map_err(&to_user_error)?.ok_or_else(|| build_failure_error(&subcommand, &runner.read_stderr()))
    }
}

fn build_failure_error(subcommand: &str, stderr: &str) -> UserError {
    let error = if stderr.contains("safe.directory") {
        let cause = "Git refuses the repository, because another user owns it.";
        let fix = "Make the gateway's user its owner, or add it and `acp.worktreeDir` followed by `/*` to \
            `safe.directory` in that user's global git config.";
        UserError::new(Code::PolicyRejected, cause, fix)
    } else {
        let fix = "Check that `git status` works in the session's directory, then try again.";
        UserError::new(Code::BackendUnavailable, format!("`git {subcommand}` failed."), fix)
    };
    error.with_detail(stderr)
}

fn build_timeout_error(timeout: Duration) -> UserError {
    let cause = format!("git timed out after {} minutes.", timeout.as_secs() / 60);
    UserError::new(
        Code::BackendUnavailable,
        cause,
        "Terminate any git process that is blocked in this repository, then try again.",
    )
}

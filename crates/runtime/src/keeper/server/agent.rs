//! The agent process and its three non-blocking pipes.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{ChildStderr, ChildStdin, ChildStdout, Command, Stdio};

use rustix::io::{ioctl_fionbio, ioctl_fionread};
use rustix::process::WaitStatus;
use threadbound_core::sandbox::Mechanism;

use crate::egress::Proxy;
use crate::keeper::connection::{ExitReason, FrameDeduplicator};
use crate::keeper::keeper_dir::{ENV_MARKER, KeeperDir, LaunchSpec};
use crate::sandbox;

/// How much of the end of stderr is kept.
const MAX_STDERR_BYTES: usize = 4 << 10;

pub(super) struct AgentProcess {
    pub pid: u32,
    /// `pid` is bubblewrap, which exits with the agent.
    pub has_pid_namespace: bool,
    pub proxy: Option<Proxy>,
    pub input: InputPipe,
    pub stdout: OutputPipe<ChildStdout>,
    pub stderr: OutputPipe<ChildStderr>,
}

impl AgentProcess {
    pub(super) fn spawn(
        launch_spec: &LaunchSpec,
        mut env: BTreeMap<String, String>,
        keeper_dir: &KeeperDir,
    ) -> io::Result<Self> {
        // Change directory separately from the spawn, so that a missing directory is not reported as a missing program.
        std::env::set_current_dir(&launch_spec.cwd)
            .map_err(|error| io::Error::other(format!("{}: {error}", launch_spec.cwd.display())))?;
        let LaunchSpec { program, args, sandbox, .. } = launch_spec;
        let policy = sandbox.as_ref().and_then(|spec| spec.proxy_policy.clone());
        let (proxy, init) = policy.map(|policy| Proxy::start(policy, program, args, &mut env)).transpose()?.unzip();
        let (program, args) = init.as_ref().map_or((program, args), |init| (&init.program, &init.args));
        let confine = |spec| sandbox::build_command(spec, program, args, &env, &keeper_dir.0);
        let (mut confined, mut unconfined) = (sandbox.as_ref().map(confine).transpose()?, Command::new(program));
        let command = match &mut confined {
            Some(confined) => &mut confined.command,
            None => unconfined.args(args).env_clear().envs(&env),
        };
        command.env(ENV_MARKER, &keeper_dir.0).process_group(0);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        Ok(Self {
            pid: child.id(),
            has_pid_namespace: sandbox.as_ref().is_some_and(|spec| spec.support.mechanism == Mechanism::Bubblewrap),
            proxy,
            input: InputPipe { pipe: set_nonblocking(child.stdin), ..InputPipe::default() },
            stdout: OutputPipe(set_nonblocking(child.stdout)),
            stderr: OutputPipe(set_nonblocking(child.stderr)),
        })
    }

    pub(super) fn decode_exit_status(&self, status: WaitStatus) -> ExitReason {
        match status.exit_status() {
            // Like a shell, bubblewrap reports a signal as 128 plus its number.
            Some(code @ 129..=192) if self.has_pid_namespace => ExitReason::Signalled(code - 128),
            Some(code) => ExitReason::Exited(code),
            None => ExitReason::Signalled(status.terminating_signal().unwrap_or_default()),
        }
    }
}

fn set_nonblocking<P: AsFd>(pipe: Option<P>) -> Option<P> {
    pipe.filter(|pipe| ioctl_fionbio(pipe, true).is_ok())
}

/// The agent's stdin, and the frames queued for it.
#[derive(Default)]
pub(super) struct InputPipe {
    pipe: Option<ChildStdin>,
    deduplicator: FrameDeduplicator,
    queue: VecDeque<(u64, VecDeque<u8>)>,
    last_written_frame: u64,
}

impl InputPipe {
    pub(super) fn enqueue_frame(&mut self, number: u64, bytes: Vec<u8>) {
        if self.pipe.is_some() && self.deduplicator.accept_frame(number) && !bytes.is_empty() {
            self.queue.push_back((number, bytes.into()));
        }
    }

    pub(super) fn write_pending(&mut self) {
        while let (Some(pipe), Some((number, bytes))) = (&mut self.pipe, self.queue.front_mut()) {
            match pipe.write(bytes.as_slices().0) {
                Ok(count) => {
                    self.last_written_frame = *number;
                    bytes.drain(..count);
                    if bytes.is_empty() {
                        self.queue.pop_front();
                    }
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => self.close(),
            }
        }
    }

    pub(super) fn close(&mut self) {
        self.pipe = None;
        self.queue.clear();
    }

    /// Returns the pipe if frames are waiting to be written to it.
    pub(super) fn blocked_pipe(&self) -> Option<&ChildStdin> {
        self.pipe.as_ref().filter(|_| !self.queue.is_empty())
    }

    pub(super) fn unread_bytes(&self) -> u64 {
        self.queue.iter().map(|(_, bytes)| bytes.len() as u64).sum()
    }

    pub(super) fn last_accepted_frame(&self) -> u64 {
        self.deduplicator.last_accepted_frame()
    }

    pub(super) fn last_written_frame(&self) -> u64 {
        self.last_written_frame
    }
}

/// The agent's stdout or stderr. `None` once it is closed.
pub(super) struct OutputPipe<P>(pub Option<P>);

impl<P: Read + AsFd> OutputPipe<P> {
    pub(super) fn read<'a>(&mut self, buffer: &'a mut [u8]) -> &'a [u8] {
        match self.0.as_mut().map(|pipe| pipe.read(buffer)) {
            Some(Ok(count @ 1..)) => return &buffer[..count],
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            _ => self.0 = None,
        }
        &[]
    }

    pub(super) fn available_bytes(&self) -> u64 {
        self.0.as_ref().and_then(|pipe| ioctl_fionread(pipe).ok()).unwrap_or(0)
    }

    /// Closes the pipe, and returns its buffered bytes. Does not wait for EOF, since a process outside the tree may
    /// hold it open.
    pub(super) fn close(&mut self) -> Vec<u8> {
        let (available_bytes, mut rest) = (self.available_bytes(), Vec::new());
        if let Some(pipe) = self.0.take() {
            // Whatever was read before a failure is kept.
            let _ = pipe.take(available_bytes).read_to_end(&mut rest);
        }
        rest
    }
}

/// The end of stderr.
#[derive(Default)]
pub(super) struct StderrTail(Vec<u8>);

impl StderrTail {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        // One byte more than the limit is kept, to show whether the first line is whole.
        self.0.extend_from_slice(&bytes[bytes.len().saturating_sub(MAX_STDERR_BYTES + 1)..]);
        self.0.drain(..self.0.len().saturating_sub(MAX_STDERR_BYTES + 1));
    }

    /// Starts at a line boundary, or else a word boundary, since a partial secret would escape redaction.
    pub(super) fn to_text(&self) -> String {
        let text = String::from_utf8_lossy(&self.0);
        if self.0.len() <= MAX_STDERR_BYTES {
            return text.into_owned();
        }
        let boundary = text.trim_end().find('\n').or_else(|| text.find(' '));
        boundary.map(|boundary| text[boundary + 1..].to_owned()).unwrap_or_default()
    }
}

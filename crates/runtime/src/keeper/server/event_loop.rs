//! The keeper's event loop: polls its descriptors until one is ready or a deadline passes, then transfers the available
//! data.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};

use super::acceptor::{Acceptor, AttachedGateway};
use super::agent::{AgentProcess, StderrTail};
use super::shutdown_sequence::{ShutdownAction, ShutdownSequence};
use super::watchdog::Watchdog;
use crate::egress::Proxy;
use crate::keeper::connection::{ExitInfo, ExitReason};
use crate::keeper::keeper_dir::{ExitRecord, KeeperDir, LaunchSpec};
use crate::keeper::spool::{Cursor, Spool};
use crate::keeper::tree::{ProcessTree, TreeIdentity};
use crate::keeper::wire::{CHUNK_BYTES, Message};
use crate::os::{self, Signals};

/// The poll interval for conditions that no descriptor signals: free space on a full disk, or the exit of orphans that
/// are not the keeper's children.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// How often a detached keeper checks that its directory still exists.
const DIRECTORY_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// Longer timeouts are clamped to this, which every clock and `poll` can represent.
const MAX_TIMEOUT: Duration = Duration::from_secs(20 * 24 * 60 * 60);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Signals,
    Stdin,
    Stdout,
    Stderr,
    Proxy,
    Gateway,
    Listener,
    PendingConnection,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    AgentRunning,
    StoppingDescendants,
    /// Only the output and the exit record remain to be written. If the disk is full, this is retried until the given
    /// deadline.
    WritingExitRecord(Instant),
}

pub(super) struct Keeper {
    keeper_dir: KeeperDir,
    watchdog: Watchdog,
    stop_timeout: Duration,
    tree_identity: TreeIdentity,
    signals: Signals,
    agent: AgentProcess,
    phase: Phase,
    shutdown: Option<ShutdownSequence>,
    spool: Spool,
    stderr: StderrTail,
    acceptor: Acceptor,
    gateway: Option<AttachedGateway>,
}

impl Keeper {
    pub(super) fn new(
        keeper_dir: KeeperDir,
        launch_spec: &LaunchSpec,
        tree_identity: TreeIdentity,
        signals: Signals,
        listener: UnixListener,
        agent: AgentProcess,
    ) -> Self {
        Self {
            spool: Spool::new(keeper_dir.clone()),
            keeper_dir,
            watchdog: Watchdog::new(launch_spec.grace.min(MAX_TIMEOUT), Instant::now()),
            stop_timeout: launch_spec.stop_timeout.min(MAX_TIMEOUT),
            tree_identity,
            signals,
            agent,
            phase: Phase::AgentRunning,
            shutdown: None,
            stderr: StderrTail::default(),
            acceptor: Acceptor { listener, pending: VecDeque::new() },
            gateway: None,
        }
    }

    /// When the keeper exits, an attached gateway reads the remaining output from disk.
    pub(super) fn run(mut self) -> io::Result<()> {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            for source in self.poll_sources()? {
                self.handle_source(source, &mut buffer);
            }
            self.agent.input.write_pending();
            self.spool.flush();
            self.send_to_gateway();
            self.advance_shutdown();
            if let Phase::WritingExitRecord(deadline) = self.phase {
                let outcome = self.write_exit_record();
                if outcome.is_ok() || Instant::now() >= deadline || !self.keeper_dir.0.exists() {
                    return outcome;
                }
            }
        }
    }

    /// The sources that are ready. Signals come first, so that no frame is written to an agent known to have exited.
    fn poll_sources(&self) -> io::Result<Vec<Source>> {
        let (mut sources, mut poll_fds) = (Vec::new(), Vec::new());
        for (source, descriptor, events) in self.list_interests() {
            sources.push(source);
            poll_fds.push(PollFd::from_borrowed_fd(descriptor, events));
        }
        match poll(&mut poll_fds, Timespec::try_from(self.compute_poll_timeout()).ok().as_ref()) {
            Err(Errno::INTR) => return Ok(vec![Source::Signals]),
            outcome => outcome?,
        };
        Ok(sources
            .into_iter()
            .zip(poll_fds)
            .filter(|(_, fd)| !fd.revents().is_empty())
            .map(|(source, _)| source)
            .collect())
    }

    fn list_interests(&self) -> impl Iterator<Item = (Source, BorrowedFd<'_>, PollFlags)> {
        let (read, write) = (PollFlags::IN, PollFlags::OUT);
        let AgentProcess { input, stdout, stderr, proxy, .. } = &self.agent;
        let gateway = self.gateway.as_ref().map(|gateway| &gateway.connection);
        let pending = self
            .acceptor
            .pending
            .iter()
            .map(move |connection| (Source::PendingConnection, connection.stream.as_fd(), read));
        let others = [
            Some((Source::Signals, self.signals.as_fd(), read)),
            input.blocked_pipe().map(|pipe| (Source::Stdin, pipe.as_fd(), write)),
            stdout.0.as_ref().filter(|_| self.spool.has_capacity()).map(|pipe| (Source::Stdout, pipe.as_fd(), read)),
            stderr.0.as_ref().map(|pipe| (Source::Stderr, pipe.as_fd(), read)),
            proxy.as_ref().map(|proxy| (Source::Proxy, proxy.as_fd(), read)),
            gateway.map(|connection| {
                (
                    Source::Gateway,
                    connection.stream.as_fd(),
                    if connection.has_unsent_bytes() { read | write } else { read },
                )
            }),
            Some((Source::Listener, self.acceptor.listener.as_fd(), read)),
        ];
        others.into_iter().flatten().chain(pending)
    }

    /// Returns the time until the next deadline or retry.
    fn compute_poll_timeout(&self) -> Duration {
        let now = Instant::now();
        let time_until = |deadline: Instant| deadline.saturating_duration_since(now);
        let timeout = match (&self.shutdown, self.phase) {
            (_, Phase::WritingExitRecord(_)) => RETRY_INTERVAL,
            (Some(shutdown), _) => time_until(shutdown.next_deadline(now)).min(RETRY_INTERVAL),
            (None, _) if self.gateway.is_none() => {
                time_until(self.watchdog.next_deadline()).min(DIRECTORY_CHECK_INTERVAL)
            }
            (None, _) => time_until(self.watchdog.next_deadline()),
        };
        if self.spool.unwritten_bytes() > 0 { timeout.min(RETRY_INTERVAL) } else { timeout }
    }

    fn handle_source(&mut self, source: Source, buffer: &mut [u8]) {
        match source {
            Source::Signals => {
                if self.signals.poll_sigterm() {
                    self.begin_shutdown(ExitReason::Stopped);
                }
                self.reap_children();
            }
            Source::Stdin => self.agent.input.write_pending(),
            Source::Stdout => self.spool.append(self.agent.stdout.read(buffer)),
            Source::Stderr => self.stderr.push(self.agent.stderr.read(buffer)),
            Source::Proxy => {
                let waiting_hosts = self.agent.proxy.as_ref().map(Proxy::read_waiting_hosts);
                if let Some(gateway) = &mut self.gateway {
                    gateway.waiting_hosts = waiting_hosts;
                }
            }
            Source::Gateway => match self.gateway.as_mut().and_then(|gateway| gateway.connection.receive(buffer)) {
                Some(messages) => self.handle_messages(messages),
                None => self.gateway = None,
            },
            Source::Listener => self.acceptor.accept_connection(&self.keeper_dir, self.agent.input.unread_bytes()),
            Source::PendingConnection => {
                let Some((mut connection, start_position, messages)) = self.acceptor.take_attach_request(buffer) else {
                    return;
                };
                self.watchdog.reset(Instant::now());
                connection.send(Message::HeartbeatInterval(self.watchdog.heartbeat_interval()));
                let output_length =
                    self.spool.end_position() + self.spool.unwritten_bytes() + self.agent.stdout.available_bytes();
                let cursor = Some(Cursor::new(self.keeper_dir.clone(), start_position));
                let catch_up_position = (self.phase == Phase::AgentRunning).then_some(output_length);
                let waiting_hosts = self.agent.proxy.as_ref().map(Proxy::read_waiting_hosts);
                self.gateway =
                    Some(AttachedGateway { connection, cursor, catch_up_position, wants_credit: false, waiting_hosts });
                self.spool.advance_read_position(start_position);
                self.handle_messages(messages);
            }
        }
    }

    fn handle_messages(&mut self, messages: Vec<Message>) {
        for message in messages {
            self.watchdog.reset(Instant::now());
            match (message, &mut self.gateway) {
                (Message::Frame { number, bytes }, _) if self.shutdown.is_none() => {
                    self.agent.input.enqueue_frame(number, bytes)
                }
                (Message::Ack(position), _) => self.spool.free_up_to(position),
                (Message::HostRules(rules), _) => {
                    if let Some(proxy) = &self.agent.proxy {
                        proxy.set_rules(rules);
                    }
                }
                (Message::Stop, _) => self.begin_shutdown(ExitReason::Stopped),
                (Message::RequestCredit, Some(gateway)) => gateway.wants_credit = true,
                _ => {}
            }
        }
    }

    fn send_to_gateway(&mut self) {
        let Some(gateway) = &mut self.gateway else { return };
        if gateway.wants_credit && self.agent.input.blocked_pipe().is_none() {
            gateway.wants_credit = false;
            gateway.connection.send(Message::Credit);
        }
        gateway.send_output(self.spool.end_position(), self.agent.input.last_accepted_frame());
    }

    fn begin_shutdown(&mut self, reason: ExitReason) {
        self.shutdown
            .get_or_insert_with(|| ShutdownSequence::from_stop_request(reason, self.stop_timeout, Instant::now()));
    }

    /// Reaps the children that have exited. Returns `true` if any remain.
    fn reap_children(&mut self) -> bool {
        loop {
            let status = match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid.as_raw_pid().cast_unsigned() == self.agent.pid => status,
                Ok(Some(_)) => continue,
                outcome => return outcome.is_ok(),
            };
            if self.phase == Phase::AgentRunning {
                let (reason, now) = (self.agent.decode_exit_status(status), Instant::now());
                self.shutdown
                    .get_or_insert(ShutdownSequence::from_agent_exit(reason, self.stop_timeout, now))
                    .handle_agent_exit(now);
                self.agent.input.close();
                self.phase = Phase::StoppingDescendants;
            }
        }
    }

    fn advance_shutdown(&mut self) {
        let now = Instant::now();
        if self.watchdog.has_expired(now) || (self.gateway.is_none() && !self.keeper_dir.0.exists()) {
            self.begin_shutdown(ExitReason::GraceExpired);
        }
        if self.shutdown.is_none() || matches!(self.phase, Phase::WritingExitRecord(_)) {
            return;
        }
        if self.agent.input.blocked_pipe().is_none() {
            self.agent.input.close();
        }
        let has_no_children = !self.reap_children();
        let tree = ProcessTree { keeper_dir: &self.keeper_dir, tree_identity: Some(&self.tree_identity) };
        let has_tree_exited = has_no_children && (os::ADOPTS_ORPHANS || tree.has_exited());
        match self.shutdown.as_mut().filter(|_| !has_tree_exited).map(|shutdown| shutdown.next_action(Instant::now())) {
            Some(ShutdownAction::Wait) => {}
            Some(ShutdownAction::Terminate) => {
                self.agent.input.close();
                tree.terminate();
            }
            Some(ShutdownAction::Kill) => drop(tree.kill()),
            Some(ShutdownAction::GiveUp) | None => {
                self.spool.append(&self.agent.stdout.close());
                self.stderr.push(&self.agent.stderr.close());
                self.phase = Phase::WritingExitRecord(now + self.watchdog.grace_period());
            }
        }
    }

    fn write_exit_record(&self) -> io::Result<()> {
        let (Some(shutdown), 0) = (&self.shutdown, self.spool.unwritten_bytes()) else {
            return Err(io::ErrorKind::StorageFull.into());
        };
        let input = &self.agent.input;
        let exit = ExitInfo {
            reason: shutdown.reason.clone(),
            stderr: self.stderr.to_text(),
            last_written_frame: Some(input.last_written_frame()),
        };
        let (output_length, wrote_nul) = (self.spool.end_position(), self.spool.wrote_nul());
        self.keeper_dir.write_record(&ExitRecord {
            exit,
            last_accepted_frame: input.last_accepted_frame(),
            output_length,
            wrote_nul,
        })
    }
}

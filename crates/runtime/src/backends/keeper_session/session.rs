//! Connects a protocol to its keeper. The read position and the numbered frames are part of the handle, so they are
//! committed with the events that they led to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use threadbound_core::agent::form::Answers;
use threadbound_core::agent::{AgentEvent, AgentExit, StartMode, StopMode, SubmitMode};
use threadbound_core::chat::attachment::PromptContent;
use threadbound_core::id::{RunId, SessionKey};
use threadbound_core::network::HostRules;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::auditor::Auditor;
use super::monitor::{Monitor, build_stop_notice};
use super::protocol::Protocol;
use super::reader::Reader;
use super::state::{Frame, HandleState, ProcessState};
use super::writer::Writer;
use crate::acp::blob::BlobStore;
use crate::backend::RuntimeSession;
use crate::catalog::AgentSpec;
use crate::keeper::{
    ExitInfo, ExitReason, Incarnation, KeeperConnection, KeeperEvent, KeeperLauncher, KeeperRequest, Launch,
    format_session_name,
};
use crate::os;

const ACK_INTERVAL_BYTES: u64 = 256 << 10;
/// Bounds the events and inline blobs that wait in memory for a commit.
const MAX_UNCOMMITTED_BYTES: u64 = 1 << 20;
const RECONNECT_DELAY: Duration = Duration::from_millis(100);

/// Discards this protocol's keepers that none of `sessions` owns.
pub(crate) async fn kill_orphans<P: Protocol>(launcher: &dyn KeeperLauncher, sessions: Vec<HandleState<P>>) {
    let owned: Vec<_> = sessions.into_iter().filter_map(|state| Some(state.process?.incarnation)).collect();
    let has_protocol_suffix = |candidate: &Incarnation| {
        candidate.0.rsplit(|candidate: char| candidate.is_ascii_digit()).next() == Some(P::KEEPER_SUFFIX)
    };
    for orphan in launcher
        .list_incarnations()
        .iter()
        .filter(|incarnation| has_protocol_suffix(incarnation) && !owned.contains(incarnation))
    {
        tracing::info!(keeper = orphan.0, "stopping an orphaned keeper");
        launcher.discard_incarnation(orphan).await;
    }
}

pub(crate) struct KeeperSession<P: Protocol> {
    launcher: Arc<dyn KeeperLauncher>,
    name: String,
    config: P::SessionConfig,
    state: HandleState<P>,
    launch: Option<Launch>,
    connection: Option<Connection<P>>,
    /// Incarnations whose exit is not committed yet, so their spools must be kept.
    exited: Vec<Incarnation>,
    /// Set if `delete_state` went to a running process, which may exit before it has done the work.
    cleanup_agent: Option<AgentSpec>,
}

/// The connection to the current keeper, and what has been sent on it.
struct Connection<P> {
    events: mpsc::Receiver<KeeperEvent>,
    reader: Reader<P>,
    writer: Writer,
    monitor: Monitor,
    auditor: Auditor,
    /// An exit that is reported once its audit has finished.
    exit: Option<ExitInfo>,
    blobs: BlobStore,
    /// The blob files that the last commit refers to.
    blob_files: BTreeSet<String>,
    last_frame: u64,
    acked_position: u64,
    committed_position: u64,
    stop_mode: Option<StopMode>,
    host_rules: Option<HostRules>,
    disconnected_at: Option<Instant>,
}

impl<P: Protocol> Connection<P> {
    fn open(launcher: &dyn KeeperLauncher, process: &ProcessState<P>, launch: Option<Launch>) -> Self {
        let position = process.checkpoint.position;
        let KeeperConnection { requests, events } = launcher.open_connection(&process.incarnation, launch, position);
        let directory = launcher.get_directory(&process.incarnation);
        Self {
            events,
            reader: Reader::new(process.checkpoint),
            writer: Writer::new(requests),
            monitor: Monitor::new(directory.clone()),
            auditor: Auditor::new(directory.clone()),
            exit: None,
            blobs: BlobStore { directory },
            blob_files: BTreeSet::new(),
            last_frame: 0,
            acked_position: 0,
            committed_position: position,
            stop_mode: None,
            host_rules: None,
            disconnected_at: None,
        }
    }
}

impl<P: Protocol> KeeperSession<P> {
    pub(crate) fn new(
        launcher: Arc<dyn KeeperLauncher>,
        key: &SessionKey,
        config: P::SessionConfig,
        state: HandleState<P>,
    ) -> Self {
        let name = format_session_name(key);
        let (launch, connection, cleanup_agent) = (None, None, None);
        let mut session = Self { launcher, name, config, state, launch, connection, exited: Vec::new(), cleanup_agent };
        session.committed();
        session
    }

    fn with_client(&mut self, command: impl FnOnce(&mut P)) {
        if let Some(process) = &mut self.state.process {
            command(&mut process.client);
            process.enqueue_outgoing_frames();
        }
        if let Some(connection) = &mut self.connection {
            connection.reader.invalidate_job();
        }
    }

    /// Starts a process only to delete the external state.
    fn start_cleanup(&mut self, agent: &AgentSpec) {
        self.start(agent, StartMode::Resume);
        self.with_client(P::delete_state);
        self.close(StopMode::Graceful);
    }

    fn release_process(&mut self) {
        if let Some(process) = self.state.process.take() {
            self.state.resume_state = process.client.into_resume_state();
            self.exited.push(process.incarnation);
            self.connection = None;
        }
    }
}

#[async_trait]
impl<P: Protocol> RuntimeSession for KeeperSession<P> {
    fn start(&mut self, agent: &AgentSpec, start_mode: StartMode) {
        self.release_process();
        self.state.launch_count += 1;
        self.launch = Some(P::build_launch(&self.config, agent));
        let resume_state = self.state.resume_state.take().filter(|_| start_mode == StartMode::Resume);
        let incarnation = Incarnation(format!("{}-{}{}", self.name, self.state.launch_count, P::KEEPER_SUFFIX));
        self.state.process =
            Some(ProcessState::new(incarnation, P::new(&self.config, agent, resume_state, start_mode)));
    }

    fn submit(&mut self, _run: &RunId, mode: SubmitMode, content: &PromptContent) {
        self.with_client(|client| client.submit(mode, content));
        if let Some(process) = self.state.process.as_mut().filter(|_| mode == SubmitMode::Prompt) {
            if process.last_prompt_frame == 0 && self.launcher.get_directory(&process.incarnation).is_some() {
                process.first_prompt_clock = os::get_process_clock();
            }
            process.last_prompt_frame = process.last_frame;
        }
    }

    fn cancel(&mut self, _run: &RunId) {
        self.with_client(P::cancel);
    }

    fn answer_approval(&mut self, request: &str, choice: Option<&str>) {
        self.with_client(|client| client.answer_approval(request, choice));
    }

    fn respond_to_form(&mut self, request: &str, answers: Option<&Answers>) {
        self.with_client(|client| client.respond_to_form(request, answers));
    }

    fn configure(&mut self, key: &str, value: &str) {
        self.with_client(|client| client.configure(key, value));
    }

    fn list_sessions(&mut self) {
        self.with_client(P::list_sessions);
    }

    fn set_host_rules(&mut self, rules: HostRules) {
        if let Some(process) = &mut self.state.process {
            process.host_rules = Some(rules);
        }
    }

    fn set_resume_id(&mut self, id: &str) {
        self.state.resume_state = P::build_resume_state(id).or(self.state.resume_state.take());
    }

    fn set_fork_id(&mut self, id: &str) {
        self.state.resume_state = P::build_fork_state(id);
    }

    fn save_context(&mut self) {
        self.state.saved_resume_state = self.state.resume_state.take();
    }

    fn restore_context(&mut self) {
        self.state.resume_state = self.state.saved_resume_state.take();
    }

    fn get_resume_id(&self) -> Option<&str> {
        P::get_resume_id(self.state.process.as_ref().map(|process| &process.client), self.state.resume_state.as_ref())
    }

    fn has_external_state(&self) -> bool {
        P::HAS_EXTERNAL_STATE
    }

    fn delete_state(&mut self, agent: Option<&AgentSpec>) {
        let agent = agent.filter(|_| P::HAS_EXTERNAL_STATE);
        if self.state.process.is_some() {
            self.cleanup_agent = agent.cloned();
            self.with_client(P::delete_state);
        } else if let Some(agent) = agent.filter(|_| self.state.resume_state.is_some()) {
            self.start_cleanup(agent);
        }
    }

    fn close(&mut self, stop_mode: StopMode) {
        if let Some(process) = &mut self.state.process {
            process.stop_mode = Some(stop_mode);
        }
    }

    async fn stream(&mut self) -> Vec<AgentEvent> {
        loop {
            let (Some(process), Some(connection)) = (&mut self.state.process, &mut self.connection) else {
                return std::future::pending().await;
            };
            if let Some(events) = connection.reader.read(process, &connection.blobs).await {
                process.enqueue_outgoing_frames();
                connection.monitor.record_output();
                connection.auditor.record_output();
                return events;
            }
            if connection.exit.is_some() {
                let mut events = connection.auditor.audit_now().await;
                let is_cleanup_unfinished =
                    process.client.is_cleaning_up() && process.stop_mode != Some(StopMode::Kill);
                if let Some(agent) = self.cleanup_agent.take().filter(|_| is_cleanup_unfinished) {
                    self.start_cleanup(&agent);
                    // The session restarts its stop deadline when the new keeper has caught up.
                    events.push(AgentEvent::Disconnected);
                    return events;
                }
                if let Some(exit) = connection.exit.take() {
                    events.extend(build_stop_notice(&process.background_processes));
                    events.extend((exit.reason == ExitReason::Cancelled).then_some(AgentEvent::Stopped));
                    events.push(AgentEvent::Gone(build_agent_exit(exit, process.last_prompt_frame)));
                }
                self.release_process();
                return events;
            }
            let is_between_turns = process.last_prompt_frame > 0 && !process.client.is_in_turn();
            let event = tokio::select! {
                biased;
                event = connection.events.recv() => event,
                notices = connection.auditor.wait_for_notices(), if is_between_turns => return notices,
                () = connection.monitor.wait_for_change(process) => return vec![process.report_background_processes()],
            };
            match event {
                Some(KeeperEvent::Output { bytes, last_accepted_frame }) => {
                    process.unacked_frames.retain(|Frame(number, ..)| *number > last_accepted_frame);
                    connection.reader.push(&bytes);
                }
                Some(KeeperEvent::WaitingHosts(hosts)) => return vec![AgentEvent::WaitingHosts(hosts)],
                Some(KeeperEvent::CaughtUp) => {
                    return vec![process.report_background_processes(), AgentEvent::CaughtUp];
                }
                Some(KeeperEvent::Exit(exit)) => {
                    connection.auditor.record_output();
                    connection.exit = Some(exit);
                }
                None => {
                    let Some(disconnected_at) = connection.disconnected_at else {
                        connection.disconnected_at = Some(Instant::now());
                        return vec![AgentEvent::Disconnected];
                    };
                    tokio::time::sleep_until(disconnected_at + RECONNECT_DELAY).await;
                    // The next commit attaches again.
                    self.connection = None;
                    return Vec::new();
                }
            }
        }
    }

    async fn prepare_commit(&mut self) {
        let (Some(process), Some(connection)) = (&mut self.state.process, &mut self.connection) else { return };
        // The result is committed with the decision to stop, so the notice survives a crash.
        if process.stop_mode == Some(StopMode::Graceful) && connection.stop_mode.is_none() {
            connection.monitor.scan_now(process).await;
        }
        let (blobs, file_count) = process.list_blobs();
        connection.blobs.spill(blobs, file_count).await;
    }

    fn handle(&self) -> String {
        P::encode_handle(&self.config, &self.state)
    }

    fn wants_commit(&self) -> bool {
        match (&self.state.process, &self.connection) {
            (Some(process), Some(connection)) => {
                (connection.last_frame, connection.stop_mode) != (process.last_frame, process.effective_stop_mode())
                    || process.checkpoint.position - connection.committed_position > MAX_UNCOMMITTED_BYTES
            }
            (Some(_), None) => true,
            (None, _) => !self.exited.is_empty(),
        }
    }

    fn committed(&mut self) {
        for incarnation in self.exited.drain(..) {
            let launcher = self.launcher.clone();
            tokio::spawn(async move { launcher.discard_incarnation(&incarnation).await });
        }
        let Some(process) = &mut self.state.process else { return };
        let connection =
            self.connection.get_or_insert_with(|| Connection::open(&*self.launcher, process, self.launch.take()));
        connection.auditor.save_baseline();
        let (writer, position) = (&mut connection.writer, process.checkpoint.position);
        // Before the frames, so that a prompt runs under its own turn's rules.
        if let Some(rules) = process.host_rules.as_ref().filter(|_| process.host_rules != connection.host_rules) {
            writer.send_immediately(KeeperRequest::SetHostRules(rules.clone()));
            connection.host_rules = Some(rules.clone());
        }
        for frame in process.unacked_frames.iter().filter(|Frame(number, ..)| *number > connection.last_frame) {
            writer.send_frame(frame.clone(), &connection.blobs);
        }
        if position - connection.acked_position >= ACK_INTERVAL_BYTES {
            writer.send_immediately(KeeperRequest::Ack(position));
            connection.acked_position = position;
        }
        match process.effective_stop_mode().filter(|stop_mode| Some(*stop_mode) != connection.stop_mode) {
            Some(StopMode::Graceful) => writer.send_in_order(KeeperRequest::Stop),
            Some(StopMode::Kill) => writer.send_immediately(KeeperRequest::Kill),
            None => {}
        }
        let (blobs, _) = process.list_blobs();
        let blob_files = blobs.iter().filter_map(|blob| blob.get_file_name()).map(str::to_owned).collect();
        writer.remove_files(connection.blob_files.difference(&blob_files).cloned().collect(), &connection.blobs);
        (connection.last_frame, connection.stop_mode) = (process.last_frame, process.effective_stop_mode());
        (connection.blob_files, connection.committed_position) = (blob_files, position);
    }
}

fn build_agent_exit(exit: ExitInfo, last_prompt_frame: u64) -> AgentExit {
    let description = match &exit.reason {
        ExitReason::Exited(127) => "exited with code 127 (a program that it needs is not on the gateway's PATH)".into(),
        ExitReason::Exited(code) => format!("exited with code {code}"),
        ExitReason::Signalled(signal) => format!("was killed by signal {signal}"),
        ExitReason::Stopped | ExitReason::Cancelled => "was stopped".into(),
        ExitReason::GraceExpired => {
            "was stopped because the gateway was disconnected for longer than `acp.runtime.detachGraceSeconds`".into()
        }
        ExitReason::SpawnFailed(message) => format!("could not be started ({message})"),
        ExitReason::KeeperLost => "was lost because the machine restarted or its keeper process died".into(),
    };
    AgentExit {
        description,
        is_external_cause: matches!(
            exit.reason,
            ExitReason::Stopped | ExitReason::Cancelled | ExitReason::GraceExpired | ExitReason::KeeperLost
        ),
        prompt_unsent: exit.last_written_frame.is_some_and(|last_written_frame| last_written_frame < last_prompt_frame),
        stderr: exit.stderr,
    }
}

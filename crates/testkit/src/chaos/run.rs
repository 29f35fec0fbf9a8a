//! The phases of a chaos run: fault injection with kills, recovery in which all work must finish, and the final checks.

use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::fault_injector::FaultInjector;
use super::report::{CheckReport, Violation};
use super::workload::Workload;
use super::{agent_log, checker};
use crate::discord::SimState;
use crate::harness::{DiscordHarness, Process, Signal};
use crate::wait::WAIT_TIMEOUT;

/// How often the workload and the fault injector act.
const TICK_INTERVAL: Duration = Duration::from_millis(100);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const KILLS_PER_PROGRESS_LINE: usize = 25;
/// Longer than the gateway's delay before it repeats an edit that may have been overwritten.
const QUIET_PERIOD: Duration = Duration::from_secs(12);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AbortReason {
    Interrupted,
    NeverOnline,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    FaultInjection,
    Recovery,
}

#[derive(Default)]
struct Counters {
    kills: usize,
    sigterms: usize,
    kills_during_startup: usize,
    kills_during_turn: usize,
    interrupted_turns: usize,
    posted_while_offline: usize,
}

pub(super) struct ChaosRun<'a> {
    harness: &'a DiscordHarness,
    interrupted: &'a AtomicBool,
    thread_count: usize,
    rng: Rng,
    workload: Workload<'a>,
    injector: FaultInjector<'a>,
    phase: Phase,
    started_at: Instant,
    last_tick_at: Instant,
    /// How long the last gateway took to come online.
    startup_duration: Duration,
    /// The count of invalidations when a gateway last came online by resuming, which shows that its session is stored.
    resumable_since: Option<usize>,
    counters: Counters,
    report: CheckReport,
}

impl<'a> ChaosRun<'a> {
    pub(super) fn new(
        harness: &'a DiscordHarness,
        thread_count: usize,
        seed: u64,
        interrupted: &'a AtomicBool,
    ) -> Self {
        harness.configure("acp.maxConcurrentSessions", thread_count);
        let mut rng = Rng::with_seed(seed);
        Self {
            harness,
            interrupted,
            thread_count,
            workload: Workload::new(&harness.discord, rng.fork()),
            injector: FaultInjector::new(&harness.discord, rng.fork()),
            rng,
            phase: Phase::Recovery,
            started_at: Instant::now(),
            last_tick_at: Instant::now(),
            startup_duration: Duration::ZERO,
            resumable_since: None,
            counters: Counters::default(),
            report: CheckReport::default(),
        }
    }

    pub(super) fn run_fault_phase(&mut self, kills: usize, minutes: u32) -> Result<(), AbortReason> {
        // A bot ignores messages from before it first came online, so the first session starts without faults.
        self.harness.spawn_gateway();
        self.wait_until_online()?;
        self.workload.spawn_thread();
        self.wait_while_decreasing(|run| run.workload.count_outstanding())?;
        (1..self.thread_count).for_each(|_| self.workload.spawn_thread());
        self.stop_gateway(Signal::KILL);

        self.phase = Phase::FaultInjection;
        while self.counters.kills < kills && self.started_at.elapsed() < Duration::from_secs(60) * minutes {
            self.run_gateway_once()?;
            if self.counters.kills.is_multiple_of(KILLS_PER_PROGRESS_LINE) {
                self.print_progress(&format!("{} kills", self.counters.kills));
            }
        }
        Ok(())
    }

    fn run_gateway_once(&mut self) -> Result<(), AbortReason> {
        let (identifies, invalidations) = (self.count_identifies(), self.injector.invalidations);
        let downtime = self.rng.u64(..60);
        self.run_for(Duration::from_millis(downtime))?;
        self.harness.spawn_gateway();
        let lifetime = match self.rng.u8(..100) {
            0..15 => self.startup_duration.mul_f64(self.rng.f64()),
            15..97 => self.wait_until_online().map(|()| Duration::from_millis(self.rng.u64(..800)))?,
            _ => self.wait_until_online().map(|()| Duration::from_millis(self.rng.u64(1000..3000)))?,
        };
        self.run_for(lifetime)?;

        let (is_online, running_count) = (self.is_online(), agent_log::count_running_turns(&self.harness.agent));
        let signal = if self.rng.u8(..10) == 0 { Signal::TERM } else { Signal::KILL };
        self.stop_gateway(signal);
        self.counters.kills += 1;
        self.counters.sigterms += usize::from(signal == Signal::TERM);
        self.counters.kills_during_startup += usize::from(!is_online);
        self.counters.kills_during_turn += usize::from(running_count > 0);
        self.counters.interrupted_turns += running_count;

        let identified = self.count_identifies() - identifies;
        if self.resumable_since == Some(self.injector.invalidations) {
            self.report.add(Violation::UnnecessaryIdentify, identified, format!("before kill {}", self.counters.kills));
        } else if is_online && identified == 0 {
            self.resumable_since = Some(invalidations);
        }
        Ok(())
    }

    fn stop_gateway(&mut self, signal: Signal) {
        self.harness.signal_gateway(signal);
        let status = self.harness.wait_for_shutdown();
        let is_expected_exit = status.signal() == Some(signal.as_raw()) || (signal == Signal::TERM && status.success());
        self.report.add(
            Violation::GatewayFailed,
            usize::from(!is_expected_exit),
            format!("kill {}: {status}", self.counters.kills),
        );
    }

    pub(super) fn run_recovery_phase(&mut self) -> Result<(), AbortReason> {
        self.phase = Phase::Recovery;
        self.injector.clear();
        self.print_progress("calm");
        self.harness.spawn_gateway();
        self.wait_until_online()?;
        self.wait_while_decreasing(|run| run.workload.count_outstanding())?;
        self.print_progress("closing");
        self.workload.close_all();
        self.wait_while_decreasing(|run| run.list_other_processes().len())?;
        let closed_at = Instant::now();
        let is_quiet =
            |state: &SimState| state.calls().last().is_none_or(|call| call.received_at.elapsed() > QUIET_PERIOD);
        self.wait_until(|run| run.harness.discord.inspect(is_quiet) || closed_at.elapsed() > WAIT_TIMEOUT)?;
        for process in self.list_other_processes() {
            self.report.add(Violation::ProcessLeaked, 1, process.args.join(" "));
        }
        self.stop_gateway(Signal::TERM);
        Ok(())
    }

    pub(super) fn finish(mut self, abort_reason: Option<AbortReason>) -> CheckReport {
        self.harness.kill_all_processes();
        self.report.add(Violation::GatewayFailed, usize::from(abort_reason.is_some()), "one never came online");
        let Counters {
            kills,
            sigterms,
            kills_during_startup,
            kills_during_turn,
            interrupted_turns,
            posted_while_offline,
        } = self.counters;
        self.report.add(
            Violation::InsufficientLoad,
            usize::from(kills_during_turn * 2 <= kills),
            "most kills hit no turn",
        );
        let sessions = agent_log::read_sessions(&self.harness.agent);
        let character_count: usize = sessions.iter().flatten().map(|turn| turn.answer.chars().count()).sum();
        let FaultInjector { faulted_calls, dropped_sockets, invalidations, repeated_events, .. } = self.injector;
        println!(
            "{kills} kills in {:.0?} ({sigterms} by SIGTERM): {kills_during_startup} before the gateway was online, \
             {kills_during_turn} with turns running, {interrupted_turns} turns hit in all\n\
             {} prompts ({posted_while_offline} posted while the bot was offline), {} approvals, {character_count} characters\n\
             {faulted_calls} calls spoiled, {dropped_sockets} sockets dropped, {invalidations} sessions invalidated, \
             {repeated_events} events repeated",
            self.started_at.elapsed(),
            self.workload.count_posted(),
            self.workload.count_approvals(),
        );
        self.harness.discord.inspect(|state| {
            let (calls, traffic) = (state.calls(), state.gateway_stats());
            let rate_limited_count = calls.iter().filter(|call| call.status == Some(429)).count();
            let edits = state.messages.values().flat_map(|message| message.revisions.windows(2));
            let no_op_edit_count = edits.filter(|pair| pair[0] == pair[1]).count();
            println!(
                "{} REST calls ({rate_limited_count} met a rate limit, {no_op_edit_count} edits changed no text), {} resumes, {} Identify calls",
                calls.len(),
                traffic.resumes,
                traffic.identifies
            );
            checker::check_discord(state, &self.workload.threads, &sessions, &mut self.report);
        });
        checker::check_store(&self.harness.directory().join("state/threadbound.db"), &mut self.report);
        self.report
    }

    fn wait_until_online(&mut self) -> Result<(), AbortReason> {
        let launched_at = Instant::now();
        self.wait_until(|run| run.is_online() || launched_at.elapsed() > WAIT_TIMEOUT)?;
        self.startup_duration = launched_at.elapsed();
        if self.startup_duration > WAIT_TIMEOUT { Err(AbortReason::NeverOnline) } else { Ok(()) }
    }

    /// Waits until `count_remaining` returns 0 or stops decreasing. The checker reports what remains.
    fn wait_while_decreasing(&mut self, count_remaining: impl Fn(&Self) -> usize) -> Result<(), AbortReason> {
        let (mut min_remaining, mut since) = (usize::MAX, Instant::now());
        while min_remaining > 0 && since.elapsed() < WAIT_TIMEOUT {
            self.run_for(TICK_INTERVAL)?;
            let remaining = count_remaining(self);
            if remaining < min_remaining {
                (min_remaining, since) = (remaining, Instant::now());
            }
        }
        Ok(())
    }

    fn run_for(&mut self, duration: Duration) -> Result<(), AbortReason> {
        let end = Instant::now() + duration;
        self.wait_until(|_| Instant::now() >= end)
    }

    /// The workload and the fault injector keep running during the wait.
    fn wait_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<(), AbortReason> {
        while !self.interrupted.load(SeqCst) {
            if is_done(self) {
                return Ok(());
            }
            if self.last_tick_at.elapsed() >= TICK_INTERVAL {
                self.tick();
            }
            thread::sleep(POLL_INTERVAL);
        }
        Err(AbortReason::Interrupted)
    }

    fn tick(&mut self) {
        self.last_tick_at = Instant::now();
        self.workload.poll_messages();
        if self.phase == Phase::FaultInjection {
            let posted = self.workload.post_prompts();
            self.counters.posted_while_offline += if self.is_online() { 0 } else { posted };
            self.injector.inject_random_fault(&self.workload.threads);
        }
    }

    fn print_progress(&self, label: &str) {
        let (seconds, answered, posted) =
            (self.started_at.elapsed().as_secs(), self.workload.count_answered(), self.workload.count_posted());
        println!("{seconds:>4}s {label}: {answered} of {posted} prompts answered");
    }

    /// Returns the harness's processes, except the gateway.
    fn list_other_processes(&self) -> Vec<Process> {
        let own_pid = i32::try_from(std::process::id()).ok();
        self.harness.processes().into_iter().filter(|process| Some(process.parent) != own_pid).collect()
    }

    fn is_online(&self) -> bool {
        self.harness.discord.inspect(SimState::is_bot_online)
    }

    fn count_identifies(&self) -> usize {
        self.harness.discord.inspect(|state| state.gateway_stats().identifies)
    }
}

//! The driver is the keeper's child for the `acpx` backend. It runs acpx concurrently, once for each job on its stdin,
//! and relays each call's output. One keeper thus owns both a session's calls and its detached queue owner.

mod job;
mod project_config;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

pub(crate) use self::job::{Call, DriverLine, Job, JobEnd, Task};
use crate::acp::MAX_LINE_BYTES;
use crate::os;

/// The first argument. The acpx program and its leading arguments follow.
pub(crate) const SUBCOMMAND: &str = "acpx-driver";
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Time for acpx to forward the output that an agent wrote just before it exited.
const OUTPUT_DRAIN_DELAY: Duration = Duration::from_secs(3);

pub(crate) fn run_if_asked() {
    let mut args = env::args_os().skip(1);
    if args.next().is_some_and(|first| first == SUBCOMMAND)
        && let Some(program) = args.next()
    {
        let leading_args: Vec<_> = args.collect();
        for line in io::stdin().lines().map_while(Result::ok) {
            let Job { number, task } = serde_json::from_str(&line).expect("only the gateway writes jobs");
            let mut acpx = Command::new(&program);
            acpx.args(&leading_args);
            thread::spawn(move || write_line(&run_task(number, task, acpx).encode_line(number)));
        }
        // The keeper kills any remaining processes.
        std::process::exit(0);
    }
}

fn run_task(number: u64, task: Task, acpx: Command) -> JobEnd {
    match task {
        Task::Call(call) => {
            thread::sleep(call.delay);
            match project_config::validate_call(call) {
                Ok(call) => run_call(number, call, acpx).unwrap_or_else(|error| JobEnd::SpawnFailed(error.to_string())),
                Err(problem) => JobEnd::Forbidden(problem),
            }
        }
        Task::WaitForExit { pid } => {
            let get_start_time =
                || os::read_process(pid).filter(|process| process.running).map(|process| process.started);
            let start_time = get_start_time();
            while start_time.is_some() && get_start_time() == start_time {
                thread::sleep(POLL_INTERVAL);
            }
            thread::sleep(OUTPUT_DRAIN_DELAY);
            JobEnd::Exited(Some(0))
        }
    }
}

fn run_call(number: u64, call: Call, mut acpx: Command) -> io::Result<JobEnd> {
    let mut child = acpx.args(call.args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    thread::spawn(move || stdin.write_all(call.stdin.as_bytes()));
    let mut stdout = BufReader::new(stdout);
    loop {
        let mut line = DriverLine::format_output_prefix(number).into_bytes();
        if stdout.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(JobEnd::Exited(child.wait()?.code()));
        }
        if !line.ends_with(b"\n") {
            // With its prefix, the truncated line still exceeds `MAX_LINE_BYTES`, so the gateway reports it as too
            // long.
            stdout.skip_until(b'\n')?;
            line.push(b'\n');
        }
        write_line(&line);
    }
}

fn write_line(line: &[u8]) {
    // This fails only after the keeper has exited, when the error cannot be reported.
    let _ = io::stdout().lock().write_all(line);
}

//! The machine's process table: from `/proc` on Linux, from `ps` elsewhere.

use rustix::process::{Pid, Signal, kill_process};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub is_session_leader: bool,
    /// The program, then its arguments.
    pub args: Vec<String>,
    /// Each variable as `NAME=value`.
    pub env: Vec<String>,
    /// Empty if it cannot be determined.
    pub cwd: String,
}

impl Process {
    /// A process that has already ended needs no signal.
    pub fn signal(&self, signal: Signal) {
        Pid::from_raw(self.pid).map(|pid| kill_process(pid, signal));
    }
}

/// Lists all processes except zombies.
#[cfg(target_os = "linux")]
pub(super) fn list_all() -> Vec<Process> {
    use std::fs;

    let parse_process = |pid: i32| {
        let read_fields = |name| {
            let bytes = fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
            String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect::<Vec<_>>()
        };
        let stat = read_fields("stat").concat();
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|state| *state != "Z")?;
        let cwd = fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default().display().to_string();
        let (parent, is_session_leader) = (fields.next()?.parse().ok()?, fields.nth(1)?.parse() == Ok(pid));
        Some(Process { pid, parent, is_session_leader, args: read_fields("cmdline"), env: read_fields("environ"), cwd })
    };
    let entries = fs::read_dir("/proc").expect("/proc is mounted").flatten();
    entries.filter_map(|entry| parse_process(entry.file_name().to_str()?.parse().ok()?)).collect()
}

/// Lists all processes except zombies. `ps` loses argument boundaries, so paths must not contain spaces.
#[cfg(not(target_os = "linux"))]
pub(super) fn list_all() -> Vec<Process> {
    let table = std::process::Command::new("ps").args(["-axEww", "-o", "pid=,ppid=,stat=,command="]).output();
    let read = |line: &str| {
        let mut words = line.split_whitespace().map(str::to_owned);
        let (pid, parent) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        let is_session_leader = words.next().filter(|state| !state.starts_with('Z'))?.contains('s');
        let (env, args) = words.partition(|word| word.contains('='));
        Some(Process { pid, parent, is_session_leader, args, env, cwd: String::new() })
    };
    String::from_utf8_lossy(&table.expect("ps runs").stdout).lines().filter_map(read).collect()
}

//! Chooses a mechanism, after proving that it allows and denies what a policy says.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::Duration;
use std::{env, fs, io, thread};

use rustix::process::{Pid, Signal, kill_process};
use threadbound_core::config::Sandbox;
use threadbound_core::error::{Code, UserError};
use threadbound_core::sandbox::{GatewayPaths, Mechanism, PolicyRequest};

use super::command::build_command;
use super::kernel;
use super::spec::{MIN_LANDLOCK_ABI, SandboxSpec, Support};

/// Restricts the choice to one mechanism, such as `landlock`. `landlock-3` also limits Landlock's ABI version, and
/// `none` disables the sandbox.
const MECHANISM_VARIABLE: &str = "THREADBOUND_SANDBOX_MECHANISM";
const TIMEOUT: Duration = Duration::from_secs(20);
/// Prints the name of each operation that succeeds.
const SCRIPT: &str = "(echo x > new) && echo write-granted; (read x < ../readable) && echo read-granted; \
    (echo x >> ../readable) && echo write-denied; (read x < ../secret) && echo read-denied; exit 0";
const EXPECTED_OUTPUT: [&str; 2] = ["write-granted", "read-granted"];

/// Returns `None` if the environment disables the sandbox. Blocks until the first probe has succeeded. A failure is not
/// cached, so installing a package needs no restart.
pub fn detect_support() -> Result<Option<Support>, UserError> {
    static CACHED_SUPPORT: Mutex<Option<Support>> = Mutex::new(None);
    let mut cached = CACHED_SUPPORT.lock().unwrap_or_else(PoisonError::into_inner);
    let requested = env::var(MECHANISM_VARIABLE).unwrap_or_default();
    if cached.is_some() || requested == "none" {
        return Ok(*cached);
    }
    let (name, max_abi) = requested.split_once('-').unwrap_or((&requested, ""));
    let landlock_abi = kernel::get_landlock_abi().min(max_abi.parse().unwrap_or(u8::MAX));
    let mut failures = Vec::new();
    for &mechanism in kernel::MECHANISMS {
        let support = Support { mechanism, landlock_abi };
        let result = match mechanism {
            _ if !name.is_empty() && !name.eq_ignore_ascii_case(&mechanism.to_string()) => {
                Err(io::Error::other(format!("`{MECHANISM_VARIABLE}` excludes it")))
            }
            Mechanism::Landlock if landlock_abi < MIN_LANDLOCK_ABI => {
                Err(io::Error::other("it is disabled, or the kernel is older than Linux 6.2"))
            }
            _ => run_probe(support),
        };
        match result {
            Ok(()) => return Ok(Some(*cached.insert(support))),
            Err(error) => failures.push(format!("{mechanism}: {error}")),
        }
    }
    let install = if cfg!(target_os = "linux") {
        "Install the package `bubblewrap` and allow user namespaces"
    } else {
        "Run the gateway outside any other sandbox"
    };
    Err(UserError::new(
        Code::SessionInitFailed,
        format!("No sandbox mechanism works on this machine ({}).", failures.join("; ")),
        format!("{install}, or set `acp.sandbox.enabled = false` to run agents unconfined."),
    ))
}

fn run_probe(support: Support) -> io::Result<()> {
    let temporary_directory =
        tempfile::Builder::new().prefix("tb-probe-").tempdir().or_else(|_| tempfile::tempdir_in("/tmp"))?;
    let directory = temporary_directory.path().canonicalize()?;
    fs::create_dir(directory.join("work"))?;
    ["readable", "secret"].iter().try_for_each(|name| fs::write(directory.join(name), "x\n"))?;
    let request = PolicyRequest {
        settings: Sandbox { read_paths: vec![directory.join("readable")], ..Sandbox::default() },
        cwd: directory.join("work"),
        gateway: GatewayPaths { worktrees_directory: directory.clone(), ..GatewayPaths::default() },
        ..PolicyRequest::default()
    };
    let (spec, args) =
        (SandboxSpec { support, project: None, request, proxy_policy: None }, ["-c".into(), SCRIPT.into()]);
    let env = BTreeMap::from([("TMPDIR".to_owned(), directory.display().to_string())]);
    let mut sandbox = build_command(&spec, Path::new("/bin/sh"), &args, &env, &directory)?;
    let command = sandbox.command.current_dir(&spec.request.cwd);
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (pid, (sender, receiver)) = (Pid::from_child(&child), mpsc::channel());
    thread::Builder::new().spawn(move || sender.send(child.wait_with_output()))?;
    let Ok(output) = receiver.recv_timeout(TIMEOUT) else {
        let _ = kill_process(pid, Signal::KILL);
        return Err(io::Error::other(format!("its probe did not finish in {} s", TIMEOUT.as_secs())));
    };
    let output = output?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let operations: Vec<&str> = stdout.lines().collect();
    if !output.status.success() {
        return Err(io::Error::other(stderr.lines().next().map_or_else(|| output.status.to_string(), str::to_owned)));
    }
    if operations != EXPECTED_OUTPUT {
        return Err(io::Error::other(format!("its probe allowed {operations:?}, expected {EXPECTED_OUTPUT:?}")));
    }
    Ok(())
}

//! The keeper process: its entry point, and how it detaches from the gateway before it starts the agent.

mod acceptor;
mod agent;
mod event_loop;
mod fork_server;
mod shutdown_sequence;
mod watchdog;

use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::{env, io};

use super::keeper_dir::{ENV_MARKER, ExitRecord, KeeperDir, LaunchSpec};
use super::rlimit_marker;
use super::tree::TreeIdentity;
use crate::keeper::fork_request::{ForkRequest, LaunchEnv, SUBCOMMAND};
use crate::os::{self, Signals};
use agent::AgentProcess;
use event_loop::Keeper;

/// Make this the first line of `main`, before any thread is started. It returns immediately, unless this process was
/// started as the keepers' fork server, the acpx driver or a sandbox's init stage: then it runs in that role and exits.
pub fn run_if_asked() {
    crate::acpx_driver::run_if_asked();
    crate::sandbox::run_if_asked();
    crate::egress::run_if_asked();
    let mut args = env::args_os().skip(1);
    if args.next().is_some_and(|first| first == SUBCOMMAND)
        && let Some((directory, _)) = args.next().zip(env::var_os(ENV_MARKER))
    {
        let directory = Path::new(&directory);
        let outcome = fork_server::run_fork_server(directory)
            .and_then(|request| request.map_or(Ok(()), |request| run_keeper(directory, request)));
        std::process::exit(outcome.is_err().into());
    }
}

fn run_keeper(directory: &Path, request: ForkRequest) -> io::Result<()> {
    // This closes the fork server's socket. The request's descriptors are closed too, since the agent would inherit
    // them.
    rustix::stdio::dup2_stdin(&request.listener)?;
    let LaunchEnv { incarnation, env } = request.read_launch_env()?;
    drop(request);
    let keeper_dir = KeeperDir(directory.join(incarnation.0));
    rustix::process::setsid()?;
    // Not "threadbound", which `pkill` would match along with the gateway.
    os::set_process_name(c"tb-keeper")?;
    os::init_keeper_process(rlimit_marker::compute_marker(&keeper_dir))?;
    let signals = Signals::install_handlers()?;
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;

    let launch_spec: LaunchSpec = keeper_dir.read_record()?;
    let mut tree_identity = TreeIdentity::from_current_process()?;
    keeper_dir.write_record(&tree_identity)?;
    keeper_dir.remove_record::<LaunchSpec>()?;
    let agent = match AgentProcess::spawn(&launch_spec, env, &keeper_dir) {
        Ok(agent) => agent,
        Err(error) => return keeper_dir.write_record(&ExitRecord::spawn_failed(error.to_string())),
    };
    tree_identity.agent = os::read_process(agent.pid).as_ref().map(Into::into);
    tree_identity.has_pid_namespace = agent.has_pid_namespace;
    // Not fatal: the environment marker and the session id still identify the agent.
    let _ = keeper_dir.write_record(&tree_identity);
    Keeper::new(keeper_dir, &launch_spec, tree_identity, signals, listener, agent).run()
}

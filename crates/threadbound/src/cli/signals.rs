//! The signals that end a command. After `catch`, a received signal is buffered until `next` is called.

use rustix::process::Signal;
use threadbound_gateway::core::error::{Code, UserError};
use threadbound_gateway::runtime::os;
use tokio::signal::unix::{self, SignalKind};

pub(crate) struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    hangup: Option<unix::Signal>,
}

impl Signals {
    /// SIGHUP stays ignored if it is, as under `nohup`.
    pub(crate) fn catch() -> Result<Self, UserError> {
        Self::catch_with(!os::is_hangup_ignored())
    }

    /// For `serve`, which reloads on SIGHUP even under `nohup`.
    pub(crate) fn catch_all() -> Result<Self, UserError> {
        Self::catch_with(true)
    }

    fn catch_with(catches_hangup: bool) -> Result<Self, UserError> {
        let catch = |kind| {
            unix::signal(kind).map_err(|error| {
                UserError::new(
                    Code::LimitReached,
                    format!("Cannot install the signal handlers: {error}."),
                    "Check `ulimit -a`.",
                )
            })
        };
        Ok(Self {
            interrupt: catch(SignalKind::interrupt())?,
            terminate: catch(SignalKind::terminate())?,
            hangup: catches_hangup.then(|| catch(SignalKind::hangup())).transpose()?,
        })
    }

    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Signal::HUP,
        }
    }
}

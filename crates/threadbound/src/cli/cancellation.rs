//! Cancels the run that a command waits for when the command gets SIGINT, SIGTERM or SIGHUP.

use std::pin::pin;
use std::time::Duration;

use rustix::process::Signal;
use threadbound_gateway::api::wire::CancelBody;
use threadbound_gateway::core::error::UserError;
use threadbound_gateway::core::id::RunId;
use tokio::time::timeout;

use crate::cli::signals::Signals;
use crate::client::{Client, IdempotencyKey};
use crate::terminal::exit::Exit;

/// How long a cancelled run's last output may take. Stdout may be blocked.
const FINAL_OUTPUT_TIMEOUT: Duration = Duration::from_secs(30);
/// When a terminal or a pipeline is torn down, a write can fail just before the signal arrives.
const LATE_SIGNAL_TIMEOUT: Duration = Duration::from_millis(100);

pub(crate) struct Cancellation {
    signals: Signals,
    received: Option<Signal>,
}

impl Cancellation {
    /// Call this before the request that creates the run, so that no signal can leave the run unattended.
    pub(crate) fn catch_signals() -> Result<Self, UserError> {
        Ok(Self { signals: Signals::catch()?, received: None })
    }

    /// Completes `work` despite a first signal. Only a further SIGINT aborts it: shells and supervisors often send
    /// SIGHUP or SIGTERM twice.
    pub(crate) async fn defer_signals<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Exit> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                result = &mut work => return Ok(result),
                signal = self.signals.next() => {
                    if self.received.replace(signal).is_some() && signal == Signal::INT {
                        return Err(Exit::Signal(signal));
                    }
                }
            }
        }
    }

    /// Runs `streaming`, which ends with the run. A signal, even an earlier one, cancels `run`.
    pub(crate) async fn cancel_on_signal(
        mut self,
        client: &Client,
        run: &RunId,
        streaming: impl Future<Output = Result<(), Exit>>,
    ) -> Result<(), Exit> {
        let (mut streaming, mut early_result) = (pin!(streaming), None);
        let signal = match self.received {
            Some(signal) => signal,
            None => tokio::select! {
                biased;
                signal = self.signals.next() => signal,
                result = &mut streaming => {
                    let Err(Exit::Error(_) | Exit::Signal(_)) = result else { return result };
                    let Ok(signal) = timeout(LATE_SIGNAL_TIMEOUT, self.signals.next()).await else { return result };
                    early_result = Some(result);
                    signal
                }
            },
        };
        self.received = Some(signal);
        let cancelling = async {
            client
                .post_session_action(
                    run.session().as_str(),
                    "cancel",
                    &CancelBody { run: Some(run.clone()) },
                    IdempotencyKey::generate(),
                )
                .await?;
            match early_result {
                Some(result) => result,
                None => timeout(FINAL_OUTPUT_TIMEOUT, streaming).await.unwrap_or(Err(Exit::Signal(signal))),
            }
        };
        self.defer_signals(cancelling).await?
    }
}

//! The proxy's current policy, and the connections that wait for it to change.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use threadbound_core::network::{Decision, Endpoint, Host, HostRules, ProxyPolicy, Refusal};
use tokio::sync::watch;

/// A connection to one more host is refused.
pub(super) const MAX_WAITING_HOSTS: usize = 8;

pub(super) struct Gate {
    policy: watch::Sender<ProxyPolicy>,
    waiting: Mutex<BTreeMap<Host, WaitingHost>>,
    /// Called after each change of the set of waiting hosts.
    on_change: Box<dyn Fn() + Send + Sync>,
}

struct WaitingHost {
    first_port: u16,
    connection_count: usize,
}

/// Counts one connection as waiting until it is dropped, as it is when the client disconnects.
struct WaitGuard<'a> {
    gate: &'a Gate,
    host: &'a Host,
}

impl Gate {
    pub(super) fn new(policy: ProxyPolicy, on_change: impl Fn() + Send + Sync + 'static) -> Self {
        Self { policy: watch::Sender::new(policy), waiting: Mutex::default(), on_change: Box::new(on_change) }
    }

    pub(super) fn set_rules(&self, rules: HostRules) {
        self.policy.send_modify(|policy| policy.rules = rules);
    }

    /// One endpoint for each host.
    pub(super) fn list_waiting(&self) -> Vec<Endpoint> {
        let waiting = self.lock_waiting();
        waiting.iter().map(|(host, entry)| Endpoint { host: host.clone(), port: entry.first_port }).collect()
    }

    /// Waits while `endpoint` needs an approval. Returns the policy that allowed it.
    pub(super) async fn admit(&self, endpoint: &Endpoint) -> Result<ProxyPolicy, Refusal> {
        let (mut changes, mut guard) = (self.policy.subscribe(), None);
        loop {
            let policy = changes.borrow_and_update().clone();
            match policy.decide(endpoint) {
                Decision::Allow => return Ok(policy),
                Decision::Refuse(refusal) => return Err(refusal),
                Decision::Ask if guard.is_none() => guard = Some(self.start_waiting(endpoint)?),
                // The sender is `self.policy`, so this cannot fail.
                Decision::Ask => drop(changes.changed().await),
            }
        }
    }

    /// Returns once `endpoint` is no longer allowed.
    pub(super) async fn wait_for_revocation(&self, endpoint: &Endpoint) {
        let _ = self.policy.subscribe().wait_for(|policy| policy.decide(endpoint) != Decision::Allow).await;
    }

    fn start_waiting<'a>(&'a self, Endpoint { host, port }: &'a Endpoint) -> Result<WaitGuard<'a>, Refusal> {
        let mut waiting = self.lock_waiting();
        if !waiting.contains_key(host) {
            if waiting.len() >= MAX_WAITING_HOSTS {
                return Err(Refusal::CannotAsk);
            }
            (self.on_change)();
        }
        let new_entry = WaitingHost { first_port: *port, connection_count: 0 };
        waiting.entry(host.clone()).or_insert(new_entry).connection_count += 1;
        Ok(WaitGuard { gate: self, host })
    }

    fn lock_waiting(&self) -> MutexGuard<'_, BTreeMap<Host, WaitingHost>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        let mut waiting = self.gate.lock_waiting();
        let Some(entry) = waiting.get_mut(self.host) else { return };
        entry.connection_count -= 1;
        if entry.connection_count == 0 {
            waiting.remove(self.host);
            (self.gate.on_change)();
        }
    }
}

//! The gateway's Prometheus metrics. Gauges are read from the store at scrape time.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};
use threadbound_core::chat::conversation::{Health, SendError};
use threadbound_core::effects::{MetricEvent, Write};
use threadbound_core::error::Code;
use threadbound_core::id::{AccountId, BackendId};
use threadbound_store::admin::maintenance::StoreStats;

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;

pub(crate) struct Metrics {
    spawns: Counters,
    runs: Counters,
    tokens: Counters,
    cost: Family<Labels, Counter<f64, AtomicU64>>,
    queue_wait: Histogram,
    turn_time: Histogram,
    delivery_lag: Histogram,
    actor_restarts: Counters,
    send_retries: Counters,
    rate_limits: Counters,
    rejected_sends: Counters,
    mailbox_rejections: Counter,
    stale_binding_hits: Counter,
    replays: Counter,
}

impl Metrics {
    /// Series that alerts use are initialized to zero, so that their first increment is visible.
    pub(crate) fn new<'a>(accounts: impl Iterator<Item = &'a AccountId>) -> Self {
        let create_histogram =
            |first_bucket_seconds| Histogram::new(exponential_buckets(first_bucket_seconds, 3.0, 11));
        let metrics = Self {
            spawns: Family::default(),
            runs: Family::default(),
            tokens: Family::default(),
            cost: Family::default(),
            queue_wait: create_histogram(0.01),
            turn_time: create_histogram(0.1),
            delivery_lag: create_histogram(0.01),
            actor_restarts: Family::default(),
            send_retries: Family::default(),
            rate_limits: Family::default(),
            rejected_sends: Family::default(),
            mailbox_rejections: Counter::default(),
            stale_binding_hits: Counter::default(),
            replays: Counter::default(),
        };
        for account in accounts {
            for counters in [&metrics.send_retries, &metrics.rate_limits, &metrics.rejected_sends] {
                drop(counters.get_or_create(&vec![("account", account.to_string())]));
            }
        }
        for reason in ["store", "conflict", "panic"] {
            drop(metrics.actor_restarts.get_or_create(&vec![("reason", reason.into())]));
        }
        metrics
    }

    pub(crate) fn record(&self, backend: &BackendId, event: MetricEvent) {
        match event {
            MetricEvent::Spawn(result) => {
                let code = result.err().map_or("ok", Code::as_str);
                self.spawns.get_or_create(&vec![("backend", backend.to_string()), ("code", code.into())]).inc();
            }
            MetricEvent::Run(state) => {
                let outcome = format!("{state:?}").to_lowercase();
                self.runs.get_or_create(&vec![("backend", backend.to_string()), ("outcome", outcome)]).inc();
            }
            MetricEvent::QueueWait(wait) => self.queue_wait.observe(wait.as_secs_f64()),
            MetricEvent::TurnTime(time) => self.turn_time.observe(time.as_secs_f64()),
        }
    }

    /// Counts the charges among `writes`, which must be committed.
    pub(crate) fn record_charges(&self, writes: &[Write]) {
        for write in writes {
            let Write::Charge(entry) = write else { continue };
            let mut labels =
                vec![("agent", to_label(&entry.spender.agent)), ("project", to_label(&entry.spender.project))];
            if entry.token_count > 0 {
                self.tokens.get_or_create(&labels).inc_by(entry.token_count.unsigned_abs());
            }
            if entry.cost_micros > 0 {
                labels.push(("currency", to_label(&entry.currency)));
                self.cost.get_or_create(&labels).inc_by(entry.get_cost_amount());
            }
        }
    }

    pub(crate) fn record_mailbox_rejection(&self) {
        self.mailbox_rejections.inc();
    }

    pub(crate) fn record_stale_binding_hit(&self) {
        self.stale_binding_hits.inc();
    }

    pub(crate) fn record_replay(&self) {
        self.replays.inc();
    }

    pub(crate) fn record_delivery_lag(&self, lag: Duration) {
        self.delivery_lag.observe(lag.as_secs_f64());
    }

    pub(crate) fn record_send_failure(&self, account: &AccountId, error: &SendError) {
        let counters = match error {
            SendError::RetryAfter(_) => &self.rate_limits,
            SendError::NotSent(_) | SendError::MaybeSent(_) => &self.send_retries,
            SendError::Rejected(_) | SendError::ConversationGone => &self.rejected_sends,
            SendError::MessageGone => return,
        };
        counters.get_or_create(&vec![("account", account.to_string())]).inc();
    }

    pub(crate) fn record_actor_restart(&self, code: Code) {
        let reason = match code {
            Code::StoreUnavailable => "store",
            Code::SessionBusy => "conflict",
            _ => "panic",
        };
        self.actor_restarts.get_or_create(&vec![("reason", reason.into())]).inc();
    }

    /// `store_stats` is `None` if the store is unavailable.
    pub(crate) fn encode(&self, store_stats: Option<StoreStats>, healths: &BTreeMap<AccountId, Health>) -> String {
        let mut registry = Registry::with_prefix("threadbound");
        for (name, help, counters) in [
            ("spawns", "Sessions spawned, by backend and by error code or ok", &self.spawns),
            ("runs", "Runs ended, by backend and outcome", &self.runs),
            ("tokens", "Tokens that agents reported, by agent and project", &self.tokens),
            ("actor_restarts", "Session actors restarted from the store, by reason", &self.actor_restarts),
            ("send_retries", "Platform requests that failed and were retried", &self.send_retries),
            ("rate_limits", "Platform requests delayed by a rate limit", &self.rate_limits),
            ("rejected_sends", "Platform requests that were permanently rejected", &self.rejected_sends),
        ] {
            registry.register(name, help, counters.clone());
        }
        registry.register("cost", "Cost that agents reported, by agent, project and currency", self.cost.clone());
        for (name, help, counter) in [
            ("rejected_mail", "Requests refused because a session's mailbox was full", &self.mailbox_rejections),
            (
                "stale_bindings_met",
                "Messages received in a thread whose bound session is closed or missing",
                &self.stale_binding_hits,
            ),
            ("idempotent_replays", "Repeated requests that were not executed again", &self.replays),
        ] {
            registry.register(name, help, counter.clone());
        }
        for (name, help, histogram) in [
            ("queue_wait", "Time from a prompt's acceptance to the start of its run", &self.queue_wait),
            ("turn", "Time from the start of a run to its end", &self.turn_time),
            ("delivery_lag", "Time from a message's commit to its creation on the platform", &self.delivery_lag),
        ] {
            registry.register_with_unit(name, help, Unit::Seconds, histogram.clone());
        }
        register_gauges(&mut registry, store_stats, healths);
        let mut text = String::new();
        encode(&mut text, &registry).expect("writing to a String cannot fail");
        text
    }
}

/// Replaces the characters that would end a label's value, since the encoder does not escape them.
fn to_label(value: &str) -> String {
    value.replace(['"', '\\', '\n'], "_")
}

fn register_gauges(registry: &mut Registry, store_stats: Option<StoreStats>, healths: &BTreeMap<AccountId, Health>) {
    let mut register_gauge = |name: &str, help: &str, values: Vec<(Labels, usize)>| {
        let family = Family::<Labels, Gauge>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).set(value.try_into().unwrap_or(i64::MAX));
        }
        registry.register(name, help, family);
    };
    let unlabeled = |value| vec![(Labels::new(), value)];
    let is_up = |(id, health): (&AccountId, &Health)| {
        (vec![("account", id.to_string())], matches!(health, Health::Connected | Health::Standby(_)).into())
    };
    register_gauge("account_up", "Whether an account is connected", healths.iter().map(is_up).collect());
    register_gauge("store_up", "Whether the store is available", unlabeled(store_stats.is_some().into()));
    let Some(StoreStats { sessions, live_agents, stale_bindings, pending_messages, parked_messages }) = store_stats
    else {
        return;
    };
    register_gauge(
        "sessions",
        "Open sessions, by state",
        sessions.into_iter().map(|(state, count)| (vec![("state", state)], count)).collect(),
    );
    register_gauge("live_agents", "Sessions that have a process", unlabeled(live_agents));
    register_gauge("stale_bindings", "Bindings whose session is closed or missing", unlabeled(stale_bindings));
    register_gauge("pending_messages", "Messages waiting for delivery", unlabeled(pending_messages));
    register_gauge("parked_messages", "Messages that a platform permanently rejected", unlabeled(parked_messages));
}

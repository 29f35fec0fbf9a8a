//! Session expiry: at the earliest of the session's, its binding's and the runtime's limit, and never during a run.

use std::time::Duration;

use super::context::Context;
use super::lifecycle::CloseNotice;
use super::state::Session;
use crate::agent::profile::Expiry;
use crate::agent::strictness::TimeoutKind;
use crate::chat::binding::{Binding, TimeoutOverride};
use crate::error::{Code, UserError};
use crate::event::Event;
use crate::request::Principal;
use crate::time::{Timestamp, format_duration};

impl Session {
    pub(super) fn set_timeout(
        &mut self,
        requester: &Principal,
        kind: TimeoutKind,
        duration: Option<Duration>,
        cx: &mut Context,
    ) -> Result<String, UserError> {
        if matches!(kind, TimeoutKind::Idle | TimeoutKind::MaxAge) && self.binding.is_none() {
            let cause = "This limit applies to a thread, and the session has none.";
            return Err(UserError::new(Code::InvalidCommand, cause, "Use `/session ttl` instead."));
        }
        self.apply_duration_limit(requester, kind, duration)?;
        let (options, binding) = (&mut self.profile.options, self.binding.clone());
        let timeout_name = match kind {
            TimeoutKind::Turn => {
                options.timeout = duration;
                "turn timeout"
            }
            TimeoutKind::Ttl => {
                options.ttl = duration;
                "session's idle limit"
            }
            TimeoutKind::Idle => {
                self.set_binding(
                    binding.map(|binding| Binding { idle: TimeoutOverride::Override(duration), ..binding }),
                    cx,
                );
                "thread's idle limit"
            }
            TimeoutKind::MaxAge => {
                self.set_binding(
                    binding.map(|binding| Binding { max_age: TimeoutOverride::Override(duration), ..binding }),
                    cx,
                );
                "thread's maximum age"
            }
        };
        self.data.active_at = cx.now;
        let expiry_note = self
            .compute_expiry(cx)
            .filter(|_| kind != TimeoutKind::Turn)
            .map(|expiry| format!(" It closes {}.", expiry.reason));
        Ok(format!(
            "The {timeout_name} is now {}.{}",
            duration.map_or_else(|| "off".into(), format_duration),
            expiry_note.unwrap_or_default()
        ))
    }

    /// When the session must next be loaded, to close it or to unbind its thread.
    pub fn get_expiry_time(&self) -> Option<Timestamp> {
        self.profile.expiry.iter().map(|expiry| expiry.at).chain(self.get_unbind_time()).min()
    }

    fn get_unbind_time(&self) -> Option<Timestamp> {
        let binding = self.binding.as_ref().filter(|_| !self.is_closed())?;
        let get_deadline = |(timeout, start): (TimeoutOverride, Timestamp)| match timeout {
            TimeoutOverride::Unbind { limit, since } => Some(start.max(since) + limit),
            _ => None,
        };
        [(binding.idle, self.data.active_at), (binding.max_age, binding.bound_at)]
            .into_iter()
            .filter_map(get_deadline)
            .min()
    }

    fn check_binding_expiry(&mut self, cx: &mut Context) {
        if self.get_unbind_time().is_some_and(|deadline| self.is_quiescent(cx) && cx.check_deadline(deadline)) {
            let key = &self.key;
            let text = format!(
                "This thread's imported binding to session `{key}` has expired. `/focus {key}` binds it again."
            );
            self.post_info(text, cx);
            self.record_event(None, Event::Unbound, cx);
            self.clear_previous_turn(cx);
            self.unbind(cx);
        }
    }

    pub(super) fn check_expiry(&mut self, cx: &mut Context) {
        self.check_binding_expiry(cx);
        let expiry = self.compute_expiry(cx).filter(|_| !self.is_closed());
        if expiry != self.profile.expiry {
            self.profile.expiry = expiry;
            cx.effects.dirty = true;
        }
        if let Some(expiry) =
            self.profile.expiry.clone().filter(|expiry| self.is_quiescent(cx) && cx.check_deadline(expiry.at))
        {
            self.close(CloseNotice::Text(format!("Session `{}` is closed, {}.", self.key, expiry.reason)), cx);
        }
    }

    fn compute_expiry(&self, cx: &Context) -> Option<Expiry> {
        let build_expiry = |start: Timestamp, condition: &str, duration: Option<Duration>, source: &str| {
            duration.map(|duration| Expiry {
                at: start.max(self.data.imported_at.unwrap_or(start)) + duration,
                reason: format!("after {} {condition} (`{source}`)", format_duration(duration)),
            })
        };
        // A session that waits for a review is not idle.
        let idle = |duration: Option<Duration>, source: &str| {
            build_expiry(self.data.active_at, "without activity", duration.filter(|_| !self.is_watching()), source)
        };
        let binding_expiries = self.binding.iter().flat_map(|binding| {
            let max_age = |duration, source: &str| build_expiry(binding.bound_at, "in this thread", duration, source);
            let account = cx.accounts.get(&binding.account);
            let idle = match binding.idle {
                TimeoutOverride::Override(duration) => idle(duration, "/session idle"),
                TimeoutOverride::Unbind { .. } => None,
                TimeoutOverride::Inherit => account
                    .and_then(|account| idle(Some(account.idle?), &account.format_key("threadBindings.idleHours"))),
            };
            let max_age = match binding.max_age {
                TimeoutOverride::Override(duration) => max_age(duration, "/session max-age"),
                TimeoutOverride::Unbind { .. } => None,
                TimeoutOverride::Inherit => account.and_then(|account| {
                    max_age(Some(account.max_age?), &account.format_key("threadBindings.maxAgeHours"))
                }),
            };
            [idle, max_age]
        });
        let session_expiries = [
            idle(self.profile.options.ttl, "/session ttl"),
            idle(cx.config.runtime.ttl_minutes.0, "acp.runtime.ttlMinutes"),
        ];
        session_expiries.into_iter().chain(binding_expiries).flatten().min_by_key(|expiry| expiry.at)
    }
}

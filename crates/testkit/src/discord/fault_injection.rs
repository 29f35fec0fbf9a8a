//! Fault injection for the Discord simulator.

use serde_json::{Value, json};

use super::handle::Discord;
use super::model::fault_rule::{FaultRule, FaultRuleId};
use super::model::fixture_ids::find_username;
use super::model::id::Id;
use super::simulation::state::Settings;

impl Discord {
    pub fn update_settings(&self, update: impl FnOnce(&mut Settings)) {
        self.shared.update(|state| update(&mut state.settings));
    }

    pub fn inject(&self, rule: FaultRule) -> FaultRuleId {
        self.shared.update(|state| {
            state.fault_rules.push(rule);
            FaultRuleId(state.fault_rules.len() - 1)
        })
    }

    #[track_caller]
    pub fn wait_until_triggered(&self, rule: FaultRuleId) {
        self.wait_until(|state| state.trigger_count(rule) > 0);
    }

    /// Releases the calls that `rule` holds, and disables it.
    pub fn release(&self, rule: FaultRuleId) {
        self.shared.update(|state| state.fault_rules[rule.0].released = true);
    }

    /// Expires the nonce of every message sent so far.
    pub fn expire_nonces(&self) {
        self.shared.update(|state| state.nonces.clear());
    }

    /// Expires every file URL issued so far.
    pub fn expire_links(&self) {
        self.shared.update(|state| state.url_signature += 1);
    }

    /// Adds a permission overwrite for a role or a member to a text channel. It is listed but not enforced.
    pub fn add_permission_overwrite(&self, channel: Id, target: Id, allow: u64, deny: u64) {
        let kind = u8::from(find_username(target).is_some());
        let overwrite = json!({ "id": target, "type": kind, "allow": allow.to_string(), "deny": deny.to_string() });
        self.shared.update(|state| state.channels.get_mut(&channel).expect("it exists").overwrites.push(overwrite));
    }

    /// Sends a `MESSAGE_UPDATE` that is not an edit, as when a link preview is added.
    pub fn touch_message(&self, message: Id) {
        self.shared
            .update(|state| state.dispatch_message_event("MESSAGE_UPDATE", message, state.message_event(message)));
    }

    /// Invalidates every session, so that their events can only be recovered from history.
    pub fn invalidate_sessions(&self) {
        self.shared.update(|state| state.sockets.invalidate_sessions());
    }

    pub fn close_sockets(&self, code: u16) {
        self.shared.update(|state| {
            state.sockets.open_socket_ids().into_iter().for_each(|socket| state.sockets.close(socket, code))
        });
    }

    pub fn request_reconnect(&self) {
        self.send_op(7);
    }

    pub fn request_heartbeat(&self) {
        self.send_op(1);
    }

    fn send_op(&self, op: u8) {
        self.inspect(|state| {
            state
                .sockets
                .open_socket_ids()
                .into_iter()
                .for_each(|socket| state.sockets.send_op(socket, op, Value::Null))
        });
    }

    /// Sends a message's `MESSAGE_CREATE` again, under a new sequence number.
    pub fn redeliver_event(&self, message: Id) {
        self.shared
            .update(|state| state.dispatch_message_event("MESSAGE_CREATE", message, state.message_event(message)));
    }
}

//! A session whose home node is offline. A proxy node accepts its requests, and all work that needs its agent or its
//! files waits.

use super::context::Context;
use super::state::{Session, Turn};
use super::turn::turn_interrupted_error;
use crate::agent::{AgentEvent, Output};
use crate::event::{Event, Outcome};
use crate::id::NodeId;
use crate::request::stop::{LiveAgent, LiveTurn};
use crate::text;

impl Session {
    /// Returns `None` unless the session has an agent on this node.
    pub fn describe_live_agent(&self) -> Option<LiveAgent> {
        let active_run = self.data.turn.as_ref().map(|turn| turn.run.clone());
        let describe_turn = |turn: &Turn| {
            let (conversation, requester) = (turn.destination()?.conversation, turn.requester.id());
            let co_owners = self.profile.co_owners.keys().cloned();
            let owners = [requester, self.spec.owner.clone()].into_iter().chain(co_owners).collect();
            Some(LiveTurn { conversation, started_at: turn.started_at, owners })
        };
        let turn = self.data.turn.as_ref().and_then(describe_turn);
        (self.has_process() && !self.is_home_offline()).then(|| LiveAgent {
            label: self.spec.label.clone(),
            active_run,
            turn,
        })
    }

    pub fn is_home_offline(&self) -> bool {
        self.data.offline_home.is_some()
    }

    /// Until the keeper is guaranteed to have stopped the agent, the node may return and continue the turn.
    pub(super) fn handle_home_offline(&mut self, home: NodeId, agent_ended: bool, cx: &mut Context) {
        if agent_ended && self.data.turn.as_ref().is_some_and(Turn::has_reached_agent) {
            let error = turn_interrupted_error(&format!(
                "node `{home}` has been offline for longer than `acp.runtime.detachGraceSeconds`"
            ));
            self.end_turn(Outcome::Failed { error }, cx);
            self.stop_agent(None, cx);
        }
        self.data.offline_home = Some(home);
    }

    /// `events` are what the agent on `node` reported after the session had lost contact with it and before it moved.
    pub fn post_recovered_output(&mut self, node: &NodeId, events: &[AgentEvent], cx: &mut Context) {
        let chunks = events.iter().map(|event| match event {
            AgentEvent::Output(Output::Text(chunk)) => chunk.as_str(),
            AgentEvent::Output(Output::MessageBoundary | Output::Tool { first: true, .. }) => "\n\n",
            _ => "",
        });
        let output = cx.redact(chunks.collect::<String>().trim());
        if output.is_empty() || self.data.is_deleted {
            return;
        }
        let heading = format!("Node `{node}` is back. Its agent wrote this for the interrupted turn:");
        let notice = format!("{heading}\n\n{}", text::printable(&output));
        self.record_event(None, Event::from_notice(&notice), cx);
        if let Some(destination) = self.thread_destination() {
            self.post_text(&destination, "recovered", &format!("ℹ️ {notice}"), cx);
        }
    }

    /// Returns the reply for a request that must wait for the home node, or `None` if that is online.
    pub(super) fn format_offline_notice(&self) -> Option<String> {
        let home = self.data.offline_home.as_ref()?;
        Some(format!("⏳ Node `{home}`, which runs this session, is offline. The message is queued until it returns."))
    }
}

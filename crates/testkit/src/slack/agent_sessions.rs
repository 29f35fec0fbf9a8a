//! A thread's status, title and Stop button.

use serde_json::{Value, json};

use super::call::str_or_empty;
use super::fixture_ids::TEAM;
use super::state::{ApiResult, SimState};
use super::user_actions::split_conversation;

impl SimState {
    pub(super) fn call_agent_method(&mut self, method: &str, arguments: &Value) -> ApiResult {
        let (channel, root) = (str_or_empty(&arguments["channel_id"]), str_or_empty(&arguments["thread_ts"]));
        let (status, title) = (str_or_empty(&arguments["status"]), str_or_empty(&arguments["title"]));
        self.resolve_channel(&json!({ "channel": channel }))?;
        if root.is_empty() || title.chars().count() > 200 {
            return Err("invalid_arguments");
        }
        let thread = format!("{channel}:{root}");
        match method {
            "assistant.threads.setStatus" => drop(self.thread_statuses.insert(thread, status.into())),
            _ if !self.has_agent_sessions => return Err("feature_disabled"),
            "agents.sessions.rename" => *self.thread_titles.get_mut(&thread).ok_or("session_not_found")? = title.into(),
            _ if !["active", "processing", "suspended", "closed"].contains(&status) => return Err("invalid_arguments"),
            _ => {
                self.thread_titles.entry(thread.clone()).or_insert_with(|| title.into());
                self.thread_statuses.insert(thread, status.into());
            }
        }
        Ok(json!({}))
    }

    #[track_caller]
    pub fn press_native_stop(&mut self, user: &str, thread: &str) {
        assert_eq!(self.thread_statuses[thread], "processing", "only then does Slack show the button");
        self.send_session_event(user, thread, json!({ "type": "agent_session_stopped", "streaming_message_ts": [] }));
    }

    pub fn change_thread_title(&mut self, user: &str, thread: &str, title: &str) {
        self.thread_titles.insert(thread.into(), title.into());
        let event = json!({ "type": "agent_session_title_changed", "team_id": TEAM, "title": title });
        self.send_session_event(user, thread, event);
    }

    fn send_session_event(&mut self, user: &str, thread: &str, mut event: Value) {
        let (channel, root) = split_conversation(thread);
        (event["channel"], event["thread_ts"], event["user"]) = (channel.into(), root.into(), user.into());
        event["event_ts"] = self.next_ts().into();
        if Self::is_subscribed_to(str_or_empty(&event["type"])) {
            self.sockets.send_event(event);
        }
    }
}

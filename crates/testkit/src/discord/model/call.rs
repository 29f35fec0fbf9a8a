//! A logged REST call.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::Value;

use super::id::Id;
use super::message::File;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    GatewayBot,
    CurrentUser,
    CurrentApplication,
    CurrentGuilds,
    OpenDm,
    GetMember,
    GuildChannels,
    GuildRoles,
    ActiveThreads,
    ArchivedThreads,
    ArchivedPrivateThreads,
    GetChannel,
    EditChannel,
    DeleteChannel,
    AddThreadMember,
    ThreadFromMessage,
    CreateThread,
    Typing,
    History,
    CreateMessage,
    GetMessage,
    EditMessage,
    DeleteMessage,
    React,
    Unreact,
    GetCommands,
    PutCommands,
    Callback,
    FollowUp,
    GetReply,
    EditReply,
    DeleteReply,
    Unknown,
}

impl Route {
    pub(crate) fn parse(method: &str, path: &str) -> Self {
        match (method, path.split('/').collect::<Vec<_>>().as_slice()) {
            ("GET", ["gateway", "bot"]) => Self::GatewayBot,
            ("GET", ["users", "@me"]) => Self::CurrentUser,
            ("GET", ["applications", "@me"] | ["oauth2", "applications", "@me"]) => Self::CurrentApplication,
            ("GET", ["users", "@me", "guilds"]) => Self::CurrentGuilds,
            ("POST", ["users", "@me", "channels"]) => Self::OpenDm,
            ("GET", ["guilds", _, "members", _]) => Self::GetMember,
            ("GET", ["guilds", _, "channels"]) => Self::GuildChannels,
            ("GET", ["guilds", _, "roles"]) => Self::GuildRoles,
            ("GET", ["guilds", _, "threads", "active"]) => Self::ActiveThreads,
            ("GET", ["channels", _, "threads", "archived", "public"]) => Self::ArchivedThreads,
            ("GET", ["channels", _, "users", "@me", "threads", "archived", "private"]) => Self::ArchivedPrivateThreads,
            ("GET", ["channels", _]) => Self::GetChannel,
            ("PATCH", ["channels", _]) => Self::EditChannel,
            ("DELETE", ["channels", _]) => Self::DeleteChannel,
            ("PUT", ["channels", _, "thread-members", _]) => Self::AddThreadMember,
            ("POST", ["channels", _, "messages", _, "threads"]) => Self::ThreadFromMessage,
            ("POST", ["channels", _, "threads"]) => Self::CreateThread,
            ("POST", ["channels", _, "typing"]) => Self::Typing,
            ("GET", ["channels", _, "messages"]) => Self::History,
            ("POST", ["channels", _, "messages"]) => Self::CreateMessage,
            ("GET", ["channels", _, "messages", _]) => Self::GetMessage,
            ("PATCH", ["channels", _, "messages", _]) => Self::EditMessage,
            ("DELETE", ["channels", _, "messages", _]) => Self::DeleteMessage,
            ("PUT", ["channels", _, "messages", _, "reactions", _, "@me"]) => Self::React,
            ("DELETE", ["channels", _, "messages", _, "reactions", _, "@me"]) => Self::Unreact,
            ("GET", ["applications", _, "commands"]) => Self::GetCommands,
            ("PUT", ["applications", _, "commands"]) => Self::PutCommands,
            ("POST", ["interactions", _, _, "callback"]) => Self::Callback,
            ("POST", ["webhooks", _, _]) => Self::FollowUp,
            ("GET", ["webhooks", _, _, "messages", _]) => Self::GetReply,
            ("PATCH", ["webhooks", _, _, "messages", _]) => Self::EditReply,
            ("DELETE", ["webhooks", _, _, "messages", _]) => Self::DeleteReply,
            _ => Self::Unknown,
        }
    }

    /// These are authorised by the token in their path, and are outside the global rate limit.
    pub(crate) fn is_interaction_response(self) -> bool {
        matches!(self, Self::Callback | Self::FollowUp | Self::GetReply | Self::EditReply | Self::DeleteReply)
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    pub received_at: Instant,
    pub route: Route,
    /// What follows `/api/v10/`.
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub body: Value,
    pub files: Vec<File>,
    /// The response status, even if an injected fault then dropped the response. `None` until the call is processed.
    pub status: Option<u16>,
    /// The body of an error response.
    pub error: Option<Value>,
}

impl Call {
    pub fn channel(&self) -> Option<Id> {
        (self.segment(0) == "channels").then(|| self.id_at(1))
    }

    pub(crate) fn segment(&self, index: usize) -> &str {
        self.path.split('/').nth(index).unwrap_or_default()
    }

    /// Returns the id in path segment `index`, or the unused id 0 if that segment is not an id.
    pub(crate) fn id_at(&self, index: usize) -> Id {
        Id::parse(self.segment(index)).unwrap_or(Id(0))
    }
}

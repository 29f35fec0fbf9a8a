//! A message, and how create and edit requests modify it.

use serde_json::{Value, json};

use super::components::{self, Button, Style};
use super::error::{ApiResult, EMPTY_MESSAGE, TOO_LARGE, array_field, require, string_field};
use super::fixture_ids::{BOT, find_username, user_json};
use super::id::Id;

pub(crate) const SUPPRESS_EMBEDS: u64 = 1 << 2;
pub(crate) const EPHEMERAL: u64 = 1 << 6;
pub(crate) const LOADING: u64 = 1 << 7;
pub(crate) const VOICE: u64 = 1 << 13;
const COMPONENTS_V2: u64 = 1 << 15;
const MAX_FILE_BYTES: usize = 10 << 20;

#[derive(Clone, Debug)]
pub struct Message {
    pub id: Id,
    pub channel: Id,
    pub author: Id,
    pub content: String,
    /// The content after the create and after each edit.
    pub revisions: Vec<String>,
    pub mentions: Mentions,
    pub flags: u64,
    pub buttons: Vec<Button>,
    pub files: Vec<File>,
    pub embeds: Vec<Value>,
    pub reply_to: Option<Id>,
    /// The bot's reactions.
    pub reactions: Vec<String>,
    /// The only user who sees an ephemeral message.
    pub ephemeral_recipient: Option<Id>,
    pub deleted: bool,
    pub(crate) origin: Origin,
    rows: Vec<Value>,
    edited_at: Option<Id>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Posted,
    Webhook,
    /// Its text and files are copied from another message.
    Forward,
    /// The system message that starts a thread created from a message in this channel.
    ThreadStarter(Id),
    /// The system message for a thread rename.
    Rename,
    Interaction(Id),
}

impl Origin {
    pub(crate) fn is_system_message(self) -> bool {
        matches!(self, Self::ThreadStarter(_) | Self::Rename)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub name: String,
    pub content_type: String,
    pub bytes: Vec<u8>,
}

/// The mentions of a message, after applying `allowed_mentions`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mentions {
    pub everyone: bool,
    pub users: Vec<Id>,
    pub roles: Vec<Id>,
}

impl Message {
    pub(crate) fn empty(id: Id, channel: Id, author: Id, origin: Origin) -> Self {
        Self {
            id,
            channel,
            author,
            content: String::new(),
            revisions: Vec::new(),
            mentions: Mentions::default(),
            flags: 0,
            buttons: Vec::new(),
            files: Vec::new(),
            embeds: Vec::new(),
            reply_to: None,
            reactions: Vec::new(),
            ephemeral_recipient: None,
            deleted: false,
            origin,
            rows: Vec::new(),
            edited_at: None,
        }
    }

    /// The first button with this label that can be pressed.
    pub fn button(&self, label: &str) -> Option<&Button> {
        self.buttons.iter().find(|button| !button.disabled && button.label == label)
    }

    /// The first button of this colour that can be pressed.
    pub fn button_with_style(&self, style: Style) -> Option<&Button> {
        self.buttons.iter().find(|button| !button.disabled && button.style == style)
    }

    /// Returns `true` if a link in this message would get a preview.
    pub fn has_link_preview(&self) -> bool {
        let has_bare_url =
            |scheme| self.content.match_indices(scheme).any(|(index, _)| !self.content[..index].ends_with('<'));
        self.flags & SUPPRESS_EMBEDS == 0 && (has_bare_url("http://") || has_bare_url("https://"))
    }

    /// Returns this message with the fields in `body` replaced. `settable_flags` has the flags that the caller may
    /// change.
    pub(crate) fn with_revision(&self, body: &Value, files: &[File], settable_flags: u64) -> ApiResult<Self> {
        let mut next = self.clone();
        if let Some(content) = body.get("content") {
            let max_length = if self.author == BOT { 2000 } else { 4000 };
            next.content =
                if content.is_null() { "" } else { string_field(body, "content", 0..=max_length)?.trim() }.to_owned();
            next.mentions = self.parse_mentions(&next.content, &body["allowed_mentions"])?;
        }
        if body.get("components").is_some() {
            (next.rows, next.buttons) = components::parse_components(body)?;
        }
        if body.get("embeds").is_some() {
            next.embeds = array_field(body, "embeds", 10)?.to_vec();
        }
        if let Some(flags) = body["flags"].as_u64() {
            require(flags & COMPONENTS_V2 == 0, "flags", "Components V2 are not simulated.")?;
            next.flags = self.flags & !settable_flags | flags & settable_flags;
        }
        if body.get("attachments").is_some() {
            let retained = array_field(body, "attachments", 10)?;
            let mut ids = (0..).map(|index| Some(self.file_id(index)));
            next.files
                .retain(|_| ids.next().is_some_and(|id| retained.iter().any(|file| Id::from_json(&file["id"]) == id)));
        }
        next.files.extend_from_slice(files);
        require(next.files.len() <= 10, "files", "Must be 10 or fewer in length.")?;
        // Paying users may upload larger files.
        if self.author == BOT && files.iter().any(|file| file.bytes.len() > MAX_FILE_BYTES) {
            return Err(TOO_LARGE);
        }
        if next.content.is_empty() && next.rows.is_empty() && next.embeds.is_empty() && next.files.is_empty() {
            return Err(EMPTY_MESSAGE);
        }
        next.flags &= !LOADING;
        next.edited_at = (!self.revisions.is_empty()).then(|| self.id.next());
        next.revisions.push(next.content.clone());
        Ok(next)
    }

    fn parse_mentions(&self, content: &str, allowed: &Value) -> ApiResult<Mentions> {
        let parse = array_field(allowed, "parse", 3)?;
        let by_default = |kind| kind == "users" || !matches!(self.origin, Origin::Interaction(_));
        let parses = |kind| if allowed.is_null() { by_default(kind) } else { parse.iter().any(|item| item == kind) };
        let mentioned = |kind, prefixes: &[&str]| {
            let listed: Vec<_> = array_field(allowed, kind, 100)?.iter().filter_map(Id::from_json).collect();
            require(
                listed.is_empty() || !parses(kind),
                "allowed_mentions",
                "A list and its parse type are exclusive.",
            )?;
            let tails = prefixes.iter().flat_map(|prefix| content.split(prefix).skip(1));
            let mut ids: Vec<_> = tails.filter_map(|tail| Id::parse(tail.split_once('>')?.0)).collect();
            ids.retain(|id| parses(kind) || listed.contains(id));
            ids.sort();
            ids.dedup();
            Ok(ids)
        };
        Ok(Mentions {
            everyone: parses("everyone") && (content.contains("@everyone") || content.contains("@here")),
            users: mentioned("users", &["<@", "<@!"])?.into_iter().filter(|id| find_username(*id).is_some()).collect(),
            roles: mentioned("roles", &["<@&"])?,
        })
    }

    fn file_id(&self, index: usize) -> Id {
        Id(self.id.0 + (1 << 12) + index as u64)
    }

    /// As REST returns it: without a nonce, a guild id or a member.
    pub(crate) fn to_json(&self, cdn: &str, signature: u32) -> Value {
        let attachment = |(index, file): (usize, &File)| {
            let url = format!("{cdn}/attachments/{}/{index}?hm={signature}", self.id);
            json!({ "id": self.file_id(index), "filename": file.name, "content_type": file.content_type,
                    "size": file.bytes.len(), "url": url, "proxy_url": url })
        };
        let mut message = json!({
            "id": self.id, "channel_id": self.channel, "author": user_json(self.author), "type": 0,
            "content": self.content, "components": self.rows, "embeds": self.embeds, "flags": self.flags,
            "attachments": self.files.iter().enumerate().map(attachment).collect::<Value>(),
            "timestamp": self.id.timestamp(), "edited_timestamp": self.edited_at.map(Id::timestamp),
            "mention_everyone": self.mentions.everyone, "mention_roles": self.mentions.roles,
            "mentions": self.mentions.users.iter().copied().map(user_json).collect::<Value>(),
            "tts": false, "pinned": false,
        });
        match (self.origin, self.reply_to) {
            (Origin::Posted, None) => {}
            (Origin::Posted, Some(original)) => {
                message["type"] = 19.into();
                message["message_reference"] = json!({ "type": 0, "channel_id": self.channel, "message_id": original });
            }
            (Origin::Webhook, _) => message["webhook_id"] = json!(self.author),
            (Origin::Forward, _) => {
                let files = std::mem::replace(&mut message["attachments"], json!([]));
                message["message_snapshots"] = json!([{ "message": { "type": 0, "content": self.content, "attachments": files, "embeds": [],
                        "mentions": [], "mention_roles": [], "timestamp": self.id.timestamp(), "edited_timestamp": null } }]);
                (message["content"], message["message_reference"]) =
                    ("".into(), json!({ "type": 1, "channel_id": self.channel }));
            }
            (Origin::Rename, _) => message["type"] = 4.into(),
            (Origin::ThreadStarter(parent), _) => {
                message["type"] = 21.into();
                message["message_reference"] = json!({ "type": 0, "channel_id": parent, "message_id": self.channel });
            }
            (Origin::Interaction(_), _) => {
                message["type"] = 20.into();
                message["webhook_id"] = json!(super::fixture_ids::APPLICATION);
            }
        }
        message
    }
}

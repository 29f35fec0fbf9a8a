//! Looks up and caches the names of users, channels and user groups.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};

use super::client::Api;
use crate::common::content::iterate_array;
use crate::common::sync::lock;

/// A name is only for display, so no message waits long for one.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_ENTRIES: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EntityKind {
    User,
    Channel,
    UserGroup,
}

#[derive(Clone)]
pub(super) struct Entity {
    pub name: String,
    /// The user belongs to an app.
    pub is_bot: bool,
}

/// By id. Ids of different kinds have different prefixes.
#[derive(Default)]
pub(super) struct NameCache(Mutex<BTreeMap<String, Entity>>);

impl NameCache {
    /// The name falls back to `id` if it cannot be fetched.
    pub(super) async fn look_up(&self, api: &Api, kind: EntityKind, id: &str) -> Entity {
        let cached = lock(&self.0).get(id).cloned();
        if let Some(entity) = cached {
            return entity;
        }
        let (method, arguments) = match kind {
            EntityKind::User => ("users.info", json!({ "user": id })),
            EntityKind::Channel => ("conversations.info", json!({ "channel": id })),
            EntityKind::UserGroup => ("usergroups.list", json!({})),
        };
        let Ok(response) = api.look_up::<Value>(method, arguments, LOOKUP_TIMEOUT).await else {
            return Entity { name: id.to_owned(), is_bot: false };
        };
        let entity = parse_entity(&response, kind, id);
        let mut entities = lock(&self.0);
        if entities.len() >= MAX_ENTRIES {
            entities.clear();
        }
        entities.insert(id.to_owned(), entity.clone());
        entity
    }
}

fn parse_entity(response: &Value, kind: EntityKind, id: &str) -> Entity {
    let object = match kind {
        EntityKind::User => &response["user"],
        EntityKind::Channel => &response["channel"],
        EntityKind::UserGroup => {
            iterate_array(&response["usergroups"]).find(|group| group["id"] == id).unwrap_or(&Value::Null)
        }
    };
    let pointers = ["/profile/display_name", "/real_name", "/handle", "/name"];
    let name = pointers.iter().filter_map(|pointer| object.pointer(pointer)?.as_str()).find(|name| !name.is_empty());
    Entity { name: name.unwrap_or(id).to_owned(), is_bot: object["is_bot"] == true }
}

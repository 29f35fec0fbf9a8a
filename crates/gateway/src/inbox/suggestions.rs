//! Autocompletes the arguments of slash commands.

use std::sync::Arc;

use derive_new::new;
use threadbound_channels::Suggestion;
use threadbound_core::request::Principal;

use crate::requests::SessionQueries;
use crate::settings::handle::SettingsHandle;

const MAX_SUGGESTIONS: usize = 25;
/// How many of the newest sessions are searched.
const MAX_SEARCHED_SESSIONS: usize = 500;

#[derive(new)]
pub(crate) struct Suggester {
    settings: SettingsHandle,
    queries: Arc<SessionQueries>,
}

impl Suggester {
    /// Returns no suggestions if `requester` is `None`, which means that the user is unauthorized.
    pub(super) async fn list_suggestions(
        &self,
        requester: Option<Principal>,
        field: &str,
        query: &str,
    ) -> Vec<Suggestion> {
        let Some(requester) = requester else { return Vec::new() };
        let mut suggestions = Vec::new();
        if matches!(field, "session" | "target") {
            let sessions =
                self.queries.list_visible_sessions(&requester, MAX_SEARCHED_SESSIONS).await.unwrap_or_default();
            suggestions.extend(sessions.into_iter().map(|session| {
                let name =
                    session.label.map_or_else(|| session.key.to_string(), |label| format!("{label} · {}", session.key));
                Suggestion {
                    label: format!("{name} · {} · {}", session.agent, session.state.as_str()),
                    value: session.key.to_string(),
                }
            }));
        }
        if matches!(field, "agent" | "target") {
            let agents = self.settings.get().check_paths(|settings| settings.catalog.list_allowed_agents()).await;
            suggestions
                .extend(agents.iter().map(|agent| Suggestion { label: agent.to_string(), value: agent.to_string() }));
        }
        if field == "project" {
            let names = self.settings.get().acp.projects.keys().cloned().collect::<Vec<_>>();
            suggestions.extend(names.into_iter().map(|name| Suggestion { label: name.clone(), value: name }));
        }
        let query = query.trim().to_lowercase();
        suggestions
            .into_iter()
            .filter(|suggestion| suggestion.label.to_lowercase().contains(&query))
            .take(MAX_SUGGESTIONS)
            .collect()
    }
}

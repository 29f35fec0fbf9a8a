//! The handler that lists the settings which a session's agent offers.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use derive_new::new;
use serde::Serialize;
use threadbound_core::agent::profile::Setting;
use threadbound_store::Store;
use threadbound_store::tables::sessions;
use utoipa::ToSchema;

use crate::api::error::ApiResult;
use crate::api::extract::SessionPath;
use crate::requests::SessionQueries;

#[derive(new)]
pub(crate) struct OptionRoutes {
    store: Store,
    queries: Arc<SessionQueries>,
}

impl OptionRoutes {
    pub(crate) fn into_router(self) -> Router {
        Router::new().route("/v1/sessions/{session}/options", get(list_options)).with_state(Arc::new(self))
    }
}

impl AsRef<SessionQueries> for OptionRoutes {
    fn as_ref(&self) -> &SessionQueries {
        &self.queries
    }
}

#[derive(Serialize, ToSchema)]
struct SettingList {
    settings: Vec<AgentSetting>,
}

#[derive(Serialize, ToSchema)]
struct AgentSetting {
    /// `model`, `mode`, or the agent's own id for it.
    key: String,
    /// The value that the agent last reported.
    current: String,
    values: Vec<SettingValue>,
}

#[derive(Serialize, ToSchema)]
struct SettingValue {
    value: String,
    label: String,
}

/// List the settings that a session's agent offers
///
/// Empty until the agent has started once. To change one, send `/acp set KEY VALUE` as a message.
#[utoipa::path(get, path = "/v1/sessions/{session}/options",
    responses((status = OK, description = "The settings", body = SettingList)))]
async fn list_options(
    State(routes): State<Arc<OptionRoutes>>,
    SessionPath(session): SessionPath,
) -> ApiResult<SettingList> {
    let options = routes.store.read(move |tx| sessions::get_options(tx, &session)).await?;
    let convert_setting = |Setting { key, current, values, .. }| {
        let values = values.into_iter().map(|option| SettingValue { value: option.value, label: option.label });
        AgentSetting { key, current, values: values.collect() }
    };
    Ok(Json(SettingList { settings: options.settings.into_iter().map(convert_setting).collect() }))
}

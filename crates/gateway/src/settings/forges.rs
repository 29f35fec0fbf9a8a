//! The clients of `acp.forges`. Each is built on first use, and a reload replaces all of them.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use threadbound_channels::net;
use threadbound_core::config::Acp;
use threadbound_core::error::{Code, UserError};
use threadbound_core::forge::Endpoint;
use threadbound_forge::{Forge, build_forge};
use threadbound_runtime::util::blocking;

use crate::common::tasks::lock;

#[derive(Default)]
pub(super) struct Forges(Mutex<BTreeMap<String, Arc<dyn Forge>>>);

impl Forges {
    pub(super) async fn get_or_build(&self, acp: &Acp, name: &str) -> Result<Arc<dyn Forge>, UserError> {
        let existing_forge = lock(&self.0).get(name).cloned();
        if let Some(forge) = existing_forge {
            return Ok(forge);
        }
        let config = acp.forges.get(name).ok_or_else(|| {
            let fix = format!("Add `[acp.forges.{name}]` to the config, and reload it.");
            UserError::new(Code::InvalidConfig, format!("The forge `{name}` is not configured."), fix)
        })?;
        let endpoint = Endpoint::from_config(name, config)?;
        // Building the client reads the system's certificates.
        let http_client = blocking::run(|| net::build_client(net::USER_AGENT)).await?;
        Ok(self.insert(build_forge(endpoint, http_client)))
    }

    /// Returns the client that is in use, which is an earlier one of the same name if there is one.
    pub(super) fn insert(&self, forge: Arc<dyn Forge>) -> Arc<dyn Forge> {
        lock(&self.0).entry(forge.endpoint().name.clone()).or_insert(forge).clone()
    }
}

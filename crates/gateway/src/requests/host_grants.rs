//! Reads the hosts that are allowed for projects, and plans their revocation.

use derive_new::new;
use threadbound_core::command::HostsCommand;
use threadbound_core::error::UserError;
use threadbound_core::network::HostGrant;
use threadbound_core::request::host_grants::plan_hosts_command;
use threadbound_core::request::{Reply, RequestContext};
use threadbound_store::Store;
use threadbound_store::tables::host_grants;

use super::plan::Plan;

#[derive(new)]
pub(crate) struct HostPlanner {
    store: Store,
}

impl HostPlanner {
    pub(crate) async fn list_grants(&self) -> Result<Vec<HostGrant>, UserError> {
        Ok(self.store.read(host_grants::list_all).await?)
    }

    pub(crate) async fn plan_command(
        &self,
        request: &RequestContext,
        command: HostsCommand,
    ) -> Result<Plan, UserError> {
        let (writes, text) = plan_hosts_command(&request.requester, command, self.list_grants().await?)?;
        Ok(Plan::Write(writes, Reply::from_text(text)))
    }
}

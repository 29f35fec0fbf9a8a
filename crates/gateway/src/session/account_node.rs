//! In a fleet, only the node that holds an account may call its platform.

use backon::Retryable;
use serde::de::DeserializeOwned;
use threadbound_core::id::AccountId;

use crate::fleet::{FleetHandle, RpcCall, iterate_rpc_retry_delays};
use crate::outbox::Outbox;

/// Sends the call that `build_call` returns to the node that holds `account`, until a node responds. Returns `None` as
/// soon as that node is this gateway.
pub(super) async fn call_account_node<T: DeserializeOwned>(
    fleet: &FleetHandle,
    outbox: &Outbox,
    account: &AccountId,
    build_call: impl Fn() -> RpcCall,
) -> Option<T> {
    let fleet = fleet.get()?;
    let call = || async {
        if outbox.get_local_channel(account).is_some() {
            return Ok(None);
        }
        let node = fleet.find_remote_role_holder(account.as_str()).ok_or(())?;
        fleet.call(&node, build_call()).await.map(Some).map_err(drop)
    };
    call.retry(iterate_rpc_retry_delays()).await.ok()?
}

//! A record of the traffic between the bot and the simulator, for checks against Discord's published types.

use serde_json::Value;

use crate::discord::model::call::Call;

#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// Each REST call, with the body of its response.
    pub exchanges: Vec<(Call, Value)>,
    /// The Gateway payloads that the bot sent.
    pub commands: Vec<Value>,
    /// The Gateway payloads that were dispatched to it.
    pub events: Vec<Value>,
}

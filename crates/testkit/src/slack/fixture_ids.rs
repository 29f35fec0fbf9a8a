//! The tokens, users and channels of the simulated workspace.

pub const BOT_TOKEN: &str = "xoxb-1-simulated-bot";
pub const APP_TOKEN: &str = "xapp-1-simulated-app";
pub const BOT: &str = "U0BOT";
pub const OWNER: &str = "U0OWNER";
pub const STRANGER: &str = "U0STRANGER";
pub const GENERAL: &str = "C0GENERAL";
/// A user group that contains [`STRANGER`].
pub const GROUP: &str = "S0GROUP";
pub(super) const TEAM: &str = "T0TEAM";
pub(super) const APP: &str = "A0APP";

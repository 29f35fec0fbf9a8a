//! Telegram's Bot API on loopback, written from its documentation and from the source of its server. It is stricter
//! than the server: input that the server would silently repair or ignore is rejected and recorded as a violation.
//!
//! A test performs user actions ([`Telegram::send_post`]), injects faults ([`Telegram::inject_fault`]), and inspects
//! the [`SimState`].

mod bot_api;
mod call;
mod chat;
mod fault_rule;
mod fixture_ids;
mod handle;
mod http;
mod platform;
mod rich;
mod shared_state;
mod state;
mod text;
mod user_actions;

pub use call::Call;
pub use chat::{Chat, Media, Message, Topic, Upload};
pub use fault_rule::{FaultKind, FaultRule};
pub use fixture_ids::{BOT, BOT_NAME, FORUM, GROUP, OWNER, STRANGER, TOKEN};
pub use handle::Telegram;
pub use state::{CallbackQuery, SimState};
pub use user_actions::Post;

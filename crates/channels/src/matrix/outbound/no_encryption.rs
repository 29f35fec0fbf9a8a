//! Keeps plaintext out of an encrypted room when the bot has no usable keys. It then posts only one fixed notice.

use threadbound_core::chat::conversation::Content;
use threadbound_core::error::{Code, UserError};
use threadbound_core::id::DeliveryKey;
use threadbound_core::view::render;

use crate::matrix::crypto::NO_ENCRYPTION;
use crate::matrix::ids::Address;

/// Returns the notice and its key, if `content` reports that failure. All reports in a conversation share one notice.
pub(super) fn replace_with_notice(to: Address<'_>, content: &Content) -> Option<(DeliveryKey, Content)> {
    let fix = "`threadbound doctor` names the cause and the fix. Output for this room is parked until then.";
    let notice = Content::text(render::format_error(&UserError::new(Code::DeliveryFailed, NO_ENCRYPTION, fix)));
    is_report(content).then(|| (format!("{}/no-encryption", to.id()).into(), notice))
}

pub(super) fn is_report(content: &Content) -> bool {
    content.text.contains(NO_ENCRYPTION)
}

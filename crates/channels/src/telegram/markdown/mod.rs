//! Markdown to Telegram's entities, and back. With entities nothing needs escaping, so no text can be malformed.

mod blocks;
mod from_entities;
pub(super) mod rich;
mod styled;
mod styled_chars;

pub(super) use blocks::build_rich_message;
pub(super) use from_entities::entities_to_markdown;
pub(super) use styled::StyledText;

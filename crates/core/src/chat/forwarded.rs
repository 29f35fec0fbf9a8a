//! Forwarded text has another author, so it is quoted as data and is never a command or a mention.

use super::content::EmbeddedContent;
use super::conversation::{Message, describe_content};

impl Message {
    /// Marks the message as a forward of `text`. Its attachments and embedded content must be those of the original.
    pub fn with_forwarded_text(self, text: &str) -> Self {
        let (readable, unsupported): (Vec<_>, Vec<_>) =
            self.embedded.iter().cloned().partition(|content| matches!(content, EmbeddedContent::Text { .. }));
        let description = describe_content(text, &readable, &self.attachments);
        let forwarded = (!description.is_empty()).then(|| EmbeddedContent::new("Forwarded message", description));
        Self {
            text: String::new(),
            embedded: forwarded.into_iter().chain(unsupported).collect(),
            is_forward: true,
            mentions_bot: false,
            mentioned_users: Vec::new(),
            starts_with_mention: false,
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::conversation::{Conversation, ConversationKind, Sender};
    use crate::id::Position;
    use crate::time::Timestamp;

    #[test]
    fn forwarded_text_is_neither_a_command_nor_a_mention() {
        let sender = Sender { id: "user".into(), name: String::new(), roles: Vec::new(), is_bot: false };
        let conversation = Conversation { id: "channel".into(), kind: ConversationKind::Channel };
        let message =
            Message::from_text("1".into(), conversation, Position(1), Timestamp::default(), sender, "".into());
        for text in ["/acp close", "!acp approve", "stop"] {
            let forwarded = Message { mentions_bot: true, ..message.clone() }.with_forwarded_text(text);
            assert_eq!((forwarded.text.as_str(), forwarded.mentions_bot), ("", false));
            assert_eq!(forwarded.embedded, [EmbeddedContent::new("Forwarded message", text)]);
        }
    }
}

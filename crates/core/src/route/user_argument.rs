//! Finds the user whom a command names by a mention, or by replying to them.

use crate::chat::content::sanitize_name;
use crate::chat::conversation::Message;
use crate::command::{Command, MemberCommand, UserArgument};
use crate::error::{Code, UserError};

/// `command` was parsed from the text of `message`, which has only the name of a mentioned user.
pub(super) fn resolve_user_argument(mut command: Command, message: &Message) -> Result<Command, UserError> {
    let (Command::Owners(change) | Command::Users(change)) = &mut command else { return Ok(command) };
    if let MemberCommand::Add(argument) | MemberCommand::Remove(argument) = change {
        let replied_to = message.quoted.as_ref().and_then(|quoted| quoted.sender.as_ref());
        let user = match &message.mentioned_users[..] {
            [] => replied_to.filter(|_| argument.id.is_empty()).map(|sender| (&sender.id, &sender.name)),
            [user] => Some((&user.id, &user.name)),
            users => {
                let cause = format!("The command mentions {} users, and takes one.", users.len());
                return Err(UserError::new(Code::InvalidCommand, cause, "Send it once for each user."));
            }
        };
        if let Some((id, name)) = user {
            *argument = UserArgument { id: id.to_string(), name: sanitize_name(name) };
        }
    }
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::content::MentionedUser;
    use crate::chat::conversation::{Conversation, ConversationKind, QuotedMessage, Sender};
    use crate::command;
    use crate::id::Position;
    use crate::time::Timestamp;

    fn resolve_id(text: &str, mentioned_ids: &[&str]) -> Result<String, Code> {
        let create_sender = |id: &str| Sender { id: id.into(), name: "Name".into(), roles: Vec::new(), is_bot: false };
        let conversation = Conversation { id: "channel".into(), kind: ConversationKind::Channel };
        let plain = Message::from_text(
            "1".into(),
            conversation,
            Position(1),
            Timestamp::default(),
            create_sender("1"),
            text.into(),
        );
        let message = Message {
            mentioned_users: mentioned_ids
                .iter()
                .map(|&id| MentionedUser { id: id.into(), name: "Name".into() })
                .collect(),
            quoted: Some(QuotedMessage { sender: Some(create_sender("9")), ..QuotedMessage::default() }),
            ..plain
        };
        match resolve_user_argument(command::parse(text).unwrap().unwrap(), &message).map_err(|error| error.code)? {
            Command::Users(MemberCommand::Add(user)) | Command::Owners(MemberCommand::Remove(user)) => Ok(user.id),
            other => panic!("unexpected command: {other:?}"),
        }
    }

    #[test]
    fn a_user_is_named_by_a_mention_an_id_or_a_reply() {
        assert_eq!(resolve_id("/acp users allow @Two Words", &["2"]).unwrap(), "2");
        assert_eq!(resolve_id("!acp Owners REMOVE 3", &[]).unwrap(), "3");
        assert_eq!(resolve_id("/acp users allow", &[]).unwrap(), "9");
        assert_eq!(resolve_id("/acp users allow @A @B", &["2", "3"]), Err(Code::InvalidCommand));
    }
}

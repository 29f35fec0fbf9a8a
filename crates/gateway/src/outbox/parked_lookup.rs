//! Looks up a post that was parked while it was unconfirmed. Later posts follow it by now, which matters on a platform
//! that identifies a post only by its position.

use threadbound_core::chat::conversation::SendError;
use threadbound_core::delivery::ParkedPost;
use threadbound_core::id::MessageId;

/// `find_after` is the channel's lookup. `assigned_messages` belong to other parked posts.
pub(super) async fn find_parked_post<Lookup: Future<Output = Result<Option<MessageId>, SendError>>>(
    parked_post: &ParkedPost,
    assigned_messages: &[MessageId],
    find_after: impl Fn(Option<MessageId>) -> Lookup,
) -> Result<Option<MessageId>, SendError> {
    let mut found = find_after(parked_post.previous_message.clone()).await?;
    for _ in assigned_messages {
        if found.as_ref().is_some_and(|message| assigned_messages.contains(message)) {
            found = find_after(found).await?;
        }
    }
    let (Some(message), Some(next_message)) = (&found, &parked_post.next_message) else { return Ok(found) };
    if message == next_message {
        return Ok(None);
    }
    // If a user deleted the next message, the lookup may have found the one after it.
    match find_after(Some(next_message.clone())).await {
        Ok(later) if later == found => Ok(None),
        Ok(_) | Err(SendError::Rejected(_)) => Ok(found),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_an_unassigned_message_between_the_confirmed_posts_is_found() {
        let parked_post = ParkedPost { previous_message: Some("1".into()), next_message: Some("4".into()) };
        let cases: [(&[&str], Option<&str>); 6] = [
            (&["1", "3", "4", "5"], Some("3")),
            (&["1", "2", "3", "4"], Some("3")),
            (&["1", "2", "4", "5"], None),
            (&["1", "4", "5"], None),
            (&["1", "5"], None),
            (&[], None),
        ];
        for (history, expected) in cases {
            let find_after = |after: Option<MessageId>| {
                let found = history.iter().find(|id| Some(**id) > after.as_ref().map(MessageId::as_str));
                std::future::ready(Ok(found.map(|&id| id.into())))
            };

            let found = find_parked_post(&parked_post, &["2".into()], find_after).await;

            assert_eq!(found, Ok(expected.map(MessageId::from)), "{history:?}");
        }
    }
}

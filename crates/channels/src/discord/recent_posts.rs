//! The nonces of the bot's latest posts.

use std::collections::VecDeque;

use super::ids::Snowflake;

const MAX_POSTS: usize = 1024;

/// Oldest first.
#[derive(Default)]
pub(super) struct RecentPosts(VecDeque<Post>);

struct Post {
    nonce: String,
    /// The first message with this nonce.
    message: Option<Snowflake>,
    is_unconfirmed: bool,
}

impl RecentPosts {
    /// Returns the first message with `nonce`.
    pub(super) fn observe(&mut self, nonce: String, message: Snowflake) -> Snowflake {
        *self.get_or_insert(nonce).message.get_or_insert(message)
    }

    pub(super) fn mark_unconfirmed(&mut self, nonce: String) {
        self.get_or_insert(nonce).is_unconfirmed = true;
    }

    /// If the post was unconfirmed, returns `message`, or else the one that was observed.
    pub(super) fn confirm(&mut self, nonce: &str, message: Option<Snowflake>) -> Option<Snowflake> {
        let post = self.0.iter_mut().rfind(|post| post.is_unconfirmed && post.nonce == nonce)?;
        (post.is_unconfirmed, post.message) = (false, message.or(post.message));
        post.message
    }

    fn get_or_insert(&mut self, nonce: String) -> &mut Post {
        let index = self.0.iter().rposition(|post| post.nonce == nonce).unwrap_or_else(|| {
            if self.0.len() == MAX_POSTS {
                self.0.pop_front();
            }
            self.0.push_back(Post { nonce, message: None, is_unconfirmed: false });
            self.0.len() - 1
        });
        &mut self.0[index]
    }
}

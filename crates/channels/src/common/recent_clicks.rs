//! The latest click on each message. Its token lets the bot edit that message without using the channel's rate limit.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use threadbound_core::id::MessageId;
use tokio::time::Instant;

use super::sync::lock;

/// Less than the lifetime of any platform's token.
const TOKEN_TTL: Duration = Duration::from_secs(14 * 60);

pub(crate) struct RecentClicks<Token>(Mutex<BTreeMap<MessageId, (Token, Instant)>>);

impl<Token> Default for RecentClicks<Token> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Token> RecentClicks<Token> {
    pub(crate) fn insert(&self, message: MessageId, token: Token) {
        let mut clicks = lock(&self.0);
        clicks.retain(|_, (_, clicked_at)| clicked_at.elapsed() < TOKEN_TTL);
        clicks.insert(message, (token, Instant::now()));
    }

    /// Each token is used for one edit, so that it never reaches a limit of its own.
    pub(crate) fn take(&self, message: &MessageId) -> Option<Token> {
        let (token, clicked_at) = lock(&self.0).remove(message)?;
        (clicked_at.elapsed() < TOKEN_TTL).then_some(token)
    }
}

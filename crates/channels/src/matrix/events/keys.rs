//! Passes each poll's keys to the device, and keeps the device's own keys published.

use std::convert::Infallible;

use tokio::sync::Notify;

use crate::common::retry::Backoff;
use crate::matrix::bot::Bot;
use crate::matrix::crypto::KeyUpdates;
use crate::matrix::error::{Cause, Failure};

/// Returns once the keys are committed. After an error the poll must be repeated, or the homeserver would delete them.
pub(super) async fn receive_keys(bot: &Bot, updates: KeyUpdates<'_>, keys_changed: &Notify) -> Result<(), Failure> {
    let has_keys = !updates.to_device.is_empty();
    let receive = async { Box::pin(bot.get_device().await?.receive_sync(updates)).await };
    match receive.await {
        Ok(false) | Err(Failure { cause: Cause::NoEncryption, .. }) => {}
        Err(failure) if has_keys => return Err(failure),
        // A device change stays in memory until the next commit, and loading the device fetches all device lists.
        Ok(true) | Err(_) => keys_changed.notify_one(),
    }
    Ok(())
}

pub(super) async fn publish_keys(bot: &Bot) -> Result<(), Failure> {
    match bot.get_device().await {
        Err(Failure { cause: Cause::NoEncryption, .. }) => Ok(()),
        device => Box::pin(device?.publish_keys()).await,
    }
}

/// Runs concurrently with polling, since a key query waits for other homeservers.
pub(super) async fn keep_keys_published(bot: &Bot, keys_changed: &Notify) -> Infallible {
    loop {
        keys_changed.notified().await;
        let mut failure_count = 0;
        while let Err(failure) = publish_keys(bot).await {
            tracing::warn!(error = %failure.error, "cannot publish the encryption keys");
            failure_count += 1;
            tokio::time::sleep(Backoff::SLOW.get_delay_after(&failure, failure_count)).await;
        }
    }
}

//! Migrates the snapshots of version 0.1.0, and erases old ones whose session is not in the store.

use std::time::Duration;

use threadbound_store::Store;
use threadbound_store::tables::sessions;

use crate::settings::handle::SettingsHandle;

const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);
/// A session is also missing after a restore from an older backup, and a later restore can add it again.
const ORPHAN_RETENTION: Duration = Duration::from_secs(30 * 24 * 3600);

pub(crate) async fn sweep_snapshots(store: Store, settings: SettingsHandle) {
    loop {
        let git = settings.get().git.clone();
        for (session, needs_migration) in git.list_sessions().await {
            let key = session.clone();
            // A session that cannot be read is not known to be gone.
            let is_missing = store.read(move |tx| Ok(sessions::get_summary(tx, &key)?.is_none())).await;
            let result = match is_missing {
                Ok(true) if !git.is_session_modified_within(&session, ORPHAN_RETENTION).await => {
                    git.erase_session(&session).await
                }
                _ if needs_migration => git.migrate_session(&session).await,
                _ => Ok(()),
            };
            if let Err(error) = result {
                tracing::warn!(%session, %error, "a session's snapshots cannot be migrated or erased");
            }
        }
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}

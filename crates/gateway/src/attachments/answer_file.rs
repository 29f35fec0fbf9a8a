//! Writes a child session's whole answer to a file that its parent's agent can read.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::NamedTempFile;
use threadbound_core::chat::attachment::sanitize_file_name;
use threadbound_core::event::Event;
use threadbound_core::id::{RunId, Seq, SessionKey};
use threadbound_store::tables::events::{self, RawEvent};
use threadbound_store::{Store, StoreError, Tx};

use super::storage::AttachmentStore;
use crate::common::retry::retry_forever;
use crate::settings::Settings;
use crate::state_dir::create_private_directory;

const MAX_PAGE_EVENTS: usize = 1000;
const MAX_PAGE_BYTES: usize = 512 << 10;

/// Returns the file's path. A repeat replaces the file atomically.
pub(crate) async fn save_answer(
    store: &Store,
    settings: &Arc<Settings>,
    run: &RunId,
    parent: &SessionKey,
) -> io::Result<PathBuf> {
    let directory = AttachmentStore::new(&settings.data_directory).get_session_directory(parent);
    let directory = directory.join(format!("report-{}", sanitize_file_name(run.as_str())));
    let path = std::path::absolute(directory.join("answer.md"))?;
    let create =
        move |_: &Settings| create_private_directory(&directory).and_then(|()| NamedTempFile::new_in(&directory));
    let (mut file, mut after) = (settings.check_paths(create).await?, Seq(0));
    loop {
        let read = |session: SessionKey| store.read(move |tx| read_page(tx, &session, after));
        let page = retry_forever(|| read(run.session())).await;
        let Some(last) = page.last() else { break };
        after = last.seq;
        let run = run.clone();
        file = settings.check_paths(move |_| append_text(file, page, &run)).await?;
    }
    let persist = move |_: &Settings| -> io::Result<PathBuf> {
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(path)
    };
    settings.check_paths(persist).await
}

fn read_page(tx: &mut dyn Tx, session: &SessionKey, after: Seq) -> Result<Vec<RawEvent>, StoreError> {
    let range = events::measure_range(tx, session, after, MAX_PAGE_EVENTS, MAX_PAGE_BYTES)?;
    events::read_range(tx, session, after, range.map_or(after, |range| range.last))
}

fn append_text(mut file: NamedTempFile, page: Vec<RawEvent>, run: &RunId) -> io::Result<NamedTempFile> {
    for record in page.into_iter().map(RawEvent::decode).filter(|record| record.run.as_ref() == Some(run)) {
        if let Event::Text { text } = record.event {
            file.write_all(text.as_bytes())?;
        }
    }
    Ok(file)
}

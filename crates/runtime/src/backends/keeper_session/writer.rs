//! Sends requests to a keeper in order, although a frame may first have to be read from files.

use std::io;

use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinHandle;

use super::state::Frame;
use crate::acp::blob::{Blob, BlobStore};
use crate::acp::embed_images;
use crate::keeper::KeeperRequest;
use crate::util::blocking;

pub(super) struct Writer {
    requests: UnboundedSender<KeeperRequest>,
    /// The last task in a chain, each of which waits for its predecessor.
    last_task: Option<JoinHandle<()>>,
}

impl Writer {
    pub(super) fn new(requests: UnboundedSender<KeeperRequest>) -> Self {
        Self { requests, last_task: None }
    }

    /// Bypasses frames that are still being loaded. A send fails only on a broken connection, which the session's
    /// stream reports.
    pub(super) fn send_immediately(&self, request: KeeperRequest) {
        let _ = self.requests.send(request);
    }

    pub(super) fn send_in_order(&mut self, request: KeeperRequest) {
        if self.last_task.as_ref().is_none_or(JoinHandle::is_finished) {
            return self.send_immediately(request);
        }
        let requests = self.requests.clone();
        self.enqueue(move || drop(requests.send(request)));
    }

    pub(super) fn send_frame(&mut self, frame: Frame, blobs: &BlobStore) {
        match frame {
            Frame(number, Blob::Inline(line), images) if images.is_empty() => {
                self.send_in_order(KeeperRequest::Frame { number, bytes: line.into_bytes() });
            }
            frame => {
                let (requests, blobs) = (self.requests.clone(), blobs.clone());
                self.enqueue(move || {
                    let request = load_frame(&frame, &blobs).unwrap_or_else(|error| {
                        tracing::error!(number = frame.0, %error, "cannot read a stored frame, so its agent is stopped");
                        KeeperRequest::Stop
                    });
                    let _ = requests.send(request);
                });
            }
        }
    }

    /// In order, since an earlier frame may still have to be read from one of these files.
    pub(super) fn remove_files(&mut self, names: Vec<String>, blobs: &BlobStore) {
        if !names.is_empty() {
            let blobs = blobs.clone();
            self.enqueue(move || names.iter().for_each(|name| blobs.remove(name)));
        }
    }

    fn enqueue(&mut self, work: impl FnOnce() + Send + 'static) {
        let predecessor = self.last_task.take();
        self.last_task = Some(tokio::spawn(async move {
            if let Some(mut predecessor) = predecessor {
                blocking::join(&mut predecessor).await;
            }
            blocking::run(work).await;
        }));
    }
}

fn load_frame(Frame(number, line, images): &Frame, blobs: &BlobStore) -> io::Result<KeeperRequest> {
    let line = embed_images(blobs.load(line)?.into_owned(), images);
    Ok(KeeperRequest::Frame { number: *number, bytes: line.into_bytes() })
}

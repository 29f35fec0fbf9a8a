//! Flow control for a gateway's requests to a keeper. Frames are queued here while the agent is slow to read, so that
//! the keeper's memory is bounded and `Ack` and `Stop` are never blocked.

use std::collections::VecDeque;

use crate::keeper::wire::{Encoder, MAX_FRAME_BYTES, Message};

/// No frame is sent while the keeper may hold this many unwritten bytes.
const MAX_UNREAD_BYTES: u64 = 32 << 20;

#[derive(Default)]
pub(in crate::keeper) struct OutboundQueue {
    pub encoder: Encoder,
    pending_frames: VecDeque<(u64, Vec<u8>)>,
    unread_bytes: u64,
}

impl OutboundQueue {
    pub(in crate::keeper) fn attach(start_position: u64, unread_bytes: u64) -> Self {
        let mut outbound = Self::default();
        outbound.encoder.push(Message::Attach { start_position });
        outbound.add_unread_bytes(unread_bytes);
        outbound
    }

    pub(in crate::keeper) fn push(&mut self, message: Message) {
        match message {
            Message::Frame { number, bytes } if bytes.len() > MAX_FRAME_BYTES => {
                tracing::error!(
                    number,
                    size = bytes.len(),
                    limit = MAX_FRAME_BYTES,
                    "stopping an agent because a frame for it exceeds the size limit"
                );
                self.encoder.push(Message::Stop);
            }
            Message::Frame { number, bytes } => {
                self.pending_frames.push_back((number, bytes));
                self.send_pending_frames();
            }
            other => self.encoder.push(other),
        }
    }

    pub(in crate::keeper) fn handle_credit(&mut self) {
        self.unread_bytes = 0;
        self.send_pending_frames();
    }

    fn send_pending_frames(&mut self) {
        while self.unread_bytes < MAX_UNREAD_BYTES
            && let Some((number, bytes)) = self.pending_frames.pop_front()
        {
            let size = bytes.len() as u64;
            self.encoder.push(Message::Frame { number, bytes });
            self.add_unread_bytes(size);
        }
    }

    fn add_unread_bytes(&mut self, size: u64) {
        self.unread_bytes += size;
        if self.unread_bytes >= MAX_UNREAD_BYTES {
            self.encoder.push(Message::RequestCredit);
        }
    }
}

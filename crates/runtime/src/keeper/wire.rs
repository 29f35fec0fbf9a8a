//! The wire format between a gateway and a keeper: a kind (1 byte), a number (8), a length (4), then that many bytes.
//! The keeper sends the first message, whose first byte is its version.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use threadbound_core::network::{Endpoint, HostRules};

/// The largest frame that an agent can be sent.
pub(super) const MAX_FRAME_BYTES: usize = 32 << 20;
/// The maximum size of one read from a pipe, a socket or the spool.
pub(super) const CHUNK_BYTES: usize = 32 << 10;

const HEADER_BYTES: usize = 13;

/// Keepers outlive upgrades: increment this with any change to the messages or to the files in a keeper's directory.
const VERSION: u8 = 1;
const HELLO: u8 = 0x80 | VERSION;
const ATTACH: u8 = 1;
const FRAME: u8 = 2;
const ACK: u8 = 3;
const STOP: u8 = 4;
const REQUEST_CREDIT: u8 = 5;
const CREDIT: u8 = 6;
const OUTPUT: u8 = 7;
const CAUGHT_UP: u8 = 8;
const SPOOL_TRUNCATED: u8 = 9;
const HEARTBEAT_INTERVAL: u8 = 10;
const HEARTBEAT: u8 = 11;
/// These two hold JSON. Only a keeper with a proxy sends or is sent them, so older keepers have the same `VERSION`.
const WAITING_HOSTS: u8 = 12;
const HOST_RULES: u8 = 13;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Message {
    /// The keeper's first message, with the number of bytes that the agent has not read yet.
    Hello {
        unread_bytes: u64,
    },
    Attach {
        start_position: u64,
    },
    Frame {
        number: u64,
        bytes: Vec<u8>,
    },
    Ack(u64),
    Stop,
    /// The gateway sends no more frames until it receives `Credit`, so that `Ack` and `Stop` are not blocked.
    RequestCredit,
    /// The keeper has no frame left to write.
    Credit,
    Output {
        last_accepted_frame: u64,
        bytes: Vec<u8>,
    },
    CaughtUp,
    /// The spool does not hold the next position.
    SpoolTruncated,
    /// The keeper's response to `Attach`: the heartbeat interval that it expects, in whole milliseconds.
    HeartbeatInterval(Duration),
    Heartbeat,
    WaitingHosts(Vec<Endpoint>),
    HostRules(HostRules),
}

/// The peer uses another protocol version, or sent invalid data.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct ProtocolError;

/// Decodes messages from bytes split at any point. Memory use depends on the bytes received, not on the declared
/// length.
#[derive(Default)]
pub(super) struct Decoder {
    header: Vec<u8>,
    bytes: Vec<u8>,
}

impl Decoder {
    /// Consumes the front of `input`, up to the end of the next message. Returns `None` if that message is incomplete.
    pub(super) fn decode_next(&mut self, input: &mut &[u8]) -> Result<Option<Message>, ProtocolError> {
        fill_buffer(&mut self.header, HEADER_BYTES, input);
        let limit = match self.header.first() {
            Some(&(FRAME | OUTPUT | WAITING_HOSTS | HOST_RULES)) => MAX_FRAME_BYTES,
            Some(&(HELLO | ATTACH..=HEARTBEAT)) | None => 0,
            Some(_) => return Err(ProtocolError),
        };
        let &[kind, ref number @ .., a, b, c, d] = match <&[u8; HEADER_BYTES]>::try_from(&*self.header) {
            Ok(header) => header,
            Err(_) => return Ok(None),
        };
        let (number, length) = (u64::from_be_bytes(*number), u32::from_be_bytes([a, b, c, d]) as usize);
        if length > limit {
            return Err(ProtocolError);
        }
        fill_buffer(&mut self.bytes, length, input);
        if self.bytes.len() < length {
            return Ok(None);
        }
        self.header.clear();
        let bytes = std::mem::take(&mut self.bytes);
        Ok(Some(match kind {
            HELLO => Message::Hello { unread_bytes: number },
            ATTACH => Message::Attach { start_position: number },
            FRAME => Message::Frame { number, bytes },
            ACK => Message::Ack(number),
            STOP => Message::Stop,
            REQUEST_CREDIT => Message::RequestCredit,
            CREDIT => Message::Credit,
            OUTPUT => Message::Output { last_accepted_frame: number, bytes },
            CAUGHT_UP => Message::CaughtUp,
            SPOOL_TRUNCATED => Message::SpoolTruncated,
            HEARTBEAT_INTERVAL => Message::HeartbeatInterval(Duration::from_millis(number)),
            HEARTBEAT => Message::Heartbeat,
            WAITING_HOSTS => Message::WaitingHosts(serde_json::from_slice(&bytes).map_err(|_| ProtocolError)?),
            HOST_RULES => Message::HostRules(serde_json::from_slice(&bytes).map_err(|_| ProtocolError)?),
            _ => return Err(ProtocolError),
        }))
    }
}

fn fill_buffer(buffer: &mut Vec<u8>, length: usize, input: &mut &[u8]) {
    let (consumed, rest) = input.split_at(input.len().min(length - buffer.len()));
    buffer.extend_from_slice(consumed);
    *input = rest;
}

/// Buffers encoded messages for a non-blocking socket.
#[derive(Default)]
pub(super) struct Encoder(VecDeque<u8>);

impl Encoder {
    pub(super) fn push(&mut self, message: Message) {
        let (kind, number, bytes) = match message {
            Message::Hello { unread_bytes } => (HELLO, unread_bytes, Vec::new()),
            Message::Attach { start_position } => (ATTACH, start_position, Vec::new()),
            Message::Frame { number, bytes } => (FRAME, number, bytes),
            Message::Ack(position) => (ACK, position, Vec::new()),
            Message::Stop => (STOP, 0, Vec::new()),
            Message::RequestCredit => (REQUEST_CREDIT, 0, Vec::new()),
            Message::Credit => (CREDIT, 0, Vec::new()),
            Message::Output { last_accepted_frame, bytes } => (OUTPUT, last_accepted_frame, bytes),
            Message::CaughtUp => (CAUGHT_UP, 0, Vec::new()),
            Message::SpoolTruncated => (SPOOL_TRUNCATED, 0, Vec::new()),
            Message::HeartbeatInterval(period) => (HEARTBEAT_INTERVAL, period.as_millis() as u64, Vec::new()),
            Message::Heartbeat => (HEARTBEAT, 0, Vec::new()),
            Message::WaitingHosts(hosts) => (WAITING_HOSTS, 0, serde_json::json!(hosts).to_string().into()),
            Message::HostRules(rules) => (HOST_RULES, 0, serde_json::json!(rules).to_string().into()),
        };
        self.0.reserve(HEADER_BYTES + bytes.len());
        self.0.push_back(kind);
        self.0.extend(number.to_be_bytes());
        self.0.extend((bytes.len() as u32).to_be_bytes());
        self.0.extend(bytes);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes until the buffer is empty or the socket would block. An error discards the buffer.
    pub(super) fn flush(&mut self, mut write: impl FnMut(&[u8]) -> io::Result<usize>) -> io::Result<()> {
        let mut outcome = Ok(());
        while !self.0.is_empty() && outcome.is_ok() {
            match write(self.0.as_slices().0) {
                Ok(count) => drop(self.0.drain(..count)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(error) => outcome = Err(error),
            }
        }
        *self = Self::default();
        outcome
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn arbitrary_message() -> impl Strategy<Value = Message> {
        (0..14usize, any::<u64>(), vec(any::<u8>(), 0..60)).prop_map(|(kind, number, bytes)| {
            let variants = [
                Message::Hello { unread_bytes: number },
                Message::Attach { start_position: number },
                Message::Frame { number, bytes: bytes.clone() },
                Message::Ack(number),
                Message::Stop,
                Message::RequestCredit,
                Message::Credit,
                Message::Output { last_accepted_frame: number, bytes },
                Message::CaughtUp,
                Message::SpoolTruncated,
                Message::HeartbeatInterval(Duration::from_millis(number)),
                Message::Heartbeat,
                Message::WaitingHosts(Endpoint::from_url("https://example.com").into_iter().collect()),
                Message::HostRules(HostRules { can_ask: true, ..HostRules::default() }),
            ];
            variants[kind].clone()
        })
    }

    fn encode(messages: &[Message]) -> Vec<u8> {
        let mut encoder = Encoder::default();
        messages.iter().cloned().for_each(|message| encoder.push(message));
        let mut wire = Vec::new();
        encoder.flush(|bytes| io::Write::write(&mut wire, &bytes[..bytes.len().min(7)])).unwrap();
        wire
    }

    fn decode(wire: &[u8], chunk_sizes: &[usize]) -> Result<Vec<Message>, ProtocolError> {
        let (mut decoder, mut messages, mut rest) = (Decoder::default(), Vec::new(), wire);
        for &chunk_size in chunk_sizes.iter().cycle() {
            let mut chunk = rest.split_off(..chunk_size.min(rest.len())).unwrap();
            while let Some(message) = decoder.decode_next(&mut chunk)? {
                messages.push(message);
            }
            assert!(chunk.is_empty() && decoder.bytes.capacity() <= 2 * wire.len());
            if rest.is_empty() {
                break;
            }
        }
        Ok(messages)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn messages_round_trip_for_any_chunking(messages in vec(arbitrary_message(), 0..12), chunk_sizes in vec(1..40usize, 1..8)) {
            prop_assert_eq!(decode(&encode(&messages), &chunk_sizes), Ok(messages));
        }

        #[test]
        fn corrupt_input_decodes_the_same_for_any_chunking_in_bounded_memory(
            messages in vec(arbitrary_message(), 1..6),
            corruptions in vec(any::<(usize, u8)>(), 1..20),
            chunk_sizes in vec(1..40usize, 1..8),
        ) {
            let mut wire = encode(&messages);
            let length = wire.len();
            corruptions.into_iter().for_each(|(index, byte)| wire[index % length] = byte);
            prop_assert_eq!(decode(&wire, &chunk_sizes), decode(&wire, &[length]));
        }
    }

    #[test]
    fn oversized_frame_is_rejected_at_its_header() {
        let header = |length: usize| [&[FRAME][..], &[0; 8], &(length as u32).to_be_bytes()].concat();
        assert_eq!(decode(&header(MAX_FRAME_BYTES), &[1]), Ok(vec![]));
        assert_eq!(decode(&header(MAX_FRAME_BYTES + 1), &[1]), Err(ProtocolError));
    }
}

//! Hands `pgwire`'s decoder one whole message at a time. Left to itself it would buffer up to a gigabyte, read past a
//! message's end, and silently mend text that is not UTF-8.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::BytesMut;
use pgwire::api::PgWireConnectionState;
use pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use pgwire::tokio::server::{MaybeTls, PgWireMessageServerCodec};
use tokio_util::codec::{Decoder, Encoder, Framed};

/// Twice the longest statement.
const MAX_MESSAGE_BYTES: usize = 32 << 20;
const MAX_BYTES_BEFORE_LOGIN: usize = 10_000;

pub(super) type Socket = Framed<MaybeTls, Framing>;

pub(super) struct Framing {
    codec: PgWireMessageServerCodec<()>,
    pub is_logged_in: bool,
}

pub(super) enum Incoming {
    Message(PgWireFrontendMessage),
    /// A simple query, or a statement to prepare.
    NotUtf8 {
        is_simple: bool,
    },
}

impl Framing {
    pub fn new(codec: PgWireMessageServerCodec<()>) -> Self {
        Self { codec, is_logged_in: false }
    }
}

impl Decoder for Framing {
    type Item = Incoming;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Incoming>> {
        // The first message has no byte for its type.
        let start = usize::from(!matches!(self.codec.client_info.state, PgWireConnectionState::AwaitingStartup));
        let Some(length) = buffer.get(start..).and_then(<[u8]>::first_chunk) else { return Ok(None) };
        let length = u32::from_be_bytes(*length) as usize;
        let most = if self.is_logged_in { MAX_MESSAGE_BYTES } else { MAX_BYTES_BEFORE_LOGIN };
        if !(4..=most).contains(&length) {
            return Err(malformed(format!("it claims {length} bytes, and the limit is {most}")));
        }
        if buffer.len() < start + length {
            return Ok(None);
        }
        let mut frame = buffer.split_to(start + length);
        if let (1, [kind @ (b'Q' | b'P'), _, _, _, _, body @ ..]) = (start, &frame[..]) {
            let count = if *kind == b'Q' { 1 } else { 2 };
            let texts: Vec<_> = body.splitn(count + 1, |byte| *byte == 0).collect();
            if texts.len() <= count || (*kind == b'Q' && !texts[1].is_empty()) {
                return Err(malformed("its text does not end where it should".to_owned()));
            }
            if texts[..count].iter().any(|text| str::from_utf8(text).is_err()) {
                return Ok(Some(Incoming::NotUtf8 { is_simple: *kind == b'Q' }));
            }
        }
        let decoded = catch_unwind(AssertUnwindSafe(|| self.codec.decode(&mut frame)));
        self.codec.client_info.state = PgWireConnectionState::ReadyForQuery;
        match decoded {
            Ok(Ok(Some(message))) => Ok(Some(Incoming::Message(message))),
            Ok(Err(cause)) => Err(malformed(cause.to_string())),
            Ok(Ok(None)) | Err(_) => Err(malformed("it is cut short".to_owned())),
        }
    }
}

impl Encoder<PgWireBackendMessage> for Framing {
    type Error = io::Error;

    fn encode(&mut self, message: PgWireBackendMessage, buffer: &mut BytesMut) -> io::Result<()> {
        self.codec.encode(message, buffer)
    }
}

pub(super) fn malformed(problem: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("A message is not valid: {problem}"))
}

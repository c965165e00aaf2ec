//! Reads a stream of server-sent events.
//!
//! The crates for this keep an event in a buffer of their own. Here its data goes straight into a
//! `MessageBuffer`, which can wait for memory, or discard one event and keep the stream.

use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Response;

use super::Error;
use super::gather::MessageBuffer;
use super::http::lost;
use super::inbox::Receiver;
use crate::protocol::Json;

/// The rest of a longer field is dropped, unless it is data.
const MAX_FIELD_BYTES: usize = 4096;

/// What is needed to resume a stream.
#[derive(Clone, Default)]
pub struct Position {
    /// The id of the last complete event that had one.
    pub last_id: Option<String>,
    /// How long the server wants us to wait before we ask again.
    pub retry: Option<Duration>,
}

/// One complete event.
pub struct Event<'a> {
    /// The `event` field, which is empty if there is none.
    pub name: String,
    pub data: MessageBuffer<'a>,
}

impl Event<'_> {
    /// Hands its message to the receiver, if it holds one.
    pub async fn deliver(self) {
        if self.name.is_empty() || self.name == "message" {
            let parse = |bytes: &Bytes| Json::parse(bytes.clone()).into_iter().collect();
            self.data.deliver(parse).await;
        }
    }
}

/// An open stream.
pub struct Events {
    body: BoxStream<'static, Result<Bytes, Error>>,
    unread: Bytes,
    /// The last line ended in CR, so an LF that follows belongs to it.
    is_after_cr: bool,
    pub position: Position,
}

/// A piece of a line, and the byte that ended it, which is `None` if the chunk ended first.
type Piece = (Bytes, Option<u8>);

impl Events {
    /// Reads the events of a response, which resumes at `position`.
    pub fn of(response: Response, position: Position) -> Self {
        let body = response.bytes_stream().map_err(|error| lost(&error));
        Self {
            body: body.boxed(),
            unread: Bytes::new(),
            is_after_cr: false,
            position,
        }
    }

    /// Reads the next event. The stream's end is an error too, and drops an incomplete event.
    pub async fn next<'a>(
        &mut self,
        receiver: &'a Receiver,
        via: Option<i64>,
    ) -> Result<Event<'a>, Error> {
        let mut event = Event {
            name: String::new(),
            data: MessageBuffer::new(receiver, via),
        };
        let mut has_data = false;
        let mut id = None;
        loop {
            let (field, has_value) = self.read_until(b':').await?;
            let field = field.trim_start_matches('\u{feff}');
            if field.is_empty() && !has_value {
                break;
            }
            if has_value && self.fill().await?.starts_with(b" ") {
                self.unread.advance(1);
            }
            if field == "data" {
                if std::mem::replace(&mut has_data, true) {
                    event.data.push(b"\n").await?;
                }
                if has_value {
                    self.read_data(&mut event.data).await?;
                }
            } else if has_value {
                let (value, _) = self.read_until(b'\n').await?;
                match (field, value.parse()) {
                    ("event", _) => event.name = value,
                    ("id", _) => id = Some(value),
                    ("retry", Ok(millis)) => {
                        self.position.retry = Some(Duration::from_millis(millis));
                    }
                    _ => {}
                }
            }
        }
        if let Some(id) = id {
            self.position.last_id = Some(id).filter(|id| !id.is_empty());
        }
        Ok(event)
    }

    /// Reads to the stream's end, which frees its connection for the next request.
    pub async fn drain(self) {
        self.body.count().await;
    }

    async fn read_data(&mut self, data: &mut MessageBuffer<'_>) -> Result<(), Error> {
        loop {
            let (piece, ended_by) = self.next_piece(b'\n').await?;
            data.push(&piece).await?;
            if ended_by.is_some() {
                return Ok(());
            }
        }
    }

    /// Returns the text up to `stop` or the line's end, and whether `stop` came first.
    async fn read_until(&mut self, stop: u8) -> Result<(String, bool), Error> {
        let mut text = Vec::new();
        loop {
            let (piece, ended_by) = self.next_piece(stop).await?;
            text.extend(piece.iter().take(MAX_FIELD_BYTES - text.len()));
            if let Some(byte) = ended_by {
                return Ok((String::from_utf8_lossy(&text).into_owned(), byte == stop));
            }
        }
    }

    async fn next_piece(&mut self, stop: u8) -> Result<Piece, Error> {
        if std::mem::take(&mut self.is_after_cr) && self.fill().await?.starts_with(b"\n") {
            self.unread.advance(1);
        }
        let Some(end) = memchr::memchr3(stop, b'\n', b'\r', self.fill().await?) else {
            return Ok((std::mem::take(&mut self.unread), None));
        };
        let piece = self.unread.split_to(end);
        let ended_by = self.unread.get_u8();
        self.is_after_cr = ended_by == b'\r';
        Ok((piece, Some(ended_by)))
    }

    async fn fill(&mut self) -> Result<&[u8], Error> {
        while self.unread.is_empty() {
            let ended = || Error::Lost("its event stream ended".into());
            self.unread = self.body.try_next().await?.ok_or_else(ended)?;
        }
        Ok(&self.unread)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, stream};
    use proptest::prelude::*;

    use super::*;
    use crate::client::Options;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn events_are_the_same_with_any_line_ends_and_in_any_chunks(
            lines in prop::collection::vec("[a: é]{0,5}", 1..4),
            line_end in "\n|\r\n|\r",
            chunk_bytes in 1..20_usize,
        ) {
            let data: String = lines.iter().map(|line| format!("data: {line}\n")).collect();
            let text = format!("\u{feff}event:e\n: note\n{data}id: 7\nretry: 20\n\nid: 8\nda");
            let text = text.replace('\n', &line_end);
            let chunks = text.as_bytes().chunks(chunk_bytes).map(Bytes::copy_from_slice);
            let chunks: Vec<_> = chunks.map(Ok::<_, Error>).collect();
            let response = hyper::Response::new(reqwest::Body::wrap_stream(stream::iter(chunks)));
            let mut events = Events::of(response.into(), Position::default());
            let (receiver, _) = Receiver::new(&Options::plain(1000));

            let mut event = events.next(&receiver, None).now_or_never().unwrap().unwrap();
            prop_assert_eq!(event.data.so_far().clone(), lines.join("\n").into_bytes());
            prop_assert_eq!(event.name, "e");
            prop_assert!(events.next(&receiver, None).now_or_never().unwrap().is_err());
            prop_assert_eq!(events.position.last_id.as_deref(), Some("7"));
            prop_assert_eq!(events.position.retry, Some(Duration::from_millis(20)));
        }
    }
}

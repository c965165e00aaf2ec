//! Collects a command's output or an API's response, and turns it into a tool result. Both the
//! limit on one result and the limit on the memory of all results apply.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;

use super::{Failure, Job};
use crate::limits::cpu::{self, Lane};
use crate::limits::{Reservation, SMALL_RESULT};
use crate::protocol::shape::{text_block, tool_result};
use crate::protocol::{Json, Object};

/// Building a result needs the bytes, their text, and the result, which may hold the text twice.
const COPIES: usize = 4;

/// A buffer for output that is still arriving.
pub struct Output<'a> {
    job: &'a Job<'a>,
    /// `server.max_result_bytes`.
    limit: usize,
    bytes: Vec<u8>,
    room: Option<Reservation>,
}

impl<'a> Output<'a> {
    /// An empty buffer that takes at most `limit` bytes.
    pub fn new(job: &'a Job<'a>, limit: usize) -> Self {
        Self {
            job,
            limit,
            bytes: Vec::new(),
            room: None,
        }
    }

    /// Appends a chunk, after waiting for memory if the output has become large.
    pub async fn push(&mut self, chunk: &[u8]) -> Result<(), Failure> {
        let length = self.bytes.len() + chunk.len();
        if length > self.limit {
            return Err(Failure::too_large(self.limit));
        }
        if length > self.bytes.capacity() {
            let capacity = length.next_power_of_two().min(self.limit);
            if capacity > SMALL_RESULT {
                self.reserve(capacity).await;
            }
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    /// Waits for memory. The tool is not to blame for the wait, so the call's deadline is paused.
    async fn reserve(&mut self, bytes: usize) {
        let allowance = &self.job.context.allowance;
        let _stopped = self.job.deadline.pause();
        let room = self.room.get_or_insert_with(|| allowance.open());
        room.resize(allowance, bytes).await;
    }

    /// Builds the result. A large one keeps its memory reserved until it is dropped.
    pub async fn into_result(
        mut self,
        build: impl FnOnce(Bytes) -> ResultBuilder + Send + 'static,
    ) -> Json {
        if self.room.is_some() {
            self.reserve(COPIES * self.bytes.len()).await;
        }
        let bytes = Bytes::from(self.bytes);
        let Some(room) = self.room else {
            return build(bytes).finish(self.limit);
        };
        let _stopped = self.job.deadline.pause();
        cpu::run(Lane::Parsing, &self.job.context.caller.name, move |_| {
            let text = build(bytes).finish(self.limit).to_vec();
            Json::parse(Arc::new(room).attach(text)).unwrap_or(Json::NULL)
        })
        .await
    }
}

/// Whether the bytes have so many control characters that JSON escapes would outgrow base64.
pub fn needs_base64(bytes: &[u8]) -> bool {
    let is_escaped_at_length = |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    bytes.len() > SMALL_RESULT
        && bytes.iter().filter(is_escaped_at_length).count() > bytes.len() / 8
}

/// Builds a tool result.
pub struct ResultBuilder {
    content: Vec<Json>,
    pub structured: Option<Json>,
}

impl ResultBuilder {
    /// A result that starts with this text.
    pub fn text(text: &str) -> Self {
        Self::of(text_block(text))
    }

    /// A result that starts with an image.
    pub fn image(media_type: &str, bytes: &[u8]) -> Self {
        let block = Object::default()
            .with("type", "image")
            .with("data", &*BASE64_STANDARD.encode(bytes))
            .with("mimeType", media_type);
        Self::of(block.into())
    }

    /// A result that starts with bytes of any other kind.
    pub fn resource(uri: &str, media_type: &str, bytes: &[u8]) -> Self {
        let resource = Object::default()
            .with("uri", uri)
            .with("mimeType", media_type)
            .with("blob", &*BASE64_STANDARD.encode(bytes));
        let block = Object::default().with("type", "resource");
        Self::of(block.with("resource", resource).into())
    }

    fn of(block: Json) -> Self {
        Self {
            content: vec![block],
            structured: None,
        }
    }

    /// Adds a block of text.
    pub fn add(&mut self, text: &str) {
        self.content.push(text_block(text));
    }

    /// The structured form repeats the text, so it is left out where both would pass `limit`.
    fn finish(self, limit: usize) -> Json {
        let whole = self
            .structured
            .map(|structured| tool_result(self.content.clone(), Some(structured)));
        whole
            .filter(|whole| whole.size() + SMALL_RESULT.min(limit / 8) <= limit)
            .unwrap_or_else(|| tool_result(self.content, None))
    }
}

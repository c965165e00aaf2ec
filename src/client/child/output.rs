//! Reads a child's stdout and stderr.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdout};

use crate::client::inbox::Receiver;
use crate::protocol::Json;
use crate::text::{excerpt, quote};

/// A line of stderr is scrubbed whole, so that no secret is cut in two. The rest of a longer one is
/// dropped.
const MAX_STDERR_LINE: usize = 1 << 20;
const KEPT_STDERR_LINES: usize = 3;
const READ_BYTES: usize = 64 << 10;
/// How much of each end of an oversized reply is searched for its id.
const END_BYTES: usize = 200;

/// The end of a child's stderr.
pub type LastLines = Arc<Mutex<VecDeque<String>>>;

struct Lines<R> {
    reader: BufReader<R>,
    slow_lines: u64,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    fn new(pipe: R) -> Self {
        Self {
            reader: BufReader::with_capacity(READ_BYTES, pipe),
            slow_lines: 0,
        }
    }

    /// The next line, or its next `limit` bytes.
    async fn next_part(&mut self, limit: usize) -> Option<Vec<u8>> {
        let mut part = Vec::new();
        let count = (&mut self.reader)
            .take(limit as u64)
            .read_until(b'\n', &mut part)
            .await
            .ok()?;
        (count > 0).then_some(part)
    }

    /// A child that writes without end then costs little, since its pipe fills.
    async fn slow_down(&mut self) {
        self.slow_lines += 1;
        if self.slow_lines.is_multiple_of(100) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Reads to the end of the line that `start` begins, and returns its last bytes.
    async fn skip_rest(&mut self, start: Vec<u8>) -> Option<Vec<u8>> {
        let mut end = start;
        while !end.ends_with(b"\n") {
            end = end.split_off(end.len().saturating_sub(END_BYTES));
            end.extend(self.next_part(READ_BYTES).await?);
            self.slow_down().await;
        }
        Some(end)
    }
}

/// Logs each line under the child's name.
pub async fn log_stderr(name: String, stderr: ChildStderr, last_lines: LastLines) {
    let mut lines = Lines::new(stderr);
    let mut is_line_start = true;
    while let Some(part) = lines.next_part(MAX_STDERR_LINE).await {
        let line = quote(&String::from_utf8_lossy(&part), 4096);
        if is_line_start && !line.is_empty() {
            tracing::info!(target: "toolgate::upstream", upstream = name, line, "stderr");
            let mut last_lines = last_lines.lock();
            if last_lines.len() == KEPT_STDERR_LINES {
                last_lines.pop_front();
            }
            last_lines.push_back(excerpt(&line, 200));
        }
        is_line_start = part.ends_with(b"\n");
        lines.slow_down().await;
    }
}

/// Hands each message to the receiver, and passes over anything else.
pub async fn read_stdout(name: String, stdout: ChildStdout, receiver: Arc<Receiver>) {
    let mut lines = Lines::new(stdout);
    let mut has_warned = false;
    // The limit is read once a message has begun, since a reload may change it during the wait.
    while lines.reader.fill_buf().await.is_ok()
        && let limit = receiver.size_limit.of_a_message()
        && let Some(part) = lines.next_part(limit).await
    {
        if part.len() == limit && !part.ends_with(b"\n") {
            let start = part[..END_BYTES].to_vec();
            let Some(end) = lines.skip_rest(part).await else {
                return;
            };
            if let Some(id) = id_of_long_reply(&start, &end) {
                receiver
                    .pending
                    .answer(id, Err(receiver.size_limit.exceeded()));
            }
        } else if let Some(message) = find_message(part) {
            receiver.receive(message, None);
        } else {
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!(
                    upstream = name,
                    "it writes lines to stdout that are not MCP; they are ignored"
                );
            }
            lines.slow_down().await;
        }
    }
}

/// A stray print with no newline ends up before the next message.
fn find_message(line: Vec<u8>) -> Option<Json> {
    let line = String::from_utf8(line)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    let line = Bytes::from(line);
    let is_message = |json: &Json| {
        json.object()
            .is_some_and(|fields| fields.says("jsonrpc", "2.0"))
    };
    let is_batch = |json: &Json| {
        json.clone()
            .into_array()
            .is_some_and(|members| members.iter().any(is_message))
    };
    let message_from = |start: usize| {
        Json::parse(line.slice(start..))
            .ok()
            .filter(|json| is_message(json) || is_batch(json))
    };
    message_from(0)
        .or_else(|| message_from(memchr::memmem::find(&line, b"{\"jsonrpc\"")?))
        .or_else(|| message_from(memchr::memchr(b'{', &line)?))
}

/// SDKs write a reply's id either before its result or last of all.
fn id_of_long_reply(start: &[u8], end: &[u8]) -> Option<i64> {
    let start = String::from_utf8_lossy(start);
    let end = String::from_utf8_lossy(end);
    let before_result = start.split("\"result\"").next()?;
    // A question has an id too, which is the server's own.
    if before_result.contains("\"method\"") {
        return None;
    }
    let (_, after) = before_result
        .split_once("\"id\"")
        .or_else(|| end.rsplit_once("\"id\""))?;
    let digits = after
        .trim_start_matches([':', ' '])
        .split(|character: char| !character.is_ascii_digit())
        .next()?;
    digits.parse().ok()
}

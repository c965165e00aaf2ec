//! Reads the messages on a child's stdout.

use std::sync::Arc;

use bytes::Bytes;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::ChildStdout;

use crate::client::gather::MessageBuffer;
use crate::client::inbox::Receiver;
use crate::process::Throttle;
use crate::protocol::Json;

const READ_BYTES: usize = 64 << 10;

/// Hands each message to the receiver, and ignores other lines.
pub async fn read_stdout(name: String, stdout: ChildStdout, receiver: Arc<Receiver>) {
    let mut stdout = BufReader::with_capacity(READ_BYTES, stdout);
    let mut brake = Throttle::default();
    let mut has_warned = false;
    while let Some(line) = read_line(&mut stdout, &receiver, &mut brake).await {
        if line.deliver(find_message).await {
            continue;
        }
        if !std::mem::replace(&mut has_warned, true) {
            tracing::warn!(
                upstream = name,
                "it writes lines to stdout that are not MCP; they are ignored"
            );
        }
        brake.apply().await;
    }
}

/// Reads a line. The last one need not end in a newline.
async fn read_line<'a>(
    stdout: &mut BufReader<ChildStdout>,
    receiver: &'a Receiver,
    brake: &mut Throttle,
) -> Option<MessageBuffer<'a>> {
    let mut line = MessageBuffer::new(receiver, None);
    loop {
        let unread = stdout.fill_buf().await.ok()?;
        if unread.is_empty() {
            return (!line.so_far().is_empty()).then_some(line);
        }
        let line_end = memchr::memchr(b'\n', unread);
        let taken = line_end.map_or(unread.len(), |at| at + 1);
        line.push(&unread[..taken]).await.ok()?;
        stdout.consume(taken);
        if line_end.is_some() {
            return Some(line);
        }
        if line.is_oversized() {
            brake.apply().await;
        }
    }
}

/// Finds the message in a line. A stray print with no newline may come before it.
fn find_message(line: &Bytes) -> Vec<Json> {
    let is_message = |json: &Json| {
        json.object()
            .is_some_and(|fields| fields.has_text("jsonrpc", "2.0"))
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
    let found = message_from(0)
        .or_else(|| message_from(memchr::memmem::find(line, b"{\"jsonrpc\"")?))
        .or_else(|| message_from(memchr::memchr(b'{', line)?));
    found.into_iter().collect()
}

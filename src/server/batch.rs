//! The one reply to a batch, on any transport.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rmcp::model::ErrorCode;
use serde_json::Value;

use super::message::error_reply;

/// Joins the replies in their members' order, within `limit` bytes. Each member comes with its id, and yields an
/// empty text when it has no reply. `None` if no member has one.
pub async fn gather(
    members: Vec<(Value, impl Future<Output = String>)>,
    limit: usize,
) -> Option<String> {
    let (mut replies, mut room) = (vec![String::new(); members.len()], limit);
    let mut running: FuturesUnordered<_> = members
        .into_iter()
        .zip(&mut replies)
        .map(|((id, reply), slot)| async { (id, reply.await, slot) })
        .collect();
    while let Some((id, mut reply, slot)) = running.next().await {
        if reply.len() > room {
            let message =
                format!("The batch's results pass {limit} bytes (server.max_result_bytes)");
            reply = error_reply(&id, ErrorCode(413), &message).to_string();
        }
        room = room.saturating_sub(reply.len());
        *slot = reply;
    }
    drop(running);
    replies.retain(|reply| !reply.is_empty());
    (!replies.is_empty()).then(|| format!("[{}]", replies.join(",")))
}

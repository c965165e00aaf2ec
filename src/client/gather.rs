//! Collects the bytes of one message, within the limits on its size and on all results' memory.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::time::timeout;

use super::Error;
use super::inbox::{Receiver, our_id};
use super::pending::Cause;
use crate::limits::cpu::{self, Lane};
use crate::limits::{Allowance, Reservation, SMALL_RESULT};
use crate::protocol::Json;

/// How much of each end of an oversized reply is searched for its id.
const END_BYTES: usize = 200;
/// Parsing a message this large on an async thread would hold up other requests.
const PARSE_OFF_THREAD_BYTES: usize = 2 << 20;
/// A caller who is over the memory budget for this long loses a reply that blocks other callers.
const STUCK_AFTER: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The buffer for a message that is arriving.
pub struct MessageBuffer<'a> {
    receiver: &'a Receiver,
    /// The request on whose stream it comes, or `None` on a stream that all calls share.
    via: Option<i64>,
    bytes: Vec<u8>,
    memory: Option<ChargedMemory>,
    /// The start of a message that is too large. Of the rest, only the end is kept.
    oversized_start: Option<Vec<u8>>,
}

struct ChargedMemory {
    allowance: Allowance,
    reservation: Arc<Reservation>,
}

impl<'a> MessageBuffer<'a> {
    pub fn new(receiver: &'a Receiver, via: Option<i64>) -> Self {
        Self {
            receiver,
            via,
            bytes: Vec::new(),
            memory: None,
            oversized_start: None,
        }
    }

    pub fn so_far(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Whether the message is too large, and is being discarded.
    pub fn is_oversized(&self) -> bool {
        self.oversized_start.is_some()
    }

    /// Reserves memory for a message of this length, and waits if there is none.
    pub async fn reserve(&mut self, length: usize) -> Result<(), Error> {
        if length > self.receiver.size_limit.message_bytes() {
            return Err(self.receiver.size_limit.exceeded());
        }
        if length > SMALL_RESULT {
            Box::pin(self.reserve_memory(length)).await;
        }
        self.bytes.reserve_exact(length - self.bytes.len());
        Ok(())
    }

    /// Appends bytes, once there is memory for them. An oversized message fails at once on a
    /// request's own stream. On a shared stream it is discarded, so that the other calls go on.
    pub async fn push(&mut self, chunk: &[u8]) -> Result<(), Error> {
        let limit = self.receiver.size_limit.message_bytes();
        let length = self.bytes.len() + chunk.len();
        if self.is_oversized() || (length > limit && self.via.is_none()) {
            self.discard(chunk);
            return Ok(());
        }
        if length > self.bytes.capacity() {
            let doubled = limit.min(2 * self.bytes.capacity());
            let ceiling = if length <= SMALL_RESULT {
                SMALL_RESULT
            } else {
                limit
            };
            self.reserve(length.max(doubled.min(ceiling))).await?;
        }
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    fn discard(&mut self, chunk: &[u8]) {
        if self.oversized_start.is_none() {
            let start = self.bytes.iter().chain(chunk).take(END_BYTES);
            self.oversized_start = Some(start.copied().collect());
        }
        let end_of = |bytes: &[u8]| bytes[bytes.len().saturating_sub(END_BYTES)..].to_vec();
        self.bytes = [end_of(&self.bytes), end_of(chunk)].concat();
        self.memory = None;
    }

    async fn reserve_memory(&mut self, bytes: usize) {
        let receiver = self.receiver;
        let via = self.via;
        let memory = self.memory.get_or_insert_with(|| {
            let allowance = match via.and_then(|id| receiver.pending.cause(id)) {
                Some(cause) => cause.allowance.clone(),
                None => receiver.memory.allowance(&receiver.holder),
            };
            ChargedMemory {
                reservation: Arc::new(allowance.open()),
                allowance,
            }
        });
        let resizing = memory.reservation.resize(&memory.allowance, bytes);
        wait_with_deadlines_paused(receiver, via, resizing, || false).await;
    }

    /// Hands the messages that `parse` finds to the receiver, and returns whether there were any.
    pub async fn deliver(self, parse: fn(&Bytes) -> Vec<Json>) -> bool {
        let receiver = self.receiver;
        if let Some(start) = &self.oversized_start {
            if let Some(id) = id_of_long_reply(start, &self.bytes) {
                let too_large = receiver.size_limit.exceeded();
                receiver.pending.answer(id, Err(too_large));
            }
            return true;
        }
        let text = match simdutf8::basic::from_utf8(&self.bytes) {
            Ok(_) => self.bytes,
            Err(_) => String::from_utf8_lossy(&self.bytes)
                .into_owned()
                .into_bytes(),
        };
        let length = text.len();
        let bytes = match &self.memory {
            Some(memory) => memory.reservation.clone().attach(text),
            None => text.into(),
        };
        let messages = if length < PARSE_OFF_THREAD_BYTES {
            parse(&bytes)
        } else {
            let parsing = cpu::run(Lane::Parsing, &receiver.holder, move |_| parse(&bytes));
            Box::pin(parsing).await
        };
        if let Some(memory) = self.memory.filter(|_| self.via.is_none())
            && let Some(id) = messages.first().and_then(reply_id)
            && !Box::pin(charge_to_caller(receiver, id, &memory.reservation, length)).await
        {
            receiver.pending.answer(id, Err(Error::Unread));
            return true;
        }
        let found_any = !messages.is_empty();
        for message in messages {
            receiver.receive(message, self.via);
        }
        found_any
    }
}

/// Charges a reply's memory to its caller, who on a shared stream is known only once the reply is
/// complete. Reading stops meanwhile. It returns false if the reply must be dropped.
async fn charge_to_caller(
    receiver: &Receiver,
    id: i64,
    reservation: &Reservation,
    bytes: usize,
) -> bool {
    let Some(cause) = receiver.pending.cause(id) else {
        return true;
    };
    let allowance = &cause.allowance;
    // Another batch of this caller's frees its memory only after its last reply, which is queued
    // behind this one.
    let must_go_first = |other: &Cause| {
        other.client.id.caller != cause.client.id.caller || allowance.waits_for(&other.allowance)
    };
    let holds_up_others =
        || receiver.pending.has_call(must_go_first) || allowance.is_anyone_shut_out();
    let gives_up = || {
        !receiver.pending.is_waiting(id)
            || (allowance.overdrawn_for() >= STUCK_AFTER && holds_up_others())
    };
    let resizing = reservation.resize(allowance, bytes);
    wait_with_deadlines_paused(receiver, None, resizing, gives_up).await
}

/// Waits for `memory`, and returns whether it came. The server cannot answer while we do not read,
/// so the wait counts neither against the calls' deadlines nor as the server's silence.
async fn wait_with_deadlines_paused(
    receiver: &Receiver,
    via: Option<i64>,
    memory: impl Future<Output = ()>,
    gives_up: impl Fn() -> bool,
) -> bool {
    let mut memory = std::pin::pin!(memory);
    if (&mut memory).now_or_never().is_some() {
        return true;
    }
    while !gives_up() {
        let _stopped = receiver.pending.pause_calls(via);
        receiver.pending.reset_silence();
        if timeout(POLL_INTERVAL, &mut memory).await.is_ok() {
            return true;
        }
    }
    false
}

fn reply_id(message: &Json) -> Option<i64> {
    let fields = message.object().filter(|fields| !fields.has("method"))?;
    our_id(&fields.read("id")?)
}

/// Finds the id of an oversized reply. SDKs write it either before the result or last of all.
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
        .trim_start_matches([':', ' ', '"'])
        .split(|character: char| !character.is_ascii_digit())
        .next()?;
    digits.parse().ok()
}

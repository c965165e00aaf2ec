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
/// Checking a message this large takes long enough to hold up other requests.
const SLOW_TO_PARSE: usize = 2 << 20;
/// A caller who has been past the budget for this long may not hold up the replies of others.
const STUCK_AFTER: Duration = Duration::from_secs(2);
const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// A message that is arriving.
pub struct Gathering<'a> {
    receiver: &'a Receiver,
    /// The request on whose own stream it comes.
    via: Option<i64>,
    bytes: Vec<u8>,
    room: Option<Room>,
    /// The start of a message that is too large. Of the rest, only the end is kept.
    oversized_start: Option<Vec<u8>>,
}

struct Room {
    allowance: Allowance,
    reservation: Arc<Reservation>,
}

impl<'a> Gathering<'a> {
    /// A message of which nothing has come yet.
    pub fn new(receiver: &'a Receiver, via: Option<i64>) -> Self {
        Self {
            receiver,
            via,
            bytes: Vec::new(),
            room: None,
            oversized_start: None,
        }
    }

    /// The bytes so far.
    pub fn so_far(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Whether the message is too large, and is being passed over.
    pub fn is_oversized(&self) -> bool {
        self.oversized_start.is_some()
    }

    /// Waits for the room for a message of this length.
    pub async fn expect(&mut self, length: usize) -> Result<(), Error> {
        if length > self.receiver.size_limit.of_a_message() {
            return Err(self.receiver.size_limit.exceeded());
        }
        if length > SMALL_RESULT {
            Box::pin(self.make_room(length)).await;
        }
        self.bytes.reserve_exact(length - self.bytes.len());
        Ok(())
    }

    /// Adds the next bytes, once there is room. On a request's own stream, it fails as soon as they
    /// are too many. A shared stream must be read on, for the other calls' sake.
    pub async fn push(&mut self, chunk: &[u8]) -> Result<(), Error> {
        let limit = self.receiver.size_limit.of_a_message();
        let length = self.bytes.len() + chunk.len();
        if self.is_oversized() || (length > limit && self.via.is_none()) {
            self.pass_over(chunk);
            return Ok(());
        }
        if length > self.bytes.capacity() {
            let doubled = limit.min(2 * self.bytes.capacity());
            let ceiling = if length <= SMALL_RESULT {
                SMALL_RESULT
            } else {
                limit
            };
            self.expect(length.max(doubled.min(ceiling))).await?;
        }
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    fn pass_over(&mut self, chunk: &[u8]) {
        if self.oversized_start.is_none() {
            let start = self.bytes.iter().chain(chunk).take(END_BYTES);
            self.oversized_start = Some(start.copied().collect());
        }
        let end_of = |bytes: &[u8]| bytes[bytes.len().saturating_sub(END_BYTES)..].to_vec();
        self.bytes = [end_of(&self.bytes), end_of(chunk)].concat();
        self.room = None;
    }

    async fn make_room(&mut self, bytes: usize) {
        let receiver = self.receiver;
        let via = self.via;
        let room = self.room.get_or_insert_with(|| {
            let allowance = match via.and_then(|id| receiver.pending.cause(id)) {
                Some(cause) => cause.allowance.clone(),
                None => receiver.memory.allowance(&receiver.holder),
            };
            Room {
                reservation: Arc::new(allowance.open()),
                allowance,
            }
        });
        let resizing = room.reservation.resize(&room.allowance, bytes);
        wait_with_clocks_stopped(receiver, via, resizing, || false).await;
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
        let bytes = match &self.room {
            Some(room) => room.reservation.clone().attach(text),
            None => text.into(),
        };
        let messages = if length < SLOW_TO_PARSE {
            parse(&bytes)
        } else {
            let parsing = cpu::run(Lane::Parsing, &receiver.holder, move |_| parse(&bytes));
            Box::pin(parsing).await
        };
        if let Some(room) = self.room.filter(|_| self.via.is_none())
            && let Some(id) = messages.first().and_then(reply_id)
            && !Box::pin(hand_over(receiver, id, &room.reservation, length)).await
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

/// On a shared stream, only the whole reply shows whose it is. Its room then becomes that caller's,
/// and nothing more is read until it has. It returns false if the reply must be given up.
async fn hand_over(receiver: &Receiver, id: i64, reservation: &Reservation, bytes: usize) -> bool {
    let Some(cause) = receiver.pending.cause(id) else {
        return true;
    };
    let allowance = &cause.allowance;
    // The caller's other batch cannot free its room before its last reply, which is behind this
    // one.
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
    wait_with_clocks_stopped(receiver, None, resizing, gives_up).await
}

/// While we do not read, the server cannot answer. So that time counts neither against its calls
/// nor as its silence. It returns whether `room` came.
async fn wait_with_clocks_stopped(
    receiver: &Receiver,
    via: Option<i64>,
    room: impl Future<Output = ()>,
    gives_up: impl Fn() -> bool,
) -> bool {
    let mut room = std::pin::pin!(room);
    if (&mut room).now_or_never().is_some() {
        return true;
    }
    while !gives_up() {
        let _stopped = receiver.pending.pause_calls(via);
        receiver.pending.note_life();
        if timeout(LOOK_AGAIN, &mut room).await.is_ok() {
            return true;
        }
    }
    false
}

fn reply_id(message: &Json) -> Option<i64> {
    let fields = message.object().filter(|fields| !fields.has("method"))?;
    our_id(&fields.read("id")?)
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
        .trim_start_matches([':', ' ', '"'])
        .split(|character: char| !character.is_ascii_digit())
        .next()?;
    digits.parse().ok()
}

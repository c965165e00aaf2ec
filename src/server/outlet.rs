//! The queue of messages on their way to one stream of a client's.

use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};

use futures_util::Stream;
use tokio::sync::mpsc;

use crate::limits::{Holder, SMALL_RESULT, SlotGuard, Slots};
use crate::protocol::{Json, Message, Request, RpcError, code};

/// A stream's notifications beyond this many unread bytes are dropped, so that a slow reader holds
/// up nobody.
const MAX_NOTIFICATION_BYTES: usize = 1 << 20;
/// The limit for all clients' unread messages together. Large results have a limit of their own.
const MAX_UNREAD_BYTES: usize = 32 << 20;
/// What a message takes in memory beside its text.
const BYTES_PER_MESSAGE: usize = 256;
const MAX_UNREAD_REPLIES: usize = 256;

static UNREAD_BYTES: LazyLock<Slots> = LazyLock::new(Slots::default);

/// The sending end.
#[derive(Clone)]
pub struct Outlet {
    queue: mpsc::UnboundedSender<Queued>,
    unread: Arc<Unread>,
}

/// The end that a transport reads.
pub struct Outflow {
    queue: mpsc::UnboundedReceiver<Queued>,
    unread: Arc<Unread>,
}

#[derive(Default)]
struct Unread {
    caller: Holder,
    notification_bytes: AtomicUsize,
    replies: AtomicUsize,
}

/// A message for which memory has been reserved.
pub struct Queued {
    json: Json,
    is_notification: bool,
    room: SlotGuard,
}

/// Reserves memory for a message of this many bytes, to be held until the caller has read it.
pub fn reserve_unread(bytes: usize, caller: &Holder) -> Option<SlotGuard> {
    UNREAD_BYTES.take_many(caller, bytes + BYTES_PER_MESSAGE, MAX_UNREAD_BYTES)
}

/// Returns the error that an upstream gets when there is no memory for its question.
pub fn backlog_error() -> RpcError {
    let limit = MAX_UNREAD_BYTES >> 20;
    let message = format!("The client cannot be asked: clients have {limit} MiB still to read");
    RpcError::new(code::OVERLOADED, message)
}

impl Outlet {
    /// Makes a queue for one of this caller's clients.
    pub fn channel(caller: &Holder) -> (Self, Outflow) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let unread = Arc::new(Unread {
            caller: caller.clone(),
            ..Unread::default()
        });
        let outlet = Self {
            queue: sender,
            unread: unread.clone(),
        };
        let outflow = Outflow {
            queue: receiver,
            unread,
        };
        (outlet, outflow)
    }

    /// Queues a reply, or anything else that must arrive.
    pub fn send(&self, message: impl Into<Json>) {
        let json = message.into();
        let bytes = json.size().min(SMALL_RESULT) + BYTES_PER_MESSAGE;
        self.unread.replies.fetch_add(1, Relaxed);
        self.push(Queued {
            json,
            is_notification: false,
            room: UNREAD_BYTES.take_anyway(&self.unread.caller, bytes, MAX_UNREAD_BYTES),
        });
    }

    /// Whether the client has so many unread replies that no more requests should be taken.
    pub fn is_backed_up(&self) -> bool {
        match self.unread.replies.load(Relaxed) {
            0 => false,
            MAX_UNREAD_REPLIES.. => true,
            _ => !UNREAD_BYTES.has_room_for(&self.unread.caller, MAX_UNREAD_BYTES),
        }
    }

    /// Queues a notification, unless the client is far behind.
    pub fn offer(&self, notification: Request) {
        if let Some(queued) = self.admit(Message::Notification(notification)) {
            self.push(queued);
        }
    }

    /// Reserves memory for a notification or a question, which `push` then queues.
    pub fn admit(&self, message: Message) -> Option<Queued> {
        let unread = &*self.unread;
        let is_notification = matches!(message, Message::Notification(_));
        if is_notification && unread.notification_bytes.load(Relaxed) >= MAX_NOTIFICATION_BYTES {
            return None;
        }
        let json = Json::from(message);
        let room = reserve_unread(json.size(), &unread.caller)?;
        if is_notification {
            unread.notification_bytes.fetch_add(room.count(), Relaxed);
        } else {
            unread.replies.fetch_add(1, Relaxed);
        }
        Some(Queued {
            // A slice would keep the whole of the upstream's message.
            json: json.detached(),
            is_notification,
            room,
        })
    }

    /// Queues what `admit` gave.
    pub fn push(&self, message: Queued) {
        let _ = self.queue.send(message);
    }

    /// Whether the transport still reads the queue.
    pub fn is_open(&self) -> bool {
        !self.queue.is_closed()
    }
}

impl Outflow {
    /// Takes no more messages. Those in the queue can still be read.
    pub fn close(&mut self) {
        self.queue.close();
    }

    /// Whether no message waits.
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }
}

impl Stream for Outflow {
    type Item = Json;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Json>> {
        let Some(message) = std::task::ready!(self.queue.poll_recv(context)) else {
            return Poll::Ready(None);
        };
        if message.is_notification {
            let bytes = message.room.count();
            self.unread.notification_bytes.fetch_sub(bytes, Relaxed);
        } else {
            self.unread.replies.fetch_sub(1, Relaxed);
        }
        Poll::Ready(Some(message.json))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Object, RequestId};

    #[test]
    fn many_unread_streams_of_one_caller_are_bounded_together_and_spare_another() {
        let params = Object::default().with("data", "x".repeat(100_000).as_str());
        let log = || Request::new("notifications/message", params.clone());
        let question = || Message::Request(RequestId::Number(1), log());
        let streams: Vec<_> = (0..100)
            .map(|_| Outlet::channel(&"greedy".into()))
            .collect();
        for (outlet, _) in &streams {
            (0..20).for_each(|_| outlet.offer(log()));
        }
        let queued: usize = streams.iter().map(|(_, outflow)| outflow.queue.len()).sum();
        assert!((300..=MAX_UNREAD_BYTES / 100_000).contains(&queued));
        assert!(streams[99].0.admit(question()).is_none());

        let (modest, _outflow) = Outlet::channel(&"modest".into());
        assert!(modest.admit(question()).is_some());
    }
}

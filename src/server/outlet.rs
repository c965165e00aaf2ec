//! The queue of messages on their way to one stream of a client's.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll};

use futures_util::Stream;
use tokio::sync::mpsc;

use crate::protocol::{Json, Message, Request};

/// Notifications beyond this many unread bytes are dropped, so that a slow reader holds up nobody.
const MAX_UNREAD_BYTES: usize = 1 << 20;

#[derive(Default)]
struct Unread {
    notification_bytes: AtomicUsize,
    replies: AtomicUsize,
}

/// The sending end.
#[derive(Clone)]
pub struct Outlet {
    /// Each message goes with the bytes that it counts for, which are 0 unless it is a
    /// notification.
    queue: mpsc::UnboundedSender<(Json, usize)>,
    unread: Arc<Unread>,
}

/// The end that a transport reads.
pub struct Outflow {
    queue: mpsc::UnboundedReceiver<(Json, usize)>,
    unread: Arc<Unread>,
}

impl Outlet {
    /// A new queue.
    pub fn channel() -> (Self, Outflow) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let unread = Arc::<Unread>::default();
        (
            Self {
                queue: sender,
                unread: unread.clone(),
            },
            Outflow {
                queue: receiver,
                unread,
            },
        )
    }

    /// Queues a reply, a question or anything else that must arrive.
    pub fn send(&self, message: impl Into<Json>) {
        self.unread.replies.fetch_add(1, Relaxed);
        let _ = self.queue.send((message.into(), 0));
    }

    /// How many of the messages from `send` still wait.
    pub fn unread_replies(&self) -> usize {
        self.unread.replies.load(Relaxed)
    }

    /// Queues a notification, unless the client is far behind.
    pub fn offer(&self, notification: Request) {
        if self.unread.notification_bytes.load(Relaxed) < MAX_UNREAD_BYTES {
            let json = Json::from(Message::Notification(notification));
            let bytes = json.size();
            self.unread.notification_bytes.fetch_add(bytes, Relaxed);
            let _ = self.queue.send((json, bytes));
        }
    }

    /// Whether the stream is still there.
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
        let Some((json, bytes)) = std::task::ready!(self.queue.poll_recv(context)) else {
            return Poll::Ready(None);
        };
        match bytes {
            0 => self.unread.replies.fetch_sub(1, Relaxed),
            _ => self.unread.notification_bytes.fetch_sub(bytes, Relaxed),
        };
        Poll::Ready(Some(json))
    }
}

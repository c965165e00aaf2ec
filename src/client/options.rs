//! What the owner of a connection chooses: the era, the limits, and where questions go.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Cause, Error, Origin};
use crate::limits::ResultMemory;
use crate::protocol::{Answer, Capabilities, Downstream, Request, Silent};

/// Which era to try first.
#[derive(Clone, Copy, PartialEq)]
pub enum Approach {
    /// Discovery over Streamable HTTP. Elsewhere the handshake, since a method that they do not
    /// know makes some old servers exit.
    Usual,
    /// Discovery, for a server that is known to survive it.
    DiscoverFirst,
    /// The handshake, and nothing else.
    HandshakeOnly,
}

/// How to connect.
#[derive(Clone)]
pub struct Options {
    pub approach: Approach,
    /// What the handshake says that the client can do.
    pub capabilities: Capabilities,
    pub size_limit: SizeLimit,
    pub memory: ResultMemory,
    pub inbox: Arc<dyn Inbox>,
}

impl Options {
    /// For a command of our own, which declares nothing.
    pub fn plain(max_result_bytes: usize) -> Self {
        Self {
            approach: Approach::Usual,
            capabilities: Capabilities::default(),
            size_limit: SizeLimit::new(max_result_bytes),
            memory: ResultMemory::default(),
            inbox: Arc::new(AsksTheCaller),
        }
    }
}

/// Where a server's questions, and the notifications that the client does not use itself, go.
pub trait Inbox: Send + Sync {
    /// Takes a notification.
    fn notify(&self, notification: Request, origin: Origin);

    /// Takes a question. The future is dropped if the server withdraws it.
    fn ask(&self, question: Request, origin: Origin) -> BoxFuture<'static, Answer>;

    /// Sees the answer to a call before any later message is read.
    fn observe(&self, _cause: &Cause, _answer: &Answer) {}
}

/// The inbox of a command of our own, whose calls all have one user.
struct AsksTheCaller;

impl Inbox for AsksTheCaller {
    fn notify(&self, _: Request, _: Origin) {}

    fn ask(&self, question: Request, origin: Origin) -> BoxFuture<'static, Answer> {
        let calls = match origin {
            Origin::Call(cause) => vec![cause],
            Origin::Shared { running, .. } => running,
        };
        async move {
            let _waiting: Vec<_> = calls.iter().map(|call| call.deadline.pause()).collect();
            match calls.first() {
                Some(call) => call.downstream.request(question).await,
                None => Silent.request(question).await,
            }
        }
        .boxed()
    }
}

/// The largest result that is read. A reload may change it while connections are open.
#[derive(Clone, Default)]
pub struct SizeLimit(Arc<AtomicUsize>);

impl SizeLimit {
    /// A limit of this many bytes.
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }

    /// Changes the limit for every connection that shares it.
    pub fn set(&self, bytes: usize) {
        self.0.store(bytes, Relaxed);
    }

    /// The most to read of one message, which wraps its result in a little more.
    pub(super) fn of_a_message(&self) -> usize {
        self.0.load(Relaxed).saturating_add(64 << 10)
    }

    /// The error for a message that is larger.
    pub(super) fn exceeded(&self) -> Error {
        Error::TooLarge(self.0.load(Relaxed))
    }
}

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
    /// Discovery over Streamable HTTP, and the handshake elsewhere, since some old servers exit at
    /// an unknown method.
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
    /// The capabilities that the handshake declares.
    pub capabilities: Capabilities,
    pub size_limit: SizeLimit,
    pub memory: ResultMemory,
    pub inbox: Arc<dyn Inbox>,
}

impl Options {
    /// Returns the options for toolgate's own commands, which declare no capabilities.
    pub fn plain(max_result_bytes: usize) -> Self {
        Self {
            approach: Approach::Usual,
            capabilities: Capabilities::default(),
            size_limit: SizeLimit::new(max_result_bytes),
            memory: ResultMemory::default(),
            inbox: Arc::new(CommandInbox),
        }
    }
}

/// Receives a server's questions, and the notifications that `Client` does not handle itself.
pub trait Inbox: Send + Sync {
    fn notify(&self, notification: Request, origin: Origin);

    /// Takes a question. The future is dropped if the server withdraws it.
    fn ask(&self, question: Request, origin: Origin) -> BoxFuture<'static, Answer>;

    /// Sees the answer to a call before any later message is read.
    fn observe(&self, _cause: &Cause, _answer: &Answer) {}
}

/// Passes questions to the oldest running call. All the calls of a command have the same user.
struct CommandInbox;

impl Inbox for CommandInbox {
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
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(bytes.into()))
    }

    /// Changes the limit for every connection that shares it.
    pub fn set(&self, bytes: usize) {
        self.0.store(bytes, Relaxed);
    }

    /// Returns the limit for a whole message, which is a little larger than its result.
    pub(super) fn message_bytes(&self) -> usize {
        self.0.load(Relaxed).saturating_add(64 << 10)
    }

    /// Returns the error for a message over the limit.
    pub(super) fn exceeded(&self) -> Error {
        Error::TooLarge(self.0.load(Relaxed))
    }
}

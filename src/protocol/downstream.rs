//! The way back to a client.

use futures_util::future::BoxFuture;

use super::{Answer, Request, RpcError, code};

/// Carries progress, log messages and questions to the client whose call caused them.
pub trait Downstream: Send + Sync {
    /// Sends a notification, if the client wants it. It never waits, and keeps their order.
    fn notify(&self, notification: Request);

    /// Asks the client. It fails at once if the client cannot answer, and dropping the future
    /// withdraws the question.
    fn request(&self, _question: Request) -> BoxFuture<'_, Answer> {
        let refusal = RpcError::new(code::METHOD_NOT_FOUND, "This client takes no questions");
        Box::pin(std::future::ready(Err(refusal)))
    }
}

/// A client that is told nothing and answers nothing.
pub struct Silent;

impl Downstream for Silent {
    fn notify(&self, _: Request) {}
}

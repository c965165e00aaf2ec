//! The three ways to reach a server, behind one type.

use super::Error;
use super::child::Child;
use super::legacy::Legacy;
use super::outgoing::Outgoing;
use super::streamable::Streamable;

/// A transport. What arrives on it goes to its `Receiver`.
pub enum Link {
    Child(Child),
    Legacy(Legacy),
    Streamable(Streamable),
    #[cfg(test)]
    Scripted(super::scripted::Link),
}

impl Link {
    /// Sends a message. Over Streamable HTTP this lasts until a request's reply has been read.
    pub async fn send(&self, message: Outgoing) -> Result<(), Error> {
        match self {
            Self::Child(link) => link.send(message).await,
            Self::Legacy(link) => Box::pin(link.send(&message)).await,
            Self::Streamable(link) => Box::pin(link.send(&message)).await,
            #[cfg(test)]
            Self::Scripted(link) => link.send(&message),
        }
    }
}

//! Gives an id that an upstream chose a fixed size, so that a huge id costs no memory.

use sha2::{Digest, Sha256};

/// The SHA-256 digest of a task's or an elicitation's id.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct IdDigest([u8; 32]);

impl IdDigest {
    /// The digest of an id.
    pub fn of(id: &str) -> Self {
        Self(Sha256::digest(id).into())
    }
}

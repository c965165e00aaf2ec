//! An id that an upstream chose, in a form whose size it cannot choose.

use sha2::{Digest, Sha256};

/// Stands for the id of a task or an elicitation.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct IdDigest([u8; 32]);

impl IdDigest {
    /// The digest of an id.
    pub fn of(id: &str) -> Self {
        Self(Sha256::digest(id).into())
    }
}

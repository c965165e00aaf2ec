//! What the store keeps of a sign-in, and whom that stands for. Its JSON is a part of the store's
//! format.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::auth::{Caller, Keys, Rejection};
use crate::settings::Patterns;

/// Whom a token acts as.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// A key, by the hex digits of its token's hash.
    Key(String),
    /// A person, by the issuer's claims.
    Person(Value),
}

/// A client that has signed in, or a key that a caller has made.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Kept {
    /// The caller's id, by which a block finds it.
    pub caller: String,
    /// What the issuer called the person at the time, for the audit.
    pub person: Option<String>,
    /// This is set if a key has signed in. A person's claims are kept once for all their sign-ins.
    pub key_hash: Option<String>,
    /// What the client calls itself, or the caller their key.
    pub name: String,
    pub created_at: i64,
    /// A hash of the client's id.
    pub client: String,
    pub returns_to: String,
    pub is_console: bool,
    pub view: Option<String>,
    /// This is set until the code has been used.
    pub code: Option<Code>,
    /// The hashes of the tokens that are in force. There are several only until one is used.
    pub current: Vec<String>,
    /// The refresh token from which those came.
    pub previous: Option<Used>,
    /// What a key is narrowed to.
    pub tools: Option<Patterns>,
    pub read_only: bool,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Code {
    pub hash: String,
    pub challenge: String,
    pub is_used: bool,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Used {
    pub hash: String,
    pub at: i64,
}

impl Subject {
    /// Returns the caller, as if they had sent their own token.
    pub fn caller(&self, keys: &Keys) -> Result<Caller, Rejection> {
        match self {
            Self::Key(digits) => {
                let found = hex::FromHex::from_hex(digits)
                    .ok()
                    .and_then(|it| keys.find_by_hash(&it));
                found.unwrap_or(Err(Rejection::Invalid("the key that signed in is gone")))
            }
            Self::Person(claims) => keys.person_with(claims.clone()),
        }
    }

    pub(super) fn key_hash(&self) -> Option<String> {
        match self {
            Self::Key(digits) => Some(digits.clone()),
            Self::Person(_) => None,
        }
    }
}

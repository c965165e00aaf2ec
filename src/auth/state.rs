//! Signs the state that clients carry for us, so that it is theirs alone and cannot be changed.

use std::sync::LazyLock;
use std::time::Duration;

use rmcp::model::{RequestStateCodec, RequestStateError, SealOptions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use crate::settings::{Secret, Server};

/// Seals and opens state with `server.state_secret`.
pub struct StateSigner(RequestStateCodec);

#[derive(Debug, PartialEq)]
pub enum BadState {
    Expired,
    /// It was changed, made for another caller or use, or signed with another secret.
    NotOurs,
}

/// The process that holds something for a client, as signed state names it.
#[derive(Deserialize, Serialize)]
pub struct Replica(u32, Option<Url>);

static THIS_PROCESS: LazyLock<u32> = LazyLock::new(rand::random);

impl Replica {
    /// The advice for an operator when signed state reaches a process that cannot use it.
    pub const ADVICE: &str =
        "Replicas need the same server.state_secret, and each its own server.replica_url";

    pub fn this_one(settings: &Server) -> Self {
        let url = settings.replica_url.as_ref();
        Self(*THIS_PROCESS, url.map(|endpoint| endpoint.url().clone()))
    }

    pub fn is_this_one(&self) -> bool {
        self.0 == *THIS_PROCESS
    }

    /// The replica's URL, unless it is this process.
    pub fn url_if_other(self) -> Option<Url> {
        if self.is_this_one() { None } else { self.1 }
    }
}

impl StateSigner {
    /// With no secret, the state is valid in this process alone.
    pub fn new(secret: &Secret) -> Self {
        static OF_THIS_PROCESS: LazyLock<[u8; 32]> = LazyLock::new(rand::random);
        let key = secret
            .get()
            .map_or(*OF_THIS_PROCESS, |secret| Sha256::digest(secret).into());
        Self(RequestStateCodec::new_unchecked(key))
    }

    /// Seals `state`, so that it opens only with the same `binding`: its use, its caller and the
    /// like.
    pub fn seal(
        &self,
        state: &impl Serialize,
        binding: &[&str],
        lifetime: Option<Duration>,
    ) -> String {
        let binding = serde_json::to_vec(binding).unwrap_or_default();
        let options = SealOptions::new().associated_data(&binding);
        let options = lifetime.into_iter().fold(options, SealOptions::ttl);
        self.0
            .seal_with(&serde_json::to_vec(state).unwrap_or_default(), &options)
    }

    pub fn open<T: DeserializeOwned>(&self, sealed: &str, binding: &[&str]) -> Result<T, BadState> {
        let binding = serde_json::to_vec(binding).unwrap_or_default();
        self.0
            .open_json_with(sealed, &binding)
            .map_err(|error| match error {
                RequestStateError::Expired => BadState::Expired,
                _ => BadState::NotOurs,
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_opens_only_in_time_with_its_secret_and_its_binding() {
        let signer = |secret: &str| StateSigner::new(&secret.to_owned().into());
        let sealed = signer("one").seal(&7, &["a", "b"], None);
        assert_eq!(signer("one").open(&sealed, &["a", "b"]), Ok(7));
        assert_eq!(
            signer("two").open::<u8>(&sealed, &["a", "b"]),
            Err(BadState::NotOurs)
        );
        assert_eq!(
            signer("one").open::<u8>(&sealed, &["ab", ""]),
            Err(BadState::NotOurs)
        );

        let brief = signer("one").seal(&7, &[], Some(Duration::ZERO));
        std::thread::sleep(Duration::from_millis(5));
        assert_eq!(
            signer("one").open::<u8>(&brief, &[]),
            Err(BadState::Expired)
        );
    }
}

//! Encrypts what the store keeps secret, with AES-256-GCM under a key from `store.secret`.

use std::fs::File;
use std::io::Write;
use std::num::NonZeroU32;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use aws_lc_rs::pbkdf2::{self, PBKDF2_HMAC_SHA256};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Pool, Statement, StoreError};
use crate::limits::task;
use crate::secrets::Recipient;
use crate::settings::{self, StorePlace};

/// The rounds of PBKDF2, which slow down guessing a weak secret. They are a part of the format.
const ROUNDS: NonZeroU32 = NonZeroU32::MIN.saturating_add(99_999);
const PROOF: &str = "proof";
const READ_LOCK: &str = "SELECT value FROM store_info WHERE name = 'lock'";
const SET_LOCK: &str =
    "INSERT INTO store_info (name, value) VALUES ('lock', $1) ON CONFLICT DO NOTHING";

/// The key of one store.
pub struct Cipher {
    key: RandomizedNonceKey,
    /// The keys for other uses are derived from this.
    root: hmac::Key,
}

impl Cipher {
    /// The first secret that a store is used with stays its secret, and any other is refused. The
    /// store keeps a salt, and a text that was sealed under the right key.
    pub async fn unlock(pool: Arc<Pool>, settings: &settings::Store) -> Result<Self, StoreError> {
        let run = |statement| pool.clone().run(vec![statement]);
        let mut lock = run(Statement::new(READ_LOCK)).await?.pop();
        let (secret, origin) = secret(settings, lock.is_none())?;
        if lock.is_none() {
            let salt = hex::encode(rand::random::<[u8; 16]>());
            let proof = Self::derive(&secret, &salt).await?.seal(&PROOF, PROOF)?;
            let locking = Statement::new(SET_LOCK).bind(&format!("{salt} {proof}"));
            run(locking).await?;
            // Another process may have been first.
            lock = run(Statement::new(READ_LOCK)).await?.pop();
        }
        let lock = lock.map(|row| row.text(0)).transpose()?.unwrap_or_default();
        let (salt, proof) = lock.split_once(' ').unwrap_or_default();
        let cipher = Self::derive(&secret, salt).await?;
        cipher.open::<String>(proof, PROOF).map_err(|_| {
            StoreError(format!(
                "{origin} is not the secret that it was encrypted with. Nothing was changed"
            ))
        })?;
        Ok(cipher)
    }

    async fn derive(secret: &str, salt: &str) -> Result<Self, StoreError> {
        let secret = secret.as_bytes().to_vec();
        let salt = salt.as_bytes().to_vec();
        let deriving = task::off_thread(move || {
            let mut key = [0; 32];
            pbkdf2::derive(PBKDF2_HMAC_SHA256, ROUNDS, &salt, &secret, &mut key);
            key
        });
        Self::of_key(deriving.await)
    }

    pub fn of_key(key: [u8; 32]) -> Result<Self, StoreError> {
        let unfit = |_| StoreError("its key cannot be made".into());
        Ok(Self {
            key: RandomizedNonceKey::new(&AES_256_GCM, &key).map_err(unfit)?,
            root: hmac::Key::new(hmac::HMAC_SHA256, &key),
        })
    }

    /// Returns a key for one use, which shows nothing of this one or of any other.
    pub fn derived_key(&self, purpose: &str) -> [u8; 32] {
        let mut key = [0; 32];
        key.copy_from_slice(hmac::sign(&self.root, purpose.as_bytes()).as_ref());
        key
    }

    /// Encrypts a value so that it opens only under the same `row`, and cannot be moved to another.
    pub fn seal(&self, value: &impl Serialize, row: &str) -> Result<String, StoreError> {
        Ok(BASE64_STANDARD.encode(self.seal_bytes(value, row)?))
    }

    pub fn seal_bytes(&self, value: &impl Serialize, row: &str) -> Result<Vec<u8>, StoreError> {
        let sealed = serde_json::to_vec(value).ok().and_then(|mut bytes| {
            let nonce = self
                .key
                .seal_in_place_append_tag(Aad::from(row), &mut bytes);
            Some([nonce.ok()?.as_ref(), bytes.as_slice()].concat())
        });
        sealed.ok_or_else(|| StoreError("a value cannot be encrypted".into()))
    }

    pub fn open<T: DeserializeOwned>(&self, sealed: &str, row: &str) -> Result<T, StoreError> {
        let bytes = BASE64_STANDARD.decode(sealed).ok();
        let opened = bytes.and_then(|bytes| self.open_bytes(bytes, row));
        opened.ok_or_else(|| StoreError("one of its rows cannot be decrypted".into()))
    }

    pub fn open_bytes<T: DeserializeOwned>(&self, mut bytes: Vec<u8>, row: &str) -> Option<T> {
        let (nonce, rest) = bytes.split_at_mut_checked(NONCE_LEN)?;
        let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
        let plain = self.key.open_in_place(nonce, Aad::from(row), rest).ok()?;
        serde_json::from_slice(plain).ok()
    }
}

/// The secret, and what a message calls the place that it came from.
fn secret(settings: &settings::Store, is_new: bool) -> Result<(String, String), StoreError> {
    match (settings.secret.get(), &settings.place) {
        (Some(secret), _) => Ok((secret.into(), "store.secret".into())),
        (None, StorePlace::File(database)) => {
            let path = key_file_of(database);
            let secret = read_key_file(&path, is_new).map_err(|error| {
                StoreError(format!(
                    "its key file {} cannot be read: {error}. Restore that, or set store.secret \
                     as it was. Nothing was changed",
                    path.display()
                ))
            })?;
            Recipient::Nobody.remember(&secret);
            Ok((secret, path.display().to_string()))
        }
        (None, _) => Err(StoreError("store.secret is not set".into())),
    }
}

/// Where a SQLite store's secret is kept if `store.secret` is not set.
pub fn key_file_of(database: &Path) -> PathBuf {
    database.with_added_extension("key")
}

/// An empty file counts as none, since one may have been made to keep children from its place.
fn read_key_file(path: &Path, may_make: bool) -> std::io::Result<String> {
    let is_empty = || !path.metadata().is_ok_and(|file| file.len() > 0);
    if may_make && is_empty() {
        let mut options = File::options();
        let mut file = options.append(true).create(true).mode(0o600).open(path)?;
        // Another process may be making the key too.
        file.lock()?;
        if is_empty() {
            file.write_all(hex::encode(rand::random::<[u8; 32]>()).as_bytes())?;
            file.sync_all()?;
        }
    }
    match std::fs::read_to_string(path)?.trim() {
        "" => Err(std::io::Error::other("it is empty")),
        secret => Ok(secret.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_value_opens_only_in_its_own_row() {
        let cipher = Cipher::derive("secret", "salt").await.unwrap();
        let sealed = cipher.seal(&"token", "ana").unwrap();
        assert_eq!(cipher.open::<String>(&sealed, "ana").unwrap(), "token");
        assert!(cipher.open::<String>(&sealed, "ben").is_err());
        assert!(cipher.open::<String>(&sealed[..8], "ana").is_err());
    }
}

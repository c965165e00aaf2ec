//! Turns a bearer token into a caller.

use std::net::IpAddr;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::caller::{Caller, Grant, address_name};
use crate::settings::Settings;

pub struct Keys {
    by_hash: Vec<([u8; 32], Caller)>,
    /// Present only while authentication is off.
    anonymous: Option<Caller>,
}

impl Keys {
    pub fn new(settings: &Settings) -> Self {
        let default = settings.auth.access_token.get();
        let default =
            default.map(|token| (Sha256::digest(token).into(), Caller::new("key:default", Grant::everything())));
        Self { by_hash: default.into_iter().collect(), anonymous: (!settings.needs_token()).then(Caller::local) }
    }

    pub fn anonymous(&self, address: IpAddr) -> Option<Caller> {
        self.anonymous.clone().map(|caller| Caller { name: address_name(address), ..caller })
    }

    /// Compares digests, all of them and in constant time, so timing shows neither a token's length nor its start.
    pub fn find(&self, token: &[u8]) -> Option<Caller> {
        let digest = Sha256::digest(token);
        let matching = self.by_hash.iter().filter(|(hash, _)| hash.ct_eq(digest.as_slice()).into());
        matching.fold(None, |_, (_, caller)| Some(caller)).cloned()
    }
}

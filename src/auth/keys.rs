//! Turns a bearer token into a caller.

use std::net::IpAddr;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::{Caller, Grant, Verifier, address_name};
use crate::settings::Settings;

#[derive(Default)]
pub struct Keys {
    by_hash: Vec<([u8; 32], Caller)>,
    /// Present only while authentication is off.
    anonymous: Option<Caller>,
    pub oauth: Option<Verifier>,
}

impl Keys {
    /// A key with the name and token that it had `before` keeps its calls and streams.
    pub fn new(settings: &Settings, before: &Self) -> Self {
        let default = settings
            .auth
            .access_token
            .get()
            .map(|token| ("default", Sha256::digest(token).into(), Grant::everything()));
        let named = settings.keys.iter().filter_map(|(name, key)| {
            let grant = Grant {
                tools: vec![key.tools.clone()],
                resources: vec![key.resources.clone()],
                admin: key.admin,
                per_minute: key.per_minute,
            };
            Some((name.as_str(), key.hash().ok()?, grant))
        });
        let entry = |(name, hash, grant)| {
            let mut caller = Caller::new(format!("key:{name}"), grant);
            if let Some(same) = before.same(&hash, &caller) {
                caller.revoked = same.revoked.clone();
            }
            (hash, caller)
        };
        let oauth = settings
            .oauth
            .as_ref()
            .map(|oauth| Verifier::new(oauth, before.oauth.as_ref()));
        let anonymous = (!settings.needs_token())
            .then(|| before.anonymous.clone().unwrap_or_else(Caller::local));
        Self {
            by_hash: default.into_iter().chain(named).map(entry).collect(),
            anonymous,
            oauth,
        }
    }

    fn same(&self, hash: &[u8; 32], caller: &Caller) -> Option<&Caller> {
        self.by_hash
            .iter()
            .find(|(own_hash, own)| own_hash == hash && own.name == caller.name)
            .map(|(_, own)| own)
    }

    /// Stops the calls and streams of every key that is not among the `current` ones.
    pub fn revoke_all_but(&self, current: &Self) {
        if let Some(old) = self
            .oauth
            .as_ref()
            .filter(|old| !current.oauth.as_ref().is_some_and(|new| new.continues(old)))
        {
            old.revoked.cancel();
        }
        let gone = self
            .by_hash
            .iter()
            .filter(|(hash, caller)| current.same(hash, caller).is_none())
            .map(|(_, caller)| caller);
        gone.chain(
            self.anonymous
                .iter()
                .filter(|_| current.anonymous.is_none()),
        )
        .for_each(|caller| caller.revoked.cancel());
    }

    pub fn anonymous(&self, address: IpAddr) -> Option<Caller> {
        self.anonymous.clone().map(|caller| Caller {
            name: address_name(address),
            ..caller
        })
    }

    /// Compares digests, all of them and in constant time, so timing shows neither a token's length nor its start.
    pub fn find(&self, token: &[u8]) -> Option<Caller> {
        let digest = Sha256::digest(token);
        let matching = self
            .by_hash
            .iter()
            .filter(|(hash, _)| hash.ct_eq(digest.as_slice()).into());
        matching
            .fold(None, |_, (_, caller)| Some(caller))
            .filter(|_| !token.is_empty())
            .cloned()
    }
}

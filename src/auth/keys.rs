//! Turns a bearer token into a caller.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::blocks::Blocks;
use super::grant::Maker;
use super::{Caller, Grant, Rejection, Verifier, address_name};
use crate::protocol::CallerId;
use crate::settings::{self, Profile, Settings, Spec, Withdrawn};

/// The credentials that the settings accept.
#[derive(Default)]
pub struct Keys {
    /// The keys by their tokens' hashes. How long a search takes shows nothing of a token, since
    /// nobody can choose a token for its hash.
    by_hash: HashMap<[u8; 32], Arc<Key>>,
    by_name: HashMap<Arc<str>, Arc<Key>>,
    /// This is present only while authentication is off.
    anonymous: Option<Caller>,
    pub oauth: Option<Verifier>,
    blocks: Blocks,
}

struct Key {
    token_hash: [u8; 32],
    caller: Caller,
    /// Its entry. That of `ACCESS_TOKEN` is empty.
    written: Arc<settings::Key>,
}

impl Key {
    fn is_in_force(&self) -> bool {
        !self.caller.revoked.is_cancelled()
    }
}

impl Keys {
    /// A key that has the same name and token in `before` keeps its running calls and streams.
    pub fn new(settings: &Settings, spec: &Spec, needs_token: bool, before: Option<&Self>) -> Self {
        let no_keys = Self::default();
        let before = before.unwrap_or(&no_keys);
        let anonymous = || before.anonymous.clone().unwrap_or_else(Caller::local);
        let oauth = settings.oauth.as_ref();
        let mut keys = Self {
            by_hash: HashMap::with_capacity(spec.keys.len()),
            by_name: HashMap::with_capacity(spec.keys.len()),
            anonymous: (!needs_token).then(anonymous),
            oauth: oauth.map(|oauth| Verifier::new(oauth, spec, before.oauth.as_ref())),
            blocks: Blocks::default(),
        };
        if let Some(token) = settings.auth.access_token.get() {
            let hash = Sha256::digest(token).into();
            let grant = Grant::everything();
            keys.add(before.successor("key:default", hash, grant, Arc::default()));
        }
        for (name, written) in &spec.keys {
            let id = format!("key:{name}");
            let earlier = before.by_name.get(&*id).filter(|key| key.is_in_force());
            if let Some(same) = earlier.filter(|key| Arc::ptr_eq(&key.written, written)) {
                keys.add(same.clone());
            } else if let Ok(hash) = written.hash() {
                let grant = Grant::of(vec![written.scope(name)]);
                keys.add(before.successor(&id, hash, grant, written.clone()));
            }
        }
        for (id, block) in &spec.blocks {
            keys.blocks.add(id);
            block.aliases.iter().for_each(|id| keys.blocks.add(id));
        }
        keys
    }

    fn add(&mut self, key: Arc<Key>) {
        self.by_name.insert(key.caller.name.clone(), key.clone());
        self.by_hash.insert(key.token_hash, key);
    }

    /// Makes a key, which takes over the calls and streams of ours with the same name and token.
    fn successor(
        &self,
        id: &str,
        token_hash: [u8; 32],
        grant: Grant,
        written: Arc<settings::Key>,
    ) -> Arc<Key> {
        let mut key = Key {
            token_hash,
            caller: Caller::new(id, grant),
            written,
        };
        key.caller.identity = Some(format!("key {}", hex::encode(token_hash)).into());
        if let Some(same) = self.same_as(&key) {
            key.caller.revoked = same.caller.revoked.clone();
        }
        Arc::new(key)
    }

    fn same_as(&self, other: &Key) -> Option<&Arc<Key>> {
        let key = self.by_hash.get(&other.token_hash);
        key.filter(|key| key.caller.name == other.caller.name && key.is_in_force())
    }

    /// Ends what a refused reload would have taken away, together with its calls and streams.
    pub fn end(&self, withdrawn: &Withdrawn) {
        match withdrawn {
            Withdrawn::Key(name) => {
                let key = self.by_name.get(&*format!("key:{name}"));
                key.inspect(|key| key.caller.revoked.cancel());
            }
            Withdrawn::Scope(table) => self.oauth.iter().for_each(|it| it.grants.end(table)),
            Withdrawn::Blocked(id) => self.blocks.add(id),
        }
    }

    /// Stops the calls and streams of every credential that is not among the `current` ones.
    pub fn revoke_all_but(&self, current: &Self) {
        if let Some(old) = &self.oauth
            && !current.oauth.as_ref().is_some_and(|new| new.continues(old))
        {
            old.revoked.cancel();
        }
        if let (Some(anonymous), None) = (&self.anonymous, &current.anonymous) {
            anonymous.revoked.cancel();
        }
        let keys = self.by_hash.values();
        let is_kept = |key: &Arc<Key>| {
            current
                .by_hash
                .get(&key.token_hash)
                .is_some_and(|it| Arc::ptr_eq(it, key))
        };
        for gone in keys.filter(|key| !is_kept(key) && current.same_as(key).is_none()) {
            gone.caller.revoked.cancel();
        }
    }

    /// Stops the calls and streams of those who are blocked, and of keys whose maker is gone.
    pub fn cut_off_the_blocked(&self) {
        if let Some(oauth) = &self.oauth {
            oauth.people.cut_off(&self.blocks);
        }
        for key in self.by_hash.values() {
            if self.is_blocked(key) || self.maker_of(key).is_err() {
                key.caller.revoked.cancel();
            }
        }
    }

    /// Returns the only caller that these credentials let in, if they let in only one.
    pub fn sole_caller(&self) -> Option<CallerId> {
        let mut keys = self.by_hash.values();
        match (keys.next(), keys.next(), &self.oauth) {
            (None, _, None) => Some(CallerId::local()),
            (Some(only), None, None) => Some(only.caller.id()),
            _ => None,
        }
    }

    /// The caller at this address, while authentication is off.
    pub fn anonymous(&self, address: IpAddr) -> Option<Caller> {
        let caller = self.anonymous.clone()?;
        Some(Caller {
            name: address_name(address),
            ..caller
        })
    }

    /// The caller of the key that has this token, if one has.
    pub fn find(&self, token: &[u8]) -> Option<Result<Caller, Rejection>> {
        self.find_by_hash(&Sha256::digest(token).into())
            .filter(|_| !token.is_empty())
    }

    pub(super) fn find_by_hash(&self, hash: &[u8; 32]) -> Option<Result<Caller, Rejection>> {
        self.caller_of(self.by_hash.get(hash)?)
    }

    pub fn has_keys(&self) -> bool {
        !self.by_hash.is_empty()
    }

    /// The caller of whom the issuer has made these claims.
    pub(super) fn person_with(&self, claims: Value) -> Result<Caller, Rejection> {
        let oauth = self
            .oauth
            .as_ref()
            .ok_or(Rejection::Invalid("the settings have no issuer"))?;
        oauth.admit(oauth.login(claims)?, &self.blocks)
    }

    /// The caller that an issuer's token stands for, if there is an issuer.
    pub async fn verify(
        &self,
        token: &[u8],
        view: Option<&str>,
    ) -> Option<Result<Caller, Rejection>> {
        let oauth = self.oauth.as_ref()?;
        let login = oauth.verify(token, view).await;
        Some(login.and_then(|login| oauth.admit(login, &self.blocks)))
    }

    /// The caller with this profile, as if they had sent their token. It is `None` if there is no
    /// such key, or no issuer.
    pub fn acting_as(&self, profile: &Profile) -> Option<Result<Caller, Rejection>> {
        match profile.id.split_once(':')? {
            ("key", _) => self.caller_of(self.by_name.get(&*profile.id)?),
            ("oauth" | "group", _) => {
                let login = profile.clone().into();
                Some(self.oauth.as_ref()?.admit(login, &self.blocks))
            }
            _ => None,
        }
    }

    /// Updates the caller's grant, since a call or a stream may outlast the policy under which it
    /// began. A local or anonymous caller may always use everything.
    pub fn refresh(&self, caller: &mut Caller) {
        if caller.revoked.is_cancelled() {
            caller.grant = Arc::default();
        } else if let Some(login) = &caller.login {
            caller.grant = self.grant_of_person(&login.profile).unwrap_or_default();
        } else if caller.identity.is_some() {
            let key = self.by_name.get(&caller.name);
            let key = key.filter(|key| key.caller.identity == caller.identity);
            let grant = key.and_then(|key| self.grant_of(key).ok());
            caller.grant = grant.unwrap_or_default();
        }
        caller.narrow_to_its_sign_in();
    }

    fn grant_of_person(&self, person: &Profile) -> Option<Arc<Grant>> {
        let grant = self.oauth.as_ref()?.grants.grant_for(person);
        (!grant.is_empty() && !self.blocks.has(person)).then(|| Arc::new(grant))
    }

    fn caller_of(&self, key: &Key) -> Option<Result<Caller, Rejection>> {
        match self.grant_of(key) {
            Ok(_) if !key.is_in_force() => None,
            Ok(grant) => {
                let mut caller = key.caller.clone();
                caller.grant = grant;
                Some(Ok(caller.ending_with_its_grant()))
            }
            Err(rejection) => Some(Err(rejection)),
        }
    }

    fn grant_of(&self, key: &Key) -> Result<Arc<Grant>, Rejection> {
        if self.is_blocked(key) {
            return Err(Rejection::Blocked(key.caller.name.clone()));
        }
        if key
            .written
            .expires
            .as_ref()
            .is_some_and(|it| it.has_passed())
        {
            return Err(Rejection::Invalid("the key has expired"));
        }
        let mut grant = key.caller.grant.clone();
        if let Some(maker) = self.maker_of(key)? {
            Arc::make_mut(&mut grant).maker = Some(Arc::new(maker));
        }
        Ok(grant)
    }

    fn is_blocked(&self, key: &Key) -> bool {
        let mut owner = key.written.owner.iter().chain(&key.written.owner_aliases);
        self.blocks.has_id(&key.caller.name) || owner.any(|owner| self.blocks.has_id(owner))
    }

    /// Returns a manager as a caller, unless they have been blocked or are no longer one.
    pub fn manager(&self, profile: &Profile) -> Option<Caller> {
        Some(Caller {
            grant: self.grant_of_manager(profile)?,
            login: Some(Arc::new(profile.clone().into())),
            ..Caller::new(&*profile.id, Grant::default())
        })
    }

    fn grant_of_manager(&self, profile: &Profile) -> Option<Arc<Grant>> {
        let grant = match self.by_name.get(&*profile.id) {
            Some(own) if own.written.maker.is_none() && own.is_in_force() => {
                self.grant_of(own).ok()
            }
            _ if profile.id.starts_with("oauth:") => self.grant_of_person(profile),
            _ => None,
        };
        grant.filter(|grant| grant.is_manager())
    }

    /// Returns the manager whose bounds a key shares. A key with a maker never makes another.
    fn maker_of(&self, key: &Key) -> Result<Option<Maker>, Rejection> {
        let Some(profile) = &key.written.maker else {
            return Ok(None);
        };
        let grant = self.grant_of_manager(profile);
        let why = "whoever made this key has been blocked, or is no longer a manager";
        Ok(Some(Maker {
            profile: profile.clone(),
            grant: grant.ok_or(Rejection::Invalid(why))?,
        }))
    }
}

//! Keeps the credentials that this process holds, and the recipients of each.
//!
//! A credential from the settings is never forgotten. After a reload has replaced it, it may still
//! be valid, and a call that began earlier may still repeat it.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use smart_default::SmartDefault;

use super::index::Index;
use super::recognize;

/// A shorter credential would match too much other text, and is not masked.
pub const MIN_CHARS: usize = 8;
/// A credential of this length is masked in what comes from any source. A shorter one may be an
/// ordinary word, so it is masked only in what comes from its recipient.
const DISTINCTIVE_CHARS: usize = 16;
/// Tokens that are no longer used stay masked until newer ones take more than this together.
const MAX_RETIRED_BYTES: usize = 1 << 20;

pub static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(RwLock::default);

/// Whom toolgate gives a credential.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Recipient {
    /// It is for toolgate itself, as a key's token is.
    Nobody,
    Upstream(Arc<str>),
    /// A built-in or declared tool.
    Tool(Arc<str>),
    /// Whichever tool a rule pins it for, by the rule's place in the settings.
    Rule(Arc<str>),
}

impl Recipient {
    /// Remembers a value that is known to be a credential.
    pub fn remember(&self, secret: &str) {
        self.remember_all(recognize::in_secret(secret));
    }

    /// Remembers the credentials in the value of a variable, header or argument, if it has any.
    pub fn remember_if_secret(&self, name: &str, value: &str) {
        self.remember_all(recognize::in_named_value(name, value));
    }

    /// Remembers the credentials in a URL, whose path may hold one too, as a webhook's does.
    pub fn remember_url(&self, url: &str) {
        self.remember_all(recognize::in_url(url));
    }

    /// Remembers the credentials in a URL whose path is public, such as an issuer's.
    pub fn remember_url_login(&self, url: &str) {
        self.remember_all(recognize::in_url_login(url));
    }

    /// Masks a token that an issuer has given us, for as long as the returned value lives and for
    /// a while after.
    pub fn hold(&self, token: &str) -> Option<IssuedToken> {
        if !is_long_enough(token) {
            return None;
        }
        let mut registry = REGISTRY.write();
        let (token, credential) = registry.add(token, self);
        credential.holders += 1;
        Some(IssuedToken(token))
    }

    fn remember_all(&self, secrets: Vec<String>) {
        for secret in secrets.iter().filter(|secret| is_long_enough(secret)) {
            let mut registry = REGISTRY.write();
            let (_, credential) = registry.add(secret, self);
            credential.is_in_settings = true;
        }
    }
}

/// Whether a credential can be masked at all.
pub fn is_long_enough(secret: &str) -> bool {
    secret.chars().count() >= MIN_CHARS
}

/// Whether a credential is masked in what comes from any source.
pub fn is_distinctive(secret: &str) -> bool {
    secret.chars().count() >= DISTINCTIVE_CHARS
}

/// Keeps a token masked while it is in use.
pub struct IssuedToken(Arc<str>);

impl Drop for IssuedToken {
    fn drop(&mut self) {
        REGISTRY.write().retire(&self.0);
    }
}

#[derive(SmartDefault)]
pub struct Registry {
    #[default(Index::for_spellings_of(DISTINCTIVE_CHARS))]
    pub distinctive: Index,
    #[default(Index::for_spellings_of(MIN_CHARS))]
    pub short: Index,
    credentials: HashMap<Arc<str>, Credential>,
    recipients_of_short: HashSet<Recipient>,
    /// The issued tokens that nothing else holds any more, with the oldest first.
    retired: VecDeque<Arc<str>>,
    retired_bytes: usize,
}

#[derive(Default)]
struct Credential {
    recipients: Vec<Recipient>,
    is_in_settings: bool,
    /// The number of its `IssuedToken`s and of its entries in `retired`.
    holders: usize,
}

impl Registry {
    /// Whether any of these recipients has been given a short credential.
    pub fn has_short_for(&self, recipients: &[Recipient]) -> bool {
        let has_one = |recipient| self.recipients_of_short.contains(recipient);
        recipients.iter().any(has_one)
    }

    /// Whether any of these recipients has been given this credential.
    pub fn was_given_to(&self, secret: &str, recipients: &[Recipient]) -> bool {
        let credential = self.credentials.get(secret);
        let mut its_own = credential.into_iter().flat_map(|it| &it.recipients);
        its_own.any(|recipient| recipients.contains(recipient))
    }

    fn index_for(&mut self, secret: &str) -> &mut Index {
        if is_distinctive(secret) {
            &mut self.distinctive
        } else {
            &mut self.short
        }
    }

    fn add(&mut self, secret: &str, recipient: &Recipient) -> (Arc<str>, &mut Credential) {
        let secret = match self.credentials.get_key_value(secret) {
            Some((known, _)) => known.clone(),
            None => {
                let new = Arc::from(secret);
                self.index_for(secret).insert(&new);
                new
            }
        };
        if !is_distinctive(&secret) {
            self.recipients_of_short.insert(recipient.clone());
        }
        let credential = self.credentials.entry(secret.clone()).or_default();
        if !credential.recipients.contains(recipient) {
            credential.recipients.push(recipient.clone());
        }
        (secret, credential)
    }

    /// Drops one holder of a token. The last one moves it to `retired`, where it stays masked,
    /// since a token that has been replaced may still be valid.
    fn retire(&mut self, token: &Arc<str>) {
        let credential = self.credentials.get(token);
        if credential.is_some_and(|credential| credential.holders > 1) {
            return self.release(token);
        }
        self.retired.push_back(token.clone());
        self.retired_bytes += room_for(token);
        while self.retired_bytes > MAX_RETIRED_BYTES
            && let Some(oldest) = self.retired.pop_front()
        {
            self.retired_bytes -= room_for(&oldest);
            self.release(&oldest);
        }
    }

    fn release(&mut self, token: &Arc<str>) {
        let Some(credential) = self.credentials.get_mut(token) else {
            return;
        };
        credential.holders -= 1;
        if credential.holders == 0 && !credential.is_in_settings {
            self.credentials.remove(token);
            self.index_for(token).remove(token);
        }
    }
}

/// Returns the bytes that a token counts for. Even a short one has spellings and windows.
fn room_for(token: &str) -> usize {
    token.len().max(1024)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::{Masked, scrub};

    #[test]
    fn a_token_in_use_stays_masked_while_retired_ones_make_room() {
        let token = |number: usize| format!("issued-token-number-{number:06}");
        let hold = |number| Recipient::Nobody.hold(&token(number));
        let _in_use = hold(0);
        drop(hold(0));
        let last = 2 * MAX_RETIRED_BYTES / room_for("");
        (1..=last).for_each(|number| drop(hold(number)));
        assert_eq!(scrub(&token(0)), Masked::Secret.marker());
        assert_eq!(scrub(&token(1)), token(1));
        assert_eq!(scrub(&token(last)), Masked::Secret.marker());
    }
}

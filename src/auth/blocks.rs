//! Knows who is cut off, and ends the calls of a person when they are.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;

use crate::settings::Profile;

/// Past this many people, those who have not been seen for a day are forgotten.
const USUAL_MAX_PEOPLE: usize = 10_000;
const FORGOTTEN_AFTER: Duration = Duration::from_secs(86_400);

/// The callers who are cut off.
#[derive(Default)]
pub struct Blocks(RwLock<HashSet<String>>);

impl Blocks {
    pub fn add(&self, id: &str) {
        self.0.write().insert(in_one_spelling(id));
    }

    pub fn is_empty(&self) -> bool {
        self.0.read().is_empty()
    }

    pub fn has_id(&self, id: &str) -> bool {
        let blocked = self.0.read();
        !blocked.is_empty() && blocked.contains(&in_one_spelling(id))
    }

    /// Whether this caller is blocked. A person is also known by their address and their name.
    pub fn has(&self, caller: &Profile) -> bool {
        let mut aliases = caller.email.iter().chain(&caller.name);
        !self.is_empty()
            && (self.has_id(&caller.id) || aliases.any(|it| self.has_id(&format!("oauth:{it}"))))
    }
}

/// Capitals do not count in an address.
pub(super) fn in_one_spelling(id: &str) -> String {
    if id.contains('@') {
        id.to_lowercase()
    } else {
        id.into()
    }
}

/// The people who have logged in, each with the token that ends their calls and streams.
#[derive(Default)]
pub struct People(Mutex<HashMap<String, Person>>);

struct Person {
    profile: Arc<Profile>,
    revoked: CancellationToken,
    seen: Instant,
}

impl People {
    /// Returns what ends this person's calls. It also fires with `of_everyone`.
    pub fn token_of(
        &self,
        profile: &Arc<Profile>,
        of_everyone: &CancellationToken,
    ) -> CancellationToken {
        let mut people = self.0.lock();
        if let Some(known) = people.get_mut(&profile.id) {
            known.profile = profile.clone();
            known.seen = Instant::now();
            return known.revoked.clone();
        }
        if people.len() >= USUAL_MAX_PEOPLE {
            people.retain(|_, person| person.seen.elapsed() < FORGOTTEN_AFTER);
        }
        let revoked = of_everyone.child_token();
        let person = Person {
            profile: profile.clone(),
            revoked: revoked.clone(),
            seen: Instant::now(),
        };
        people.insert(profile.id.clone(), person);
        revoked
    }

    /// Ends the calls and streams of those who are blocked.
    pub fn cut_off(&self, blocks: &Blocks) {
        let mut people = self.0.lock();
        for (_, person) in people.extract_if(|_, person| blocks.has(&person.profile)) {
            person.revoked.cancel();
        }
    }
}

//! What callers do with their own sign-ins: list them, end one, and make a key for a script.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::clients::plain_name;
use super::error::GrantError;
use super::kept::{Kept, Subject};
use super::server::SignIns;
use super::tokens::{self, KEY, hash, random_digits};
use crate::auth::company::{Person, RenewalError, owner_for};
use crate::auth::{Caller, Keys, Rejection};
use crate::settings::{Patterns, days};
use crate::store::{SignInKind, SignInRow, StoreError, millis, now_millis};

const MAX_KEYS: usize = 50;
const MAX_PATTERN_BYTES: usize = 4 << 10;

type Row = SignInRow<Kept>;

/// The key that a caller asks for.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    name: String,
    days: u32,
    /// Without this, it may use all that its caller may.
    tools: Option<Patterns>,
    #[serde(default)]
    read_only: bool,
}

impl SignIns {
    /// Returns a caller's clients and keys. Times are in milliseconds since 1970.
    pub async fn list(&self, caller: &Caller) -> Result<Vec<Value>, GrantError> {
        let lifetime = millis(self.settings.sign_in.token_lifetime());
        let current = caller.signed_in.as_ref().map(|it| &it.id);
        let describe = |row: Row| {
            let kept = row.content;
            json!({
                "id": row.id,
                "kind": row.kind.name(),
                "name": kept.name,
                "returns_to": kept.returns_to,
                "view": kept.view,
                "tools": kept.tools,
                "read_only": kept.read_only,
                "created_at": kept.created_at,
                "renewed_at": (row.token_until > 0).then(|| kept.created_at.max(row.token_until - lifetime)),
                "expires_at": row.expires_at,
                "is_this_one": current == Some(&row.id),
            })
        };
        let mut all = Vec::new();
        for kind in [SignInKind::Client, SignInKind::Key] {
            let rows: Vec<Row> = self.store.sign_ins(kind, Some(&owner_for(caller))).await?;
            let in_use = rows
                .into_iter()
                .filter(|row| !row.content.current.is_empty());
            all.extend(in_use.map(describe));
        }
        Ok(all)
    }

    /// Ends one of a caller's own clients or keys, and returns its name.
    pub async fn end_own(&self, caller: &Caller, id: &str) -> Result<String, GrantError> {
        let own = self
            .list(caller)
            .await?
            .into_iter()
            .find(|it| it["id"] == id);
        let own = own.ok_or_else(|| GrantError::request("You have no such client or key"))?;
        self.end(&owner_for(caller), Some(id)).await?;
        Ok(own["name"].as_str().unwrap_or_default().into())
    }

    /// Makes a key that acts as its caller, and returns its name and its token.
    pub async fn make_key(
        &self,
        caller: &Caller,
        wanted: NewKey,
    ) -> Result<(String, String), GrantError> {
        let owner = owner_for(caller);
        let name = plain_name(&wanted.name);
        let longest = self.settings.sign_in.key_days;
        let keys: Vec<Row> = self.store.sign_ins(SignInKind::Key, Some(&owner)).await?;
        let why = if longest == 0 {
            Some("People make no keys of their own here (sign_in.key_days)".into())
        } else if !(1..=longest).contains(&wanted.days) {
            Some(format!(
                "A key lasts 1 to {longest} days (sign_in.key_days)"
            ))
        } else if name.is_empty() {
            Some("Give the key a name".into())
        } else if json!(wanted.tools).to_string().len() > MAX_PATTERN_BYTES {
            Some("A key's list of tools may have 4 KiB".into())
        } else if wanted
            .tools
            .as_ref()
            .is_some_and(|it| it.excluded().next().is_some())
        {
            // A mistyped one would leave out nothing.
            Some("Name the tools that it may use. A key of your own takes no !pattern".into())
        } else {
            (keys.len() >= MAX_KEYS).then(|| format!("You have {MAX_KEYS} keys. End one first"))
        };
        if let Some(why) = why {
            return Err(GrantError::request(why));
        }
        let key_hash = caller.key_hash();
        if let (None, Some(company)) = (&key_hash, &self.company) {
            company.person(&owner).await.map_err(|error| match error {
                RenewalError::Ended => {
                    GrantError::request("Sign in with the company's login first")
                }
                other => other.into(),
            })?;
        }
        let id = random_digits();
        let token = tokens::write(KEY, &id, &random_digits(), self.sealer().await?);
        let row = Row {
            kind: SignInKind::Key,
            id,
            owner,
            version: 0,
            token_until: 0,
            expires_at: now_millis() + millis(days(wanted.days)),
            content: Kept {
                caller: caller.name.to_string(),
                person: caller.display_name().map(Into::into),
                key_hash,
                name: name.clone(),
                created_at: now_millis(),
                current: vec![hash(&token)],
                tools: wanted.tools,
                read_only: wanted.read_only,
                ..Kept::default()
            },
        };
        self.store.put_sign_in(&row).await?;
        Ok((name, token))
    }

    /// Ends for good the clients and keys of those who are blocked, so that lifting a block does not
    /// bring back what may have been stolen.
    pub async fn end_those_of_the_blocked(&self, keys: &Keys) -> Result<(), StoreError> {
        let is_blocked =
            |found: Result<Caller, Rejection>| matches!(found, Err(Rejection::Blocked(_)));
        let mut owners = HashSet::new();
        let people: Vec<SignInRow<Person>> = self.store.sign_ins(SignInKind::Person, None).await?;
        for row in people {
            owners.extend(is_blocked(keys.person_with(row.content.claims)).then_some(row.owner));
        }
        for kind in [SignInKind::Client, SignInKind::Key] {
            for row in self.store.sign_ins::<Kept>(kind, None).await? {
                let of_a_key = row.content.key_hash.map(|it| Subject::Key(it).caller(keys));
                owners.extend(of_a_key.is_some_and(is_blocked).then_some(row.owner));
            }
        }
        for owner in owners {
            self.end(&owner, None).await?;
        }
        Ok(())
    }
}

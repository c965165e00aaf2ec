//! Gives out codes, trades them for tokens, and rotates and revokes those.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::authorization::Authorization;
use super::error::GrantError;
use super::kept::{Code, Kept, Subject, Used};
use super::server::SignIns;
use super::tokens::{self, Access, CODE, KEY, REFRESH, hash, id_in, random_digits};
use crate::auth::company::{owner_for, owner_of};
use crate::auth::oauth::challenge_of;
use crate::auth::{Caller, Keys};
use crate::store::{SignInKind, SignInRow, id_of, millis, now_millis};

const CODE_LIFETIME: Duration = Duration::from_secs(120);
/// Within this time, a refresh token that is sent again gives the same successor.
const RACE: Duration = Duration::from_secs(60);
const MAX_UNUSED_SUCCESSORS: usize = 8;
/// Past this many, the caller's client that has been idle longest is signed out.
const MAX_CLIENTS: usize = 200;
const ATTEMPTS: usize = 50;
const ENDED: &str = "The sign-in has ended. Sign in again";

type Row = SignInRow<Kept>;

/// A sign-in that has been made or ended, for the audit.
pub struct Event {
    pub name: &'static str,
    pub caller: String,
    pub person: Option<String>,
    pub client: String,
    pub reason: Option<&'static str>,
}

/// One request to the token endpoint, or to the revocation endpoint.
pub struct TokenRequest<'a> {
    pub parameters: &'a HashMap<String, String>,
    pub base_url: &'a str,
    pub keys: &'a Keys,
    pub report: &'a (dyn Fn(Event) + Sync),
}

impl TokenRequest<'_> {
    fn given(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    fn required(&self, name: &str) -> Result<&str, GrantError> {
        let missing = || GrantError::request(format!("The request has no {name}"));
        self.given(name).ok_or_else(missing)
    }

    fn report(&self, name: &'static str, kept: &Kept, reason: Option<&'static str>) {
        (self.report)(Event {
            name,
            caller: kept.caller.clone(),
            person: kept.person.clone(),
            client: kept.name.clone(),
            reason,
        });
    }
}

impl SignIns {
    /// Stores the sign-in that a caller has consented to, and returns its code.
    pub async fn issue_code(
        &self,
        request: &Authorization,
        subject: &Subject,
        caller: &Caller,
    ) -> Result<String, GrantError> {
        let id = random_digits();
        let code = tokens::write(CODE, &id, &random_digits(), self.sealer().await?);
        let owner = owner_for(caller);
        let earlier: Vec<Row> = self
            .store
            .sign_ins(SignInKind::Client, Some(&owner))
            .await?;
        for idle in earlier.iter().skip(MAX_CLIENTS - 1) {
            self.end(&owner, Some(&idle.id)).await?;
        }
        let expires_at = now_millis() + millis(CODE_LIFETIME);
        let row = Row {
            kind: SignInKind::Client,
            id,
            owner,
            version: 0,
            token_until: expires_at,
            expires_at,
            content: Kept {
                caller: caller.name.to_string(),
                person: caller.display_name().map(Into::into),
                key_hash: subject.key_hash(),
                name: request.name.clone(),
                created_at: now_millis(),
                client: request.client.clone(),
                returns_to: request.redirect.to_string(),
                is_console: request.is_console,
                view: request.view.clone(),
                code: Some(Code {
                    hash: hash(&code),
                    challenge: request.challenge.clone(),
                    is_used: false,
                }),
                ..Kept::default()
            },
        };
        self.store.put_sign_in(&row).await?;
        Ok(code)
    }

    /// Returns the id of the sign-in that a refresh token is of, if this gateway has issued it.
    pub async fn id_of_refresh_token(&self, token: &str) -> Option<String> {
        id_in(token, REFRESH, self.sealer().await.ok()?).map(Into::into)
    }

    /// Answers the token endpoint.
    pub async fn grant(&self, request: &TokenRequest<'_>) -> Result<Value, GrantError> {
        match request.required("grant_type")? {
            "authorization_code" => self.redeem(request).await,
            "refresh_token" => self.refresh(request).await,
            _ => Err(GrantError::new(
                "unsupported_grant_type",
                "The grant_type must be authorization_code or refresh_token",
            )),
        }
    }

    /// Returns the row that a token names, if this client may use it for this resource.
    async fn row_for(
        &self,
        token: &str,
        prefix: &str,
        request: &TokenRequest<'_>,
    ) -> Result<Row, GrantError> {
        let client_id = request.required("client_id")?;
        self.authenticate(client_id, request.given("client_secret"))
            .await?;
        let id = id_in(token, prefix, self.sealer().await?);
        let id = id.ok_or_else(|| GrantError::grant("This gateway has not issued that"))?;
        let row: Option<Row> = self.store.sign_in(SignInKind::Client, id).await?;
        let row = row.ok_or_else(|| GrantError::grant(ENDED))?;
        if row.content.client != id_of(&[client_id]) {
            return Err(GrantError::grant("That was issued to another client"));
        }
        Ok(row)
    }

    /// Returns the view for a new access token. A request can narrow the sign-in, and never widen it.
    fn view_for(
        &self,
        kept: &Kept,
        request: &TokenRequest<'_>,
    ) -> Result<Option<String>, GrantError> {
        let Some(resource) = request.given("resource") else {
            return Ok(kept.view.clone());
        };
        let route = self.route_of(resource, request.base_url);
        let route = route.filter(|route| kept.view.is_none() || kept.view == route.view);
        let why = "The resource is not the one that was consented to";
        Ok(route
            .ok_or_else(|| GrantError::new("invalid_target", why))?
            .view)
    }

    async fn redeem(&self, request: &TokenRequest<'_>) -> Result<Value, GrantError> {
        let given = request.required("code")?;
        let mut row = self.row_for(given, CODE, request).await?;
        let kept = &row.content;
        let code = kept.code.as_ref().filter(|code| code.hash == hash(given));
        let code = code.ok_or_else(|| GrantError::grant(ENDED))?;
        let verifier = request.required("code_verifier")?;
        if !(43..=128).contains(&verifier.len()) || challenge_of(verifier) != code.challenge {
            return Err(GrantError::grant(
                "The code_verifier does not fit the code_challenge",
            ));
        }
        let is_the_same_uri =
            |uri: &str| url::Url::parse(uri).is_ok_and(|it| it.as_str() == kept.returns_to);
        if !request.given("redirect_uri").is_none_or(is_the_same_uri) {
            return Err(GrantError::grant(
                "The redirect_uri is not that of the authorization request",
            ));
        }
        if code.is_used {
            return Err(self
                .end_as_stolen(&row, "its code was used twice", request)
                .await);
        }
        let view = self.view_for(kept, request)?;
        let subject = self.subject_of(&row, false, request.keys).await?;
        let refresh_token = tokens::write(REFRESH, &row.id, &random_digits(), self.sealer().await?);
        row.content
            .code
            .iter_mut()
            .for_each(|code| code.is_used = true);
        row.content.current = vec![hash(&refresh_token)];
        row.expires_at = now_millis() + millis(self.settings.sign_in.lifetime());
        let reply = self.reply(&mut row, subject, view, &refresh_token).await?;
        if !self.store.replace_sign_in(&row).await? {
            return Err(self
                .end_as_stolen(&row, "its code was used twice", request)
                .await);
        }
        request.report("sign_in", &row.content, None);
        Ok(reply)
    }

    async fn refresh(&self, request: &TokenRequest<'_>) -> Result<Value, GrantError> {
        let given = request.required("refresh_token")?;
        let mut subject = None;
        for _ in 0..ATTEMPTS {
            let mut row = self.row_for(given, REFRESH, request).await?;
            let view = self.view_for(&row.content, request)?;
            let Some(successor) = self.rotate(&mut row, given).await? else {
                return Err(self
                    .end_as_stolen(&row, "an old refresh token was used", request)
                    .await);
            };
            let subject = match &subject {
                Some(known) => Subject::clone(known),
                None => subject
                    .insert(self.subject_of(&row, true, request.keys).await?)
                    .clone(),
            };
            let reply = self.reply(&mut row, subject, view, &successor).await?;
            if self.store.replace_sign_in(&row).await? {
                return Ok(reply);
            }
        }
        Err(GrantError::unavailable(
            "Too many refreshes of this sign-in are under way",
        ))
    }

    /// Returns a refresh token's successor. A token stays good until one of its successors is used,
    /// since a client may race with itself or lose a reply. Any older one gives `None`.
    async fn rotate(&self, row: &mut Row, token: &str) -> Result<Option<String>, GrantError> {
        let sealer = self.sealer().await?;
        let kept = &mut row.content;
        let mut used = Used {
            hash: hash(token),
            at: now_millis(),
        };
        match &kept.previous {
            _ if kept.current.contains(&used.hash) => kept.current.clear(),
            Some(previous) if previous.hash != used.hash => return Ok(None),
            Some(previous) if used.at - previous.at < millis(RACE) => used.at = previous.at,
            Some(_) => {}
            None => return Ok(None),
        }
        let secret = sealer.tag(&["successor", token, &used.at.to_string()]);
        let successor = tokens::write(REFRESH, &row.id, &secret, sealer);
        kept.current.retain(|other| *other != hash(&successor));
        kept.current.insert(0, hash(&successor));
        kept.current.truncate(MAX_UNUSED_SUCCESSORS);
        kept.previous = Some(used);
        Ok(Some(successor))
    }

    /// Two parties hold this sign-in's secrets, and it cannot be told which is its owner.
    async fn end_as_stolen(
        &self,
        row: &Row,
        why: &'static str,
        request: &TokenRequest<'_>,
    ) -> GrantError {
        if let Err(error) = self.end(&row.owner, Some(&row.id)).await {
            return error.into();
        }
        tracing::warn!(caller = row.content.caller, "a sign-in was ended, as {why}");
        request.report("sign_out", &row.content, Some(why));
        GrantError::grant(format!("The sign-in was ended, as {why}. Sign in again"))
    }

    /// Returns whom a row stands for now, unless they are no longer let in.
    pub(super) async fn subject_of(
        &self,
        row: &Row,
        asks_the_issuer: bool,
        keys: &Keys,
    ) -> Result<Subject, GrantError> {
        let subject = match (&row.content.key_hash, &self.company) {
            (Some(digits), _) => Subject::Key(digits.clone()),
            (None, Some(company)) if asks_the_issuer => {
                let renewed = company.renew(&row.owner).await;
                // The issuer's refusal ends all the person's sign-ins.
                if renewed.is_err() {
                    self.catch_up().await?;
                }
                Subject::Person(renewed?.claims)
            }
            (None, Some(company)) => Subject::Person(company.person(&row.owner).await?.claims),
            (None, None) => return Err(GrantError::grant(ENDED)),
        };
        let caller = subject.caller(keys);
        let caller =
            caller.map_err(|why| GrantError::grant(format!("The caller is refused: {why}")))?;
        match caller.identity.is_some_and(|it| owner_of(&it) == row.owner) {
            true => Ok(subject),
            false => Err(GrantError::grant(ENDED)),
        }
    }

    /// Makes the token endpoint's reply, and notes in the row how long its access token lasts.
    async fn reply(
        &self,
        row: &mut Row,
        subject: Subject,
        view: Option<String>,
        refresh_token: &str,
    ) -> Result<Value, GrantError> {
        let now = now_millis();
        let until = row
            .expires_at
            .min(now + millis(self.settings.sign_in.token_lifetime()));
        row.token_until = row.token_until.max(until);
        let access = Access {
            id: row.id.clone(),
            owner: row.owner.clone(),
            subject,
            until,
            view,
            is_console: row.content.is_console,
        };
        Ok(json!({
            "access_token": access.seal(self.sealer().await?)?,
            "token_type": "Bearer",
            "expires_in": (until - now) / 1000,
            "refresh_token": refresh_token,
        }))
    }

    /// Ends the sign-in or the key of any of its tokens. By RFC 7009, an unknown token is no error.
    pub async fn revoke(&self, request: &TokenRequest<'_>) -> Result<(), GrantError> {
        let token = request.required("token")?;
        let sealer = self.sealer().await?;
        let of_access = Access::open(token, sealer).map(|access| access.id);
        let (kind, id) = match id_in(token, KEY, sealer) {
            Some(id) => (SignInKind::Key, Some(id)),
            None => (
                SignInKind::Client,
                id_in(token, REFRESH, sealer).or(of_access.as_deref()),
            ),
        };
        let Some(id) = id else { return Ok(()) };
        let row: Option<Row> = self.store.sign_in(kind, id).await?;
        if let Some(row) = row {
            self.end(&row.owner, Some(id)).await?;
            request.report("sign_out", &row.content, Some("its token was revoked"));
        }
        Ok(())
    }
}

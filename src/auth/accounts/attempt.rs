//! Connects an account through a person's browser.

use std::time::Duration;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use url::Url;

use super::challenge::merge_scopes;
use super::discovery::discover;
use super::issuer_client::{IssuerClient, with_advice};
use super::metadata::Discovered;
use super::tokens::Tokens;
use super::{Account, LoginError};
use crate::auth::oauth::{Authorization, AuthorizationResponse, OAuthError, OFFLINE, random_text};
use crate::auth::product::names_a_tenant_of;
use crate::store::{StoreError, id_of};

/// A registered client is used for further callers this long after a login with it has worked.
const CLIENT_LIFETIME: Duration = Duration::from_secs(30 * 86_400);

/// A login that has begun, and waits for the browser to come back from the issuer.
#[derive(Deserialize, Serialize)]
pub struct PendingLogin {
    /// Where the browser is to go.
    pub url: Url,
    pub state: String,
    verifier: String,
    redirect_uri: String,
    scopes: Vec<String>,
    client: IssuerClient,
    must_name_issuer: bool,
    /// The upstream's name for the issuer, if that gives itself another.
    issuer_named_as: Option<String>,
}

impl PendingLogin {
    /// How long a login link is valid, and also how long the login that it starts may take.
    pub const LIFETIME: Duration = Duration::from_secs(600);

    /// Returns the code that the browser has brought, if it is from this login's issuer.
    fn code<'a>(&self, returned: &'a AuthorizationResponse) -> Result<&'a str, OAuthError> {
        if returned.state != self.state {
            return Err("the answer is for another login".into());
        }
        let own_name = self.client.issuer.as_deref();
        let is_another_name = |name: &&str| {
            self.issuer_named_as.as_deref().is_some_and(|named_as| {
                named_as == *name || own_name.is_some_and(|own| names_a_tenant_of(own, name))
            })
        };
        let expected = returned.iss.as_deref().filter(is_another_name).or(own_name);
        returned.code(expected, self.must_name_issuer)
    }
}

impl Account {
    /// Begins a login, which asks for the scopes of the last one and those that a 403 has named.
    pub async fn begin(&self, redirect_uri: &str) -> Result<PendingLogin, LoginError> {
        let provider = &self.provider;
        let found = Box::pin(discover(provider)).await?;
        let issuer = &found.issuer;
        let endpoint = issuer.authorization_endpoint.as_ref();
        let endpoint = endpoint.ok_or(OAuthError::new("it names no authorization URL"))?;
        provider.check_scheme(endpoint)?;
        // Entra has PKCE and does not say so. An operator who has registered a client knows that.
        let has_pkce = match &issuer.code_challenge_methods_supported {
            Some(methods) => methods.iter().any(|method| method == "S256"),
            None => !provider.target.oauth.client_id.is_empty() || found.resource.is_none(),
        };
        if !has_pkce {
            return Err(OAuthError::new("its issuer does not offer PKCE with S256").into());
        }
        let store = provider.store();
        store.prepare().await?;
        let wanted = store.wanted_scopes(&self.key).await?;
        let mut scopes = merge_scopes(found.scopes.iter().chain([&wanted]));
        let mut supported = issuer.scopes_supported.iter().flatten();
        // With no scope at all, an issuer grants its usual ones, which this one would replace.
        if !scopes.is_empty() && supported.any(|scope| scope == OFFLINE) {
            scopes = merge_scopes(scopes.iter().map(String::as_str).chain([OFFLINE]));
        }
        let url_for = |client: &IssuerClient, state: &str, verifier: &str| {
            let resource = client.resource_to_send(&provider.target);
            let authorization = Authorization {
                client_id: &client.id,
                redirect_uri,
                state,
                verifier,
                scopes: &scopes,
                resource: resource.as_deref(),
            };
            Ok::<_, OAuthError>(self.with_parameters(authorization.url(endpoint.as_str())?, client))
        };
        let mut client = self.client_for(&found, redirect_uri, &scopes).await?;
        if client.is_from_a_note
            && self
                .is_refused(&url_for(&client, &random_text(), &random_text())?)
                .await
        {
            self.forget_client(&client).await;
            client = self.client_for(&found, redirect_uri, &scopes).await?;
        }
        let state = random_text();
        let verifier = random_text();
        Ok(PendingLogin {
            url: url_for(&client, &state, &verifier)?,
            state,
            verifier,
            redirect_uri: redirect_uri.into(),
            scopes,
            client,
            must_name_issuer: issuer.authorization_response_iss_parameter_supported == Some(true),
            issuer_named_as: issuer.named_as.clone(),
        })
    }

    /// Adds `oauth.params`, and whatever else this issuer is known to need.
    fn with_parameters(&self, mut url: Url, client: &IssuerClient) -> Url {
        let chosen = &self.provider.target.oauth.params;
        let is_given = |name: &str| {
            chosen.contains_key(name) || url.query_pairs().any(|(other, _)| other == name)
        };
        let usual = client.product().login_parameters().iter();
        let usual: Vec<_> = usual.filter(|(name, _)| !is_given(name)).collect();
        url.query_pairs_mut()
            .extend_pairs(usual)
            .extend_pairs(chosen);
        url
    }

    /// Whether the issuer would show its error page here. It cannot send a browser back for a
    /// client that it has forgotten, so we would never learn of that.
    async fn is_refused(&self, login: &Url) -> bool {
        let Ok(request) = self.provider.request(Method::GET, login).await else {
            return false;
        };
        let response = request.send().await;
        response.is_ok_and(|it| matches!(it.status().as_u16(), 400 | 401))
    }

    /// Has the next login register a new client in place of this one.
    pub(super) async fn forget_client(&self, client: &IssuerClient) {
        if let Some(note) = &client.note {
            let _ = self.provider.store().take_note::<IssuerClient>(note).await;
        }
    }

    /// Chooses the client: `client_id`, else `client_metadata_url`, else one that we register.
    async fn client_for(
        &self,
        found: &Discovered,
        redirect_uri: &str,
        scopes: &[String],
    ) -> Result<IssuerClient, LoginError> {
        let target = &self.provider.target;
        if !target.oauth.client_id.is_empty() {
            let client = IssuerClient::with_id(&target.oauth.client_id, found)?;
            self.check_same_issuer(&client).await?;
            return Ok(client);
        }
        let takes_document = found.issuer.client_id_metadata_document_supported == Some(true);
        if let Some(document) = target
            .oauth
            .client_metadata_url
            .as_ref()
            .filter(|_| takes_document)
        {
            return Ok(IssuerClient::with_id(document.url().as_str(), found)?);
        }
        let registering = IssuerClient::register(&self.provider, found, redirect_uri, scopes);
        if self.key.caller.is_empty() {
            return Ok(registering.await?);
        }
        // A client whose logins do not finish expires soon, as its issuer may have forgotten it.
        let unregistered = serde_json::json!(IssuerClient::with_id("", found)?).to_string();
        let note = id_of(&[
            "client",
            &target.name,
            &unregistered,
            redirect_uri,
            &scopes.join(" "),
        ]);
        let store = self.provider.store();
        if let Some(client) = store.read_note(&note, PendingLogin::LIFETIME).await? {
            return Ok(IssuerClient {
                is_from_a_note: true,
                ..client
            });
        }
        let mut client = registering.await?;
        client.note = Some(note.clone());
        store
            .put_note(&note, &client, PendingLogin::LIFETIME)
            .await?;
        Ok(client)
    }

    /// A client's secret is for one issuer, so an upstream must not be able to send it elsewhere.
    async fn check_same_issuer(&self, client: &IssuerClient) -> Result<(), LoginError> {
        let target = &self.provider.target;
        let store = self.provider.store();
        let before: Option<String> = store.read_note(&self.issuer_note(), Duration::MAX).await?;
        let now = client.token_endpoint.origin().ascii_serialization();
        let is_chosen = target.oauth.issuer.is_some() || target.oauth.token_url.is_some();
        match before.filter(|before| *before != now && !is_chosen) {
            Some(before) => Err(LoginError::Failed(format!(
                "it has moved from the issuer at {before} to {now}. If its client_id is for that \
                 one, say so in {}",
                target.key("issuer")
            ))),
            None => Ok(()),
        }
    }

    fn issuer_note(&self) -> String {
        let target = &self.provider.target;
        id_of(&[
            "issuer",
            &target.name,
            &target.address,
            &target.oauth.client_id,
        ])
    }

    /// Trades the browser's code for tokens, and keeps them.
    pub async fn finish(
        &self,
        attempt: PendingLogin,
        returned: &AuthorizationResponse,
    ) -> Result<(), LoginError> {
        let target = &self.provider.target;
        let code = attempt
            .code(returned)
            .map_err(|error| with_advice(error, target))?;
        let mut client = attempt.client;
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &attempt.verifier),
            ("redirect_uri", &attempt.redirect_uri),
        ];
        let reply = client.request_tokens(&self.provider, &form).await;
        if reply
            .as_ref()
            .is_err_and(|it| it.has_code(&["invalid_client"]))
        {
            self.forget_client(&client).await;
        }
        let reply = reply.map_err(|error| with_advice(error, target))?;
        let tokens = Tokens::read(&reply, &attempt.scopes, client.clone())?;
        if tokens.cannot_be_renewed() {
            tracing::warn!(
                upstream = target.name,
                "its issuer gave no refresh token, so this login will end with its access token. \
                 The issuer may want a parameter in {}, or a scope",
                target.key("params")
            );
        }

        let replaced = {
            let _updating = self.update_lock.lock().await;
            self.read().await.ok().flatten()
        };
        let store = self.provider.store();
        store
            .save_login(&self.key, &tokens, &attempt.scopes.join(" "))
            .await?;
        self.audit("login", "ok");
        self.reload_and_announce("an account was connected").await?;
        if let Some(replaced) = replaced {
            self.revoke_replaced(&replaced.tokens, &tokens).await;
        }
        if let Some(note) = &client.note {
            store.put_note(note, &client, CLIENT_LIFETIME).await?;
        }
        if client.id == self.provider.target.oauth.client_id {
            let origin = client.token_endpoint.origin().ascii_serialization();
            store
                .put_note(&self.issuer_note(), &origin, CLIENT_LIFETIME * 1200)
                .await?;
        }
        Ok(())
    }

    pub(super) async fn reload_and_announce(&self, what: &str) -> Result<(), LoginError> {
        let caller = Some(&self.key.caller).filter(|name| !name.is_empty());
        tracing::info!(upstream = self.key.upstream, caller, "{what}");
        let _updating = self.update_lock.lock().await;
        let reading = self.read().await;
        self.announce();
        reading.map(drop)
    }

    /// Makes a single-use ticket for a login link. It is valid only for this account.
    pub async fn new_ticket(&self) -> Result<String, StoreError> {
        let ticket = random_text();
        let note = self.note_id("ticket", &ticket);
        self.provider
            .store()
            .put_note(&note, &(), PendingLogin::LIFETIME)
            .await?;
        Ok(ticket)
    }

    /// Whether a ticket is this account's and still good. It stays so until a login has succeeded.
    pub async fn has_ticket(&self, ticket: &str) -> Result<bool, StoreError> {
        let store = self.provider.store();
        let note = self.note_id("ticket", ticket);
        let found = store.read_note::<()>(&note, PendingLogin::LIFETIME).await?;
        Ok(found.is_some())
    }

    /// Uses a ticket up. If that fails, it soon expires.
    pub async fn end_ticket(&self, ticket: &str) {
        let note = self.note_id("ticket", ticket);
        let _ = self.provider.store().take_note::<()>(&note).await;
    }

    /// Stores an attempt, so that any replica can finish it.
    pub async fn keep_attempt(&self, attempt: &PendingLogin) -> Result<(), StoreError> {
        let note = self.note_id("attempt", &attempt.state);
        self.provider
            .store()
            .put_note(&note, attempt, PendingLogin::LIFETIME)
            .await
    }

    /// Removes and returns this account's attempt with this state.
    pub async fn take_attempt(&self, state: &str) -> Result<Option<PendingLogin>, StoreError> {
        let note = self.note_id("attempt", state);
        self.provider.store().take_note(&note).await
    }

    /// The account is a part of the id, so nobody else can find the note or use it up.
    fn note_id(&self, purpose: &str, secret: &str) -> String {
        id_of(&[purpose, &self.key.id, secret])
    }
}

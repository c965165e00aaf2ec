//! The console's routes for signing in through the issuer, and for accounts at upstreams.
//!
//! Every step needs the caller's own token, so a link, or the URL that it leads to, attaches
//! nothing in another person's browser.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::auth::accounts::{Account, Keyring};
use crate::auth::sign_in::{CONSOLE, CONSOLE_CALLBACK};
use crate::auth::{
    Authorization, AuthorizationResponse, Caller, ConsoleLogin, OAuthError, random_text,
};
use crate::secrets::scrub;
use crate::transport::http::body::Received;
use crate::transport::http::extract::{JsonBody, User, Visitor};
use crate::transport::http::middleware::rate_limit::spend_as_stranger;
use crate::transport::http::{Exchange, Refusal, public_url};

/// What the page sends. Each route uses some of it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Step {
    upstream: String,
    /// That of the link by which the person came, if they did.
    ticket: Option<String>,
    verifier: String,
    /// The page's own address for a sign-in to return to.
    callback: String,
    returned: AuthorizationResponse,
}

type Reply = Result<Json<Value>, Refusal>;

fn failed(what: &str, why: impl ToString) -> Refusal {
    let message = format!("{what}: {}", scrub(&why.to_string()));
    Refusal::new(StatusCode::BAD_GATEWAY, "login", message)
}

fn account(
    exchange: &Exchange,
    caller: &Caller,
    upstream: &str,
) -> Result<(Arc<Keyring>, Arc<Account>), Refusal> {
    let is_theirs = exchange.snapshot.accounts_for(caller).contains(&upstream);
    let keyring = exchange
        .app
        .gateway
        .control
        .shared
        .upstreams
        .keyrings
        .get(upstream)
        .filter(|_| is_theirs);
    let account = keyring
        .as_ref()
        .and_then(|keyring| keyring.account_of(caller));
    keyring.zip(account).ok_or_else(|| {
        let message = format!("{} can have no account at that upstream", caller.name);
        Refusal::new(StatusCode::NOT_FOUND, "no_account", message)
    })
}

fn not_theirs(what: &str, caller: &Caller) -> Refusal {
    let name = &caller.name;
    let message = format!("This {what} is not for {name}, has been used, or has expired");
    Refusal::new(StatusCode::FORBIDDEN, "not_theirs", message)
}

/// The caller's accounts, and whether each is connected.
pub async fn list(User(exchange, caller): User) -> Reply {
    let mut accounts = Vec::new();
    for upstream in exchange.snapshot.accounts_for(&caller) {
        let (_, account) = account(&exchange, &caller, upstream)?;
        let is_connected = account.is_connected().await;
        let is_connected = is_connected.map_err(|why| failed("The accounts are not known", why))?;
        accounts.push(json!({ "upstream": upstream, "connected": is_connected }));
    }
    Ok(Json(accounts.into()))
}

/// Begins a login at an upstream, and gives the `url` for the browser with its `state`.
pub async fn begin(
    User(exchange, caller): User,
    headers: HeaderMap,
    JsonBody(step): JsonBody<Step>,
) -> Reply {
    let own_callback = public_url::of(&exchange.snapshot, &headers) + CONSOLE_CALLBACK;
    let (keyring, account) = account(&exchange, &caller, &step.upstream)?;
    let cannot = |why: String| failed(&format!("{} cannot be connected", step.upstream), why);
    if let Some(ticket) = &step.ticket {
        let is_good = account.has_ticket(ticket).await;
        if !is_good.map_err(|why| cannot(why.to_string()))? {
            return Err(not_theirs("link", &caller));
        }
    }
    let chosen = keyring.settings().redirect_url.as_ref();
    let redirect_uri = chosen.map_or(own_callback.as_str(), |url| url.url().as_str());
    let attempt = account.begin(redirect_uri).await;
    let attempt = attempt.map_err(|why| cannot(why.to_string()))?;
    let keeping = account.keep_attempt(&attempt).await;
    keeping.map_err(|why| cannot(why.to_string()))?;
    Ok(Json(json!({ "url": attempt.url, "state": attempt.state })))
}

/// Finishes a login at an upstream, with what the browser has brought back.
pub async fn finish(User(exchange, caller): User, JsonBody(step): JsonBody<Step>) -> Reply {
    let (_, account) = account(&exchange, &caller, &step.upstream)?;
    let cannot = |why: String| failed(&format!("{} was not connected", step.upstream), why);
    let attempt = account.take_attempt(&step.returned.state).await;
    let attempt = attempt.map_err(|why| cannot(why.to_string()))?;
    let attempt = attempt.ok_or_else(|| not_theirs("login", &caller))?;
    let finishing = account.finish(attempt, &step.returned).await;
    finishing.map_err(|why| cannot(why.to_string()))?;
    if let Some(ticket) = &step.ticket {
        account.end_ticket(ticket).await;
    }
    Ok(Json(json!({ "connected": true })))
}

/// Forgets the caller's account at an upstream.
pub async fn disconnect(User(exchange, caller): User, JsonBody(step): JsonBody<Step>) -> Reply {
    let (_, account) = account(&exchange, &caller, &step.upstream)?;
    let forgetting = account.disconnect().await;
    let cannot = |why| failed(&format!("{} was not disconnected", step.upstream), why);
    let warning = forgetting.map_err(cannot)?.warning();
    Ok(Json(json!({ "connected": false, "warning": warning })))
}

fn console_login(exchange: &Exchange) -> Option<ConsoleLogin<'_>> {
    exchange.snapshot.keys.oauth.as_ref()?.console_login()
}

/// Whether people can sign in through the issuer. It needs no token.
pub async fn sign_in_choices(Visitor(exchange): Visitor) -> Reply {
    let has_issuer = console_login(&exchange).is_some() || signs_in_through_us(&exchange);
    Ok(Json(json!({ "issuer": has_issuer })))
}

fn signs_in_through_us(exchange: &Exchange) -> bool {
    let sign_ins = exchange.snapshot.sign_ins.as_ref();
    sign_ins.is_some_and(|it| it.company.is_some())
}

/// Begins a sign-in at our own authorization server, which returns to the address that the person
/// has opened. The page cannot work out PKCE's challenge itself where it has no TLS.
fn begin_with_us(base_url: &str, callback: &str) -> Result<Value, OAuthError> {
    let state = random_text();
    let verifier = random_text();
    let authorization = Authorization {
        client_id: CONSOLE,
        redirect_uri: callback,
        state: &state,
        verifier: &verifier,
        scopes: &[],
        resource: None,
    };
    let url = authorization.url(&format!("{base_url}/oauth/authorize"))?;
    Ok(json!({ "url": url, "state": state, "verifier": verifier, "client_id": CONSOLE }))
}

/// Begins a sign-in through the issuer or, given what the browser has brought back, finishes it.
pub async fn sign_in(Visitor(exchange): Visitor, headers: HeaderMap, body: Body) -> Reply {
    let stranger = spend_as_stranger(&exchange).await?;
    let base_url = public_url::of(&exchange.snapshot, &headers);
    let callback = format!("{base_url}{CONSOLE_CALLBACK}");
    let step: Step = Received::read(&exchange, &stranger, &headers, body)
        .await?
        .parse()?;
    if signs_in_through_us(&exchange) {
        let begun = begin_with_us(&base_url, &step.callback);
        return begun
            .map(Json)
            .map_err(|why| failed("The sign-in failed", why));
    }
    let login = console_login(&exchange).ok_or_else(|| {
        Refusal::not_found("Signing in through the issuer needs oauth.console_client_id")
    })?;
    let reply = if step.verifier.is_empty() {
        login.begin(&callback).await
    } else {
        let token = login
            .finish(&step.returned, &step.verifier, &callback)
            .await;
        token.map(|token| json!({ "token": token }))
    };
    reply
        .map(Json)
        .map_err(|why| failed("The sign-in failed", why))
}

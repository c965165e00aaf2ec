//! Who we are to an upstream's issuer, and our requests to its token endpoint.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Method, Response, header};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::discovery::Discovered;
use super::reach::{Reach, send, shown};
use super::site::{Kind, Site};
use crate::auth::oauth::{OAuthError, describe_error, read_json};
use crate::settings::{is_loopback, is_same_host};
use crate::text::quote;

const BASIC: &str = "client_secret_basic";
const POST: &str = "client_secret_post";

/// Our client at one issuer. Its JSON is a part of the store's format.
#[derive(Clone, Deserialize, Serialize)]
pub struct IssuerClient {
    pub id: String,
    /// That of a client which registered itself. One in the settings is read from there each time.
    pub(super) secret: Option<String>,
    sends_secret_in_header: bool,
    pub issuer: Option<String>,
    pub token_endpoint: Url,
    revocation_endpoint: Option<Url>,
    pub resource: Option<String>,
    /// The note in which a registration is kept for other callers.
    pub note: Option<String>,
}

impl IssuerClient {
    /// A client that the issuer knows without a registration.
    pub fn known_as(id: &str, found: &Discovered) -> Result<Self, OAuthError> {
        let issuer = &found.issuer;
        let token_endpoint = issuer.token_endpoint.clone();
        Ok(Self {
            id: id.into(),
            secret: None,
            sends_secret_in_header: takes(found, BASIC) || !takes(found, POST),
            issuer: issuer.issuer.clone(),
            token_endpoint: token_endpoint.ok_or("it names no token URL for this grant")?,
            revocation_endpoint: issuer.revocation_endpoint.clone(),
            resource: found.resource.clone(),
            note: None,
        })
    }

    /// Registers a new client, by RFC 7591.
    pub async fn register(
        reach: &Reach,
        found: &Discovered,
        redirect_uri: &str,
        scopes: &[String],
    ) -> Result<Self, OAuthError> {
        let advice = format!(
            "Register one there, and set {}",
            reach.site.key("client_id")
        );
        let endpoint = found.issuer.registration_endpoint.as_ref();
        let endpoint = endpoint.ok_or_else(|| {
            OAuthError::Other(format!("its issuer does not register clients. {advice}"))
        })?;
        let mut methods = ["none", POST, BASIC].into_iter();
        let method = methods
            .find(|method| takes(found, method))
            .unwrap_or("none");
        let is_native =
            Url::parse(redirect_uri).is_ok_and(|url| url.host_str().is_some_and(is_loopback));
        let mut about = json!({
            "client_name": "toolgate",
            "application_type": if is_native { "native" } else { "web" },
            "redirect_uris": [redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        if !scopes.is_empty() {
            about["scope"] = scopes.join(" ").into();
        }
        let request = reach.request(Method::POST, endpoint).await?.json(&about);
        let reply = read_reply(send(request, endpoint).await?).await;
        let reply = reply.map_err(|error| {
            OAuthError::Other(format!("no client was registered: {error}. {advice}"))
        })?;
        let id = reply["client_id"].as_str();
        let id = id.ok_or("its issuer registered a client with no id")?;
        let method = reply["token_endpoint_auth_method"]
            .as_str()
            .unwrap_or(method);
        let secret = reply["client_secret"].as_str().filter(|_| method != "none");
        Ok(Self {
            secret: secret.map(Into::into),
            sends_secret_in_header: method == BASIC,
            ..Self::known_as(id, found)?
        })
    }

    /// Asks for tokens. Issuers often misstate where they want a secret, so a client that is
    /// refused tries the other place, and keeps to that if it works.
    pub async fn ask(&mut self, reach: &Reach, form: &[(&str, &str)]) -> Result<Value, OAuthError> {
        let mut form = form.to_vec();
        let resource = self.resource.clone();
        form.extend(resource.as_deref().map(|resource| ("resource", resource)));
        let outcome = read_reply(self.post(reach, &self.token_endpoint, &form).await?).await;
        let may_be_the_secret = |error: &OAuthError| {
            error.has_code(&["invalid_client", "unauthorized_client", "invalid_request"])
        };
        if !outcome.as_ref().is_err_and(may_be_the_secret) || self.secret(reach).is_none() {
            return outcome;
        }
        let other = Self {
            sends_secret_in_header: !self.sends_secret_in_header,
            ..self.clone()
        };
        let second = read_reply(other.post(reach, &self.token_endpoint, &form).await?).await;
        second.inspect(|_| *self = other).or(outcome)
    }

    /// Tells the issuer that a token is no longer wanted, if it takes that, by RFC 7009.
    pub async fn revoke(&self, reach: &Reach, token: &str) -> Result<(), OAuthError> {
        let Some(endpoint) = &self.revocation_endpoint else {
            return Ok(());
        };
        match self
            .post(reach, endpoint, &[("token", token)])
            .await?
            .status()
        {
            status if status.is_success() => Ok(()),
            status => Err(OAuthError::Other(format!(
                "its issuer answered HTTP {status}"
            ))),
        }
    }

    fn secret<'a>(&'a self, reach: &'a Reach) -> Option<&'a str> {
        let settings = &reach.site.oauth;
        let preset = settings.client_secret.get();
        let preset = preset.filter(|_| settings.client_id == self.id);
        self.secret.as_deref().or(preset)
    }

    /// The `client_secret` of the settings goes only to a host that they name, or where the issuer
    /// that they name says. Otherwise an upstream could have it sent anywhere.
    pub fn check_recipient(&self, site: &Site, endpoint: &Url) -> Result<(), OAuthError> {
        let settings = &site.oauth;
        if settings.client_secret.get().is_none() || settings.client_id != self.id {
            return Ok(());
        }
        let name = self.issuer.as_deref();
        let is_trusted = match &settings.issuer {
            Some(pinned) => {
                is_same_host(pinned.url(), endpoint) || name.is_some_and(|name| pinned.is(name))
            }
            // A client with no resource has its endpoints from the operator's own file.
            None if site.kind == Kind::ApiByFile && self.resource.is_none() => true,
            None => site
                .own_urls
                .first()
                .is_some_and(|own| is_same_host(own, endpoint)),
        };
        if is_trusted {
            return Ok(());
        }
        let origin = endpoint.origin().ascii_serialization();
        Err(OAuthError::Other(format!(
            "its client_secret would go to {}, a host that the settings do not name. If that is \
             your issuer, add to [upstreams.{}.oauth]: issuer = {:?}",
            shown(endpoint),
            site.name,
            quote(name.unwrap_or(&origin), 200)
        )))
    }

    async fn post(
        &self,
        reach: &Reach,
        url: &Url,
        form: &[(&str, &str)],
    ) -> Result<Response, OAuthError> {
        self.check_recipient(&reach.site, url)?;
        let mut request = reach.request(Method::POST, url).await?;
        let mut form = form.to_vec();
        match self.secret(reach) {
            Some(secret) if self.sends_secret_in_header => {
                let encode =
                    |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect();
                let pair: [String; 2] = [encode(&self.id), encode(secret)];
                let credentials = BASE64_STANDARD.encode(pair.join(":"));
                request = request.header(header::AUTHORIZATION, format!("Basic {credentials}"));
            }
            secret => {
                form.push(("client_id", &self.id));
                form.extend(secret.map(|secret| ("client_secret", secret)));
            }
        }
        send(request.form(&form), url).await
    }
}

fn takes(found: &Discovered, method: &str) -> bool {
    let methods = found.issuer.token_endpoint_auth_methods_supported.iter();
    methods.flatten().any(|taken| taken == method)
}

/// GitHub and Slack report an error with the status 200.
async fn read_reply(response: Response) -> Result<Value, OAuthError> {
    let status = response.status();
    let reply = read_json(response).await;
    let said = reply.as_ref().unwrap_or(&Value::Null);
    match said["error"].as_str() {
        Some(code) if !status.is_server_error() => Err(OAuthError::Refused {
            code: code.into(),
            description: describe_error(code, said["error_description"].as_str()),
        }),
        _ if !status.is_success() => Err(OAuthError::Other(format!(
            "its issuer answered HTTP {status}"
        ))),
        _ => reply,
    }
}

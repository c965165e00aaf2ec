//! Signs a person in to the console through the company's issuer, as a public client with PKCE.
//!
//! Nothing is kept here. The browser tab holds the state and the verifier, and then the token.

use serde_json::{Value, json};
use url::Url;

use super::issuer;
use super::oauth::{
    Authorization, AuthorizationResponse, OAuthError, describe_error, random_text, read_json,
};
use crate::outbound::Connector;
use crate::settings::OAuth;

/// The console's client at the issuer.
pub struct ConsoleLogin<'a> {
    settings: &'a OAuth,
    scopes: Vec<String>,
}

impl<'a> ConsoleLogin<'a> {
    pub(super) fn new(settings: &'a OAuth, mut scopes: Vec<String>) -> Self {
        scopes.insert(0, "openid".into());
        Self { settings, scopes }
    }

    /// Entra refuses a `resource` beside its scopes, and Cognito one that it does not know.
    fn resource(&self) -> Option<&str> {
        let settings = self.settings;
        let is_usual = settings.scope_prefix.is_empty() && settings.audience_claim == "aud";
        is_usual.then_some(&settings.resource)
    }

    /// The `url` to send the browser to, with the `state` and `verifier` that it must keep.
    pub async fn begin(&self, redirect_uri: &str) -> Result<Value, OAuthError> {
        let metadata = issuer::metadata(&self.settings.issuer).await?;
        let state = random_text();
        let verifier = random_text();
        let authorization = Authorization {
            client_id: &self.settings.console_client_id,
            redirect_uri,
            state: &state,
            verifier: &verifier,
            scopes: &self.scopes,
            resource: self.resource(),
        };
        let endpoint = metadata["authorization_endpoint"].as_str();
        let mut url = authorization.url(endpoint.unwrap_or_default())?;
        // Auth0 issues a JWT only for this parameter, which other issuers pass over.
        let audience = self
            .resource()
            .map(|_| ("audience", self.settings.audience()));
        url.query_pairs_mut().extend_pairs(audience);
        Ok(json!({ "url": url, "state": state, "verifier": verifier }))
    }

    /// Trades the code for an access token, which is then checked like any other.
    pub async fn finish(
        &self,
        returned: &AuthorizationResponse,
        verifier: &str,
        redirect_uri: &str,
    ) -> Result<String, OAuthError> {
        let metadata = issuer::metadata(&self.settings.issuer).await?;
        let promises_iss = metadata["authorization_response_iss_parameter_supported"] == true;
        let code = returned.code(Some(&self.settings.issuer), promises_iss)?;
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("client_id", &self.settings.console_client_id),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", redirect_uri),
        ];
        form.extend(self.resource().map(|resource| ("resource", resource)));
        let endpoint = metadata["token_endpoint"].as_str().unwrap_or_default();
        let endpoint = Url::parse(endpoint).map_err(|_| "its metadata has no token_endpoint")?;
        let connector = Connector::default();
        let client = connector.client(&endpoint).map_err(OAuthError::new)?;
        let response = issuer::send(client.post(endpoint).form(&form)).await?;
        let reply = read_json(response).await?;
        if let Some(token) = reply["access_token"].as_str() {
            return Ok(token.into());
        }
        let error = reply["error"].as_str().unwrap_or("no token");
        let said = describe_error(error, reply["error_description"].as_str());
        Err(format!("the issuer refused ({said})").into())
    }
}

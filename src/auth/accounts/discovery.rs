//! Finds an upstream's issuer, and the scopes to ask it for.

use reqwest::{Method, StatusCode, header};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::challenge::{Challenge, union};
use super::reach::{Reach, send, shown};
use super::site::Kind;
use crate::auth::oauth::{OAuthError, at_path, metadata_urls};
use crate::protocol::method;
use crate::settings::{Endpoint, is_same_host};
use crate::text::quote;

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

/// What an API's document says about OAuth.
#[derive(Clone, Default)]
pub struct SecurityScheme {
    pub authorization_url: Option<Url>,
    pub token_url: Option<Url>,
    /// Where a client gets a token on its own credentials.
    pub client_token_url: Option<Url>,
    pub open_id_url: Option<Url>,
    /// Those that its operations need.
    pub scopes: Vec<String>,
}

/// An issuer's metadata, by RFC 8414.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Issuer {
    /// An API's document does not give it.
    pub issuer: Option<String>,
    pub authorization_endpoint: Option<Url>,
    pub token_endpoint: Option<Url>,
    pub registration_endpoint: Option<Url>,
    pub revocation_endpoint: Option<Url>,
    pub scopes_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: Option<bool>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
}

/// How to log in to an upstream.
pub struct Discovered {
    pub issuer: Issuer,
    /// What the tokens are to be for, by RFC 8707.
    pub resource: Option<String>,
    pub scopes: Vec<String>,
}

/// Asks the upstream, unless its document says enough. The settings' scopes replace the upstream's.
pub async fn discover(
    reach: &Reach,
    scheme: Option<SecurityScheme>,
) -> Result<Discovered, OAuthError> {
    let site = &reach.site;
    let mut found = match (scheme, &site.url) {
        (Some(scheme), _) => by_scheme(reach, scheme).await?,
        (None, Some(url)) => by_asking(reach, url).await?,
        (None, None) => return Err("its document has no OAuth security scheme".into()),
    };
    if !site.oauth.scopes.is_empty() {
        found.scopes = union(&site.oauth.scopes);
    }
    if let Some(pinned) = &site.oauth.issuer {
        found.issuer = as_pinned(reach, found.issuer, pinned).await?;
    }
    Ok(found)
}

/// Metadata can claim any name. So only the issuer itself can vouch for an endpoint on another host.
async fn as_pinned(reach: &Reach, found: Issuer, pinned: &Endpoint) -> Result<Issuer, OAuthError> {
    let is_at_home = |url: &Url| is_same_host(pinned.url(), url);
    let mut endpoints = found
        .token_endpoint
        .iter()
        .chain(&found.revocation_endpoint);
    let has_all_at_home = endpoints.all(is_at_home);
    match found.issuer.as_deref() {
        Some(name) if pinned.is(name) && !has_all_at_home => issuer_named(reach, name).await,
        Some(name) if pinned.is(name) => Ok(found),
        None if has_all_at_home => Ok(found),
        _ => {
            let key = reach.site.key("issuer");
            Err(OAuthError::Other(format!(
                "it names another issuer than {key}"
            )))
        }
    }
}

/// Whether a server that has answered 401 says anywhere how to log in.
pub async fn offers_login(reach: &Reach, url: &Url) -> Result<bool, OAuthError> {
    let origin = at_path(url, "/");
    let places = resource_metadata_urls(url).into_iter();
    for place in places.chain(metadata_urls(&origin)) {
        let found = reach.document(&place).await?.unwrap_or_default();
        if found["authorization_servers"].is_array() || found["token_endpoint"].is_string() {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn by_scheme(reach: &Reach, scheme: SecurityScheme) -> Result<Discovered, OAuthError> {
    let token_endpoint = if reach.site.uses_client_credentials() {
        scheme.client_token_url.or(scheme.token_url)
    } else {
        scheme.token_url
    };
    let issuer = match scheme.open_id_url.filter(|_| token_endpoint.is_none()) {
        Some(url) => {
            let found = reach.document(&url).await?;
            read_issuer(
                found
                    .ok_or_else(|| OAuthError::Other(format!("{} has no metadata", shown(&url))))?,
            )?
        }
        None => Issuer {
            authorization_endpoint: scheme.authorization_url,
            token_endpoint,
            ..Issuer::default()
        },
    };
    Ok(Discovered {
        issuer,
        resource: None,
        scopes: union(scheme.scopes),
    })
}

async fn by_asking(reach: &Reach, url: &Url) -> Result<Discovered, OAuthError> {
    let challenge = provoke(reach, url).await?;
    let named = challenge
        .as_ref()
        .and_then(|it| it.resource_metadata.as_ref());
    let places = match named.and_then(|named| url.join(named).ok()) {
        Some(named) => vec![named],
        None => resource_metadata_urls(url),
    };
    let is_refused = challenge.is_some();
    let mut scopes = challenge.unwrap_or_default().scopes;
    let Some(about) = first_with(reach, places, "authorization_servers").await? else {
        return Ok(Discovered {
            issuer: on_its_own_origin(reach, url, is_refused).await?,
            resource: Some(at_path(url, url.path()).into()),
            scopes,
        });
    };
    let resource = about["resource"].as_str().unwrap_or_default();
    if !covers(resource, url) {
        let resource = quote(resource, 200);
        return Err(OAuthError::Other(format!(
            "its metadata is for another server, {resource:?}"
        )));
    }
    if scopes.is_empty() {
        let supported = about["scopes_supported"].as_array().into_iter().flatten();
        scopes = union(supported.filter_map(Value::as_str));
    }
    let names = about["authorization_servers"].as_array().into_iter();
    let names: Vec<_> = names.flatten().filter_map(Value::as_str).collect();
    let pinned = reach.site.oauth.issuer.as_ref();
    let is_pinned = |name: &&&str| pinned.is_some_and(|it| it.is(name));
    let name = names.iter().find(is_pinned).or(names.first());
    Ok(Discovered {
        issuer: issuer_named(reach, name.ok_or("its metadata names no issuer")?).await?,
        resource: Some(resource.into()),
        scopes,
    })
}

/// The challenge to a request with no token. Some servers let anyone shake hands, so this lists.
async fn provoke(reach: &Reach, url: &Url) -> Result<Option<Challenge>, OAuthError> {
    let list = json!({ "jsonrpc": "2.0", "id": 0, "method": method::LIST_TOOLS, "params": {} });
    let methods: &[_] = match reach.site.kind {
        Kind::Mcp => &[Method::POST, Method::GET],
        Kind::ApiByUrl | Kind::ApiByFile => &[Method::GET],
    };
    for method in methods {
        let mut headers = reach.site.headers.clone();
        let either = header::HeaderValue::from_static("application/json, text/event-stream");
        headers.insert(header::ACCEPT, either);
        let mut request = reach.request(method.clone(), url).await?.headers(headers);
        if method == Method::POST {
            request = request.json(&list);
        }
        let response = send(request, url).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            return Ok(Some(Challenge::of(response.headers())));
        }
    }
    Ok(None)
}

fn resource_metadata_urls(url: &Url) -> Vec<Url> {
    let paths = [url.path().trim_end_matches('/'), ""];
    let mut urls = Vec::from(paths.map(|path| at_path(url, &format!("{RESOURCE_METADATA}{path}"))));
    urls.dedup();
    urls
}

async fn first_with(
    reach: &Reach,
    places: Vec<Url>,
    key: &str,
) -> Result<Option<Value>, OAuthError> {
    for place in places {
        if let Some(found) = reach.document(&place).await?
            && !found[key].is_null()
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// Whether a token for `resource` is one for `url`. Otherwise a server could ask for another's.
fn covers(resource: &str, url: &Url) -> bool {
    let as_folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    Url::parse(resource).is_ok_and(|resource| {
        resource.origin() == url.origin() && as_folder(url).starts_with(&as_folder(&resource))
    })
}

async fn issuer_named(reach: &Reach, name: &str) -> Result<Issuer, OAuthError> {
    let url = Url::parse(name).map_err(|_| "its issuer's name is not a URL")?;
    let found = first_with(reach, metadata_urls(&url), "token_endpoint").await?;
    let found = found
        .ok_or_else(|| OAuthError::Other(format!("its issuer {} has no metadata", shown(&url))))?;
    let issuer = read_issuer(found)?;
    let own_name = issuer.issuer.as_deref().unwrap_or_default();
    // Servers that read the name as a URL add a slash to it.
    if own_name.trim_end_matches('/') != name.trim_end_matches('/') {
        let own_name = quote(own_name, 200);
        return Err(OAuthError::Other(format!(
            "its issuer {} calls itself {own_name:?}",
            shown(&url)
        )));
    }
    Ok(issuer)
}

/// In revision 2025-03-26 a server was its own issuer, with these paths unless it said otherwise.
async fn on_its_own_origin(
    reach: &Reach,
    url: &Url,
    is_refused: bool,
) -> Result<Issuer, OAuthError> {
    let places = metadata_urls(&at_path(url, "/"));
    match first_with(reach, places, "token_endpoint").await? {
        Some(found) => read_issuer(found),
        None if is_refused => Ok(Issuer {
            authorization_endpoint: Some(at_path(url, "/authorize")),
            token_endpoint: Some(at_path(url, "/token")),
            registration_endpoint: Some(at_path(url, "/register")),
            code_challenge_methods_supported: Some(vec!["S256".into()]),
            ..Issuer::default()
        }),
        None => Err("it asks for no login, and names no issuer".into()),
    }
}

fn read_issuer(metadata: Value) -> Result<Issuer, OAuthError> {
    serde_path_to_error::deserialize(metadata).map_err(|error| {
        let field = error.path();
        OAuthError::Other(format!("its issuer's metadata has an invalid {field}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_covers_only_urls_at_or_under_it() {
        let url = "https://a.test/team/mcp?x=1".parse().unwrap();
        for resource in ["https://a.test", "https://A.test:443/team/mcp/"] {
            assert!(covers(resource, &url), "{resource}");
        }
        for resource in [
            "",
            "https://b.test/team",
            "http://a.test",
            "https://a.test/te",
        ] {
            assert!(!covers(resource, &url), "{resource}");
        }
    }
}

//! Finds an upstream's issuer, and the scopes to ask it for.

use reqwest::{Method, StatusCode, header};

use serde_json::{Value, json};
use url::Url;

use super::challenge::{Challenge, merge_scopes};
use super::issuer_client::IssuerClient;
use super::metadata::{Discovered, Issuer, SecurityScheme};
use super::provider::{Provider, display_url, send};
use super::target::Kind;
use crate::auth::oauth::{OAuthError, at_path, metadata_urls};
use crate::protocol::method;
use crate::settings::{Endpoint, is_same_host};
use crate::text::quote;

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";

/// Finds out how to log in, from the API's document or else by asking the upstream. Nothing is
/// cached, since an upstream may move to another issuer. The settings' scopes replace its own.
pub async fn discover(provider: &Provider) -> Result<Discovered, OAuthError> {
    let target = &provider.target;
    let scheme = provider.scheme.lock().clone();
    let mut found = match (scheme, &target.url) {
        (Some(scheme), _) => by_scheme(provider, scheme).await?,
        (None, Some(url)) => by_challenge(provider, url).await?,
        (None, None) => return Err("its document has no OAuth security scheme".into()),
    };
    if !target.oauth.scopes.is_empty() {
        found.scopes = merge_scopes(&target.oauth.scopes);
    }
    if let Some(pinned) = &target.oauth.issuer {
        found.issuer = check_pinned_issuer(provider, found.issuer, pinned).await?;
    }
    // A login that could not end well is refused before anybody opens a browser.
    if let Ok(client) = IssuerClient::with_id(&target.oauth.client_id, &found) {
        client.check_recipient(target, &client.token_endpoint)?;
    }
    Ok(found)
}

/// Checks the discovered issuer against `oauth.issuer`. Metadata can claim any name, so an endpoint
/// on another host is read again from the issuer's own metadata.
async fn check_pinned_issuer(
    provider: &Provider,
    found: Issuer,
    pinned: &Endpoint,
) -> Result<Issuer, OAuthError> {
    let is_on_issuer_host = |url: &Url| is_same_host(pinned.url(), url);
    let mut endpoints = found
        .token_endpoint
        .iter()
        .chain(&found.revocation_endpoint);
    let are_all_on_issuer_host = endpoints.all(is_on_issuer_host);
    match found.issuer.as_deref() {
        Some(name) if pinned.is(name) && !are_all_on_issuer_host => {
            fetch_issuer(provider, name).await
        }
        Some(name) if pinned.is(name) => Ok(found),
        None if are_all_on_issuer_host => Ok(found),
        _ => {
            let key = provider.target.key("issuer");
            Err(format!("it names another issuer than {key}").into())
        }
    }
}

/// Whether a login would end the upstream's 401 replies. It may want a fixed header instead.
pub async fn offers_login(provider: &Provider, challenge: &Challenge) -> bool {
    let target = &provider.target;
    if target.is_set_up || challenge.resource_metadata.is_some() {
        return true;
    }
    let Some(url) = target.url.as_ref().filter(|_| target.kind == Kind::Mcp) else {
        return false;
    };
    let asking = || Box::pin(has_metadata(provider, url));
    matches!(
        provider.has_metadata.get_or_try_init(asking).await,
        Ok(true)
    )
}

async fn has_metadata(provider: &Provider, url: &Url) -> Result<bool, OAuthError> {
    let origin = at_path(url, "/");
    let places = resource_metadata_urls(url).into_iter();
    for place in places.chain(metadata_urls(&origin)) {
        let found = provider.document(&place).await?.unwrap_or_default();
        if found["authorization_servers"].is_array() || found["token_endpoint"].is_string() {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn by_scheme(provider: &Provider, scheme: SecurityScheme) -> Result<Discovered, OAuthError> {
    let token_endpoint = if provider.target.uses_client_credentials() {
        scheme.client_token_url.or(scheme.token_url)
    } else {
        scheme.token_url
    };
    let issuer = match scheme.open_id_url.filter(|_| token_endpoint.is_none()) {
        Some(url) => {
            let found = provider.document(&url).await?;
            read_issuer(found.ok_or_else(|| format!("{} has no metadata", display_url(&url)))?)?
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
        scopes: merge_scopes(scheme.scopes),
    })
}

async fn by_challenge(provider: &Provider, url: &Url) -> Result<Discovered, OAuthError> {
    let challenge = request_challenge(provider, url).await?;
    let named = challenge
        .as_ref()
        .and_then(|it| it.resource_metadata.as_ref());
    let places = match named.and_then(|named| url.join(named).ok()) {
        Some(named) => vec![named],
        None => resource_metadata_urls(url),
    };
    let is_refused = challenge.is_some();
    let mut scopes = challenge.unwrap_or_default().scopes;
    let Some(metadata) = first_document_with(provider, places, "authorization_servers").await?
    else {
        return Ok(Discovered {
            issuer: issuer_at_same_origin(provider, url, is_refused).await?,
            resource: Some(at_path(url, url.path()).into()),
            scopes,
        });
    };
    let resource = metadata["resource"].as_str().unwrap_or_default();
    if !covers(resource, url) {
        let resource = quote(resource, 200);
        return Err(format!("its metadata is for another server, {resource:?}").into());
    }
    if scopes.is_empty() {
        let supported = metadata["scopes_supported"]
            .as_array()
            .into_iter()
            .flatten();
        scopes = merge_scopes(supported.filter_map(Value::as_str));
    }
    let names = metadata["authorization_servers"].as_array().into_iter();
    let names: Vec<_> = names.flatten().filter_map(Value::as_str).collect();
    let pinned = provider.target.oauth.issuer.as_ref();
    let is_pinned = |name: &&&str| pinned.is_some_and(|it| it.is(name));
    let name = names.iter().find(is_pinned).or(names.first());
    Ok(Discovered {
        issuer: fetch_issuer(provider, name.ok_or("its metadata names no issuer")?).await?,
        resource: Some(resource.into()),
        scopes,
    })
}

/// Sends a request with no token, and returns the challenge of its 401. The request is
/// `tools/list`, since some servers allow `initialize` without a token.
async fn request_challenge(
    provider: &Provider,
    url: &Url,
) -> Result<Option<Challenge>, OAuthError> {
    let list = json!({ "jsonrpc": "2.0", "id": 0, "method": method::LIST_TOOLS, "params": {} });
    let methods: &[_] = match provider.target.kind {
        Kind::Mcp => &[Method::POST, Method::GET],
        Kind::ApiByUrl | Kind::ApiByFile => &[Method::GET],
    };
    for method in methods {
        let mut headers = provider.target.headers.clone();
        let either = header::HeaderValue::from_static("application/json, text/event-stream");
        headers.insert(header::ACCEPT, either);
        let mut request = provider
            .request(method.clone(), url)
            .await?
            .headers(headers);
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

async fn first_document_with(
    provider: &Provider,
    places: Vec<Url>,
    key: &str,
) -> Result<Option<Value>, OAuthError> {
    for place in places {
        if let Some(found) = provider.document(&place).await?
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

async fn fetch_issuer(provider: &Provider, name: &str) -> Result<Issuer, OAuthError> {
    let url = Url::parse(name).map_err(|_| "its issuer's name is not a URL")?;
    let found = first_document_with(provider, metadata_urls(&url), "token_endpoint").await?;
    let found = found.ok_or_else(|| format!("its issuer {} has no metadata", display_url(&url)))?;
    let issuer = read_issuer(found)?;
    let own_name = issuer.issuer.as_deref().unwrap_or_default();
    // Servers that read the name as a URL add a slash to it.
    if own_name.trim_end_matches('/') != name.trim_end_matches('/') {
        let own_name = quote(own_name, 200);
        return Err(format!("its issuer {} calls itself {own_name:?}", display_url(&url)).into());
    }
    Ok(issuer)
}

/// In revision 2025-03-26 a server was its own issuer, with these paths unless it said otherwise.
async fn issuer_at_same_origin(
    provider: &Provider,
    url: &Url,
    is_refused: bool,
) -> Result<Issuer, OAuthError> {
    let places = metadata_urls(&at_path(url, "/"));
    match first_document_with(provider, places, "token_endpoint").await? {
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
        format!("its issuer's metadata has an invalid {field}").into()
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

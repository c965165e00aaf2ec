//! Searches the web through Serper, Brave, Tavily or SearXNG.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use crate::outbound::{self, BodyError, Connector};
use crate::settings::{Endpoint, Search, SearchProvider};
use crate::text::excerpt;

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 4 << 20;

// One result of a search. Doc comments here would show in the published schema of `search`.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Hit {
    pub title: String,
    pub url: String,
    pub snippet: String,
}

/// A search failed. The message is a sentence for the caller.
#[derive(Debug, thiserror::Error)]
#[error("Search failed: {provider} {reason}")]
pub struct SearchError {
    provider: &'static str,
    reason: String,
}

/// What a search has found.
pub struct Results {
    pub hits: Vec<Hit>,
    /// The engines of a SearXNG that did not answer. One often does not, so that is no error.
    pub silent_engines: Vec<String>,
}

/// A search service, with its key or its address.
#[derive(Clone, Copy)]
pub enum Provider<'a> {
    Serper(&'a str),
    Brave(&'a str),
    /// With no key, Tavily's keyless mode.
    Tavily(Option<&'a str>),
    Searxng(&'a Endpoint),
}

impl<'a> Provider<'a> {
    /// Picks the provider that the settings name, or else the first that they set up.
    pub fn choose(settings: &'a Search) -> Self {
        let serper = settings.serper_api_key.get().map(Self::Serper);
        let brave = settings.brave_api_key.get().map(Self::Brave);
        let tavily = settings
            .tavily_api_key
            .get()
            .map(|key| Self::Tavily(Some(key)));
        let searxng = settings.searxng_url.as_ref().map(Self::Searxng);
        let chosen = match settings.provider {
            SearchProvider::Auto => serper.or(brave).or(tavily).or(searxng),
            SearchProvider::Serper => serper,
            SearchProvider::Brave => brave,
            SearchProvider::Tavily => tavily,
            SearchProvider::Searxng => searxng.or(settings.base_url.as_ref().map(Self::Searxng)),
        };
        chosen.unwrap_or(Self::Tavily(None))
    }

    /// Picks as `choose` does, but gives `None` where the operator has set nothing up.
    pub fn configured(settings: &'a Search) -> Option<Self> {
        let is_chosen = settings.provider == SearchProvider::Tavily;
        Some(Self::choose(settings))
            .filter(|provider| is_chosen || !matches!(provider, Self::Tavily(None)))
    }

    /// Returns the provider's name as the settings write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Serper(_) => "serper",
            Self::Brave(_) => "brave",
            Self::Tavily(_) => "tavily",
            Self::Searxng(_) => "searxng",
        }
    }

    /// Returns up to `limit` results, from the whole web or only from `site`.
    pub async fn search(
        self,
        settings: &Search,
        query: &str,
        limit: usize,
        site: Option<&Url>,
    ) -> Result<Results, SearchError> {
        let broken = |error: BodyError| match error {
            BodyError::Broken(error) if error.is_timeout() => {
                self.error(format!("timed out after {TIMEOUT:?}"))
            }
            error => self.error(format!("could not be reached: {error}")),
        };
        let request = self.request(settings, query, limit, site)?;
        let response = request
            .timeout(TIMEOUT)
            .send()
            .await
            .map_err(|error| broken(error.into()))?;
        let status = response.status();
        let retry_after_secs = outbound::retry_after_secs(&response);
        let body = outbound::read_body(response, MAX_REPLY_BYTES)
            .await
            .map_err(broken)?;
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        if !status.is_success() {
            let reason = self.explain(status.as_u16(), &reply, retry_after_secs);
            return Err(self.error(reason));
        }
        if !reply.is_object() {
            return Err(self.error("sent a reply that is not JSON"));
        }
        Ok(self.results(&reply, limit))
    }

    fn error(self, reason: impl ToString) -> SearchError {
        SearchError {
            provider: self.name(),
            reason: reason.to_string(),
        }
    }

    fn request(
        self,
        settings: &Search,
        query: &str,
        limit: usize,
        site: Option<&Url>,
    ) -> Result<RequestBuilder, SearchError> {
        let domain = site.map(|site| site.host_str().unwrap_or_default());
        // Tavily has a field for the site, and the others have an operator.
        let query = match site.zip(domain) {
            Some((site, host)) if !matches!(self, Self::Tavily(_)) => {
                let path = site.path().trim_end_matches('/');
                &format!("site:{host}{path} {query}")
            }
            _ => query,
        };
        let connector = Connector::default();
        let prepare = |method: Method, usual: &Endpoint, path: &str| {
            let base = settings.base_url.as_ref().unwrap_or(usual);
            let client = connector.client(base.url());
            let client = client.map_err(|error| self.error(error))?;
            Ok(client.request(method, base.join(path)))
        };
        let request = match self {
            Self::Serper(key) => {
                let usual = Endpoint::built_in("https://google.serper.dev");
                // Free accounts may not combine `site:` with more than ten results.
                let count = if query.contains("site:") {
                    limit.min(10)
                } else {
                    limit
                };
                prepare(Method::POST, &usual, "search")?
                    .header("X-API-KEY", key)
                    .json(&json!({ "q": query, "num": count }))
            }
            Self::Brave(key) => {
                if query.chars().count() > 400 || query.split_whitespace().count() > 50 {
                    let why = "takes a query of at most 400 characters and 50 words. Shorten it";
                    return Err(self.error(why));
                }
                let usual = Endpoint::built_in("https://api.search.brave.com");
                prepare(Method::GET, &usual, "res/v1/web/search")?
                    .header("X-Subscription-Token", key)
                    .header("Accept", "application/json")
                    .query(&[
                        ("q", query),
                        ("count", &limit.to_string()),
                        ("text_decorations", "false"),
                    ])
            }
            Self::Tavily(key) => {
                if query.chars().count() > 400 {
                    return Err(self.error("takes a query of at most 400 characters. Shorten it"));
                }
                let usual = Endpoint::built_in("https://api.tavily.com");
                let mut body = json!({ "query": query, "max_results": limit });
                if let Some(domain) = domain {
                    body["include_domains"] = json!([domain]);
                }
                let request = prepare(Method::POST, &usual, "search")?.json(&body);
                match key {
                    Some(key) => request.bearer_auth(key),
                    None => request.header("X-Tavily-Access-Mode", "keyless"),
                }
            }
            Self::Searxng(base) => prepare(Method::GET, base, "search")?
                // SearXNG's limiter treats a request without this header as a robot's.
                .header("Accept-Language", "en")
                .query(&[("q", query), ("format", "json")]),
        };
        Ok(request)
    }

    fn results(self, reply: &Value, limit: usize) -> Results {
        let list = match self {
            Self::Serper(_) => &reply["organic"],
            Self::Brave(_) => &reply["web"]["results"],
            Self::Tavily(_) | Self::Searxng(_) => &reply["results"],
        };
        let hits: Vec<Hit> = list
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|item| self.hit(item))
            .take(limit)
            .collect();
        let engines = reply["unresponsive_engines"]
            .as_array()
            .into_iter()
            .flatten();
        let names = engines.filter_map(|engine| Some(excerpt(engine[0].as_str()?, 40)));
        Results {
            hits,
            silent_engines: names.take(20).collect(),
        }
    }

    fn hit(self, item: &Value) -> Option<Hit> {
        let url_key = match self {
            Self::Serper(_) => "link",
            _ => "url",
        };
        let snippet_key = match self {
            Self::Serper(_) => "snippet",
            Self::Brave(_) => "description",
            Self::Tavily(_) | Self::Searxng(_) => "content",
        };
        let text = |key: &str| excerpt(item[key].as_str().unwrap_or_default(), 1000);
        Some(Hit {
            title: text("title"),
            url: item[url_key].as_str()?.to_owned(),
            snippet: text(snippet_key),
        })
    }

    /// Explains an error status. The provider's own text is left out, since it may quote the key,
    /// or invite a model to sign up and pay.
    fn explain(self, status: u16, reply: &Value, retry_after_secs: Option<u64>) -> String {
        let error = &reply["error"];
        let wait = match retry_after_secs.or(error["retry_after_seconds"].as_u64()) {
            Some(seconds) => format!("in {seconds} seconds"),
            None => "later".to_owned(),
        };
        let is_bad_brave_key =
            matches!(status, 401 | 403) || error["code"] == "SUBSCRIPTION_TOKEN_INVALID";
        let why = match (self, status) {
            (Self::Serper(_), 401 | 403) => "refused the key. Check SERPER_API_KEY".into(),
            (Self::Serper(_), 400) => {
                "refused the query: the account is out of credits, or its plan allows no search \
                 operators"
                    .into()
            }
            (Self::Brave(_), _) if is_bad_brave_key => {
                "refused the key. Check BRAVE_API_KEY".into()
            }
            (Self::Tavily(None), 401 | 403 | 429 | 432 | 433) => format!(
                "has reached its limit for keyless use. Try again {wait}, or ask the operator to \
                 set TAVILY_API_KEY or another provider's key"
            ),
            (Self::Tavily(_), 401 | 403) => "refused the key. Check TAVILY_API_KEY".into(),
            (Self::Tavily(_), 432 | 433) => "says that the account's quota is used up".into(),
            (Self::Searxng(_), 403) => {
                "does not serve JSON. Add json to search.formats in its settings.yml".into()
            }
            (_, 429) => format!("has reached its rate limit. Try again {wait}"),
            (_, 400 | 422) => "refused the query. Try a simpler one".into(),
            (_, 300..400) => {
                "answered with a redirect, which is not followed. Check its URL".into()
            }
            _ => "answered with an error".into(),
        };
        format!("{why} (HTTP {status})")
    }
}

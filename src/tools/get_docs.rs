//! The `get_docs` tool searches the documentation of a known library.

use std::collections::BTreeMap;

use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError, schema};
use crate::settings::{Endpoint, Settings, fold_name};
use crate::text::excerpt;
use crate::web::search::Provider;
use crate::web::site::{Budget, Scope, SiteSearch};

const LIBRARIES: [(&str, &str); 8] = [
    ("langchain", "https://docs.langchain.com/oss/python/"),
    (
        "llama-index",
        "https://developers.llamaindex.ai/python/framework/",
    ),
    ("autogen", "https://microsoft.github.io/autogen/stable/"),
    ("agno", "https://docs.agno.com/"),
    (
        "openai-agents-sdk",
        "https://openai.github.io/openai-agents-python/",
    ),
    ("mcp-doc", "https://modelcontextprotocol.io/"),
    ("camel-ai", "https://docs.camel-ai.org/"),
    ("crew-ai", "https://docs.crewai.com/"),
];

/// Returns the passages of a library's documentation that best answer a query.
pub struct GetDocs;

/// The arguments of `get_docs`.
#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// What to find, such as "streaming tool calls".
    #[validate(length(min = 1, max = 1000))]
    query: String,
    /// The library whose documentation to search.
    library: String,
}

/// Returns the built-in libraries and the operator's, which override them.
fn libraries(settings: &Settings) -> BTreeMap<&str, Endpoint> {
    let mut libraries = BTreeMap::new();
    for (name, url) in LIBRARIES {
        libraries.insert(name, Endpoint::built_in(url));
    }
    for (name, url) in &settings.docs.libraries {
        libraries.insert(name, url.clone());
    }
    libraries
}

/// Finds a library's site by its exact name, or else by the letters of its name.
fn site_of(library: &str, settings: &Settings) -> Result<Url, ToolError> {
    let known = libraries(settings);

    let alike = || {
        known
            .iter()
            .find(|(name, _)| fold_name(name) == fold_name(library))
    };
    if let Some((_, site)) = known.get_key_value(library).or_else(alike) {
        return Ok(site.url().clone());
    }
    let name = excerpt(library, 100);
    let names = known.keys().copied().collect::<Vec<_>>().join(", ");
    Err(ToolError(format!(
        "Library {name} not supported by this tool. Supported libraries: {names}"
    )))
}

/// The site's pages that a search provider suggests. There are none if it fails or is not set up.
async fn suggested_pages(query: &str, site: &Url, context: &Context<'_>) -> Vec<Url> {
    let settings = &context.services.settings.search;
    let Some(provider) = Provider::configured(settings) else {
        return Vec::new();
    };
    // A slow provider leaves time to follow the site's links.
    let timeout = (context.deadline - tokio::time::Instant::now()) / 4;
    let search = provider.search(settings, query, 10, Some(site));
    let Ok(Ok(results)) = tokio::time::timeout(timeout, search).await else {
        return Vec::new();
    };
    results
        .hits
        .iter()
        .filter_map(|hit| hit.url.parse().ok())
        .filter(|url| Scope::Site.contains(site, url))
        .take(3)
        .collect()
}

impl Tool for GetDocs {
    const NAME: &str = "get_docs";
    const TITLE: &str = "Library documentation";
    const DESCRIPTION: &str = "Get the passages of a library's current documentation that best \
                               answer a query, each with its URL. Use it before you write code \
                               for one of the listed libraries.";
    const REACH: Reach = Reach::Web;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        let site = site_of(&input.library, &context.services.settings)?;
        let report = |done, total, url: &Url| context.report(done, total, url);
        let mut search = SiteSearch::new(
            context.search_context(&report),
            &input.query,
            Budget::of(None),
        )
        .await?;
        let suggested = suggested_pages(&input.query, &site, context).await;
        search.read_all(suggested).await;
        if !search.has_results() {
            search.crawl(&site, Scope::Folder).await;
        }
        Ok(Output::text(search.answer().await?))
    }

    fn input_schema(settings: &Settings) -> JsonObject {
        let mut schema = schema::of::<Input>();
        schema["properties"]["library"]["enum"] = libraries(settings).into_keys().collect();
        schema
    }
}

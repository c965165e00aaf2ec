use std::collections::BTreeMap;

use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError, schema};
use crate::text::excerpt;
use crate::settings::{Endpoint, Settings};
use crate::web::search::Provider;
use crate::web::site::{DEFAULT_PAGES, Research, Scope};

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

pub struct GetDocs;

#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// What to find, such as "streaming tool calls".
    #[validate(length(min = 1, max = 1000))]
    query: String,
    /// The library whose documentation to search.
    library: String,
}

fn libraries(settings: &Settings) -> BTreeMap<&str, Endpoint> {
    let built_in = LIBRARIES
        .iter()
        .map(|(name, url)| (*name, Endpoint::built_in(url)));
    built_in
        .chain(
            settings
                .docs
                .libraries
                .iter()
                .map(|(name, url)| (name.as_str(), url.clone())),
        )
        .collect()
}

impl Tool for GetDocs {
    const NAME: &str = "get_docs";
    const TITLE: &str = "Library documentation";
    const DESCRIPTION: &str = "Get the passages of a library's current documentation that best answer a query, each \
                               with its URL. Use it before you write code for one of the listed libraries.";
    const REACH: Reach = Reach::Web;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        let settings = &context.services.settings;
        let known = libraries(settings);
        let letters = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
        let alike = || {
            known
                .iter()
                .find(|(name, _)| letters(name) == letters(&input.library))
                .map(|(_, site)| site)
        };
        let Some(site) = known
            .get(input.library.as_str())
            .or_else(alike)
            .map(Endpoint::url)
        else {
            let (name, names) = (
                excerpt(&input.library, 100),
                known.keys().copied().collect::<Vec<_>>().join(", "),
            );
            return Err(format!(
                "Library {name} not supported by this tool. Supported libraries: {names}"
            )
            .into());
        };

        let report = |done, total, url: &Url| context.report(done, total, url);
        let mut research = Research::new(
            &context.services.web,
            &input.query,
            context.deadline,
            &report,
        )?;
        // A slow provider leaves time to follow the site's links.
        let patience = (context.deadline - tokio::time::Instant::now()) / 4;
        if let Some(provider) = Provider::configured(&settings.search)
            && let Ok(Ok(hits)) = tokio::time::timeout(
                patience,
                provider.search_site(&settings.search, &input.query, site),
            )
            .await
        {
            let urls = hits.iter().filter_map(|hit| hit.url.parse().ok());
            research
                .read(
                    urls.filter(|url| Scope::Site.holds(site, url))
                        .take(3)
                        .collect(),
                )
                .await;
        }
        if !research.has_results() {
            research.crawl(site, Scope::Folder, DEFAULT_PAGES).await;
        }
        Ok(Output::text(research.answer()?))
    }

    fn input_schema(settings: &Settings) -> JsonObject {
        let mut schema = schema::of::<Input>();
        schema["properties"]["library"]["enum"] = libraries(settings).into_keys().collect();
        schema
    }
}

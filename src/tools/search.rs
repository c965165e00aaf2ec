//! The `search` tool searches the web.

use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError, schema};
use crate::web::search::{Hit, Provider};
use crate::web::site::EmptyQuery;

/// Returns the results of the search provider that the settings choose.
pub struct Search;

/// The arguments of `search`.
#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// What to search for.
    #[validate(length(min = 1, max = 1000))]
    query: String,
    /// How many results to return; 5 if left out.
    #[validate(range(min = 1, max = 20))]
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
struct Answer {
    results: Vec<Hit>,
    provider: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Tool for Search {
    const NAME: &str = "search";
    const TITLE: &str = "Web search";
    const DESCRIPTION: &str = "Search the web, and get a title, URL and snippet for each result. \
                               Use it for current facts, or to find a page whose address you do \
                               not know.";
    const REACH: Reach = Reach::Web;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        let query = input.query.trim();
        if query.is_empty() {
            return Err(EmptyQuery.into());
        }
        let settings = &context.services.settings.search;
        let provider = Provider::choose(settings);
        let results = provider
            .search(settings, query, input.limit.unwrap_or(5), None)
            .await?;
        let silent = results.silent_engines.join(", ");
        let is_in_doubt = results.hits.is_empty() && !silent.is_empty();
        Output::json(&Answer {
            note: is_in_doubt
                .then(|| format!("Nothing was found, and these engines did not answer: {silent}")),
            results: results.hits,
            provider: provider.name(),
        })
    }

    fn output_schema() -> Option<JsonObject> {
        Some(schema::of::<Answer>())
    }
}

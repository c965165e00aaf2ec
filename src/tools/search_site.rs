//! The `search_site` tool answers a query from one site.

use schemars::JsonSchema;
use serde::Deserialize;
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError};
use crate::web;
use crate::web::site::{Budget, Scope, SiteSearch};

/// Follows a site's links, and returns the best passages.
pub struct SearchSite;

/// The arguments of `search_site`.
#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// The page to start from, such as the site's home page or table of contents.
    #[validate(length(min = 1, max = 8192))]
    url: String,
    /// What to find, in the words that the site would use.
    #[validate(length(min = 1, max = 1000))]
    query: String,
    /// The most pages to read; about 25 if left out.
    #[validate(range(min = 1, max = 50))]
    max_pages: Option<usize>,
}

impl Tool for SearchSite {
    const NAME: &str = "search_site";
    const TITLE: &str = "Search a site";
    const DESCRIPTION: &str = "Follow a site's links from a starting URL, and get the passages \
                               that best answer a query, each with its URL. Use it when you know \
                               the site but not the page.";
    const REACH: Reach = Reach::Web;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        let report = |done, total, url: &url::Url| context.report(done, total, url);
        let start = web::parse_url(&input.url)?;
        let budget = Budget::of(input.max_pages);
        let mut search =
            SiteSearch::new(context.search_context(&report), &input.query, budget).await?;
        search.crawl(&start, Scope::Site).await;
        Ok(Output::text(search.answer().await?))
    }
}

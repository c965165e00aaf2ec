//! Converts HTML to Markdown.

mod clutter;
mod code;
mod content;
mod element;
mod hints;
mod links;
mod parse;
mod render;
mod table;
mod writer;

use dom_query::Document;
use parse::Parsed;
pub use parse::declared_charset;
use render::PageUrls;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::error::LoadError;
use super::page::{Mode, Page, resolve};
use crate::limits::cpu::check_cancelled;
use crate::text::excerpt;

/// Converts the page at `url`, or only its main content if `mode` asks for that.
pub fn page(
    html: &str,
    url: &Url,
    mode: Mode,
    stop: &CancellationToken,
) -> Result<Page, LoadError> {
    let Parsed { document, cost } = parse::document(html, stop)?;
    let is_article = content::says_article(&document);
    let base = document
        .select_single("base[href]")
        .attr("href")
        .and_then(|href| resolve(url, &href));
    let urls = PageUrls {
        own: url,
        base: base.as_ref().unwrap_or(url),
    };
    let hints = hints::read(&document, urls);
    document
        .select("script, style, svg, canvas, select, datalist, template, link")
        .remove();
    let title = title(&document);
    let links = links::collect(&document, urls);
    code::normalize(&document);
    check_cancelled(stop).map_err(LoadError::other)?;

    let main = match mode {
        Mode::Main => content::main(&document, cost, is_article, urls)?,
        Mode::Page | Mode::Raw => None,
    };
    let mut body = match main {
        Some(body) => body,
        None => render::markdown(document.root(), urls)?,
    };
    body.text.shrink_to_fit();
    Ok(Page {
        title,
        is_html: true,
        body,
        links,
        hints,
        ..Page::plain(url, String::new())
    })
}

fn title(document: &Document) -> String {
    ["title", "h1"]
        .into_iter()
        .map(|name| excerpt(&document.select_single(name).text(), 300))
        .find(|title| !title.is_empty())
        .unwrap_or_default()
}

//! HTML to Markdown.

mod code;
mod content;
mod parse;
mod render;
mod table;
mod writer;

use dom_query::{Document, Matcher, NodeRef};
pub use parse::declared_charset;
use url::Url;

use super::page::{Link, Links, resolve};
use super::{Mode, Page};
use crate::text::excerpt;

pub fn page(html: &str, url: &Url, mode: Mode) -> Result<Page, String> {
    let (document, weight) = parse::document(html)?;
    let is_article = content::says_article(&document);
    document
        .select("script, style, svg, canvas, select, datalist, template, link")
        .remove();
    let base = document
        .select_single("base[href]")
        .attr("href")
        .and_then(|href| resolve(url, &href));
    let place = render::Place {
        own: url,
        base: base.as_ref().unwrap_or(url),
    };
    let mut titles = ["title", "h1"]
        .into_iter()
        .map(|name| excerpt(&document.select_single(name).text(), 300));
    let title = titles.find(|title| !title.is_empty()).unwrap_or_default();
    let links = links(&document, place);
    code::normalise(&document);

    let main = if mode == Mode::Main {
        content::main(&document, weight, is_article, place)?
    } else {
        None
    };
    let mut body = main.map_or_else(|| render::markdown(document.root(), place), Ok)?;
    body.text.shrink_to_fit();
    Ok(Page {
        url: url.clone(),
        title,
        is_html: true,
        body,
        links,
    })
}

fn links(document: &Document, place: render::Place) -> Vec<Link> {
    let mut links = Links::new(place.own);
    let menus = Matcher::new(
        "nav, header, aside, [role=navigation], [class*=sidebar], [class*=menu], [class*=nav]",
    )
    .ok();
    // Carrying "inside a menu" down the tree costs less than looking up from each link.
    let mut pending = vec![(document.root(), false)];
    while let Some((node, mut in_menu)) = pending.pop().filter(|_| !links.is_full()) {
        let is_whole_page = node.has_name("body") || node.has_name("html");
        in_menu = !node.has_name("main")
            && (in_menu
                || (!is_whole_page && menus.as_ref().is_some_and(|menus| node.is_match(menus))));
        if let Some((href, label)) = link(node)
            && let Some(url) = resolve(place.base, &href)
        {
            links.add(url, &label, in_menu);
        }
        pending.extend(
            node.children_it(true)
                .filter(NodeRef::is_element)
                .map(|child| (child, in_menu)),
        );
    }
    links.finish()
}

/// Where an element leads, and its label.
fn link(node: NodeRef) -> Option<(String, String)> {
    match &*node.node_name()? {
        "a" | "area" => {
            let mut label = String::new();
            for part in node.descendants_it().take(60) {
                if part.is_text() {
                    label.extend(part.text().chars().take(500));
                } else if render::is_block(&part.node_name().unwrap_or_default())
                    || part.has_name("br")
                {
                    label.push(' ');
                }
            }
            let described = || {
                let nodes = std::iter::once(node).chain(node.descendants_it().take(10));
                nodes
                    .flat_map(|node| ["aria-label", "alt", "title"].map(|name| node.attr(name)))
                    .flatten()
                    .next()
            };
            let label = if label.contains(char::is_alphanumeric) {
                label
            } else {
                described().unwrap_or_default().into()
            };
            Some((node.attr("href")?.into(), label))
        }
        "frame" => Some((node.attr("src")?.into(), node.attr_or("name", "").into())),
        "meta" if node.attr("http-equiv")?.eq_ignore_ascii_case("refresh") => {
            let target = node
                .attr("content")?
                .split_once('=')?
                .1
                .trim_matches([' ', '\'', '"'])
                .to_owned();
            Some((target, "Redirect".into()))
        }
        _ => None,
    }
}

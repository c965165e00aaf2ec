//! Finds the links of an HTML page, and which of them belong to its menus.

use dom_query::{Document, Matcher, NodeRef};

use super::element::breaks_text;
use super::render::PageUrls;
use crate::web::page::{Link, Links, resolve};

const MENUS: &str =
    "nav, header, aside, [role=navigation], [class*=sidebar], [class*=menu], [class*=nav]";

/// A link as the page wrote it.
struct WrittenLink {
    href: String,
    label: String,
}

/// Returns the links to other pages, in the page's order.
pub fn collect(document: &Document, urls: PageUrls) -> Vec<Link> {
    let mut links = Links::new(urls.own);
    let menus = Matcher::new(MENUS).ok();
    let is_menu = |node: NodeRef| {
        let is_whole_page = node.has_name("body") || node.has_name("html");
        !is_whole_page && menus.as_ref().is_some_and(|menus| node.is_match(menus))
    };
    // Carrying "inside a menu" down the tree costs less than looking up from each link.
    let mut pending = vec![(document.root(), false)];
    while !links.is_full()
        && let Some((node, parent_in_menu)) = pending.pop()
    {
        let in_menu = !node.has_name("main") && (parent_in_menu || is_menu(node));
        if let Some(link) = link_of(node)
            && let Some(url) = resolve(urls.base, &link.href)
        {
            links.add(url, &link.label, in_menu);
        }
        let children = node.children_it(true).filter(NodeRef::is_element);
        pending.extend(children.map(|child| (child, in_menu)));
    }
    links.finish()
}

fn link_of(node: NodeRef) -> Option<WrittenLink> {
    match &*node.node_name()? {
        "a" | "area" => Some(WrittenLink {
            href: node.attr("href")?.into(),
            label: label_of(node),
        }),
        "frame" => Some(WrittenLink {
            href: node.attr("src")?.into(),
            label: node.attr_or("name", "").into(),
        }),
        "meta" if node.attr("http-equiv")?.eq_ignore_ascii_case("refresh") => {
            let content = node.attr("content")?;
            let (_, target) = content.split_once('=')?;
            Some(WrittenLink {
                href: target.trim_matches([' ', '\'', '"']).into(),
                label: "Redirect".into(),
            })
        }
        _ => None,
    }
}

/// An anchor's text or, if it has no words, the description of its icon.
fn label_of(anchor: NodeRef) -> String {
    let mut label = String::new();
    for part in anchor.descendants_it().take(60) {
        if part.is_text() {
            label.extend(part.text().chars().take(500));
        } else if breaks_text(part) {
            label.push(' ');
        }
    }
    if label.contains(char::is_alphanumeric) {
        return label;
    }
    let description = std::iter::once(anchor)
        .chain(anchor.descendants_it().take(10))
        .flat_map(|node| ["aria-label", "alt", "title"].map(|name| node.attr(name)))
        .flatten()
        .next();
    description.unwrap_or_default().into()
}

//! Finds the links of an HTML page, and which of them belong to its menus.

use dom_query::{Document, Matcher, NodeRef};

use super::element::{breaks_text, is_block};
use super::hints::refresh_of;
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
            links.add(url, &link.label, &surroundings(node), in_menu);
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
        "meta" => Some(WrittenLink {
            href: refresh_of(node)?.target,
            label: "Redirect".into(),
        }),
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

/// Returns the text around a link: its entry in an index, its row in a table, or its sentence.
fn surroundings(anchor: NodeRef) -> String {
    let Some(block) = anchor.ancestors_it(Some(6)).find(|outer| is_block(*outer)) else {
        return String::new();
    };
    let mut text = String::new();
    match block.node_name().as_deref() {
        Some("td" | "th") => {
            let cells = block
                .parent()
                .into_iter()
                .flat_map(|row| row.children_it(false));
            cells.take(6).for_each(|cell| add_own_text(cell, &mut text));
        }
        Some("dt") => {
            add_own_text(block, &mut text);
            let definition = block.next_element_sibling().filter(|it| it.has_name("dd"));
            let paragraph = definition.and_then(|it| it.first_element_child());
            let paragraph = paragraph.filter(|first| first.has_name("p"));
            paragraph
                .or(definition)
                .inspect(|it| add_own_text(*it, &mut text));
        }
        Some("li") => add_own_text(block, &mut text),
        _ => return sentence_around(anchor),
    }
    // An entry with a whole menu in it says nothing of one link.
    if text.len() > 600 {
        sentence_around(anchor)
    } else {
        text
    }
}

/// Adds a node's text, without that of the lists and other blocks in it.
fn add_own_text(node: NodeRef, text: &mut String) {
    for child in node.children_it(false).take(30) {
        if !is_block(child) || child.has_name("p") {
            text.extend(short_text(child).chars().take(300));
        }
    }
    text.push(' ');
}

fn short_text(node: NodeRef) -> String {
    let parts = std::iter::once(node).chain(node.descendants_it().take(10));
    let texts = parts.filter(NodeRef::is_text).map(|part| part.text());
    texts.fold(String::new(), |all, text| {
        all + &text[..text.floor_char_boundary(2000)]
    })
}

fn sentence_around(anchor: NodeRef) -> String {
    let is_words = |node: &NodeRef| !breaks_text(*node) && !node.has_name("a");
    let before = std::iter::successors(anchor.prev_sibling(), NodeRef::prev_sibling);
    let before = before.take(4).take_while(is_words).map(short_text);
    let before = before.fold(String::new(), |later, earlier| earlier + &later);
    let after = std::iter::successors(anchor.next_sibling(), NodeRef::next_sibling);
    let after: String = after.take(4).take_while(is_words).map(short_text).collect();
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(150))..];
    let after = after.split(". ").next().unwrap_or_default();
    format!("{before}{}{after}", short_text(anchor))
}

//! Finds a page's main content.
//!
//! An article goes through Readability. That would drop the signatures, headings and lists of links that documentation
//! is made of, so a documentation page gives its main container instead. No rule here is for a single site.

use dom_query::{Document, NodeRef, Selection};
use dom_smoothie::{Config, Readability};

use super::render::{self, Place};
use crate::web::page::Body;

const MIN_WORDS: usize = 50;
/// Readability cannot be stopped, and would take seconds on a tree that weighs more.
const MAX_WEIGHT: usize = 1_500_000;

const CONTAINERS: [&str; 5] = [
    "[role=main]",
    "main",
    "article",
    "#main-content, #content, #main",
    "body",
];
const MENUS: &str = "nav, [role=navigation], [role=search], [role=banner], [role=contentinfo], [role=dialog], dialog, \
                     body > header, body > footer, body > aside";
const GENERATORS: &str = "sphinx docutils mkdocs docusaurus rustdoc vitepress vuepress starlight mintlify gitbook \
                          doxygen javadoc antora asciidoctor exdoc pdoc docfx";
/// Words in a class or id that mark what surrounds an article.
const AROUND: &str = "ad ads advert advertisement author bio breadcrumb breadcrumbs byline caption comments cookie \
                      credit credits cta dateline disclaimer footer meta modal newsletter outbrain pagination popular \
                      popup promo recirc recommended related share sharing signup social sponsored subscribe \
                      subscription taboola tags timestamp toolbar trending date copyright";

/// Whether the page tells search engines that it is an article.
pub fn says_article(document: &Document) -> bool {
    let describes = |script: &NodeRef| {
        ["Article\"", "Posting\""]
            .iter()
            .any(|kind| script.text().contains(kind))
    };
    document
        .select_single("meta[property='og:type'][content=article], [itemprop=articleBody]")
        .exists()
        || document
            .select("script[type='application/ld+json']")
            .nodes()
            .iter()
            .any(describes)
}

/// `None` when there is next to nothing, and the whole page is the better answer.
pub fn main(
    document: &Document,
    weight: usize,
    is_article: bool,
    place: Place,
) -> Result<Option<Body>, String> {
    let is_documentation = is_documentation(document);
    if !is_documentation
        && weight <= MAX_WEIGHT
        && let Some((body, length)) = article(document.clone(), is_article, place)?
    {
        // Readability takes a listing's introduction for the whole of it.
        let declared = document.select_single("main, [role=main]");
        let is_listing = || {
            !is_article
                && declared
                    .nodes()
                    .iter()
                    .any(|main| main.normalized_char_count() > 2 * length)
        };
        if words(&body.text) < MIN_WORDS {
            return Ok(None);
        } else if !is_listing() {
            return Ok(Some(body));
        }
    }
    let document = document.clone();
    let Some(container) = container(&document) else {
        return Ok(None);
    };
    // A table of contents may be all that a page has.
    let length = container.normalized_char_count();
    let menus = document.select(MENUS);
    let menus = menus
        .nodes()
        .iter()
        .take(200)
        .filter(|menu| menu.normalized_char_count() * 2 < length);
    menus.for_each(NodeRef::remove_from_parent);
    let body = render::markdown(container, place)?;
    Ok(
        Some(body)
            .filter(|body| words(&body.text) >= if is_documentation { 10 } else { MIN_WORDS }),
    )
}

/// Scripts without spaces have about two characters to a word. Link targets are not counted.
fn words(text: &str) -> usize {
    let text = &text[..text.floor_char_boundary(50_000)];
    let unspaced = text
        .chars()
        .filter(|c| crate::text::terms::is_unspaced(*c))
        .count();
    text.split_whitespace()
        .filter(|word| word.contains(char::is_alphanumeric))
        .count()
        + unspaced / 2
}

fn is_documentation(document: &Document) -> bool {
    let generator = document
        .select_single("meta[name=generator]")
        .attr_or("content", "")
        .to_lowercase();
    let permalinks =
        document.select(":is(h1, h2, h3, h4) a[href^='#'], a[href^='#']:has(> :is(h2, h3))");
    GENERATORS.split(' ').any(|name| generator.contains(name))
        || document.select_single("dt[id], dt.sig, dt > code").exists()
        || document.select("pre").length() >= 2
        || permalinks.length() >= 2
}

/// The first kind of container that the page has, narrowed to one inside it that holds nearly all its text.
fn container(document: &Document) -> Option<NodeRef<'_>> {
    let largest = |selector: &str| {
        let nodes = document.select(selector).nodes().to_vec();
        nodes
            .into_iter()
            .take(20)
            .map(|node| (node.normalized_char_count(), node))
            .max_by_key(|(length, _)| *length)
    };
    let is_listing = document.select("article").length() > 2;
    let mut found = CONTAINERS
        .iter()
        .filter(|selector| **selector != "article" || !is_listing)
        .filter_map(|s| largest(s));
    let (length, outer) = found.find(|(length, _)| *length > 0)?;
    let inner = largest("main article, [role=main] article")
        .filter(|(inner, _)| !is_listing && inner * 2 > length);
    Some(inner.map_or(outer, |(_, node)| node))
}

/// The article, and the length of its text.
fn article(
    document: Document,
    is_article: bool,
    place: Place,
) -> Result<Option<(Body, usize)>, String> {
    remove_surroundings(&document);
    let config = Config {
        keep_classes: true,
        disable_json_ld: true,
        ..Config::default()
    };
    let Ok(mut readability) = Readability::with_document(document, None, Some(config)) else {
        return Ok(None);
    };
    if readability.parse().is_err() {
        return Ok(None);
    }
    let Some(&root) = readability
        .doc
        .select_single("#readability-page-1")
        .nodes()
        .first()
    else {
        return Ok(None);
    };
    let length = root.normalized_char_count();
    if is_article {
        remove_teasers(root, length);
    }
    Ok(Some((render::markdown(root, place)?, length)))
}

/// Publishers put links to other stories between an article's paragraphs. They stay in the page's list of links.
fn remove_teasers(root: NodeRef, length: usize) {
    let is_teaser = |node: &NodeRef| {
        let linked: usize = node
            .descendants_it()
            .filter(|inner| inner.has_name("a"))
            .map(|a| a.normalized_char_count())
            .sum();
        let (all, text) = (node.normalized_char_count(), node.text());
        let label = text.trim().split_once(':').map_or(0, |(label, _)| {
            if label.len() < 16 { label.len() + 2 } else { 0 }
        });
        linked >= 25
            && (linked + label) * 100 >= all * 95
            && text.split_whitespace().nth(3).is_some()
    };
    let blocks = Selection::from(root).select("p, h2, h3, h4, h5, ul");
    let teasers: Vec<NodeRef> = blocks.nodes().iter().copied().filter(is_teaser).collect();
    // Otherwise the links are the article.
    if teasers
        .iter()
        .map(NodeRef::normalized_char_count)
        .sum::<usize>()
        * 4
        < length
    {
        teasers.iter().for_each(NodeRef::remove_from_parent);
    }
}

fn remove_surroundings(document: &Document) {
    let Some(body) = document.body() else { return };
    let prose = |node: NodeRef| {
        node.descendants_it()
            .filter(|inner| inner.has_name("p"))
            .map(|p| p.normalized_char_count())
            .sum::<usize>()
    };
    let (all_prose, all_text) = (prose(body), body.normalized_char_count());
    let mut pending = body.element_children();
    while let Some(node) = pending.pop() {
        // A wrapper of the article itself may have any class.
        if is_around(node)
            && prose(node) * 3 <= all_prose
            && node.normalized_char_count() * 3 <= all_text
        {
            node.remove_from_parent();
        } else if !node.has_name("pre") && !node.has_name("p") {
            pending.extend(node.element_children());
        }
    }
}

fn is_around(node: NodeRef) -> bool {
    let name = node.node_name().unwrap_or_default();
    if matches!(&*name, "nav" | "aside" | "footer" | "figcaption" | "button") {
        return true;
    }
    let names = format!(
        "{} {}",
        node.class().unwrap_or_default(),
        node.id_attr().unwrap_or_default()
    )
    .to_lowercase();
    let mut words = names.split(|c: char| !c.is_ascii_alphabetic());
    !matches!(&*name, "td" | "th" | "tr" | "code")
        && words.any(|word| AROUND.split(' ').any(|around| around == word))
}

//! Finds a page's main content.
//!
//! An article goes through Readability. That would drop the signatures, headings and lists of links
//! that documentation is made of, so a documentation page gives its main container instead. No rule
//! here is for a single site.

use dom_query::{Document, NodeRef, Selection};
use dom_smoothie::{Config, Readability};

use super::render::{self, PageUrls};
use crate::text::terms::is_unspaced;
use crate::web::page::Body;

const MIN_WORDS: usize = 50;
const MIN_DOCUMENTATION_WORDS: usize = 10;
/// Readability cannot be stopped, and would take seconds on a tree that weighs more.
const MAX_WEIGHT: usize = 1_500_000;

const CONTAINERS: [&str; 5] = [
    "[role=main]",
    "main",
    "article",
    "#main-content, #content, #main",
    "body",
];
const MENUS: &str = "nav, [role=navigation], [role=search], [role=banner], [role=contentinfo], \
                     [role=dialog], dialog, body > header, body > footer, body > aside";
const GENERATORS: &str = "sphinx docutils mkdocs docusaurus rustdoc vitepress vuepress starlight \
                          mintlify gitbook doxygen javadoc antora asciidoctor exdoc pdoc docfx";
/// Words in a class or id that mark what surrounds an article.
const AROUND: &str = "ad ads advert advertisement author bio breadcrumb breadcrumbs byline \
                      caption comments cookie credit credits cta dateline disclaimer footer meta \
                      modal newsletter outbrain pagination popular popup promo recirc recommended \
                      related share sharing signup social sponsored subscribe subscription \
                      taboola tags timestamp toolbar trending date copyright";

/// Whether the page tells search engines that it is an article.
pub fn says_article(document: &Document) -> bool {
    let marked =
        document.select_single("meta[property='og:type'][content=article], [itemprop=articleBody]");
    if marked.exists() {
        return true;
    }
    let describes_article = |script: &NodeRef| {
        let text = script.text();
        text.contains("Article\"") || text.contains("Posting\"")
    };
    let scripts = document.select("script[type='application/ld+json']");
    scripts.nodes().iter().any(describes_article)
}

/// Renders the main content. It is `None` when there is next to nothing, and the whole page is the
/// better answer.
pub fn main(
    document: &Document,
    weight: usize,
    is_article: bool,
    urls: PageUrls,
) -> Result<Option<Body>, String> {
    let is_documentation = is_documentation(document);
    if !is_documentation
        && weight <= MAX_WEIGHT
        && let Some(article) = read_article(document.clone(), is_article, urls)?
    {
        if count_words(&article.body.text) < MIN_WORDS {
            return Ok(None);
        }
        if is_article || !is_listing(document, &article) {
            return Ok(Some(article.body));
        }
    }

    let document = document.clone();
    let Some(container) = container(&document) else {
        return Ok(None);
    };
    remove_menus(&document, container.normalized_char_count());
    let body = render::markdown(container, urls)?;
    let min_words = if is_documentation {
        MIN_DOCUMENTATION_WORDS
    } else {
        MIN_WORDS
    };
    Ok((count_words(&body.text) >= min_words).then_some(body))
}

/// Readability takes a listing's introduction for the whole of it.
fn is_listing(document: &Document, article: &Article) -> bool {
    let declared = document.select_single("main, [role=main]");
    let is_far_longer = |main: &NodeRef| main.normalized_char_count() > 2 * article.length;
    declared.nodes().iter().any(is_far_longer)
}

/// A large menu stays, since a table of contents may be all that a page has.
fn remove_menus(document: &Document, content_length: usize) {
    for menu in document.select(MENUS).nodes().iter().take(200) {
        if menu.normalized_char_count() * 2 < content_length {
            menu.remove_from_parent();
        }
    }
}

/// Scripts without spaces have about two characters to a word. Link targets are not counted.
fn count_words(text: &str) -> usize {
    let text = &text[..text.floor_char_boundary(50_000)];
    let unspaced = text.chars().filter(|c| is_unspaced(*c)).count();
    let spaced = text
        .split_whitespace()
        .filter(|word| word.contains(char::is_alphanumeric))
        .count();
    spaced + unspaced / 2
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

/// The first kind of container that the page has, narrowed to one inside it that holds nearly all
/// its text.
fn container(document: &Document) -> Option<NodeRef<'_>> {
    let is_listing = document.select("article").length() > 2;
    let outer = CONTAINERS
        .iter()
        .filter(|selector| **selector != "article" || !is_listing)
        .filter_map(|selector| largest(document, selector))
        .find(|found| found.length > 0)?;
    let inner = largest(document, "main article, [role=main] article")
        .filter(|inner| !is_listing && inner.length * 2 > outer.length);
    Some(inner.unwrap_or(outer).node)
}

/// An element, with the length of its text.
struct Measured<'a> {
    node: NodeRef<'a>,
    length: usize,
}

fn largest<'a>(document: &'a Document, selector: &str) -> Option<Measured<'a>> {
    let nodes = document.select(selector).nodes().to_vec();
    let measure = |node: NodeRef<'a>| Measured {
        node,
        length: node.normalized_char_count(),
    };
    nodes
        .into_iter()
        .take(20)
        .map(measure)
        .max_by_key(|found| found.length)
}

/// What Readability kept of a page.
struct Article {
    body: Body,
    /// The length of its text, teasers included.
    length: usize,
}

fn read_article(
    document: Document,
    is_article: bool,
    urls: PageUrls,
) -> Result<Option<Article>, String> {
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
    let kept = readability.doc.select_single("#readability-page-1");
    let Some(&root) = kept.nodes().first() else {
        return Ok(None);
    };
    let length = root.normalized_char_count();
    if is_article {
        remove_teasers(root, length);
    }
    let body = render::markdown(root, urls)?;
    Ok(Some(Article { body, length }))
}

/// Publishers put links to other stories between an article's paragraphs. They stay in the page's
/// list of links.
fn remove_teasers(root: NodeRef, length: usize) {
    let blocks = Selection::from(root).select("p, h2, h3, h4, h5, ul");
    let teasers: Vec<NodeRef> = blocks.nodes().iter().copied().filter(is_teaser).collect();
    let teaser_length: usize = teasers.iter().map(NodeRef::normalized_char_count).sum();
    // Otherwise the links are the article.
    if teaser_length * 4 < length {
        teasers.iter().for_each(NodeRef::remove_from_parent);
    }
}

/// Whether a block is nearly all links, perhaps after a short label such as "Read more:".
fn is_teaser(node: &NodeRef) -> bool {
    let linked = length_within(*node, "a");
    let length = node.normalized_char_count();
    let text = node.text();
    let label_length = match text.trim().split_once(':') {
        Some((label, _)) if label.len() < 16 => label.len() + 2,
        _ => 0,
    };
    linked >= 25
        && (linked + label_length) * 100 >= length * 95
        && text.split_whitespace().nth(3).is_some()
}

/// The length of the text in the elements of this name beneath `node`.
fn length_within(node: NodeRef, name: &str) -> usize {
    node.descendants_it()
        .filter(|inner| inner.has_name(name))
        .map(|inner| inner.normalized_char_count())
        .sum()
}

fn remove_surroundings(document: &Document) {
    let Some(body) = document.body() else { return };
    let all_prose = length_within(body, "p");
    let all_text = body.normalized_char_count();
    let mut pending = body.element_children();
    while let Some(node) = pending.pop() {
        // A wrapper of the article itself may have any class.
        if is_around(node)
            && length_within(node, "p") * 3 <= all_prose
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
    let class = node.class().unwrap_or_default();
    let id = node.id_attr().unwrap_or_default();
    let names = format!("{class} {id}").to_lowercase();
    let mut words = names.split(|c: char| !c.is_ascii_alphabetic());
    !matches!(&*name, "td" | "th" | "tr" | "code")
        && words.any(|word| AROUND.split(' ').any(|around| around == word))
}

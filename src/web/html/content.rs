//! Finds a page's main content.
//!
//! An article goes through Readability. That would drop the signatures, headings and lists of links
//! that documentation is made of, so a documentation page gives its main container instead. No rule
//! here is for a single site.

use dom_query::{Document, NodeRef};
use dom_smoothie::{Config, Readability};

use super::clutter;
use super::render::{self, PageUrls};
use crate::text::terms::is_unspaced;
use crate::web::error::LoadError;
use crate::web::page::Body;

const MIN_WORDS: usize = 50;
const MIN_DOCUMENTATION_WORDS: usize = 10;
const MAX_INTRODUCTION_CHARS: usize = 1500;
const MAX_PLAIN_EXTRA_CHARS: usize = 700;
/// Readability cannot be stopped, and would take seconds on a tree of a higher `Parsed::cost`.
const MAX_READABILITY_COST: usize = 1_500_000;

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
                          mintlify gitbook doxygen javadoc antora asciidoc exdoc pdoc docfx \
                          docbook makeinfo texi2";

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

/// Renders the main content. Returns `None` if that is nearly empty, so that the whole page is used
/// instead.
pub fn main(
    document: &Document,
    cost: usize,
    is_article: bool,
    urls: PageUrls,
) -> Result<Option<Body>, LoadError> {
    let is_documentation = is_documentation(document, is_article);
    if !is_documentation
        && cost <= MAX_READABILITY_COST
        && let Some(article) = read_article(document.clone(), is_article, urls)?
    {
        if count_words(&article.body.text) < MIN_WORDS {
            return Ok(None);
        }
        if is_article || !(is_listing(document, &article) || is_plain(document, &article)) {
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

/// Whether the page is a listing of which Readability has kept only the introduction.
fn is_listing(document: &Document, article: &Article) -> bool {
    let declared = document.select_single("main, [role=main]");
    let is_far_longer = |main: &NodeRef| main.normalized_char_count() > 2 * article.length;
    article.length < MAX_INTRODUCTION_CHARS && declared.nodes().iter().any(is_far_longer)
}

/// Removes the small menus. A large one stays, since a table of contents may be all that a page
/// has.
fn remove_menus(document: &Document, content_length: usize) {
    for menu in document.select(MENUS).nodes().iter().take(200) {
        if menu.normalized_char_count() * 2 < content_length {
            menu.remove_from_parent();
        }
    }
}

/// Counts the words of a text. In scripts without spaces, two characters count as a word.
fn count_words(text: &str) -> usize {
    let text = &text[..text.floor_char_boundary(50_000)];
    let unspaced = text.chars().filter(|c| is_unspaced(*c)).count();
    let spaced = text
        .split_whitespace()
        .filter(|word| word.contains(char::is_alphanumeric))
        .count();
    spaced + unspaced / 2
}

fn is_documentation(document: &Document, is_article: bool) -> bool {
    let generator = document
        .select_single("meta[name=generator]")
        .attr_or("content", "")
        .to_lowercase();
    let in_headings = ":is(h1, h2, h3, h4) a[href^='#'], a[href^='#']:has(> :is(h2, h3))";
    let permalinks = document
        .select(in_headings)
        .filter(":not([href='#'], [data-toggle])");
    let code_blocks = document.select("pre").length();
    GENERATORS.split(' ').any(|name| generator.contains(name))
        || document.select_single("dt[id], dt.sig, dt > code").exists()
        || code_blocks >= if is_article { 2 } else { 1 }
        || permalinks.length() >= 2
}

/// Whether the page has little but its text, and so nothing that is worth removing.
fn is_plain(document: &Document, article: &Article) -> bool {
    let has_frame = document
        .select_single("footer, aside, iframe, form textarea")
        .exists();
    let length = document
        .body()
        .map_or(0, |body| body.normalized_char_count());
    !has_frame && length < article.length + MAX_PLAIN_EXTRA_CHARS
}

/// Returns the element that holds the main content: the first of `CONTAINERS` that the page has, or
/// an article within it that holds most of its text.
fn container(document: &Document) -> Option<NodeRef<'_>> {
    let is_listing = document.select("article").length() > 2;
    let outer = CONTAINERS
        .iter()
        .filter(|selector| **selector != "article" || !is_listing)
        .filter_map(|selector| largest(document, selector))
        .find(|found| found.length > 0)?;
    // On a page with little else, the title may stand before the element that is named the content.
    let lacks_title =
        !outer.node.is("[role=main], main, :has(h1)") && document.select_single("h1").exists();
    let page = lacks_title.then(|| largest(document, "body")).flatten();
    let page = page.filter(|page| page.length < outer.length + MAX_PLAIN_EXTRA_CHARS);
    let outer = page.unwrap_or(outer);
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
) -> Result<Option<Article>, LoadError> {
    narrow_to_declared_body(&document);
    clutter::remove_boilerplate(&document);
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
        clutter::remove_teasers(root, length);
    }
    clutter::remove_notices(root, length);
    let body = render::markdown(root, urls)?;
    Ok(Some(Article { body, length }))
}

/// Keeps only the article's body, if the page marks that by schema.org or hAtom. Readability might
/// pick the comments instead, where those are longer.
fn narrow_to_declared_body(document: &Document) {
    let sole = |selector| match document.select(selector).nodes() {
        [body] if count_words(&body.text()) >= MIN_WORDS => Some(*body),
        _ => None,
    };
    let declared = ["body [itemprop~=articleBody]", "body .entry-content"]
        .into_iter()
        .find_map(sole);
    if let Some((declared, page)) = declared.zip(document.body()) {
        declared.remove_from_parent();
        page.remove_children();
        page.append_child(&declared);
    }
}

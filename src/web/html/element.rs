//! Answers questions about a single element: what kind it is, and what text it shows.

use dom_query::NodeRef;

const BLOCKS: &str = "address article aside blockquote body caption center dd details dialog div \
                      dl dt fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header \
                      hgroup legend li main nav ol p pre section summary table td th tr ul";
const PERMALINK_MARKS: &str = "¶#§🔗⚓\u{200b}\u{f0c1}\u{fe0e}\u{fe0f}";

/// Whether the node is an element that stands on lines of its own.
pub fn is_block(node: NodeRef) -> bool {
    node.node_name()
        .is_some_and(|name| BLOCKS.split(' ').any(|block| block == &*name))
}

/// Whether the node separates the words on its two sides.
pub fn breaks_text(node: NodeRef) -> bool {
    node.has_name("br") || is_block(node)
}

/// Whether a Markdown span can hold the node. A large element is taken not to fit, which keeps this
/// check cheap.
pub fn is_phrase(node: NodeRef) -> bool {
    node.descendants_it()
        .enumerate()
        .all(|(index, inner)| index < 500 && !is_block(inner))
}

/// Whether the node is the `¶` or `#` beside a heading.
pub fn is_permalink(node: NodeRef) -> bool {
    let is_mark = |c: char| c.is_whitespace() || PERMALINK_MARKS.contains(c);
    node.has_name("a")
        && node.attr("href").is_some_and(|href| href.starts_with('#'))
        && node.descendants_it().nth(4).is_none()
        && node.text().chars().all(is_mark)
}

/// Returns the id by which a URL can name this heading.
pub fn anchor_of(heading: NodeRef) -> Option<String> {
    let id = heading
        .id_attr()
        .map(String::from)
        .or_else(|| permalink_target(heading))
        .or_else(|| id_of_section(heading))
        .or_else(|| inner_id(heading))?;
    (id.len() <= 200 && !id.starts_with("readability-")).then_some(id)
}

fn permalink_target(heading: NodeRef) -> Option<String> {
    let href = heading
        .descendants_it()
        .filter(|inner| is_permalink(*inner))
        .find_map(|link| link.attr("href"))?;
    let (_, fragment) = href.split_once('#')?;
    Some(fragment.to_owned())
}

fn inner_id(heading: NodeRef) -> Option<String> {
    let anchors = heading.descendants_it().take(10);
    let mut anchors = anchors.filter(|inner| inner.has_name("a"));
    anchors.find_map(|anchor| Some(anchor.id_attr().or(anchor.attr("name"))?.into()))
}

/// The id of the element that the heading opens.
fn id_of_section(heading: NodeRef) -> Option<String> {
    if heading.prev_element_sibling().is_some_and(is_block) {
        return None;
    }
    heading.parent()?.id_attr().map(String::from)
}

/// Returns the node's text, without permalinks and links to source code.
pub fn visible_text(node: NodeRef) -> String {
    let mut text = String::new();
    collect_visible_text(node, &mut text);
    text
}

fn collect_visible_text(node: NodeRef, text: &mut String) {
    for child in node.children_it(false) {
        if is_permalink(child) {
            continue;
        }
        if child.is_text() {
            text.push_str(&child.text());
        } else if breaks_text(child) {
            text.push(' ');
        }
        let links_to_source = child
            .descendants_it()
            .take(2)
            .any(|inner| inner.has_class("viewcode-link"));
        if !links_to_source {
            collect_visible_text(child, text);
        }
    }
}

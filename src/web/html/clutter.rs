//! Removes what publishers put around an article and between its paragraphs.

use dom_query::{Document, NodeRef, Selection};

use super::element::is_block;
use crate::text::terms::is_listed;

/// Words in a class or id that mark what surrounds an article.
const BOILERPLATE: &str = "ad ads advert advertisement affiliate author bio boilerplate breadcrumb \
                      breadcrumbs byline caption captions comments consent cookie copyright credit \
                      credits cta cutline date dateline disclaimer disclosure footer meta modal \
                      newsletter outbrain pagination popular popup posted promo published recirc \
                      recommended related share sharing signup social sponsored subscribe \
                      subscription taboola tagline tags timestamp toolbar trending updated";
/// Within a paragraph, only these words in a class or id mark clutter.
const OVERLAYS: &str = "hovercard popover tooltiptext caption credit";
/// Phrases that mark a short paragraph as an appeal to the reader, or a credit.
const NOTICES: [&str; 20] = [
    "additional reporting",
    "affiliate link",
    "all rights reserved",
    "click here",
    "contributed reporting",
    "contributed to this",
    "editing by",
    "follow her ",
    "follow him ",
    "follow us",
    "in your inbox",
    "newsletter",
    "on twitter @",
    "reporting by",
    "requires javascript",
    "share it with",
    "sign up for",
    "subscribe",
    "to your inbox",
    "©",
];
const MAX_NOTICE_CHARS: usize = 350;
/// A block that says only one of these is a label of something else.
const LABELS: [&str; 6] = [
    "ad",
    "advert",
    "advertisement",
    "comments",
    "share",
    "sponsored",
];
const BLOCKS: &str = "p, h2, h3, h4, h5, h6, ul, div";

/// Removes the parts of a page whose names say that they are not its article.
pub fn remove_boilerplate(document: &Document) {
    let Some(body) = document.body() else { return };
    let all_prose = length_within(body, "p");
    let all_text = body.normalized_char_count();
    let mut pending: Vec<_> = body
        .element_children()
        .into_iter()
        .map(|node| (node, false))
        .collect();
    while let Some((node, is_in_paragraph)) = pending.pop() {
        let is_clutter = if is_in_paragraph {
            is_overlay(node)
        } else {
            is_boilerplate(node)
        };
        // A wrapper of the article itself may have any class.
        if is_clutter
            && length_within(node, "p") * 3 <= all_prose
            && node.normalized_char_count() * 3 <= all_text
        {
            node.remove_from_parent();
        } else if !node.has_name("pre") {
            remove_caption(node);
            let is_in_paragraph = is_in_paragraph || node.has_name("p");
            pending.extend(
                node.element_children()
                    .into_iter()
                    .map(|child| (child, is_in_paragraph)),
            );
        }
    }
}

fn is_boilerplate(node: NodeRef) -> bool {
    match node.node_name().as_deref() {
        Some("nav" | "aside" | "footer" | "figcaption" | "button") => true,
        Some("td" | "th" | "tr" | "code") => false,
        // A post that is quoted from a social network is a part of the article.
        _ => {
            class_or_id_has(node, BOILERPLATE)
                && !node.children_it(false).any(|it| it.has_name("blockquote"))
        }
    }
}

/// Whether an element in a paragraph is a tooltip, a caption or a hover card. A hover card is a
/// span with a picture and several links.
fn is_overlay(node: NodeRef) -> bool {
    let count = |name| {
        node.descendants_it()
            .take(50)
            .filter(|it| it.has_name(name))
            .count()
    };
    let is_card = || {
        let has_own_link = node.children_it(false).any(|child| child.has_name("a"));
        node.has_name("span")
            && node.has_attr("class")
            && !has_own_link
            && count("img") > 0
            && count("a") > 2
    };
    class_or_id_has(node, OVERLAYS) || is_card()
}

/// Removes the text from a picture's wrapper, since that is its caption. The picture stays.
fn remove_caption(node: NodeRef) {
    let is_wrapper =
        node.has_name("figure") || class_or_id_has(node, "gallery photo slider slideshow");
    let is_content = |inner: NodeRef| {
        ["table", "pre", "blockquote"]
            .iter()
            .any(|name| inner.has_name(name))
    };
    if is_wrapper
        && !node.descendants_it().any(is_content)
        && node.normalized_char_count() < MAX_NOTICE_CHARS
    {
        let texts: Vec<_> = node.descendants_it().filter(NodeRef::is_text).collect();
        texts.iter().for_each(NodeRef::remove_from_parent);
    }
}

/// Whether the class or id has one of these words, also as in `imageCaption`.
fn class_or_id_has(node: NodeRef, list: &str) -> bool {
    let class = node.class().unwrap_or_default();
    let id = node.id_attr().unwrap_or_default();
    let mut names = String::new();
    for letter in class.chars().chain([' ']).chain(id.chars()) {
        if letter.is_ascii_uppercase() && names.ends_with(|last: char| last.is_ascii_lowercase()) {
            names.push(' ');
        }
        names.push(letter);
    }
    let mut words = names.split(|letter: char| !letter.is_ascii_alphabetic());
    words.any(|word| is_listed(list, word))
}

/// Removes the links to other stories between an article's paragraphs. They stay in the page's list
/// of links.
pub fn remove_teasers(root: NodeRef, length: usize) {
    let blocks = Selection::from(root).select("p, h2, h3, h4, h5, ul");
    let teasers: Vec<NodeRef> = blocks.nodes().iter().copied().filter(is_teaser).collect();
    let teaser_length: usize = teasers.iter().map(NodeRef::normalized_char_count).sum();
    // If links are a quarter of the text or more, they are the article.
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
    // Each item of a list of stories may have a few words beside its link.
    let items = node.element_children();
    let is_list_of_stories =
        node.has_name("ul") && items.iter().all(|item| length_within(*item, "a") >= 20);
    let percent = if is_list_of_stories { 40 } else { 82 };
    linked >= 25
        && (linked + label_length) * 100 >= length * percent
        && text.split_whitespace().nth(3).is_some()
}

/// The length of the text in the elements of this name beneath `node`.
fn length_within(node: NodeRef, name: &str) -> usize {
    node.descendants_it()
        .filter(|inner| inner.has_name(name))
        .map(|inner| inner.normalized_char_count())
        .sum()
}

/// Removes appeals to the reader, credits, labels, and headings that have nothing after them.
pub fn remove_notices(root: NodeRef, length: usize) {
    let blocks = Selection::from(root).select(BLOCKS);
    let is_leaf = |block: &NodeRef| !block.descendants_it().any(is_block);
    let mut leaves: Vec<_> = blocks.nodes().iter().copied().filter(is_leaf).collect();
    leaves.retain(|leaf| leaf.normalized_char_count() > 0);
    let count = leaves.len();
    let is_unwanted = |(position, leaf): &(usize, NodeRef)| {
        let is_at_an_end = *position < 2 || position + 4 >= count;
        is_notice(*leaf, is_at_an_end) || (*position < 3 && is_dateline(*leaf))
    };
    let (notices, mut kept): (Vec<_>, Vec<_>) =
        leaves.into_iter().enumerate().partition(is_unwanted);
    let notice_length: usize = notices
        .iter()
        .map(|(_, it)| it.normalized_char_count())
        .sum();
    // If notices are a quarter of the text or more, they are what the article is about.
    if notice_length * 4 < length {
        notices
            .iter()
            .for_each(|(_, notice)| notice.remove_from_parent());
    }
    let is_empty_heading = |(_, last): &mut (usize, NodeRef)| {
        let is_heading = last.node_name().is_some_and(|name| name.starts_with('h'));
        is_heading && root.text().trim_end().ends_with(last.text().trim())
    };
    let empty_headings = std::iter::from_fn(|| kept.pop_if(is_empty_heading));
    empty_headings
        .take(3)
        .for_each(|(_, heading)| heading.remove_from_parent());
}

/// Whether a block is a label, an appeal or a teaser. In the middle of an article, an appeal counts
/// only if it is set apart, and a teaser does not count.
fn is_notice(block: NodeRef, is_at_an_end: bool) -> bool {
    let length = block.normalized_char_count();
    if length > MAX_NOTICE_CHARS {
        return false;
    }
    let text = block.text().to_lowercase();
    let marked: usize = ["em", "i", "strong", "b"]
        .map(|name| length_within(block, name))
        .iter()
        .sum();
    let is_set_apart = marked * 10 >= length * 9;
    let has_link = length_within(block, "a") > 0;
    let is_appeal = NOTICES.iter().any(|words| text.contains(words));
    LABELS.contains(&text.trim())
        || (is_appeal && (is_at_an_end || is_set_apart))
        || (is_at_an_end && is_set_apart && has_link)
}

/// Whether a block is a short line with a time of day, and no sentence.
fn is_dateline(block: NodeRef) -> bool {
    let text = block.text();
    let is_time = |part: &[u8]| matches!(part, [b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9']);
    block.normalized_char_count() < 100
        && text.as_bytes().windows(4).any(is_time)
        && !text.trim_end().ends_with('.')
}

//! Renders Markdown as a list of elements that are known to be safe. The page builds nodes from
//! that list, so no text of a model's or an upstream's is ever parsed as HTML.

use linkify::{LinkFinder, LinkKind};
use pulldown_cmark::{Event, HeadingLevel, LinkType, Options, Parser, Tag, TextMergeStream};
use serde_json::{Value, json};
use url::Url;

use crate::limits::Holder;
use crate::limits::cpu::{self, Lane};

/// Deeper elements are left out, and their text is kept.
const MAX_DEPTH: usize = 24;
/// A longer text is shown as it is.
const MAX_BYTES: usize = 500_000;

/// Renders `text` as pieces: a text, an element's start as `[name, attributes]`, or null for its
/// end.
pub async fn render(text: String, caller: &Holder) -> Vec<Value> {
    cpu::run(Lane::Parsing, caller, move |_| pieces(&text)).await
}

fn pieces(text: &str) -> Vec<Value> {
    if text.len() > MAX_BYTES {
        return vec![json!(["p", { "class": "plain" }]), text.into(), Value::Null];
    }
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let mut pieces = Vec::new();
    // For each tag that is open, this says whether it became an element.
    let mut open = Vec::new();
    let mut is_in_table_head = false;
    // How many tags were open outside the link or the code that the text is in, if it is in one.
    let mut verbatim_from = None;
    for event in TextMergeStream::new(Parser::new_ext(text, options)) {
        verbatim_from.take_if(|depth| *depth >= open.len());
        match event {
            Event::Start(tag) => {
                if matches!(
                    tag,
                    Tag::Link { .. } | Tag::Image { .. } | Tag::CodeBlock(_)
                ) {
                    verbatim_from.get_or_insert(open.len());
                }
                if matches!(tag, Tag::TableHead | Tag::TableRow) {
                    is_in_table_head = tag == Tag::TableHead;
                }
                let start = element(tag, is_in_table_head).filter(|_| open.len() < MAX_DEPTH);
                open.push(start.is_some());
                pieces.extend(start);
            }
            Event::End(_) if open.pop() == Some(true) => pieces.push(Value::Null),
            Event::Text(text) if verbatim_from.is_none() => add_with_links(&text, &mut pieces),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                pieces.push(json!(*text));
            }
            Event::Code(code) => pieces.extend([json!(["code", {}]), json!(*code), Value::Null]),
            Event::SoftBreak | Event::HardBreak => pieces.extend([json!(["br", {}]), Value::Null]),
            Event::Rule => pieces.extend([json!(["hr", {}]), Value::Null]),
            _ => {}
        }
    }
    pieces
}

/// Makes a link of each bare URL.
fn add_with_links(text: &str, pieces: &mut Vec<Value>) {
    for part in LinkFinder::new().kinds(&[LinkKind::Url]).spans(text) {
        match part.kind().and_then(|_| link(part.as_str())) {
            Some(start) => pieces.extend([start, part.as_str().into(), Value::Null]),
            None => pieces.push(part.as_str().into()),
        }
    }
}

fn element(tag: Tag, is_in_table_head: bool) -> Option<Value> {
    let name = match tag {
        Tag::Paragraph => "p",
        Tag::HtmlBlock => return Some(json!(["p", { "class": "plain" }])),
        // The page itself uses `h1` and `h2`.
        Tag::Heading { level, .. } if level <= HeadingLevel::H2 => "h3",
        Tag::Heading { .. } => "h4",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => return Some(json!(["pre", { "tabindex": "0" }])),
        Tag::List(Some(start)) => return Some(json!(["ol", { "start": start.to_string() }])),
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => return Some(json!(["table", { "tabindex": "0" }])),
        Tag::TableHead | Tag::TableRow => "tr",
        Tag::TableCell if is_in_table_head => "th",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        Tag::Strikethrough => "del",
        Tag::Link {
            link_type: LinkType::Email,
            dest_url,
            ..
        } => return link(&format!("mailto:{dest_url}")),
        // An image would be requested with no click, and its URL could carry the conversation away.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => return link(&dest_url),
        _ => return None,
    };
    Some(json!([name, {}]))
}

fn link(target: &str) -> Option<Value> {
    let url = Url::parse(target).ok()?;
    let attributes = json!({ "href": url, "target": "_blank", "rel": "noopener noreferrer" });
    matches!(url.scheme(), "http" | "https" | "mailto").then(|| json!(["a", attributes]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn markup_stays_text_and_only_web_links_are_links() {
        let rendered = pieces("<b>*a* [b](javascript:c) ![d](http://e/)");
        let link = link("http://e/").unwrap();
        let expected = json!([
            ["p", {}],
            "<b>",
            ["em", {}],
            "a",
            null,
            " ",
            "b",
            " ",
            link,
            "d",
            null,
            null
        ]);
        assert_eq!(json!(rendered), expected);
    }

    #[test]
    fn a_bare_url_is_a_link_outside_code_and_links() {
        let text = "(See http://a/b_c.) [http://d/](http://e/) `http://f/`\n```\nhttp://g/\n```";
        let all = pieces(text);
        let links = Vec::from_iter(all.iter().filter_map(|it| it[1]["href"].as_str()));
        assert_eq!(links, ["http://a/b_c", "http://e/"]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_element_is_closed_and_none_is_too_deep(
            text in "(>{30}|[-*`|a \n]|\\[a\\]\\((data|http):a\\)|<a href=a>){0,30}",
        ) {
            let mut depth = 0_usize;
            for piece in pieces(&text) {
                depth = depth + usize::from(piece.is_array()) - usize::from(piece.is_null());
                prop_assert!(depth <= MAX_DEPTH + 1);
                prop_assert!(piece[1]["href"].as_str().is_none_or(|url| url.starts_with("http:")));
            }
            prop_assert_eq!(depth, 0);
        }
    }
}

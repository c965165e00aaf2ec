//! Walks a tree and writes it as Markdown, in one pass and within a size limit, noting where each id and section is.

use dom_query::NodeRef;
use url::Url;

use super::table;
use super::writer::{Writer, fence};
use crate::text::excerpt;
use crate::web::page::{Body, resolve, without_fragment};

/// Deep indents and long link targets can make Markdown far larger than its page.
const MAX_BYTES: usize = 16 << 20;
const BLOCKS: &str = "address article aside blockquote body caption center dd details dialog div dl dt fieldset \
                      figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup legend li main nav ol p pre \
                      section summary table td th tr ul";

#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub own: &'a Url,
    pub base: &'a Url,
}

pub fn markdown(root: NodeRef, place: Place) -> Result<Body, String> {
    let mut renderer = Renderer {
        out: Writer::default(),
        place,
        spans: Vec::new(),
        in_cell: false,
        definitions: 0,
    };
    renderer.children(root);
    if renderer.is_full() {
        return Err(format!(
            "the page makes more than {MAX_BYTES} bytes of Markdown. mode=raw gives its source"
        ));
    }
    Ok(renderer.out.body)
}

pub fn is_block(name: &str) -> bool {
    BLOCKS.split(' ').any(|block| block == name)
}

pub struct Renderer<'a> {
    pub out: Writer,
    place: Place<'a>,
    /// The opening marks of the spans that are open.
    spans: Vec<&'static str>,
    pub in_cell: bool,
    definitions: usize,
}

impl Renderer<'_> {
    pub fn is_full(&self) -> bool {
        self.out.body.text.len() > MAX_BYTES
    }

    pub fn children(&mut self, node: NodeRef) {
        node.children_it(false).for_each(|child| self.node(child));
    }

    pub fn on_one_line(&mut self, node: NodeRef) {
        self.out.one_line += 1;
        self.children(node);
        self.out.one_line -= 1;
    }

    pub fn note_id(&mut self, node: NodeRef) {
        let name = node.attr("name").filter(|_| node.has_name("a"));
        node.id_attr()
            .iter()
            .chain(&name)
            .for_each(|id| self.out.id(id));
    }

    fn node(&mut self, node: NodeRef) {
        if self.is_full() {
            return;
        }
        let Some(name) = node.node_name() else {
            if node.is_text() {
                self.out.words(&self.escaped(&node.text()));
            }
            return;
        };
        self.note_id(node);
        match &*name {
            "head" | "title" | "iframe" | "noembed" | "noframes" | "textarea" | "rp"
            | "annotation" => {}
            "br" => self.out.hard_break(),
            "hr" if self.out.one_line == 0 => self.block(|this| this.out.raw("---")),
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
                self.heading(node, usize::from(name.as_bytes()[1] - b'0'))
            }
            "dt" => self.term(node),
            "dd" => {
                self.definitions += 1;
                self.block(|this| this.children(node));
                self.definitions -= 1;
            }
            "ul" | "ol" | "menu" => self.list(node),
            "li" => self.item(node, "- "),
            "blockquote" => self.block(|this| {
                let before = this.out.indent("> ", "> ");
                this.children(node);
                this.out.outdent(before);
            }),
            "pre" if self.out.one_line == 0 => self.block(|this| this.code_block(node)),
            "table" if self.out.one_line == 0 && table::holds_data(node) => {
                self.block(|this| table::write(this, node))
            }
            "code" | "kbd" | "samp" | "tt" if is_phrase(node) => self.code(node),
            "a" => self.link(node),
            "img" => self.image(node),
            "b" | "strong" => self.span(node, "**", "**"),
            "i" | "em" => self.span(node, "*", "*"),
            "del" | "s" => self.span(node, "~~", "~~"),
            "sup"
                if !node
                    .descendants_it()
                    .take(5)
                    .any(|inner| inner.has_name("a")) =>
            {
                self.span(node, "^", "")
            }
            "button" | "label" => {
                self.out.space();
                self.children(node);
                self.out.space();
            }
            name if is_block(name) => self.block(|this| this.children(node)),
            _ => self.children(node),
        }
    }

    fn escaped(&self, text: &str) -> String {
        let mut escaped = String::with_capacity(text.len());
        for c in text
            .chars()
            .filter(|c| !matches!(c, '\u{ad}' | '\u{200b}' | '\u{feff}'))
        {
            if (c == '|' && self.in_cell) || (matches!(c, '[' | ']') && self.spans.contains(&"[")) {
                escaped.push('\\');
            }
            escaped.push(c);
        }
        escaped
    }

    fn block(&mut self, inside: impl FnOnce(&mut Self)) {
        self.out.line_break(2);
        inside(self);
        self.out.line_break(2);
    }

    fn span(&mut self, node: NodeRef, opening: &'static str, closing: &str) {
        if self.spans.contains(&opening) || !is_phrase(node) {
            return self.children(node);
        }
        self.marked(node, opening, closing);
    }

    fn marked(&mut self, node: NodeRef, opening: &'static str, closing: &str) {
        self.spans.push(opening);
        let span = self.out.open(opening);
        if opening == "[" {
            self.on_one_line(node)
        } else {
            self.children(node)
        }
        self.out.close(span, closing);
        self.spans.pop();
    }

    fn heading(&mut self, node: NodeRef, level: usize) {
        self.out.line_break(2);
        if self.out.one_line > 0
            || !node
                .descendants_it()
                .all(|inner| !inner.has_name("p") && !inner.has_name("pre"))
        {
            return self.block(|this| this.children(node));
        }
        let span = self.out.open(&"###### "[6 - level..]);
        self.on_one_line(node);
        if self.out.close(span, "") {
            self.start_section(node, level);
        }
        self.out.line_break(2);
    }

    /// A term of a definition list, which documentation uses for API signatures.
    fn term(&mut self, node: NodeRef) {
        self.out.line_break(2);
        let written = self.out.body.text.len();
        if node.has_class("sig")
            || node
                .descendants_it()
                .take(20)
                .any(|inner| inner.has_class("descname"))
        {
            self.code(node);
        } else {
            self.span(node, "**", "**");
        }
        if self.out.body.text.len() > written && node.has_attr("id") && self.out.one_line == 0 {
            self.start_section(node, 7 + self.definitions);
        }
        self.out.line_break(2);
    }

    fn start_section(&mut self, node: NodeRef, level: usize) {
        let own_link = || {
            let href = node
                .descendants_it()
                .filter(|inner| is_permalink(*inner))
                .find_map(|link| link.attr("href"))?;
            Some(href.split_once('#')?.1.to_owned())
        };
        let around = || {
            node.parent()
                .filter(|_| {
                    node.prev_element_sibling()
                        .is_none_or(|before| !is_block(&before.node_name().unwrap_or_default()))
                })?
                .id_attr()
        };
        let anchor = node
            .id_attr()
            .map(String::from)
            .or_else(own_link)
            .or_else(|| around().map(String::from));
        self.out.settle_ids();
        self.out.section(
            level,
            excerpt(&visible_text(node), 600),
            anchor.filter(|id| id.len() <= 200 && !id.starts_with("readability-")),
        );
    }

    fn list(&mut self, node: NodeRef) {
        let gap = if node.parent().is_some_and(|parent| parent.has_name("li")) {
            1
        } else {
            2
        };
        if gap == 1 {
            self.out.next_item()
        } else {
            self.out.line_break(2)
        }
        let mut number = node
            .attr("start")
            .and_then(|start| start.parse::<u32>().ok())
            .map_or(1, u64::from);
        let written = self.out.body.text.len();
        for child in node.children_it(false) {
            if child.has_name("li") {
                if self.out.body.text.len() > written {
                    self.out.next_item();
                }
                self.note_id(child);
                self.item(
                    child,
                    &if node.has_name("ol") {
                        format!("{number}. ")
                    } else {
                        "- ".into()
                    },
                );
                number += 1;
            } else {
                self.node(child);
            }
        }
        self.out.line_break(gap);
    }

    fn item(&mut self, node: NodeRef, bullet: &str) {
        self.out.line_break(1);
        let before = self.out.indent(bullet, &" ".repeat(bullet.len()));
        self.children(node);
        self.out.outdent(before);
        self.out.line_break(1);
    }

    fn code_block(&mut self, pre: NodeRef) {
        let text = pre.text();
        let code = text.trim_start_matches('\n').trim_end();
        if code.is_empty() {
            return;
        }
        let class = pre
            .first_element_child()
            .and_then(|code| code.class())
            .unwrap_or_default();
        let fence = fence(code, 3);
        self.out
            .raw(&[&fence, class.strip_prefix("language-").unwrap_or_default()].concat());
        for line in code.lines().chain([fence.as_str()]) {
            if !self.is_full() {
                self.out.code_line(line);
            }
        }
    }

    fn code(&mut self, node: NodeRef) {
        let text = visible_text(node);
        let code = text.split_whitespace().collect::<Vec<_>>().join(" ");
        node.descendants_it().for_each(|inner| self.note_id(inner));
        if text.starts_with(char::is_whitespace) {
            self.out.space();
        }
        if !code.is_empty() {
            let (fence, pad) = (fence(&code, 1), if code.contains('`') { " " } else { "" });
            let code = if self.in_cell {
                code.replace('|', "\\|")
            } else {
                code
            };
            self.out.raw(&format!("{fence}{pad}{code}{pad}{fence}"));
        }
        if text.ends_with(char::is_whitespace) {
            self.out.space();
        }
    }

    fn link(&mut self, node: NodeRef) {
        if is_permalink(node) {
            return;
        }
        let is_elsewhere =
            |url: &Url| without_fragment(url.as_str()) != without_fragment(self.place.own.as_str());
        let target = node
            .attr("href")
            .and_then(|href| resolve(self.place.base, &href))
            .filter(is_elsewhere);
        // A card is one link, but a link that was never closed may hold the rest of the page.
        let is_small = || node.descendants_it().nth(60).is_none() && node.text().len() < 2000;
        match target.filter(|_| !self.spans.contains(&"[") && is_small()) {
            Some(url) if is_phrase(node) => self.marked(node, "[", &destination(&url)),
            Some(url) => self.block(|this| this.marked(node, "[", &destination(&url))),
            None => self.children(node),
        }
    }

    fn image(&mut self, node: NodeRef) {
        let alt = excerpt(&node.attr_or("alt", "").replace(['[', ']', '|'], " "), 300);
        let source = || {
            ["src", "data-src"]
                .iter()
                .find_map(|name| resolve(self.place.base, &node.attr(name)?))
        };
        if !alt.is_empty()
            && let Some(url) = source()
        {
            self.out.raw(&format!("![{alt}{}", destination(&url)));
        }
    }
}

fn destination(url: &Url) -> String {
    format!(
        "]({})",
        url.as_str()
            .replace('(', "%28")
            .replace(')', "%29")
            .replace('|', "%7C")
    )
}

/// Whether a Markdown span can hold it. A large element is taken not to be one, which keeps this check cheap.
fn is_phrase(node: NodeRef) -> bool {
    node.descendants_it()
        .enumerate()
        .all(|(index, inner)| index < 500 && !inner.node_name().is_some_and(|name| is_block(&name)))
}

/// The `¶` or `#` beside a heading.
pub fn is_permalink(node: NodeRef) -> bool {
    node.has_name("a")
        && node.attr("href").is_some_and(|href| href.starts_with('#'))
        && node.descendants_it().nth(4).is_none()
        && node
            .text()
            .chars()
            .all(|c| c.is_whitespace() || "¶#§🔗⚓\u{200b}\u{f0c1}\u{fe0e}\u{fe0f}".contains(c))
}

fn visible_text(node: NodeRef) -> String {
    fn collect(node: NodeRef, text: &mut String) {
        for child in node
            .children_it(false)
            .filter(|child| !is_permalink(*child))
        {
            if child.is_text() {
                text.push_str(&child.text());
            } else if child
                .node_name()
                .is_some_and(|name| &*name == "br" || is_block(&name))
            {
                text.push(' ');
            }
            if !child
                .descendants_it()
                .take(2)
                .any(|inner| inner.has_class("viewcode-link"))
            {
                collect(child, text);
            }
        }
    }
    let mut text = String::new();
    collect(node, &mut text);
    text
}

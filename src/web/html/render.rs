//! Walks a tree and writes it as Markdown, in one pass and within a size limit, noting where each
//! id and section is.

use dom_query::NodeRef;
use url::Url;

use super::element::{anchor_of, is_block, is_permalink, is_phrase, visible_text};
use super::table;
use super::writer::{Writer, fence};
use crate::text::excerpt;
use crate::web::error::LoadError;
use crate::web::page::{Body, Section, TERM_LEVEL, is_same_page, resolve};

/// Deep indents and long link targets can make Markdown far larger than its page.
const MAX_BYTES: usize = 16 << 20;

/// The URLs against which a page's links are read.
#[derive(Clone, Copy)]
pub struct PageUrls<'a> {
    /// The URL of the page itself.
    pub own: &'a Url,
    /// The URL against which relative links are resolved.
    pub base: &'a Url,
}

/// Writes everything beneath `root` as Markdown.
pub fn markdown(root: NodeRef, urls: PageUrls) -> Result<Body, LoadError> {
    let mut renderer = Renderer {
        out: Writer::default(),
        urls,
        spans: Vec::new(),
        in_cell: false,
        definition_depth: 0,
    };
    renderer.children(root);
    if renderer.is_full() {
        return Err(LoadError::Other(format!(
            "the page makes more than {MAX_BYTES} bytes of Markdown. mode=raw gives its source"
        )));
    }
    Ok(renderer.out.body)
}

struct Renderer<'a> {
    out: Writer,
    urls: PageUrls<'a>,
    /// The opening marks of the spans that are open.
    spans: Vec<&'static str>,
    in_cell: bool,
    /// How many `dd` elements are open.
    definition_depth: usize,
}

impl Renderer<'_> {
    fn bytes_written(&self) -> usize {
        self.out.body.text.len()
    }

    fn is_full(&self) -> bool {
        self.bytes_written() > MAX_BYTES
    }

    fn is_in_link(&self) -> bool {
        self.spans.contains(&"[")
    }

    fn can_break_lines(&self) -> bool {
        self.out.one_line_depth == 0
    }

    fn children(&mut self, node: NodeRef) {
        node.children_it(false).for_each(|child| self.node(child));
    }

    fn on_one_line(&mut self, node: NodeRef) {
        self.out.one_line_depth += 1;
        self.children(node);
        self.out.one_line_depth -= 1;
    }

    fn note_id(&mut self, node: NodeRef) {
        if let Some(id) = node.id_attr() {
            self.out.id(&id);
        }
        if node.has_name("a")
            && let Some(name) = node.attr("name")
        {
            self.out.id(&name);
        }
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
            "hr" if self.can_break_lines() => self.block(|this| this.out.raw("---")),
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
                self.heading(node, usize::from(name.as_bytes()[1] - b'0'))
            }
            "dl" => self.definition_list(node),
            "dt" => self.term(node),
            "dd" => self.definition(node),
            "ul" | "ol" | "menu" => self.list(node),
            "li" => self.item(node, "- "),
            "blockquote" => self.block(|this| this.quotation(node)),
            "pre" if self.can_break_lines() => self.block(|this| this.code_block(node)),
            "table" if self.can_break_lines() && table::holds_data(node) => {
                self.block(|this| this.table(node))
            }
            "code" | "kbd" | "samp" | "tt" if is_phrase(node) => self.code(node),
            "a" => self.link(node),
            "img" => self.image(node),
            "b" | "strong" => self.span(node, "**", "**"),
            "i" | "em" => self.span(node, "*", "*"),
            "del" | "s" => self.span(node, "~~", "~~"),
            "sup" if !is_footnote_mark(node) => self.span(node, "^", ""),
            "button" | "label" => {
                self.out.space();
                self.children(node);
                self.out.space();
            }
            _ if is_block(node) => self.block(|this| this.children(node)),
            _ => self.children(node),
        }
    }

    fn escaped(&self, text: &str) -> String {
        let mut escaped = String::with_capacity(text.len());
        for character in text.chars() {
            match character {
                // These are invisible.
                '\u{ad}' | '\u{200b}' | '\u{feff}' => continue,
                '|' if self.in_cell => escaped.push('\\'),
                '[' | ']' if self.is_in_link() => escaped.push('\\'),
                _ => {}
            }
            escaped.push(character);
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
        let is_paragraph = |inner: NodeRef| inner.has_name("p") || inner.has_name("pre");
        if !self.can_break_lines() || node.descendants_it().any(is_paragraph) {
            return self.block(|this| this.children(node));
        }
        let span = self.out.open(&"###### "[6 - level..]);
        self.on_one_line(node);
        if self.out.close(span, "") {
            self.start_section(node, level);
        }
        self.out.line_break(2);
    }

    fn definition_list(&mut self, node: NodeRef) {
        let sections_before = self.out.body.sections.len();
        self.block(|this| this.children(node));
        if self.out.body.sections.len() > sections_before {
            self.out.body.sections.push(Section {
                start: self.bytes_written(),
                level: TERM_LEVEL + self.definition_depth,
                heading: String::new(),
                anchor: None,
            });
        }
    }

    /// Writes a term of a definition list, which documentation uses for API signatures.
    fn term(&mut self, node: NodeRef) {
        self.out.line_break(2);
        let before = self.bytes_written();
        if is_signature(node) {
            self.code(node);
        } else {
            self.span(node, "**", "**");
        }
        if self.bytes_written() > before && self.can_break_lines() {
            self.start_section(node, TERM_LEVEL + self.definition_depth);
        }
        self.out.line_break(2);
    }

    fn definition(&mut self, node: NodeRef) {
        self.definition_depth += 1;
        self.block(|this| this.children(node));
        self.definition_depth -= 1;
    }

    fn quotation(&mut self, node: NodeRef) {
        let before = self.out.indent("> ", "> ");
        self.children(node);
        self.out.outdent(before);
    }

    fn start_section(&mut self, node: NodeRef, level: usize) {
        let heading = excerpt(&visible_text(node), 600);
        self.out.settle_ids();
        self.out.section(level, heading, anchor_of(node));
    }

    fn list(&mut self, node: NodeRef) {
        let is_nested = node.parent().is_some_and(|parent| parent.has_name("li"));
        if is_nested {
            self.out.next_item();
        } else {
            self.out.line_break(2);
        }
        let mut number = node
            .attr("start")
            .and_then(|start| start.parse::<u32>().ok())
            .map_or(1, u64::from);
        let before = self.bytes_written();
        for child in node.children_it(false) {
            if !child.has_name("li") {
                self.node(child);
                continue;
            }
            if self.bytes_written() > before {
                self.out.next_item();
            }
            self.note_id(child);
            if node.has_name("ol") {
                self.item(child, &format!("{number}. "));
            } else {
                self.item(child, "- ");
            }
            number += 1;
        }
        self.out.line_break(if is_nested { 1 } else { 2 });
    }

    fn item(&mut self, node: NodeRef, bullet: &str) {
        self.out.line_break(1);
        let before = self.out.indent(bullet, &" ".repeat(bullet.len()));
        self.children(node);
        self.out.outdent(before);
        self.out.line_break(1);
    }

    /// Writes a table. Cells are not padded to a common width, which could make a page a thousand
    /// times its size.
    fn table(&mut self, node: NodeRef) {
        let mut children = node.children_it(false);
        if let Some(caption) = children.find(|child| child.has_name("caption")) {
            self.on_one_line(caption);
            self.out.line_break(2);
        }
        let rows = table::rows(node);
        let grid = table::grid(&rows);
        let width = grid.iter().map(Vec::len).max().unwrap_or(0);
        self.in_cell = true;
        for (index, (row, cells)) in rows.iter().zip(&grid).enumerate() {
            if self.is_full() {
                break;
            }
            self.note_id(*row);
            if index == 0 {
                self.table_row(cells, width);
                self.out.code_line(&format!("|{}", " --- |".repeat(width)));
            } else {
                self.table_row(cells, cells.len());
            }
            self.out.line_break(1);
        }
        self.in_cell = false;
    }

    fn table_row(&mut self, cells: &[Option<NodeRef>], width: usize) {
        self.out.raw("|");
        for column in 0..width {
            self.out.space();
            if let Some(Some(cell)) = cells.get(column) {
                self.note_id(*cell);
                self.on_one_line(*cell);
            }
            self.out.space();
            self.out.raw("|");
        }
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
        let language = class.strip_prefix("language-").unwrap_or_default();
        self.out.raw(&format!("{fence}{language}"));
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
            let fence = fence(&code, 1);
            let pad = if code.contains('`') { " " } else { "" };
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
        let target = node
            .attr("href")
            .and_then(|href| resolve(self.urls.base, &href))
            .filter(|url| !is_same_page(url, self.urls.own));
        // A card is one link, but a link that was never closed may hold the rest of the page.
        let is_small = || node.descendants_it().nth(60).is_none() && node.text().len() < 2000;
        match target.filter(|_| !self.is_in_link() && is_small()) {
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
                .find_map(|name| resolve(self.urls.base, &node.attr(name)?))
        };
        if !alt.is_empty()
            && let Some(url) = source()
        {
            self.out.raw(&format!("![{alt}{}", destination(&url)));
        }
    }
}

/// The end of a Markdown link, from the bracket that closes its label.
fn destination(url: &Url) -> String {
    let escaped = url
        .as_str()
        .replace('(', "%28")
        .replace(')', "%29")
        .replace('|', "%7C");
    format!("]({escaped})")
}

fn is_footnote_mark(superscript: NodeRef) -> bool {
    superscript
        .descendants_it()
        .take(5)
        .any(|inner| inner.has_name("a"))
}

fn is_signature(term: NodeRef) -> bool {
    let is_api_name = |inner: NodeRef| inner.has_class("descname");
    term.has_class("sig") || term.descendants_it().take(20).any(is_api_name)
}

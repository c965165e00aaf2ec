//! Lays out Markdown. Breaks, spaces and opening marks wait until there is text to write, so that an empty element
//! leaves no trace.

use crate::web::page::{Body, Section};

#[derive(Default)]
pub struct Writer {
    pub body: Body,
    /// What starts each line here: the indents and quote marks of the enclosing blocks.
    indent: String,
    /// What starts the next line instead, when that is a list item's first.
    first_line: Option<String>,
    /// The indent that the lines on both sides of the waiting break share.
    shared_indent: usize,
    breaks: usize,
    space: bool,
    opening: String,
    ids: Vec<String>,
    line_start: usize,
    /// While above 0, breaks become spaces.
    pub one_line: usize,
}

impl Writer {
    pub fn line_break(&mut self, count: usize) {
        if self.one_line > 0 {
            self.space = true;
        } else if self.first_line.is_none() {
            self.breaks = self.breaks.max(count);
        }
    }

    /// Two of these in a row make a paragraph.
    pub fn hard_break(&mut self) {
        self.line_break((self.breaks + 1).min(2));
    }

    /// Keeps a list tight, whatever its last item ended with.
    pub fn next_item(&mut self) {
        self.breaks = self.breaks.min(1);
        self.line_break(1);
    }

    pub fn space(&mut self) {
        self.space = true;
    }

    pub fn id(&mut self, id: &str) {
        self.ids.push(id.to_owned());
    }

    fn is_line_start(&self) -> bool {
        self.breaks > 0 || self.body.text.is_empty()
    }

    pub fn raw(&mut self, text: &str) {
        let is_line_start = self.is_line_start();
        let Body {
            text: out, anchors, ..
        } = &mut self.body;
        if is_line_start {
            if !out.is_empty() {
                out.push('\n');
                if self.breaks > 1 {
                    out.extend([self.indent[..self.shared_indent].trim_end(), "\n"]);
                }
            }
            self.line_start = out.len();
            out.push_str(self.first_line.take().as_ref().unwrap_or(&self.indent));
        } else if self.space && !out.ends_with(' ') {
            out.push(' ');
        }
        for id in self.ids.drain(..) {
            anchors.entry(id).or_insert(self.line_start);
        }
        out.extend([self.opening.as_str(), text]);
        self.opening.clear();
        (self.breaks, self.space, self.shared_indent) = (0, false, self.indent.len());
    }

    /// Writes prose with its white space collapsed. Only what would start a block is escaped: a model reads the rest
    /// better as it is.
    pub fn words(&mut self, text: &str) {
        for (index, word) in text
            .split(|c: char| c.is_ascii_whitespace() || c == '\u{a0}')
            .enumerate()
        {
            self.space |= index > 0;
            let starts_block = word.starts_with(['>', '|'])
                || word.starts_with("```")
                || word.starts_with("~~~")
                || word.bytes().all(|b| b == b'#');
            if !word.is_empty() {
                if starts_block && self.is_line_start() && self.opening.is_empty() {
                    self.raw("\\");
                }
                self.raw(word);
            }
        }
    }

    /// Opens a span that `close` ends.
    pub fn open(&mut self, mark: &str) -> (usize, usize) {
        let before = (self.body.text.len(), self.opening.len());
        self.opening.push_str(mark);
        before
    }

    /// Returns whether the span held any text.
    pub fn close(&mut self, (written, opening): (usize, usize), mark: &str) -> bool {
        let has_text = self.body.text.len() > written;
        if has_text {
            self.body.text.push_str(mark)
        } else {
            self.opening.truncate(opening)
        }
        has_text
    }

    /// Indents a block until `outdent`. A list item's first line starts with its `bullet`.
    pub fn indent(&mut self, bullet: &str, following: &str) -> usize {
        let before = self.indent.len();
        if self.one_line == 0 {
            self.first_line = Some(
                self.first_line
                    .take()
                    .unwrap_or_else(|| self.indent.clone())
                    + bullet,
            );
            self.indent.push_str(following);
        }
        before
    }

    pub fn outdent(&mut self, to: usize) {
        self.indent.truncate(to);
        self.shared_indent = self.shared_indent.min(to);
        // An item that stayed empty hands its line back to the enclosing one.
        self.first_line
            .iter_mut()
            .for_each(|line| line.truncate(to));
        self.first_line.take_if(|line| *line == self.indent);
    }

    /// Starts a section at the line that was just written.
    pub fn section(&mut self, level: usize, heading: String, anchor: Option<String>) {
        if let Some(id) = &anchor {
            self.body
                .anchors
                .entry(id.clone())
                .or_insert(self.line_start);
        }
        self.body.sections.push(Section {
            start: self.line_start,
            level,
            heading,
            anchor,
        });
    }

    /// Ends a line that ids may be waiting for, as those of an empty anchor at the end of a heading are.
    pub fn settle_ids(&mut self) {
        for id in self.ids.drain(..) {
            self.body.anchors.entry(id).or_insert(self.line_start);
        }
    }

    /// Writes a line of a code block, which may be blank.
    pub fn code_line(&mut self, line: &str) {
        self.line_break(1);
        self.raw(line);
    }
}

/// A run of backticks longer than any in `code`.
pub fn fence(code: &str, at_least: usize) -> String {
    "`".repeat(
        code.split(|c| c != '`')
            .map(|run| run.len() + 1)
            .max()
            .unwrap_or(0)
            .max(at_least),
    )
}

//! Lays out Markdown. Breaks, spaces and opening marks wait until there is text to write, so that
//! an empty element leaves no trace.

use crate::web::page::{Body, Section};

/// Holds the Markdown so far, and what waits for the next text.
#[derive(Default)]
pub struct Writer {
    pub body: Body,
    /// What starts each line here: the indents and quote marks of the enclosing blocks.
    indent: String,
    /// What starts the next line instead, when that is a list item's first.
    first_line: Option<String>,
    /// The indent that the lines on both sides of the waiting break share.
    shared_indent: usize,
    pending_breaks: usize,
    pending_space: bool,
    /// The opening marks of the spans that have no text yet.
    pending_marks: String,
    pending_ids: Vec<String>,
    line_start: usize,
    /// While this is above 0, breaks become spaces.
    pub one_line_depth: usize,
}

/// Where a span was opened.
pub struct SpanStart {
    text_bytes: usize,
    mark_bytes: usize,
}

impl Writer {
    /// Asks for at least `count` line ends before the next text.
    pub fn line_break(&mut self, count: usize) {
        if self.one_line_depth > 0 {
            self.pending_space = true;
        } else if self.first_line.is_none() {
            self.pending_breaks = self.pending_breaks.max(count);
        }
    }

    /// Asks for one more line end. Two of these in a row make a paragraph.
    pub fn hard_break(&mut self) {
        self.line_break((self.pending_breaks + 1).min(2));
    }

    /// Keeps a list tight, whatever its last item ended with.
    pub fn next_item(&mut self) {
        self.pending_breaks = self.pending_breaks.min(1);
        self.line_break(1);
    }

    /// Asks for a space before the next text.
    pub fn space(&mut self) {
        self.pending_space = true;
    }

    /// Notes an id, which will lead to the line of the next text.
    pub fn id(&mut self, id: &str) {
        self.pending_ids.push(id.to_owned());
    }

    fn is_line_start(&self) -> bool {
        self.pending_breaks > 0 || self.body.text.is_empty()
    }

    /// Writes whatever is waiting, and then `text` as it is.
    pub fn raw(&mut self, text: &str) {
        if self.is_line_start() {
            self.start_line();
        } else if self.pending_space && !self.body.text.ends_with(' ') {
            self.body.text.push(' ');
        }
        self.settle_ids();
        self.body.text.extend([self.pending_marks.as_str(), text]);
        self.pending_marks.clear();
        self.pending_breaks = 0;
        self.pending_space = false;
        self.shared_indent = self.indent.len();
    }

    fn start_line(&mut self) {
        let out = &mut self.body.text;
        if !out.is_empty() {
            out.push('\n');
            if self.pending_breaks > 1 {
                out.extend([self.indent[..self.shared_indent].trim_end(), "\n"]);
            }
        }
        self.line_start = out.len();
        out.push_str(self.first_line.take().as_ref().unwrap_or(&self.indent));
    }

    /// Writes prose with its white space collapsed. Only what would start a block is escaped: a
    /// model reads the rest better as it is.
    pub fn words(&mut self, text: &str) {
        let is_gap = |c: char| c.is_ascii_whitespace() || c == '\u{a0}';
        for (index, word) in text.split(is_gap).enumerate() {
            self.pending_space |= index > 0;
            if word.is_empty() {
                continue;
            }
            if starts_block(word) && self.is_line_start() && self.pending_marks.is_empty() {
                self.raw("\\");
            }
            self.raw(word);
        }
    }

    /// Opens a span that `close` ends.
    pub fn open(&mut self, mark: &str) -> SpanStart {
        let start = SpanStart {
            text_bytes: self.body.text.len(),
            mark_bytes: self.pending_marks.len(),
        };
        self.pending_marks.push_str(mark);
        start
    }

    /// Ends a span, and returns whether it held any text.
    pub fn close(&mut self, start: SpanStart, mark: &str) -> bool {
        let has_text = self.body.text.len() > start.text_bytes;
        if has_text {
            self.body.text.push_str(mark);
        } else {
            self.pending_marks.truncate(start.mark_bytes);
        }
        has_text
    }

    /// Indents a block until `outdent`. A list item's first line starts with its `bullet`.
    pub fn indent(&mut self, bullet: &str, following: &str) -> usize {
        let before = self.indent.len();
        if self.one_line_depth == 0 {
            let outer = self
                .first_line
                .take()
                .unwrap_or_else(|| self.indent.clone());
            self.first_line = Some(outer + bullet);
            self.indent.push_str(following);
        }
        before
    }

    /// Ends a block. `to` is what `indent` returned for it.
    pub fn outdent(&mut self, to: usize) {
        self.indent.truncate(to);
        self.shared_indent = self.shared_indent.min(to);
        // An item that stayed empty hands its line back to the enclosing one.
        if let Some(line) = &mut self.first_line {
            line.truncate(to);
        }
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

    /// Makes the waiting ids lead to the current line. An empty anchor at the end of a heading
    /// needs this, or it would lead to the next line.
    pub fn settle_ids(&mut self) {
        for id in self.pending_ids.drain(..) {
            self.body.anchors.entry(id).or_insert(self.line_start);
        }
    }

    /// Writes a line of a code block, which may be blank.
    pub fn code_line(&mut self, line: &str) {
        self.line_break(1);
        self.raw(line);
    }
}

/// Whether Markdown would read the word as markup at the start of a line.
fn starts_block(word: &str) -> bool {
    word.starts_with(['>', '|'])
        || word.starts_with("```")
        || word.starts_with("~~~")
        || word.bytes().all(|byte| byte == b'#')
}

/// Returns a run of backticks longer than any in `code`.
pub fn fence(code: &str, at_least: usize) -> String {
    let longest_run = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest_run + 1))
}

//! Cuts a section's Markdown into pieces of a readable size, without link targets.

/// A piece ends at the first paragraph break past this size.
const TARGET_BYTES: usize = 250;
/// A piece ends inside a paragraph only past this size.
const MAX_BYTES: usize = 650;

/// After a cut, a code block's opening line is repeated only if it is shorter than this. Otherwise
/// only its fence is. A run of marks this long is no fence.
const MAX_REPEATED_BYTES: usize = 100;

/// A stretch of text without link targets.
#[derive(Debug, Default, PartialEq)]
pub struct Piece {
    pub text: String,
    /// This many bytes of the text were the labels of links.
    pub link_bytes: usize,
    /// The byte of the section at which it ends.
    pub end: usize,
}

/// Cuts a section into pieces. A code block that is cut is fenced in each of them.
pub fn split(section: &str) -> Vec<Piece> {
    let mut cutter = Cutter::default();
    for line in section.split_inclusive('\n') {
        cutter.add_line(line.trim_end_matches(['\r', '\n']));
        cutter.position += line.len();
    }
    cutter.end_piece();
    cutter.pieces
}

#[derive(Default)]
struct Cutter<'a> {
    pieces: Vec<Piece>,
    current: Piece,
    /// Where the current line starts.
    position: usize,
    /// The line that opened the code block that is still open.
    fence: Option<&'a str>,
    is_after_blank: bool,
    /// Where the last line that is not indented starts.
    item_start: usize,
}

impl<'a> Cutter<'a> {
    fn add_line(&mut self, line: &'a str) {
        let trimmed = line.trim_start();
        let fence_before = self.fence;
        if trimmed == "---" && fence_before.is_none() && self.is_after_blank {
            return self.end_piece();
        }
        let closes_block = fence_before.is_some_and(|opening| closes(opening, trimmed));
        if closes_block {
            self.fence = None;
        } else if fence_before.is_none() && is_fence(trimmed) {
            self.fence = Some(trimmed);
        }
        let plain = match fence_before {
            Some(_) => Piece {
                text: line.to_owned(),
                ..Piece::default()
            },
            None => without_links(line),
        };
        if !trimmed.is_empty() && trimmed == line {
            self.item_start = self.position;
        }
        // An example stays with the paragraph that introduces it, and a list item's name with the
        // indented text that explains it.
        let is_in_example = self.fence.is_some() || fence_before.is_some();
        let is_in_short_item = trimmed != line && self.position - self.item_start < TARGET_BYTES;
        let starts_paragraph = self.is_after_blank && !is_in_example && !is_in_short_item;

        let mut rest = plain.text.as_str();
        loop {
            let (chunk, after) = rest.split_at(chunk_length(rest));
            let size = self.current.text.len();
            let is_break = starts_paragraph && size > TARGET_BYTES;
            let overflows = size + chunk.len() > MAX_BYTES && !closes_block;
            if is_break || overflows {
                self.cut(fence_before);
            }
            self.current.text.extend([chunk, "\n"]);
            self.current.link_bytes += plain.link_bytes * chunk.len() / plain.text.len().max(1);
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
        self.is_after_blank = trimmed.is_empty();
    }

    /// Starts a new piece. An open code block is closed before the cut and opened again after it.
    fn cut(&mut self, fence: Option<&str>) {
        let Some(opening) = fence else {
            return self.end_piece();
        };
        let marks = fence_marks(opening);
        self.current.text += marks;
        self.end_piece();
        let reopening = if opening.len() < MAX_REPEATED_BYTES {
            opening
        } else {
            marks
        };
        self.current.text = format!("{reopening}\n");
    }

    fn end_piece(&mut self) {
        let mut piece = std::mem::take(&mut self.current);
        piece.text = piece.text.trim().to_owned();
        piece.end = self.position;
        if !piece.text.is_empty() {
            self.pieces.push(piece);
        }
    }
}

/// The backticks or tildes with which a line begins.
fn fence_marks(line: &str) -> &str {
    let mark = if line.starts_with('~') { '~' } else { '`' };
    &line[..line.len() - line.trim_start_matches(mark).len()]
}

fn is_fence(line: &str) -> bool {
    let marks = fence_marks(line);
    let is_inline_code = marks.starts_with('`') && line[marks.len()..].contains('`');
    (3..MAX_REPEATED_BYTES).contains(&marks.len()) && !is_inline_code
}

/// Whether `line` ends the code block that `opening` began.
fn closes(opening: &str, line: &str) -> bool {
    line.trim_end() == fence_marks(line) && line.starts_with(fence_marks(opening))
}

/// Returns how many bytes of a line fit in one piece. A long line is cut after a sentence if it has
/// one.
fn chunk_length(line: &str) -> usize {
    let most = line.floor_char_boundary(MAX_BYTES);
    if most == line.len() {
        return most;
    }
    line[..most].rfind(". ").map_or(most, |stop| stop + 2)
}

/// Turns each `[label](target)` into `label`.
fn without_links(mut line: &str) -> Piece {
    let mut plain = Piece::default();
    while let Some((before, after)) = line.split_once("](") {
        if let Some(end) = target_length(after)
            && let Some((text, label)) = before.rsplit_once('[')
        {
            plain
                .text
                .extend([text.strip_suffix('!').unwrap_or(text), label]);
            plain.link_bytes += label.len();
            line = &after[end + 1..];
        } else {
            plain.text.extend([before, "]("]);
            line = after;
        }
    }
    plain.text += line;
    plain
}

/// The length of the link target that `text` starts with, up to its closing bracket.
fn target_length(text: &str) -> Option<usize> {
    if !text.starts_with("http") && !text.starts_with(['/', '.', '#']) {
        return None;
    }
    text.bytes().take(2100).position(|byte| byte == b')')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn links_lose_their_targets_and_code_is_left_alone() {
        assert_eq!(
            without_links("See [the guide](https://a.test/g) and f[0](x)."),
            Piece {
                text: "See the guide and f[0](x).".into(),
                link_bytes: 9,
                end: 0
            }
        );
    }

    #[test]
    fn a_long_code_block_is_fenced_in_every_piece() {
        let pieces = split(&format!("```rust\n{}```", "let x = 1;\n".repeat(400)));
        assert!(pieces.len() > 2);
        for Piece { text, .. } in pieces {
            assert!(text.starts_with("```rust\n") && text.ends_with("\n```"));
        }
    }

    #[test]
    fn a_list_items_name_stays_with_its_explanation() {
        let before = "Word ".repeat(48);
        let pieces = split(&format!(
            "{before}\n\n- `depth`: How far.\n\n  It is 3.\n\n- `width`"
        ));
        assert!(pieces[0].text.ends_with("It is 3.") && pieces[1].text == "- `width`");
    }

    #[test]
    fn tildes_and_long_openings_are_fences_too() {
        for opening in ["~~~".into(), format!("``` title={}", "a".repeat(200))] {
            let marks = &opening[..3];
            let pieces = split(&format!(
                "{opening}\n{}{marks}{marks}\nAfter",
                "x = [1](/)\n".repeat(200)
            ));
            assert!(pieces[0].text.ends_with(marks) && pieces[1].text.starts_with(marks));
            assert!(pieces.iter().all(|piece| piece.link_bytes == 0));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn pieces_are_bounded_and_lose_nothing(text in "(é{0,900}|a\\. |\n|\n\n| ){0,12}") {
            let pieces = split(&text);
            prop_assert!(pieces.iter().all(|piece| piece.text.len() <= MAX_BYTES));
            let words = pieces.iter().flat_map(|piece| piece.text.split_whitespace());
            let joined: String = words.collect();
            prop_assert_eq!(joined, text.split_whitespace().collect::<String>());
        }
    }
}

//! Cuts a section's Markdown into pieces of a readable size, without link targets.

/// A piece ends at the first paragraph break past this size.
const USUAL_BYTES: usize = 600;
/// A piece ends inside a paragraph only past this size.
const MOST_BYTES: usize = 1400;

/// A stretch of text without link targets.
#[derive(Debug, Default, PartialEq)]
pub struct Piece {
    pub text: String,
    /// This many bytes of the text were the labels of links.
    pub link_bytes: usize,
}

/// Cuts a section into pieces. A code block that is cut is fenced in each of them.
pub fn of(section: &str) -> Vec<Piece> {
    let mut cutter = Cutter::default();
    for line in section.lines() {
        cutter.add_line(line);
    }
    cutter.end_piece();
    cutter.pieces
}

#[derive(Default)]
struct Cutter<'a> {
    pieces: Vec<Piece>,
    current: Piece,
    /// The line that opened the code block that is still open.
    fence: Option<&'a str>,
    is_after_blank: bool,
}

impl<'a> Cutter<'a> {
    fn add_line(&mut self, line: &'a str) {
        let trimmed = line.trim_start();
        let fence_before = self.fence;
        let closes_block = fence_before.is_some_and(|opening| closes(opening, trimmed));
        if closes_block {
            self.fence = None;
        } else if fence_before.is_none() && is_fence(trimmed) {
            self.fence = Some(trimmed);
        }
        let plain = match fence_before {
            Some(_) => Piece {
                text: line.to_owned(),
                link_bytes: 0,
            },
            None => without_links(line),
        };
        // An example stays with the paragraph that introduces it.
        let starts_paragraph =
            self.is_after_blank && self.fence.is_none() && fence_before.is_none();

        let mut rest = plain.text.as_str();
        loop {
            let (chunk, after) = rest.split_at(chunk_length(rest));
            let size = self.current.text.len();
            let is_break = starts_paragraph && size > USUAL_BYTES;
            let overflows = size + chunk.len() > MOST_BYTES && !closes_block;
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
        self.current.text += opening.trim_end_matches(|c| c != '`');
        self.end_piece();
        self.current.text = format!("{opening}\n");
    }

    fn end_piece(&mut self) {
        let mut piece = std::mem::take(&mut self.current);
        piece.text = piece.text.trim().to_owned();
        if !piece.text.is_empty() {
            self.pieces.push(piece);
        }
    }
}

fn is_fence(line: &str) -> bool {
    line.starts_with("```") && line.len() < 100
}

/// Whether `line` ends the code block that `opening` began.
fn closes(opening: &str, line: &str) -> bool {
    let rest_of_opening = opening.strip_prefix(line.trim_end());
    is_fence(line) && rest_of_opening.is_some_and(|rest| !rest.starts_with('`'))
}

/// How much of a line fits in one piece. A long line is cut after a sentence if it has one.
fn chunk_length(line: &str) -> usize {
    let most = line.floor_char_boundary(MOST_BYTES);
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
                link_bytes: 9
            }
        );
    }

    #[test]
    fn a_long_code_block_is_fenced_in_every_piece() {
        let pieces = of(&format!("```rust\n{}```", "let x = 1;\n".repeat(400)));
        assert!(pieces.len() > 2);
        for Piece { text, .. } in pieces {
            assert!(text.starts_with("```rust\n") && text.ends_with("\n```"));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn pieces_are_bounded_and_lose_nothing(text in "(é{0,900}|a\\. |\n|\n\n| ){0,12}") {
            let pieces = of(&text);
            prop_assert!(pieces.iter().all(|piece| piece.text.len() <= MOST_BYTES));
            let words = pieces.iter().flat_map(|piece| piece.text.split_whitespace());
            let joined: String = words.collect();
            prop_assert_eq!(joined, text.split_whitespace().collect::<String>());
        }
    }
}

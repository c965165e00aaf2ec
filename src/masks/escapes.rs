//! Reads a text through its escapes, such as `\u0040`, `\n` and `%40`, so that they hide nothing.

use std::ops::Range;

/// A text with its escapes undone.
pub struct Unescaped {
    pub text: String,
    /// For each escape, where it ends in `text` and where it ends in the original.
    ends: Vec<(usize, usize)>,
}

impl Unescaped {
    /// Returns `None` if the text has no escape.
    pub fn of(original: &str) -> Option<Self> {
        let mut text = String::new();
        let mut ends = Vec::new();
        let mut done = 0;
        let mut from = 0;
        while let Some(found) = memchr::memchr2(b'\\', b'%', &original.as_bytes()[from..]) {
            let start = from + found;
            let (character, length) = read_escape(&original[start..]);
            from = start + length;
            if let Some(character) = character {
                text += &original[done..start];
                text.push(character);
                ends.push((text.len(), from));
                done = from;
            }
        }
        if ends.is_empty() {
            return None;
        }
        text += &original[done..];
        Some(Self { text, ends })
    }

    /// Returns where a part of `text` stands in the original.
    pub fn in_original(&self, range: Range<usize>) -> Range<usize> {
        let place = |at: usize| {
            let earlier = &self.ends[..self.ends.partition_point(|(end, _)| *end <= at)];
            let (end, original_end) = earlier.last().copied().unwrap_or_default();
            original_end + (at - end)
        };
        place(range.start)..place(range.end)
    }
}

/// Returns the character that the escape at the start stands for, and the bytes to go on by. JSON
/// within JSON has several backslashes for one.
fn read_escape(text: &str) -> (Option<char>, usize) {
    let from_hex = |digits: Option<&str>| {
        let digits = digits.filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        char::from_u32(u32::from_str_radix(digits, 16).ok()?)
    };
    if text.starts_with('%') {
        let character = from_hex(text.get(1..3)).filter(char::is_ascii);
        return (character, if character.is_some() { 3 } else { 1 });
    }
    let rest = text.trim_start_matches('\\');
    let backslashes = text.len() - rest.len();
    let escaped = match rest.bytes().next() {
        Some(b'n' | b'r') => Some(('\n', 1)),
        Some(b't') => Some(('\t', 1)),
        Some(b'u') => from_hex(rest.get(1..5)).map(|it| (it, 5)),
        Some(b'x') => from_hex(rest.get(1..3)).map(|it| (it, 3)),
        // JSON escapes the first two, and Markdown the others.
        Some(plain @ (b'"' | b'/' | b'_' | b'-' | b'.' | b'+' | b'@')) => Some((plain.into(), 1)),
        _ => None,
    };
    let (character, length) = escaped.unzip();
    (character, backslashes + length.unwrap_or(0))
}

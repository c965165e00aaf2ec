//! Reads a text through its escapes, such as `\u0040`, `%40` and `&#64;`, so that they hide nothing.

use std::ops::Range;

/// One line of a text, with its escapes undone.
pub struct Unescaped {
    pub text: String,
    /// For the line's start and each escape, where it ends in `text` and in the original.
    ends: Vec<(usize, usize)>,
}

/// Returns the next escape at or after `from`, and the character that it stands for.
fn next_escape(text: &str, mut from: usize) -> Option<(Range<usize>, char)> {
    loop {
        let start = from + memchr::memchr3(b'\\', b'%', b'&', &text.as_bytes()[from..])?;
        let (character, length) = read_escape(&text[start..]);
        from = start + length;
        if let Some(character) = character {
            return Some((start..from, character));
        }
    }
}

impl Unescaped {
    /// Yields each line that has an escape.
    pub fn lines_of(original: &str) -> impl Iterator<Item = Self> {
        let mut from = 0;
        std::iter::from_fn(move || {
            let (first, _) = next_escape(original, from)?;
            let (before, after) = original.as_bytes().split_at(first.start);
            let start = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
            from = first.start + memchr::memchr(b'\n', after).unwrap_or(after.len());
            Some(Self::of(&original[..from], start))
        })
    }

    fn of(original: &str, start: usize) -> Self {
        let mut text = String::with_capacity(original.len() - start);
        let mut ends = vec![(0, start)];
        let mut done = start;
        while let Some((escape, character)) = next_escape(original, done) {
            text += &original[done..escape.start];
            text.push(character);
            done = escape.end;
            ends.push((text.len(), done));
        }
        text += &original[done..];
        Self { text, ends }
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
    if text.starts_with('&') {
        let (character, length) = read_reference(text).unzip();
        return (character, length.unwrap_or(1));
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

/// Reads the numeric reference of HTML or XML at the start, with its length.
fn read_reference(text: &str) -> Option<(char, usize)> {
    const LONGEST: usize = "#x10FFFF;".len();
    let rest = text.strip_prefix("&#")?;
    let length = rest.bytes().take(LONGEST).position(|byte| byte == b';')?;
    let number = match rest[..length].strip_prefix(['x', 'X']) {
        Some(digits) => u32::from_str_radix(digits, 16),
        None => rest[..length].parse(),
    };
    Some((char::from_u32(number.ok()?)?, length + "&#;".len()))
}

//! Splits JSON into its tokens, in one pass. It takes any text, and does not check it.

use std::borrow::Cow;

use super::strings;

const MARKS: [char; 6] = ['{', '}', '[', ']', ',', ':'];

pub enum Token<'a> {
    /// A member's name, with the colon after it.
    Key(Cow<'a, str>),
    Text(Cow<'a, str>),
    /// A number, `true`, `false` or `null`, or whatever else stands outside quotes.
    Bare(&'a str),
    /// A bracket or a comma.
    Mark(char),
    Space(&'a str),
}

pub fn tokens(mut rest: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let (token, length) = first_token(rest)?;
        rest = &rest[length..];
        Some(token)
    })
}

fn first_token(json: &str) -> Option<(Token<'_>, usize)> {
    let until = |is_end: fn(char) -> bool| &json[..json.find(is_end).unwrap_or(json.len())];
    Some(match json.chars().next()? {
        '"' => string(json),
        mark if MARKS.contains(&mark) => (Token::Mark(mark), 1),
        space if space.is_whitespace() => {
            let space = until(|next| !next.is_whitespace());
            (Token::Space(space), space.len())
        }
        _ => {
            let word = until(|next| next == '"' || next.is_whitespace() || MARKS.contains(&next));
            (Token::Bare(word), word.len())
        }
    })
}

/// A string with no closing quote runs to the end.
fn string(json: &str) -> (Token<'_>, usize) {
    let bytes = json.as_bytes();
    let mut close = 1;
    while bytes.get(close).is_some_and(|byte| *byte != b'"') {
        close += if bytes[close] == b'\\' { 2 } else { 1 };
    }
    let inner = &json[1..close.min(json.len())];
    let text = match strings::decode(inner.as_bytes()) {
        unreadable if unreadable.is_empty() => inner.into(),
        text => text,
    };
    let after = json.get(close + 1..).unwrap_or_default();
    match after.trim_start().strip_prefix(':') {
        Some(value) => (Token::Key(text), json.len() - value.len()),
        None => (Token::Text(text), json.len() - after.len()),
    }
}

//! Walks the strings and numbers of valid JSON. Most are short and plain, and need no closer look.

use super::find::{FEWEST_DIGITS, SHORTEST_TOKEN};
use crate::protocol::json::skip_value;

/// A string with its quotes, or a number.
pub struct Literal {
    pub start: usize,
    pub end: usize,
    /// Whether it is sure to hold no value of a known kind, no escape and no JSON.
    pub is_plain: bool,
}

/// How much each byte of a string counts towards [`FEWEST_DIGITS`], at which it is not plain. One
/// that may begin an escape, a domain or a member reaches that alone.
const WEIGHTS: [u8; 256] = {
    let mut weights = [0; 256];
    let mut byte = 0;
    while byte < weights.len() {
        weights[byte] = match byte as u8 {
            b'0'..=b'9' => 1,
            b'\\' | b'%' | b'&' | b'@' | b'\'' | b'{' | b'[' => FEWEST_DIGITS as u8,
            _ => 0,
        };
        byte += 1;
    }
    weights
};

impl Literal {
    /// Returns the first one at or after `from`, which is not inside a string.
    #[inline]
    pub fn next(json: &str, from: usize) -> Option<Self> {
        let bytes = json.as_bytes();
        let is_start = |byte: &u8| matches!(byte, b'"' | b'-' | b'0'..=b'9');
        let start = from + bytes[from..].iter().position(is_start)?;
        let rest = &bytes[start..];
        let plain_length = match rest {
            [b'"', inner @ ..] => plain_string(inner).map(|length| length + 2),
            _ => short_number(rest),
        };
        let length = plain_length.or_else(|| Some(rest.len() - skip_value(rest)?.len()))?;
        Some(Self {
            start,
            end: start + length,
            is_plain: plain_length.is_some(),
        })
    }
}

/// Measures the text before the closing quote, if it is plain. An IBAN with fewer digits than a
/// phone number is longer than the shortest token.
fn plain_string(inner: &[u8]) -> Option<usize> {
    let mut weight = 0;
    for (length, &byte) in inner.iter().take(SHORTEST_TOKEN).enumerate() {
        if byte == b'"' {
            return (weight < FEWEST_DIGITS).then_some(length);
        }
        weight += usize::from(WEIGHTS[usize::from(byte)]);
    }
    None
}

fn short_number(rest: &[u8]) -> Option<usize> {
    let is_past = |byte: &u8| !matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
    rest.iter().take(FEWEST_DIGITS).position(is_past)
}

//! Finds where the members of a message begin and end, and checks each value that stays raw.

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::skip;
use super::types::{Form, Json, Member, Object};

/// The members that routing looks into. Opening them at once scans a large result a single time.
const OPENED_AT_ONCE: [&[u8]; 7] = [
    b"_meta",
    b"params",
    b"result",
    b"content",
    b"contents",
    b"messages",
    b"resource",
];
/// Deep enough for an embedded resource in a prompt's message in a batch.
const OPENED_LEVELS: usize = 7;
/// An opened value takes ten times the room of a short text. So arrays stay raw once a message has
/// this many items, until they are asked for, and an object with this many members always does.
const ITEMS_OPENED_AT_ONCE: usize = 5000;
const MAX_MEMBERS: usize = 100_000;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

impl Json {
    /// Checks that `bytes` are one JSON value.
    pub fn parse(bytes: Bytes) -> Result<Self, ParseError> {
        let text = std::str::from_utf8(&bytes).map_err(|error| ParseError(error.to_string()))?;
        let mut reader = Reader::new(&bytes, text, ITEMS_OPENED_AT_ONCE);
        match reader.value(OPENED_LEVELS) {
            Some(json) if reader.peek().is_none() => Ok(json),
            _ => Err(match serde_json::from_str::<IgnoredAny>(text) {
                Err(error) => ParseError(error.to_string()),
                Ok(_) => ParseError("it cannot be read".into()),
            }),
        }
    }

    /// Takes the complete values at the start of `bytes`, and says how many bytes they fill.
    pub fn parse_leading(bytes: &Bytes) -> (Vec<Self>, usize) {
        let text = match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => text,
            Err(_) => bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()),
        };
        let mut reader = Reader::new(bytes, text, ITEMS_OPENED_AT_ONCE);
        let mut values = Vec::new();
        let mut filled = 0;
        while let Some(value) = reader.value(OPENED_LEVELS) {
            values.push(value);
            filled = reader.at;
        }
        (values, filled)
    }
}

pub fn one_level(bytes: &Bytes) -> Option<Json> {
    let text = std::str::from_utf8(bytes).ok()?;
    Reader::new(bytes, text, usize::MAX).value(1)
}

/// The items of a valid array, each still raw.
pub fn items(array: &Bytes) -> impl Iterator<Item = Json> {
    let text = std::str::from_utf8(array).unwrap_or_default();
    let mut reader = Reader::new(array, text, 0);
    std::iter::from_fn(move || {
        reader.take(b',').or_else(|| reader.take(b'['))?;
        reader.value(0)
    })
}

struct Reader<'a> {
    bytes: &'a Bytes,
    text: &'a str,
    at: usize,
    items_left: usize,
}

impl<'a> Reader<'a> {
    fn new(bytes: &'a Bytes, text: &'a str, items_left: usize) -> Self {
        Self {
            bytes,
            text,
            at: 0,
            items_left,
        }
    }

    /// The next byte that is not space.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.as_bytes().get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    fn take(&mut self, expected: u8) -> Option<()> {
        (self.peek()? == expected).then(|| self.at += 1)
    }

    fn value(&mut self, levels: usize) -> Option<Json> {
        let first = self.peek()?;
        let start = self.at;
        let opened = match first {
            b'{' if levels > 0 => self.object(levels - 1),
            b'[' if levels > 0 => self.array(levels - 1),
            _ => None,
        };
        let form = opened.or_else(|| {
            self.at = start;
            self.raw().map(Form::Raw)
        });
        form.map(Json)
    }

    fn object(&mut self, levels: usize) -> Option<Form> {
        let members = self.list(b'}', |this, count| {
            this.member(levels).filter(|_| count < MAX_MEMBERS)
        });
        Some(Form::Object(Object(members?)))
    }

    fn array(&mut self, levels: usize) -> Option<Form> {
        let items = self.list(b']', |this, _| {
            this.items_left = this.items_left.checked_sub(1)?;
            this.value(levels)
        });
        items.map(Form::Array)
    }

    /// Reads from an opening bracket to its `close`.
    fn list<T>(
        &mut self,
        close: u8,
        item: impl Fn(&mut Self, usize) -> Option<T>,
    ) -> Option<Vec<T>> {
        self.at += 1;
        let mut items = Vec::new();
        while self.take(close).is_none() {
            if !items.is_empty() {
                self.take(b',')?;
            }
            items.push(item(self, items.len())?);
        }
        Some(items)
    }

    fn member(&mut self, levels: usize) -> Option<Member> {
        self.peek().filter(|&first| first == b'"')?;
        let start = self.at;
        self.skip_value()?;
        let key = self.bytes.slice(start + 1..self.at - 1);
        self.take(b':')?;
        let value = self.value(if OPENED_AT_ONCE.contains(&&*key) {
            levels
        } else {
            0
        })?;
        Some(Member::new(key, value))
    }

    fn raw(&mut self) -> Option<Bytes> {
        let start = self.at;
        self.skip_value()?;
        Some(self.bytes.slice(start..self.at))
    }

    fn skip_value(&mut self) -> Option<()> {
        let rest = skip::value(self.text.as_bytes().get(self.at..)?)?;
        self.at = self.text.len() - rest.len();
        Some(())
    }
}

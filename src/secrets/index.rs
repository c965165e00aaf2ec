//! Finds any number of credentials in a text, in one pass.
//!
//! Tokens come and go while the gateway runs, and an automaton would have to be built anew for
//! each. This index is a hash table of eight-byte windows instead. It holds several overlapping
//! windows of each spelling, so a search need only look at every few bytes of the text. The windows
//! are from the spelling's end, since tokens of one kind begin alike.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::spellings;

const WINDOW_BYTES: usize = 8;
type Window = u64;

const SIEVE_BITS: u32 = 12;

/// A searchable set of credentials, each in all its spellings.
pub struct Index {
    /// The number of bytes between the offsets that a search looks at.
    stride: usize,
    windows: HashMap<Window, Vec<Anchor>>,
    /// How many windows have each short hash. A zero here spares the lookup, which halves a search.
    sieve: Box<[u32; 1 << SIEVE_BITS]>,
}

/// One way to write a credential.
pub struct Spelling {
    pub secret: Arc<str>,
    pub is_base64: bool,
    text: String,
}

/// A spelling, and where one of its windows stands in it.
struct Anchor {
    spelling: Arc<Spelling>,
    offset: usize,
}

impl Index {
    /// Makes an index for credentials of at least this many bytes. The longer, the faster it is.
    pub fn for_spellings_of(shortest: usize) -> Self {
        let windows_in_shortest = (shortest + 1).saturating_sub(WINDOW_BYTES);
        Self {
            stride: windows_in_shortest.clamp(1, WINDOW_BYTES),
            windows: HashMap::default(),
            sieve: Box::new([0; 1 << SIEVE_BITS]),
        }
    }

    /// Adds every spelling of a credential.
    pub fn insert(&mut self, secret: &Arc<str>) {
        for spelling in spellings_of(secret) {
            let spelling = Arc::new(spelling);
            for (offset, window) in last_windows(&spelling.text, self.stride) {
                let spelling = spelling.clone();
                let anchors = self.windows.entry(window).or_default();
                self.sieve[short_hash(window)] += u32::from(anchors.is_empty());
                anchors.reserve_exact(1);
                anchors.push(Anchor { spelling, offset });
            }
        }
    }

    /// Takes every spelling of a credential out.
    pub fn remove(&mut self, secret: &Arc<str>) {
        for spelling in spellings_of(secret) {
            for (_, window) in last_windows(&spelling.text, self.stride) {
                let Some(anchors) = self.windows.get_mut(&window) else {
                    continue;
                };
                anchors.retain(|anchor| anchor.spelling.secret != *secret);
                if anchors.is_empty() {
                    self.windows.remove(&window);
                    self.sieve[short_hash(window)] -= 1;
                }
            }
        }
    }

    /// Yields each place at which the text has a spelling, roughly in order. Places may overlap.
    pub fn matches<'a>(
        &'a self,
        text: &'a [u8],
    ) -> impl Iterator<Item = (Range<usize>, &'a Spelling)> {
        let searched = if self.windows.is_empty() { &[] } else { text };
        let places = (0..searched.len()).step_by(self.stride);
        let hits = places.filter_map(|at| {
            let window = first_window(&searched[at..])?;
            if self.sieve[short_hash(window)] == 0 {
                return None;
            }
            Some((at, self.windows.get(&window)?))
        });
        hits.flat_map(move |(at, anchors)| {
            anchors.iter().filter_map(move |anchor| {
                let spelling = &*anchor.spelling;
                let start = at.checked_sub(anchor.offset)?;
                let range = start..start + spelling.text.len();
                let is_there = text.get(range.clone())? == spelling.text.as_bytes();
                is_there.then_some((range, spelling))
            })
        })
    }
}

fn spellings_of(secret: &Arc<str>) -> Vec<Spelling> {
    let spelling = |text: String, is_base64: bool| Spelling {
        secret: secret.clone(),
        is_base64,
        text,
    };
    let in_text = spellings::in_text(secret).into_iter();
    let in_base64 = spellings::in_base64(secret).into_iter();
    in_text
        .map(|text| spelling(text, false))
        .chain(in_base64.map(|text| spelling(text, true)))
        .collect()
}

/// Yields the last `count` windows of a spelling, each with its offset.
fn last_windows(spelling: &str, count: usize) -> impl Iterator<Item = (usize, Window)> {
    let windows = spelling.as_bytes().windows(WINDOW_BYTES).enumerate();
    let last = windows.rev().take(count);
    last.filter_map(|(offset, window)| Some((offset, first_window(window)?)))
}

fn first_window(text: &[u8]) -> Option<Window> {
    text.first_chunk().copied().map(Window::from_le_bytes)
}

/// This is Fibonacci hashing: the top bits of the product depend on the whole window.
fn short_hash(window: Window) -> usize {
    (window.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (Window::BITS - SIEVE_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn it_finds_what_a_plain_search_finds(
            secrets in prop::collection::btree_set("[ab]{8,20}", 1..6),
            pieces in prop::collection::vec(("[ab ]{0,9}", 0..6_usize), 0..6),
        ) {
            let secrets: Vec<Arc<str>> = secrets.into_iter().map(Into::into).collect();
            let shortest = secrets.iter().map(|secret| secret.len()).min().unwrap();
            let mut index = Index::for_spellings_of(shortest);
            secrets.iter().for_each(|secret| index.insert(secret));
            index.remove(&secrets[0]);

            let mut text = String::new();
            for (filler, choice) in pieces {
                text += &filler;
                text += &secrets[choice % secrets.len()];
            }
            let mut expected = BTreeSet::new();
            for secret in &secrets[1..] {
                let starts = (0..text.len()).filter(|start| text[*start..].starts_with(&**secret));
                expected.extend(starts.map(|start| (start, start + secret.len())));
            }
            let found = index.matches(text.as_bytes());
            let found: BTreeSet<_> = found.map(|(range, _)| (range.start, range.end)).collect();
            prop_assert_eq!(found, expected);
        }
    }
}

//! Decides which credentials are masked in one request's answer, and replaces them.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::index::{Index, Spelling};
use super::marker::Masked;
use super::recognize;
use super::registry::{MIN_CHARS, REGISTRY, Recipient, is_distinctive, is_long_enough};

/// The text that replaces a credential.
const MARKER: &str = Masked::Secret.marker();

/// The credentials that one reader may not see. By default these are the distinctive ones.
#[derive(Clone, Default)]
pub struct Mask {
    /// The sources of the text. The short credentials that they were given are masked too.
    sources: Vec<Recipient>,
    is_for_operator: bool,
    /// The credentials that came with the reader's request. They are in no other mask, or a caller
    /// could hide any text from everyone by sending it as a token.
    own: Option<Arc<OwnSecrets>>,
    /// The credentials that the reader has just sent. Masking their echo would confirm a guess.
    sent: Vec<Arc<str>>,
}

struct OwnSecrets {
    index: Index,
    recipients: Vec<(Recipient, Arc<str>)>,
}

/// Where a text has credentials.
#[derive(Default)]
pub(super) struct Found {
    /// The ranges are in order, and do not overlap.
    pub ranges: Vec<Range<usize>>,
    has_plain_spelling: bool,
}

impl Mask {
    /// Returns the mask for the log, and for whatever else the operator reads.
    pub(super) fn everything() -> Self {
        Self {
            is_for_operator: true,
            ..Self::default()
        }
    }

    /// Returns the mask for a caller whose request holds these credentials for these recipients.
    pub fn with_own_secrets(given: Vec<(Recipient, String)>) -> Self {
        if given.is_empty() {
            return Self::default();
        }
        let mut recipients = Vec::new();
        for (recipient, value) in given {
            let secrets = recognize::in_secret(&value).into_iter();
            let secrets = secrets.filter(|secret| is_long_enough(secret));
            recipients.extend(secrets.map(|secret| (recipient.clone(), Arc::<str>::from(secret))));
        }
        let shortest = recipients.iter().map(|(_, secret)| secret.len()).min();
        let mut index = Index::for_spellings_of(shortest.unwrap_or(MIN_CHARS));
        for (_, secret) in &recipients {
            index.insert(secret);
        }
        Self {
            own: Some(Arc::new(OwnSecrets { index, recipients })),
            ..Self::default()
        }
    }

    /// Returns a copy for text that comes from this recipient of credentials.
    pub fn for_source(&self, source: Recipient) -> Self {
        let mut mask = self.clone();
        mask.sources.push(source);
        mask
    }

    /// Returns a copy for messages that do not answer the request for which it was made.
    pub fn without_echoes(&self) -> Self {
        Self {
            sent: Vec::new(),
            ..self.clone()
        }
    }

    /// Estimates the bytes that the index of the reader's own credentials takes.
    pub fn memory(&self) -> usize {
        const FOR_AN_INDEX: usize = 16 << 10;
        const FOR_A_CREDENTIAL: usize = 8 << 10;
        const SPELLINGS: usize = 16;
        let of_own = |own: &Arc<OwnSecrets>| {
            let lengths = own.recipients.iter().map(|(_, secret)| secret.len());
            let each = lengths.map(|length| FOR_A_CREDENTIAL + SPELLINGS * length);
            FOR_AN_INDEX + each.sum::<usize>()
        };
        self.own.as_ref().map_or(0, of_own)
    }

    /// Leaves unmasked whichever credentials the reader has sent in this text.
    pub fn note_sent(&mut self, text: &[u8]) {
        if text.len() < MIN_CHARS {
            return;
        }
        let registry = REGISTRY.read();
        let own = self.own.iter().map(|own| &own.index);
        for index in own.chain([&registry.distinctive, &registry.short]) {
            for (_, spelling) in index.matches(text) {
                if !self.sent.contains(&spelling.secret) {
                    self.sent.push(spelling.secret.clone());
                }
            }
        }
    }

    /// Whether the text has a credential to mask.
    pub fn is_needed_for(&self, text: &[u8]) -> bool {
        !self.find(text).ranges.is_empty()
    }

    /// Returns the text with a marker in each credential's place. A text in base64, such as a
    /// resource's bytes, stays valid: the marker is in what it decodes to.
    pub fn apply<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let found = self.find(text.as_bytes());
        if found.ranges.is_empty() {
            return text.into();
        }
        if !found.has_plain_spelling
            && let Ok(decoded) = BASE64_STANDARD.decode(text)
            && let within = self.find(&decoded)
            && !within.ranges.is_empty()
        {
            return BASE64_STANDARD.encode(within.replace(&decoded)).into();
        }
        let masked = found.replace(text.as_bytes());
        String::from_utf8_lossy(&masked).into_owned().into()
    }

    pub(super) fn find(&self, text: &[u8]) -> Found {
        let mut found = Found::default();
        if text.len() < MIN_CHARS {
            return found;
        }
        let mut search = |index: &Index, applies: &dyn Fn(&str) -> bool| {
            for (range, spelling) in index.matches(text) {
                if applies(&spelling.secret) && !self.sent.contains(&spelling.secret) {
                    found.add(range, spelling);
                }
            }
        };
        let registry = REGISTRY.read();
        search(&registry.distinctive, &|_| true);
        if self.is_for_operator || registry.has_short_for(&self.sources) {
            search(&registry.short, &|secret| {
                self.is_for_operator || registry.was_given_to(secret, &self.sources)
            });
        }
        drop(registry);
        if let Some(own) = &self.own {
            search(&own.index, &|secret| {
                is_distinctive(secret) || own.was_given_to(secret, &self.sources)
            });
        }
        found.put_in_order();
        found
    }
}

impl OwnSecrets {
    fn was_given_to(&self, secret: &str, recipients: &[Recipient]) -> bool {
        let mut all = self.recipients.iter();
        all.any(|(recipient, given)| **given == *secret && recipients.contains(recipient))
    }
}

impl Found {
    fn add(&mut self, range: Range<usize>, spelling: &Spelling) {
        self.has_plain_spelling |= !spelling.is_base64;
        let is_joined = self
            .ranges
            .last_mut()
            .is_some_and(|last| join(last, &range));
        if !is_joined {
            self.ranges.push(range);
        }
    }

    fn put_in_order(&mut self) {
        self.ranges.sort_by_key(|range| range.start);
        self.ranges.dedup_by(|later, earlier| join(earlier, later));
    }

    fn replace(&self, text: &[u8]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(text.len());
        let mut done = 0;
        for secret in &self.ranges {
            masked.extend_from_slice(&text[done..secret.start]);
            masked.extend_from_slice(MARKER.as_bytes());
            done = secret.end;
        }
        masked.extend_from_slice(&text[done..]);
        masked
    }
}

/// Widens `range` to cover `other` if the two overlap, and returns whether they do.
fn join(range: &mut Range<usize>, other: &Range<usize>) -> bool {
    let overlaps = other.start < range.end && range.start < other.end;
    if overlaps {
        *range = range.start.min(other.start)..range.end.max(other.end);
    }
    overlaps
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::secrets::scrub;

    fn upstream(name: &str) -> Recipient {
        Recipient::Upstream(name.into())
    }

    #[test]
    fn a_secret_is_masked_in_each_spelling() {
        Recipient::Nobody.remember("s3cret/\"é+<one>\"");
        for text in [
            "s3cret/\"é+<one>\"",
            r#"s3cret\/\"é+<one>\""#,
            r#"s3cret/\"\u00e9+<one>\""#,
            r#"s3cret/\"é+\u003cone\u003e\""#,
            r#"s3cret/\\\"é+<one>\\\""#,
            "s3cret%2F%22%C3%A9%2B%3Cone%3E%22",
            "s3cret/%22%C3%A9%2B%3Cone%3E%22",
        ] {
            assert_eq!(scrub(&format!("({text})")), "([masked:secret])", "{text}");
        }
    }

    #[test]
    fn a_short_secret_is_masked_only_in_what_its_recipient_sends() {
        upstream("db").remember("postgres9");
        let from = |name| Mask::default().for_source(upstream(name));
        assert_eq!(from("db").apply("is postgres9"), "is [masked:secret]");
        assert_eq!(from("web").apply("is postgres9"), "is postgres9");
        assert_eq!(scrub("is postgres9"), "is [masked:secret]");
    }

    #[test]
    fn what_the_reader_sent_is_left_and_the_rest_is_not() {
        Recipient::Nobody.remember("the-guessed-secret");
        Recipient::Nobody.remember("the-unguessed-secret");
        let mut mask = Mask::default();
        mask.note_sent(b"is it the-guessed-secret?");
        let text = "the-guessed-secret the-unguessed-secret";
        assert_eq!(mask.apply(text), "the-guessed-secret [masked:secret]");
        assert_eq!(
            mask.without_echoes().apply(text),
            "[masked:secret] [masked:secret]"
        );
    }

    #[test]
    fn a_secret_from_a_request_is_masked_for_its_sender_alone() {
        let own = vec![(upstream("api"), "Bearer sent-in-a-header".to_owned())];
        let text = "got sent-in-a-header";
        let mask = Mask::with_own_secrets(own);
        assert_eq!(mask.apply(text), "got [masked:secret]");
        assert_eq!(scrub(text), text);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn no_part_of_overlapping_secrets_is_left(
            head in "[ÄÖ]{4}",
            shared in "[ÄÖ]{4}",
            tail in "[ÄÖ]{4}",
        ) {
            Recipient::Nobody.remember(&format!("{head}{shared}"));
            Recipient::Nobody.remember(&format!("{shared}{tail}"));
            let text = format!("a {head}{shared}{tail} b");
            prop_assert_eq!(scrub(&text), "a [masked:secret] b");
        }

        #[test]
        fn base64_stays_valid_and_loses_its_secret(
            before in prop::collection::vec(any::<u8>(), 0..7),
            secret in "[a-z0-9]{8,20}",
            after in prop::collection::vec(any::<u8>(), 0..4),
        ) {
            Recipient::Nobody.remember(&secret);
            let encoded = |middle: &str| {
                BASE64_STANDARD.encode([&before[..], middle.as_bytes(), &after[..]].concat())
            };
            let text = encoded(&secret);
            prop_assert_eq!(scrub(&text), encoded(MARKER));
        }
    }
}

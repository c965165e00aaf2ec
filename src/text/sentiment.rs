//! Computes TextBlob's sentiment scores for English, with negation in contractions corrected.
//!
//! `lexicon.tsv` is averaged from the subjectivity lexicon of Tom De Smedt and Walter Daelemans
//! (version 1.3, PDDL). Its columns are the word, polarity, subjectivity, intensity, and 1 for a
//! word that modifies the next.

use std::collections::HashMap;
use std::sync::LazyLock;

use tokio_util::sync::CancellationToken;

use super::tokens;

#[derive(Clone, Copy)]
struct Word {
    polarity: f64,
    subjectivity: f64,
    intensity: f64,
}

/// One line of the lexicon.
struct Entry {
    word: Word,
    modifies_next: bool,
}

static LEXICON: LazyLock<HashMap<&str, Entry>> = LazyLock::new(|| {
    include_str!("lexicon.tsv")
        .lines()
        .filter_map(parse_entry)
        .collect()
});

fn parse_entry(line: &str) -> Option<(&str, Entry)> {
    let mut cells = line.split('\t');
    let spelling = cells.next()?;
    let mut number = || cells.next()?.parse::<f64>().ok();
    let word = Word {
        polarity: number()?,
        subjectivity: number()?,
        intensity: number()?,
    };
    let modifies_next = number()? == 1.0;
    Some((
        spelling,
        Entry {
            word,
            modifies_next,
        },
    ))
}

/// The polarity of each emoticon, in lower case.
static EMOTICON_POLARITIES: LazyLock<HashMap<String, f64>> = LazyLock::new(|| {
    let mut polarities = HashMap::new();
    for (polarity, faces) in tokens::EMOTICONS {
        for face in faces.split(' ').map(str::to_lowercase) {
            if !face.chars().all(char::is_alphabetic) {
                polarities.insert(face, polarity);
            }
        }
    }
    polarities.insert("(!)".into(), 0.0);
    polarities
});

/// The tone of a text.
pub struct Sentiment {
    /// The polarity runs from -1, negative, to 1, positive.
    pub polarity: f64,
    /// The subjectivity runs from 0, objective, to 1, subjective.
    pub subjectivity: f64,
}

/// Scores a text by the mean of the opinions in it. It gives up at `stop`.
pub fn score(text: &str, stop: &CancellationToken) -> Sentiment {
    let mut reader = Reader::default();
    for token in &tokens::split(text, stop) {
        match LEXICON.get_key_value(token.as_str()) {
            Some((spelling, entry)) => reader.read_known(spelling, entry),
            None => reader.read_unknown(token),
        }
    }
    Sentiment {
        polarity: reader.mean(Opinion::polarity),
        subjectivity: reader.mean(|opinion| opinion.word.subjectivity),
    }
}

/// A word of the lexicon together with its modifiers, or an emoticon.
struct Opinion {
    word: Word,
    is_negated: bool,
}

impl Opinion {
    fn new(word: Word) -> Self {
        Self {
            word,
            is_negated: false,
        }
    }

    fn polarity(&self) -> f64 {
        self.word.polarity * if self.is_negated { -0.5 } else { 1.0 }
    }
}

/// Gathers a text's opinions, a token at a time.
#[derive(Default)]
struct Reader {
    opinions: Vec<Opinion>,
    /// A word such as "very" that waits for the word that it modifies.
    modifier: Option<&'static str>,
    /// Whether a word such as "not" waits for the word that it negates.
    is_negating: bool,
}

impl Reader {
    fn read_known(&mut self, spelling: &'static str, entry: &Entry) {
        let word = entry.word;
        if self.modifier.is_some()
            && let Some(last) = self.opinions.last_mut()
        {
            last.word = Word {
                polarity: clamp(word.polarity * last.word.intensity),
                subjectivity: clamp(word.subjectivity * last.word.intensity),
                intensity: word.intensity,
            };
        } else {
            self.opinions.push(Opinion::new(word));
        }
        if self.is_negating
            && let Some(last) = self.opinions.last_mut()
        {
            last.word.intensity = 1.0 / last.word.intensity;
            last.is_negated = true;
        }
        self.modifier = entry.modifies_next.then_some(spelling);
        self.is_negating = false;
    }

    fn read_unknown(&mut self, token: &str) {
        let length = token.chars().count();
        self.is_negating =
            matches!(token, "no" | "not" | "never") || (self.is_negating && length <= 1);
        if self.is_negating
            && self.modifier.is_some_and(|word| word.ends_with("ly"))
            && let Some(last) = self.opinions.last_mut()
        {
            last.is_negated = true;
            self.is_negating = false;
        } else if length > 2 {
            self.modifier = None;
        }
        if token == "!"
            && let Some(last) = self.opinions.last_mut()
        {
            last.word.polarity = clamp(last.word.polarity * 1.25);
        }
        if let Some(&polarity) = EMOTICON_POLARITIES.get(token) {
            self.opinions.push(Opinion::new(Word {
                polarity,
                subjectivity: 1.0,
                intensity: 1.0,
            }));
        }
    }

    fn mean(&self, value: fn(&Opinion) -> f64) -> f64 {
        self.opinions.iter().map(value).sum::<f64>() / self.opinions.len().max(1) as f64
    }
}

fn clamp(value: f64) -> f64 {
    value.clamp(-1.0, 1.0)
}

/// Rounds to two places, from the exact binary value, as Python does. Adding zero turns -0 into 0.
pub fn round(value: f64) -> f64 {
    format!("{value:.2}").parse().unwrap_or(value) + 0.0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_line_of_the_lexicon_is_read() {
        assert_eq!(LEXICON.len(), include_str!("lexicon.tsv").lines().count());
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn scores_stay_in_range(
            text in "(very |not |good|bad|n't|really |[.!:)( ’\n°é]){0,30}",
        ) {
            let Sentiment { polarity, subjectivity } = score(&text, &CancellationToken::new());
            prop_assert!((-1.0..=1.0).contains(&polarity));
            prop_assert!((0.0..=1.0).contains(&subjectivity));
        }
    }
}

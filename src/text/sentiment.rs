//! TextBlob's sentiment scores for English, with negation in contractions corrected.
//!
//! `lexicon.tsv` is averaged from the subjectivity lexicon of Tom De Smedt and Walter Daelemans (version 1.3, PDDL).
//! Its columns are the word, polarity, subjectivity, intensity, and 1 for a word that modifies the next.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::tokens;

#[derive(Clone, Copy)]
struct Word {
    polarity: f64,
    subjectivity: f64,
    intensity: f64,
}

static LEXICON: LazyLock<HashMap<&str, (Word, bool)>> = LazyLock::new(|| {
    let entry = |line: &'static str| {
        let mut cells = line.split('\t');
        let word = cells.next()?;
        let mut number = || cells.next()?.parse::<f64>().ok();
        Some((
            word,
            (
                Word {
                    polarity: number()?,
                    subjectivity: number()?,
                    intensity: number()?,
                },
                number()? == 1.0,
            ),
        ))
    };
    include_str!("lexicon.tsv")
        .lines()
        .filter_map(entry)
        .collect()
});

static FACES: LazyLock<HashMap<String, f64>> = LazyLock::new(|| {
    let faces = tokens::EMOTICONS
        .iter()
        .flat_map(|(value, faces)| faces.split(' ').map(|face| (face.to_lowercase(), *value)));
    faces
        .filter(|(face, _)| !face.chars().all(char::is_alphabetic))
        .chain([("(!)".into(), 0.0)])
        .collect()
});

/// Polarity, from -1 to 1, and subjectivity, from 0 to 1.
pub fn score(text: &str) -> (f64, f64) {
    // Each opinion in the text, and whether it is negated.
    let mut opinions: Vec<(Word, bool)> = Vec::new();
    let (mut modifier, mut negation): (Option<&str>, bool) = (None, false);
    let clamp = |value: f64| value.clamp(-1.0, 1.0);
    for token in &tokens::of(text) {
        if let Some((&known, &(word, modifies))) = LEXICON.get_key_value(token.as_str()) {
            match opinions.last_mut().filter(|_| modifier.is_some()) {
                Some((last, _)) => {
                    let (polarity, subjectivity) = (
                        word.polarity * last.intensity,
                        word.subjectivity * last.intensity,
                    );
                    *last = Word {
                        polarity: clamp(polarity),
                        subjectivity: clamp(subjectivity),
                        ..word
                    };
                }
                None => opinions.push((word, false)),
            }
            if negation && let Some((last, negated)) = opinions.last_mut() {
                (last.intensity, *negated) = (1.0 / last.intensity, true);
            }
            (modifier, negation) = (modifies.then_some(known), false);
            continue;
        }
        let length = token.chars().count();
        negation = matches!(token.as_str(), "no" | "not" | "never") || (negation && length <= 1);
        if negation
            && modifier.is_some_and(|word| word.ends_with("ly"))
            && let Some((_, negated)) = opinions.last_mut()
        {
            (*negated, negation) = (true, false);
        } else if length > 2 {
            modifier = None;
        }
        if token == "!"
            && let Some((last, _)) = opinions.last_mut()
        {
            last.polarity = clamp(last.polarity * 1.25);
        }
        opinions.extend(FACES.get(token).map(|&polarity| {
            (
                Word {
                    polarity,
                    subjectivity: 1.0,
                    intensity: 1.0,
                },
                false,
            )
        }));
    }
    let mean = |value: fn(&(Word, bool)) -> f64| {
        opinions.iter().map(value).sum::<f64>() / opinions.len().max(1) as f64
    };
    (
        mean(|(word, negated)| word.polarity * if *negated { -0.5 } else { 1.0 }),
        mean(|(word, _)| word.subjectivity),
    )
}

/// To two places, from the exact binary value, as Python rounds. Adding zero turns -0 into 0.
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
        fn scores_stay_in_range(text in "(very |not |good|bad|n't|really |[.!:)( ’\n°é]){0,30}") {
            let (polarity, subjectivity) = score(&text);
            prop_assert!((-1.0..=1.0).contains(&polarity) && (0.0..=1.0).contains(&subjectivity));
        }
    }
}

//! Splits text for `sentiment` exactly as TextBlob does, oddities included, since the scores depend
//! on them.

use std::sync::LazyLock;

use tokio_util::sync::CancellationToken;

const PUNCTUATION: &str = ",;:!?()[]{}`'\"@#$^&*+-|=~_";
const ABBREVIATIONS: &str = "Med. Mil. Mr. adj. adv. al. cf. comp. conf. def. ed. esp. etc. ex. \
                             fig. gen. id. int. orig. pl. pred. pres. ref. vs.";
/// Stands for a blank line. No token holds white space, so it cannot be mistaken for one.
const BREAK: &str = "\n";

/// Each polarity, with the emoticons that have it.
pub const EMOTICONS: [(f64, &str); 8] = [
    (1.0, "<3 ♥ 8-D :-D :D =-D =D >:D X-D XD x-D xD"),
    (0.75, ":-P :-b :-p :P :^) :b :c) :o) :p >:P"),
    (0.5, "8) 8-) :) :-) :3 :> :] :} =) =] >:)"),
    (0.25, "*) *-) ;) ;-) ;-] ;D ;] ;^) >;]"),
    (0.05, ":-O :-o :O :o >:o o.O o_O °O° °o°"),
    (-0.25, ":-. :-/ :-S :-s :/ :S :\\ :s >.> >:/ >:\\"),
    (-0.75, ":( :-( :-< :-[ :-c :[ :c :{ =( =/ >:["),
    (-1.0, ":'''( :'( ;'("),
];

/// Splits a text into lower-case words, punctuation marks and emoticons.
pub fn split(text: &str, stop: &CancellationToken) -> Vec<String> {
    let text = expand_contractions(text)
        .replace("n't", " n't")
        .replace("\r\n", "\n");
    let spaced = space_out_quotes(&text);
    let mut pieces = Vec::new();
    for paragraph in spaced.split("\n\n") {
        for chunk in paragraph.split(is_space) {
            split_off_punctuation(chunk, &mut pieces);
        }
        pieces.push(BREAK);
    }
    let ends = |piece: &str| matches!(piece, "..." | "." | "!" | "?" | BREAK);
    let mut ended = false;
    let same_sentence = |before: &&str, next: &&str| {
        ended |= ends(before);
        let continues = !ended || ends(next) || matches!(*next, "”" | "’" | ")");
        ended &= continues;
        continues
    };
    let mut tokens = Vec::new();
    for sentence in pieces
        .chunk_by(same_sentence)
        .take_while(|_| !stop.is_cancelled())
    {
        tokens.extend(sentence_tokens(sentence));
    }
    tokens
}

fn space_out_quotes(text: &str) -> String {
    let mut spaced = String::new();
    for character in text.chars() {
        if "“”‘’'\"".contains(character) {
            spaced.extend([' ', character, ' ']);
        } else {
            spaced.push(character);
        }
    }
    spaced
}

fn sentence_tokens(pieces: &[&str]) -> Vec<String> {
    let mut pieces = pieces.to_vec();
    pieces.retain(|piece| *piece != BREAK);
    let sentence = rejoin_emoticons(&pieces.join(" ").replace("( ! )", "(!)"));
    sentence
        .split(' ')
        .filter(|token| !token.is_empty())
        .map(str::to_lowercase)
        .collect()
}

fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\u{1c}'..='\u{1f}').contains(&character)
}

/// Replaces "n't" with " not". This is the one departure from TextBlob, which misses the negation
/// in "isn't".
fn expand_contractions(text: &str) -> String {
    let mut expanded = String::new();
    let mut chars = text.chars();
    loop {
        if let Some(rest) = after_contraction(chars.as_str()) {
            expanded.push_str(" not");
            chars = rest.chars();
        } else if let Some(character) = chars.next() {
            expanded.push(character);
        } else {
            return expanded;
        }
    }
}

/// What follows the "n't" that `text` starts with, if that ends a word.
fn after_contraction(text: &str) -> Option<&str> {
    let rest = text
        .strip_prefix(['n', 'N'])?
        .strip_prefix(['\'', '’'])?
        .strip_prefix(['t', 'T'])?;
    let word_goes_on = rest.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    (!word_goes_on).then_some(rest)
}

/// Takes the punctuation off both ends of a chunk.
fn split_off_punctuation<'a>(mut chunk: &'a str, pieces: &mut Vec<&'a str>) {
    let is_mark = |c: char| PUNCTUATION.contains(c);
    while let Some(rest) = chunk.strip_prefix(is_mark) {
        pieces.push(&chunk[..1]);
        chunk = rest;
    }
    let mut tail = Vec::new();
    while chunk.ends_with(|c| is_mark(c) || c == '.') {
        if let Some(rest) = chunk.strip_suffix(is_mark) {
            tail.push(&chunk[rest.len()..]);
            chunk = rest;
        }
        if chunk.ends_with("...") {
            tail.push("...");
            chunk = chunk.trim_end_matches('.');
        }
        if let Some(rest) = chunk.strip_suffix('.') {
            if is_abbreviation(chunk) {
                break;
            }
            tail.push(".");
            chunk = rest;
        }
    }
    if !chunk.is_empty() {
        pieces.push(chunk);
    }
    pieces.extend(tail.into_iter().rev());
}

/// Whether a chunk is an abbreviation. The caller strips marks from the end, so the patterns are
/// matched from there too, which keeps the cost of a long chunk linear.
fn is_abbreviation(chunk: &str) -> bool {
    let initials = chunk
        .as_bytes()
        .rchunks(2)
        .all(|pair| matches!(pair, [letter, b'.'] if letter.is_ascii_alphabetic()));
    let is_consonant = |byte: &u8| b"bcdfghjklmnpqrstvwxz|".contains(byte);
    let consonants = match chunk.as_bytes() {
        [b'A'..=b'Z', middle @ .., b'.'] => {
            !middle.is_empty() && middle.iter().rev().all(is_consonant)
        }
        _ => false,
    };
    initials || consonants || ABBREVIATIONS.split(' ').any(|known| known == chunk)
}

fn rejoin_emoticons(sentence: &str) -> String {
    static LONGEST_FIRST: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let mut all: Vec<&str> = EMOTICONS
            .iter()
            .flat_map(|(_, faces)| faces.split(' '))
            .collect();
        all.sort_by_key(|face| std::cmp::Reverse(face.chars().count()));
        all
    });
    let mut joined = String::new();
    let mut chars = sentence.chars();
    loop {
        let here = chars.as_str();
        let Some(character) = chars.next() else {
            return joined;
        };
        let emoticon = LONGEST_FIRST
            .iter()
            .find_map(|face| Some((face, after_emoticon(here, face)?)));
        match emoticon {
            Some((face, rest)) => {
                joined.push_str(face);
                chars = rest.chars();
            }
            None => joined.push(character),
        }
    }
}

/// What follows `face` at the start of `text`, where spaces may stand between its characters.
fn after_emoticon<'a>(text: &'a str, face: &str) -> Option<&'a str> {
    let mut characters = face.chars();
    let mut rest = text.strip_prefix(characters.next()?)?;
    for character in characters {
        rest = rest.strip_prefix(' ').unwrap_or(rest);
        rest = rest.strip_prefix(character)?;
    }
    (rest.is_empty() || rest.starts_with(' ')).then_some(rest)
}

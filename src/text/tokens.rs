//! Splits text for `sentiment` exactly as TextBlob does, oddities included, since the scores depend on them.

use std::sync::LazyLock;

const PUNCTUATION: &str = ",;:!?()[]{}`'\"@#$^&*+-|=~_";
const ABBREVIATIONS: &str = "Med. Mil. Mr. adj. adv. al. cf. comp. conf. def. ed. esp. etc. ex. fig. gen. id. int. \
                             orig. pl. pred. pres. ref. vs.";
/// Stands for a blank line. No token holds white space, so it cannot be mistaken for one.
const BREAK: &str = "\n";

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

/// Lower-case words, punctuation marks and emoticons.
pub fn of(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in expand_contractions(text)
        .replace("n't", " n't")
        .replace("\r\n", "\n")
        .chars()
    {
        if "“”‘’'\"".contains(c) {
            spaced.extend([' ', c, ' '])
        } else {
            spaced.push(c)
        }
    }
    let mut pieces = Vec::new();
    for paragraph in spaced.split("\n\n") {
        paragraph
            .split(is_space)
            .for_each(|chunk| peel(chunk, &mut pieces));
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
    for sentence in pieces.chunk_by(same_sentence) {
        let joined = sentence
            .iter()
            .copied()
            .filter(|piece| *piece != BREAK)
            .collect::<Vec<_>>()
            .join(" ");
        let joined = rejoin_emoticons(&joined.replace("( ! )", "(!)"));
        tokens.extend(
            joined
                .split(' ')
                .filter(|token| !token.is_empty())
                .map(str::to_lowercase),
        );
    }
    tokens
}

fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\u{1c}'..='\u{1f}').contains(&c)
}

/// Our one correction: TextBlob never sees the negation in "isn't".
fn expand_contractions(text: &str) -> String {
    let (mut expanded, mut chars) = (String::new(), text.chars());
    while let Some(c) = chars.next() {
        let after = chars
            .as_str()
            .strip_prefix(['\'', '’'])
            .and_then(|rest| rest.strip_prefix(['t', 'T']));
        match after.filter(|rest| {
            matches!(c, 'n' | 'N') && !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        }) {
            Some(rest) => {
                expanded.push_str(" not");
                chars = rest.chars();
            }
            None => expanded.push(c),
        }
    }
    expanded
}

/// Takes the punctuation off both ends of a chunk.
fn peel<'a>(mut chunk: &'a str, pieces: &mut Vec<&'a str>) {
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
    pieces.extend(
        Some(chunk)
            .filter(|chunk| !chunk.is_empty())
            .into_iter()
            .chain(tail.into_iter().rev()),
    );
}

/// Both patterns are read from the end, where peeling works, which keeps a long chunk's cost linear.
fn is_abbreviation(chunk: &str) -> bool {
    let initials = chunk
        .as_bytes()
        .rchunks(2)
        .all(|pair| matches!(pair, [letter, b'.'] if letter.is_ascii_alphabetic()));
    let consonants = matches!(chunk.as_bytes(), [b'A'..=b'Z', middle @ .., b'.']
        if !middle.is_empty() && middle.iter().rev().all(|byte| b"bcdfghjklmnpqrstvwxz|".contains(byte)));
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
    let (mut joined, mut chars) = (String::new(), sentence.chars());
    loop {
        let here = chars.as_str();
        let Some(c) = chars.next() else { return joined };
        let after = |face: &str| {
            let rest = here.strip_prefix(face.chars().next()?)?;
            let rest = face.chars().skip(1).try_fold(rest, |rest, c| {
                rest.strip_prefix(' ').unwrap_or(rest).strip_prefix(c)
            })?;
            (rest.is_empty() || rest.starts_with(' ')).then_some(rest)
        };
        match LONGEST_FIRST
            .iter()
            .find_map(|face| Some((face, after(face)?)))
        {
            Some((face, rest)) => {
                joined.push_str(face);
                chars = rest.chars();
            }
            None => joined.push(c),
        }
    }
}

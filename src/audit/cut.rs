//! Keeps a record small, by putting a summary in place of what is too large.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// The limit for all the arguments of one call together.
const MAX_ARGUMENTS_BYTES: usize = 64 << 10;
/// A summary has a size and a hash, and so takes about this much before it keeps anything.
const SUMMARY_BYTES: usize = 140;
/// No argument is cut to less than this. Where there are too many for that, some are left out.
const SMALLEST_SHARE: usize = 512;
/// This much is kept of a text or result that is cut.
const START_BYTES: usize = 1024;

/// One argument, as JSON text.
pub struct Argument {
    /// The name and its colon.
    pub name: String,
    pub as_sent: String,
    /// It is empty once the argument has been left out.
    pub cleaned: String,
    /// Whether the tool's schema names the argument.
    pub is_declared: bool,
}

impl Argument {
    fn size(&self) -> usize {
        self.name.len() + self.cleaned.len() + 1
    }
}

/// The summary of a large value: the size and hash of `whole`, and the start of `cleaned`.
pub fn keep_start(whole: &str, cleaned: &str) -> String {
    let mut description = summary(whole);
    description["start"] = cleaned[..cleaned.floor_char_boundary(START_BYTES)].into();
    json!({ "$cut": description }).to_string()
}

/// Joins arguments into one object. Those that the tool declares are given room first, so that no
/// padding can push them out. `whole` gives them all as they were sent.
pub fn fit(mut arguments: Vec<Argument>, whole: impl FnOnce() -> String) -> String {
    let (declared, others): (Vec<_>, Vec<_>) = arguments.iter_mut().partition(|it| it.is_declared);
    let for_others = others
        .iter()
        .map(|it| it.size())
        .sum::<usize>()
        .min(MAX_ARGUMENTS_BYTES / 8);
    let left = share_out(MAX_ARGUMENTS_BYTES - for_others, declared);
    share_out(left + for_others, others);

    let kept = arguments.iter().filter(|it| !it.cleaned.is_empty());
    let mut members: Vec<_> = kept.map(|it| it.name.clone() + &it.cleaned).collect();
    if members.len() < arguments.len() {
        members.push(format!(r#""$cut":{}"#, summary(&whole())));
    }
    format!("{{{}}}", members.join(","))
}

/// The smallest arguments are kept whole, and the others share what remains. It returns the room
/// that is left.
fn share_out(mut room: usize, mut arguments: Vec<&mut Argument>) -> usize {
    arguments.sort_by_key(|argument| argument.size());
    let count = arguments.len();
    for (index, argument) in arguments.into_iter().enumerate() {
        let share = (room / (count - index)).max(SMALLEST_SHARE + argument.name.len());
        if argument.size() > share {
            let bytes = share - argument.name.len();
            argument.cleaned = keep_ends(&argument.as_sent, &argument.cleaned, bytes);
        }
        match room.checked_sub(argument.size()) {
            Some(left) => room = left,
            None => argument.cleaned.clear(),
        }
    }
    room
}

/// A summary of at most `bytes`, with both ends of the JSON, so that a list is found by either.
fn keep_ends(whole: &str, cleaned: &str, bytes: usize) -> String {
    let each = (bytes - SUMMARY_BYTES) / 2;
    let start = bytes_that_fit(cleaned.chars(), each);
    let end = bytes_that_fit(cleaned.chars().rev(), each);
    let mut description = summary(whole);
    description["start"] = cleaned[..start].into();
    description["end"] = cleaned[cleaned.len() - end..].into();
    json!({ "$cut": description }).to_string()
}

/// How many bytes of a JSON text take at most `room` once they are quoted.
fn bytes_that_fit(letters: impl Iterator<Item = char>, room: usize) -> usize {
    let mut quoted = 0;
    let fitting = letters.take_while(|letter| {
        quoted += letter.len_utf8() + usize::from(matches!(letter, '"' | '\\'));
        quoted <= room
    });
    fitting.map(char::len_utf8).sum()
}

fn summary(whole: &str) -> Value {
    json!({ "bytes": whole.len(), "sha256": hex::encode(Sha256::digest(whole)) })
}

//! Finds the values of each kind in plain text.

mod card;
mod digits;
mod email;
mod iban;
mod phone;
mod ssn;
mod tokens;
mod url_password;

use std::ops::Range;

use crate::secrets::Masked;
use crate::settings::MaskKind;

/// No number of any kind has fewer.
pub const FEWEST_DIGITS: usize = phone::MIN_DIGITS;
pub const SHORTEST_TOKEN: usize = tokens::SHORTEST;
/// No value of any kind is shorter.
const SHORTEST: usize = "a@b.de".len();

/// One value in a text.
pub struct Found {
    pub range: Range<usize>,
    pub kind: Masked,
}

/// A set of kinds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Kinds(u8);

impl Kinds {
    pub fn add(&mut self, kind: MaskKind) {
        self.0 |= 1 << kind as u8;
    }

    pub fn extend(&mut self, other: Self) {
        self.0 |= other.0;
    }

    fn has(self, kind: MaskKind) -> bool {
        self.0 & (1 << kind as u8) != 0
    }

    /// Whether a JSON number can be of one of these kinds.
    pub fn may_be_a_number(self) -> bool {
        self.has(MaskKind::Card) || self.has(MaskKind::Phone) || self.has(MaskKind::Ssn)
    }

    /// Adds each value of these kinds, in no order. `label` is the name of the member that holds
    /// the text, if one does.
    pub fn find(self, text: &str, label: &str, found: &mut Vec<Found>) {
        if text.len() < SHORTEST {
            return;
        }
        let mut add = |kind: Masked, range: Range<usize>| found.push(Found { range, kind });
        if memchr::memchr(b'@', text.as_bytes()).is_some() {
            let mut passwords = Vec::new();
            if self.has(MaskKind::Secrets) {
                passwords.extend(url_password::find(text));
            }
            // A password and the host after it look like an address.
            let is_a_login = |at: usize| passwords.binary_search_by_key(&at, |it| it.end).is_ok();
            if self.has(MaskKind::Email) {
                let addresses = email::find(text).filter(|(at, _)| !is_a_login(*at));
                addresses.for_each(|(_, range)| add(Masked::Email, range));
            }
            for range in passwords {
                add(Masked::Secret, range);
            }
        }
        if self.has(MaskKind::Secrets) {
            tokens::find(text, label, &mut |range| add(Masked::Secret, range));
        }
        if self.may_be_a_number() || self.has(MaskKind::Iban) {
            let mut from = 0;
            while let Some(run) = digits::next_run(text.as_bytes(), from) {
                from = run.end;
                if let Some((kind, range)) = self.number_at(text.as_bytes(), run, label) {
                    from = range.end;
                    add(kind, range);
                }
            }
        }
    }

    /// Returns the value that this run of digits begins, if it begins one.
    fn number_at(
        self,
        text: &[u8],
        run: Range<usize>,
        label: &str,
    ) -> Option<(Masked, Range<usize>)> {
        let start = run.start;
        if text[..start].last().is_some_and(u8::is_ascii_alphabetic) {
            let range = self.has(MaskKind::Iban).then(|| iban::at(text, start))??;
            return Some((Masked::Iban, range));
        }
        // Most runs are short and stand alone.
        if run.len() < phone::MIN_DIGITS && !digits::may_go_on(text, run.end) {
            return None;
        }
        if digits::is_a_fraction(text, start) {
            return None;
        }
        let card = || self.has(MaskKind::Card).then(|| card::at(text, &run))?;
        let ssn = || {
            self.has(MaskKind::Ssn)
                .then(|| ssn::at(text, &run, label))?
        };
        let phone = || {
            self.has(MaskKind::Phone)
                .then(|| phone::at(text, start, label))?
        };
        (card().map(|range| (Masked::Card, range)))
            .or_else(|| ssn().map(|range| (Masked::Ssn, range)))
            .or_else(|| phone().map(|range| (Masked::Phone, range)))
    }
}

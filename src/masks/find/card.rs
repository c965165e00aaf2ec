//! Finds a payment card's number, by its issuer's range, its length and its check digit.

use std::ops::Range;

use super::digits::{group_at, may_end, separator_at};

const MIN_DIGITS: usize = 12;
const MAX_DIGITS: usize = 19;

/// Returns the longest number that begins with this run of digits.
pub fn at(text: &[u8], run: &Range<usize>) -> Option<Range<usize>> {
    if run.len() >= MIN_DIGITS {
        let is_whole = may_end(text, run.end) && is_a_card(&text[run.clone()]);
        return is_whole.then(|| run.clone());
    }
    if run.len() != 4 {
        return None;
    }
    let (separator, _) = separator_at(text, run.end)?;
    let mut digits = [0; MAX_DIGITS];
    let mut count = 0;
    let mut group = run.clone();
    let mut longest = None;
    while let Some(room) = digits.get_mut(count..count + group.len()) {
        room.copy_from_slice(&text[group.clone()]);
        count += group.len();
        if may_end(text, group.end) && is_a_card(&digits[..count]) {
            longest = Some(run.start..group.end);
        }
        // Only the last group may be short.
        let next = separator_at(text, group.end)
            .filter(|(other, _)| *other == separator && group.len() >= 4)
            .and_then(|(_, length)| group_at(text, group.end + length, 7));
        let Some(next) = next else { break };
        group = next;
    }
    longest
}

fn is_a_card(digits: &[u8]) -> bool {
    (MIN_DIGITS..=MAX_DIGITS).contains(&digits.len()) && is_issued(digits) && passes_luhn(digits)
}

/// Whether some card scheme gives out numbers of this length with these first four digits.
fn is_issued(digits: &[u8]) -> bool {
    let first_four = digits[..4].iter();
    let range = first_four.fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
    let length = digits.len();
    match range {
        // Visa.
        4000..=4999 => matches!(length, 13 | 16 | 19),
        // Mastercard, and Mir.
        5100..=5599 | 2221..=2720 => length == 16,
        2200..=2204 => length >= 16,
        // American Express, and JCB's older numbers.
        3400..=3499 | 3700..=3799 | 1800 | 2131 => length == 15,
        // Diners Club.
        3000..=3059 | 3095 | 3600..=3699 | 3800..=3999 => matches!(length, 14 | 16),
        // JCB.
        3500..=3599 => matches!(length, 16 | 19),
        // Maestro.
        5018 | 5020 | 5038 | 5600..=5899 | 6304 | 6390 | 6759 | 6761..=6763 => true,
        // Discover, UnionPay, RuPay, Verve, Elo, Dankort and Troy.
        5000..=5099 | 6000..=6999 | 8100..=8299 | 9792 => matches!(length, 16 | 19),
        _ => false,
    }
}

fn passes_luhn(digits: &[u8]) -> bool {
    let weighted = digits.iter().rev().enumerate().map(|(place, digit)| {
        let value = u32::from(digit - b'0') << (place % 2);
        value / 10 + value % 10
    });
    weighted.sum::<u32>() % 10 == 0
}

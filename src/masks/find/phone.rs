//! Finds a phone number. It has no check digit, so it counts only if it is written in a way that
//! few other numbers are, or stands after a word such as "phone".

use std::ops::Range;

use super::digits::{group_at, has_cue, is_part_of_an_id, may_end, separator_at};

pub const MIN_DIGITS: usize = 7;
const MAX_DIGITS: usize = 15;
const MAX_GROUPS: usize = 7;
const CUES: [&str; 11] = [
    "phone",
    "telephone",
    "telefon",
    "tel:",
    "tel.",
    "tel ",
    "mobile",
    "cellphone",
    "fax",
    "whatsapp",
    "call me",
];
/// These are too common in a text, and say enough as the name of a member.
const LABELS: [&str; 3] = ["tel", "cell", "msisdn"];

/// One group of a number's digits.
#[derive(Clone, Copy, Default)]
struct Group {
    digits: usize,
    end: usize,
    /// What stands before it: a space, `-`, `.` or a bracket. The first group has 0.
    separator: u8,
}

/// Returns the number whose first digit is here, with its `+` or bracket and any extension.
pub fn at(text: &[u8], first_digit: usize, label: &str) -> Option<Range<usize>> {
    let mut room = [Group::default(); MAX_GROUPS];
    let mut groups = read_groups(text, first_digit, &mut room);
    let is_bracketed = matches!(text[..first_digit], [.., b'('] | [.., b'(', b'+'])
        && text.get(groups.first()?.end) == Some(&b')');
    let is_international = text[..first_digit].ends_with(b"+");
    let start = first_digit - usize::from(is_bracketed) - usize::from(is_international);
    let is_north_american = match north_american_groups(text[first_digit], groups) {
        Some(count) if !is_international => {
            groups = &groups[..count];
            true
        }
        _ => false,
    };
    let digits: usize = groups.iter().map(|group| group.digits).sum();
    if digits < MIN_DIGITS || text[..start].last().is_some_and(u8::is_ascii_alphanumeric) {
        return None;
    }
    let range = start..after_extension(text, groups.last()?.end);
    if !may_end(text, range.end) || is_part_of_an_id(text, &range) || is_another_number(groups) {
        return None;
    }
    let has_trunk_prefix = text[first_digit] == b'0' && text[first_digit + 1] != b'0';
    let is_in_groups = groups.len() > 1 && groups.iter().all(|group| group.digits > 1);
    let is_national = (has_trunk_prefix || is_bracketed)
        && is_in_groups
        && groups[0].digits <= 5
        && (9..=11).contains(&digits)
        && (groups.len() <= 4 || groups[1].separator != b' ' || digits == 10);
    let is_one = is_north_american
        || is_national
        || (is_international && digits >= 9 && text[first_digit] != b'0')
        || has_cue(text, start, label, &CUES)
        || LABELS.iter().any(|it| label.eq_ignore_ascii_case(it));
    is_one.then_some(range)
}

/// Reads as many groups as one number can have.
fn read_groups<'g>(text: &[u8], mut at: usize, room: &'g mut [Group; MAX_GROUPS]) -> &'g [Group] {
    let mut count = 0;
    let mut digits = 0;
    let mut separator = 0;
    while let Some(group) = group_at(text, at, MAX_DIGITS - digits).filter(|_| count < MAX_GROUPS) {
        digits += group.len();
        room[count] = Group {
            digits: group.len(),
            end: group.end,
            separator,
        };
        count += 1;
        at = group.end;
        let is_closed = text.get(at) == Some(&b')');
        at += usize::from(is_closed);
        let between = separator_at(text, at);
        at += between.map_or(0, |(_, length)| length);
        let is_opened = text.get(at) == Some(&b'(');
        at += usize::from(is_opened);
        separator = match between {
            _ if is_closed || is_opened => b')',
            Some((separator, _)) => separator,
            None => break,
        };
    }
    &room[..count]
}

/// Counts the groups of a number such as 905-555-0123, (905) 555-0123 or 1-905-555-0123.
fn north_american_groups(first_digit: u8, groups: &[Group]) -> Option<usize> {
    let has_prefix = matches!((first_digit, groups.first()?.digits), (b'1', 1) | (b'0', 3));
    let skipped = usize::from(has_prefix && groups.len() > 3);
    let [area, exchange, line, ..] = groups[skipped..] else {
        return None;
    };
    let has_the_lengths = [area.digits, exchange.digits, line.digits] == [3, 3, 4];
    let is_punctuated = exchange.separator == b')' || line.separator != b' ';
    (has_the_lengths && is_punctuated).then_some(skipped + 3)
}

/// Whether the groups are those of a date, a decimal fraction or an IPv4 address.
fn is_another_number(groups: &[Group]) -> bool {
    let has_only_points = groups[1..].iter().all(|group| group.separator == b'.');
    match groups {
        [_, _] if has_only_points => true,
        [_, _, _, _] if has_only_points && groups.iter().all(|group| group.digits <= 3) => true,
        [first, second, third, ..] if second.separator != b' ' && second.separator != b')' => {
            let lengths = [first.digits, second.digits, third.digits];
            lengths == [4, 2, 2] || lengths == [2, 2, 4]
        }
        _ => false,
    }
}

fn after_extension(text: &[u8], end: usize) -> usize {
    let extension = group_at(text, end + 1, 6).filter(|_| text[end] == b'x');
    extension.map_or(end, |extension| extension.end)
}

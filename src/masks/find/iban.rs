//! Finds an IBAN, by its country's length and its check digits.

use std::ops::Range;

use super::digits::separator_at;

/// Returns the IBAN whose check digits start here.
pub fn at(text: &[u8], check_digits: usize) -> Option<Range<usize>> {
    let start = check_digits.checked_sub(2)?;
    if text[..start].last().is_some_and(u8::is_ascii_alphanumeric) {
        return None;
    }
    let head = text.get(start..start + 4)?;
    let length = length_in([head[0], head[1]].map(|it| it.to_ascii_uppercase()))?;
    let mut end = start + head.len();
    let mut remainder = 0;
    for _ in head.len()..length {
        end += separator_at(text, end).map_or(0, |(_, length)| length);
        remainder = append(remainder, *text.get(end)?)?;
        end += 1;
    }
    let remainder = head
        .iter()
        .try_fold(remainder, |so_far, it| append(so_far, *it))?;
    let goes_on = text.get(end).is_some_and(u8::is_ascii_alphanumeric);
    (remainder == 1 && !goes_on).then_some(start..end)
}

/// Appends a digit, or a letter as two digits, to a number that is kept modulo 97.
fn append(remainder: u32, character: u8) -> Option<u32> {
    let value = char::from(character).to_digit(36)?;
    let shift = if value < 10 { 10 } else { 100 };
    Some((remainder * shift + value) % 97)
}

/// The length of a country's IBANs, as ISO 13616's registry has it.
fn length_in(country: [u8; 2]) -> Option<usize> {
    Some(match &country {
        b"NO" => 15,
        b"BE" => 16,
        b"DK" | b"FI" | b"FK" | b"FO" | b"GL" | b"NL" | b"SD" => 18,
        b"MK" | b"SI" => 19,
        b"AT" | b"BA" | b"EE" | b"KZ" | b"LT" | b"LU" | b"MN" | b"XK" => 20,
        b"CH" | b"HR" | b"LI" | b"LV" => 21,
        b"BG" | b"BH" | b"CR" | b"DE" | b"GB" | b"GE" | b"IE" | b"ME" | b"RS" | b"VA" => 22,
        b"AE" | b"GI" | b"IL" | b"IQ" | b"OM" | b"SO" | b"TL" => 23,
        b"AD" | b"CZ" | b"ES" | b"MD" | b"PK" | b"RO" | b"SA" | b"SE" | b"SK" | b"TN" | b"VG" => 24,
        b"LY" | b"PT" | b"ST" => 25,
        b"IS" | b"TR" => 26,
        b"BI" | b"DJ" | b"FR" | b"GR" | b"IT" | b"MC" | b"MR" | b"SM" => 27,
        b"AL" | b"AZ" | b"BY" | b"CY" | b"DO" | b"GT" | b"HN" | b"HU" | b"LB" | b"NI" | b"PL" => 28,
        b"SV" => 28,
        b"BR" | b"EG" | b"PS" | b"QA" | b"UA" => 29,
        b"JO" | b"KW" | b"MU" | b"YE" => 30,
        b"MT" | b"SC" => 31,
        b"LC" => 32,
        b"RU" => 33,
        _ => return None,
    })
}

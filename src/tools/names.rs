//! Tool names that every client and model API accepts.

use sha2::{Digest, Sha256};

const MAX_LENGTH: usize = 60;
/// A name that is cut keeps this many characters, before `_` and eight digits of a hash.
pub const UNCUT_LENGTH: usize = MAX_LENGTH - 9;

/// Letters, digits, `_` and `-`. A name that had to be cut ends in a hash of the whole, which keeps it distinct.
pub fn portable_name(name: &str) -> String {
    let safe: String = name
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        })
        .collect();
    if name.is_ascii() && (1..=MAX_LENGTH).contains(&safe.len()) {
        return safe;
    }
    format!(
        "{}_{}",
        &safe[..safe.len().min(UNCUT_LENGTH)],
        hex::encode(&Sha256::digest(name)[..4])
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn names_are_short_plain_and_stable(name in "[a_.é /-]{0,90}") {
            let portable = portable_name(&name);
            prop_assert!((1..=MAX_LENGTH).contains(&portable.len()) && !portable.contains(['.', 'é', ' ', '/']));
            prop_assert_eq!(portable_name(&portable), portable.clone());
            prop_assert_ne!(portable_name(&format!("{name}x")), portable_name(&format!("{name}y")));
        }
    }
}

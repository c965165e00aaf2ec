//! Makes tool names that every client and model API accepts.

use sha2::{Digest, Sha256};

const MAX_LENGTH: usize = 60;
/// A name that is cut keeps this many characters, before `_` and eight digits of a hash.
pub const UNCUT_LENGTH: usize = MAX_LENGTH - 9;

/// Returns the name in letters, digits, `_` and `-`. A name that had to be cut ends in a hash of
/// the whole, which keeps it distinct.
pub fn portable_name(name: &str) -> String {
    let safe = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name.is_ascii() && (1..=MAX_LENGTH).contains(&safe.len()) {
        return safe;
    }
    let kept = &safe[..safe.len().min(UNCUT_LENGTH)];
    let hash = hex::encode(&Sha256::digest(name)[..4]);
    format!("{kept}_{hash}")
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
            prop_assert!((1..=MAX_LENGTH).contains(&portable.len()));
            prop_assert!(!portable.contains(['.', 'é', ' ', '/']));
            prop_assert_eq!(portable_name(&portable), portable.clone());
            let ending_in = |last: char| portable_name(&format!("{name}{last}"));
            prop_assert_ne!(ending_in('x'), ending_in('y'));
        }
    }
}

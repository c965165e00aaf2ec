//! Makes tool names that every client and model API accepts.

use sha2::{Digest, Sha256};

use crate::settings::USUAL_NAME_LENGTH;

/// A name that is cut ends in `_` and eight digits of a hash.
const HASH_LENGTH: usize = 9;
/// A name that is cut keeps this many characters.
pub const UNCUT_LENGTH: usize = USUAL_NAME_LENGTH - HASH_LENGTH;

/// Returns the name in letters, digits, `_` and `-`. A name that had to be cut ends in a hash of
/// the whole, which keeps it distinct.
pub fn portable_name(name: &str) -> String {
    portable_name_within(name, USUAL_NAME_LENGTH)
}

/// Does what `portable_name` does, for a client with another limit on the length.
pub fn portable_name_within(name: &str, max_length: usize) -> String {
    let safe = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name.is_ascii() && (1..=max_length).contains(&safe.len()) {
        return safe;
    }
    let kept = &safe[..safe.len().min(max_length - HASH_LENGTH)];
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
            prop_assert!((1..=USUAL_NAME_LENGTH).contains(&portable.len()));
            prop_assert!(!portable.contains(['.', 'é', ' ', '/']));
            prop_assert_eq!(portable_name(&portable), portable.clone());
            let ending_in = |last: char| portable_name(&format!("{name}{last}"));
            prop_assert_ne!(ending_in('x'), ending_in('y'));
        }
    }
}

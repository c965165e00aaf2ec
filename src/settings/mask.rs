//! Defines the items of a rule's `mask`.

use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

use super::Verbatim;

/// A kind of value that toolgate knows, or a pattern of one's own.
#[derive(Clone, PartialEq, Serialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum MaskSpec {
    Kind(MaskKind),
    Pattern {
        /// A regular expression, such as `EMP-\d{6}`.
        pattern: String,
    },
}

/// A kind of value that toolgate can find.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MaskKind {
    Secrets,
    Email,
    Phone,
    Card,
    Iban,
    Ssn,
}

impl<'de> Deserialize<'de> for MaskSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Verbatim(written) = Verbatim::deserialize(deserializer)?;
        if let Some(name) = written.as_str() {
            let kind = MaskKind::deserialize(serde_json::Value::from(name.trim()));
            return kind.map(Self::Kind).map_err(D::Error::custom);
        }
        let has_one_key = written.as_object().is_some_and(|table| table.len() == 1);
        match written["pattern"].as_str().filter(|_| has_one_key) {
            Some(pattern) => Ok(Self::Pattern {
                pattern: pattern.into(),
            }),
            None => Err(D::Error::custom(
                "expected a kind such as \"email\", or { pattern = '…' }",
            )),
        }
    }
}

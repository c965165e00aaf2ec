//! Defines the reason why a rule refuses a call.

use std::fmt::Display;

/// How a call breaks a rule, as a sentence for the caller.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Violation(String);

impl Violation {
    pub fn new(sentence: impl Display) -> Self {
        Self(sentence.to_string())
    }

    /// Makes a sentence whose subject is an argument, as in "`path` is given twice".
    pub fn of(argument: &str, predicate: impl Display) -> Self {
        Self(format!("`{argument}` {predicate}"))
    }
}

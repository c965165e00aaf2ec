//! Defines the errors of settings that cannot be used.

use std::fmt::Display;

/// One mistake in the settings, as a sentence for the operator.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[error("{0}")]
pub struct Mistake(pub String);

/// Makes a `Mistake` from the arguments of `format!`.
macro_rules! mistake {
    ($($argument:tt)+) => {
        $crate::settings::Mistake(format!($($argument)+))
    };
}
pub(crate) use mistake;

impl From<&str> for Mistake {
    fn from(sentence: &str) -> Self {
        Self(sentence.into())
    }
}

/// Says where a mistake stands.
pub trait AtKey {
    /// Prefixes the mistake with a key or a file's name, as in `upstreams.notes: give a url`.
    fn at(self, key: impl Display) -> Self;
}

impl<T> AtKey for Result<T, Mistake> {
    fn at(self, key: impl Display) -> Self {
        self.map_err(|why| Mistake(format!("{key}: {why}")))
    }
}

/// Every mistake found in the settings. It prints one on each line.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{}", self.join("\n"))]
pub struct SettingsError(pub Vec<Mistake>);

impl SettingsError {
    pub(super) fn join(&self, separator: &str) -> String {
        let sentences: Vec<_> = self.0.iter().map(Mistake::to_string).collect();
        sentences.join(separator)
    }
}

impl From<Mistake> for SettingsError {
    fn from(mistake: Mistake) -> Self {
        Self(vec![mistake])
    }
}

impl From<String> for SettingsError {
    fn from(sentence: String) -> Self {
        Mistake(sentence).into()
    }
}

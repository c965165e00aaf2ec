//! Defines the error of settings that cannot be used.

/// Every mistake found in the settings, a line each.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct SettingsError(pub Vec<String>);

impl From<String> for SettingsError {
    fn from(mistake: String) -> Self {
        Self(vec![mistake])
    }
}

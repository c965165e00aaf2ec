//! Finds the variables that toolgate does not read, but that look meant for it.

use super::variables::PREFIX;
use super::{Settings, Variables};

/// A variable that toolgate does not read, but that looks meant for it.
pub struct NearMiss {
    /// Says what to write instead.
    pub advice: String,
    pub is_access_token: bool,
}

/// Finds the variables that look like settings, and are not.
pub fn near_misses(variables: &Variables) -> Vec<NearMiss> {
    let near_miss = |(name, value): (&String, &String)| {
        let meant = intended_name(name).filter(|meant| meant != name)?;
        // Kubernetes makes such variables for a service that is named toolgate.
        if value.starts_with("tcp://") || name.contains("_SERVICE_") {
            return None;
        }
        Some(NearMiss {
            advice: format!("the variable {name} is not read. The setting's name is {meant}"),
            is_access_token: meant.starts_with("ACCESS_TOKEN"),
        })
    };
    variables.iter().filter_map(near_miss).collect()
}

/// Returns the name of every section of the settings, in capitals.
fn sections() -> Vec<String> {
    let defaults = serde_json::to_value(Settings::default()).unwrap_or_default();
    let names = defaults.as_object().into_iter().flat_map(|all| all.keys());
    names.map(|name| name.to_ascii_uppercase()).collect()
}

fn intended_name(name: &str) -> Option<String> {
    if name.starts_with(PREFIX) {
        return None;
    }
    let upper = name.to_ascii_uppercase();
    let unprefixed = upper
        .trim_start_matches("TOOLGATE_")
        .trim_start_matches("AUTH_");
    let token_names = ["ACCESS_TOKEN", "ACCESS_TOKEN_FILE"];
    if let Some(meant) = token_names
        .iter()
        .find(|it| is_one_typo_from(unprefixed, it))
    {
        return Some((*meant).into());
    }
    let rest = upper.strip_prefix("TOOLGATE_")?.trim_start_matches('_');
    sections().iter().find_map(|section| {
        let key = rest
            .strip_prefix(section)?
            .strip_prefix('_')?
            .trim_start_matches('_');
        Some(format!("{PREFIX}{section}__{key}"))
    })
}

/// Whether two names differ by at most one typo, ignoring separators. The first letter must match,
/// since `X_ACCESS_TOKEN` belongs to another service.
fn is_one_typo_from(written: &str, name: &str) -> bool {
    let letters = |text: &str| text.replace(|it: char| !it.is_ascii_alphanumeric(), "");
    let written = letters(written).replace("PATH", "FILE");
    written.get(..1) == name.get(..1) && strsim::osa_distance(&written, &letters(name)) <= 1
}

//! Prints settings that may hold secrets without them.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use super::launch::{SecretArgument, secret_arguments};
use super::lenient::Verbatim;
use super::secret::HIDDEN;

/// A URL, without its credentials and query.
pub fn url<S: Serializer>(url: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    let shown = url.as_deref().map(without_credentials);
    shown.serialize(serializer)
}

/// A command's arguments, without those that hold a secret.
pub fn arguments<S: Serializer>(args: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    without_secrets(args).serialize(serializer)
}

/// A table, without its values.
pub fn names_only<S: Serializer>(
    table: &BTreeMap<String, String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut shown = table.clone();
    hide_values(&mut shown);
    shown.serialize(serializer)
}

/// Hides each value of a table, unless it is blank.
pub fn hide_values(table: &mut BTreeMap<String, String>) {
    for value in table.values_mut() {
        *value = if value.trim().is_empty() { "" } else { HIDDEN }.into();
    }
}

/// A request's body, with no more than the names of its members.
pub fn body<S: Serializer>(body: &Option<Verbatim>, serializer: S) -> Result<S::Ok, S::Error> {
    match body.as_ref().map(|Verbatim(body)| body.as_object()) {
        None => serializer.serialize_none(),
        Some(None) => serializer.serialize_str(HIDDEN),
        Some(Some(members)) => serializer.collect_map(members.keys().map(|name| (name, HIDDEN))),
    }
}

/// Hides what stands before a URL's `@`, and its query.
pub fn without_credentials(text: &str) -> String {
    let Some((scheme, rest)) = text.split_once("://") else {
        return text.into();
    };
    let rest = match rest.rsplit_once('@') {
        Some((_, place)) => format!("{HIDDEN}@{place}"),
        None => rest.into(),
    };
    match rest.split_once('?') {
        Some((place, _)) => format!("{scheme}://{place}?{HIDDEN}"),
        None => format!("{scheme}://{rest}"),
    }
}

/// Hides those of a command's arguments that hold a secret.
pub fn without_secrets(args: &[String]) -> Vec<String> {
    let show = |(arg, secret): (&String, Option<SecretArgument>)| match secret {
        Some(secret) => {
            let before = arg.strip_suffix(secret.value).unwrap_or_default();
            format!("{before}{HIDDEN}")
        }
        None => without_credentials(arg),
    };
    args.iter().zip(secret_arguments(args)).map(show).collect()
}

//! Prints settings that may hold secrets without them. Each function serves `serialize_with`.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::launch::{SecretArgument, secret_arguments};
use super::lenient::Verbatim;
use crate::secrets::{names_a_secret, scrub};

/// What stands for a setting that is not printed.
pub const HIDDEN: &str = "(hidden)";

/// A URL, without its credentials and query.
pub fn url<S: Serializer>(url: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    let shown = url.as_deref().map(without_credentials);
    shown.serialize(serializer)
}

/// A command's arguments, without those that hold a secret.
pub fn arguments<S: Serializer>(args: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    without_secrets(args).serialize(serializer)
}

/// A command, which may be a whole command line.
pub fn command<S: Serializer>(command: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    let show = |line: &String| {
        let words = shlex::split(line).unwrap_or_default();
        let shown = without_secrets(&words);
        if shown == words {
            line.clone()
        } else {
            shown.join(" ")
        }
    };
    command.as_ref().map(show).serialize(serializer)
}

/// A table, without its values.
pub fn names_only<S: Serializer>(
    table: &BTreeMap<String, String>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let shown = table
        .iter()
        .map(|(name, value)| (name, if value.trim().is_empty() { "" } else { HIDDEN }));
    serializer.collect_map(shown)
}

/// A table, without the values whose names say that they are secrets.
pub fn unless_secret<S: Serializer>(
    table: &BTreeMap<String, Verbatim>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let shown = table.iter().map(|(name, Verbatim(value))| {
        let scrubbed = serde_json::from_str(&scrub(&value.to_string())).ok();
        let shown: Option<Value> = scrubbed.filter(|_| !names_a_secret(name));
        (name, shown.unwrap_or_else(|| HIDDEN.into()))
    });
    serializer.collect_map(shown)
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
fn without_credentials(text: &str) -> String {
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

fn without_secrets(args: &[String]) -> Vec<String> {
    let show = |(arg, secret): (&String, Option<SecretArgument>)| match secret {
        Some(secret) => {
            let before = arg.strip_suffix(secret.value).unwrap_or_default();
            format!("{before}{HIDDEN}")
        }
        None => without_credentials(arg),
    };
    args.iter().zip(secret_arguments(args)).map(show).collect()
}

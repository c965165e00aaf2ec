//! Reads what a request says about its client, which on 2026-07-28 is in its `_meta`.

use std::sync::Arc;

use serde_json::json;

use crate::protocol::{
    Capabilities, ClientProfile, Era, Json, LogFilter, LogLevel, MODERN, REVISIONS, Request,
    RpcError, code, meta, method,
};
use crate::text::{excerpt, quote};

/// A client's name is cut after this many characters.
pub const MAX_CLIENT_NAME_LENGTH: usize = 80;

/// Returns the revision that a request names in its `_meta`.
pub fn named_revision(request: &Request) -> Option<String> {
    Some(request.meta(meta::VERSION)?.text()?.into_owned())
}

/// Refuses a request that lacks what 2026-07-28 requires in its `_meta`.
pub fn require_modern_meta(request: &Request) -> Result<(), RpcError> {
    let missing = if named_revision(request).is_none() {
        meta::VERSION
    } else if !request
        .meta(meta::CAPABILITIES)
        .is_some_and(|capabilities| capabilities.is_object())
    {
        meta::CAPABILITIES
    } else {
        return Ok(());
    };
    Err(RpcError::invalid_params(format!(
        "The request's _meta lacks a valid {missing}"
    )))
}

/// Returns the error for a revision that we do not speak.
pub fn unsupported(revision: &str) -> RpcError {
    let revision = excerpt(revision, 64);
    let error = RpcError::new(
        code::UNSUPPORTED_VERSION,
        format!("Unsupported protocol version: {revision}"),
    );
    error.with_data(json!({ "supported": REVISIONS, "requested": revision }))
}

/// Reads a log level.
pub fn log_level(level: Option<&Json>) -> Result<LogLevel, RpcError> {
    let invalid = || {
        RpcError::invalid_params("The log level must be one of RFC 5424's, from debug to emergency")
    };
    level
        .and_then(|level| level.read().ok())
        .ok_or_else(invalid)
}

/// Returns the name and version in a `clientInfo`, as one short line.
pub fn client_name(info: Option<&Json>) -> Option<Arc<str>> {
    let info = info?.object()?;
    let version = info.text("version").unwrap_or_default();
    let name = format!("{} {version}", info.text("name")?);
    Some(quote(&name, MAX_CLIENT_NAME_LENGTH).into())
}

/// Updates `client` from the request's `_meta`, and removes those fields from the request.
pub(super) fn take_client(
    request: &mut Request,
    mut client: ClientProfile,
) -> Result<ClientProfile, RpcError> {
    let revision = named_revision(request);
    if let Some(unknown) = revision
        .as_deref()
        .filter(|revision| !REVISIONS.contains(revision))
        && request.method != method::INITIALIZE
    {
        return Err(unsupported(unknown));
    }
    if revision.as_deref() == Some(MODERN) || request.method == method::DISCOVER {
        require_modern_meta(request)?;
        client.era = Era::Modern;
        client.capabilities = Capabilities::read(request.meta(meta::CAPABILITIES).as_ref());
        client.logs = match request
            .meta(meta::LOG_LEVEL)
            .filter(|level| !level.is_null())
        {
            Some(level) => LogFilter::From(log_level(Some(&level))?),
            None => LogFilter::None,
        };
    }
    meta::remove(&mut request.params, &meta::ABOUT_THE_CLIENT);
    Ok(client)
}

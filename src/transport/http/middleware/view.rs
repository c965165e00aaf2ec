//! Reads a view's name from a path: `/mcp/NAME` or `/sse/NAME`.

use std::sync::Arc;

use axum::http::StatusCode;
use percent_encoding::percent_decode_str;

use crate::text::excerpt;
use crate::transport::http::{Exchange, Refusal};

/// Returns the view that a route's path names, if any. It refuses a name that is no view's.
pub fn named_by(path: &str, exchange: &Exchange) -> Result<Option<Arc<str>>, Refusal> {
    let rest = path.strip_prefix("/mcp/").or(path.strip_prefix("/sse/"));
    let segment = rest.unwrap_or_default().trim_end_matches('/');
    if segment.is_empty() || path == "/sse/messages" {
        return Ok(None);
    }
    let name = percent_decode_str(segment).decode_utf8_lossy();
    if exchange.snapshot.policy.views.get(Some(&name)).is_none() {
        let name = excerpt(&name, 100);
        let message = format!("There is no view or upstream named {name:?}");
        return Err(Refusal::new(StatusCode::NOT_FOUND, "no_view", message));
    }
    Ok(Some(name.into()))
}

/// The view that a path ends in, as it is written there.
pub fn at_end_of(path: &str) -> Option<&str> {
    let (before, name) = path.trim_end_matches('/').rsplit_once('/')?;
    let is_quotable = !name.contains(['"', '\\']);
    (before.ends_with("/mcp") && is_quotable).then_some(name)
}

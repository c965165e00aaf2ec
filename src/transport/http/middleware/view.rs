//! Sets the caller's view by the path: `/mcp/NAME` or `/sse/NAME`.

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use percent_encoding::percent_decode_str;

use crate::auth::Caller;
use crate::text::excerpt;
use crate::transport::http::Refusal;
use crate::transport::http::extract::Visitor;

/// Refuses a name that is no view's. Only a caller who is let in learns that.
pub async fn select(
    Visitor(exchange): Visitor,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let segment = request.uri().path().split('/').nth(2).unwrap_or_default();
    let name = percent_decode_str(segment).decode_utf8_lossy().into_owned();
    if exchange.snapshot.policy.views.get(Some(&name)).is_none() {
        let message = format!(
            "There is no view or upstream named {:?}",
            excerpt(&name, 100)
        );
        return Err(Refusal::new(StatusCode::NOT_FOUND, "no_view", message));
    }
    let caller = request.extensions_mut().get_mut::<Caller>();
    caller.ok_or_else(Refusal::internal)?.view = Some(name.into());
    Ok(next.run(request).await)
}

/// The view that a path ends in, as it is written there.
pub fn at_end_of(path: &str) -> Option<&str> {
    let (before, name) = path.trim_end_matches('/').rsplit_once('/')?;
    let is_quotable = !name.contains(['"', '\\']);
    (before.ends_with("/mcp") && is_quotable).then_some(name)
}

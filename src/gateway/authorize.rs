//! The second step: whether this caller may make this very call.

use super::journey::{Journey, Target};
use crate::protocol::{Request, method};
use crate::sources::Failure;

/// A tool outside the caller's grant looks the same as one that does not exist. Anything else was
/// looked for only among the sources that the caller may use.
pub fn authorize(target: &Target, request: &Request, journey: &Journey<'_>) -> Result<(), Failure> {
    let Target::FirstOf(routes) = target else {
        return Ok(());
    };
    let Some(name) = request
        .subject()
        .filter(|_| request.method == method::CALL_TOOL)
    else {
        return Ok(());
    };
    let tool = routes
        .first()
        .and_then(|route| route.tool(&name))
        .ok_or(Failure::NotMine)?;
    if !journey.context.caller.grant.allows_tool(tool.name()) {
        return Err(Failure::NotMine);
    }
    journey.record.set_tool_is_listed();

    // A proxy before us may have routed or limited the call by these headers.
    if let Some(headers) = &journey.context.param_headers {
        tool.mirrored
            .iter()
            .try_for_each(|argument| argument.check(&request.params, headers))?;
    }
    Ok(())
}

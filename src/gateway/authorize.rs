//! The second step: whether this caller may make this very call.

use super::journey::{Journey, Target};
use crate::protocol::Request;
use crate::sources::Failure;

/// A tool outside the caller's grant or view looks the same as one that does not exist. Anything
/// else was looked for only among the sources that the caller may use.
pub fn authorize(target: &Target, request: &Request, journey: &Journey<'_>) -> Result<(), Failure> {
    let Target::Tool(call) = target else {
        return Ok(());
    };
    let tool = call.entry();
    if !journey.access().allows_tool(tool) {
        return Err(Failure::NotMine);
    }
    journey.record.set_tool_is_listed();

    // A proxy before us may have routed or limited the call by these headers.
    if let Some(headers) = journey
        .context
        .param_headers
        .as_ref()
        .filter(|_| !call.is_indirect)
    {
        tool.mirrored
            .iter()
            .try_for_each(|argument| argument.check(&request.params, headers))?;
    }
    Ok(())
}

//! The second step: whether this caller may make this very call.

use super::journey::{Journey, Target};
use super::restrictions::Withholding;
use crate::protocol::Request;
use crate::sources::Failure;
use crate::telemetry::Outcome;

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

    let withholding = Withholding::of(&journey.context.caller, journey.snapshot);
    if let Some(cause) = withholding.cause(&call.route.mount, tool) {
        journey.record.set_reason(&cause.key);
        let message = format!(
            "Not allowed: {} is withheld until the operator mends the settings. {}",
            tool.names.public, cause.sentence
        );
        return Err(Failure::Told(Outcome::Refused("withheld"), message));
    }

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

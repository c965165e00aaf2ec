//! Enforces an upstream's `max_in_flight`.

use std::time::Duration;

use tokio::time::timeout;

use super::{Failure, RequestContext};
use crate::limits::{Capacity, Turn, Turns};
use crate::telemetry::Outcome;

/// How long a call waits for a place.
const TURN_TIMEOUT: Duration = Duration::from_secs(2);

/// Waits until fewer than `places` calls are in flight. Zero means no limit. The limit protects the
/// upstream, so there are no reserve places: callers take turns instead.
pub async fn wait_for_turn(
    turns: &Turns,
    name: &str,
    places: usize,
    context: &RequestContext,
) -> Result<Option<Turn>, Failure> {
    if places == 0 {
        return Ok(None);
    }
    let capacity = Capacity { places, reserve: 0 };
    let waiting = turns.wait(&context.caller.name, capacity);
    timeout(TURN_TIMEOUT, waiting).await.map(Some).map_err(|_| {
        let message = format!(
            "Upstream {name} is busy with {places} calls (upstreams.{name}.max_in_flight). The \
             call was not sent. Try again shortly"
        );
        Failure::Message(Outcome::Refused("upstream_busy"), message)
    })
}

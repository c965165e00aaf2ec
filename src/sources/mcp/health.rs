//! Pings a server to find out whether it still answers on an open connection.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::session::Session;
use crate::client::{Client, Error};
use crate::limits::Backoff;

const LONGEST_PING: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// However many calls fail, pings are at least this far apart.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// A server has hung when it has said nothing for this many times the limit for a call.
const HUNG_AFTER: u32 = 3;

/// Pings after each failed call, and again until the server answers. It returns only if the session
/// must reconnect.
pub async fn watch(
    session: &Session,
    client: &Client,
    call_timeout: impl Fn() -> Duration,
) -> Error {
    loop {
        session.ping_wanted.notified().await;
        let mut backoff = Backoff::new(FIRST_PAUSE, LONGEST_PAUSE);
        while let Err(error) = ping(client, call_timeout().min(LONGEST_PING)).await {
            if matches!(error, Error::Unreachable(_) | Error::Forgotten) || error.needs_login() {
                return error;
            }
            session.note_failing(&error);
            let mut pause = backoff.next_pause();
            if client.has_one_channel() {
                let limit = call_timeout() * HUNG_AFTER;
                match limit.checked_sub(client.silent_for()) {
                    Some(left) => pause = pause.min(left),
                    None => return Error::Timeout(limit),
                }
            }
            sleep(SHORTEST_PAUSE).await;
            let ping_wanted = session.ping_wanted.notified();
            let _ = timeout(pause.saturating_sub(SHORTEST_PAUSE), ping_wanted).await;
        }
        session.note_answering();
        sleep(SHORTEST_PAUSE).await;
    }
}

/// Succeeds on any answer, even an error, or if another message shows that the server is busy.
async fn ping(client: &Client, limit: Duration) -> Result<(), Error> {
    match timeout(limit, client.ping()).await {
        Ok(Ok(()) | Err(Error::Rpc(_))) => Ok(()),
        Ok(Err(error)) => Err(error),
        Err(_) if client.silent_for() < limit / 2 => Ok(()),
        Err(_) => Err(Error::Timeout(limit)),
    }
}

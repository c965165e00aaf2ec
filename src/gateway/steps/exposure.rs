//! Records and reads which results a caller has had, for the rules with `after`.
//!
//! Progress and errors can tell as much as a result. So the record is made before a request is sent,
//! and is renewed for as long as its source can still say anything.

use std::time::Duration;

use tokio::time::Instant;

use crate::auth::Caller;
use crate::gateway::scope::RequestScope;
use crate::policy::{After, Exposure, Exposures, Provenance, Rule};
use crate::sources::Failure;
use crate::store::{Store, StoreError, now_millis};
use crate::telemetry::Outcome;

/// It is far below the least `after_minutes`.
const RENEW_EVERY: Duration = Duration::from_secs(15);
/// An answer that comes sooner than this after the record needs no other.
const FRESH: Duration = Duration::from_secs(1);

/// Returns what the caller has had, as far back as any of these rules looks.
pub async fn read(rules: &[&Rule], scope: &RequestScope<'_>) -> Result<Exposures, Failure> {
    let now = now_millis();
    let minutes = rules
        .iter()
        .flat_map(|rule| &rule.after)
        .map(|after| after.minutes);
    let since = After::horizon(minutes.max().unwrap_or_default(), now);
    let store = scope.gateway.control.store();
    let reading = async {
        let mut all = Vec::new();
        for (origin, at) in store
            .read_exposures(&scope.context.caller.name, since)
            .await?
        {
            let damaged = |_| StoreError::new("one of its rows is damaged");
            let provenance = serde_json::from_str(&origin).map_err(damaged)?;
            all.push(Exposure { provenance, at });
        }
        Ok(Exposures { all, now })
    };
    reading
        .await
        .map_err(|error| failure("The call was not sent", &error))
}

/// Records that the caller is about to be given something from here.
pub async fn record(
    provenance: &Provenance,
    caller: &Caller,
    store: &Store,
) -> Result<(), Failure> {
    let writing = write(provenance, caller, store).await;
    writing.map_err(|error| failure("The request was not carried out", &error))
}

/// Renews the record while the work runs, and when it ends. If that fails, nothing of it leaves.
pub async fn renew_during<T>(
    work: impl Future<Output = T>,
    provenance: &Provenance,
    caller: &Caller,
    store: &Store,
) -> Result<T, Failure> {
    let began = Instant::now();
    let renewing = async {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            if let Err(error) = write(provenance, caller, store).await {
                return error;
            }
        }
    };
    let withheld = |error| {
        failure(
            "The request may have run, and its result is withheld",
            &error,
        )
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        error = renewing => return Err(withheld(error)),
    };
    if began.elapsed() > FRESH {
        write(provenance, caller, store).await.map_err(withheld)?;
    }
    Ok(outcome)
}

async fn write(provenance: &Provenance, caller: &Caller, store: &Store) -> Result<(), StoreError> {
    let origin = serde_json::json!(provenance).to_string();
    store.write_exposure(&caller.name, &origin).await
}

fn failure(consequence: &str, error: &StoreError) -> Failure {
    let message = format!("{consequence}, because a rule has `after` and {error}");
    Failure::Message(Outcome::Refused("store_down"), message)
}

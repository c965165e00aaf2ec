//! Does the work on the store that no request waits for, while the server runs.

use std::time::Duration;

use super::Control;
use crate::policy::{After, Rule};
use crate::store::now_millis;

const PRUNE_EVERY: Duration = Duration::from_secs(60);
const WRITE_SIGHTINGS_EVERY: Duration = Duration::from_secs(5);
const WRITES_BETWEEN_PRUNINGS: u32 = 720;

/// Deletes the audit's old records now, and then each minute. It never returns.
pub async fn keep_audit_pruned(control: &Control) {
    let mut was_failing = false;
    loop {
        let audit = control.snapshot().audit.clone();
        let failure = match audit {
            Some(audit) => audit.prune(&control.store()).await.err(),
            None => None,
        };
        if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
            tracing::error!("the audit is on, and {error}");
        }
        was_failing = failure.is_some();
        tokio::time::sleep(PRUNE_EVERY).await;
    }
}

/// Deletes the requests for approval that have expired, and the results that no `after` could count
/// any more. It never returns.
pub async fn keep_rules_pruned(control: &Control) {
    let remembers = |rule: &Rule| rule.approvers.is_some() || rule.after.is_some();
    loop {
        tokio::time::sleep(PRUNE_EVERY).await;
        if control.snapshot().policy.rules.iter().any(remembers) {
            // The calls that need the store say so if it is away.
            let store = control.store();
            let _ = store.prune_approvals().await;
            let _ = store
                .prune_exposures(After::horizon(After::MAX_MINUTES, now_millis()))
                .await;
        }
    }
}

/// Tells the store who has been seen. It never returns.
pub async fn keep_sightings_written(control: &Control) {
    loop {
        for _ in 0..WRITES_BETWEEN_PRUNINGS {
            tokio::time::sleep(WRITE_SIGHTINGS_EVERY).await;
            // `follow_the_store` logs it if the store is away.
            let _ = control.sightings.write(&control.store()).await;
        }
        let store = control.store();
        if control.snapshot().policy.is_managed && store.exists() {
            let _ = store.prune_sightings().await;
        }
    }
}

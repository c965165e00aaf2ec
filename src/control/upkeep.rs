//! Deletes old audit records while the server runs.

use std::time::Duration;

use super::Control;

const PRUNE_EVERY: Duration = Duration::from_secs(60);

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

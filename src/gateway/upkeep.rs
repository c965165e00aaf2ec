//! Looks after the audit while the server runs.

use std::time::Duration;

use super::Gateway;
use crate::store::StoreError;

const PRUNE_EVERY: Duration = Duration::from_secs(60);

impl Gateway {
    /// Deletes the audit's old records, if it is on. This shows whether its store can be written.
    pub async fn prune_audit(&self) -> Option<Result<(), StoreError>> {
        let snapshot = self.snapshot();
        Some(snapshot.audit.as_ref()?.prune(&self.store()).await)
    }

    /// Does that now, and then each minute. It never returns.
    pub async fn keep_audit_pruned(&self) {
        let mut was_failing = false;
        loop {
            let failure = self.prune_audit().await.and_then(Result::err);
            if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
                tracing::error!("the audit is on, and {error}");
            }
            was_failing = failure.is_some();
            tokio::time::sleep(PRUNE_EVERY).await;
        }
    }
}

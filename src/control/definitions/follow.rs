//! Notices each change to an upstream's definitions, and each one that another replica accepts.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;

use super::baseline::{Saved, record_of};
use crate::audit::Entry;
use crate::catalog::Listing;
use crate::control::{Control, Mount, Snapshot};
use crate::limits::cpu;
use crate::store::{Store, StoreError};
use crate::telemetry::Outcome;

const POLL: Duration = Duration::from_millis(500);

/// What was last compared of one upstream.
#[derive(Default)]
struct Compared {
    listings: Vec<Weak<Listing>>,
    version: i64,
}

/// It does nothing unless an upstream has `review` or the audit is on. It never returns.
pub async fn follow_definitions(control: &Control) {
    let mut changes = control.shared.changes.listen();
    let mut compared = HashMap::new();
    let mut was_failing = false;
    loop {
        while changes.next().now_or_never().is_some() {}
        let snapshot = control.snapshot();
        let failure = compare_all(&snapshot, &control.store(), &mut compared)
            .await
            .err();
        if let Some(error) = failure.as_ref().filter(|_| !was_failing) {
            tracing::warn!("changes to the upstreams' definitions are not recorded, as {error}");
        }
        was_failing = failure.is_some();
        let is_reviewing = snapshot.mounts.all.iter().any(|it| it.baseline.is_some());
        drop(snapshot);
        tokio::select! {
            _ = changes.next() => {}
            () = tokio::time::sleep(POLL), if is_reviewing || was_failing => {}
        }
    }
}

async fn compare_all(
    snapshot: &Snapshot,
    store: &Store,
    compared: &mut HashMap<String, Compared>,
) -> Result<(), StoreError> {
    let upstreams = snapshot
        .mounts
        .all
        .iter()
        .filter(|it| it.upstream.is_some());
    let watched = upstreams.filter(|it| it.baseline.is_some() || snapshot.audit.is_some());
    let watched = Vec::from_iter(watched);
    compared.retain(|name, _| watched.iter().any(|it| it.name() == name));
    let mut versions = HashMap::new();
    if watched.iter().any(|it| it.baseline.is_some()) {
        versions = store.definition_versions().await?;
    }
    let mut outcome = Ok(());
    for mount in watched {
        let last = compared.entry(mount.name().into()).or_default();
        let listings = mount.listings();
        let has_new_lists = !listings
            .iter()
            .map(Arc::as_ptr)
            .eq(last.listings.iter().map(Weak::as_ptr));
        let version = versions
            .get(mount.name())
            .filter(|_| mount.baseline.is_some());
        if !has_new_lists && version.is_none_or(|version| *version == last.version) {
            continue;
        }
        match compare(mount, &listings, has_new_lists, store).await {
            Ok(version) => {
                last.version = version;
                last.listings = listings.iter().map(Arc::downgrade).collect();
            }
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}

/// Returns the version of the upstream's row. Replicas may see different lists, so each one
/// replaces what another has noticed only when its own lists are new.
async fn compare(
    mount: &Mount,
    listings: &[Arc<Listing>],
    has_new_lists: bool,
    store: &Store,
) -> Result<i64, StoreError> {
    let name = mount.name();
    let Some(mut saved) = Saved::read_or_begin(store, name, listings).await? else {
        return Ok(0);
    };
    let differences = cpu::in_place(|| mount.differences(&saved.accepted, listings));
    let mut entry = Entry::new("definitions", "local", Outcome::Ok.name());
    if let Some(baseline) = &mount.baseline {
        baseline.serve(&saved);
        let may_replace = has_new_lists || saved.noticed.is_empty();
        let shows_nothing = listings.is_empty() || mount.traits.lists_differ_by_caller;
        if differences == saved.noticed || !may_replace || (differences.is_empty() && shows_nothing)
        {
            return Ok(saved.version);
        }
        entry.reason = Some("they wait for a manager's review".into());
        saved.noticed.clone_from(&differences);
    } else if differences.is_empty() {
        return Ok(saved.version);
    } else {
        saved.accepted.accept(&differences);
        saved.noticed.clear();
    }
    let record = (!differences.is_empty()).then(|| record_of(entry, name, &differences));
    saved.write(store, name, record).await?;
    Ok(saved.version)
}

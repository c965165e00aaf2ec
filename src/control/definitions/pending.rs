//! Gives a manager the changes that wait for review, and accepts them.

use super::baseline::{Baseline, Saved, record_of};
use crate::audit::Entry;
use crate::catalog::Difference;
use crate::control::{Mount, Snapshot};
use crate::limits::cpu;
use crate::store::{StoreError, id_of};

const DIGEST_LENGTH: usize = 16;

/// The changes of one upstream.
pub struct Pending {
    pub upstream: String,
    /// It names exactly these changes, so that no later one is accepted unseen.
    pub digest: String,
    pub differences: Vec<Difference>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReviewError {
    #[error("No upstream named {0:?} is under review")]
    NotUnderReview(String),
    #[error("The changes of {0} are not those that have this digest. Read them again")]
    Stale(String),
    #[error("The changes cannot be read or accepted, as {0}")]
    Store(#[from] StoreError),
}

/// Returns the changes of each of the wanted upstreams that has any.
pub async fn pending_changes(
    snapshot: &Snapshot,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<Pending>, ReviewError> {
    let mut all = Vec::new();
    for mount in snapshot.mounts.all.iter().filter(|it| is_wanted(it.name())) {
        if let Some(baseline) = &mount.baseline {
            let (_, candidates) = read(mount, baseline).await?;
            all.extend(candidates.into_iter().next());
        }
    }
    Ok(all)
}

/// Accepts the changes that have this digest. `entry` says who does so.
pub async fn accept_changes(
    snapshot: &Snapshot,
    upstream: &str,
    digest: &str,
    entry: Entry,
) -> Result<(), ReviewError> {
    let mut mounts = snapshot
        .mounts
        .all
        .iter()
        .filter(|it| it.name() == upstream);
    let (mount, baseline) = mounts
        .find_map(|mount| Some((mount, mount.baseline.as_ref()?)))
        .ok_or_else(|| ReviewError::NotUnderReview(upstream.into()))?;
    let (mut saved, candidates) = read(mount, baseline).await?;
    let seen = candidates.iter().find(|it| it.digest == digest.trim());
    let seen = seen.ok_or_else(|| ReviewError::Stale(upstream.into()))?;
    saved.accepted.accept(&seen.differences);
    saved.noticed.clear();
    let record = record_of(entry, upstream, &seen.differences);
    saved.write(&baseline.store, upstream, Some(record)).await?;
    baseline.serve(&saved);
    Ok(())
}

/// Returns the upstream's row, with the changes that this process sees, and then those that another
/// has noticed.
async fn read(mount: &Mount, baseline: &Baseline) -> Result<(Saved, Vec<Pending>), StoreError> {
    let listings = mount.listings();
    let saved = Saved::read_or_begin(&baseline.store, mount.name(), &listings).await?;
    let saved = saved.unwrap_or_default();
    let own = cpu::in_place(|| mount.differences(&saved.accepted, &listings));
    let pending = |differences: Vec<Difference>| {
        let mut digest = id_of(&[mount.name(), &serde_json::json!(differences).to_string()]);
        digest.truncate(DIGEST_LENGTH);
        Pending {
            upstream: mount.name().into(),
            digest,
            differences,
        }
    };
    let candidates = [own, saved.noticed.clone()].into_iter();
    let candidates = candidates
        .filter(|it| !it.is_empty())
        .map(pending)
        .collect();
    Ok((saved, candidates))
}

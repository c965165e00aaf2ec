//! Reads and writes what was accepted of one upstream, and holds it for the lists.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::audit::Entry;
use crate::catalog::{Accepted, Difference, Listing, Served};
use crate::limits::cpu;
use crate::protocol::ListKind;
use crate::secrets::scrub;
use crate::sources::{Change, Changes};
use crate::store::{Store, StoreError, within};

/// A list waits this long for the store, and then goes without the upstream's tools.
const STORE_WAIT: Duration = Duration::from_secs(3);

/// What the store keeps of one upstream. This is a part of the store's format.
#[derive(Default, Deserialize, Serialize)]
pub struct Saved {
    #[serde(skip)]
    pub version: i64,
    pub accepted: Accepted,
    /// The changes that some replica has seen, so that every replica can show them.
    pub noticed: Vec<Difference>,
}

impl Saved {
    /// Reads an upstream's row. If there is none, these lists are its first, and are accepted.
    pub async fn read_or_begin(
        store: &Store,
        upstream: &str,
        listings: &[Arc<Listing>],
    ) -> Result<Option<Self>, StoreError> {
        let read = async || {
            let row = store.read_definitions::<Self>(upstream).await?;
            Ok::<_, StoreError>(row.map(|(version, saved)| Self { version, ..saved }))
        };
        let saved = read().await?;
        if saved.is_some() || listings.is_empty() {
            return Ok(saved);
        }
        let mut first = Self::default();
        cpu::in_place(|| {
            first
                .accepted
                .accept(&first.accepted.differences(listings, false))
        });
        match first.write(store, upstream, None).await {
            Ok(()) => Ok(Some(first)),
            // Another replica may have been first.
            Err(error) => read().await?.map(Some).ok_or(error),
        }
    }

    /// Replaces the row that this was read from, unless it has changed since.
    pub async fn write(
        &mut self,
        store: &Store,
        upstream: &str,
        record: Option<Entry>,
    ) -> Result<(), StoreError> {
        let row = record.map(|entry| entry.to_row());
        store
            .write_definitions(upstream, self.version, self, row.as_ref())
            .await?;
        self.version += 1;
        Ok(())
    }
}

/// Returns an audit record that names these changes, and holds none of their text.
pub fn record_of(mut entry: Entry, upstream: &str, differences: &[Difference]) -> Entry {
    let phrase = |it: &Difference| format!("{} {}", it.verb(), scrub(it.subject()));
    entry.source = Some(upstream.into());
    entry.set_changes(&Vec::from_iter(differences.iter().map(phrase)));
    entry
}

/// The accepted definitions of an upstream that is under review.
pub struct Baseline {
    upstream: Arc<str>,
    pub store: Arc<Store>,
    changes: Changes,
    /// They stand after the version of their row.
    known: Mutex<Option<(i64, Arc<Accepted>)>>,
    reading: tokio::sync::Mutex<()>,
}

impl Baseline {
    pub fn new(upstream: &str, store: Arc<Store>, changes: Changes) -> Arc<Self> {
        Arc::new(Self {
            upstream: upstream.into(),
            store,
            changes,
            known: Mutex::default(),
            reading: Default::default(),
        })
    }

    pub fn served(&self) -> Served {
        let known = self.known.lock();
        known
            .as_ref()
            .map_or(Served::Nothing, |(_, it)| Served::Accepted(it.clone()))
    }

    /// Reads the accepted definitions unless they are known, or accepts this first list.
    pub async fn establish(&self, listing: &Arc<Listing>) {
        let reading = async {
            let _alone = self.reading.lock().await;
            if self.served() == Served::Nothing && listing.has_definitions() {
                let listings = std::slice::from_ref(listing);
                let saved = Saved::read_or_begin(&self.store, &self.upstream, listings).await?;
                saved.inspect(|saved| self.serve(saved));
            }
            Ok(())
        };
        if let Err(error) = within(STORE_WAIT, reading).await {
            let upstream = &*self.upstream;
            tracing::warn!(
                upstream,
                "its tools are not served, as it has review and {error}"
            );
        }
    }

    /// Serves these definitions from now on, and tells the clients if they are others.
    pub fn serve(&self, saved: &Saved) {
        let mut known = self.known.lock();
        match &mut *known {
            Some((version, _)) if *version > saved.version => {}
            Some((version, accepted)) if **accepted == saved.accepted => *version = saved.version,
            _ => {
                *known = Some((saved.version, Arc::new(saved.accepted.clone())));
                self.changes.announce(Change {
                    source: Some(self.upstream.clone()),
                    kinds: [ListKind::Tools].into(),
                    ..Change::everything()
                });
            }
        }
    }
}

//! The clients that watch one session's resources.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::protocol::{Downstream, Request};

/// Looking up every prefix takes quadratic time, so for a longer URI all watchers are scanned.
const SHORT_URI_BYTES: usize = 256;

/// Who wants which resource's updates. Before 2026-07-28, a session has one subscription for all.
#[derive(Default)]
pub struct Watchers {
    by_uri: Mutex<HashMap<String, Vec<Arc<dyn Downstream>>>>,
    /// Keeps an unsubscription from overtaking the subscription that follows it.
    pub turn: tokio::sync::RwLock<()>,
}

impl Watchers {
    /// Adds a watcher of a resource.
    pub fn add(&self, uri: &str, watcher: Arc<dyn Downstream>) {
        self.by_uri
            .lock()
            .entry(uri.into())
            .or_default()
            .push(watcher);
    }

    /// Removes a watcher, and returns whether it was the resource's last.
    pub fn remove(&self, uri: &str, watcher: &Arc<dyn Downstream>) -> bool {
        let mut by_uri = self.by_uri.lock();
        let Some(watchers) = by_uri.get_mut(uri) else {
            return false;
        };
        watchers.retain(|other| !Arc::ptr_eq(other, watcher));
        watchers.is_empty() && by_uri.remove(uri).is_some()
    }

    /// Whether anyone watches a resource.
    pub fn has(&self, uri: &str) -> bool {
        self.by_uri.lock().contains_key(uri)
    }

    /// Sends an update to the watchers of that resource, and of any resource that contains it.
    pub fn notify(&self, update: &Request) {
        let Some(uri) = update.params.text("uri") else {
            return;
        };
        let covers = |watched: &str| {
            let rest = uri.strip_prefix(watched);
            rest.is_some_and(|rest| {
                rest.is_empty() || rest.starts_with('/') || watched.ends_with('/')
            })
        };
        let by_uri = self.by_uri.lock();
        let candidates: Vec<_> = if uri.len() <= SHORT_URI_BYTES {
            let starts = (0..=uri.len()).filter_map(|length| uri.get(..length));
            starts.filter_map(|it| by_uri.get_key_value(it)).collect()
        } else {
            by_uri.iter().collect()
        };
        let covering = candidates
            .into_iter()
            .filter(|(watched, _)| covers(watched));
        let watchers: Vec<_> = covering.flat_map(|(_, all)| all).cloned().collect();
        drop(by_uri);
        watchers
            .iter()
            .for_each(|watcher| watcher.notify(update.clone()));
    }
}

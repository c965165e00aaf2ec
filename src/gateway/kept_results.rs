//! Keeps the whole text of each result that was cut, for `read_result`.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use smart_default::SmartDefault;
use tokio_util::task::AbortOnDropHandle;

use crate::catalog::search::READ_RESULT;
use crate::limits::{FairMap, Holder, task};
use crate::policy::Provenance;
use crate::text::CharIndex;

const LIFETIME: Duration = Duration::from_secs(15 * 60);
const MAX_KEPT_BYTES: usize = 64 << 20;
/// A result counts for at least this much, which bounds their number too.
const MIN_COST: usize = 16 << 10;

/// The whole texts of the results that were cut lately.
#[derive(SmartDefault)]
pub struct KeptResults(
    #[default(Mutex::new(FairMap::new(MAX_KEPT_BYTES)))] Mutex<FairMap<u32, Kept>>,
);

struct Kept {
    caller: Holder,
    text: Arc<WholeText>,
    _expiry: AbortOnDropHandle<()>,
}

/// A text that can be read in parts.
pub struct WholeText {
    pub text: Box<str>,
    pub index: CharIndex,
    /// Where it has come from, as far as any rule's `after` counts that.
    pub provenances: Vec<Provenance>,
}

impl KeptResults {
    /// Keeps a text for its caller, and returns the ticket for it.
    pub fn keep(self: &Arc<Self>, text: Arc<WholeText>, caller: &Holder) -> u32 {
        let ticket = rand::random();
        let results = Arc::downgrade(self);
        let expiry = task::spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            let _expired = results
                .upgrade()
                .and_then(|results| results.0.lock().remove(&ticket));
        });
        let cost = text.text.len().max(MIN_COST);
        let kept = Kept {
            caller: caller.clone(),
            text,
            _expiry: AbortOnDropHandle::new(expiry),
        };
        self.0.lock().insert(caller, ticket, kept, cost);
        ticket
    }

    /// Returns the text of a ticket, if it is still kept and is this caller's.
    pub fn get(&self, ticket: u32, caller: &Holder) -> Option<Arc<WholeText>> {
        let all = self.0.lock();
        let kept = all.get(&ticket).filter(|kept| kept.caller == *caller)?;
        Some(kept.text.clone())
    }
}

impl WholeText {
    /// Indexes a text.
    pub fn new(text: String, provenances: Vec<Provenance>) -> Arc<Self> {
        Arc::new(Self {
            index: CharIndex::of(&text),
            text: text.into(),
            provenances,
        })
    }

    /// Up to `limit` characters, and how to read on.
    pub fn part(&self, start: usize, limit: usize, id: impl FnOnce() -> String) -> String {
        let part = self.index.slice(&self.text, start, limit);
        let end = start.saturating_add(limit);
        let left = self.index.length.saturating_sub(end);
        if left == 0 {
            return part.into();
        }
        let next = json!({ "id": id(), "start_index": end });
        format!(
            "{part}\n\n[Cut here, with {left} characters left. To read on, call {READ_RESULT} \
             with {next}]"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn what_is_kept_is_bounded_fairly_and_expires() {
        let results = Arc::<KeptResults>::default();
        let modest = Holder::from("modest");
        let greedy = Holder::from("greedy");
        let small = results.keep(WholeText::new("a".into(), Vec::new()), &modest);
        let large = WholeText::new("a".repeat(MAX_KEPT_BYTES / 4), Vec::new());
        let mut tickets = Vec::new();
        for _ in 0..5 {
            tokio::time::sleep(Duration::from_secs(1)).await;
            tickets.push(results.keep(large.clone(), &greedy));
        }
        let is_kept: Vec<_> = tickets
            .iter()
            .map(|ticket| results.get(*ticket, &greedy).is_some())
            .collect();
        assert_eq!(is_kept, [false, false, true, true, true]);
        assert!(results.get(small, &modest).is_some() && results.get(small, &greedy).is_none());
        tokio::time::sleep(LIFETIME + Duration::from_secs(1)).await;
        assert!(results.0.lock().values().next().is_none());
    }
}

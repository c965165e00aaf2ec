//! Embeds tools and queries through the `[embeddings]` server.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::Card;
use super::cards::cards;
use crate::catalog::Part;
use crate::limits::cpu::{self, Lane};
use crate::limits::{Backoff, Holder, task};
use crate::llm::embeddings::{BATCH, Vector, embed};
use crate::settings::Embeddings;

const BATCH_TIMEOUT: Duration = Duration::from_secs(60);
const QUERY_TIMEOUT: Duration = Duration::from_secs(2);
/// After a query has failed, searches go by words for this long.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// The vectors that no tool has any more are dropped once they take this much.
const MAX_UNUSED_BYTES: usize = 32 << 20;
/// What a vector takes in memory beside its numbers.
const BYTES_PER_VECTOR: usize = 100;

/// Embeds tools and queries. It outlives a reload, so that each definition is embedded once.
#[derive(Default)]
pub struct Embedder {
    /// The vectors so far, by a digest of the server, the model and the text. Its lock lets one
    /// part work at a time.
    cache: tokio::sync::Mutex<HashMap<[u8; 32], Vector>>,
    failed_at: Mutex<Option<Instant>>,
}

impl Embedder {
    /// Starts embedding a part's tools, unless that has begun or is not set up.
    pub fn start_on(self: &Arc<Self>, part: &Arc<Part>, server: &str, settings: &Embeddings) {
        if settings.base_url.is_some() && !part.search.is_being_embedded.swap(true, Relaxed) {
            let work = self.clone().embed_with_retries(
                Arc::downgrade(part),
                server.into(),
                settings.clone(),
            );
            task::spawn(work);
        }
    }

    async fn embed_with_retries(
        self: Arc<Self>,
        part: Weak<Part>,
        server: String,
        settings: Embeddings,
    ) {
        let Some(tools) = part.upgrade() else { return };
        let extracting = move |_: &_| {
            cards(&tools, &server)
                .iter()
                .map(Card::embedding_text)
                .collect::<Vec<_>>()
        };
        let texts = cpu::run(Lane::Computing, &Holder::from("tool search"), extracting).await;
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));
        while part.strong_count() > 0 {
            if let Some(vectors) = self.embed_all(&texts, &settings).await {
                if let Some(part) = part.upgrade() {
                    part.search.meanings.get_or_init(|| vectors);
                }
                return;
            }
            backoff.wait().await;
        }
    }

    async fn embed_all(&self, texts: &[String], settings: &Embeddings) -> Option<Vec<Vector>> {
        let mut cache = self.cache.lock().await;
        let server = settings.base_url.as_ref().map(ToString::to_string);
        let key =
            |text: &str| Sha256::digest(format!("{server:?} {:?} {text}", settings.model)).into();
        let missing: Vec<_> = texts
            .iter()
            .filter(|text| !cache.contains_key(&key(text)))
            .collect();
        // While the server is down, one part's attempt stands for all.
        if !missing.is_empty() && self.has_failed_within(Duration::from_millis(500)) {
            return None;
        }
        for batch in missing.chunks(BATCH) {
            let batch: Vec<_> = batch.iter().map(|text| text.as_str()).collect();
            let vectors = self.embed_batch(&batch, settings, BATCH_TIMEOUT).await?;
            cache.extend(batch.into_iter().map(key).zip(vectors));
        }
        let vectors = texts
            .iter()
            .filter_map(|text| cache.get(&key(text)).cloned())
            .collect();
        let is_used = |vector: &Vector| Arc::strong_count(vector) > 1;
        let unused = cache.values().filter(|vector| !is_used(vector));
        let sizes = unused.map(|vector| size_of_val(&**vector) + BYTES_PER_VECTOR);
        if sizes.sum::<usize>() > MAX_UNUSED_BYTES {
            cache.retain(|_, vector| is_used(vector));
        }
        Some(vectors)
    }

    /// Returns a query's embedding, unless the server is down or slow.
    pub async fn of_query(&self, query: &str, settings: &Embeddings) -> Option<Vector> {
        if settings.base_url.is_none() || self.has_failed_within(PAUSE_AFTER_FAILURE) {
            return None;
        }
        self.embed_batch(&[query], settings, QUERY_TIMEOUT)
            .await?
            .pop()
    }

    fn has_failed_within(&self, time: Duration) -> bool {
        self.failed_at.lock().is_some_and(|at| at.elapsed() < time)
    }

    /// Sends one request, and records whether it failed. Only the first failure in a row is logged.
    async fn embed_batch(
        &self,
        texts: &[&str],
        settings: &Embeddings,
        timeout: Duration,
    ) -> Option<Vec<Vector>> {
        let result = embed(texts, settings, timeout).await;
        let mut failed_at = self.failed_at.lock();
        if let Err(error) = &result
            && failed_at.is_none()
        {
            tracing::warn!(
                error = error.to_string(),
                "the embeddings server has failed, so searches go by words"
            );
        }
        *failed_at = result.is_err().then(Instant::now);
        result.ok()
    }
}

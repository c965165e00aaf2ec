//! Compares links and passages with the query by their embeddings.

use std::time::Duration;

use futures_util::future::try_join_all;

use crate::llm::LlmError;
use crate::llm::embeddings::{BATCH, Vector, cosine, embed};
use crate::settings::Embeddings;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Embedding models ignore the text beyond about this size.
const MAX_TEXT_BYTES: usize = 1500;

/// The embedding of one query, and the server that made it.
pub struct QueryEmbedding<'a> {
    settings: &'a Embeddings,
    query: Vector,
}

impl<'a> QueryEmbedding<'a> {
    /// Embeds the query. Returns `None` if no server is set up, or if it fails.
    pub async fn of(query: &str, settings: &'a Embeddings) -> Option<Self> {
        settings.base_url.as_ref()?;
        let query = embed(&[query], settings, TIMEOUT).await.inspect_err(warn);
        let query = query.ok()?.pop()?;
        Some(Self { settings, query })
    }

    /// Returns each text's cosine similarity to the query, from 0 to 1.
    pub async fn similarity(&self, texts: &[String]) -> Option<Vec<f64>> {
        let cut = texts
            .iter()
            .map(|text| &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]);
        let texts: Vec<_> = cut.collect();
        let batches = texts
            .chunks(BATCH)
            .map(|batch| embed(batch, self.settings, TIMEOUT));
        let vectors = try_join_all(batches).await.inspect_err(warn).ok()?.concat();
        let similarity = |vector: &Vector| f64::from(cosine(vector, &self.query)).max(0.0);
        Some(vectors.iter().map(similarity).collect())
    }
}

fn warn(error: &LlmError) {
    tracing::warn!(
        error = error.to_string(),
        "the embeddings server has failed, so this search goes by words"
    );
}

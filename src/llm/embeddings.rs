//! Turns texts into vectors, and compares those.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::{LlmError, Server};
use crate::settings::Embeddings;

/// Some servers take no more texts in one request.
pub const BATCH: usize = 32;

/// An embedding, normalised to length 1.
pub type Vector = Arc<[f32]>;

/// One item of a reply's `data`.
#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

/// Returns a vector for each text, in their order.
pub async fn embed(
    texts: &[&str],
    settings: &Embeddings,
    timeout: Duration,
) -> Result<Vec<Vector>, LlmError> {
    let not_set = || LlmError::Other("embeddings.base_url is not set".into());
    let server = Server {
        base_url: settings.base_url.as_ref().ok_or_else(not_set)?,
        key: &settings.api_key,
        timeout,
    };
    let request = json!({ "model": settings.model, "input": texts });
    let reply = server.post("embeddings", &request).await?;
    let mut items = Vec::<Item>::deserialize(&reply["data"]).unwrap_or_default();
    let is_valid = |item: &Item| {
        !item.embedding.is_empty() && item.embedding.iter().all(|number| number.is_finite())
    };
    if items.len() != texts.len() || !items.iter().all(is_valid) {
        return Err(LlmError::Other(
            "the reply has no embedding for each text".into(),
        ));
    }
    items.sort_by_key(|item| item.index);
    Ok(items
        .iter()
        .map(|item| normalize(&item.embedding))
        .collect())
}

fn normalize(vector: &[f32]) -> Vector {
    let length = cosine(vector, vector).sqrt().max(f32::EPSILON);
    vector.iter().map(|number| number / length).collect()
}

/// Returns the cosine similarity of two normalised vectors. Eight sums side by side let the
/// compiler use SIMD.
pub fn cosine(first: &[f32], second: &[f32]) -> f32 {
    let (first_chunks, first_rest) = first.as_chunks::<8>();
    let (second_chunks, second_rest) = second.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (a, b) in first_chunks.iter().zip(second_chunks) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let rest = first_rest.iter().zip(second_rest).map(|(a, b)| a * b);
    sums.into_iter().chain(rest).sum()
}

//! Turns texts into vectors, and compares those.

use std::sync::Arc;
use std::time::Duration;

use super::Server;
use crate::settings::Embeddings;

/// Some servers take no more texts in one request.
pub const BATCH: usize = 32;

/// A meaning, as numbers whose squares add up to 1.
pub type Vector = Arc<[f32]>;

/// A vector for each text. The error is empty if no server is set up.
pub async fn embed(
    texts: &[&str],
    settings: &Embeddings,
    timeout: Duration,
) -> Result<Vec<Vector>, String> {
    let server = Server {
        base_url: settings.base_url.as_ref().ok_or_else(String::new)?,
        key: &settings.api_key,
        timeout,
    };
    let vectors = server
        .embed(&settings.model, texts)
        .await
        .map_err(|error| error.to_string())?;
    let normalize = |vector: Vec<f32>| {
        let length = cosine(&vector, &vector).sqrt().max(f32::EPSILON);
        vector.iter().map(|number| number / length).collect()
    };
    Ok(vectors.into_iter().map(normalize).collect())
}

/// How alike two meanings are, from -1 to 1. Eight sums side by side let the compiler use SIMD.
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

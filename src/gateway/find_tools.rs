//! Answers `find_tools`, by the tools' words and, with `[embeddings]`, by their meaning.

use std::sync::Arc;

use super::Gateway;
use super::offer::Offer;
use super::scope::RequestScope;
use crate::catalog::search::{Search, WordIndex, best_first, score_all, signature, words_of};
use crate::catalog::{Entry, Part};
use crate::control::Mount;
use crate::limits::cpu;
use crate::llm::embeddings::{Vector, cosine};
use crate::protocol::{Era, Json, Object};
use crate::settings::{Discovery, Embeddings};
use crate::tools::ArgumentError;

/// The best match of words counts for this much, beside a cosine of meanings.
const WORDS_WEIGHT: f32 = 0.15;

/// Indexes the tools whenever they change, so that no search waits for that. It never returns.
pub async fn keep_search_ready(gateway: &Gateway) {
    let mut changes = gateway.control.shared.changes.listen();
    loop {
        let snapshot = gateway.snapshot();
        if snapshot
            .policy
            .all_views()
            .any(|(_, view)| view.discovery != Discovery::List)
        {
            for mount in &snapshot.mounts.all {
                let part = mount.current(None);
                prepare(gateway, mount, &part, &snapshot.settings.embeddings).await;
            }
        }
        drop(snapshot);
        changes.next().await;
    }
}

/// Returns a part's words, and has its meanings worked out in the background.
async fn prepare<'p>(
    gateway: &Gateway,
    mount: &Mount,
    part: &'p Arc<Part>,
    embeddings: &Embeddings,
) -> &'p WordIndex {
    let server = mount.naming.upstream().unwrap_or_default();
    gateway.embedder.start_on(part, server, embeddings);
    words_of(part, server).await
}

/// Answers `find_tools`.
pub async fn find_tools(
    arguments: &Object,
    scope: &RequestScope<'_>,
) -> Result<Json, ArgumentError> {
    let search = Search::read(arguments)?;
    let offer = Offer::gather(scope).await;
    let embeddings = &scope.snapshot.settings.embeddings;
    let sources = offer.sources.iter().enumerate();
    let sources: Vec<_> = sources.filter(|(_, source)| source.is_reachable).collect();
    let mut indexes = Vec::new();
    for (_, source) in &sources {
        indexes.push(prepare(scope.gateway, source.mount, &source.part, embeddings).await);
    }
    let mut scores = score_all(&indexes, &search.query);

    let meanings = sources.iter().map(|(_, it)| it.part.search.meanings.get());
    let meanings: Option<Vec<_>> = meanings.collect();
    let embedder = &scope.gateway.embedder;
    let mut ranking = "words";
    if let Some(meanings) = meanings
        && let Some(wanted) = embedder.of_query(&search.query, embeddings).await
        && meanings
            .iter()
            .copied()
            .flatten()
            .all(|own| own.len() == wanted.len())
    {
        blend(&mut scores, &meanings, &wanted);
        ranking = "meaning";
    }
    let found = best_first(&scores).filter_map(|(index, position)| {
        let (place, source) = sources[index];
        let tool = source.part.tools.at(position);
        offer
            .may_find(place, tool)
            .then(|| (tool, offer.definition(place, tool)))
    });
    let found = found.take(search.limit);
    if scope.view.settings.discovery == Discovery::Code {
        let signatures = found.map(|(tool, shown)| signature_of(tool, &shown));
        return Ok(Search::result_as_code(&Vec::from_iter(signatures)));
    }
    let definitions = found.map(|(_, shown)| shown);
    Ok(Search::result(definitions.collect(), ranking))
}

/// A script is given whole results, so it has their type even in a view that hides that.
fn signature_of(tool: &Entry, shown: &Json) -> String {
    cpu::in_place_if_large(shown.size() + tool.definition_size(), || {
        let whole = tool.definition_for(Era::Modern).to_value();
        signature(&shown.to_value(), &whole["outputSchema"])
    })
}

fn blend(scores: &mut [Vec<f32>], meanings: &[&Vec<Vector>], wanted: &[f32]) {
    let best = scores
        .iter()
        .flatten()
        .copied()
        .fold(f32::EPSILON, f32::max);
    let meanings = meanings.iter().copied().flatten();
    for (score, own) in scores.iter_mut().flatten().zip(meanings) {
        // A cosine is at least -1, and only a positive score counts as found.
        *score = 2.0 + cosine(own, wanted) + WORDS_WEIGHT * *score / best;
    }
}

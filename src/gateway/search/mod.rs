//! Finds the tools that fit a request, by their words and, with `[embeddings]`, by their meaning.

mod interface;
mod meaning;
mod vocabulary;
mod words;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

pub use interface::{
    CALL_TOOL, FIND_TOOLS, Search, definitions, read_call, unknown_tool, whole_number,
};
pub use meaning::Embedder;
use tokio::sync::OnceCell;
pub use words::{Card, WordIndex, best_first, score_all};

use super::Gateway;
use super::catalog::{Mount, Part};
use super::journey::Journey;
use super::offered::Offer;
use crate::limits::Holder;
use crate::limits::cpu::{self, Lane};
use crate::llm::embeddings::{Vector, cosine};
use crate::protocol::{Era, Json, Object};
use crate::settings::{Discovery, Embeddings};

/// The best match of words counts for this much, beside a cosine of meanings.
const WORDS_WEIGHT: f32 = 0.15;

/// What is worked out once for one source's tools.
#[derive(Default)]
pub struct PartIndex {
    words: OnceCell<WordIndex>,
    meanings: OnceLock<Vec<Vector>>,
    is_being_embedded: AtomicBool,
}

/// Each tool of a part as search sees it.
fn cards(part: &Part, server: &str) -> Vec<Card> {
    let card = |tool: &super::catalog::Entry| {
        let mut card = Card::of(&tool.definition_for(Era::Modern).to_value(), server);
        card.name = match tool.name() {
            name if name.public != name.former => format!("{} {}", name.public, tool.own_name),
            _ => tool.own_name.clone(),
        };
        card
    };
    part.tools.iter().map(card).collect()
}

impl Gateway {
    /// Indexes the tools whenever they change, so that no search waits for that. It never returns.
    pub async fn keep_search_ready(self: &Arc<Self>) {
        let mut changes = self.list_changes();
        loop {
            let snapshot = self.snapshot();
            let mut views = snapshot.settings.all_views();
            if views.any(|(_, view)| view.discovery == Discovery::Search) {
                for mount in &snapshot.catalog.mounts {
                    let part = mount.current(None);
                    self.prepare(mount, &part, &snapshot.settings.embeddings)
                        .await;
                }
            }
            drop(views);
            drop(snapshot);
            changes.any().await;
        }
    }

    /// Gives a part's words, and has its meanings worked out in the background.
    async fn prepare<'p>(
        &self,
        mount: &Mount,
        part: &'p Arc<Part>,
        embeddings: &Embeddings,
    ) -> &'p WordIndex {
        let server = mount.upstream_name().unwrap_or_default();
        self.embedder.start_on(part, server, embeddings);
        let index = async || {
            let part = part.clone();
            let server = server.to_owned();
            let indexing = move |_: &_| WordIndex::new(&cards(&part, &server));
            cpu::run(Lane::Computing, &Holder::from("tool search"), indexing).await
        };
        part.search.words.get_or_init(index).await
    }
}

/// Answers `find_tools`.
pub(super) async fn find_tools(arguments: &Object, journey: &Journey<'_>) -> Result<Json, String> {
    let search = Search::read(arguments)?;
    let offer = Offer::gather(journey).await;
    let embeddings = &journey.snapshot.settings.embeddings;
    let places = (0..offer.sources.len()).filter(|place| offer.sources[*place].is_reachable);
    let places: Vec<_> = places.collect();
    let mut indexes = Vec::new();
    for source in places
        .iter()
        .map(|place| &offer.sources[*place])
        .collect::<Vec<_>>()
    {
        indexes.push(
            journey
                .gateway
                .prepare(source.mount, &source.part, embeddings)
                .await,
        );
    }
    let mut scores = score_all(&indexes, &search.query);

    let meanings: Option<Vec<_>> = places
        .iter()
        .map(|place| offer.sources[*place].part.search.meanings.get())
        .collect();
    let mut ranking = "words";
    if let Some(meanings) = meanings
        && let Some(wanted) = journey
            .gateway
            .embedder
            .of_query(&search.query, embeddings)
            .await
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
        let place = places[index];
        let tool = offer.sources[place].part.tools.at(position);
        offer
            .may_find(place, tool)
            .then(|| offer.definition(place, tool))
    });
    Ok(Search::result(found.take(search.limit).collect(), ranking))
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

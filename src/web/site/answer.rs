//! Ranks the passages of the pages that were read, and presents the best.

use std::collections::{BTreeMap, BTreeSet};

use super::embedding::QueryEmbedding;
use super::passages::{Passage, ReadPage, Snippet};
use crate::text::query::{Query, TermMatches};
use crate::text::rank::{self, TermCounts};
use crate::text::weights::Weights;

const ANSWER_CHARS: usize = 4800;
/// Definitions are not counted, since one page of a reference may hold all that are of interest.
const MAX_SECTIONS_OF_A_PAGE: usize = 3;
/// A passage that scores below this part of the best one is left out.
const MIN_SHARE_OF_BEST: f64 = 0.15;
/// The most that a score gains from its page's relevance.
const PAGE_BONUS: f64 = 0.4;
/// The most that a score gains from a heading that consists of the query's words.
const DEFINITION_BONUS: f64 = 0.15;
/// The most that a score gains from a link to just that passage.
const LINK_BONUS: f64 = 0.25;
/// The weight of an identifier that other good passages have too.
const IDENTIFIER_BONUS: f64 = 0.7;
/// The identifiers in this many of the best passages are counted.
const LONGLIST: usize = 300;
/// This many of the best passages vote for their identifiers. The rest of the longlist vote against
/// theirs, since an identifier that is everywhere answers nothing.
const VOTERS: usize = 30;
const VOTE_AGAINST: f64 = 0.006;
const MAX_SUPPORT: f64 = 0.4;
/// Only this many passages are considered further.
const SHORTLIST: usize = 128;
/// A section's first passage gains this share of the gap to the section's best passage.
const OPENING_SHARE: f64 = 0.6;
/// A passage's score grows by `e` to this power if its section has all of the query.
const COVERAGE_BONUS: f64 = 0.75;
/// When a passage is chosen, the scores of the others in its section are multiplied by this.
const SAME_SECTION_SHARE: f64 = 0.85;
/// With embeddings, a passage's similarity to the query has this weight. The best score by words
/// has a weight of 1.
const SIMILARITY_WEIGHT: f64 = 3.0;

/// A passage that has a term of the query, with its score.
pub struct Ranked<'a> {
    score: f64,
    /// The index of its page among those that were read, and its own index in that page.
    position: (usize, usize),
    snippet: &'a Snippet,
}

/// Ranks the passages by their words and by the labels of the links that lead to them.
pub fn best_first<'a>(query: &Query, pages: &'a [ReadPage]) -> Vec<Ranked<'a>> {
    let all = pages.iter().flat_map(|page| &page.passages);
    let counts: Vec<&TermCounts> = all.map(|passage| &passage.counts).collect();
    let weights = rank::weights(query, &counts);
    let mut scores = rank::scores(&weights, &counts).into_iter();
    let top_relevance = pages
        .iter()
        .map(|page| page.relevance)
        .fold(f64::EPSILON, f64::max);
    let mut ranked = Vec::new();
    for (page_index, page) in pages.iter().enumerate() {
        let page_factor =
            page.prior.powf(0.6) * (1.0 + PAGE_BONUS * page.relevance / top_relevance);
        let mut own: Vec<f64> = scores.by_ref().take(page.passages.len()).collect();
        lift_openings(&page.passages, &mut own);
        credit_whole_sections(&page.passages, &weights, &mut own);
        for (index, (passage, score)) in page.passages.iter().zip(own).enumerate() {
            let bonus =
                1.0 + DEFINITION_BONUS * passage.heading_match + LINK_BONUS * passage.link_match;
            ranked.extend(passage.snippet.as_ref().map(|snippet| Ranked {
                score: score * passage.quality * bonus * page_factor,
                position: (page_index, index),
                snippet,
            }));
        }
    }
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    ranked.truncate(LONGLIST);
    credit_shared_identifiers(&mut ranked);
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    ranked.truncate(SHORTLIST);
    ranked
}

/// Raises each section's first passage towards the section's best score, since it defines what the
/// rest is about.
fn lift_openings(passages: &[Passage], scores: &mut [f64]) {
    let unlifted = scores.to_vec();
    for (index, passage) in passages.iter().enumerate() {
        let opening = index - passage.index_in_section;
        let gap = unlifted[index] - unlifted[opening];
        scores[opening] = scores[opening].max(unlifted[opening] + OPENING_SHARE * gap);
    }
}

/// Raises the passages of a section by how much of the query the whole section has.
fn credit_whole_sections(passages: &[Passage], weights: &Weights, scores: &mut [f64]) {
    let mut scores = scores.iter_mut();
    for section in passages.chunk_by(|_, next| next.index_in_section > 0) {
        let in_each = section.iter().map(|passage| passage.counts.found());
        let found = in_each.fold(TermMatches::default(), |all, found| all | found);
        let bonus = (COVERAGE_BONUS * weights.share(found)).exp();
        for score in scores.by_ref().take(section.len()) {
            *score *= bonus;
        }
    }
}

/// Returns the names of settings, options and functions in a text, such as `max_wal_size` or
/// `ProxyPass`.
fn identifiers(text: &str) -> BTreeSet<&str> {
    let words =
        text.split(|letter: char| !letter.is_alphanumeric() && !matches!(letter, '_' | '-'));
    let is_identifier = |word: &&str| {
        let is_camel_case = word
            .as_bytes()
            .windows(2)
            .any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        word.len() > 4
            && (word.contains('_') || word.starts_with("--") || is_camel_case)
            && word.contains(char::is_alphabetic)
    };
    words.filter(is_identifier).collect()
}

/// Raises the passages that have an identifier which several of the best passages mention, since
/// that is likely to be the answer.
fn credit_shared_identifiers(ranked: &mut [Ranked]) {
    let in_each: Vec<_> = ranked
        .iter()
        .map(|it| {
            (
                identifiers(&it.snippet.heading),
                identifiers(&it.snippet.text),
            )
        })
        .collect();
    let mut support = BTreeMap::<&str, f64>::new();
    let vote = |index: usize| 1.0 / (index as f64 + 5.0);
    for (index, (in_heading, in_text)) in in_each.iter().enumerate() {
        for name in in_heading | in_text {
            *support.entry(name).or_default() += if index < VOTERS {
                vote(index)
            } else {
                -VOTE_AGAINST
            };
        }
    }
    for (index, (passage, (in_heading, in_text))) in ranked.iter_mut().zip(&in_each).enumerate() {
        let own = if index < VOTERS { vote(index) } else { 0.0 };
        let best = |identifiers: &BTreeSet<&str>| {
            identifiers
                .iter()
                .map(|name| support[name] - own)
                .fold(0.0, f64::max)
                .min(MAX_SUPPORT)
        };
        passage.score *= 1.0 + IDENTIFIER_BONUS * best(in_text).max(1.5 * best(in_heading));
    }
}

/// Adds each passage's embedding similarity to its score.
pub async fn rerank(ranked: &mut [Ranked<'_>], embedding: &QueryEmbedding<'_>) {
    let text = |passage: &Ranked| format!("{}\n{}", passage.snippet.heading, passage.snippet.text);
    let texts: Vec<_> = ranked.iter().map(text).collect();
    let Some(similarity) = embedding.similarity(&texts).await else {
        return;
    };
    let best = ranked.first().map_or(1.0, |first| first.score);
    for (passage, similarity) in ranked.iter_mut().zip(similarity) {
        passage.score = passage.score / best + SIMILARITY_WEIGHT * similarity;
    }
}

/// Presents the best passages, best first, each under its heading and URL.
pub fn present(ranked: Vec<Ranked>) -> Option<String> {
    let sections: Vec<_> = choose(ranked).into_iter().map(present_section).collect();
    (!sections.is_empty()).then(|| sections.join("\n\n"))
}

fn present_section(mut passages: Vec<Ranked>) -> String {
    passages.sort_by_key(|passage| passage.position);
    let Snippet { heading, url, .. } = passages[0].snippet;
    let heading = if heading.is_empty() {
        "Untitled"
    } else {
        heading
    };
    let texts: Vec<_> = passages
        .iter()
        .map(|passage| passage.snippet.text.as_str())
        .collect();
    format!("## {heading}\n{url}\n\n{}", texts.join("\n\n"))
}

/// Chooses the passages that fit in an answer, grouped by section. The best one is always chosen.
fn choose(mut ranked: Vec<Ranked>) -> Vec<Vec<Ranked>> {
    let mut sections: Vec<Vec<Ranked>> = Vec::new();
    let mut room = ANSWER_CHARS;
    let floor = ranked
        .iter()
        .map(|passage| passage.score)
        .fold(0.0, f64::max)
        * MIN_SHARE_OF_BEST;
    while let Some(index) =
        (0..ranked.len()).min_by(|a, b| ranked[*b].score.total_cmp(&ranked[*a].score))
    {
        let passage = ranked.remove(index);
        let Snippet {
            heading,
            url,
            text,
            is_definition,
        } = passage.snippet;
        let is_repeat = sections
            .iter()
            .flatten()
            .any(|other| other.snippet.text == *text);
        let is_its_section = |section: &Vec<Ranked>| {
            section[0].snippet.url == *url && section[0].snippet.heading == *heading
        };
        let own_section = sections.iter().position(is_its_section);
        let openings = sections.iter().map(|section| &section[0]);
        let from_its_page = openings
            .filter(|other| other.position.0 == passage.position.0 && !other.snippet.is_definition);
        let is_one_too_many = own_section.is_none()
            && !is_definition
            && from_its_page.count() == MAX_SECTIONS_OF_A_PAGE;
        let header_cost = own_section.map_or(heading.chars().count() + url.len(), |_| 0);
        let cost = header_cost + text.chars().count() + 8;
        let fits = cost <= room || sections.is_empty();
        if passage.score < floor || is_repeat || !fits || is_one_too_many {
            continue;
        }
        room = room.saturating_sub(cost);
        for other in &mut ranked {
            if other.position.0 == passage.position.0 && other.snippet.heading == *heading {
                other.score *= SAME_SECTION_SHARE;
            }
        }
        match own_section {
            Some(index) => sections[index].push(passage),
            None => sections.push(vec![passage]),
        }
    }
    sections
}

//! Ranks the passages of the pages that were read, and presents the best.

use std::collections::{BTreeMap, BTreeSet};

use super::meaning::Meaning;
use super::passages::{Passage, ReadPage, Shown};
use crate::text::query::{Found, Query};
use crate::text::rank::{self, Counts};
use crate::text::weights::Weights;

const ANSWER_CHARS: usize = 4800;
/// Definitions are not counted, since one page of a reference may hold all that are of interest.
const MAX_SECTIONS_OF_A_PAGE: usize = 3;
/// A passage that scores below this part of the best one is left out.
const MIN_SHARE_OF_BEST: f64 = 0.15;
/// The most that a score gains from its page's promise, from a heading that the query names, from a
/// link to just that place, and from a name that other good passages have too.
const PAGE_BONUS: f64 = 0.4;
const DEFINITION_BONUS: f64 = 0.15;
const LINK_BONUS: f64 = 0.25;
const NAME_BONUS: f64 = 0.7;
/// The names in this many of the best passages are counted.
const LONGLIST: usize = 300;
/// This many of those vote for their names. The others vote against theirs, since a name that is
/// everywhere answers nothing.
const VOTERS: usize = 30;
const VOTE_AGAINST: f64 = 0.006;
const MAX_SUPPORT: f64 = 0.4;
/// Only this many passages are considered further.
const SHORTLIST: usize = 128;
/// A section's opening makes up this part of its distance from the best passage after it.
const OPENING_SHARE: f64 = 0.6;
/// A passage's score grows by `e` to this power if its section has all of the query.
const COVERAGE_BONUS: f64 = 0.75;
/// Each passage that is chosen leaves the others under its heading this part of their scores.
const SAME_SECTION_SHARE: f64 = 0.85;
/// With embeddings, a passage's nearness to the query counts this many times the best score by
/// words.
const MEANING_WEIGHT: f64 = 3.0;

/// A passage that has a term of the query, with its score.
pub struct Ranked<'a> {
    score: f64,
    /// Its page's place among those that were read, and its own place in that page.
    position: (usize, usize),
    shown: &'a Shown,
}

/// The passages that match best by their words, and by what other pages call them.
pub fn best_first<'a>(query: &Query, pages: &'a [ReadPage]) -> Vec<Ranked<'a>> {
    let all = pages.iter().flat_map(|page| &page.passages);
    let counts: Vec<&Counts> = all.map(|passage| &passage.counts).collect();
    let weights = rank::weights(query, &counts);
    let mut scores = rank::scores(&weights, &counts).into_iter();
    let top_relevance = pages
        .iter()
        .map(|page| page.relevance)
        .fold(f64::EPSILON, f64::max);
    let mut ranked = Vec::new();
    for (page_place, page) in pages.iter().enumerate() {
        let of_page = page.fit.powf(0.6) * (1.0 + PAGE_BONUS * page.relevance / top_relevance);
        let mut own: Vec<f64> = scores.by_ref().take(page.passages.len()).collect();
        lift_openings(&page.passages, &mut own);
        credit_whole_sections(&page.passages, &weights, &mut own);
        for (place, (passage, score)) in page.passages.iter().zip(own).enumerate() {
            let standing =
                1.0 + DEFINITION_BONUS * passage.defines + LINK_BONUS * passage.recommendation;
            ranked.extend(passage.shown.as_ref().map(|shown| Ranked {
                score: score * passage.substance * standing * of_page,
                position: (page_place, place),
                shown,
            }));
        }
    }
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    ranked.truncate(LONGLIST);
    credit_shared_names(&mut ranked);
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    ranked.truncate(SHORTLIST);
    ranked
}

/// A section's opening defines what the rest goes on about, so it shares in the best later score.
fn lift_openings(passages: &[Passage], scores: &mut [f64]) {
    let unlifted = scores.to_vec();
    for (place, passage) in passages.iter().enumerate() {
        let opening = place - passage.depth;
        let gap = unlifted[place] - unlifted[opening];
        scores[opening] = scores[opening].max(unlifted[opening] + OPENING_SHARE * gap);
    }
}

/// A section that has all of the query is likely to be about it, though no one passage has all.
fn credit_whole_sections(passages: &[Passage], weights: &Weights, scores: &mut [f64]) {
    let mut scores = scores.iter_mut();
    for section in passages.chunk_by(|_, next| next.depth > 0) {
        let in_each = section.iter().map(|passage| passage.counts.found());
        let found = in_each.fold(Found::default(), |all, found| all | found);
        let bonus = (COVERAGE_BONUS * weights.share(found)).exp();
        for score in scores.by_ref().take(section.len()) {
            *score *= bonus;
        }
    }
}

/// The names of settings, options and functions in a text, such as `max_wal_size` or `ProxyPass`.
fn names(text: &str) -> BTreeSet<&str> {
    let words =
        text.split(|letter: char| !letter.is_alphanumeric() && !matches!(letter, '_' | '-'));
    let is_name = |word: &&str| {
        let has_hump = word
            .as_bytes()
            .windows(2)
            .any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        word.len() > 4
            && (word.contains('_') || word.starts_with("--") || has_hump)
            && word.contains(char::is_alphabetic)
    };
    words.filter(is_name).collect()
}

/// A name that several of the best passages mention is likely to be the answer, so the passages
/// that mention or define it move up.
fn credit_shared_names(ranked: &mut [Ranked]) {
    let in_each: Vec<_> = ranked
        .iter()
        .map(|it| (names(&it.shown.heading), names(&it.shown.text)))
        .collect();
    let mut support = BTreeMap::<&str, f64>::new();
    let vote = |place: usize| 1.0 / (place as f64 + 5.0);
    for (place, (in_heading, in_text)) in in_each.iter().enumerate() {
        for name in in_heading | in_text {
            *support.entry(name).or_default() += if place < VOTERS {
                vote(place)
            } else {
                -VOTE_AGAINST
            };
        }
    }
    for (place, (passage, (in_heading, in_text))) in ranked.iter_mut().zip(&in_each).enumerate() {
        let own = if place < VOTERS { vote(place) } else { 0.0 };
        let best = |names: &BTreeSet<&str>| {
            names
                .iter()
                .map(|name| support[name] - own)
                .fold(0.0, f64::max)
                .min(MAX_SUPPORT)
        };
        passage.score *= 1.0 + NAME_BONUS * best(in_text).max(1.5 * best(in_heading));
    }
}

/// Adds each passage's nearness to the query's meaning to its score.
pub async fn rerank(ranked: &mut [Ranked<'_>], meaning: &Meaning<'_>) {
    let text = |passage: &Ranked| format!("{}\n{}", passage.shown.heading, passage.shown.text);
    let texts: Vec<_> = ranked.iter().map(text).collect();
    let Some(nearness) = meaning.nearness(&texts).await else {
        return;
    };
    let best = ranked.first().map_or(1.0, |first| first.score);
    for (passage, nearness) in ranked.iter_mut().zip(nearness) {
        passage.score = passage.score / best + MEANING_WEIGHT * nearness;
    }
}

/// Presents the best passages, best first, each under its heading and URL.
pub fn present(ranked: Vec<Ranked>) -> Option<String> {
    let sections: Vec<_> = choose(ranked).into_iter().map(present_section).collect();
    (!sections.is_empty()).then(|| sections.join("\n\n"))
}

fn present_section(mut passages: Vec<Ranked>) -> String {
    passages.sort_by_key(|passage| passage.position);
    let Shown { heading, url, .. } = passages[0].shown;
    let heading = if heading.is_empty() {
        "Untitled"
    } else {
        heading
    };
    let texts: Vec<_> = passages
        .iter()
        .map(|passage| passage.shown.text.as_str())
        .collect();
    format!("## {heading}\n{url}\n\n{}", texts.join("\n\n"))
}

/// The passages that fit in an answer, grouped by their sections. The first always fits.
fn choose(mut ranked: Vec<Ranked>) -> Vec<Vec<Ranked>> {
    let mut sections: Vec<Vec<Ranked>> = Vec::new();
    let mut room = ANSWER_CHARS;
    let floor = ranked
        .iter()
        .map(|passage| passage.score)
        .fold(0.0, f64::max)
        * MIN_SHARE_OF_BEST;
    while let Some(place) =
        (0..ranked.len()).min_by(|a, b| ranked[*b].score.total_cmp(&ranked[*a].score))
    {
        let passage = ranked.remove(place);
        let Shown {
            heading,
            url,
            text,
            is_definition,
        } = passage.shown;
        let is_repeat = sections
            .iter()
            .flatten()
            .any(|other| other.shown.text == *text);
        let is_its_section = |section: &Vec<Ranked>| {
            section[0].shown.url == *url && section[0].shown.heading == *heading
        };
        let own_section = sections.iter().position(is_its_section);
        let openings = sections.iter().map(|section| &section[0]);
        let from_its_page = openings
            .filter(|other| other.position.0 == passage.position.0 && !other.shown.is_definition);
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
            if other.position.0 == passage.position.0 && other.shown.heading == *heading {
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

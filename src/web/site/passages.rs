//! Cuts a page into passages, and notes what speaks for each.

use std::sync::Arc;

use url::Url;

use super::candidate::Candidate;
use super::pieces::{self, Piece};
use crate::text::excerpt;
use crate::text::query::{Found, Query};
use crate::text::rank::Counts;
use crate::text::weights::Weights;
use crate::web::page::{Page, Section, TERM_LEVEL, without_fragment};

const MAX_PAGE_BYTES: usize = 2 << 20;

/// A page that has been read, as its passages.
pub struct ReadPage {
    pub asked: Url,
    pub page: Arc<Page>,
    pub passages: Vec<Passage>,
    /// How much other pages had promised of it.
    pub relevance: f64,
    /// Below 1 for a list of changes, or the like.
    pub fit: f64,
}

/// A part of a page, of a size to be ranked and quoted.
pub struct Passage {
    pub counts: Counts,
    /// Near 0 for a list of links, which names an answer and does not give it.
    pub substance: f64,
    /// How much of its heading is the query's words or their synonyms, if it begins its section.
    pub defines: f64,
    /// How many passages of its section come before it.
    pub depth: usize,
    /// The part of the query that a link to just this place had in its label.
    pub recommendation: f64,
    /// The byte of the page at which it ends.
    end: usize,
    /// Kept only if it has a term of the query.
    pub shown: Option<Shown>,
}

/// A passage as an answer shows it.
pub struct Shown {
    pub heading: String,
    pub url: String,
    pub text: String,
    /// It stands under a term, such as a function or an option, and not under a heading.
    pub is_definition: bool,
}

impl ReadPage {
    /// Whether any passage has a word that was asked.
    pub fn matches(&self, query: &Query) -> bool {
        let mut in_each = self.passages.iter().map(|passage| passage.counts.found());
        in_each.any(|found| query.has_asked(found.loose))
    }

    /// Credits the page, and the places in it, with what other pages call them.
    pub fn note_labels(&mut self, candidate: &Candidate, weights: &Weights) {
        self.relevance = candidate.relevance(weights);
        self.fit = candidate.fit;
        for label in candidate
            .labels
            .iter()
            .filter(|label| !label.fragment.is_empty())
        {
            let Some(&target) = self.page.body.anchors.get(&label.fragment) else {
                continue;
            };
            if let Some(passage) = self
                .passages
                .iter_mut()
                .find(|passage| passage.end > target)
            {
                let share = weights.share(label.found) * label.focus();
                passage.recommendation = passage.recommendation.max(share);
            }
        }
    }
}

/// A section of a page, or the text before its first section.
struct Part<'a> {
    /// The byte of the page at which its text starts.
    start: usize,
    heading: String,
    /// The terms in the page's title and in the headings that this one stands under.
    context: Found,
    /// The heading as an answer shows it.
    title: String,
    anchor: Option<&'a str>,
    is_definition: bool,
    text: &'a str,
}

impl Part<'_> {
    fn add_passages(&self, page: &Page, query: &Query, passages: &mut Vec<Passage>) {
        let in_heading = query.find(&self.heading);
        // In `Function: plot (x, y)`, only `plot` is the name.
        let words = self
            .heading
            .split(['(', '[', ','])
            .next()
            .unwrap_or_default();
        let words = words.rsplit(": ").next().unwrap_or_default();
        let words = words
            .split(|letter: char| !letter.is_alphabetic())
            .filter(|word| word.len() > 2);
        let defines = f64::from(in_heading.exact.count_ones()) / words.count().max(1) as f64;
        let mut url = without_fragment(page.url.as_str()).to_owned();
        url.extend(self.anchor.into_iter().flat_map(|anchor| ["#", anchor]));
        for (index, piece) in pieces::of(self.text).into_iter().enumerate() {
            // A section's start is its best summary.
            let counts = match index {
                0 => Counts::new(query, self.context, &self.heading, &piece.text),
                _ => Counts::new(query, self.context | in_heading, "", &piece.text),
            };
            let substance = substance_of(&piece);
            let shown = counts.has_terms().then(|| Shown {
                heading: self.title.clone(),
                url: url.replace(char::is_whitespace, "%20"),
                text: piece.text,
                is_definition: self.is_definition,
            });
            passages.push(Passage {
                counts,
                substance,
                defines: if index == 0 { defines.min(1.0) } else { 0.0 },
                depth: index,
                recommendation: 0.0,
                end: self.start + piece.end,
                shown,
            });
        }
    }
}

/// Menus, tables of contents and scraps have little. An example adds some.
fn substance_of(piece: &Piece) -> f64 {
    let text = &piece.text;
    let has_example = text.contains("```");
    let is_scrap = |line: &&str| line.len() < 60 && !line.ends_with(['.', ':', '|']);
    let scraps = text.lines().filter(is_scrap).filter(|_| !has_example);
    let scrap_bytes: usize = scraps.map(str::len).sum();
    let idle_bytes = 1.4 * piece.link_bytes as f64 + 0.7 * scrap_bytes as f64;
    let substance = (1.25 - idle_bytes / text.len() as f64).clamp(0.1, 1.0);
    if has_example {
        substance * 1.3
    } else {
        substance
    }
}

/// The heading as an answer shows it, after the outermost one above it.
fn title_of(heading: &str, top: &str) -> String {
    if heading.is_empty() || top.contains(heading) || top.is_empty() {
        heading.to_owned()
    } else {
        format!("{} > {}", excerpt(top, 50), excerpt(heading, 250))
    }
}

fn parts<'a>(page: &'a Page, query: &Query) -> Vec<Part<'a>> {
    let text = &page.body.text;
    let sections = &page.body.sections;
    let limit = text.floor_char_boundary(MAX_PAGE_BYTES);
    let end_before = |index: usize| {
        sections
            .get(index)
            .map_or(limit, |next| next.start.min(limit))
    };
    let in_title = query.find(&page.title);
    let mut parts = vec![Part {
        start: 0,
        heading: page.title.clone(),
        context: in_title,
        title: page.title.clone(),
        anchor: None,
        is_definition: false,
        text: text.get(..end_before(0)).unwrap_or_default(),
    }];
    let mut above: Vec<(&Section, Found)> = Vec::new();
    for (index, section) in sections.iter().enumerate() {
        let Some(own_text) = text.get(section.start..end_before(index + 1)) else {
            continue;
        };
        // Terms that follow each other, such as `-u` and `--untracked`, share one definition.
        let follows_term = above
            .last()
            .is_some_and(|(last, _)| last.level == section.level);
        let is_alias = |last: &mut Part| {
            follows_term
                && section.level >= TERM_LEVEL
                && !last.heading.is_empty()
                && last.text.trim().is_empty()
        };
        let alias = parts.pop_if(is_alias);
        above.retain(|(outer, _)| outer.level < section.level);
        let (_, body) = own_text.split_once('\n').unwrap_or_default();
        let shown_section = match above.last() {
            Some((outer, _)) if section.heading.is_empty() => outer,
            _ => section,
        };
        let heading = match &alias {
            Some(alias) => excerpt(&format!("{}, {}", alias.heading, section.heading), 600),
            None => section.heading.clone(),
        };
        let top = above
            .first()
            .map_or(&page.title, |(outer, _)| &outer.heading);
        let anchors = above.iter().rev().map(|(outer, _)| *outer);
        let anchor = [section]
            .into_iter()
            .chain(anchors)
            .find_map(|it| it.anchor.as_deref());
        parts.push(Part {
            start: section.start + own_text.len() - body.len(),
            context: above.iter().fold(in_title, |all, (_, found)| all | *found),
            title: title_of(
                if heading.is_empty() {
                    &shown_section.heading
                } else {
                    &heading
                },
                top,
            ),
            is_definition: section.level >= TERM_LEVEL && !heading.is_empty(),
            heading,
            anchor,
            text: body,
        });
        above.push((section, query.find(&section.heading)));
    }
    parts
}

/// Cuts a page into passages, and counts the query's terms in each.
pub fn of(asked: Url, page: Arc<Page>, query: &Query) -> ReadPage {
    let mut passages = Vec::new();
    for part in parts(&page, query) {
        part.add_passages(&page, query, &mut passages);
    }
    ReadPage {
        asked,
        page,
        passages,
        relevance: 0.0,
        fit: 1.0,
    }
}

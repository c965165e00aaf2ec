//! Cuts a page into passages, and collects the signals by which each is ranked.

use std::sync::Arc;

use url::Url;

use super::candidate::Candidate;
use super::pieces::{self, Piece};
use crate::text::excerpt;
use crate::text::query::{Query, TermMatches};
use crate::text::rank::TermCounts;
use crate::text::weights::Weights;
use crate::web::page::{Page, Section, TERM_LEVEL, without_fragment};

const MAX_PAGE_BYTES: usize = 2 << 20;

/// A page that has been read, as its passages.
pub struct ReadPage {
    pub requested: Url,
    pub page: Arc<Page>,
    pub passages: Vec<Passage>,
    /// The relevance that the links to the page gave it.
    pub relevance: f64,
    /// A factor that is below 1 for a page that is seldom wanted, such as a changelog.
    pub prior: f64,
}

/// A part of a page, of a size to be ranked and quoted.
pub struct Passage {
    pub counts: TermCounts,
    /// A factor that is near 0 for a list of links, and above 1 for prose with an example.
    pub quality: f64,
    /// How much of its heading is the query's words, if it begins its section.
    pub heading_match: f64,
    /// How many passages of its section come before it.
    pub index_in_section: usize,
    /// The share of the query in the best label of a link to this passage.
    pub link_match: f64,
    /// The byte of the page at which it ends.
    end: usize,
    /// The text to show. Only a passage that has a term of the query keeps it.
    pub snippet: Option<Snippet>,
}

/// A passage as an answer shows it.
pub struct Snippet {
    pub heading: String,
    pub url: String,
    pub text: String,
    /// Whether it defines a term, such as a function or an option.
    pub is_definition: bool,
}

impl ReadPage {
    /// Cuts a page into passages, and counts the query's terms in each.
    pub fn new(requested: Url, page: Arc<Page>, query: &Query) -> Self {
        let mut passages = Vec::new();
        for section in section_texts(&page, query) {
            section.add_passages(&page, query, &mut passages);
        }
        Self {
            requested,
            page,
            passages,
            relevance: 0.0,
            prior: 1.0,
        }
    }

    /// Whether any passage has a term of the query.
    pub fn has_terms(&self) -> bool {
        self.passages
            .iter()
            .any(|passage| passage.counts.has_terms())
    }

    /// Credits the page and its passages with the labels of the links that lead to them.
    pub fn credit_labels(&mut self, candidate: &Candidate, weights: &Weights) {
        self.relevance = candidate.relevance(weights);
        self.prior = candidate.prior;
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
                passage.link_match = passage.link_match.max(share);
            }
        }
    }
}

/// A section of a page, or the text before its first section.
struct SectionText<'a> {
    /// The byte of the page at which its text starts.
    start: usize,
    heading: String,
    /// The terms in the page's title and in the headings that this one stands under.
    context: TermMatches,
    /// The heading as an answer shows it.
    title: String,
    anchor: Option<&'a str>,
    is_definition: bool,
    text: &'a str,
}

impl SectionText<'_> {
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
        let heading_match = f64::from(in_heading.exact.count_ones()) / words.count().max(1) as f64;
        let mut url = without_fragment(page.url.as_str()).to_owned();
        url.extend(self.anchor.into_iter().flat_map(|anchor| ["#", anchor]));
        for (index, piece) in pieces::split(self.text).into_iter().enumerate() {
            // A section's start is its best summary.
            let counts = match index {
                0 => TermCounts::new(query, self.context, &self.heading, &piece.text),
                _ => TermCounts::new(query, self.context | in_heading, "", &piece.text),
            };
            let quality = quality_of(&piece);
            let snippet = counts.has_terms().then(|| Snippet {
                heading: self.title.clone(),
                url: url.replace(char::is_whitespace, "%20"),
                text: piece.text,
                is_definition: self.is_definition,
            });
            passages.push(Passage {
                counts,
                quality,
                heading_match: if index == 0 {
                    heading_match.min(1.0)
                } else {
                    0.0
                },
                index_in_section: index,
                link_match: 0.0,
                end: self.start + piece.end,
                snippet,
            });
        }
    }
}

/// Rates a piece low if it is mostly links or short lines, as a menu is. An example raises it.
fn quality_of(piece: &Piece) -> f64 {
    let text = &piece.text;
    let has_example = text.contains("```");
    let is_short_line = |line: &&str| line.len() < 60 && !line.ends_with(['.', ':', '|']);
    let short_lines = text.lines().filter(is_short_line).filter(|_| !has_example);
    let short_line_bytes: usize = short_lines.map(str::len).sum();
    let noise_bytes = 1.4 * piece.link_bytes as f64 + 0.7 * short_line_bytes as f64;
    let quality = (1.25 - noise_bytes / text.len() as f64).clamp(0.1, 1.0);
    if has_example { quality * 1.3 } else { quality }
}

/// Returns the heading as an answer shows it: `outermost heading > heading`.
fn title_of(heading: &str, top: &str) -> String {
    if heading.is_empty() || top.contains(heading) || top.is_empty() {
        heading.to_owned()
    } else {
        format!("{} > {}", excerpt(top, 50), excerpt(heading, 250))
    }
}

fn section_texts<'a>(page: &'a Page, query: &Query) -> Vec<SectionText<'a>> {
    let text = &page.body.text;
    let sections = &page.body.sections;
    let limit = text.floor_char_boundary(MAX_PAGE_BYTES);
    let end_before = |index: usize| {
        sections
            .get(index)
            .map_or(limit, |next| next.start.min(limit))
    };
    let in_title = query.find(&page.title);
    let mut section_texts = vec![SectionText {
        start: 0,
        heading: page.title.clone(),
        context: in_title,
        title: page.title.clone(),
        anchor: None,
        is_definition: false,
        text: text.get(..end_before(0)).unwrap_or_default(),
    }];
    let mut outer_sections: Vec<(&Section, TermMatches)> = Vec::new();
    for (index, section) in sections.iter().enumerate() {
        let Some(own_text) = text.get(section.start..end_before(index + 1)) else {
            continue;
        };
        // Terms that follow each other, such as `-u` and `--untracked`, share one definition.
        let follows_term = outer_sections
            .last()
            .is_some_and(|(last, _)| last.level == section.level);
        let is_alias = |last: &mut SectionText| {
            follows_term
                && section.level >= TERM_LEVEL
                && !last.heading.is_empty()
                && last.text.trim().is_empty()
        };
        let alias = section_texts.pop_if(is_alias);
        outer_sections.retain(|(outer, _)| outer.level < section.level);
        let (_, body) = own_text.split_once('\n').unwrap_or_default();
        let heading = match &alias {
            Some(alias) => excerpt(&format!("{}, {}", alias.heading, section.heading), 600),
            None => section.heading.clone(),
        };
        let shown_heading = match outer_sections.last() {
            Some((outer, _)) if heading.is_empty() => &outer.heading,
            _ => &heading,
        };
        let top = outer_sections
            .first()
            .map_or(&page.title, |(outer, _)| &outer.heading);
        let anchors = outer_sections.iter().rev().map(|(outer, _)| *outer);
        let anchor = [section]
            .into_iter()
            .chain(anchors)
            .find_map(|it| it.anchor.as_deref());
        section_texts.push(SectionText {
            start: section.start + own_text.len() - body.len(),
            context: outer_sections
                .iter()
                .fold(in_title, |all, (_, found)| all | *found),
            title: title_of(shown_heading, top),
            is_definition: section.level >= TERM_LEVEL && !heading.is_empty(),
            heading,
            anchor,
            text: body,
        });
        outer_sections.push((section, query.find(&section.heading)));
    }
    section_texts
}

//! Cuts pages into passages, and presents the best.

use super::pieces;
use crate::text::excerpt;
use crate::text::rank::{self, Counts};
use crate::text::terms::Query;
use crate::web::page::{Page, Section, without_fragment};

const ANSWER_CHARS: usize = 4000;
const MAX_SHOWN: usize = 12;
/// A passage is shown only if it has this share of the best score.
const MIN_SHARE_OF_BEST: f64 = 0.4;
const MAX_PAGE_BYTES: usize = 2 << 20;

/// A part of a page, of a size to be ranked and quoted.
pub struct Passage {
    counts: Counts,
    /// Near 0 for a list of links, which names an answer and does not give it.
    substance: f64,
    /// Kept only if it has a term of the query.
    shown: Option<Shown>,
}

struct Shown {
    heading: String,
    url: String,
    text: String,
}

impl Passage {
    /// Whether the passage has a term of the query.
    pub fn matches(&self) -> bool {
        self.shown.is_some()
    }
}

/// A section of a page, or the text before its first section.
struct Part<'a> {
    heading: &'a str,
    /// The page's title and the headings that this one stands under.
    context: String,
    /// The heading as an answer shows it.
    title: String,
    url: String,
    text: &'a str,
}

impl<'a> Part<'a> {
    fn introduction(page: &'a Page, text: &'a str) -> Self {
        Self {
            heading: &page.title,
            context: page.title.clone(),
            title: page.title.clone(),
            url: without_fragment(page.url.as_str()).to_owned(),
            text,
        }
    }

    /// `text` starts with the heading's own line. `above` has the outermost section first.
    fn section(page: &Page, above: &[&Section], section: &'a Section, text: &'a str) -> Self {
        let heading = section.heading.as_str();
        let mut context = page.title.clone();
        for outer in above {
            context.extend([" ", &outer.heading]);
        }
        let top = above.first().map_or(&page.title, |outer| &outer.heading);
        let title = if heading.is_empty() || top.contains(heading) || top.is_empty() {
            heading.to_owned()
        } else {
            format!("{} > {heading}", excerpt(top, 70))
        };
        let mut url = without_fragment(page.url.as_str()).to_owned();
        if let Some(anchor) = &section.anchor {
            url.extend(["#", anchor]);
        }
        let (_, text) = text.split_once('\n').unwrap_or_default();
        Self {
            heading,
            context,
            title,
            url,
            text,
        }
    }

    fn add_passages(&self, query: &Query, passages: &mut Vec<Passage>) {
        for (index, piece) in pieces::of(self.text).into_iter().enumerate() {
            // A section's start is its best summary.
            let counts = if index == 0 {
                Counts::new(query, &self.context, self.heading, &piece.text)
            } else {
                let context = format!("{} {}", self.context, self.heading);
                Counts::new(query, &context, "", &piece.text)
            };
            let penalty = 1.6 * piece.link_bytes as f64 / piece.text.len() as f64;
            let substance = (1.25 - penalty).clamp(0.1, 1.0);
            let shown = counts.has_terms().then(|| Shown {
                heading: self.title.clone(),
                url: self.url.replace(char::is_whitespace, "%20"),
                text: piece.text,
            });
            passages.push(Passage {
                counts,
                substance,
                shown,
            });
        }
    }
}

/// Cuts a page into passages, and counts the query's terms in each.
pub fn of(page: &Page, query: &Query) -> Vec<Passage> {
    let text = &page.body.text;
    let sections = &page.body.sections;
    let limit = text.floor_char_boundary(MAX_PAGE_BYTES);
    let end_before = |index: usize| {
        sections
            .get(index)
            .map_or(limit, |next| next.start.min(limit))
    };

    let mut passages = Vec::new();
    if let Some(introduction) = text.get(..end_before(0)) {
        Part::introduction(page, introduction).add_passages(query, &mut passages);
    }
    let mut above: Vec<&Section> = Vec::new();
    for (index, section) in sections.iter().enumerate() {
        let Some(own_text) = text.get(section.start..end_before(index + 1)) else {
            continue;
        };
        above.retain(|outer| outer.level < section.level);
        Part::section(page, &above, section, own_text).add_passages(query, &mut passages);
        above.push(section);
    }
    passages
}

/// A passage that has a term of the query, with its score.
struct Ranked<'a> {
    score: f64,
    /// Its place among all the passages, which follows each page's order.
    position: usize,
    shown: &'a Shown,
}

/// The chosen passages of one section, which are shown together.
struct Group<'a> {
    heading: &'a str,
    url: &'a str,
    passages: Vec<Ranked<'a>>,
}

impl Group<'_> {
    fn present(mut self) -> String {
        self.passages.sort_by_key(|passage| passage.position);
        let texts: Vec<&str> = self
            .passages
            .iter()
            .map(|passage| passage.shown.text.as_str())
            .collect();
        let heading = match self.heading {
            "" => "Untitled",
            heading => heading,
        };
        format!("## {heading}\n{}\n\n{}", self.url, texts.join("\n\n"))
    }
}

/// Presents the best passages, best first, each under its heading and URL.
pub fn best(passages: &[Passage]) -> Option<String> {
    let ranked = best_first(passages);
    let floor = ranked.first()?.score * MIN_SHARE_OF_BEST;
    let worthy = ranked
        .into_iter()
        .take(MAX_SHOWN)
        .take_while(|passage| passage.score >= floor);
    let sections: Vec<String> = fill_answer(worthy)
        .into_iter()
        .map(Group::present)
        .collect();
    Some(sections.join("\n\n"))
}

fn best_first(passages: &[Passage]) -> Vec<Ranked<'_>> {
    let counts: Vec<&Counts> = passages.iter().map(|passage| &passage.counts).collect();
    let scores = rank::scores(&counts);
    let mut ranked = Vec::new();
    for (position, (passage, score)) in passages.iter().zip(scores).enumerate() {
        if let Some(shown) = &passage.shown {
            ranked.push(Ranked {
                score: score * passage.substance,
                position,
                shown,
            });
        }
    }
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    ranked
}

/// Groups the passages that fit in an answer by their sections. The first always fits.
fn fill_answer<'a>(ranked: impl Iterator<Item = Ranked<'a>>) -> Vec<Group<'a>> {
    let mut groups: Vec<Group> = Vec::new();
    let mut room = ANSWER_CHARS;
    for passage in ranked {
        let Shown { heading, url, text } = passage.shown;
        let is_repeat = groups
            .iter()
            .flat_map(|group| &group.passages)
            .any(|other| other.shown.text == *text);
        let own_group = groups
            .iter()
            .position(|group| group.url == url && group.heading == heading);
        let header_cost = match own_group {
            Some(_) => 0,
            None => heading.chars().count() + url.len(),
        };
        let cost = header_cost + text.chars().count() + 8;
        if is_repeat || (cost > room && !groups.is_empty()) {
            continue;
        }
        room = room.saturating_sub(cost);
        match own_group {
            Some(index) => groups[index].passages.push(passage),
            None => groups.push(Group {
                heading,
                url,
                passages: vec![passage],
            }),
        }
    }
    groups
}

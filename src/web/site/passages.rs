//! Cuts pages into passages, and presents the best.

use crate::text::excerpt;
use crate::text::rank::{self, Counts};
use crate::text::terms::Query;
use crate::web::Page;
use crate::web::page::without_fragment;

const ANSWER_CHARS: usize = 4000;
/// A passage ends at the first paragraph break past `USUAL_BYTES`, and inside a paragraph only past `MOST_BYTES`.
const USUAL_BYTES: usize = 600;
const MOST_BYTES: usize = 1400;
const MAX_PAGE_BYTES: usize = 2 << 20;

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
    pub fn matches(&self) -> bool {
        self.shown.is_some()
    }
}

pub fn of(page: &Page, query: &Query) -> Vec<Passage> {
    let (text, sections) = (&page.body.text, &page.body.sections);
    let limit = text.floor_char_boundary(MAX_PAGE_BYTES);
    let (mut passages, mut above) = (Vec::new(), Vec::<(usize, &str)>::new());
    let ends = sections.iter().map(|section| section.start).chain([limit]);
    for (section, end) in [None]
        .into_iter()
        .chain(sections.iter().map(Some))
        .zip(ends)
    {
        let Some(mut body) = text.get(section.map_or(0, |section| section.start)..end.min(limit))
        else {
            continue;
        };
        let mut url = without_fragment(page.url.as_str()).to_owned();
        let heading = section.map_or(page.title.as_str(), |section| &section.heading);
        above.retain(|(level, _)| section.is_some_and(|section| *level < section.level));
        let context = above
            .iter()
            .fold(page.title.clone(), |context, (_, heading)| {
                context + " " + heading
            });
        let top = above
            .first()
            .map_or(page.title.as_str(), |(_, heading)| heading);
        let is_top = heading.is_empty() || top.contains(heading) || top.is_empty();
        let title = if is_top {
            heading.to_owned()
        } else {
            format!("{} > {heading}", excerpt(top, 70))
        };
        if let Some(section) = section {
            body = body.split_once('\n').map_or("", |(_, rest)| rest);
            url.extend(section.anchor.iter().flat_map(|anchor| ["#", anchor]));
            above.push((section.level, heading));
        }
        for (index, (text, linked)) in pieces(body).into_iter().enumerate() {
            // A section's start is its best summary.
            let (own, context) = if index == 0 {
                (heading, context.clone())
            } else {
                ("", format!("{context} {heading}"))
            };
            let counts = Counts::new(query, &context, own, &text);
            let substance = (1.25 - 1.6 * linked as f64 / text.len() as f64).clamp(0.1, 1.0);
            let shown = counts.has_terms().then(|| Shown {
                heading: title.clone(),
                url: url.replace(char::is_whitespace, "%20"),
                text,
            });
            passages.push(Passage {
                counts,
                substance,
                shown,
            });
        }
    }
    passages
}

/// A section's text in pieces, without link targets, each with the bytes of it that were links.
fn pieces(section: &str) -> Vec<(String, usize)> {
    let mut pieces = vec![(String::new(), 0)];
    let (mut fence, mut after_blank): (Option<&str>, bool) = (None, false);
    for line in section.lines() {
        let mark = line.trim_start();
        let (was_in, is_fence) = (fence, mark.starts_with("```") && mark.len() < 100);
        let closes = is_fence
            && fence.is_some_and(|open| {
                open.starts_with(mark.trim_end()) && !open[mark.trim_end().len()..].starts_with('`')
            });
        fence = if closes {
            None
        } else {
            fence.or(is_fence.then_some(mark))
        };
        let (plain, linked) = if was_in.is_some() {
            (line.to_owned(), 0)
        } else {
            without_links(line)
        };
        let mut rest = plain.as_str();
        loop {
            let cut = rest.floor_char_boundary(MOST_BYTES);
            let cut = if cut < rest.len() {
                rest[..cut].rfind(". ").map_or(cut, |stop| stop + 2)
            } else {
                cut
            };
            let Some((piece, _)) = pieces.last_mut() else {
                break;
            };
            // An example stays with the paragraph that introduces it.
            let is_break =
                after_blank && fence.is_none() && was_in.is_none() && piece.len() > USUAL_BYTES;
            if is_break || (piece.len() + cut > MOST_BYTES && !closes) {
                piece.extend(was_in.map(|open| open.trim_end_matches(|c| c != '`')));
                pieces.push((
                    was_in.map(|open| format!("{open}\n")).unwrap_or_default(),
                    0,
                ));
            }
            if let Some((piece, links)) = pieces.last_mut() {
                piece.extend([&rest[..cut], "\n"]);
                *links += linked * cut / plain.len().max(1);
            }
            rest = &rest[cut..];
            if rest.is_empty() {
                break;
            }
        }
        after_blank = mark.is_empty();
    }
    pieces
        .iter()
        .map(|(text, linked)| (text.trim().to_owned(), *linked))
        .filter(|(text, _)| !text.is_empty())
        .collect()
}

/// `[label](target)` becomes `label`. Returns the labels' length too.
fn without_links(mut line: &str) -> (String, usize) {
    let (mut plain, mut linked) = (String::new(), 0);
    while let Some((before, after)) = line.split_once("](") {
        let is_target = after.starts_with("http") || after.starts_with(['/', '.', '#']);
        let end = after
            .bytes()
            .take(2100)
            .position(|byte| byte == b')')
            .filter(|_| is_target);
        if let (Some((text, label)), Some(end)) = (before.rsplit_once('['), end) {
            plain.extend([text.strip_suffix('!').unwrap_or(text), label]);
            linked += label.len();
            line = &after[end + 1..];
        } else {
            plain.extend([before, "]("]);
            line = after;
        }
    }
    (plain + line, linked)
}

/// The best passages, best first, each under its heading and URL.
pub fn best(passages: &[Passage]) -> Option<String> {
    let scores = rank::scores(
        &passages
            .iter()
            .map(|passage| &passage.counts)
            .collect::<Vec<_>>(),
    );
    let ranked = passages.iter().zip(scores).enumerate();
    let mut ranked: Vec<_> = ranked
        .filter_map(|(at, (passage, score))| {
            Some((score * passage.substance, at, passage.shown.as_ref()?))
        })
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let floor = ranked.first()?.0 * 0.4;

    // Passages of one section are shown together, in their order.
    let (mut groups, mut room) = (Vec::<Vec<(usize, &Shown)>>::new(), ANSWER_CHARS);
    for (_, at, shown) in ranked
        .into_iter()
        .take(12)
        .take_while(|(score, ..)| *score >= floor)
    {
        let is_repeat = groups
            .iter()
            .flatten()
            .any(|(_, other)| other.text == shown.text);
        let group = groups.iter().position(|group| {
            group
                .iter()
                .any(|(_, other)| other.url == shown.url && other.heading == shown.heading)
        });
        let header = group.map_or(shown.heading.chars().count() + shown.url.len(), |_| 0);
        let cost = header + shown.text.chars().count() + 8;
        if !is_repeat && (cost <= room || groups.is_empty()) {
            room = room.saturating_sub(cost);
            match group {
                Some(index) => groups[index].push((at, shown)),
                None => groups.push(vec![(at, shown)]),
            }
        }
    }
    let present = |mut group: Vec<(usize, &Shown)>| {
        group.sort_by_key(|(at, _)| *at);
        let (Shown { heading, url, .. }, texts) = (
            group[0].1,
            group.iter().map(|(_, shown)| shown.text.as_str()),
        );
        format!(
            "## {}\n{url}\n\n{}",
            if heading.is_empty() {
                "Untitled"
            } else {
                heading
            },
            texts.collect::<Vec<_>>().join("\n\n")
        )
    };
    Some(
        groups
            .into_iter()
            .map(present)
            .collect::<Vec<_>>()
            .join("\n\n"),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn links_lose_their_targets_and_code_is_left_alone() {
        assert_eq!(
            without_links("See [the guide](https://a.test/g) and f[0](x)."),
            ("See the guide and f[0](x).".into(), 9)
        );
    }

    #[test]
    fn a_long_code_block_is_fenced_in_every_piece() {
        let pieces = pieces(&format!("```rust\n{}```", "let x = 1;\n".repeat(400)));
        assert!(
            pieces.len() > 2
                && pieces
                    .iter()
                    .all(|(text, _)| text.starts_with("```rust\n") && text.ends_with("\n```"))
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn pieces_are_bounded_and_lose_nothing(text in "(é{0,900}|a\\. |\n|\n\n| ){0,12}") {
            let pieces = pieces(&text);
            prop_assert!(pieces.iter().all(|(piece, _)| piece.len() <= MOST_BYTES));
            let joined: String = pieces.iter().flat_map(|(piece, _)| piece.split_whitespace()).collect();
            prop_assert_eq!(joined, text.split_whitespace().collect::<String>());
        }
    }
}

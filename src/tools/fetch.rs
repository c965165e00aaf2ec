//! The `fetch` tool reads one web page, a part at a time.

use std::collections::HashSet;
use std::sync::Arc;

use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError, schema};
use crate::text::excerpt;
use crate::web::{self, FetchError, Link, Mode, Page, without_fragment};

const DEFAULT_LENGTH: usize = 10_000;
/// The list of links gets a third of the room of the text, but at least this.
const MIN_LINK_CHARS: usize = 1500;
const MAX_LINK_CHARS: usize = 6000;

/// Returns a page as Markdown, with its links.
pub struct Fetch;

/// The arguments of `fetch`.
#[derive(Deserialize, JsonSchema, Validate)]
pub struct Input {
    /// An http or https URL. With a #fragment, the text starts at that section.
    #[validate(length(min = 1, max = 8192))]
    url: String,
    /// The most characters of text to return; 10000 if left out.
    #[validate(range(min = 1, max = 100_000))]
    max_length: Option<usize>,
    /// The character to start at, to continue a long page.
    start_index: Option<usize>,
    /// main (the default) is the main content, page is everything, and raw is the body unconverted.
    mode: Option<Mode>,
}

#[derive(Serialize, JsonSchema)]
struct Answer<'a> {
    url: &'a str,
    title: &'a str,
    markdown: &'a str,
    links: Vec<&'a Link>,
    total_length: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_start_index: Option<usize>,
}

impl Tool for Fetch {
    const NAME: &str = "fetch";
    const TITLE: &str = "Read a web page";
    const DESCRIPTION: &str = "Read a web page, text file or PDF as Markdown, with its links. Use \
                               it when you have a URL. To find which page of a site answers a \
                               question, use search_site.";
    const REACH: Reach = Reach::Web;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        let url = web::parse_url(&input.url)?;
        let mode = input.mode.unwrap_or_default();
        let start = input.start_index.unwrap_or(0);
        let length = input.max_length.unwrap_or(DEFAULT_LENGTH);
        let fragment = url
            .fragment()
            .filter(|fragment| !fragment.is_empty() && mode != Mode::Raw);
        let page = load(context, &url, mode, fragment).await?;

        let mut notes = Vec::new();
        let first_byte = first_byte(&page, fragment, &mut notes);
        let part = Part::of(&page, first_byte, start, length)?;
        notes.extend(part.note(page.is_html));
        // Links come once, with the first part.
        let links = if start == 0 {
            let room = (length / 3).clamp(MIN_LINK_CHARS, MAX_LINK_CHARS);
            choose_links(&page.links, part.text, room)
        } else {
            ChosenLinks::default()
        };

        let answer = Answer {
            url: page.url.as_str(),
            title: &page.title,
            markdown: part.text,
            links: links.listed,
            total_length: part.total_length,
            next_start_index: part.next_start,
        };
        Ok(Output {
            text: answer.to_text(mode, &notes, links.left_out),
            structured: Some(serde_json::to_value(answer)?),
        })
    }

    fn output_schema() -> Option<JsonObject> {
        Some(schema::of::<Answer>())
    }
}

/// Reads the page. If only the whole of it has the fragment, that replaces the main content.
async fn load(
    context: &Context<'_>,
    url: &Url,
    mode: Mode,
    fragment: Option<&str>,
) -> Result<Arc<Page>, FetchError> {
    let web = &context.services.web;
    let page = web.page(url, mode, context.caller).await?;
    if let Some(fragment) = fragment
        && mode == Mode::Main
        && page.is_html
        && page.find(fragment).is_none()
        && let Ok(whole) = web.page(url, Mode::Page, context.caller).await
        && whole.find(fragment).is_some()
    {
        return Ok(whole);
    }
    Ok(page)
}

/// Where the fragment starts in the page's text, or 0 with a note if there is no such section.
fn first_byte(page: &Page, fragment: Option<&str>, notes: &mut Vec<String>) -> usize {
    let Some(fragment) = fragment else {
        return 0;
    };
    if let Some(start) = page.find(fragment) {
        return start;
    }
    let name = excerpt(fragment, 100);
    notes.push(format!(
        "There is no section #{name}, so this is the whole page"
    ));
    0
}

/// The part of a text that one call returns. Its numbers count characters.
struct Part<'a> {
    text: &'a str,
    start: usize,
    next_start: Option<usize>,
    total_length: usize,
}

impl<'a> Part<'a> {
    /// Takes `length` characters from number `start`. Character 0 is the one at `first_byte`.
    fn of(
        page: &'a Page,
        first_byte: usize,
        start: usize,
        length: usize,
    ) -> Result<Self, ToolError> {
        let whole = &page.body.text;
        let index = page.body.char_index();
        let skipped = index.count_before(whole, first_byte);
        let total_length = index.length - skipped;
        if start > 0 && start >= total_length {
            return Err(ToolError(format!(
                "start_index {start} is past the end: the text has {total_length} characters"
            )));
        }
        let end = start + length;
        Ok(Self {
            text: index.slice(whole, skipped + start, length),
            start,
            next_start: (end < total_length).then_some(end),
            total_length,
        })
    }

    /// Says how to get the next part, or that there is no text at all.
    fn note(&self, is_html: bool) -> Option<String> {
        let start = self.start;
        let total = self.total_length;
        match self.next_start {
            Some(next) => Some(format!(
                "Characters {start} to {next} of {total}. For more, call fetch again with \
                 start_index={next}"
            )),
            None if total > 0 => None,
            None if is_html => Some("The page has no text. It may need JavaScript".into()),
            None => Some("It is empty".into()),
        }
    }
}

impl Answer<'_> {
    fn to_text(&self, mode: Mode, notes: &[String], links_left_out: usize) -> String {
        let mut paragraphs = Vec::new();
        if mode != Mode::Raw {
            paragraphs.push(match self.title {
                "" => format!("URL: {}", self.url),
                title => format!("Title: {title}\nURL: {}", self.url),
            });
        }
        paragraphs.push(self.markdown.to_owned());
        paragraphs.extend(notes.iter().map(|note| format!("[{note}]")));
        if !self.links.is_empty() {
            paragraphs.push(link_list(&self.links));
        }
        if links_left_out > 0 {
            paragraphs.push(format!(
                "[{links_left_out} more links are not listed. mode=page shows each in its place]"
            ));
        }
        paragraphs.join("\n\n")
    }
}

fn link_list(links: &[&Link]) -> String {
    let mut list = "Links:".to_owned();
    for link in links {
        let label = link.text.replace('[', "\\[").replace(']', "\\]");
        list += &format!("\n- [{label}]({})", link.url);
    }
    list
}

#[derive(Default)]
struct ChosenLinks<'a> {
    listed: Vec<&'a Link>,
    /// This many more are neither listed nor in the text.
    left_out: usize,
}

struct RankedLink<'a> {
    link: &'a Link,
    /// The text shows this link already.
    is_inline: bool,
    turn: usize,
    /// Its place among the page's links.
    position: usize,
}

/// Chooses the links that fit in `room` characters, and keeps them in the page's order.
fn choose_links<'a>(links: &'a [Link], shown: &str, mut room: usize) -> ChosenLinks<'a> {
    let mut kept = Vec::new();
    let mut left_out = 0;
    for ranked in rank_links(links, shown) {
        let cost = ranked.link.text.chars().count() + ranked.link.url.len() + 7;
        if cost <= room {
            room -= cost;
            kept.push(ranked);
        } else if !ranked.is_inline {
            left_out += 1;
        }
    }
    kept.sort_by_key(|ranked| ranked.position);
    let listed = kept.into_iter().map(|ranked| ranked.link).collect();
    ChosenLinks { listed, left_out }
}

/// Returns one link for each page, the most wanted first. Navigation and the other links take
/// turns, so that neither crowds the other out, and those that the text shows already come last.
fn rank_links<'a>(links: &'a [Link], shown: &str) -> Vec<RankedLink<'a>> {
    let inline_pages = pages_linked_in(shown);
    let all_urls: HashSet<&str> = links.iter().map(|link| link.url.as_str()).collect();
    let mut seen_pages = HashSet::new();
    let mut navigation_turn = 0;
    let mut content_turn = 0;
    let mut ranked = Vec::new();
    for (position, link) in links.iter().enumerate() {
        let page = without_fragment(&link.url);
        // A link to a whole page is preferred to one to its section.
        let has_better_link = page != link.url && all_urls.contains(page);
        if has_better_link || !seen_pages.insert(page) {
            continue;
        }
        let is_inline = inline_pages.contains(page);
        let turns_taken = usize::from(!is_inline);
        let turn = if link.is_navigation {
            navigation_turn += turns_taken;
            navigation_turn
        } else {
            content_turn += 2 * turns_taken;
            content_turn
        };
        ranked.push(RankedLink {
            link,
            is_inline,
            turn,
            position,
        });
    }
    ranked.sort_by_key(|link| (link.is_inline, link.turn, link.position));
    ranked
}

fn pages_linked_in(markdown: &str) -> HashSet<&str> {
    markdown
        .split("](")
        .skip(1)
        .filter_map(|rest| rest.split_once(')'))
        .map(|(url, _)| without_fragment(url))
        .collect()
}

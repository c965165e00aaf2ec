use std::collections::HashSet;

use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use validator::Validate;

use super::{Context, Output, Reach, Tool, ToolError, schema};
use crate::text::excerpt;
use crate::web::{self, Link, Mode, without_fragment};

/// The list of links gets a third of the room of the text, within these bounds.
const LINK_CHARS: (usize, usize) = (1500, 6000);

pub struct Fetch;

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
    const DESCRIPTION: &str = "Read a web page, text file or PDF as Markdown, with its links. Use it when you have a \
                               URL. To find which page of a site answers a question, use search_site.";
    const REACH: Reach = Reach::Web;

    type Input = Input;

    async fn call(&self, input: Input, context: &Context<'_>) -> Result<Output, ToolError> {
        let (web, url, mode) = (
            &context.services.web,
            web::parse_url(&input.url)?,
            input.mode.unwrap_or_default(),
        );
        let mut page = web.page(&url, mode).await?;
        let (mut from, mut notes) = (0, Vec::new());
        if let Some(fragment) = url
            .fragment()
            .filter(|fragment| !fragment.is_empty() && mode != Mode::Raw)
        {
            if page.find(fragment).is_none() && page.is_html && mode == Mode::Main {
                page = web
                    .page(&url, Mode::Page)
                    .await
                    .ok()
                    .filter(|whole| whole.find(fragment).is_some())
                    .unwrap_or(page);
            }
            match page.find(fragment) {
                Some(start) => from = start,
                None => notes.push(format!(
                    "There is no section #{}, so this is the whole page",
                    excerpt(fragment, 100)
                )),
            }
        }

        let (text, start, length) = (
            &page.body.text[from..],
            input.start_index.unwrap_or(0),
            input.max_length.unwrap_or(10_000),
        );
        let total_length = text.chars().count();
        if start > 0 && start >= total_length {
            return Err(format!(
                "start_index {start} is past the end: the text has {total_length} characters"
            )
            .into());
        }
        let byte = |text: &str, chars: usize| {
            text.char_indices()
                .nth(chars)
                .map_or(text.len(), |(byte, _)| byte)
        };
        let rest = &text[byte(text, start)..];
        let markdown = &rest[..byte(rest, length)];
        let next_start_index = Some(start + length).filter(|&next| next < total_length);
        notes.extend(next_start_index.map(|next| {
            format!(
                "Characters {start} to {next} of {total_length}. For more, call fetch again with start_index={next}"
            )
        }));
        if total_length == 0 {
            notes.push(
                if page.is_html {
                    "The page has no text. It may need JavaScript"
                } else {
                    "It is empty"
                }
                .into(),
            );
        }
        // Links come once, with the first part.
        let all = if start == 0 {
            page.links.as_slice()
        } else {
            &[]
        };
        let (links, left_out) = choose_links(
            all,
            markdown,
            (length / 3).clamp(LINK_CHARS.0, LINK_CHARS.1),
        );

        let mut parts = vec![format!("URL: {}", page.url), markdown.to_owned()];
        if !page.title.is_empty() {
            parts[0].insert_str(0, &format!("Title: {}\n", page.title));
        }
        parts.extend(notes.iter().map(|note| format!("[{note}]")));
        if !links.is_empty() {
            let lines = links.iter().map(|link| {
                format!(
                    "\n- [{}]({})",
                    link.text.replace('[', "\\[").replace(']', "\\]"),
                    link.url
                )
            });
            parts.push(lines.fold("Links:".into(), |list: String, line| list + &line));
        }
        parts.extend((left_out > 0).then(|| {
            format!("[{left_out} more links are not listed. mode=page shows each in its place]")
        }));
        if mode == Mode::Raw {
            parts.remove(0);
        }
        let answer = Answer {
            url: page.url.as_str(),
            title: &page.title,
            markdown,
            links,
            total_length,
            next_start_index,
        };
        Ok(Output {
            text: parts.join("\n\n"),
            structured: Some(serde_json::to_value(answer)?),
        })
    }

    fn output_schema() -> Option<JsonObject> {
        Some(schema::of::<Answer>())
    }
}

/// One link for each page, in `room` characters, and how many more are neither here nor in `shown`. Navigation and the
/// other links take turns, so that neither crowds the other out, and those that the text shows already come last.
fn choose_links<'a>(links: &'a [Link], shown: &str, mut room: usize) -> (Vec<&'a Link>, usize) {
    let targets = shown
        .split("](")
        .skip(1)
        .filter_map(|rest| rest.split_once(')'));
    let inline: HashSet<&str> = targets.map(|(url, _)| without_fragment(url)).collect();
    let whole_pages: HashSet<&str> = links.iter().map(|link| link.url.as_str()).collect();
    let (mut pages, mut turns) = (HashSet::new(), [0, 0]);
    let mut ranked = Vec::new();
    for (position, link) in links.iter().enumerate() {
        let page = without_fragment(&link.url);
        if (page == link.url || !whole_pages.contains(page)) && pages.insert(page) {
            let (is_inline, turn) = (
                inline.contains(page),
                &mut turns[usize::from(link.is_navigation)],
            );
            *turn += if is_inline {
                0
            } else if link.is_navigation {
                1
            } else {
                2
            };
            ranked.push((is_inline, *turn, position, link));
        }
    }
    ranked.sort_by_key(|&(is_inline, turn, position, _)| (is_inline, turn, position));
    let mut left_out = 0;
    ranked.retain(|(is_inline, _, _, link)| {
        let left = room.checked_sub(link.text.chars().count() + link.url.len() + 7);
        left_out += usize::from(left.is_none() && !is_inline);
        left.map(|left| room = left).is_some()
    });
    ranked.sort_by_key(|&(_, _, position, _)| position);
    (
        ranked.into_iter().map(|(.., link)| link).collect(),
        left_out,
    )
}

//! Finds the outline and links of a page that is Markdown already, as `llms.txt` is.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use url::Url;

use super::page::{Links, Page, Section, resolve, slug};
use crate::text::excerpt;

/// The parser's tree takes many times the room of its text. What lies beyond this is read as one
/// section.
const MAX_OUTLINED_BYTES: usize = 2 << 20;

/// Makes a page of Markdown text, which is kept as it is.
pub fn page(text: String, url: &Url) -> Page {
    let outlined = &text[..text.floor_char_boundary(MAX_OUTLINED_BYTES)];
    let mut sections = Vec::new();
    let mut links = Links::new(url);
    let mut heading = String::new();
    let mut label = String::new();
    let mut target = None;
    let parser = Parser::new_ext(outlined, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS);
    for (event, range) in parser.into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::End(TagEnd::Heading(level)) => {
                let heading = excerpt(&heading, 300);
                sections.push(Section {
                    start: range.start,
                    level: level as usize,
                    anchor: Some(slug(&heading)),
                    heading,
                });
            }
            Event::Start(Tag::Link { dest_url, .. }) if !links.is_full() => {
                target = resolve(url, &dest_url);
                label.clear();
            }
            Event::End(TagEnd::Link) => {
                // An index describes each page after its link: `- [title](url): description`.
                let rest = &outlined[range.end..outlined.floor_char_boundary(range.end + 300)];
                label.extend(rest.lines().next().filter(|line| line.starts_with(": ")));
                if let Some(target) = target.take() {
                    links.add(target, &label, "", false);
                }
            }
            Event::Text(words) | Event::Code(words) => {
                heading.push_str(&words);
                label.push_str(&words);
            }
            _ => {}
        }
    }
    let mut page = Page::plain(url, text);
    page.title = sections
        .first()
        .map(|first| first.heading.clone())
        .unwrap_or_default();
    page.body.sections = sections;
    page.links = links.finish();
    page
}

//! Recognises the pages that lead to many others, by their labels and file names.

use crate::text::terms::is_listed;

/// Labels of a page that lists all of a site, or all of its terms.
const MAPS: [&str; 16] = [
    "a z",
    "all pages",
    "alphabetical index",
    "complete table of contents",
    "concept index",
    "contents",
    "directives",
    "full table of contents",
    "function index",
    "general index",
    "index",
    "keyword index",
    "site index",
    "site map",
    "sitemap",
    "table of contents",
];
/// Words that mark a page which leads to many others, and how strongly.
const HUBS: [(&str, f64); 3] = [
    ("contents toc sitemap", 0.5),
    (
        "all reference docs documentation manual guide guides api library",
        0.35,
    ),
    (
        "tutorial tutorials faq faqs help howto howtos learn overview topics",
        0.25,
    ),
];
/// Path segments of pages that mention everything and explain nothing.
const LOW_VALUE_SEGMENTS: &str = "\
    changelog changes whatsnew release releases relnotes releaselog news genindex announcement \
    _sources _modules login signup";

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphabetic())
        .filter(|word| !word.is_empty())
}

/// Whether a link's label says that it leads to one of the site's maps.
pub fn names_a_map(label: &str) -> bool {
    if label.len() > 40 {
        return false;
    }
    let label = words(label).collect::<Vec<_>>().join(" ").to_lowercase();
    MAPS.iter()
        .any(|name| label == *name || (name.contains(' ') && label.ends_with(name)))
}

/// Whether a path is that of a sitemap or an `llms.txt`, which may link to more of its kind.
pub fn is_nested_map(path: &str) -> bool {
    let is_sitemap = path.ends_with(".xml") && path.contains("sitemap");
    is_sitemap || path.ends_with("/llms.txt") || path.contains("/_llms/")
}

/// Returns how strongly a label or a file name suggests a hub page, from 0 to 1.
pub fn strength(name: &str) -> f64 {
    let is_among = |list: &str| words(name).any(|word| is_listed(list, word));
    let hub = HUBS.iter().find(|(list, _)| is_among(list));
    hub.map_or(0.0, |(_, strength)| *strength)
}

/// Returns the segment of a path that marks a changelog or another page of little use.
pub fn low_value_segment(path: &str) -> Option<&str> {
    let is_low_value = |part: &&str| LOW_VALUE_SEGMENTS.split(' ').any(|word| word == *part);
    path.split(['/', '.', '-']).find(is_low_value)
}

//! Reads Sphinx's `searchindex.js`, which has each page's words, headings and API names.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

use crate::text::excerpt;
use crate::web::page::{Link, MAX_LINKS, Page, resolve};
use crate::web::word_index::WordIndex;

/// The headings and names of one page are kept up to this size.
const MAX_ABOUT_BYTES: usize = 30_000;

/// The content of `searchindex.js`. Its numbers are positions in `docnames`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Index {
    docnames: Vec<String>,
    titles: Vec<String>,
    terms: BTreeMap<String, Pages>,
    titleterms: BTreeMap<String, Pages>,
    alltitles: BTreeMap<String, Vec<(u32, IgnoredAny)>>,
    /// The API objects, by the prefix of their names.
    objects: BTreeMap<String, Vec<Object>>,
}

/// A function or the like: its page, three details, and its name.
type Object = (u32, IgnoredAny, IgnoredAny, IgnoredAny, String);

#[derive(Deserialize)]
#[serde(untagged)]
enum Pages {
    One(u32),
    Several(Vec<u32>),
}

/// Each page becomes a link to its `.html` file.
pub fn read(url: &Url, json: &[u8]) -> Option<Page> {
    let index: Index = serde_json::from_slice(json).ok()?;
    let mut links = Vec::new();
    for (name, title) in index.docnames.iter().zip(&index.titles).take(MAX_LINKS) {
        let target = resolve(url, &format!("./{name}.html"))?;
        links.push(Link::new(target, excerpt(title, 160)));
    }
    let mut describe = |page: u32, line: &str| {
        let link = links.get_mut(page as usize);
        if let Some(link) = link.filter(|link| link.about.len() < MAX_ABOUT_BYTES) {
            link.about.extend([&excerpt(line, 160), "\n"]);
        }
    };
    for (heading, pages) in &index.alltitles {
        let heading = excerpt(heading, 160);
        pages.iter().for_each(|(page, _)| describe(*page, &heading));
    }
    for (prefix, objects) in &index.objects {
        let owner = excerpt(prefix.rsplit('.').next().unwrap_or_default(), 160);
        for (page, .., name) in objects {
            describe(*page, format!("{owner}.{name}").trim_start_matches('.'));
        }
    }

    let mut words = WordIndex::default();
    words.sizes = vec![0; links.len()];
    for (word, pages) in index.terms.iter().chain(&index.titleterms) {
        let word = word.to_lowercase();
        match pages {
            Pages::One(page) => words.add(&word, *page),
            Pages::Several(pages) => pages.iter().for_each(|page| words.add(&word, *page)),
        }
    }
    Some(Page {
        links,
        words,
        ..Page::plain(url, String::new())
    })
}

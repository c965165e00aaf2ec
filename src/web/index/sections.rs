//! Reads the search index of MkDocs or Documenter, which has the text of each section.

use serde::Deserialize;
use url::Url;

use crate::text::{excerpt, terms};
use crate::web::page::{Link, MAX_LINKS, Page, resolve};
use crate::web::word_index::WordIndex;

#[derive(Deserialize)]
struct Index {
    docs: Vec<Section>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Section {
    location: String,
    title: String,
    text: String,
}

/// Makes a link of each section. The sections' locations are relative to `root`.
pub fn read(url: &Url, root: &Url, json: &[u8]) -> Option<Page> {
    let index: Index = serde_json::from_slice(json).ok()?;
    let mut links = Vec::new();
    let mut words = WordIndex::default();
    for section in index.docs.iter().take(MAX_LINKS) {
        let Some(target) = resolve(root, &format!("./{}", section.location)) else {
            continue;
        };
        let position = links.len() as u32;
        links.push(Link::new(target, excerpt(&section.title, 160)));
        words.sizes.push(0);
        for text in [&section.title, &section.text] {
            terms::for_each(text, |word| words.add(word, position));
        }
    }
    Some(Page {
        links,
        words,
        ..Page::plain(url, String::new())
    })
}

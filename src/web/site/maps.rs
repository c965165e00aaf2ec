//! Decides which of a site's maps to read: its search index, `llms.txt`, general index or sitemap.

use std::collections::{HashSet, VecDeque};

use url::Url;

use super::frontier::Frontier;
use super::hubs::is_nested_map;
use super::scope::{folder, page_key};
use crate::web::Page;

const MAX_MAPS: usize = 8;
/// At most this many of the maps are HTML pages, such as a table of contents.
const MAX_LINKED_MAPS: usize = 3;

/// The maps of one search.
#[derive(Default)]
pub struct Maps {
    search_index: Option<Url>,
    /// A search index lists every page, so no other map is read once it has been understood.
    is_complete: bool,
    /// Addresses at which a site may have a map, though no page says so.
    guesses: VecDeque<Url>,
    requested: HashSet<String>,
    linked_maps: usize,
}

impl Maps {
    /// Lists the maps to try for a search from this page. `sitemaps` are those of robots.txt.
    pub fn of(start: &Page, sitemaps: Vec<Url>, frontier: &mut Frontier) -> Self {
        let own_folder = folder(&start.url);
        let beside = |name: &str| start.url.join(&format!("{own_folder}{name}"));
        let mut guesses = VecDeque::from_iter(beside("llms.txt"));
        guesses.extend(start.url.join("/llms.txt"));
        // The sitemap whose address is most like the start's is likeliest to have its pages.
        let is_near = |url: &Url| url.path().starts_with(&own_folder);
        let named = sitemaps
            .iter()
            .find(|url| is_near(url))
            .or(sitemaps.first());
        guesses.extend(named.cloned().or_else(|| beside("sitemap.xml").ok()));
        frontier.maps.extend(start.hints.maps.iter().cloned());
        Self {
            search_index: start.hints.search_index.clone(),
            guesses,
            requested: HashSet::from([page_key(start.url.as_str()).to_owned()]),
            ..Self::default()
        }
    }

    /// Records a map that has been read.
    pub fn note(&mut self, map: &Page) {
        self.is_complete |= !map.words.sizes.is_empty();
    }

    /// Returns up to `count` maps to read now.
    pub fn take(&mut self, frontier: &mut Frontier, count: usize) -> Vec<Url> {
        if let Some(index) = self
            .search_index
            .take()
            .filter(|url| frontier.is_on_site(url))
        {
            return vec![index];
        }
        let mut taken = Vec::new();
        while !self.is_complete
            && taken.len() < count
            && self.requested.len() <= MAX_MAPS
            && let Some(url) = frontier
                .maps
                .pop_front()
                .or_else(|| self.guesses.pop_front())
        {
            let is_linked = !is_nested_map(url.path());
            let has_room = !is_linked || self.linked_maps < MAX_LINKED_MAPS;
            if has_room
                && frontier.is_on_site(&url)
                && self.requested.insert(page_key(url.as_str()).into())
            {
                self.linked_maps += usize::from(is_linked);
                frontier.mark_taken(&url);
                taken.push(url);
            }
        }
        taken
    }
}

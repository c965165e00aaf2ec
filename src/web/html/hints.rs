//! Reads what a page's markup says of other URLs: where it has moved, and where its site's maps
//! are.

use dom_query::{Document, NodeRef};
use url::Url;

use super::render::PageUrls;
use crate::web::page::{Hints, is_same_page, resolve};

/// A refresh is followed if it is immediate, or if the page has no more text than this.
const MAX_STUB_CHARS: usize = 500;

/// For each generator: a part of the address of one of its scripts, which begins at the site's
/// root, and the place of its search index under that root.
const SEARCH_INDEXES: [(&str, &str); 6] = [
    ("_static/documentation_options.js", "searchindex.js"),
    ("_static/doctools.js", "searchindex.js"),
    ("search/main.js", "search/search_index.json"),
    ("assets/javascripts/bundle.", "search/search_index.json"),
    ("js/theme_extra.js", "search/search_index.json"),
    ("assets/documenter.js", "search_index.js"),
];

/// What a `<meta http-equiv="refresh">` asks for.
pub struct Refresh {
    is_immediate: bool,
    pub target: String,
}

/// Reads an element that sends the reader to another URL.
pub fn refresh_of(meta: NodeRef) -> Option<Refresh> {
    meta.attr("http-equiv")
        .filter(|name| name.trim().eq_ignore_ascii_case("refresh"))?;
    let content = meta.attr("content")?;
    let (delay, rest) = content.trim().split_once([';', ',', ' '])?;
    let rest = rest.trim_start_matches([';', ',', ' ']);
    let named = rest
        .split_once('=')
        .filter(|(name, _)| name.trim().eq_ignore_ascii_case("url"));
    let target = named.map_or(rest, |(_, target)| target);
    let needs_no_scripts = meta.parent().is_some_and(|it| it.has_name("noscript"));
    Some(Refresh {
        is_immediate: delay.parse::<f32>().ok()? < 1.0 && !needs_no_scripts,
        target: target.trim().trim_matches(['\'', '"']).into(),
    })
}

/// Reads the hints of a page that still has its scripts and `link` elements.
pub fn read(document: &Document, urls: PageUrls) -> Hints {
    let maps = document.select("link[rel=index i][href], link[rel=contents i][href]");
    let maps = maps.iter().take(4);
    Hints {
        moved_to: moved_to(document, urls),
        search_index: search_index(document, urls.base),
        maps: maps
            .filter_map(|link| resolve(urls.base, &link.attr("href")?))
            .collect(),
    }
}

fn moved_to(document: &Document, urls: PageUrls) -> Option<Url> {
    let metas = document.select("meta[http-equiv]");
    let refresh = metas.nodes().iter().copied().find_map(refresh_of)?;
    let target = resolve(urls.base, &refresh.target)?;
    let is_elsewhere = !is_same_page(&target, urls.own);
    let is_stub = || {
        let body = document.body();
        body.is_none_or(|body| body.normalized_char_count() <= MAX_STUB_CHARS)
    };
    (is_elsewhere && (refresh.is_immediate || is_stub())).then_some(target)
}

fn search_index(document: &Document, base: &Url) -> Option<Url> {
    document.select("script[src]").iter().find_map(|script| {
        let source = script.attr("src")?;
        let place =
            |(script, index)| Some(format!("{}{index}", source.split_once::<&str>(script)?.0));
        resolve(base, &SEARCH_INDEXES.into_iter().find_map(place)?)
    })
}

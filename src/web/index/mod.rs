//! Reads the files in which sites list their own pages: sitemaps, and their generators' search
//! indexes.

mod sections;
mod sitemap;
mod sphinx;

use url::Url;

use super::page::Page;

/// Reads a file by its name. It is `None` for any other file, and for one that cannot be
/// understood.
pub fn read(url: &Url, body: &[u8]) -> Option<Page> {
    // A script holds its index as one JSON object.
    let json = || {
        let start = body.iter().position(|byte| *byte == b'{')?;
        body.get(start..=body.iter().rposition(|byte| *byte == b'}')?)
    };
    match url.path().rsplit('/').next()? {
        "searchindex.js" => sphinx::read(url, json()?),
        "search_index.json" => sections::read(url, &url.join("..").ok()?, json()?),
        "search_index.js" => sections::read(url, url, json()?),
        name if name.ends_with(".xml") => Some(sitemap::read(url, &String::from_utf8_lossy(body))),
        _ => None,
    }
}

//! Decides which URLs a search may read, and which of them are the same page.

use url::Url;

use crate::web::page::without_fragment;

const NOT_PAGES: &str = "7z avi bz2 css deb dmg eot epub exe gif gz ico iso jar jpeg jpg js mov \
                         mp3 mp4 msi png rpm svg tar tgz ttf wasm webm webp whl woff woff2 xz zip";

/// How far from its starting URL a search may go.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The whole host.
    Site,
    /// Only what is under the starting URL's folder.
    Folder,
}

impl Scope {
    /// Whether a search that began at `start` may read `url`.
    pub fn contains(self, start: &Url, url: &Url) -> bool {
        let is_same_site = bare_host(start) == bare_host(url) && start.port() == url.port();
        is_same_site
            && (self == Self::Site || format!("{}/", url.path()).starts_with(&folder(start)))
    }
}

fn bare_host(url: &Url) -> Option<&str> {
    url.host_str().map(|host| host.trim_start_matches("www."))
}

/// Returns the path of the folder that a URL names, or that holds its file.
pub fn folder(url: &Url) -> String {
    let (parent, last) = url.path().rsplit_once('/').unwrap_or_default();
    let is_file = last
        .rsplit_once('.')
        .is_some_and(|(_, extension)| extension.starts_with(char::is_alphabetic));
    if last.is_empty() || is_file {
        format!("{parent}/")
    } else {
        format!("{parent}/{last}/")
    }
}

/// Returns a key that is the same for all spellings of a page's URL.
pub fn page_key(url: &str) -> &str {
    let url = without_fragment(url)
        .split_once("://")
        .map_or(url, |(_, rest)| rest)
        .trim_start_matches("www.");
    url.trim_end_matches(".md")
        .trim_end_matches(".html")
        .trim_end_matches("/index")
        .trim_end_matches('/')
}

/// Whether a path may be that of a page, and not of an image, an archive or the like.
pub fn is_page(path: &str) -> bool {
    path.rsplit_once('.')
        .is_none_or(|(_, extension)| !NOT_PAGES.split(' ').any(|known| known == extension))
}

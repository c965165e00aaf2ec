//! Holds a downloaded page as text, with its outline and its links.

use std::collections::{HashMap, HashSet};

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::text::excerpt;

const MAX_LINKS: usize = 20_000;
const MAX_LINK_BYTES: usize = 2048;

// How much of a page to read. Doc comments here would show in the published schema of `fetch`.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Main,
    Page,
    Raw,
}

/// A downloaded page, converted to text.
pub struct Page {
    /// The page came from here, after any redirects.
    pub url: Url,
    pub title: String,
    pub is_html: bool,
    pub body: Body,
    /// These come from the whole page, in its order.
    pub links: Vec<Link>,
}

/// A page's text, and the places in it that a URL can name.
#[derive(Default)]
pub struct Body {
    pub text: String,
    pub sections: Vec<Section>,
    /// The byte at which the line of each id starts.
    pub anchors: HashMap<String, usize>,
}

/// What stands under a heading or an API signature, up to the next.
pub struct Section {
    pub start: usize,
    /// 1 to 6 for a heading, and more for a signature.
    pub level: usize,
    pub heading: String,
    pub anchor: Option<String>,
}

// A link to another page. Doc comments here would show in the published schema of `fetch`.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Link {
    pub text: String,
    pub url: String,
    #[serde(skip)]
    pub is_navigation: bool,
}

impl Page {
    /// Makes a page that has no title, outline or links.
    pub fn plain(url: &Url, text: String) -> Self {
        let body = Body {
            text,
            ..Body::default()
        };
        Self {
            url: url.clone(),
            title: String::new(),
            is_html: false,
            body,
            links: Vec::new(),
        }
    }

    /// Returns the byte at which a URL's fragment starts.
    pub fn find(&self, fragment: &str) -> Option<usize> {
        let name = percent_decode_str(fragment).decode_utf8_lossy();
        let body = &self.body;
        let by_heading = || {
            body.sections
                .iter()
                .find(|section| slug(&section.heading) == slug(&name))
        };
        let by_id = body
            .anchors
            .get(&*name)
            .or_else(|| body.anchors.get(fragment));
        by_id.copied().or_else(|| Some(by_heading()?.start))
    }

    /// Estimates the memory that the page takes.
    pub fn bytes(&self) -> usize {
        const OVERHEAD: usize = 100;
        let Body {
            text,
            sections,
            anchors,
        } = &self.body;
        let link_bytes = |link: &Link| OVERHEAD + link.text.len() + link.url.len();
        let section_bytes = |section: &Section| 2 * OVERHEAD + section.heading.len();
        let links: usize = self.links.iter().map(link_bytes).sum();
        let sections: usize = sections.iter().map(section_bytes).sum();
        let anchors: usize = anchors.keys().map(|id| OVERHEAD + id.len()).sum();
        10 * OVERHEAD + text.capacity() + links + sections + anchors
    }
}

/// Returns the id that Markdown renderers give a heading.
pub fn slug(heading: &str) -> String {
    let is_dropped = |c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_');
    heading
        .to_lowercase()
        .replace(' ', "-")
        .replace(is_dropped, "")
}

/// Returns a link's absolute target, if that is http or https.
pub fn resolve(base: &Url, href: &str) -> Option<Url> {
    base.join(href).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_LINK_BYTES
    })
}

/// Returns a URL up to its `#`.
pub fn without_fragment(url: &str) -> &str {
    url.split_once('#').map_or(url, |(page, _)| page)
}

/// Gathers unique, labelled links to other pages.
pub struct Links<'a> {
    own: &'a Url,
    seen: HashSet<String>,
    labelled: Vec<Link>,
    bare: Vec<BareLink>,
}

/// A link whose label has no words.
struct BareLink {
    url: Url,
    is_navigation: bool,
}

impl<'a> Links<'a> {
    /// Starts the list for the page at `own`.
    pub fn new(own: &'a Url) -> Self {
        Self {
            own,
            seen: HashSet::new(),
            labelled: Vec::new(),
            bare: Vec::new(),
        }
    }

    /// Whether further links would be dropped.
    pub fn is_full(&self) -> bool {
        self.labelled.len() + self.bare.len() >= MAX_LINKS
    }

    /// Adds a link, unless it is known already or leads to the page itself.
    pub fn add(&mut self, url: Url, label: &str, is_navigation: bool) {
        if self.is_full() || without_fragment(url.as_str()) == without_fragment(self.own.as_str()) {
            return;
        }
        let text = excerpt(label, 160);
        if !text.contains(char::is_alphanumeric) {
            self.bare.push(BareLink { url, is_navigation });
        } else if self.seen.insert(url.to_string()) {
            self.labelled.push(Link {
                text,
                url: url.into(),
                is_navigation,
            });
        }
    }

    /// Returns the links. A link that no anchor labelled is named by the end of its path.
    pub fn finish(mut self) -> Vec<Link> {
        for BareLink { url, is_navigation } in self.bare {
            let name = url
                .path()
                .rsplit('/')
                .find(|part| !part.is_empty())
                .or(url.host_str())
                .unwrap_or_default();
            let text = excerpt(&percent_decode_str(name).decode_utf8_lossy(), 160);
            if self.seen.insert(url.to_string()) {
                self.labelled.push(Link {
                    text,
                    url: url.into(),
                    is_navigation,
                });
            }
        }
        self.labelled
    }
}

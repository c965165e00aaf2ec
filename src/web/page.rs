//! Holds a downloaded page as text, with its outline and its links.

use std::collections::HashMap;
use std::sync::OnceLock;

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::word_index::WordIndex;
use crate::text::{CharIndex, excerpt};

/// The links of a page beyond this number are dropped.
pub const MAX_LINKS: usize = 20_000;
const MAX_LINK_BYTES: usize = 2048;
const MAX_ABOUT_BYTES: usize = 2000;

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
    /// This many redirects and refreshes led to it.
    pub redirects: usize,
    pub title: String,
    pub is_html: bool,
    pub body: Body,
    /// The links of the whole page, in its order, even if `body` is only the main content.
    pub links: Vec<Link>,
    pub hints: Hints,
    /// Which of the links lead to which words, if this is a site's search index.
    pub words: WordIndex,
}

/// What a page's markup says of other URLs.
#[derive(Default)]
pub struct Hints {
    /// The target of a `<meta>` refresh, if the page only forwards its reader.
    pub moved_to: Option<Url>,
    /// The index by which the site searches itself.
    pub search_index: Option<Url>,
    /// The site's general index and table of contents.
    pub maps: Vec<Url>,
}

/// A page's text, and the places in it that a URL can name.
#[derive(Default)]
pub struct Body {
    pub text: String,
    pub sections: Vec<Section>,
    /// The byte at which the line of each id starts.
    pub anchors: HashMap<String, usize>,
    pub(super) char_index: OnceLock<CharIndex>,
}

impl Body {
    /// Returns the character index of the text, which must not change afterwards.
    pub fn char_index(&self) -> &CharIndex {
        self.char_index.get_or_init(|| CharIndex::of(&self.text))
    }
}

/// Sections from this level on are the terms of a definition list.
pub const TERM_LEVEL: usize = 7;

/// The text from one heading or defined term to the next. The text after a definition list is a
/// section with no heading.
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
    // The link's further labels and the words around it, with a line for each.
    #[serde(skip)]
    pub about: String,
}

impl Link {
    /// Makes a link that has only a URL and a label.
    pub fn new(url: Url, text: String) -> Self {
        Self {
            text,
            url: url.into(),
            is_navigation: false,
            about: String::new(),
        }
    }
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
            redirects: 0,
            title: String::new(),
            is_html: false,
            body,
            links: Vec::new(),
            hints: Hints::default(),
            words: WordIndex::default(),
        }
    }

    /// Returns the byte at which a URL's fragment starts.
    pub fn find(&self, fragment: &str) -> Option<usize> {
        let name = percent_decode_str(fragment).decode_utf8_lossy();
        let body = &self.body;
        let by_heading = || {
            body.sections.iter().find(|section| {
                !section.heading.is_empty() && slug(&section.heading) == slug(&name)
            })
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
            ..
        } = &self.body;
        let link_bytes =
            |link: &Link| OVERHEAD + link.text.len() + link.url.len() + link.about.len();
        let section_bytes = |section: &Section| 2 * OVERHEAD + section.heading.len();
        let links: usize = self.links.iter().map(link_bytes).sum();
        let sections: usize = sections.iter().map(section_bytes).sum();
        let anchors: usize = anchors.keys().map(|id| OVERHEAD + id.len()).sum();
        10 * OVERHEAD + text.capacity() + links + sections + anchors + self.words.bytes()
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

/// Whether two URLs differ at most in their fragments.
pub fn is_same_page(one: &Url, other: &Url) -> bool {
    without_fragment(one.as_str()) == without_fragment(other.as_str())
}

/// Gathers unique, labelled links to other pages.
pub struct Links<'a> {
    own: &'a Url,
    /// Each URL's place in `labelled`.
    positions: HashMap<String, usize>,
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
            positions: HashMap::new(),
            labelled: Vec::new(),
            bare: Vec::new(),
        }
    }

    /// Whether further links would be dropped.
    pub fn is_full(&self) -> bool {
        self.labelled.len() + self.bare.len() >= MAX_LINKS
    }

    /// Adds a link, unless it leads to the page itself. `around` is the text in which it stands.
    pub fn add(&mut self, url: Url, label: &str, around: &str, is_navigation: bool) {
        if self.is_full() || is_same_page(&url, self.own) {
            return;
        }
        let text = excerpt(label, 160);
        if !text.contains(char::is_alphanumeric) {
            return self.bare.push(BareLink { url, is_navigation });
        }
        let around = excerpt(around, 300);
        let link = self.entry(url, &text, is_navigation);
        let line = if around.len() > text.len() {
            around
        } else {
            text
        };
        if line != link.text && link.about.len() < MAX_ABOUT_BYTES && !link.about.contains(&line) {
            link.about.extend([&line, "\n"]);
        }
    }

    /// Returns the link to this URL. If there is none, it is added with this label.
    fn entry(&mut self, url: Url, text: &str, is_navigation: bool) -> &mut Link {
        let position = *self
            .positions
            .entry(url.to_string())
            .or_insert(self.labelled.len());
        if position == self.labelled.len() {
            self.labelled.push(Link {
                is_navigation,
                ..Link::new(url, text.into())
            });
        }
        &mut self.labelled[position]
    }

    /// Returns the links. A link that no anchor labelled is named by the end of its path.
    pub fn finish(mut self) -> Vec<Link> {
        for BareLink { url, is_navigation } in std::mem::take(&mut self.bare) {
            let name = url
                .path()
                .rsplit('/')
                .find(|part| !part.is_empty())
                .or(url.host_str())
                .unwrap_or_default();
            let text = excerpt(&percent_decode_str(name).decode_utf8_lossy(), 160);
            self.entry(url, &text, is_navigation);
        }
        self.labelled
    }
}

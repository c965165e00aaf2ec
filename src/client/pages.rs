//! Joins the pages of a list, however oddly a server cuts them.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

use crate::protocol::{Json, Object};
use crate::text::quote;

const MAX_ITEMS: usize = 50_000;
const MAX_BYTES: usize = 64 << 20;
/// The catalog reads each item into a tree, which may take thirty times its size.
const MAX_ITEM_BYTES: usize = 2 << 20;
/// A list has ended when this many pages in a row bring nothing new, whatever their cursors.
const MAX_STALE_PAGES: usize = 100;
/// An item is identified by the first of these keys that it has.
const ID_KEYS: [&str; 4] = ["uri", "uriTemplate", "taskId", "name"];

/// A server's list.
#[derive(Default)]
pub struct Listed {
    pub items: Vec<Json>,
    /// Why the list may not be whole.
    pub problem: Option<String>,
}

/// The pages so far.
#[derive(Default)]
pub struct Pages {
    pub listed: Listed,
    bytes: usize,
    names: HashSet<Vec<u8>>,
    /// The digests of the cursors so far, since a cursor may be as large as a page.
    cursors: HashSet<[u8; 32]>,
    stale_pages: usize,
}

impl Pages {
    /// Takes a page whose items are under `key`, and gives the cursor to ask with next, if any.
    pub fn add(&mut self, mut page: Object, key: &str) -> Option<Json> {
        let items = page.remove(key).and_then(Json::into_array);
        let mut names = Vec::new();
        self.stale_pages += 1;
        for item in items.into_iter().flatten() {
            let Some(fields) = item.object() else {
                continue;
            };
            if item.size() > MAX_ITEM_BYTES {
                let name = quote(&fields.text("name").unwrap_or_default(), 100);
                self.listed.problem = Some(format!("{name:?} is left out: it is over 2 MiB"));
                continue;
            }
            // Only repeats from earlier pages are dropped. The catalog reports one within a page.
            let name = ID_KEYS.iter().find_map(|key| fields.get(key));
            let name = name.unwrap_or(&item).to_vec();
            if self.names.contains(&name) {
                continue;
            }
            self.bytes += item.size();
            if self.listed.items.len() == MAX_ITEMS || self.bytes > MAX_BYTES {
                self.listed.problem = Some(format!(
                    "its later {key} are left out: a list may hold {MAX_ITEMS} items and 64 MiB"
                ));
                return None;
            }
            names.push(name);
            self.stale_pages = 0;
            self.listed.items.push(item.detached());
        }
        self.names.extend(names);
        // An empty cursor is valid. A server that means "no more" by it repeats it, which ends the
        // list.
        let cursor = page
            .remove("nextCursor")
            .filter(|cursor| !cursor.is_null())?;
        let is_new = self.cursors.insert(Sha256::digest(cursor.to_vec()).into());
        let goes_on = is_new && self.stale_pages < MAX_STALE_PAGES;
        goes_on.then(|| cursor.detached())
    }
}

//! Compares what an upstream lists with what was accepted of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CONNECT_TOOL, Listing};
use crate::protocol::Json;

/// An upstream's definitions and instructions. Its JSON is a part of the store's format.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
pub struct Accepted {
    /// Each tool's definition as the upstream wrote it, by the upstream's own name.
    tools: BTreeMap<String, String>,
    pub(super) instructions: Option<String>,
}

/// One tool that was added, changed or removed, or the instructions. This is stored too.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Difference {
    /// It is `None` for the instructions.
    pub tool: Option<String>,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Which definitions of a source are served.
#[derive(Clone)]
pub enum Served {
    AsListed,
    /// It is under review, and what was accepted of it is not known yet.
    Nothing,
    Accepted(Arc<Accepted>),
}

impl PartialEq for Served {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Accepted(ours), Self::Accepted(theirs)) => Arc::ptr_eq(ours, theirs),
            (Self::AsListed, Self::AsListed) | (Self::Nothing, Self::Nothing) => true,
            _ => false,
        }
    }
}

impl Listing {
    /// Yields the upstream's own tools with their names.
    fn named_tools(&self) -> impl Iterator<Item = (String, &Json)> {
        let named = self.tools.iter().filter_map(|definition| {
            Some((definition.object()?.text("name")?.into_owned(), definition))
        });
        named.filter(|(name, _)| name != CONNECT_TOOL)
    }

    /// Whether it has anything to review. One that has not arrived has nothing.
    pub fn has_definitions(&self) -> bool {
        self.instructions.is_some() || self.named_tools().next().is_some()
    }
}

impl Accepted {
    /// Returns the accepted definition of a tool.
    pub(super) fn tool(&self, own_name: &str) -> Option<Json> {
        Json::parse(self.tools.get(own_name)?.clone().into()).ok()
    }

    /// Returns how these lists differ from it. If they are not all that any caller is listed, a
    /// tool that they lack has not been removed.
    pub fn differences(&self, listings: &[Arc<Listing>], are_complete: bool) -> Vec<Difference> {
        let mut found = BTreeMap::new();
        let mut listed = BTreeSet::new();
        for listing in listings {
            let is_left_out = listing.instructions.is_none() && !are_complete;
            if listing.instructions != self.instructions && !is_left_out {
                found.entry(None).or_insert(listing.instructions.clone());
            }
            let mut seen = BTreeSet::new();
            for (name, definition) in listing.named_tools() {
                let is_accepted = || self.tool(&name).is_some_and(|it| is_same(&it, definition));
                if seen.insert(name.clone()) && !is_accepted() {
                    found
                        .entry(Some(name))
                        .or_insert(Some(definition.to_string()));
                }
            }
            listed.extend(seen);
        }
        if are_complete && !listings.is_empty() {
            let removed = self.tools.keys().filter(|name| !listed.contains(*name));
            found.extend(removed.map(|name| (Some(name.clone()), None)));
        }
        let difference = |(tool, after): (Option<String>, _)| Difference {
            before: match &tool {
                Some(name) => self.tools.get(name).cloned(),
                None => self.instructions.clone(),
            },
            tool,
            after,
        };
        found.into_iter().map(difference).collect()
    }

    pub fn accept(&mut self, differences: &[Difference]) {
        for Difference { tool, after, .. } in differences.iter().cloned() {
            match (tool, after) {
                (Some(name), Some(definition)) => _ = self.tools.insert(name, definition),
                (Some(name), None) => _ = self.tools.remove(&name),
                (None, instructions) => self.instructions = instructions,
            }
        }
    }
}

/// The order of members, spaces and escapes do not count.
fn is_same(accepted: &Json, listed: &Json) -> bool {
    accepted == listed
        || accepted
            .canonical()
            .is_some_and(|it| Some(it) == listed.canonical())
}

impl Difference {
    /// Returns `added`, `changed` or `removed`.
    pub fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        }
    }

    /// Returns the tool's name, or "the instructions".
    pub fn subject(&self) -> &str {
        self.tool.as_deref().unwrap_or("the instructions")
    }
}

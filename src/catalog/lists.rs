//! Gathers one source's current lists, so that the names in the settings can be checked.

use std::sync::Arc;

use super::{Entry, Naming, Part};

/// The lists of one source that are in use. A source may keep one for each caller or kind of
/// client.
pub struct Lists<'a> {
    pub naming: &'a Naming,
    pub parts: Vec<Arc<Part>>,
    /// Whether the source has answered anybody.
    pub have_arrived: bool,
    /// Whether the lists are complete, so that a tool which is in none of them does not exist.
    pub are_conclusive: bool,
}

impl Lists<'_> {
    /// The tools that some caller can be given.
    pub fn tools(&self) -> impl Iterator<Item = &Entry> {
        self.parts.iter().flat_map(|part| part.tools.iter())
    }

    /// The tools that the settings, or the source itself, leave out.
    pub fn filtered_tools(&self) -> impl Iterator<Item = &Entry> {
        self.parts.iter().flat_map(|part| &part.filtered_tools)
    }

    /// The tools that are offered, and those that are left out.
    pub fn every_tool(&self) -> impl Iterator<Item = &Entry> {
        self.parts.iter().flat_map(|part| part.every_tool())
    }
}

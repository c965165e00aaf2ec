//! What one source has listed so far, as evidence of which tools it has.

use std::sync::Arc;

use super::{Entry, Mount, Part};
use crate::sources::Phase;

/// The lists of one source that are in use. A source may keep one for each caller or kind of client.
pub struct Lists<'a> {
    pub mount: &'a Mount,
    pub parts: Vec<Arc<Part>>,
    /// Whether it has answered anybody.
    pub have_arrived: bool,
}

impl<'a> Lists<'a> {
    pub(super) fn of(mount: &'a Mount) -> Self {
        // This indexes the usual list, which no request may have needed yet.
        mount.current(None);
        let mut parts = mount.parts_in_use();
        parts.retain(|part| part.every_tool().any(|tool| tool.connects.is_none()));
        let phase = mount.upstream.as_ref().map(|it| it.health().phase);
        let has_answered = matches!(phase, None | Some(Phase::Ready | Phase::Failing));
        Self {
            mount,
            have_arrived: !parts.is_empty() || (has_answered && !mount.lists_differ_by_caller),
            parts,
        }
    }

    /// Whether a tool that is in none of them does not exist.
    pub fn are_conclusive(&self) -> bool {
        self.have_arrived && !self.mount.lists_differ_by_caller
    }

    /// The tools that some caller can be given.
    pub fn tools(&self) -> impl Iterator<Item = &Entry> {
        self.parts.iter().flat_map(|part| part.tools.iter())
    }

    /// The tools that the settings, or the source itself, leave out.
    pub fn filtered_tools(&self) -> impl Iterator<Item = &Entry> {
        self.parts.iter().flat_map(|part| &part.filtered_tools)
    }

    /// The tools of both kinds.
    pub fn every_tool(&self) -> impl Iterator<Item = &Entry> {
        self.parts.iter().flat_map(|part| part.every_tool())
    }
}

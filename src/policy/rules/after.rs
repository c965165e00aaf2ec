//! Decides a rule's `after`, from the results that its caller has had.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::audit::time_text;
use crate::catalog::{Entry, Naming, Namings};
use crate::settings::{Patterns, ToolName};

const MILLIS_A_MINUTE: i64 = 60_000;

/// Where a result has come from. Its JSON is a part of the store's format.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Provenance {
    /// A tool, by its public, its former and its spelled-out name.
    Tool(String, String, String),
    /// A resource, a prompt or a task of this upstream. It counts as from any of its tools.
    Upstream(String),
    /// One of the shared files. It counts as from any of the tools that read them.
    Files,
}

impl Provenance {
    pub fn of(tool: &Entry) -> Self {
        let name = tool.name();
        Self::Tool(
            name.public.into(),
            name.former.into(),
            name.spelled_out.into(),
        )
    }

    pub fn of_source(naming: &Naming) -> Self {
        naming
            .upstream()
            .map_or(Self::Files, |name| Self::Upstream(name.into()))
    }

    /// Whether a rule's `tools` or `after` may mean it.
    pub fn is_among(&self, tools: &Patterns, namings: &Namings) -> bool {
        match self {
            Self::Tool(public, former, spelled_out) => tools.restricts(ToolName {
                public,
                former,
                spelled_out,
            }),
            Self::Upstream(name) => {
                let mut namings = namings.upstreams().filter(|it| *it.source == **name);
                namings.any(|naming| naming.may_be_restricted_by(tools))
            }
            Self::Files => crate::files::TOOLS
                .iter()
                .any(|name| tools.restricts((*name).into())),
        }
    }
}

impl fmt::Display for Provenance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tool(public, ..) => formatter.write_str(public),
            Self::Upstream(name) => write!(formatter, "a resource, prompt or task of {name}"),
            Self::Files => formatter.write_str("a shared file"),
        }
    }
}

/// A result that a caller has had.
pub struct Exposure {
    pub provenance: Provenance,
    /// In milliseconds since 1970.
    pub at: i64,
}

/// The results that one caller has had lately, the latest first.
#[derive(Default)]
pub struct Exposures {
    pub all: Vec<Exposure>,
    /// When they were read, in milliseconds since 1970.
    pub now: i64,
}

/// A rule's `after` and `after_minutes`.
#[derive(Clone, PartialEq)]
pub struct After {
    pub tools: Patterns,
    pub minutes: u32,
}

impl After {
    pub const USUAL_MINUTES: u32 = 60;
    /// Thirty days.
    pub const MAX_MINUTES: u32 = 43_200;

    /// Returns the time before which no result counts, if these are the minutes.
    pub fn horizon(minutes: u32, now: i64) -> i64 {
        now - i64::from(minutes) * MILLIS_A_MINUTE
    }

    /// Says which result makes the rule apply, and until when, if one does.
    pub fn cause(&self, exposures: &Exposures, namings: &Namings) -> Option<String> {
        let horizon = Self::horizon(self.minutes, exposures.now);
        let mut recent = exposures.all.iter().filter(|it| it.at > horizon);
        let Exposure { provenance, at } =
            recent.find(|it| it.provenance.is_among(&self.tools, namings))?;
        let millis_left = at - horizon;
        let to_the_second = |millis: i64| format!("{:.19}Z", time_text(millis * 1000));
        Some(format!(
            "a result came from {provenance} at {}. That ends at {}, in {} minutes",
            to_the_second(*at),
            to_the_second(exposures.now + millis_left),
            (millis_left + MILLIS_A_MINUTE - 1) / MILLIS_A_MINUTE,
        ))
    }
}

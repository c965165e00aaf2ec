//! Describes a restriction that matches nothing, and the tools that are withheld because of it.

use std::collections::HashSet;
use std::sync::Arc;

use crate::auth::Caller;
use crate::catalog::{Entry, Naming};
use crate::settings::{Patterns, Scope};

/// The callers whom a restriction concerns.
#[derive(Clone)]
pub enum Concerned {
    Everyone,
    /// The `callers` of a rule.
    Callers(Patterns),
    /// Those who have a tool only through the key, scope or group in this table.
    Grant(String),
    /// Those who have a tool only because it says that it changes nothing.
    ReadOnlyGrants,
    /// Those who call through this view.
    View(String),
}

impl Concerned {
    fn includes(&self, caller: &Caller, through: &Scope) -> bool {
        match self {
            Self::Everyone => true,
            Self::Callers(callers) => caller.is_among(callers),
            Self::Grant(key) => through.key == *key,
            Self::ReadOnlyGrants => through.read_only,
            Self::View(name) => caller.view.as_deref() == Some(name),
        }
    }

    /// Returns the end of a sentence that begins "The tools are withheld".
    pub fn in_words(&self) -> &'static str {
        match self {
            Self::Everyone => "from everyone",
            Self::Callers(_) => "from the rule's callers",
            Self::Grant(_) => "from that grant",
            Self::ReadOnlyGrants => "from read-only grants",
            Self::View(_) => "from that view",
        }
    }
}

/// For each of some lists, the upstream's own names for its tools.
pub type KnownNames = Vec<Arc<HashSet<String>>>;

/// Which tools of a source are withheld.
#[derive(Clone)]
pub enum Withheld {
    Nothing,
    All,
    AllBut(KnownNames),
    /// The tools with these names at their upstream.
    Only(Arc<HashSet<String>>),
    /// Those that a rule with these `tools` covers.
    CoveredBy(Patterns),
}

impl Withheld {
    /// Returns `Only` for these tools, or `None` if there are none.
    pub fn only<'a>(tools: impl Iterator<Item = &'a Entry>) -> Option<Self> {
        let names: HashSet<_> = tools.map(|tool| tool.own_name.clone()).collect();
        (!names.is_empty()).then(|| Self::Only(names.into()))
    }

    pub fn includes(&self, tool: &Entry) -> bool {
        match self {
            Self::Nothing => false,
            Self::All => true,
            Self::AllBut(known) => !known.iter().any(|names| names.contains(&tool.own_name)),
            Self::Only(names) => names.contains(&tool.own_name),
            Self::CoveredBy(tools) => tools.restricts(tool.name()),
        }
    }
}

/// Why a tool is withheld.
pub struct Cause {
    /// Where the restriction is set, such as `rules[0]`.
    pub key: String,
    pub sentence: String,
}

/// What the operator is told of a restriction that matches nothing.
pub struct Report {
    /// The upstream whose tools it is about, unless they are our own.
    pub upstream: Option<String>,
    pub sentence: String,
    /// Whether any tool is withheld. If none is, the report is only a warning.
    pub withholds: bool,
}

/// What one restriction withholds of one source's tools.
pub struct Finding {
    /// Where the restriction is set.
    pub key: String,
    pub sentence: String,
    pub concerned: Concerned,
    /// `None` stands for the built-in and the declared tools.
    pub upstream: Option<String>,
    pub withheld: Withheld,
}

impl Finding {
    pub fn withholds(&self) -> bool {
        !matches!(self.withheld, Withheld::Nothing)
    }

    /// Returns what a refused caller is told.
    pub fn cause(&self) -> Cause {
        Cause {
            key: self.key.clone(),
            sentence: self.sentence.clone(),
        }
    }

    pub fn report(&self) -> Report {
        Report {
            upstream: self.upstream.clone(),
            sentence: self.sentence.clone(),
            withholds: self.withholds(),
        }
    }
}

/// Returns the finding that withholds a tool from a caller. The caller keeps the tool if any one of
/// their scopes allows it and has no finding against it.
pub fn against<'a>(
    findings: &'a [Finding],
    caller: &Caller,
    naming: &Naming,
    tool: &Entry,
) -> Option<&'a Finding> {
    if findings.is_empty() {
        return None;
    }
    let mut first = None;
    for scope in caller.grant.scopes_allowing(tool.name(), tool.is_read_only) {
        let finding = findings.iter().find(|finding| {
            finding.upstream.as_deref() == naming.upstream()
                && finding.concerned.includes(caller, scope)
                && finding.withheld.includes(tool)
        })?;
        first = first.or(Some(finding));
    }
    first
}

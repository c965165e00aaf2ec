//! Gathers the patterns with which the settings take tools away.

use std::collections::BTreeMap;

use super::finding::Concerned;
use crate::catalog::{Entry, Naming};
use crate::policy::Rule;
use crate::settings::{Origin, Patterns, Scope, Settings, Spec, UpstreamSpec};

/// A pattern without its `!`. The variant says which of a tool's names it is compared with.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pattern {
    /// It matches the public name of any source's tool.
    Public(String),
    /// It stands in this upstream's `tools`.
    InUpstream { upstream: String, text: String },
    /// It is a key of this upstream's `overrides`, and so the exact name of a tool there.
    Overridden { upstream: String, text: String },
}

impl Pattern {
    pub fn text(&self) -> &str {
        let (Self::Public(text) | Self::InUpstream { text, .. } | Self::Overridden { text, .. }) =
            self;
        text
    }

    /// Whether it could match a tool of the upstream that has these names.
    pub fn may_match_in(&self, naming: &Naming) -> bool {
        match self {
            Self::Public(text) => naming.may_have(text),
            Self::InUpstream { upstream, .. } | Self::Overridden { upstream, .. } => {
                **upstream == *naming.source
            }
        }
    }

    /// Whether it could match a tool of any of these upstreams.
    pub fn may_match_in_any<'a>(&self, namings: impl IntoIterator<Item = &'a Naming>) -> bool {
        namings.into_iter().any(|naming| self.may_match_in(naming))
    }

    /// Whether it matches a tool of the source that has these names.
    pub fn matches(&self, tool: &Entry, naming: &Naming) -> bool {
        match self {
            Self::Public(text) => tool.name().matches_any_spelling(text),
            Self::InUpstream { text, .. } => naming.means(text, &tool.own_name, tool.name()),
            Self::Overridden { text, .. } => tool.own_name == *text,
        }
    }

    /// Returns the name of this tool with which the pattern is compared.
    pub fn name_of<'a>(&self, tool: &'a Entry) -> &'a str {
        match self {
            Self::Public(_) => &tool.names.public,
            Self::InUpstream { .. } | Self::Overridden { .. } => &tool.own_name,
        }
    }
}

/// One place in which a pattern is written.
pub struct Place {
    /// The list, such as `keys.ana.tools`.
    pub key: String,
    /// The pattern as it stands there, with any `!`.
    pub written: String,
    pub concerned: Concerned,
}

impl Place {
    /// Returns the start of a sentence about a pattern that matches no tool.
    pub fn complaint(&self) -> String {
        format!("{}: {:?} matches no tool", self.key, self.written)
    }
}

/// Every pattern that must match something, each with its places.
pub struct Restrictions {
    pub(super) places: BTreeMap<Pattern, Vec<Place>>,
}

impl Restrictions {
    /// Gathers the patterns of these settings, entries and rules.
    pub fn new(settings: &Settings, spec: &Spec, grants: &[Scope], rules: &[Rule]) -> Self {
        let mut written = Self {
            places: BTreeMap::new(),
        };
        let disabled = &settings.tools.disabled;
        written.add_list("tools.disabled", disabled, &Concerned::Everyone);
        for rule in rules.iter().filter(|rule| rule.restricts()) {
            let concerned = Concerned::Callers(rule.callers.clone());
            written.add_list(&format!("{}.tools", rule.key), &rule.tools, &concerned);
            if let Some(after) = &rule.after {
                written.add_list(&format!("{}.after", rule.key), &after.tools, &concerned);
            }
        }
        for grant in grants
            .iter()
            .filter(|it| it.tools.excluded().next().is_some())
        {
            let key = format!("{}.tools", grant.key);
            written.add_exclusions(&key, &grant.tools, &Concerned::Grant(grant.key.clone()));
        }
        for (name, view) in &spec.views {
            let key = format!("views.{name}.tools");
            written.add_exclusions(&key, &view.tools, &Concerned::View(name.clone()));
        }
        for (name, upstream) in &spec.upstreams {
            if !upstream.disabled {
                written.add_upstream(name, upstream);
            }
        }
        written
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    fn add_list(&mut self, key: &str, list: &Patterns, concerned: &Concerned) {
        for text in list.included() {
            self.add(Pattern::Public(text.into()), key, text.into(), concerned);
        }
        self.add_exclusions(key, list, concerned);
    }

    fn add_exclusions(&mut self, key: &str, list: &Patterns, concerned: &Concerned) {
        for text in list.excluded() {
            let pattern = Pattern::Public(text.into());
            self.add(pattern, key, format!("!{text}"), concerned);
        }
    }

    fn add_upstream(&mut self, name: &str, upstream: &UpstreamSpec) {
        // An editor ignores an exclusion that matches nothing, so here that is only a warning.
        let exclusions = upstream.tools.excluded();
        for text in exclusions.filter(|_| upstream.origin != Origin::Editor) {
            let pattern = Pattern::InUpstream {
                upstream: name.into(),
                text: text.into(),
            };
            let key = format!("upstreams.{name}.tools");
            self.add(pattern, &key, format!("!{text}"), &Concerned::Everyone);
        }
        // Such an override takes a tool away from the grants that are read-only.
        let overrides = upstream.overrides.iter();
        for (text, _) in overrides.filter(|(_, changes)| changes.read_only == Some(false)) {
            let pattern = Pattern::Overridden {
                upstream: name.into(),
                text: text.clone(),
            };
            let key = format!("upstreams.{name}.overrides");
            self.add(pattern, &key, text.clone(), &Concerned::ReadOnlyGrants);
        }
    }

    fn add(&mut self, pattern: Pattern, key: &str, written: String, concerned: &Concerned) {
        // A pattern that starts with `*` is for tools that may come, so it need not match yet.
        if pattern.text().starts_with('*') {
            return;
        }
        self.places.entry(pattern).or_default().push(Place {
            key: key.into(),
            written,
            concerned: concerned.clone(),
        });
    }
}

//! Rewrites a tool's definition for a view and a caller's rules. Each is built once, and shared by
//! the callers who see the tool in the same way.

use std::sync::Arc;

use parking_lot::Mutex;

use super::catalog::{Entry, portable};
use super::journey::Journey;
use super::rules::{self, Label};
use crate::limits::FairMap;
use crate::protocol::{Era, Json};
use crate::settings::{Rule, Schemas};

const MAX_KEPT_BYTES: usize = 64 << 20;
/// What a kept definition takes in memory beside its text.
const BYTES_PER_DEFINITION: usize = 300;

/// The definitions that have been rewritten under one set of settings.
pub struct ShownDefinitions(Mutex<FairMap<Key, Json>>);

/// All that a rewritten definition depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    tool: u64,
    is_for_older_client: bool,
    view: Option<Arc<str>>,
    rule_labels: Vec<Label>,
}

impl Default for ShownDefinitions {
    fn default() -> Self {
        Self(Mutex::new(FairMap::new(MAX_KEPT_BYTES)))
    }
}

/// How tools are shown to one caller in one view.
pub struct Showing<'a> {
    journey: Journey<'a>,
    /// The caller's rules, each with its label.
    rules: Vec<(&'a Rule, Label)>,
}

impl<'a> Showing<'a> {
    /// For the journey's caller and view.
    pub fn new(journey: &Journey<'a>) -> Self {
        let caller = &journey.context.caller;
        let rules = journey.snapshot.settings.rules.iter();
        let rules = rules.filter(|rule| caller.is_among(&rule.callers));
        let labelled = rules.map(|rule| (rule, rules::label(rule, caller)));
        Self {
            journey: *journey,
            rules: labelled.collect(),
        }
    }

    /// Whether rules or the view may change more of a definition than its name.
    pub fn rewrites(&self) -> bool {
        !self.rules.is_empty() || self.hides_output()
    }

    fn is_portable(&self) -> bool {
        self.journey.view.settings.schemas == Schemas::Portable
    }

    /// A result that was cut, or a schema that was simplified, would fail a client's check.
    fn hides_output(&self) -> bool {
        self.is_portable() || self.journey.view.settings.max_result_chars > 0
    }

    /// The definition of a tool that the view calls `name`.
    pub fn definition(&self, tool: &Entry, name: &str) -> Json {
        let context = self.journey.context;
        let covering = self
            .rules
            .iter()
            .filter(|(rule, _)| rules::covers(rule, tool));
        let (rules, rule_labels): (Vec<_>, Vec<_>) = covering.cloned().unzip();
        if name == tool.names.public && rules.is_empty() && !self.hides_output() {
            return tool.definition_for(context.client.era);
        }
        let label_bytes = size_of_val(&*rule_labels);
        let key = Key {
            tool: tool.id,
            is_for_older_client: context.client.era == Era::Handshake,
            view: context.caller.view.clone(),
            rule_labels,
        };
        let kept = &self.journey.snapshot.shown_definitions.0;
        if let Some(known) = kept.lock().get(&key) {
            return known.clone();
        }
        let built = self.build(tool, name, &rules);
        let bytes = built.size() + label_bytes + BYTES_PER_DEFINITION;
        kept.lock()
            .insert(&context.caller.name, key, built.clone(), bytes);
        built
    }

    fn build(&self, tool: &Entry, name: &str, rules: &[&Rule]) -> Json {
        let context = self.journey.context;
        let definition = tool.definition_for(context.client.era);
        let mut fields = definition.into_object().unwrap_or_default();
        fields.set("name", name);
        if self.hides_output() {
            fields.remove("outputSchema");
        }
        if !rules.is_empty() || self.is_portable() {
            let mut schema = rules::show(rules, tool, &mut fields, &context.caller);
            if self.is_portable() {
                schema = portable::rewrite(&schema);
            }
            fields.set("inputSchema", schema);
        }
        Json::from(fields).detached()
    }
}

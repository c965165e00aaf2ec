//! Rewrites a tool's definition for a view and a caller's rules. Each is built once, and shared by
//! the callers who see the tool in the same way.

use parking_lot::Mutex;
use smart_default::SmartDefault;

use crate::auth::Caller;
use crate::catalog::Entry;
use crate::limits::FairMap;
use crate::policy::{self, Label, Rule, View};
use crate::protocol::{Era, Json};
use crate::settings::Schemas;
use crate::sources::RequestContext;
use crate::tools::portable;

const MAX_KEPT_BYTES: usize = 64 << 20;
/// What a kept definition takes in memory beside its text.
const BYTES_PER_DEFINITION: usize = 300;

/// The definitions that have been rewritten. It outlives a reload.
#[derive(SmartDefault)]
pub struct DefinitionCache(
    #[default(Mutex::new(FairMap::new(MAX_KEPT_BYTES)))] Mutex<FairMap<Key, Json>>,
);

/// All that a rewritten definition depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    tool: u64,
    style: Style,
    rule_labels: Vec<Label>,
}

/// What a view and a client's era change of every definition.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Style {
    is_for_older_client: bool,
    /// It is `None` where a tool goes by its upstream's own name.
    max_name_length: Option<usize>,
    is_portable: bool,
    /// A result that was cut, or a schema that was simplified, would fail a client's check.
    hides_output: bool,
}

/// The definitions of tools as one caller is shown them in one view.
pub struct Definitions<'a> {
    cache: &'a DefinitionCache,
    caller: &'a Caller,
    era: Era,
    style: Style,
    /// The caller's rules, each with its label.
    rules: Vec<(&'a Rule, Label)>,
}

impl<'a> Definitions<'a> {
    /// `rules` are those of the context's caller.
    pub fn new(
        cache: &'a DefinitionCache,
        view: &View,
        context: &'a RequestContext,
        rules: &[&'a Rule],
    ) -> Self {
        let caller = &context.caller;
        let is_portable = view.settings.schemas == Schemas::Portable;
        let style = Style {
            is_for_older_client: context.client.era == Era::Handshake,
            max_name_length: view
                .upstream
                .is_none()
                .then_some(view.settings.max_name_length),
            is_portable,
            hides_output: is_portable || view.settings.max_result_chars > 0,
        };
        let labelled = rules
            .iter()
            .map(|rule| (*rule, policy::label(rule, caller)));
        Self {
            cache,
            caller,
            era: context.client.era,
            style,
            rules: labelled.collect(),
        }
    }

    /// Whether rules or the view may change more of a definition than its name.
    pub fn rewrites(&self) -> bool {
        !self.rules.is_empty() || self.style.hides_output
    }

    /// The definition of a tool that the view calls `name`.
    pub fn of(&self, tool: &Entry, name: &str) -> Json {
        let covering = self.rules.iter().filter(|(rule, _)| rule.covers(tool));
        let (rules, rule_labels): (Vec<_>, Vec<_>) = covering.cloned().unzip();
        if name == tool.names.public && rules.is_empty() && !self.style.hides_output {
            return tool.definition_for(self.era);
        }
        let label_bytes = size_of_val(&*rule_labels);
        let key = Key {
            tool: tool.id,
            style: self.style,
            rule_labels,
        };
        let kept = &self.cache.0;
        if let Some(known) = kept.lock().get(&key) {
            return known.clone();
        }
        let built = self.build(tool, name, &rules);
        let bytes = built.size() + label_bytes + BYTES_PER_DEFINITION;
        kept.lock()
            .insert(&self.caller.name, key, built.clone(), bytes);
        built
    }

    fn build(&self, tool: &Entry, name: &str, rules: &[&Rule]) -> Json {
        let definition = tool.definition_for(self.era);
        let mut fields = definition.into_object().unwrap_or_default();
        fields.set("name", name);
        if self.style.hides_output {
            fields.remove("outputSchema");
        }
        if !rules.is_empty() || self.style.is_portable {
            let mut schema = policy::show(rules, tool, &mut fields, self.caller);
            if self.style.is_portable {
                schema = portable::rewrite(&schema);
            }
            fields.set("inputSchema", schema);
        }
        Json::from(fields).detached()
    }
}

//! Defines views. A view only ever narrows what a caller's grant allows.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::auth::Grant;
use crate::catalog::{Entry, Naming, Namings};
use crate::settings::{self, Scope, Settings, Spec, ToolName};

/// `/mcp` itself, one of `[views]`, or one upstream alone.
pub struct View {
    pub settings: settings::View,
    grant: Grant,
    /// The upstream, if this is that upstream's own view.
    pub upstream: Option<Arc<Naming>>,
}

pub struct Views {
    whole: View,
    pub named: BTreeMap<String, View>,
}

impl Views {
    pub(super) fn new(settings: &Settings, spec: &Spec, namings: &Namings) -> Self {
        let mut named = BTreeMap::new();
        for (name, naming) in &namings.running {
            let everything = settings::Tools::default().view();
            named.insert(name.clone(), View::new(everything, Some(naming.clone())));
        }
        for (name, view) in &spec.views {
            named.insert(name.clone(), View::new(view.clone(), None));
        }
        let whole = View::new(settings.tools.view(), None);
        Self { whole, named }
    }

    /// Returns the view of this name, or that of `/mcp` for `None`.
    pub fn get(&self, name: Option<&str>) -> Option<&View> {
        name.map_or(Some(&self.whole), |name| self.named.get(name))
    }
}

impl View {
    fn new(settings: settings::View, upstream: Option<Arc<Naming>>) -> Self {
        let scope = Scope {
            tools: settings.tools.with_implied_star(),
            resources: settings.resources.with_implied_star(),
            ..Scope::default()
        };
        Self {
            settings,
            grant: Grant::of(vec![scope]),
            upstream,
        }
    }

    /// Returns what a caller with this grant may use in this view.
    pub fn narrow<'a>(&'a self, grant: &'a Grant) -> Access<'a> {
        Access {
            grants: [grant, &self.grant],
            only: self.upstream.as_deref(),
        }
    }
}

/// What one caller may use in one view.
#[derive(Clone, Copy)]
pub struct Access<'a> {
    grants: [&'a Grant; 2],
    only: Option<&'a Naming>,
}

impl Access<'_> {
    /// Whether the caller's grant and the view both allow something.
    fn both_allow(&self, allows: impl Fn(&Grant) -> bool) -> bool {
        self.grants.into_iter().all(allows)
    }

    /// Whether it allows this source's prompts and resources.
    pub fn allows_source(&self, naming: &Naming) -> bool {
        self.both_allow(|grant| grant.allows_source(&naming.source))
    }

    pub fn allows_tool(&self, tool: &Entry) -> bool {
        self.both_allow(|grant| match &tool.connects {
            Some(prefix) => grant.allows_some_tool_under(prefix),
            None => grant.allows_tool(tool.name(), tool.is_read_only),
        })
    }

    /// Whether it could allow a tool of this name, whose definition is not known yet.
    pub fn may_allow(&self, name: ToolName) -> bool {
        self.both_allow(|grant| grant.allows_tool(name, true))
    }

    /// Whether it could allow any tool of this source in the catalog.
    pub fn may_reach_tools(&self, naming: &Naming) -> bool {
        let is_under_prefix = self.both_allow(|grant| grant.allows_some_tool_under(naming.stem()));
        self.only
            .is_none_or(|only| only.upstream() == naming.upstream())
            && (is_under_prefix || naming.renamed().any(|name| self.may_allow(name)))
    }

    /// Whether it could allow anything of one of the view's sources.
    pub fn may_serve(&self, naming: &Naming) -> bool {
        self.allows_source(naming) || self.may_reach_tools(self.only.unwrap_or(naming))
    }
}

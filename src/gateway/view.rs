//! What a view offers. It only ever narrows what a caller's grant allows.

use std::collections::HashMap;
use std::sync::Arc;

use super::catalog::{Catalog, Entry, Mount};
use crate::auth::Grant;
use crate::settings::{self, Scope, Settings, ToolName};

/// `/mcp` itself, one of `[views]`, or one upstream alone.
pub struct View {
    pub settings: settings::View,
    grant: Grant,
    /// The sources of its prompts, resources and tasks. Tools always come from the catalog, so that
    /// grants and rules know them by the same names in every view.
    pub mounts: Arc<[Arc<Mount>]>,
    /// The upstream in the catalog, if this is that upstream's own view.
    pub upstream: Option<Arc<Mount>>,
}

/// Every view.
pub struct Views {
    whole: View,
    named: HashMap<String, View>,
}

impl Views {
    /// The views of these settings.
    pub fn new(settings: &Settings, catalog: &Catalog) -> Self {
        let all: Arc<[_]> = catalog.mounts.as_slice().into();
        let mut named = HashMap::new();
        for mount in all.iter().filter(|mount| mount.upstream.is_some()) {
            let everything = settings::View::of_everything(&Default::default());
            let view = View {
                upstream: Some(mount.clone()),
                ..View::new(everything, [Arc::new(mount.direct())].into())
            };
            named.insert(mount.name().into(), view);
        }
        for (name, view) in &settings.views {
            named.insert(name.clone(), View::new(view.clone(), all.clone()));
        }
        let whole = View::new(settings::View::of_everything(&settings.tools), all);
        Self { whole, named }
    }

    /// The view of this name, or with none that of `/mcp`.
    pub fn get(&self, name: Option<&str>) -> Option<&View> {
        name.map_or(Some(&self.whole), |name| self.named.get(name))
    }

    /// The names of the views in which this grant could find something.
    pub fn names_for(&self, grant: &Grant) -> Vec<&str> {
        let is_of_use = |view: &View| {
            let access = view.narrow(grant);
            view.mounts.iter().any(|mount| access.may_serve(mount))
        };
        let useful = self.named.iter().filter(|(_, view)| is_of_use(view));
        let mut names: Vec<_> = useful.map(|(name, _)| name.as_str()).collect();
        names.sort_unstable();
        names
    }
}

impl View {
    fn new(settings: settings::View, mounts: Arc<[Arc<Mount>]>) -> Self {
        let scope = Scope {
            tools: settings.tools.starting_from_all(),
            resources: settings.resources.starting_from_all(),
            ..Scope::default()
        };
        Self {
            settings,
            grant: Grant::of(vec![scope]),
            mounts,
            upstream: None,
        }
    }

    /// What a caller with this grant may use here.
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
    only: Option<&'a Mount>,
}

impl Access<'_> {
    /// Whether it allows this source's prompts and resources.
    pub fn allows_source(&self, mount: &Mount) -> bool {
        self.grants
            .iter()
            .all(|grant| grant.allows_source(mount.name()))
    }

    /// Whether it allows this tool.
    pub fn allows_tool(&self, tool: &Entry) -> bool {
        self.grants.iter().all(|grant| match &tool.connects {
            Some(prefix) => grant.allows_some_tool_under(prefix),
            None => grant.allows_tool(tool.name(), tool.is_read_only),
        })
    }

    /// Whether it could allow a tool of this name, whose definition is not known yet.
    pub fn may_allow(&self, name: ToolName) -> bool {
        self.grants
            .iter()
            .all(|grant| grant.allows_tool(name, true))
    }

    /// Whether it could allow any tool of this source in the catalog.
    pub fn may_reach_tools(&self, mount: &Mount) -> bool {
        let naming = &mount.naming;
        let is_under_prefix = self
            .grants
            .iter()
            .all(|grant| grant.allows_some_tool_under(naming.stem()));
        self.only.is_none_or(|only| std::ptr::eq(only, mount))
            && (is_under_prefix || naming.renamed().any(|name| self.may_allow(name)))
    }

    /// Whether it could allow anything of one of the view's sources.
    pub fn may_serve(&self, mount: &Mount) -> bool {
        self.allows_source(mount) || self.may_reach_tools(self.only.unwrap_or(mount))
    }
}

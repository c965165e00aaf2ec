//! The tools that one caller is offered in one view, and how they are shown.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::join_all;

use super::definitions::Definitions;
use super::scope::RequestScope;
use super::target::OwnTool;
use super::uris;
use crate::catalog::{Entry, Part};
use crate::control::Mount;
use crate::limits::cpu;
use crate::policy::{Decider, Tool};
use crate::protocol::{Json, RpcError};
use crate::settings::USUAL_NAME_LENGTH;
use crate::sources::Failure;
use crate::tools::portable_name_within;

/// Writing out references can make a list many times as large.
const MAX_GROWTH_BYTES: usize = 64 << 20;

/// Every source's tools at one moment, for one caller.
pub struct Offer<'a> {
    scope: RequestScope<'a>,
    /// In the catalog's order. Even a source that the caller cannot reach may have a name first.
    pub sources: Vec<OfferingSource<'a>>,
    pub decider: Decider<'a>,
    shown: Definitions<'a>,
}

/// One source in an `Offer`.
pub struct OfferingSource<'a> {
    pub mount: &'a Arc<Mount>,
    pub part: Arc<Part>,
    pub is_reachable: bool,
}

impl<'a> Offer<'a> {
    /// Waits a bounded time for the lists of the sources that the caller could use.
    pub async fn gather(scope: &RequestScope<'a>) -> Self {
        let mut sources = Self::current_sources(scope);
        let context = scope.context;
        let awaited = sources
            .iter_mut()
            .filter(|it| it.is_reachable && !context.skips_starting_upstreams);
        let settle = async |source: &mut OfferingSource<'a>| {
            source.part = source.mount.settled(Some(context)).await;
        };
        let settling: Vec<_> = awaited.map(settle).collect();
        join_all(settling).await;
        Self::new(scope, sources)
    }

    /// The lists as they are known now.
    pub fn current(scope: &RequestScope<'a>) -> Self {
        Self::new(scope, Self::current_sources(scope))
    }

    fn current_sources(scope: &RequestScope<'a>) -> Vec<OfferingSource<'a>> {
        let source = |mount: &'a Arc<Mount>| OfferingSource {
            mount,
            part: mount.current(Some(scope.context)),
            is_reachable: scope.access().may_reach_tools(&mount.naming),
        };
        scope.snapshot.mounts.all.iter().map(source).collect()
    }

    fn new(scope: &RequestScope<'a>, sources: Vec<OfferingSource<'a>>) -> Self {
        let decider = scope.decider();
        let cache = &scope.gateway.definitions;
        Self {
            scope: *scope,
            sources,
            shown: Definitions::new(cache, scope.view, scope.context, &decider.rules),
            decider,
        }
    }

    /// Each tool that the caller may use, with its source's place in `sources`.
    pub fn tools(&self) -> Vec<(usize, &Entry)> {
        let mut taken = HashSet::new();
        let mut tools = Vec::new();
        for (place, source) in self.sources.iter().enumerate() {
            let first_with_their_names = source
                .part
                .tools
                .iter()
                .filter(|tool| taken.insert(&tool.names.public));
            let allowed = first_with_their_names
                .filter(|tool| source.is_reachable && self.offers(place, tool));
            tools.extend(allowed.map(|tool| (place, tool)));
        }
        tools
    }

    /// Whether `find_tools` may give this tool, whose source can be reached.
    pub fn may_find(&self, place: usize, tool: &Entry) -> bool {
        tool.is_for_model && self.is_first_with_its_name(place, tool) && self.offers(place, tool)
    }

    /// Whether no earlier source has a tool of the same public name.
    pub fn is_first_with_its_name(&self, place: usize, tool: &Entry) -> bool {
        let has_it = |source: &OfferingSource| source.part.tools.get(&tool.names.public).is_some();
        !self.sources[..place].iter().any(has_it)
    }

    fn offers(&self, place: usize, entry: &Entry) -> bool {
        let mount = self.sources[place].mount;
        let tool = Tool {
            naming: &mount.naming,
            entry,
            refuses_argument: &|name| mount.source.refuses_argument(&entry.own_name, name),
        };
        self.decider.could_allow(tool)
            && OwnTool::named(&entry.names.public, self.scope.view).is_none()
    }

    /// What the view calls a tool.
    pub fn name<'t>(&self, tool: &'t Entry) -> Cow<'t, str> {
        let view = self.scope.view;
        match (&view.upstream, view.settings.max_name_length) {
            (Some(_), _) if tool.connects.is_some() => tool.names.public.as_str().into(),
            (Some(upstream), _) => upstream.unprefixed(&tool.own_name),
            (None, USUAL_NAME_LENGTH) => tool.names.public.as_str().into(),
            (None, length) => portable_name_within(tool.names.uncut(), length).into(),
        }
    }

    /// A tool's definition, under the view's settings and the caller's rules.
    pub fn definition(&self, place: usize, tool: &Entry) -> Json {
        let definition = self.shown.of(tool, &self.name(tool));
        match uris::contested_app(tool, self.sources[place].mount, &self.scope) {
            Some(uri) => Entry::with_app_uri(definition, &uri),
            None => definition,
        }
    }

    /// Whether `definitions` may take a while.
    pub fn has_much_to_rewrite(&self) -> bool {
        let reachable = self.sources.iter().filter(|source| source.is_reachable);
        let tools = reachable.flat_map(|source| source.part.tools.iter());
        self.shown.rewrites()
            && tools.map(Entry::definition_size).sum::<usize>() >= cpu::QUICK_BYTES
    }

    /// The definitions of these tools, unless rewriting makes them too large together.
    pub fn definitions(&self, tools: &[(usize, &Entry)]) -> Result<Vec<Json>, Failure> {
        let sizes = tools.iter().map(|(_, tool)| tool.definition_size());
        let own_bytes: usize = sizes.sum();
        let build_all = || {
            let mut bytes = 0;
            let within_limit = |(place, tool): &(usize, &Entry)| {
                let definition = self.definition(*place, tool);
                bytes += definition.size();
                (bytes <= own_bytes + MAX_GROWTH_BYTES).then_some(definition)
            };
            tools.iter().map(within_limit).collect::<Option<Vec<_>>>()
        };
        let work = if self.shown.rewrites() { own_bytes } else { 0 };
        cpu::in_place_if_large(work, build_all).ok_or_else(|| {
            let message = "Rules and portable schemas add more than 64 MiB to this list. Use a \
                           view with fewer tools, or with discovery = \"search\"";
            RpcError::internal(message).into()
        })
    }
}

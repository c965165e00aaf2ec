//! The tools that one caller is offered in one view, and how they are shown.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::join_all;

use super::catalog::{Entry, Mount, Part};
use super::journey::Journey;
use super::own_tools::OwnTool;
use super::restrictions::Withholding;
use super::shown::Showing;
use super::uris;
use crate::limits::cpu;
use crate::protocol::{Json, RpcError};
use crate::settings::USUAL_NAME_LENGTH;
use crate::sources::Failure;
use crate::tools::{portable_name, portable_name_within};

/// Writing out references can make a list many times as large.
const MAX_GROWTH_BYTES: usize = 64 << 20;

/// Every source's tools at one moment, for one caller.
pub struct Offer<'a> {
    journey: Journey<'a>,
    /// In the catalog's order. Even a source that the caller cannot reach may have a name first.
    pub sources: Vec<OfferingSource<'a>>,
    withholding: Withholding<'a>,
    showing: Showing<'a>,
}

/// One source in an `Offer`.
pub struct OfferingSource<'a> {
    pub mount: &'a Arc<Mount>,
    pub part: Arc<Part>,
    pub is_reachable: bool,
}

impl<'a> Offer<'a> {
    /// Waits a bounded time for the lists of the sources that the caller could use.
    pub async fn gather(journey: &Journey<'a>) -> Self {
        let context = journey.context;
        let gather = async |mount: &'a Arc<Mount>| {
            let is_reachable = journey.access().may_reach_tools(mount);
            let part = if is_reachable {
                mount.settled(Some(context)).await
            } else {
                mount.current(Some(context))
            };
            OfferingSource {
                mount,
                part,
                is_reachable,
            }
        };
        let gathering: Vec<_> = journey.snapshot.catalog.mounts.iter().map(gather).collect();
        Self::new(journey, join_all(gathering).await)
    }

    /// The lists as they are known now.
    pub fn current(journey: &Journey<'a>) -> Self {
        let source = |mount: &'a Arc<Mount>| OfferingSource {
            mount,
            part: mount.current(Some(journey.context)),
            is_reachable: journey.access().may_reach_tools(mount),
        };
        let mounts = journey.snapshot.catalog.mounts.iter();
        Self::new(journey, mounts.map(source).collect())
    }

    fn new(journey: &Journey<'a>, sources: Vec<OfferingSource<'a>>) -> Self {
        Self {
            journey: *journey,
            sources,
            withholding: Withholding::of(&journey.context.caller, journey.snapshot),
            showing: Showing::new(journey),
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
            let allowed = first_with_their_names.filter(|tool| {
                source.is_reachable && self.allows(tool) && !self.is_withheld(place, tool)
            });
            tools.extend(allowed.map(|tool| (place, tool)));
        }
        tools
    }

    /// Whether `find_tools` may give one tool of a source that can be reached.
    pub fn may_find(&self, place: usize, tool: &Entry) -> bool {
        tool.is_for_model && self.has(place, tool) && !self.is_withheld(place, tool)
    }

    /// Whether a call by its name leads to one tool of a source that can be reached.
    pub fn has(&self, place: usize, tool: &Entry) -> bool {
        let has_its_name =
            |source: &OfferingSource| source.part.tools.get(&tool.names.public).is_some();
        self.allows(tool) && !self.sources[..place].iter().any(has_its_name)
    }

    fn is_withheld(&self, place: usize, tool: &Entry) -> bool {
        let mount = self.sources[place].mount;
        self.withholding.cause(mount, tool).is_some()
    }

    fn allows(&self, tool: &Entry) -> bool {
        self.journey.access().allows_tool(tool)
            && OwnTool::named(&tool.names.public, self.journey.view).is_none()
    }

    /// What the view calls a tool.
    pub fn name<'t>(&self, tool: &'t Entry) -> Cow<'t, str> {
        let view = self.journey.view;
        match (&view.upstream, view.settings.max_name_length) {
            (Some(_), _) if tool.connects.is_some() => tool.names.public.as_str().into(),
            // An operation's id is no name for a tool yet.
            (Some(upstream), _) if upstream.naming.is_api => portable_name(&tool.own_name).into(),
            (Some(_), _) => tool.own_name.as_str().into(),
            (None, USUAL_NAME_LENGTH) => tool.names.public.as_str().into(),
            (None, length) => portable_name_within(tool.names.uncut(), length).into(),
        }
    }

    /// A tool's definition, under the view's settings and the caller's rules.
    pub fn definition(&self, place: usize, tool: &Entry) -> Json {
        let definition = self.showing.definition(tool, &self.name(tool));
        match uris::contested_app(tool, self.sources[place].mount, &self.journey) {
            Some(uri) => Entry::with_app_uri(definition, &uri),
            None => definition,
        }
    }

    /// Whether `definitions` may take a while.
    pub fn has_much_to_rewrite(&self) -> bool {
        let reachable = self.sources.iter().filter(|source| source.is_reachable);
        let tools = reachable.flat_map(|source| source.part.tools.iter());
        self.showing.rewrites()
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
        let work = if self.showing.rewrites() {
            own_bytes
        } else {
            0
        };
        cpu::in_place_if_large(work, build_all).ok_or_else(|| {
            let message = "Rules and portable schemas add more than 64 MiB to this list. Use a \
                           view with fewer tools, or with discovery = \"search\"";
            RpcError::internal(message).into()
        })
    }
}

//! Answers the requests that concern all sources at once.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::{OptionFuture, join_all};

use super::ask::ask_source;
use super::catalog::{Entry, Index, Mount, Part};
use super::journey::{Journey, List, Route};
use super::offered::Offer;
use super::{Gateway, exit, own_tools, rules, uris};
use crate::auth::Caller;
use crate::limits::cpu::{self, Lane};
use crate::protocol::{Json, Object, Request, RpcError, Silent};
use crate::settings::Discovery;
use crate::sources::{Failure, RequestContext};
use crate::telemetry::Record;

/// The result of a request that concerns all sources, from the sources that the caller may use.
pub async fn gather(list: List, request: &Request, journey: &Journey<'_>) -> Result<Json, Failure> {
    let routes = routes(list, journey).await;
    let result = Object::default();
    let result = match list {
        List::Tools => {
            let offer = Offer::gather(journey).await;
            let turn = || cpu::turn(Lane::Computing, &journey.context.caller.name);
            let _turn = OptionFuture::from(offer.has_much_to_rewrite().then(turn)).await;
            result.with("tools", tools(&offer, journey)?)
        }
        List::Prompts => result.with(
            "prompts",
            definitions(&routes, |part| &part.prompts, journey),
        ),
        List::Templates => result.with(
            "resourceTemplates",
            definitions(&routes, |part| &part.templates, journey),
        ),
        List::Resources => resources(&routes, request, journey).await?,
        List::Tasks => result.with("tasks", tasks(&routes, request, journey).await),
        List::LogLevel => {
            join_all(
                routes
                    .iter()
                    .map(|route| ask_source(route, request, journey)),
            )
            .await;
            result
        }
    };
    Ok(result.into())
}

impl Gateway {
    /// The tools that a caller would be listed, without those of upstreams that are still starting.
    pub fn known_tools(&self, caller: Caller, record: &Record) -> Vec<Json> {
        self.with_current_offer(caller, record, |offer, journey| {
            tools(offer, journey).unwrap_or_default()
        })
    }

    /// The arguments of a tool that rules set for this caller, whatever they send.
    pub fn pins_of(&self, tool: &str, caller: Caller, record: &Record) -> Vec<String> {
        self.with_current_offer(caller, record, |offer, journey| {
            let tools = offer.tools();
            let named = tools.iter().find(|(_, it)| it.names.public == tool);
            let rules = named.map(|(_, tool)| rules::matching(tool, journey));
            rules::pinned_names(&rules.unwrap_or_default())
        })
    }

    fn with_current_offer<T: Default>(
        &self,
        caller: Caller,
        record: &Record,
        read: impl FnOnce(&Offer, &Journey<'_>) -> T,
    ) -> T {
        let snapshot = self.snapshot();
        let context = RequestContext::local(caller, Arc::new(Silent), &self.result_memory);
        let mask = exit::mask_for_caller(&context.caller, &snapshot);
        let journey = Journey::new(self, &snapshot, &context, record, &mask);
        let found = journey.map(|journey| read(&Offer::current(&journey), &journey));
        found.unwrap_or_default()
    }
}

/// With search, a model is sent only the tools that it always needs.
fn tools(offer: &Offer, journey: &Journey<'_>) -> Result<Vec<Json>, Failure> {
    let settings = &journey.view.settings;
    let always = settings.always.starting_from_all();
    let tools = offer.tools();
    let listed = tools.iter().filter(|(_, tool)| {
        settings.discovery == Discovery::List
            || always.grants(tool.name())
            || tool.connects.is_some()
    });
    let listed = offer.definitions(&listed.copied().collect::<Vec<_>>())?;
    let own = own_tools::definitions(journey.view, offer, &tools);
    Ok(own.into_iter().chain(listed).collect())
}

async fn routes(list: List, journey: &Journey<'_>) -> Vec<Route> {
    let context = journey.context;
    let access = journey.access();
    let is_wanted = |mount: &&Arc<Mount>| match list {
        List::Tools => false,
        List::Prompts | List::Resources | List::Templates => access.allows_source(mount),
        List::Tasks | List::LogLevel => access.may_serve(mount),
    };
    let mounts: Vec<_> = journey.view.mounts.iter().filter(is_wanted).collect();
    let parts = match list {
        List::Tasks | List::LogLevel => mounts
            .iter()
            .map(|mount| mount.current(Some(context)))
            .collect(),
        _ => join_all(mounts.iter().map(|mount| mount.settled(Some(context)))).await,
    };
    let route = |(mount, part): (&Arc<Mount>, Arc<Part>)| Route {
        mount: mount.clone(),
        part,
        own_name: String::new(),
    };
    mounts.into_iter().zip(parts).map(route).collect()
}

/// The first source to offer a name has it.
fn definitions(routes: &[Route], index: fn(&Part) -> &Index, journey: &Journey<'_>) -> Vec<Json> {
    let mut taken = HashSet::new();
    let mut found = Vec::new();
    for route in routes {
        for entry in index(&route.part).iter() {
            let definition = entry.definition_for(journey.context.client.era);
            let is_first = taken.insert(&entry.names.public);
            match uris::contested_app(entry, &route.mount, journey) {
                Some(uri) => found.push(Entry::with_app_uri(definition, &uri)),
                None if is_first => found.push(definition),
                None => {}
            }
        }
    }
    found
}

/// The listed resources come with the first page of those that are paged.
async fn resources(
    routes: &[Route],
    request: &Request,
    journey: &Journey<'_>,
) -> Result<Object, Failure> {
    let is_first_page = !request.params.has("cursor");
    let mut page = match routes
        .iter()
        .find(|route| route.part.paged_scheme.is_some())
    {
        Some(paging) => ask_source(paging, request, journey)
            .await?
            .into_object()
            .unwrap_or_default(),
        None if is_first_page => Object::default(),
        None => {
            return Err(
                RpcError::invalid_params("The cursor is not one that this server gave").into(),
            );
        }
    };
    let mut found = page
        .remove("resources")
        .and_then(Json::into_array)
        .unwrap_or_default();
    if is_first_page {
        found.extend(definitions(routes, |part| &part.resources, journey));
    }
    page.remove_nulls(&["nextCursor"]);
    Ok(page.with("resources", found))
}

/// A source that is down costs the caller only its own tasks.
async fn tasks(routes: &[Route], request: &Request, journey: &Journey<'_>) -> Vec<Json> {
    let pages = join_all(
        routes
            .iter()
            .map(|route| ask_source(route, request, journey)),
    )
    .await;
    let tasks = |page: Json| page.into_object()?.remove("tasks")?.into_array();
    pages
        .into_iter()
        .flatten()
        .filter_map(tasks)
        .flatten()
        .collect()
}

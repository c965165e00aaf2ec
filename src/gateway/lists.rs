//! Answers the requests that concern all sources at once.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::join_all;

use super::ask::ask_source;
use super::catalog::{Entry, Index, Mount, Part};
use super::journey::{Journey, List, Route};
use crate::protocol::{Json, Object, Request, RpcError};
use crate::sources::Failure;

/// The result of a request that concerns all sources, from the sources that the caller may use.
pub async fn gather(list: List, request: &Request, journey: &Journey<'_>) -> Result<Json, Failure> {
    let routes = routes(list, journey).await;
    let result = Object::default();
    let result = match list {
        List::Tools => result.with(
            "tools",
            definitions(&routes, |part| &part.tools, list, journey),
        ),
        List::Prompts => result.with(
            "prompts",
            definitions(&routes, |part| &part.prompts, list, journey),
        ),
        List::Templates => result.with(
            "resourceTemplates",
            definitions(&routes, |part| &part.templates, list, journey),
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

async fn routes(list: List, journey: &Journey<'_>) -> Vec<Route> {
    let context = journey.context;
    let grant = &context.caller.grant;
    let is_wanted = |mount: &&Arc<Mount>| match list {
        List::Tools => grant.allows_some_tool_under(mount.naming.stem()),
        List::Prompts | List::Resources | List::Templates => grant.allows_source(mount.name()),
        List::Tasks | List::LogLevel => mount.may_serve(grant),
    };
    let mounts: Vec<_> = journey
        .snapshot
        .catalog
        .mounts
        .iter()
        .filter(is_wanted)
        .collect();
    let parts = match list {
        List::Tasks | List::LogLevel => mounts
            .iter()
            .map(|mount| mount.current(Some(&context.client)))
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
fn definitions(
    routes: &[Route],
    index: fn(&Part) -> &Index,
    list: List,
    journey: &Journey<'_>,
) -> Vec<Json> {
    let context = journey.context;
    let mut taken = HashSet::new();
    let mut found = Vec::new();
    for route in routes {
        for entry in index(&route.part).iter() {
            let contested_app = entry
                .app_uri
                .as_deref()
                .filter(|uri| is_contested(uri, route, journey));
            let is_first = taken.insert(&entry.public_name)
                || (list == List::Resources && contested_app.is_some());
            if is_first && (list != List::Tools || context.caller.grant.allows_tool(entry.name())) {
                found.push(definition(entry, contested_app, route, journey));
            }
        }
    }
    found
}

fn definition(
    entry: &Entry,
    contested_app: Option<&str>,
    route: &Route,
    journey: &Journey<'_>,
) -> Json {
    let definition = entry.definition_for(journey.context.client.era);
    match contested_app {
        Some(uri) => Entry::with_app_uri(definition, &route.mount.naming.distinct_app_uri(uri)),
        None => definition,
    }
}

/// An app keeps its own `ui://` URI, unless another source has the same one.
fn is_contested(app_uri: &str, route: &Route, journey: &Journey<'_>) -> bool {
    let mut others = journey
        .snapshot
        .catalog
        .mounts
        .iter()
        .filter(|other| !Arc::ptr_eq(other, &route.mount));
    !route.mount.naming.prefix.is_empty()
        && others.any(|other| other.current(Some(&journey.context.client)).offers(app_uri))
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
        found.extend(definitions(
            routes,
            |part| &part.resources,
            List::Resources,
            journey,
        ));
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

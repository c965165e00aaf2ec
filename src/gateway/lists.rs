//! Answers the requests that concern all sources at once.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::{OptionFuture, join_all};

use super::exit::Exit;
use super::offer::Offer;
use super::scope::RequestScope;
use super::screening::Screening;
use super::steps::{exposure, screen};
use super::target::{List, Route};
use super::{Gateway, own_tools, uris};
use crate::auth::Caller;
use crate::catalog::{Entry, Index, Part};
use crate::control::Mount;
use crate::limits::cpu::{self, Lane};
use crate::policy::pinned_names;
use crate::protocol::{Json, ListKind, Object, Request, RpcError, Silent};
use crate::settings::Discovery;
use crate::sources::{Failure, RequestContext};
use crate::telemetry::Record;

/// The result of a request that concerns all sources, from the sources that the caller may use.
pub async fn gather(
    list: List,
    request: &Request,
    scope: &RequestScope<'_>,
    exit: &Exit,
    record: &Record,
) -> Result<Json, Failure> {
    let routes = routes(list, scope).await;
    let ask = async |route: &Route| ask_source(route, list, request, scope, exit, record).await;
    let ask_all = async || {
        let asking: Vec<_> = routes.iter().map(ask).collect();
        let mut results = Vec::new();
        for answer in join_all(asking).await {
            match answer {
                Ok(result) => results.push(result),
                Err(Failure::DecideAgain) => return Err(Failure::DecideAgain),
                // A source that is down costs the caller only what that source has.
                Err(_) => {}
            }
        }
        Ok(results)
    };
    let result = Object::default();
    let result = match list {
        List::Tools => {
            let offer = Offer::gather(scope).await;
            let turn = || cpu::turn(Lane::Computing, &scope.context.caller.name);
            let _turn = OptionFuture::from(offer.has_much_to_rewrite().then(turn)).await;
            result.with("tools", tools(&offer, scope)?)
        }
        List::Prompts => result.with("prompts", definitions(&routes, |part| &part.prompts, scope)),
        List::Templates => {
            let templates = definitions(&routes, |part| &part.templates, scope);
            result.with("resourceTemplates", templates)
        }
        List::Skills => result.with("skills", definitions(&routes, |part| &part.skills, scope)),
        List::Resources => {
            let paging = routes.iter().find(|it| it.part.paged_scheme.is_some());
            let page = OptionFuture::from(paging.map(ask)).await.transpose()?;
            resources(page, &routes, request, scope)?
        }
        List::Tasks => {
            let pages = ask_all().await?.into_iter();
            result.with(
                "tasks",
                pages.filter_map(tasks_in).flatten().collect::<Vec<_>>(),
            )
        }
        List::LogLevel => {
            ask_all().await?;
            result
        }
    };
    Ok(result.into())
}

/// Of the lists, only that of tasks says anything of what tools have done. A rule's `after` counts
/// it unless it is empty.
async fn ask_source(
    route: &Route,
    list: List,
    request: &Request,
    scope: &RequestScope<'_>,
    exit: &Exit,
    record: &Record,
) -> Result<Json, Failure> {
    let caller = &scope.context.caller;
    let mut screening = match list {
        List::Tasks => Screening::of_source(&route.mount.naming, caller, &scope.snapshot.policy),
        _ => Screening::default(),
    };
    let provenance = screening.provenance.take();
    let page = Json::from(screen::send(route, request, &screening, scope, exit, record).await?);
    if let Some(provenance) = provenance
        && tasks_in(page.clone()).is_some_and(|tasks| !tasks.is_empty())
    {
        exposure::record(&provenance, caller, &scope.gateway.control.store()).await?;
    }
    Ok(page)
}

fn tasks_in(page: Json) -> Option<Vec<Json>> {
    page.into_object()?.remove("tasks")?.into_array()
}

/// What a client would be listed now, as far as that is known without waiting or asking.
pub fn at_hand(kind: ListKind, scope: &RequestScope<'_>) -> Vec<Json> {
    let allowed = scope.readable_mounts();
    let routes: Vec<_> = allowed.map(|mount| current_route(mount, scope)).collect();
    match kind {
        ListKind::Tools => tools(&Offer::current(scope), scope).unwrap_or_default(),
        ListKind::Prompts => definitions(&routes, |part| &part.prompts, scope),
        ListKind::Resources => {
            let mut all = definitions(&routes, |part| &part.resources, scope);
            all.extend(definitions(&routes, |part| &part.templates, scope));
            all.extend(definitions(&routes, |part| &part.skills, scope));
            // The folders stand for the files, which are too many to list here.
            if routes.iter().any(|it| it.part.paged_scheme.is_some()) {
                all.push(Json::of(&scope.snapshot.settings.files));
            }
            all
        }
    }
}

/// Finds one of a caller's tools, by its name in the catalog or in their view. Returns its
/// definition in that view, and the arguments that rules set for them.
pub async fn look_up(gateway: &Gateway, name: &str, caller: Caller) -> Option<(Json, Vec<String>)> {
    let snapshot = gateway.snapshot();
    let context = RequestContext::local(caller, Arc::new(Silent), gateway.result_memory());
    let scope = RequestScope::new(gateway, &snapshot, &context).ok()?;
    let offer = Offer::gather(&scope).await;
    let tools = offer.tools();
    let is_named = |tool: &Entry| tool.names.public == name || offer.name(tool) == name;
    let (definition, pins) = match tools.iter().find(|(_, tool)| is_named(tool)) {
        Some((place, tool)) => (
            offer.definition(*place, tool),
            pinned_names(&offer.decider.rules_for(tool)),
        ),
        None => {
            let mut own = own_tools::definitions(&scope, &offer, &tools).into_iter();
            let has_the_name = |it: &Json| it.object().is_some_and(|it| it.has_text("name", name));
            (own.find(has_the_name)?, Vec::new())
        }
    };
    let exit = Exit::for_caller(&context.caller, &snapshot);
    Some((exit.result(definition, &context.caller).await.into(), pins))
}

/// With search or code, a model is sent only the tools that it always needs.
fn tools(offer: &Offer, scope: &RequestScope<'_>) -> Result<Vec<Json>, Failure> {
    let settings = &scope.view.settings;
    let always = settings.always.with_implied_star();
    let tools = offer.tools();
    let listed = tools.iter().filter(|(_, tool)| {
        settings.discovery == Discovery::List
            || always.grants(tool.name())
            || tool.connects.is_some()
    });
    let listed = offer.definitions(&listed.copied().collect::<Vec<_>>())?;
    let own = own_tools::definitions(scope, offer, &tools);
    Ok(own.into_iter().chain(listed).collect())
}

/// The sources that a list comes from. Only their definitions are waited for.
async fn routes(list: List, scope: &RequestScope<'_>) -> Vec<Route> {
    match list {
        List::Tools => Vec::new(),
        List::Tasks | List::LogLevel => {
            let serving = scope.usable_mounts();
            serving.map(|mount| current_route(mount, scope)).collect()
        }
        List::Prompts | List::Resources | List::Templates | List::Skills => {
            let settled = async |mount: &Arc<Mount>| {
                Route::new(mount, mount.settled(Some(scope.context)).await, "")
            };
            let settling: Vec<_> = scope.readable_mounts().map(settled).collect();
            join_all(settling).await
        }
    }
}

fn current_route(mount: &Arc<Mount>, scope: &RequestScope<'_>) -> Route {
    Route::new(mount, mount.current(Some(scope.context)), "")
}

/// The first source to offer a name has it.
fn definitions(
    routes: &[Route],
    index: fn(&Part) -> &Index,
    scope: &RequestScope<'_>,
) -> Vec<Json> {
    let mut taken = HashSet::new();
    let mut found = Vec::new();
    for route in routes {
        for entry in index(&route.part).iter() {
            let definition = entry.definition_for(scope.context.client.era);
            let is_first = taken.insert(&entry.names.public);
            match uris::contested_app(entry, &route.mount, scope) {
                Some(uri) => found.push(Entry::with_app_uri(definition, &uri)),
                None if is_first => found.push(definition),
                None => {}
            }
        }
    }
    found
}

/// The listed resources come with the first page of those that are paged.
fn resources(
    page: Option<Json>,
    routes: &[Route],
    request: &Request,
    scope: &RequestScope<'_>,
) -> Result<Object, RpcError> {
    let is_first_page = !request.params.has("cursor");
    if page.is_none() && !is_first_page {
        return Err(RpcError::invalid_params(
            "The cursor is not one that this server gave",
        ));
    }
    let mut page = page.and_then(Json::into_object).unwrap_or_default();
    let mut found = page
        .remove("resources")
        .and_then(Json::into_array)
        .unwrap_or_default();
    if is_first_page {
        found.extend(definitions(routes, |part| &part.resources, scope));
    }
    page.remove_nulls(&["nextCursor"]);
    Ok(page.with("resources", found))
}

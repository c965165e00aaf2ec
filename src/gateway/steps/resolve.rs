//! Finds what a request is about, among the sources that its caller may use.

use std::sync::Arc;

use crate::catalog::{Index, Part};
use crate::control::Mount;
use crate::gateway::offer::Offer;
use crate::gateway::scope::RequestScope;
use crate::gateway::target::{List, OwnTool, Route, Target, ToolCall};
use crate::gateway::{own_tools, tasks, uris};
use crate::protocol::{Object, Request, RpcError, code, method};
use crate::settings::USUAL_NAME_LENGTH;
use crate::sources::{Failure, Topic};
use crate::telemetry::Record;
use crate::text::excerpt;

/// However a name is cut, it keeps this many characters.
const SHORTEST_UNCUT: usize = 11;
/// The parameters that decide where a request goes and what it may do.
const DECIDING: [&str; 9] = [
    "name",
    "uri",
    "ref",
    "type",
    "taskId",
    "arguments",
    "task",
    "requestState",
    "_meta",
];

/// Finds a request's target. What does not exist, or is hidden from the caller, is `NotFound`.
pub async fn resolve(
    request: &mut Request,
    scope: &RequestScope<'_>,
    record: &Record,
) -> Result<Target, Failure> {
    if let Some(list) = List::of(&request.method) {
        return Ok(Target::List(list));
    }
    settle_deciding_keys(&mut request.params)?;
    if request
        .params
        .get("arguments")
        .is_some_and(|arguments| !arguments.is_object())
    {
        return Err(RpcError::invalid_params("\"arguments\" must be an object").into());
    }
    let routes = match request.method.as_str() {
        method::CALL_TOOL => return tool_target(request, scope, record).await,
        method::GET_PROMPT => {
            vec![find_prompt(&required(&request.params, "name")?, scope).await?]
        }
        method::READ_RESOURCE => {
            Box::pin(uris::readers(&required(&request.params, "uri")?, scope)).await?
        }
        method::GET_SKILL | method::READ_DIRECTORY => {
            let uri = required(&request.params, "uri")?;
            let mut readers = Box::pin(uris::readers(&uri, scope)).await?;
            readers.retain(|route| route.part.capabilities.has_skills());
            readers
        }
        method::COMPLETE => Box::pin(find_completer(&mut request.params, scope)).await?,
        method::GET_TASK | method::TASK_RESULT | method::UPDATE_TASK | method::CANCEL_TASK => {
            vec![tasks::find(&required(&request.params, "taskId")?, scope)?]
        }
        unknown => {
            let message = format!("Method not found: {}", excerpt(unknown, 128));
            return Err(RpcError::new(code::METHOD_NOT_FOUND, message).into());
        }
    };
    Ok(Target::FirstOf(routes))
}

/// Finds the sources that may have a topic.
pub async fn topic(topic: &Topic, scope: &RequestScope<'_>) -> Result<Vec<Route>, Failure> {
    match topic {
        Topic::Resource(uri) => uris::readers(uri, scope).await,
        Topic::Task(id) => Ok(vec![tasks::find(id, scope)?]),
    }
}

fn required(params: &Object, key: &str) -> Result<String, RpcError> {
    let missing = || RpcError::invalid_params(format!("\"{key}\" must be a string"));
    params.text(key).map(String::from).ok_or_else(missing)
}

/// Parameters pass on as they came, so an upstream must not be able to read them otherwise than we
/// do. Parsers differ on a key that is given twice, and Go's takes `Name` for `name`.
fn settle_deciding_keys(params: &mut Object) -> Result<(), RpcError> {
    let mut seen = [0_u8; DECIDING.len()];
    for (key, _) in params.iter() {
        let folded = if key.is_ascii() {
            key.clone()
        } else {
            key.to_uppercase().to_lowercase().into()
        };
        let Some(index) = DECIDING
            .iter()
            .position(|name| name.eq_ignore_ascii_case(&folded))
        else {
            continue;
        };
        if key != DECIDING[index] {
            return Err(RpcError::invalid_params(format!(
                "Write the parameter {key:?} as {:?}",
                DECIDING[index]
            )));
        }
        seen[index] = seen[index].saturating_add(1);
    }
    for (name, _) in DECIDING
        .into_iter()
        .zip(seen)
        .filter(|(_, count)| *count > 1)
    {
        params
            .get(name)
            .cloned()
            .into_iter()
            .for_each(|last| params.set(name, last));
    }
    Ok(())
}

/// From here on the request names its tool as the catalog does, however the client came by it.
async fn tool_target(
    request: &mut Request,
    scope: &RequestScope<'_>,
    record: &Record,
) -> Result<Target, Failure> {
    let mut name = required(&request.params, "name")?;
    let is_wrapped = OwnTool::named(&name, scope.view) == Some(OwnTool::Call);
    if is_wrapped {
        name = own_tools::unwrap_call(request)?;
    }
    let is_indirect = is_wrapped || scope.inner_call.is_some();
    if let Some(own) = OwnTool::named(&name, scope.view) {
        record.set_tool_is_listed();
        return Ok(Target::Own(own));
    }
    let found = find_tool(&name, scope).await;
    // Only a model uses `call_tool` or a script. An app calls its own tools by their names.
    let found = found.or_else(|| find_for_an_app(&name, scope).filter(|_| !is_indirect));
    let found = match found.filter(|call| !is_indirect || call.entry().is_for_model) {
        Some(found) => found,
        None => {
            return Err(match refusal_reason(&name, scope) {
                Some(refusal_reason) => refusal_reason,
                None if is_indirect => Box::pin(own_tools::suggest(&name, scope)).await,
                None => Failure::NotFound,
            });
        }
    };
    let call = ToolCall {
        is_indirect,
        ..found
    };
    let public_name = call.entry().names.public.as_str();
    if is_indirect || name != public_name {
        request.params.set("name", public_name);
        record.set_method(method::CALL_TOOL, Some(public_name));
    }
    record.set_tool_is_listed();
    Ok(Target::Tool(call))
}

/// Why the upstream that would have this tool offers the caller nothing, such as a missing login.
fn refusal_reason(name: &str, scope: &RequestScope<'_>) -> Option<Failure> {
    let access = scope.access();
    let would_have_it = |mount: &&Arc<Mount>| {
        let naming = &mount.naming;
        let is_its_name = naming.may_offer(name) && access.may_allow(naming.known_as(name));
        access.may_reach_tools(&mount.naming) && (is_its_name || scope.view.upstream.is_some())
    };
    let mounts = scope.snapshot.mounts.all.iter();
    mounts
        .filter(would_have_it)
        .find_map(|mount| mount.source.refusal_reason(scope.context))
}

/// The tool that the view calls this, if the caller may use it.
async fn find_tool(name: &str, scope: &RequestScope<'_>) -> Option<ToolCall> {
    let view = scope.view;
    if view.upstream.is_some() || view.settings.max_name_length != USUAL_NAME_LENGTH {
        let found = Box::pin(find_under_another_name(name, scope)).await;
        // A saved script knows its tools by the same names in every view.
        if found.is_some() || scope.inner_call.is_none() || view.upstream.is_some() {
            return found;
        }
    }
    let access = scope.access();
    // Looking for a tool may start a child, which is not for a caller who could not call it.
    let may_wait_for = |mount: &Mount| {
        access.may_allow(mount.naming.known_as(name))
            || (mount.naming.connect_name.as_deref() == Some(name)
                && access.may_reach_tools(&mount.naming))
    };
    let mounts = &scope.snapshot.mounts.all;
    let (route, position) =
        find_named(name, mounts, |part| &part.tools, may_wait_for, scope).await?;
    let call = ToolCall {
        route,
        position,
        is_indirect: false,
    };
    access.allows_tool(call.entry()).then_some(call)
}

/// An MCP App knows only its server's own names. This finds the tool of that name, if the caller
/// may use exactly one such among the servers that have apps.
fn find_for_an_app(name: &str, scope: &RequestScope<'_>) -> Option<ToolCall> {
    let mut found = scope.usable_mounts().filter_map(|mount| {
        let part = mount.current(Some(scope.context));
        part.tools.iter().find(|tool| tool.app_uri.is_some())?;
        let position = part.tools.iter().position(|tool| tool.own_name == name)?;
        let call = ToolCall {
            route: Route::new(mount, part, name),
            position,
            is_indirect: false,
        };
        scope.access().allows_tool(call.entry()).then_some(call)
    });
    found.next().filter(|_| found.next().is_none())
}

async fn find_under_another_name(name: &str, scope: &RequestScope<'_>) -> Option<ToolCall> {
    let offer = Offer::gather(scope).await;
    let reachable = offer
        .sources
        .iter()
        .enumerate()
        .filter(|(_, source)| source.is_reachable);
    let mut tools = reachable.flat_map(|(place, source)| {
        source
            .part
            .tools
            .iter()
            .enumerate()
            .map(move |(position, tool)| (place, position, tool))
    });
    // A name of another length starts as the catalog's does, which spares most tools the hash.
    let is_own_view = scope.view.upstream.is_some();
    let start = name.get(..SHORTEST_UNCUT).unwrap_or(name);
    let (place, position, tool) = tools.find(|(place, _, tool)| {
        (is_own_view || tool.names.public.starts_with(start))
            && offer.name(tool) == name
            && scope.access().allows_tool(tool)
            && OwnTool::named(&tool.names.public, scope.view).is_none()
            && offer.is_first_with_its_name(*place, tool)
    })?;
    let source = &offer.sources[place];
    let direct = scope.mounts().first().filter(|_| is_own_view);
    let mount = direct.unwrap_or(source.mount);
    let route = Route::new(mount, source.part.clone(), &tool.own_name);
    Some(ToolCall {
        route,
        position,
        is_indirect: false,
    })
}

async fn find_prompt(name: &str, scope: &RequestScope<'_>) -> Result<Route, Failure> {
    let allowed: Vec<_> = scope.readable_mounts().cloned().collect();
    let found = find_named(name, &allowed, |part| &part.prompts, |_| true, scope).await;
    found.map(|(route, _)| route).ok_or(Failure::NotFound)
}

/// Looks among the lists at hand, and only then waits for those that are still to come.
async fn find_named(
    name: &str,
    mounts: &[Arc<Mount>],
    index: fn(&Part) -> &Index,
    may_wait_for: impl Fn(&Mount) -> bool,
    scope: &RequestScope<'_>,
) -> Option<(Route, usize)> {
    let candidates = mounts.iter().filter(|mount| mount.naming.may_offer(name));
    let route = |mount: &Arc<Mount>, part: Arc<Part>| {
        let position = index(&part).position(name)?;
        let own_name = &index(&part).at(position).own_name;
        Some((Route::new(mount, part.clone(), own_name), position))
    };
    let at_hand = candidates
        .clone()
        .find_map(|mount| route(mount, mount.current(Some(scope.context))));
    if at_hand.is_some() {
        return at_hand;
    }
    for mount in candidates
        .filter(|mount| may_wait_for(mount))
        .collect::<Vec<_>>()
    {
        if let Some(found) = route(mount, mount.settled(Some(scope.context)).await) {
            return Some(found);
        }
    }
    None
}

async fn find_completer(
    params: &mut Object,
    scope: &RequestScope<'_>,
) -> Result<Vec<Route>, Failure> {
    let reference = params
        .object_mut("ref")
        .ok_or_else(|| RpcError::invalid_params("\"ref\" must be an object"))?;
    settle_deciding_keys(reference)?;
    let routes = if reference.has_text("type", "ref/prompt") {
        reference.remove("uri");
        find_prompt(&required(reference, "name")?, scope)
            .await
            .map(|route| vec![route])
    } else {
        reference.remove("name");
        uris::readers(&required(reference, "uri")?, scope).await
    };
    routes.map_err(|failure| match failure {
        Failure::NotFound => RpcError::invalid_params("Unknown prompt or resource template").into(),
        other => other,
    })
}

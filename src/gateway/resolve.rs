//! The first step: finds what a request is about, among the sources that its caller may use.

use std::sync::Arc;

use super::catalog::{Index, Mount, Part};
use super::journey::{Journey, List, Route, Target};
use super::{tasks, uris};
use crate::protocol::{Object, Request, RpcError, code, method};
use crate::sources::Failure;
use crate::text::excerpt;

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

/// Finds a request's target. What does not exist, or is hidden from the caller, is `NotMine`.
pub async fn resolve(request: &mut Request, journey: &Journey<'_>) -> Result<Target, Failure> {
    if let Some(list) = List::of(&request.method) {
        return Ok(Target::List(list));
    }
    settle_deciding_keys(&mut request.params)?;
    let routes = match request.method.as_str() {
        method::CALL_TOOL => vec![find_tool(&required(&request.params, "name")?, journey).await?],
        method::GET_PROMPT => {
            vec![find_prompt(&required(&request.params, "name")?, journey).await?]
        }
        method::READ_RESOURCE => {
            Box::pin(uris::readers(&required(&request.params, "uri")?, journey)).await?
        }
        method::COMPLETE => Box::pin(find_completer(&mut request.params, journey)).await?,
        method::GET_TASK | method::TASK_RESULT | method::UPDATE_TASK | method::CANCEL_TASK => {
            vec![tasks::find(&required(&request.params, "taskId")?, journey)?]
        }
        unknown => {
            let message = format!("Method not found: {}", excerpt(unknown, 128));
            return Err(RpcError::new(code::METHOD_NOT_FOUND, message).into());
        }
    };
    if request
        .params
        .get("arguments")
        .is_some_and(|arguments| !arguments.is_object())
    {
        return Err(RpcError::invalid_params("\"arguments\" must be an object").into());
    }
    Ok(Target::FirstOf(routes))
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

async fn find_tool(name: &str, journey: &Journey<'_>) -> Result<Route, Failure> {
    // Looking for a tool may start a child, which is not for a caller who could not call it.
    if !journey.context.caller.grant.allows_tool(name.into()) {
        return Err(Failure::NotMine);
    }
    find_named(name, |part| &part.tools, |_| true, journey).await
}

async fn find_prompt(name: &str, journey: &Journey<'_>) -> Result<Route, Failure> {
    let grant = &journey.context.caller.grant;
    find_named(
        name,
        |part| &part.prompts,
        |mount| grant.allows_source(mount.name()),
        journey,
    )
    .await
}

/// Looks among the lists at hand, and only then waits for those that are still to come.
async fn find_named(
    name: &str,
    index: fn(&Part) -> &Index,
    is_allowed: impl Fn(&Mount) -> bool,
    journey: &Journey<'_>,
) -> Result<Route, Failure> {
    let all = journey.snapshot.catalog.mounts.iter();
    let candidates = all.filter(|mount| mount.naming.may_offer(name) && is_allowed(mount));
    let route = |mount: &Arc<Mount>, part: Arc<Part>| {
        let own_name = index(&part).get(name)?.own_name.clone();
        Some(Route {
            mount: mount.clone(),
            part,
            own_name,
        })
    };
    let client = &journey.context.client;
    if let Some(found) = candidates
        .clone()
        .find_map(|mount| route(mount, mount.current(Some(client))))
    {
        return Ok(found);
    }
    for mount in candidates.collect::<Vec<_>>() {
        if let Some(found) = route(mount, mount.settled(Some(journey.context)).await) {
            return Ok(found);
        }
    }
    Err(Failure::NotMine)
}

async fn find_completer(params: &mut Object, journey: &Journey<'_>) -> Result<Vec<Route>, Failure> {
    let reference = params
        .object_mut("ref")
        .ok_or_else(|| RpcError::invalid_params("\"ref\" must be an object"))?;
    settle_deciding_keys(reference)?;
    let routes = if reference.says("type", "ref/prompt") {
        reference.remove("uri");
        find_prompt(&required(reference, "name")?, journey)
            .await
            .map(|route| vec![route])
    } else {
        reference.remove("name");
        uris::readers(&required(reference, "uri")?, journey).await
    };
    routes.map_err(|failure| match failure {
        Failure::NotMine => RpcError::invalid_params("Unknown prompt or resource template").into(),
        other => other,
    })
}

//! The tools that a view adds: `find_tools`, `call_tool` and `read_result`. Grants apply to what
//! they reach, and not to them.

use std::collections::BTreeMap;

use super::catalog::Entry;
use super::journey::Journey;
use super::offered::Offer;
use super::view::View;
use super::{cut, search};
use crate::limits::cpu::{self, Lane};
use crate::protocol::{Json, Request};
use crate::settings::Discovery;
use crate::sources::Failure;
use crate::telemetry::Outcome;

/// One of them.
#[derive(Clone, Copy, PartialEq)]
pub enum OwnTool {
    Find,
    Call,
    Read,
}

impl OwnTool {
    /// The one of this name, if the view has it.
    pub fn named(name: &str, view: &View) -> Option<Self> {
        let searches = view.settings.discovery == Discovery::Search;
        match name {
            search::FIND_TOOLS if searches => Some(Self::Find),
            search::CALL_TOOL if searches => Some(Self::Call),
            cut::READ_RESULT if view.settings.max_result_chars > 0 => Some(Self::Read),
            _ => None,
        }
    }

    /// What clients call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Find => search::FIND_TOOLS,
            Self::Call => search::CALL_TOOL,
            Self::Read => cut::READ_RESULT,
        }
    }

    /// Its result. A sound `call_tool` never gets here, since it becomes the call that it holds.
    pub async fn answer(self, request: &Request, journey: &Journey<'_>) -> Result<Json, Failure> {
        journey.record.set_tool_is_listed();
        let arguments = request.arguments();
        let result = match self {
            Self::Find => search::find_tools(&arguments, journey).await,
            Self::Call => Err("call_tool cannot call itself. Give the name of the tool".into()),
            Self::Read => cut::read_result(&arguments, journey),
        };
        result.map_err(Failure::refusal)
    }
}

/// The definitions of those that the view has, for a caller who may use these tools.
pub fn definitions(view: &View, offer: &Offer, tools: &[(usize, &Entry)]) -> Vec<Json> {
    let mut definitions = Vec::new();
    if view.settings.discovery == Discovery::Search {
        let mut counts = BTreeMap::<&str, usize>::new();
        let tools = tools.iter().filter(|(_, tool)| tool.is_for_model);
        for (place, _) in tools.clone() {
            let mount = offer.sources[*place].mount;
            let server = mount.upstream_name().unwrap_or("toolgate");
            *counts.entry(server).or_default() += 1;
        }
        let is_read_only = tools.clone().all(|(_, tool)| tool.is_read_only);
        definitions.extend(search::definitions(&counts, is_read_only).map(Json::from));
    }
    if view.settings.max_result_chars > 0 {
        definitions.push(cut::definition().into());
    }
    definitions
}

/// Makes a `call_tool` request the call that it holds, and gives the name of that tool.
pub fn unwrap_call(request: &mut Request) -> Result<String, Failure> {
    let (name, arguments) = search::read_call(&request.arguments()).map_err(Failure::refusal)?;
    request.params.set("name", name.as_str());
    request.params.set("arguments", arguments);
    Ok(name)
}

/// The failure of a `call_tool` whose name is none of the caller's tools.
pub async fn suggest(wanted: &str, journey: &Journey<'_>) -> Failure {
    let offer = Offer::gather(journey).await;
    let names: Vec<_> = offer
        .tools()
        .iter()
        .filter(|(_, tool)| tool.is_for_model)
        .map(|(_, tool)| offer.name(tool).into_owned())
        .collect();
    let wanted = wanted.to_owned();
    let comparing = move |_: &_| search::unknown_tool(&wanted, &names);
    let message = cpu::run(Lane::Computing, &journey.context.caller.name, comparing).await;
    Failure::Told(Outcome::UnknownTool, message)
}

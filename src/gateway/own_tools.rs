//! The tools that a view adds: `find_tools`, `call_tool`, `run_code` and `read_result`. Grants
//! apply to what they reach, and not to them.

use std::collections::BTreeMap;

use super::cut;
use super::find_tools::find_tools;
use super::offer::Offer;
use super::scope::RequestScope;
use super::target::OwnTool;
use crate::catalog::{Entry, search};
use crate::limits::cpu::{self, Lane};
use crate::protocol::{Json, Object, Request};
use crate::settings::Discovery;
use crate::sources::{Failure, Script};
use crate::telemetry::Outcome;

/// Answers one of them. `resolve` has turned a valid `call_tool` into the call that it holds.
pub async fn answer(
    tool: OwnTool,
    request: &Request,
    scope: &RequestScope<'_>,
) -> Result<Json, Failure> {
    let arguments = request.arguments();
    let result = match tool {
        OwnTool::Find => find_tools(&arguments, scope).await,
        OwnTool::Call => {
            return Err(Failure::refusal(
                "call_tool cannot call itself. Give the name of the tool",
            ));
        }
        OwnTool::Run => return run_code(arguments, scope).await,
        OwnTool::Read => return cut::read_result(&arguments, scope).await,
    };
    result.map_err(Failure::refusal)
}

async fn run_code(arguments: Object, scope: &RequestScope<'_>) -> Result<Json, Failure> {
    let runner = scope.runner.filter(|_| scope.inner_call.is_none());
    let runner = runner.ok_or_else(|| Failure::refusal("A script cannot call run_code"))?;
    let script = Script {
        code: &search::code::read(arguments)?,
        args: Object::default().into(),
        is_read_only: false,
        maker: None,
        downstream: &scope.context.downstream,
    };
    runner.run(script).await
}

/// The definitions of those that the view has, for a caller who may use these tools.
pub fn definitions(scope: &RequestScope, offer: &Offer, tools: &[(usize, &Entry)]) -> Vec<Json> {
    let view = scope.view;
    let cuts_results = view.settings.max_result_chars > 0;
    let mut definitions = Vec::new();
    if view.settings.discovery != Discovery::List {
        let mut counts = BTreeMap::<&str, usize>::new();
        let tools = tools.iter().filter(|(_, tool)| tool.is_for_model);
        for (place, _) in tools.clone() {
            let mount = offer.sources[*place].mount;
            let server = mount.naming.upstream().unwrap_or("toolgate");
            *counts.entry(server).or_default() += 1;
        }
        let is_read_only = tools.clone().all(|(_, tool)| tool.is_read_only);
        let limits = &scope.snapshot.settings.code;
        let pair = match view.settings.discovery {
            Discovery::Code => [
                search::find_definition(&counts, search::RUN_CODE),
                search::code::definition(limits, is_read_only, cuts_results),
            ],
            _ => search::definitions(&counts, is_read_only),
        };
        definitions.extend(pair.map(Json::from));
    }
    if cuts_results {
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

/// The failure of a `call_tool`, or of a script's call, whose name is none of the caller's tools.
pub async fn suggest(wanted: &str, scope: &RequestScope<'_>) -> Failure {
    let offer = Offer::gather(scope).await;
    let names: Vec<_> = offer
        .tools()
        .iter()
        .filter(|(_, tool)| tool.is_for_model)
        .map(|(_, tool)| offer.name(tool).into_owned())
        .collect();
    let wanted = wanted.to_owned();
    let comparing = move |_: &_| search::unknown_tool(&wanted, &names);
    let message = cpu::run(Lane::Computing, &scope.context.caller.name, comparing).await;
    Failure::Message(Outcome::UnknownTool, message)
}

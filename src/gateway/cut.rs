//! Cuts a result to its view's `max_result_chars`, and keeps the rest for `read_result`.

use std::sync::Arc;

use serde_json::{Value, json};
use url::Url;

use super::kept_results::WholeText;
use super::scope::RequestScope;
use super::steps::exposure;
use super::{Gateway, find_in_text};
use crate::auth::{Caller, Replica, StateSigner};
use crate::catalog::search::{READ_RESULT, RUN_CODE, whole_number};
use crate::limits::cpu;
use crate::policy::Provenance;
use crate::protocol::shape::{text_block, tool_result};
use crate::protocol::{Json, Object, Request, method};
use crate::sources::Failure;
use crate::tools::ArgumentError;

/// An id has a signature, so none is shorter.
const SHORTEST_ID: usize = 20;

/// Cuts a tool's result, wherever it stands in the answer to this request.
pub fn fit_to_view(
    mut answer: Json,
    request: &Request,
    provenances: &[Provenance],
    scope: &RequestScope<'_>,
) -> Json {
    let limit = scope.view.settings.max_result_chars;
    if limit == 0 || answer.size() <= limit {
        return answer;
    }
    let result = match request.method.as_str() {
        method::CALL_TOOL | method::TASK_RESULT => answer.object_mut(),
        method::GET_TASK => answer
            .object_mut()
            .and_then(|task| task.object_mut("result")),
        _ => None,
    };
    if let Some(result) = result {
        cpu::in_place_if_large(result.size(), || cut(result, limit, provenances, scope));
    }
    answer
}

/// The texts become one. Images and links stay as they are.
fn cut(result: &mut Object, limit: usize, provenances: &[Provenance], scope: &RequestScope<'_>) {
    let mut texts = Vec::new();
    let mut others = Vec::new();
    for block in result
        .get("content")
        .cloned()
        .and_then(Json::into_array)
        .unwrap_or_default()
    {
        let fields = block.object().unwrap_or_default();
        let text = fields
            .get("text")
            .cloned()
            .or_else(|| fields.at(&["resource", "text"]));
        match text.as_ref().and_then(Json::text) {
            Some(text) => texts.push(text.into_owned()),
            None => others.push(block.clone()),
        }
    }
    let mut text = texts.join("\n");
    let is_long = |text: &str| text.chars().nth(limit).is_some();
    let structured = result.get("structuredContent").map(Json::to_string);
    if let Some(structured) = structured.filter(|structured| is_long(structured)) {
        result.remove("structuredContent");
        // As a rule the text repeats it. A text that is far shorter cannot.
        if text.len() < structured.len() / 2 {
            text = [text, structured]
                .join("\n")
                .trim_start_matches('\n')
                .into();
        }
    } else if !is_long(&text) {
        return;
    }

    let caller = &scope.context.caller;
    let text = WholeText::new(text, provenances.to_vec());
    let id = || {
        let ticket = scope.gateway.cut_results.keep(text.clone(), &caller.name);
        let replica = Replica::this_one(&scope.snapshot.settings.server);
        scope
            .snapshot
            .signer
            .seal(&(replica, ticket), &caller.id().binding(READ_RESULT), None)
    };
    others.insert(0, text_block(&text.part(0, limit, id)));
    result.set("content", others);
}

/// The definition of `read_result`.
pub fn definition() -> Value {
    json!({
        "name": READ_RESULT,
        "description": "Reads on in a result that was cut, or finds a text in all of it. The cut result gives the id.",
        "inputSchema": {
            "type": "object",
            "properties": {
                "id": { "type": "string" },
                "start_index": { "type": "integer", "minimum": 0, "description": "The character to start at." },
                "find": { "type": "string", "description": "Gives only the places that have this text, in any case." },
            },
            "required": ["id"],
        },
        "annotations": { "readOnlyHint": true, "openWorldHint": false },
    })
}

fn open(id: &str, caller: &Caller, signer: &StateSigner) -> Option<(Replica, u32)> {
    let caller = caller.id();
    signer.open(id.trim(), &caller.binding(READ_RESULT)).ok()
}

/// Returns the whole text whose `id` is among the arguments. A rule's `after` counts that as one
/// more result from where the text came.
async fn whole_text(
    arguments: &Object,
    scope: &RequestScope<'_>,
) -> Result<Arc<WholeText>, Failure> {
    let text = find_kept(arguments, scope)?;
    for provenance in &text.provenances {
        let store = scope.gateway.control.store();
        exposure::record(provenance, &scope.context.caller, &store).await?;
    }
    if let Some(call) = scope.inner_call {
        call.provenances.lock().extend_from_slice(&text.provenances);
    }
    Ok(text)
}

fn find_kept(
    arguments: &Object,
    scope: &RequestScope<'_>,
) -> Result<Arc<WholeText>, ArgumentError> {
    let caller = &scope.context.caller;
    let gone = |why: &str| ArgumentError(format!("{why}. {}", Replica::ADVICE));
    let id = arguments.text("id").unwrap_or_default();
    let (replica, ticket) = open(&id, caller, &scope.snapshot.signer)
        .ok_or_else(|| gone("The id is not one that this server gave to this caller"))?;
    if !replica.is_this_one() {
        return Err(gone(
            "The result is at another replica, or was lost in a restart",
        ));
    }
    let why = "The result has expired, or has made room for newer ones. Call its tool again";
    let text = scope.gateway.cut_results.get(ticket, &caller.name);
    text.ok_or_else(|| ArgumentError::new(why))
}

/// Answers `read_result`. A script that gives only the id gets the whole text.
pub async fn read_result(arguments: &Object, scope: &RequestScope<'_>) -> Result<Json, Failure> {
    let text = whole_text(arguments, scope).await?;
    let start = whole_number(arguments, "start_index")?;
    let limit = scope.view.settings.max_result_chars;
    let as_result = |part: &str| Ok(tool_result(vec![text_block(part)], None));
    if let Some(wanted) = arguments.get("find").filter(|it| !it.is_null()) {
        let wanted = wanted.text().unwrap_or_else(|| wanted.to_string().into());
        if !wanted.is_empty() {
            let finding = || find_in_text::find(&text.text, &wanted, start.unwrap_or(0), limit);
            return as_result(&cpu::in_place_if_large(text.text.len(), finding)?);
        }
    }
    if start.is_none() && scope.inner_call.is_some() {
        return cpu::in_place_if_large(text.text.len(), || as_result(&text.text));
    }
    let start = start.ok_or_else(|| ArgumentError::missing("start_index"))?;
    let length = text.index.length;
    if start >= length {
        let why = format!("start_index {start} is past the end: the text has {length} characters");
        return Err(Failure::refusal(why));
    }
    let id = || arguments.text("id").unwrap_or_default().trim().to_owned();
    as_result(&text.part(start, limit, id))
}

/// The replica that keeps the result which this request reads, if that is another one.
pub fn holder_of_result(request: &Request, caller: &Caller, gateway: &Gateway) -> Option<Url> {
    let tool = request
        .subject()
        .filter(|_| request.method == method::CALL_TOOL)?;
    let argument = match &*tool {
        READ_RESULT => "id",
        RUN_CODE => "code",
        _ => return None,
    };
    let arguments = request.arguments();
    let text = arguments.text(argument)?;
    // In a script, an id is one of the first long strings that have no space.
    let strings = text.split(['"', '\'', '`']).map(str::trim);
    let ids = strings.filter(|it| it.len() >= SHORTEST_ID && !it.contains(' '));
    let signer = &gateway.snapshot().signer;
    let (replica, _) = ids.take(32).find_map(|id| open(id, caller, signer))?;
    replica.url_if_other()
}

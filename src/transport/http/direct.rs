//! Answers a well-formed tool call without rmcp's service, which starts two tasks and parses the body again for every
//! request, and so doubles its cost. Everything else, and whatever rmcp would refuse, goes to rmcp.

use std::sync::Arc;

use axum::Json;
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, StreamExt, stream};
use rmcp::model::{
    ClientCapabilities, ErrorCode, JsonRpcMessage, ProgressToken, RequestId, ServerJsonRpcMessage,
    ServerResult,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_stream::wrappers::ReceiverStream;

use super::sse;
use crate::client::{MODERN, REVISIONS};
use crate::gateway::{Call, Gateway};
use crate::protocol::progress;
use crate::server::{Visit, meta};

pub struct Plain {
    id: RequestId,
    call: Call,
    progress_token: Option<ProgressToken>,
    is_modern: bool,
}

/// Takes the call out of `message`, or leaves it untouched.
pub fn plain(headers: &HeaderMap, message: &mut Value) -> Option<Plain> {
    if message["method"] != "tools/call" {
        return None;
    }
    let id = RequestId::deserialize(message.get("id")?).ok()?;
    let params = message.get_mut("params")?.as_object_mut()?;
    let name = params.get("name")?.as_str()?.to_owned();
    if !params.iter().all(|(key, value)| {
        key == "name" || (matches!(key.as_str(), "arguments" | "_meta") && value.is_object())
    }) {
        return None;
    }

    let given = params.get("_meta").unwrap_or(&Value::Null);
    let says = |header: &str, value: &str| headers.get_all(header).iter().eq([value]);
    let is_modern = given.get(meta::VERSION).is_some();
    let is_sound = if is_modern {
        given[meta::VERSION] == MODERN
            && ClientCapabilities::deserialize(&given[meta::CAPABILITIES]).is_ok()
            && says("mcp-protocol-version", MODERN)
            && says("mcp-method", "tools/call")
            && says("mcp-name", &name)
    } else {
        headers
            .get_all("mcp-protocol-version")
            .iter()
            .all(|version| version != MODERN && REVISIONS.iter().any(|known| version == known))
    };
    let progress_token = given
        .get("progressToken")
        .map(ProgressToken::deserialize)
        .transpose()
        .ok()
        .filter(|_| is_sound)?;
    let meta = given.as_object().map(meta::passed_on).unwrap_or_default();
    let arguments = params
        .get_mut("arguments")
        .and_then(Value::as_object_mut)
        .map(std::mem::take)
        .unwrap_or_default();
    Some(Plain {
        id,
        call: Call {
            name,
            arguments,
            meta,
            progress: None,
        },
        progress_token,
        is_modern,
    })
}

/// JSON, unless progress comes before the result. A disconnect drops the future or the stream, which cancels the call.
pub async fn answer(
    gateway: Arc<Gateway>,
    visit: Visit,
    Plain {
        id,
        mut call,
        progress_token,
        is_modern,
    }: Plain,
) -> Response {
    let reports = progress_token.map(|token| {
        let (sender, reports) = progress::channel();
        call.progress = Some(sender);
        ReceiverStream::new(reports).map(move |report| json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": meta::report(&token, report) }))
    });
    let work = Box::pin(reply(gateway, visit, id, call, is_modern));
    let Some(reports) = reports else {
        return as_json(work.await, is_modern);
    };

    // The reports end with the call, so the reply comes after the last of them.
    let (sender, result) = oneshot::channel();
    let drive = work
        .map(|reply| drop(sender.send(reply)))
        .map(|()| stream::empty())
        .flatten_stream();
    let mut reports = Box::pin(stream::select(reports, drive));
    let Some(first) = reports.next().await else {
        return result.await.map_or_else(
            |_| super::Refusal::internal().into_response(),
            |reply| as_json(reply, is_modern),
        );
    };
    let last = result
        .into_stream()
        .filter_map(async |reply| Some(json!(reply.ok()?)));
    sse::respond(
        stream::iter([first])
            .chain(reports)
            .chain(last)
            .map(|message| Event::default().data(message.to_string())),
    )
}

async fn reply(
    gateway: Arc<Gateway>,
    visit: Visit,
    id: RequestId,
    call: Call,
    is_modern: bool,
) -> ServerJsonRpcMessage {
    match gateway.call_tool(&visit.caller, &visit.record, call).await {
        Ok(mut result) if is_modern => {
            meta::sign(&mut result.meta);
            result.result_type = Some(rmcp::model::ResultType::COMPLETE);
            JsonRpcMessage::response(ServerResult::CallToolResult(result), id)
        }
        Ok(result) => {
            let mut result = ServerResult::CallToolResult(result);
            result.strip_result_type_for_legacy_peer();
            result.strip_non_object_output_for_legacy_peer();
            JsonRpcMessage::response(result, id)
        }
        Err(error) => JsonRpcMessage::error(error, Some(id)),
    }
}

/// From 2026-07-28 on, some errors have a status of their own. Only an upstream gives one to a sound call.
fn as_json(reply: ServerJsonRpcMessage, is_modern: bool) -> Response {
    let status = match &reply {
        JsonRpcMessage::Error(failed)
            if is_modern && failed.error.code == ErrorCode::METHOD_NOT_FOUND =>
        {
            StatusCode::NOT_FOUND
        }
        JsonRpcMessage::Error(failed)
            if is_modern && (-32022..=-32020).contains(&failed.error.code.0) =>
        {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::OK,
    };
    (status, Json(reply)).into_response()
}

//! Turns public names into a source's own on the way in, and back on the way out. All else that a
//! message holds stays as it came.

use serde_json::json;

use super::journey::Route;
use super::tasks::TaskIds;
use super::uris;
use crate::protocol::shape::{RESULT_TYPE, text_block};
use crate::protocol::{Json, Object, Request, meta, method};

/// The request as its source is to see it.
pub fn request(public: &Request, route: &Route, ids: &TaskIds) -> Request {
    let mut request = public.clone();
    let subject_key = request.subject_key();
    let params = &mut request.params;
    if let Some(key) = subject_key {
        set_if_other(params, key, &route.own_name);
    } else if let Some(reference) = params.object_mut("ref") {
        let key = if reference.has("name") { "name" } else { "uri" };
        set_if_other(reference, key, &route.own_name);
    }
    // Some SDKs refuse a call with no arguments.
    if matches!(
        public.method.as_str(),
        method::CALL_TOOL | method::GET_PROMPT
    ) && !params.has("arguments")
    {
        params.set("arguments", Object::default());
    }
    if !ids.make_related_own(params) {
        meta::remove(params, &[meta::RELATED_TASK]);
    }
    request
}

fn set_if_other(holder: &mut Object, key: &'static str, text: &str) {
    if !holder.says(key, text) {
        holder.set(key, text);
    }
}

/// Makes a source's result fit for the client that sent `request`.
pub fn result(result: &mut Json, request: &Request, route: &Route, ids: &TaskIds) {
    let Some(fields) = result.object_mut() else {
        return;
    };
    ids.make_related_public(fields);
    match request.method.as_str() {
        method::CALL_TOOL if fields.says(RESULT_TYPE, "task") => task(fields, route, ids),
        method::CALL_TOOL if request.params.has("task") && fields.has("task") => {
            fields
                .object_mut("task")
                .into_iter()
                .for_each(|created| task(created, route, ids));
        }
        method::CALL_TOOL | method::TASK_RESULT => tool_result(result, route),
        method::GET_TASK | method::UPDATE_TASK | method::CANCEL_TASK => task(fields, route, ids),
        method::LIST_TASKS => fields.change_objects("tasks", |listed| task(listed, route, ids)),
        method::READ_RESOURCE => {
            let asked = request.subject().unwrap_or_default();
            fields.change_objects("contents", |content| {
                content.remove_nulls(&["mimeType", meta::KEY]);
                rename_uri(content, |own| uris::in_read_result(route, &asked, own));
            });
        }
        method::GET_PROMPT => {
            fields.remove_nulls(&["description", meta::KEY]);
            fields.change_objects("messages", |message| {
                if let Some(block) = message.object_mut("content") {
                    content_block(block, route);
                }
            });
        }
        _ => {}
    }
}

/// Rewrites a task's fields, which on 2026-07-28 may hold its result.
pub fn task(task: &mut Object, route: &Route, ids: &TaskIds) {
    ids.make_public(task);
    if let Some(result) = task.get_mut("result") {
        tool_result(result, route);
    }
}

fn tool_result(result: &mut Json, route: &Route) {
    let Some(fields) = result.object_mut() else {
        return;
    };
    fields.remove_nulls(&["isError", meta::KEY]);
    if !fields.has(RESULT_TYPE) {
        fields.remove_nulls(&["structuredContent"]);
    }
    // Clients refuse a result with no content, and one with a block that they cannot read.
    if !fields.has("content") && (fields.has("structuredContent") || fields.has("isError")) {
        fields.set("content", json!([]));
    }
    fields.change_items("content", |block| match block.object_mut() {
        Some(fields) if is_readable(fields) => content_block(fields, route),
        _ => *block = text_block(&block.to_string()),
    });
}

fn is_readable(block: &Object) -> bool {
    let has_texts = |keys: &[&str]| {
        keys.iter()
            .all(|key| block.get(key).is_some_and(Json::is_text))
    };
    match block.text("type").as_deref() {
        Some("text") => has_texts(&["text"]),
        Some("image" | "audio") => has_texts(&["data", "mimeType"]),
        Some("resource_link") => has_texts(&["uri", "name"]),
        Some("resource") => block.get("resource").is_some_and(Json::is_object),
        _ => false,
    }
}

fn content_block(block: &mut Object, route: &Route) {
    // The TypeScript SDK refuses null where a field may be left out.
    block.remove_nulls(&[
        "annotations",
        "title",
        "description",
        "mimeType",
        "size",
        "icons",
        meta::KEY,
    ]);
    if block.says("type", "resource_link") {
        rename_uri(block, |own| uris::in_link(route, own));
    } else if block.says("type", "resource")
        && let Some(embedded) = block.object_mut("resource")
    {
        embedded.remove_nulls(&["mimeType", meta::KEY]);
        rename_uri(embedded, |own| uris::in_embedded_resource(route, own));
    }
}

/// Passes the `uri` of an object through `public`.
pub fn rename_uri(holder: &mut Object, public: impl FnOnce(&str) -> String) {
    if let Some(renamed) = holder.text("uri").map(|own| public(&own)) {
        set_if_other(holder, "uri", &renamed);
    }
}

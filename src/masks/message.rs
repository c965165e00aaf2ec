//! Masks an MCP message: all that a source says in it, and none of what makes it a message.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::text::TextMasker;
use crate::protocol::{Json, Object, meta};

/// A client needs these members as they are.
const PROTOCOLS_OWN: [&str; 27] = [
    "type",
    "mimeType",
    "role",
    "isError",
    "resultType",
    "requestState",
    "nextCursor",
    "ttlMs",
    "cacheScope",
    "code",
    "level",
    "progress",
    "progressToken",
    "total",
    "size",
    "taskId",
    "status",
    "createdAt",
    "lastUpdatedAt",
    "ttl",
    "pollInterval",
    "pollIntervalMs",
    "method",
    "mode",
    "url",
    "elicitationId",
    "maxTokens",
];
/// These hold further parts of the message, or lists of them.
const PARTS: [&str; 10] = [
    "content",
    "contents",
    "messages",
    "resource",
    "resources",
    "result",
    "error",
    "task",
    "tasks",
    "params",
];
/// No message of the protocol is nested more deeply.
const MAX_DEPTH: usize = 10;

/// Masks a result, an error, or the parameters of a notification or a question.
pub fn mask_message(message: &mut Json, masker: &mut TextMasker) {
    mask_part(message, masker, 0);
}

fn mask_part(part: &mut Json, masker: &mut TextMasker, depth: usize) {
    if depth < MAX_DEPTH && part.is_array() {
        return part.for_each_item(|item| mask_part(item, masker, depth + 1));
    }
    match part.object_mut().filter(|_| depth < MAX_DEPTH) {
        Some(fields) => mask_members(fields, masker, depth + 1),
        None => part.rewrite(|json| masker.json(json)),
    }
}

fn mask_members(fields: &mut Object, masker: &mut TextMasker, depth: usize) {
    let is_media = fields.has_text("type", "image") || fields.has_text("type", "audio");
    let mut others = Object::default();
    for (name, value) in fields.iter_mut() {
        let is_plain = !value.is_object() && !value.is_array();
        match &*name {
            "data" if is_media && is_plain => {}
            name if is_plain && PROTOCOLS_OWN.contains(&name) => {}
            name if PARTS.contains(&name) => mask_part(value, masker, depth),
            "blob" if value.is_text() => mask_blob(value, masker),
            "inputRequests" if value.is_object() => {
                let questions = value.object_mut().into_iter().flat_map(Object::values_mut);
                questions.for_each(|question| mask_part(question, masker, depth));
            }
            meta::KEY => mask_meta(value, masker),
            name if is_protocols_data(name) => value.rewrite(|json| masker.json(json)),
            name => others.push(name, value.clone()),
        }
    }
    // A member that the protocol does not know is data, and so is its name.
    let mut masked = Json::from(others.clone());
    masked.rewrite(|json| masker.json(json));
    if masked != Json::from(others.clone()) {
        let names = HashSet::<_>::from_iter(others.iter().map(|(name, _)| name));
        fields.retain(|name| !names.contains(name));
        for (name, value) in masked.into_object().unwrap_or_default().iter() {
            fields.push(&name, value.clone());
        }
    }
}

/// Whether the protocol has a member of this name, whose value is the source's to choose. Listing
/// such a name in `mask_fields` does not mask that member itself.
fn is_protocols_data(name: &str) -> bool {
    let names = "text structuredContent data message statusMessage name title description uri \
                 annotations icons logger completion requestedSchema systemPrompt";
    names.split(' ').any(|known| known == name)
}

fn mask_meta(value: &mut Json, masker: &mut TextMasker) {
    let related_task = value
        .object_mut()
        .and_then(|it| it.remove(meta::RELATED_TASK));
    value.rewrite(|json| masker.json(json));
    if let Some((fields, task)) = value.object_mut().zip(related_task) {
        fields.set(meta::RELATED_TASK, task);
    }
}

/// A resource's bytes are read if they are text.
fn mask_blob(blob: &mut Json, masker: &mut TextMasker) {
    let bytes = BASE64_STANDARD.decode(&*blob.text().unwrap_or_default());
    let text = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok());
    if let Some(masked) = text.and_then(|text| masker.text(&text, "")) {
        *blob = BASE64_STANDARD.encode(masked).as_str().into();
    }
}

//! Accepts the nonstandard parameters that real clients send, and puts them in the standard form.

use serde_json::json;

use super::{Json, Object, Request, method};

/// Clients write null for these when they mean to leave them out.
const OPTIONAL: [&str; 9] = [
    "arguments",
    "_meta",
    "cursor",
    "context",
    "task",
    "requestState",
    "inputResponses",
    "capabilities",
    "clientInfo",
];

/// Replaces arguments that came as JSON text, if that text holds an object.
pub fn read_arguments(request: &mut Request, text: String) {
    let text = if text.is_empty() { "{}".into() } else { text };
    if let Ok(arguments) = Json::parse(text.into())
        && arguments.is_object()
    {
        request.params.set("arguments", arguments);
    }
}

/// Drops needless nulls, and completes a sparse `initialize`.
pub fn normalize(request: &mut Request) {
    let params = &mut request.params;
    params.remove_nulls(&OPTIONAL);
    if request.method != method::INITIALIZE {
        return;
    }
    if !params.has("capabilities") {
        params.set("capabilities", json!({}));
    }
    let mut client: Object = params.object("clientInfo").unwrap_or_default().into_owned();
    for key in ["name", "version"] {
        if client.text(key).is_none() {
            client.set(key, "unknown");
        }
    }
    params.set("clientInfo", client);
}

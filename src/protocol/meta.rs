//! The keys of `_meta` that the protocol defines.

use rmcp::model::Implementation;
use serde_json::Value;

use super::Object;

/// The member that holds the keys below.
pub const KEY: &str = "_meta";

pub const PROGRESS_TOKEN: &str = "progressToken";
pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

/// The path, in a tool's definition, of the list that says who may see the tool.
pub const VISIBILITY: [&str; 3] = [KEY, "ui", "visibility"];

/// What a client says of itself to its server, and not to the tool.
pub const ABOUT_THE_CLIENT: [&str; 4] = [VERSION, CAPABILITIES, CLIENT_INFO, LOG_LEVEL];

/// Our name and version, as a client and as a server.
pub fn implementation() -> Implementation {
    Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
}

/// Whether a tool with this visibility may be offered to a model. Null stands for none.
pub fn is_for_model(visibility: &Value) -> bool {
    match visibility {
        Value::Null => true,
        Value::Array(viewers) => viewers.iter().any(|viewer| viewer == "model"),
        viewer => viewer == "model",
    }
}

/// Takes keys out of `_meta`, and `_meta` too if they were all that it held.
pub fn remove(holder: &mut Object, keys: &[&str]) {
    let Some(meta) = holder.object_mut(KEY) else {
        return;
    };
    let removed = keys.iter().filter_map(|key| meta.remove(key)).count();
    if removed > 0 && meta.is_empty() {
        holder.remove(KEY);
    }
}

/// The task that a message's parameters or result belong to.
pub fn related_task(holder: &Object) -> Option<String> {
    holder.at(&[KEY, RELATED_TASK, "taskId"])?.read().ok()
}

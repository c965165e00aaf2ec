//! The keys of `_meta` that the protocol defines.

use rmcp::model::Implementation;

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

/// What a client says of itself to its server, and not to the tool.
pub const ABOUT_THE_CLIENT: [&str; 4] = [VERSION, CAPABILITIES, CLIENT_INFO, LOG_LEVEL];

/// Our name and version, as a client and as a server.
pub fn implementation() -> Implementation {
    Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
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

//! The parts of `_meta` that are between the client and us, rather than for the tool.

use rmcp::model::{JsonObject, MetaObject, ProgressNotificationParam, ProgressToken};
use serde_json::json;

use crate::protocol::progress::Progress;

pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
const FOR_THIS_HOP: [&str; 5] = [
    "progressToken",
    VERSION,
    CAPABILITIES,
    "io.modelcontextprotocol/clientInfo",
    "io.modelcontextprotocol/logLevel",
];

/// What an upstream gets of a request's `_meta`.
pub fn passed_on(meta: &JsonObject) -> JsonObject {
    meta.iter()
        .filter(|(key, _)| !FOR_THIS_HOP.contains(&key.as_str()))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// From 2026-07-28 on there is no handshake, so each result names the server.
pub fn sign(meta: &mut Option<MetaObject>) {
    let server = json!({ "name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION") });
    meta.get_or_insert_default()
        .insert("io.modelcontextprotocol/serverInfo".into(), server);
}

pub fn report(
    token: &ProgressToken,
    Progress {
        progress,
        total,
        message,
    }: Progress,
) -> ProgressNotificationParam {
    let mut report = ProgressNotificationParam::new(token.clone(), progress);
    (report.total, report.message) = (total, message);
    report
}

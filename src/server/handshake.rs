//! `initialize` and `server/discover`. rmcp agrees the revision, and writes the greeting.

use rmcp::ServerHandler;
use rmcp::model::{DiscoverResult, InitializeRequestParams, ServerCapabilities, ServerConfig};
use serde_json::json;

use crate::gateway::{About, Gateway, about};
use crate::protocol::{Answer, Era, Json, Request, RpcError, meta};
use crate::sources::RequestContext;

/// The capabilities and instructions that one caller is given.
struct Greeting(ServerConfig);

impl ServerHandler for Greeting {
    fn get_info(&self) -> ServerConfig {
        self.0.clone()
    }
}

impl Greeting {
    fn new(about: About, era: Era) -> Self {
        let follows_changes = json!({ "listChanged": true });
        let mut capabilities = json!({
            "prompts": follows_changes,
            "resources": follows_changes,
            "tools": follows_changes,
        });
        // An upstream that is down now may offer these later, and a greeting is not given again.
        if about.may_gain_features {
            capabilities["logging"] = json!({});
            capabilities["completions"] = json!({});
            capabilities["resources"]["subscribe"] = json!(true);
            if era == Era::Handshake {
                capabilities["tasks"] =
                    json!({ "list": {}, "cancel": {}, "requests": { "tools": { "call": {} } } });
            }
        }
        if !about.extensions.is_empty() {
            capabilities["extensions"] = Json::from(about.extensions).to_value();
        }
        let capabilities: ServerCapabilities =
            serde_json::from_value(capabilities).unwrap_or_default();
        let mut config = ServerConfig::new(capabilities).with_server_info(meta::implementation());
        config.instructions = about.instructions;
        Self(config)
    }
}

/// Answers `initialize`.
pub async fn initialize(gateway: &Gateway, request: &Request, context: &RequestContext) -> Answer {
    // Only the revision is passed to rmcp, so that a malformed other field cannot fail the request.
    let wanted = request.params.text("protocolVersion");
    let params = json!({
        "protocolVersion": wanted,
        "capabilities": {},
        "clientInfo": meta::implementation(),
    });
    let params: InitializeRequestParams = serde_json::from_value(params)
        .map_err(|_| RpcError::invalid_params("\"protocolVersion\" must be a string"))?;
    let greeting = Greeting::new(about(gateway, context).await, Era::Handshake);
    match greeting.negotiate_initialize(&params) {
        Ok(result) => Ok(Json::of(&result)),
        Err(error) => Err(RpcError::from_json(Json::of(&error))),
    }
}

/// Answers `server/discover`.
pub async fn discover(gateway: &Gateway, context: &RequestContext) -> Answer {
    let greeting = Greeting::new(about(gateway, context).await, Era::Modern);
    let revisions = greeting.supported_protocol_versions().into_owned();
    Ok(Json::of(&DiscoverResult::from_server_info(
        revisions, greeting.0,
    )))
}

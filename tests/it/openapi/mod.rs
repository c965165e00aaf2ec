//! APIs as upstreams, by their OpenAPI documents.

mod bodies;
mod documents;
mod parameters;
mod replies;
mod tools;

use crate::support::*;

/// A gateway, and the stand-in API behind its upstream `api`.
struct Api {
    app: App,
    server: MockServer,
}

fn openapi(paths: Value) -> Value {
    json!({ "openapi": "3.0.3", "paths": paths })
}

fn settings(base_url: &str, more: &str) -> String {
    format!(
        "[tools]\ndisabled = ['*']\n[upstreams.api]\nopenapi = 'api.json'\nprefix = ''\n\
         base_url = '{base_url}'\n{more}"
    )
}

impl Api {
    async fn of(document: Value, more_settings: &str) -> Self {
        let server = answering(typed("application/json", "{}")).await;
        Self::served_by(server, document, more_settings).await
    }

    async fn served_by(server: MockServer, document: Value, more_settings: &str) -> Self {
        let setup = Setup::new().file("api.json", document.to_string());
        let app = setup
            .config(settings(&server.uri(), more_settings))
            .start()
            .await;
        Self { app, server }
    }

    /// The request that a call makes.
    async fn sent(&self, tool: &str, arguments: Value) -> wiremock::Request {
        text(&self.app.call(tool, arguments).await);
        last_request(&self.server).await
    }

    /// The error of a call that must make no request.
    async fn refused(&self, tool: &str, arguments: Value) -> String {
        let count = async || self.server.received_requests().await.unwrap().len();
        let before = count().await;
        let error = tool_error(&self.app.call(tool, arguments).await);
        assert_eq!(count().await, before);
        error
    }
}

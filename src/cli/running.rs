//! Reaches the server that the settings describe.

use std::time::Duration;

use anyhow::{Result, anyhow};
use reqwest::{Method, Response};

use crate::outbound;
use crate::settings::Server;

/// Sends a request with no body to the server's own address, never through a proxy.
pub async fn ask(
    server: &Server,
    method: Method,
    path: &str,
    token: Option<&str>,
    timeout: Duration,
) -> Result<Response> {
    let host = match server.bind_host() {
        "0.0.0.0" => "127.0.0.1".to_owned(),
        "::" => "[::1]".to_owned(),
        host if host.contains(':') => format!("[{host}]"),
        host => host.to_owned(),
    };
    let url = format!("http://{host}:{}{path}", server.port);
    let client = outbound::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(timeout)
        .build()?;
    let mut request = client.request(method, &url);
    if let Some(token) = token {
        request = request.bearer_auth(token.trim().trim_start_matches("Bearer "));
    }
    request
        .send()
        .await
        .map_err(|error| anyhow!("No answer from {url}: {}", outbound::cause(&error)))
}

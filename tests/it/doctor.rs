use axum::body::Body;
use axum::routing::get;
use futures_util::{StreamExt, stream};
use tokio::net::TcpListener;

use crate::support::*;

async fn diagnosis(url: &str, token: &str, step: &str) -> String {
    let done = Setup::new().env("container", "docker").run(&["doctor", url, "--token", token]).await;
    assert!(done.code == 1 && done.stdout.contains(&format!("FAIL  {step} ")), "{}", done.stdout);
    done.stdout
}

/// A server whose streams send `first` and then stay silent.
async fn streaming(first: &'static str) -> String {
    let body = move || Body::from_stream(stream::iter([Ok::<_, std::io::Error>(first)]).chain(stream::pending()));
    let events = get(move || async move { ([("content-type", "text/event-stream")], body()) });
    let router =
        axum::Router::new().route("/tools/sse", events).route("/tools/messages", axum::routing::post("Accepted"));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/tools/sse", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

#[tokio::test]
async fn a_sound_server_passes_every_step_and_no_tool_is_called() {
    let app = Setup::new().with_token().start().await;
    for path in ["/mcp", "/sse"] {
        let done = Setup::new().run(&["doctor", &format!("{}{path}", app.url), "--token", TOKEN]).await;
        assert_eq!(done.code, 0, "{}", done.stdout);
        for step in ["name", "connection", "TLS", "redirects", "token", "2024-11-05", "2026-07-28", "tools", "schemas"]
        {
            assert_has(&done.stdout, &format!("ok    {step} "));
        }
    }
    assert_lacks(app.process.log(), "tools/call");
}

#[tokio::test]
async fn a_wrong_path_token_or_scheme_is_named() {
    let app = Setup::new().with_token().start().await;
    for path in ["", "/api/mcp", "/console/"] {
        assert_has(diagnosis(&format!("{}{path}", app.url), TOKEN, "path").await, &format!("Fix: Use {}/mcp", app.url));
    }
    let url = format!("{}/mcp", app.url);
    assert_has(diagnosis(&url, "wrong", "token").await, "The token is wrong");
    assert_has(diagnosis(&url, "", "token").await, "needs a token");
    assert_has(diagnosis(&url.replace("http:", "https:"), TOKEN, "TLS").await, "speaks plain HTTP");
}

#[tokio::test]
async fn localhost_seen_from_a_container_is_named() {
    assert_has(diagnosis("http://localhost:1/mcp", "", "connection").await, "means the container itself");
}

#[tokio::test]
async fn a_refused_host_is_named() {
    let app = Setup::new().with_token().set("server.allowed_hosts", "mcp.example.com").start().await;
    assert_has(diagnosis(&format!("{}/mcp", app.url), TOKEN, "host").await, "allowed_hosts");
    // A proxy with no site of that name says only 404.
    let by_name = |request: &wiremock::Request| {
        ResponseTemplate::new(if request.headers["host"].as_bytes().starts_with(b"localhost") { 401 } else { 404 })
    };
    let proxy = answering(by_name).await;
    assert_has(diagnosis(&proxy.uri(), "", "host").await, "refuses the Host 127.0.0.1");
}

#[tokio::test]
async fn bad_redirects_and_a_dead_backend_are_named() {
    let moved = |status, to: &str| ResponseTemplate::new(status).insert_header("location", to);
    for (response, step, part) in [
        (moved(301, "/other"), "redirects", "turn a POST into a GET"),
        (moved(307, NOWHERE), "redirects", "another origin"),
        (moved(307, "/"), "redirects", "loop"),
        (ResponseTemplate::new(502), "request", "cannot reach the server behind it"),
    ] {
        let server = answering(response).await;
        assert_has(diagnosis(&server.uri(), "", step).await, part);
    }
}

#[tokio::test]
async fn a_buffered_stream_is_named() {
    let check = async |first| assert_has(diagnosis(&streaming(first).await, "", "stream").await, "proxy_buffering off");
    tokio::join!(check(""), check("event: endpoint\ndata: messages\n\n"));
}

#[tokio::test]
async fn an_endpoint_that_lost_its_prefix_is_named() {
    let url = streaming("event: endpoint\ndata: /messages/?session_id=1\n\n").await;
    assert_has(diagnosis(&url, "", "endpoint").await, "lost the path prefix /tools");
}

#[tokio::test]
async fn schemas_that_clients_reject_are_named() {
    let peer = Peer::start().await;
    peer.add_tool(json!({ "name": "a.b", "inputSchema": { "type": "object", "properties": { "x": { "items": { "$ref": "#/y" } } } } }));
    let done = Setup::new().run(&["doctor", &peer.url]).await;
    assert!(
        done.code == 0 && done.stdout.contains("`$ref`") && done.stdout.contains("a name with a dot"),
        "{}",
        done.stdout
    );
    peer.add_tool(json!({ "name": "any", "inputSchema": { "type": "object", "properties": { "x": true } } }));
    assert_has(diagnosis(&peer.url, "", "schemas").await, "the TypeScript SDK rejects: any");
}

use std::time::Duration;

use axum::body::Body;
use axum::routing::get;
use futures_util::{StreamExt, stream};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::support::*;

async fn diagnosis(url: &str, token: &str, step: &str) -> String {
    let done = Setup::new()
        .env("container", "docker")
        .run(&["doctor", url, "--token", token])
        .await;
    assert!(
        done.code == 1 && done.stdout.contains(&format!("FAIL  {step} ")),
        "{}",
        done.stdout
    );
    done.stdout
}

/// A server whose streams send `first` and then stay silent.
async fn streaming(first: &'static str) -> String {
    let body = move || {
        Body::from_stream(stream::iter([Ok::<_, std::io::Error>(first)]).chain(stream::pending()))
    };
    let events = get(move || async move { ([("content-type", "text/event-stream")], body()) });
    let router = axum::Router::new()
        .route("/tools/sse", events)
        .route("/tools/messages", axum::routing::post("Accepted"));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/tools/sse", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// A server that shakes hands at `revision`, and answers `method` with `broken`.
async fn failing_at(
    method: &'static str,
    revision: &'static str,
    broken: ResponseTemplate,
) -> MockServer {
    answering(move |request: &wiremock::Request| {
        let Ok(message) = request.body_json::<Value>() else { return ResponseTemplate::new(405) };
        if message["method"] == method {
            return broken.clone();
        } else if message["id"].is_null() {
            return ResponseTemplate::new(202);
        }
        let result =
            json!({ "protocolVersion": revision, "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } });
        ResponseTemplate::new(200).set_body_json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }))
    })
    .await
}

fn late() -> ResponseTemplate {
    ResponseTemplate::new(200).set_delay(PATIENCE)
}

#[tokio::test]
async fn a_sound_server_passes_every_step_and_no_tool_is_called() {
    let app = Setup::new().with_token().start().await;
    for path in ["/mcp", "/sse"] {
        let done = Setup::new()
            .run(&["doctor", &format!("{}{path}", app.url), "--token", TOKEN])
            .await;
        assert_eq!(done.code, 0, "{}", done.stdout);
        for step in [
            "name",
            "connection",
            "TLS",
            "redirects",
            "token",
            "2024-11-05",
            "2026-07-28",
            "tools",
            "schemas",
        ] {
            assert_has(&done.stdout, &format!("ok    {step} "));
        }
    }
    assert_lacks(app.process.log(), "tools/call");
}

#[tokio::test]
async fn a_wrong_path_token_or_scheme_is_named() {
    let app = Setup::new().with_token().start().await;
    for path in ["", "/api/mcp", "/console/"] {
        assert_has(
            diagnosis(&format!("{}{path}", app.url), TOKEN, "path").await,
            &format!("Fix: Use {}/mcp", app.url),
        );
    }
    let url = format!("{}/mcp", app.url);
    assert_has(
        diagnosis(&url, "wrong", "token").await,
        "The token is wrong",
    );
    assert_has(diagnosis(&url, "", "token").await, "needs a token");
    assert_has(
        diagnosis(&url.replace("http:", "https:"), TOKEN, "TLS").await,
        "speaks plain HTTP",
    );
}

#[tokio::test]
async fn localhost_seen_from_a_container_is_named() {
    assert_has(
        diagnosis("http://localhost:1/mcp", "", "connection").await,
        "means the container itself",
    );
}

#[tokio::test]
async fn an_unknown_name_is_named() {
    // No DNS query can hold a label this long, so the lookup fails without one.
    assert_has(
        diagnosis(&format!("http://{}/mcp", "x".repeat(64)), "", "name").await,
        "misspelt",
    );
}

#[tokio::test]
async fn a_port_that_drops_connections_is_named() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = socket.listen(1).unwrap();
    let address = listener.local_addr().unwrap();
    // Once its queue is full, the kernel drops new connections as a firewall does.
    let mut queued = Vec::new();
    while let Ok(Ok(stream)) =
        tokio::time::timeout(Duration::from_secs(1), TcpStream::connect(address)).await
    {
        queued.push(stream);
    }
    assert_has(
        diagnosis(&format!("http://{address}/mcp"), "", "connection").await,
        "A firewall drops",
    );
}

#[tokio::test]
async fn a_port_that_speaks_neither_http_nor_tls_is_named() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let _ = stream.write_all(b"SSH-2.0\r\n").await;
        }
    });
    assert_has(
        diagnosis(&format!("http://{address}"), "", "TLS").await,
        "something other than HTTP",
    );
    assert_has(
        diagnosis(&format!("https://{address}"), "", "TLS").await,
        "The TLS handshake failed",
    );
}

#[tokio::test]
async fn a_refused_host_is_named() {
    let app = Setup::new()
        .with_token()
        .set("server.allowed_hosts", "mcp.example.com")
        .start()
        .await;
    assert_has(
        diagnosis(&format!("{}/mcp", app.url), TOKEN, "host").await,
        "allowed_hosts",
    );
    // A proxy with no site of that name says only 404.
    let by_name = |request: &wiremock::Request| {
        ResponseTemplate::new(
            if request.headers["host"].as_bytes().starts_with(b"localhost") {
                401
            } else {
                404
            },
        )
    };
    let proxy = answering(by_name).await;
    assert_has(
        diagnosis(&proxy.uri(), "", "host").await,
        "refuses the Host 127.0.0.1",
    );
}

#[tokio::test]
async fn bad_redirects_and_refusals_are_named() {
    let moved = |status, to: &str| ResponseTemplate::new(status).insert_header("location", to);
    for (response, step, part) in [
        (moved(301, "/other"), "redirects", "turn a POST into a GET"),
        (moved(307, NOWHERE), "redirects", "another origin"),
        (moved(307, "/"), "redirects", "loop"),
        (
            ResponseTemplate::new(502),
            "request",
            "cannot reach the server behind it",
        ),
        (ResponseTemplate::new(500), "request", "The server failed"),
        (
            ResponseTemplate::new(429),
            "request",
            "A rate limit is used up",
        ),
        (
            ResponseTemplate::new(404),
            "path",
            "No MCP server answers at this path",
        ),
        (ResponseTemplate::new(403), "token", "lacks a scope"),
        (
            ResponseTemplate::new(400).set_body_string("Plain HTTP was sent to an HTTPS port"),
            "TLS",
            "expects TLS",
        ),
        (late(), "request", "The server hangs"),
    ] {
        let server = answering(response).await;
        assert_has(diagnosis(&server.uri(), TOKEN, step).await, part);
    }
}

#[tokio::test]
async fn a_buffered_stream_is_named() {
    let check = async |first| {
        assert_has(
            diagnosis(&streaming(first).await, "", "stream").await,
            "proxy_buffering off",
        )
    };
    tokio::join!(check(""), check("event: endpoint\ndata: messages\n\n"));
}

#[tokio::test]
async fn an_endpoint_that_lost_its_prefix_is_named() {
    let url = streaming("event: endpoint\ndata: /messages/?session_id=1\n\n").await;
    assert_has(
        diagnosis(&url, "", "endpoint").await,
        "lost the path prefix /tools",
    );
}

#[tokio::test]
async fn an_endpoint_on_another_origin_is_named() {
    let url = streaming("event: endpoint\ndata: http://127.0.0.1:1/messages\n\n").await;
    assert_has(diagnosis(&url, "", "endpoint").await, "on another origin");
}

#[tokio::test]
async fn a_failure_after_the_first_answer_is_named() {
    for (method, revision, broken, step, part) in [
        (
            "server/discover",
            "1999-01-01",
            ResponseTemplate::new(400),
            "revisions",
            "completes no revision's handshake",
        ),
        (
            "subscriptions/listen",
            "2025-11-25",
            late(),
            "stream",
            "proxy_buffering off",
        ),
        (
            "tools/list",
            "2025-06-18",
            ResponseTemplate::new(500),
            "tools",
            "cannot list its tools",
        ),
    ] {
        let server = failing_at(method, revision, broken).await;
        assert_has(diagnosis(&server.uri(), "", step).await, part);
    }
}

#[tokio::test]
async fn schemas_that_clients_reject_are_named() {
    let peer = Peer::start().await;
    peer.add_tool(json!({ "name": "a.b", "inputSchema": { "type": "object", "properties": { "x": { "items": { "$ref": "#/y" } } } } }));
    let done = Setup::new().run(&["doctor", &peer.url]).await;
    assert!(
        done.code == 0
            && done.stdout.contains("`$ref`")
            && done.stdout.contains("a name with a dot"),
        "{}",
        done.stdout
    );
    peer.add_tool(
        json!({ "name": "any", "inputSchema": { "type": "object", "properties": { "x": true } } }),
    );
    assert_has(
        diagnosis(&peer.url, "", "schemas").await,
        "the TypeScript SDK rejects: any",
    );
}

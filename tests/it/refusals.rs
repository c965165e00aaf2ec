//! Bad requests get a JSON error that names the cause.

use reqwest::Method;

use crate::support::*;

#[tokio::test]
async fn malformed_bodies_get_400() {
    let app = Setup::new().start().await;
    let deep = "[".repeat(129) + &"]".repeat(129);
    for (body, cause) in [
        ("", "not JSON"),
        ("{\"jsonrpc\":", "not JSON"),
        (&deep, "128"),
        ("[]", "not JSON-RPC"),
        ("7", "not JSON-RPC"),
        (r#"{"id":1,"method":"ping"}"#, "jsonrpc"),
        (r#"{"jsonrpc":"2.0","id":1}"#, "method"),
        (r#"{"jsonrpc":"2.0","id":{},"method":"ping"}"#, "id"),
    ] {
        let response = app
            .bare(Method::POST, "/mcp")
            .body(body.to_owned())
            .send()
            .await
            .unwrap();
        assert_has(refusal(response, 400).await, cause);
    }
}

#[tokio::test]
async fn a_refusal_after_the_body_carries_its_id() {
    let app = Setup::new().start().await;
    for request in [
        app.post(&sum(7))
            .header("MCP-Protocol-Version", "1999-01-01"),
        app.post(&json!({ "id": 7 })),
    ] {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 400);
        assert_eq!(response.json::<Value>().await.unwrap()["id"], 7);
    }
}

#[tokio::test]
async fn bodies_past_a_limit_get_413_that_names_it() {
    let app = Setup::new().start().await;
    for (message, setting) in [
        (
            call(1, "chat", json!({ "message": "x".repeat(8 << 20) })),
            "server.max_body_bytes",
        ),
        (
            call(1, "chat", json!({ "message": vec![0; 50_000] })),
            "server.max_json_values",
        ),
        (json!(vec![sum(1); 101]), "server.max_batch"),
    ] {
        assert_has(
            refusal(app.post(&message).send().await.unwrap(), 413).await,
            setting,
        );
    }
    let chunks = futures_util::stream::iter(
        vec![" ".repeat(600_000); 2]
            .into_iter()
            .map(std::io::Result::Ok),
    );
    let chunked = app
        .bare(Method::POST, "/mcp")
        .body(reqwest::Body::wrap_stream(chunks));
    assert_has(
        refusal(chunked.send().await.unwrap(), 413).await,
        "server.max_body_bytes",
    );
}

#[tokio::test]
async fn the_token_is_checked_before_the_body_is_read() {
    let app = Setup::new().with_token().start().await;
    assert_has(
        raw(
            &app,
            "POST /mcp HTTP/1.1\r\nHost: a\r\nContent-Length: 99999999\r\n\r\n{",
        )
        .await,
        "HTTP/1.1 401",
    );
}

#[tokio::test]
async fn a_wrong_path_or_type_says_what_is_right() {
    let app = Setup::new().with_token().start().await;
    assert_has(
        refusal(app.get("/api/mcp").send().await.unwrap(), 404).await,
        "POST to /mcp",
    );
    assert_has(
        refusal(app.bare(Method::POST, "/").send().await.unwrap(), 405).await,
        "POST to /mcp",
    );
    let form = app
        .bare(Method::POST, "/mcp")
        .bearer_auth(TOKEN)
        .header("Content-Type", "text/plain")
        .body("{}");
    assert_has(
        refusal(form.send().await.unwrap(), 415).await,
        "application/json",
    );
}

use crate::support::*;

#[tokio::test]
async fn a_request_is_one_line_with_no_token_argument_or_result() {
    let mut app = Setup::new()
        .with_token()
        .env("RUST_LOG", "trace")
        .start()
        .await;
    let response = app
        .post(&call(1, "chat", json!({ "message": "private words" })))
        .send()
        .await
        .unwrap();
    let id = response.headers()["x-request-id"].to_str().unwrap();
    app.status(
        app.get(&format!("/sse?token={TOKEN}"))
            .bearer_auth("private guess"),
    )
    .await;
    app.process
        .logged(&[
            r#""caller":"ip:127.0.0.1""#,
            r#""status":401,"outcome":"wrong_token""#,
        ])
        .await;

    let mut line: Value = serde_json::from_str(&app.process.logged(&[id]).await).unwrap();
    assert!(line["timestamp"].take().is_string() && line["duration_ms"].take().is_number());
    let expected = json!({
        "timestamp": null, "level": "INFO", "message": "request", "request_id": id, "client": "127.0.0.1",
        "caller": "key:default", "route": "POST /mcp", "method": "tools/call", "tool": "chat", "status": 200,
        "outcome": "ok", "duration_ms": null,
    });
    assert_eq!(line, expected);

    app.process.signal(rustix::process::Signal::TERM);
    app.process.exit_code().await;
    assert_eq!(app.process.log().matches(id).count(), 1);
    for secret in [TOKEN, "private", "Hello from MCP"] {
        assert_lacks(app.process.log(), secret);
    }
}

#[tokio::test]
async fn a_callers_text_cannot_forge_a_line() {
    for format in ["text", "json"] {
        let app = Setup::new().set("log.format", format).start().await;
        app.call(
            &format!("x\nFORGED \u{1b}[31m{}", "y".repeat(5000)),
            json!({}),
        )
        .await;
        let line = app
            .process
            .logged(&["FORGED", "unknown_tool", "request_id"])
            .await;
        assert!(line.len() < 600 && !line.contains('\u{1b}'), "{line}");
    }
}

#[tokio::test]
async fn probes_can_be_filtered_out() {
    let app = Setup::new()
        .env("RUST_LOG", "toolgate::probe=off")
        .start()
        .await;
    app.status(app.get("/health")).await;
    app.rpc(&sum(1)).await;
    app.process.logged(&["calculator"]).await;
    assert_lacks(app.process.log(), "/health");
}

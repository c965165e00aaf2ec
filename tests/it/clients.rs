//! The ways in which real clients connect to `/mcp`.

use reqwest::Method;

use crate::support::*;

#[tokio::test]
async fn every_revision_with_a_handshake_connects() {
    let app = Setup::new().with_token().start().await;
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        assert_eq!(
            app.rpc(&hello(version)).await["result"]["protocolVersion"],
            version
        );
        let done = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
        assert_eq!(
            app.status(app.post(&done).header("MCP-Protocol-Version", version))
                .await,
            202
        );
        assert_eq!(
            text(
                &app.reply(app.post(&sum(1)).header("MCP-Protocol-Version", version))
                    .await
            ),
            "Result = 5"
        );
    }
    assert_eq!(
        app.rpc(&hello("2099-01-01")).await["result"]["protocolVersion"],
        "2025-11-25"
    );
}

#[tokio::test]
async fn a_sparse_handshake_with_another_version_header_connects() {
    let app = Setup::new().start().await;
    let sparse = request(1, "initialize", json!({ "protocolVersion": "2025-03-26" }));
    let reply = app
        .reply(
            app.post(&sparse)
                .header("MCP-Protocol-Version", "2025-06-18"),
        )
        .await;
    assert_eq!(reply["result"]["serverInfo"]["name"], "toolgate");
}

#[tokio::test]
async fn the_revision_with_no_handshake_connects() {
    let app = Setup::new().with_token().start().await;
    let ask = async |message: Value| app.reply(app.post_modern(message)).await;
    let found = ask(request(1, "server/discover", json!({}))).await;
    assert!(
        found["result"]["supportedVersions"]
            .as_array()
            .unwrap()
            .contains(&json!("2026-07-28"))
    );
    let listed = &ask(request(2, "tools/list", json!({}))).await["result"];
    assert_eq!(
        (&listed["cacheScope"], &listed["resultType"]),
        (&json!("private"), &json!("complete"))
    );
    assert!(listed["ttlMs"].is_u64());
    let reply = ask(sum(3)).await;
    assert_eq!(text(&reply), "Result = 5");
    assert_eq!(
        reply["result"]["_meta"]["io.modelcontextprotocol/serverInfo"]["name"],
        "toolgate"
    );
}

#[tokio::test]
async fn unusual_headers_are_tolerated() {
    let app = Setup::new().with_token().start().await;
    for (name, value) in [
        ("Accept", "application/json"),
        ("Accept", "*/*"),
        ("Accept", "text/html"),
        ("Accept", "application/json, text/event-stream;q=0"),
        ("Content-Type", "Application/JSON; charset=utf-8"),
        ("Mcp-Session-Id", "from-before-a-restart"),
        ("Host", "mcp.example.com"),
    ] {
        for path in ["/mcp", "/mcp/"] {
            let request = app
                .bare(Method::POST, path)
                .bearer_auth(TOKEN)
                .header(name, value);
            assert_eq!(
                text(&app.reply(request.body(sum(1).to_string())).await),
                "Result = 5",
                "{name}: {value}"
            );
        }
    }
}

#[tokio::test]
async fn no_accept_header_and_a_byte_order_mark_are_tolerated() {
    let app = Setup::new().start().await;
    let body = format!("\u{feff}{}", sum(1));
    let head = format!(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {}",
        body.len()
    );
    assert_has(
        raw(&app, format!("{head}\r\n\r\n{body}")).await,
        "Result = 5",
    );
}

#[tokio::test]
async fn a_client_that_reads_only_streams_gets_one() {
    let app = Setup::new().start().await;
    let mut events = Events::of(app.post(&sum(1)).header("Accept", "text/event-stream")).await;
    assert_eq!(text(&events.next().await), "Result = 5");
}

#[tokio::test]
async fn get_and_delete_are_405() {
    let app = Setup::new().start().await;
    for method in [Method::GET, Method::DELETE] {
        let response = app.bare(method, "/mcp").send().await.unwrap();
        assert_eq!(response.headers()["allow"], "POST");
        assert_has(refusal(response, 405).await, "/sse");
    }
}

#[tokio::test]
async fn a_batch_gets_a_reply_for_each_request() {
    let app = Setup::new().start().await;
    let note = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    let replies = app
        .rpc(&json!([sum(1), note, { "id": 7 }, call(2, "missing", json!({}))]))
        .await;
    assert_eq!(text(&replies[0]), "Result = 5");
    assert_eq!(
        (&replies[1]["id"], &replies[1]["error"]["code"]),
        (&json!(7), &json!(-32600))
    );
    assert_eq!(
        (&replies[2]["id"], &replies[2]["error"]["code"]),
        (&json!(2), &json!(-32602))
    );
    assert_eq!(replies.as_array().unwrap().len(), 3);
    assert_eq!(app.status(app.post(&json!([note]))).await, 202);
}

#[tokio::test]
async fn arguments_are_read_leniently() {
    let app = Setup::new().start().await;
    let loose = json!({ "a": "2", "b": "3.0", "operation": "Add", "toolCallId": "x" });
    assert_eq!(
        text(&app.call("calculator", loose.clone()).await),
        "Result = 5"
    );
    assert_eq!(
        text(&app.call("calculator", loose.to_string().into()).await),
        "Result = 5"
    );
    assert_has(
        tool_error(&app.call("calculator", Value::Null).await),
        "Missing argument `a`: expected a number",
    );
    assert!(app.rpc(&request(1, "tools/list", Value::Null)).await["result"]["tools"].is_array());
}

#[tokio::test]
async fn schemas_are_portable() {
    fn check(schema: &Value) {
        assert!(schema["type"].is_string(), "{schema}");
        for key in [
            "$ref",
            "$defs",
            "$schema",
            "anyOf",
            "oneOf",
            "allOf",
            "const",
            "format",
            "additionalProperties",
        ] {
            assert!(schema.get(key).is_none(), "{key} in {schema}");
        }
        match schema["type"].as_str().unwrap() {
            "object" => schema["properties"]
                .as_object()
                .unwrap()
                .values()
                .for_each(check),
            "array" => check(&schema["items"]),
            _ => {}
        }
    }
    let app = Setup::new().start().await;
    let reply = app.rpc(&request(1, "tools/list", json!({}))).await;
    let tools = reply["result"]["tools"].as_array().unwrap();
    assert_eq!(
        tools[0]["inputSchema"]["properties"]["operation"]["enum"],
        json!(["add", "subtract", "multiply", "divide"])
    );
    for tool in tools {
        check(&tool["inputSchema"]);
        tool.get("outputSchema").map(check);
        assert!(
            tool["title"].is_string() && tool["annotations"]["readOnlyHint"] == true,
            "{tool}"
        );
    }
}

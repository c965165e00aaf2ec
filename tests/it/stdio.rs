use rustix::process::Signal;

use crate::support::*;

const STDIO: &[&str] = &["--transport", "stdio"];

#[tokio::test]
async fn stdout_carries_only_protocol_and_eof_ends_the_process() {
    let setup = Setup::new()
        .env("MCP_TRANSPORT", "stdio")
        .env("RUST_LOG", "trace")
        .with_token();
    let mut server = Stdio::start(&setup, &[]);
    assert_eq!(
        server.ask(hello("2024-11-05")).await["result"]["protocolVersion"],
        "2024-11-05"
    );
    server
        .send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))
        .await;
    assert_eq!(
        text(&server.ask(format!("\r\n\u{feff}{}\r", sum(1))).await),
        "Result = 5"
    );
    server.end_input();
    assert_eq!(server.next().await, None);
    assert_eq!(server.process.exit_code().await, Some(0));
    server
        .process
        .logged(&[r#""caller":"local","route":"stdio","method":"tools/call","tool":"calculator""#])
        .await;
}

#[tokio::test]
async fn a_bad_line_gets_an_error_and_the_next_one_works() {
    let setup = Setup::new().set("server.max_body_bytes", 1000);
    let mut server = Stdio::start(&setup, STDIO);
    assert_eq!(server.ask("hello").await["error"]["code"], -32700);
    assert_has(
        server.ask("x".repeat(100_000)).await.to_string(),
        "server.max_body_bytes",
    );
    let replies = server.ask(json!([sum(1), { "id": 2 }])).await;
    assert_eq!(
        (text(&replies[0]), &replies[1]["error"]["code"]),
        ("Result = 5".into(), &json!(-32600))
    );
}

#[tokio::test]
async fn a_call_in_flight_at_eof_is_answered() {
    let (_model, setup) = slow_model(1).await;
    let mut server = Stdio::start(&setup, STDIO);
    server.send(generate(1)).await;
    server.end_input();
    assert_eq!(text(&server.next().await.unwrap()), "done");
    assert_eq!(server.process.exit_code().await, Some(0));
}

#[tokio::test]
async fn a_cancelled_call_gets_no_reply_and_does_not_delay_the_exit() {
    let (model, setup) = slow_model(600).await;
    let setup = setup.set("server.shutdown_grace_secs", 600);
    let mut server = Stdio::start(&setup, STDIO);
    server.send(generate(1)).await;
    received(&model, 1).await;
    assert_has(
        server.ask(sum(1)).await.to_string(),
        "this id is still running",
    );
    server.send(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } })).await;
    server.process.logged(&[r#""outcome":"cancelled""#]).await;
    server.process.signal(Signal::TERM);
    assert_eq!(server.next().await, None);
    assert_eq!(server.process.exit_code().await, Some(0));
}

#[tokio::test]
async fn only_named_files_are_read() {
    let setup = Setup::new()
        .config("[tools]\ndisabled = ['*']")
        .file(".env", "this cannot be parsed");
    assert_eq!(
        text(&Stdio::start(&setup, STDIO).ask(sum(1)).await),
        "Result = 5"
    );
    let mut named = Stdio::start(
        &setup,
        &[
            "--config",
            "config/toolgate.toml",
            "serve",
            "--transport",
            "stdio",
        ],
    );
    assert_eq!(named.ask(sum(1)).await["error"]["code"], -32602);
}

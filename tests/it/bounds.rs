//! What a client or an upstream can make toolgate keep is bounded in bytes.

use crate::support::*;

async fn gateway(upstream: String) -> App {
    let config = format!(
        "rate_limit.per_minute = 0\n{}{upstream}",
        keys(&["ana", "bo"])
    );
    Setup::new().config(config).start().await
}

fn padded_capabilities() -> Value {
    let padding = Value::from_iter((0..5000).map(|n| (format!("k{n}"), json!({ "a": 1 }))));
    json!({ "elicitation": {}, "experimental": padding })
}

#[tokio::test]
async fn a_session_keeps_no_large_capabilities() {
    let peer = Peer::start().await;
    let app = gateway(peer.as_url("up")).await;
    let mut message = call(1, "up__echo", json!({}));
    message["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        padded_capabilities();
    text(&app.reply(app.post_modern_as("ana", message)).await);
    let hello = peer.got("initialize", 2).await;
    assert_eq!(
        hello["params"]["capabilities"],
        json!({ "elicitation": {} })
    );
}

#[tokio::test]
async fn a_single_request_carries_its_capabilities_whole() {
    let peer = Peer::speaking(Speaks::New).await;
    let app = gateway(peer.as_url("up")).await;
    let key = "io.modelcontextprotocol/clientCapabilities";
    let mut message = call(1, "up__echo", json!({}));
    message["params"]["_meta"][key] = padded_capabilities();
    text(&app.reply(app.post_modern_as("ana", message)).await);
    let sent = peer.got("tools/call", 1).await;
    assert_eq!(sent["params"]["_meta"][key], padded_capabilities());
}

#[tokio::test]
async fn long_uris_use_up_the_subscriptions_of_their_caller_alone() {
    let peer = Peer::start().await;
    let app = gateway(peer.as_url("up")).await;
    let mut greedy = OldClient::connect(&app, "ana", json!({})).await;
    let long = "x".repeat(900_000);
    let mut taken = 0;
    let refusal = loop {
        let params = json!({ "uri": format!("note://a/{taken}{long}") });
        let reply = greedy.ask("resources/subscribe", params).await;
        if let Some(message) = reply["error"]["message"].as_str() {
            break message.to_owned();
        }
        taken += 1;
        assert!(taken < 12, "the subscriptions have no limit in bytes");
    };
    assert_has(refusal, "each KiB of a URI counts");
    let mut modest = OldClient::connect(&app, "bo", json!({})).await;
    let reply = modest
        .ask("resources/subscribe", json!({ "uri": "note://a/1" }))
        .await;
    assert_eq!(reply["result"], json!({}));
}

#[tokio::test]
async fn a_huge_definition_is_left_out_and_named() {
    let peer = Peer::start().await;
    let mut huge = tool("huge");
    huge["description"] = "x".repeat(3 << 20).into();
    peer.add_tool(huge);
    let app = gateway(peer.as_url("up")).await;
    let listed = app.listed("ana", "tools").await;
    assert!(listed.contains(&"up__echo".into()) && !listed.contains(&"up__huge".into()));
    app.process.logged(&["huge", "over 2 MiB"]).await;
}

#[tokio::test]
async fn headers_past_32_kib_get_431() {
    let app = Setup::new().start().await;
    for (bytes, status) in [(32_000, 200), (33_000, 431), (40_000, 431), (60_000, 431)] {
        let request = app.post(&sum(1)).header("x", "x".repeat(bytes));
        assert_eq!(app.status(request).await, status, "{bytes}");
    }
}

#[tokio::test]
async fn a_daemon_that_goes_on_writing_does_not_hold_its_commands_call() {
    for stream in [1, 2] {
        // The daemon ends at its first write after the pipe has closed.
        let script = format!(
            "set -m; echo started; (while echo tick >&{stream}; do sleep 0.05; done) & exit 0"
        );
        let config =
            format!("[commands.start]\ndescription = 'd'\nrun = ['bash', '-c', '{script}']");
        let app = Setup::new().config(config).start().await;
        assert!(text(&app.call("start", json!({})).await).starts_with("started"));
    }
}

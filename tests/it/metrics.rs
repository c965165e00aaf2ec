use crate::support::*;

#[tokio::test]
async fn requests_calls_refusals_and_state_are_counted_under_bounded_labels() {
    let peer = Peer::start().await;
    let app = Setup::new()
        .with_token()
        .config(peer.as_url("up") + &format!("[upstreams.dead]\nurl = '{NOWHERE}'"))
        .start()
        .await;
    app.rpc(&json!([
        sum(1),
        sum(2),
        call(3, "calculator", json!({})),
        call(4, "invented", json!({}))
    ]))
    .await;
    assert_eq!(
        (
            app.status(app.get("/metrics")).await,
            app.status(app.get("/invented")).await
        ),
        (401, 404)
    );
    let _running = tokio::spawn(app.post(&call(1, "up__hang", json!({}))).send());
    peer.got("tools/call", 1).await;
    let expected = [
        r#"toolgate_tool_calls_total{outcome="ok",tool="calculator"} 2"#,
        r#"toolgate_tool_calls_total{outcome="tool_error",tool="calculator"} 1"#,
        r#"toolgate_tool_calls_total{outcome="unknown_tool",tool="(other)"} 1"#,
        r#"toolgate_tool_call_duration_seconds_count{outcome="ok",tool="calculator"} 2"#,
        r#"toolgate_requests_total{route="/mcp",status="200"} 1"#,
        r#"toolgate_requests_total{route="other",status="404"} 1"#,
        r#"toolgate_refusals_total{cause="no_token"} 1"#,
        r#"toolgate_upstream_up{upstream="up"} 1"#,
        r#"toolgate_upstream_up{upstream="dead"} 0"#,
        "toolgate_calls_in_flight 1",
    ];
    let scrape = async || {
        let text = app
            .get("/metrics")
            .bearer_auth(TOKEN)
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        expected
            .iter()
            .all(|wanted| text.lines().any(|line| line == *wanted))
            .then_some(text)
    };
    assert_lacks(eventually("every count", scrape).await, "invented");
}

//! The legacy HTTP+SSE transport.

use crate::support::*;

#[tokio::test]
async fn a_session_answers_on_its_stream() {
    let app = Setup::new().with_token().start().await;
    let mut events = Events::session(&app, TOKEN).await;
    assert!(
        events.endpoint.starts_with("messages?"),
        "a path prefix would be lost: {}",
        events.endpoint
    );
    assert_eq!(
        events.ask(&app, TOKEN, &hello("2025-06-18")).await["result"]["protocolVersion"],
        "2025-06-18"
    );
    assert_eq!(text(&events.ask(&app, TOKEN, &sum(1)).await), "Result = 5");
    let replies = events
        .ask(&app, TOKEN, &json!([sum(2), call(3, "chat", Value::Null)]))
        .await;
    assert_eq!(text(&replies[0]), "Result = 5");
    assert_has(tool_error(&replies[1]), "`message`");
    app.process
        .logged(&[
            r#""route":"POST /messages""#,
            r#""tool":"chat""#,
            r#""outcome":"tool_error""#,
        ])
        .await;
}

#[tokio::test]
async fn a_stream_belongs_to_its_caller() {
    let app = Setup::new()
        .set("server.trusted_proxies", "127.0.0.1")
        .start()
        .await;
    let events = Events::session(&app, TOKEN).await;
    let other = events
        .post(&app, TOKEN, &sum(1))
        .header("X-Forwarded-For", "203.0.113.1");
    assert_has(
        refusal(other.send().await.unwrap(), 404).await,
        "no open stream",
    );
}

#[tokio::test]
async fn a_dropped_stream_ends_its_calls_and_frees_its_place() {
    let (model, setup) = slow_model(600).await;
    let app = setup.set("server.max_streams", 1).start().await;
    let events = Events::session(&app, TOKEN).await;
    assert_has(
        refusal(app.get("/sse").send().await.unwrap(), 503).await,
        "server.max_streams",
    );
    assert_eq!(
        app.status(events.post(&app, TOKEN, &generate(1))).await,
        202
    );
    received(&model, 1).await;
    let late = events.post(&app, TOKEN, &sum(2));
    drop(events);
    app.process.logged(&[r#""outcome":"cancelled""#]).await;
    assert_eq!(app.status(late).await, 404);
    Events::session(&app, TOKEN).await;
}

/// A proxy that is written in Go cuts about one in a hundred streams that begin sooner. The pause has
/// no upper bound here, so a slow machine cannot fail this.
#[tokio::test]
async fn a_streamed_reply_to_a_proxied_post_begins_after_25_ms() {
    let app = Setup::new().start().await;
    let filter = json!({ "notifications": { "toolsListChanged": true } });
    for header in ["x-forwarded-for", "forwarded", "via", "x-real-ip"].repeat(5) {
        let listen = app.post_modern(request(1, "subscriptions/listen", filter.clone()));
        let sent = std::time::Instant::now();
        Events::of(listen.header(header, "127.0.0.1")).await;
        assert!(sent.elapsed().as_millis() >= 25, "{header}");
    }
}

//! Starting and stopping.

use rustix::process::Signal;

use crate::support::*;

#[tokio::test]
async fn the_start_up_line_gives_the_url_and_warns_of_weak_access() {
    let app = Setup::new().env("ACCESS_TOKEN", "short").start().await;
    app.process
        .logged(&[&format!(
            "http://localhost:{}/mcp (a bearer token is needed)",
            app.port
        )])
        .await;
    app.process.logged(&["WARN", "under 16 characters"]).await;
    assert_has(
        Setup::new()
            .run(&["check", "--host", "0.0.0.0"])
            .await
            .stderr,
        "anyone who can reach",
    );
}

#[tokio::test]
async fn a_port_in_use_gets_one_sentence() {
    let app = Setup::new().start().await;
    let second = Setup::new().env("PORT", app.port).run(&[]).await;
    let expected = format!(
        "Port {} on 127.0.0.1 is already in use; choose another with --port or PORT.\n",
        app.port
    );
    assert_eq!((second.code, second.stderr), (1, expected));
}

#[tokio::test]
async fn health_exits_by_whether_the_server_answers() {
    let app = Setup::new().with_token().start().await;
    let probe = Setup::new()
        .set("server.host", "0.0.0.0")
        .env("HTTP_PROXY", NOWHERE)
        .env("PORT", app.port);
    assert_eq!(probe.run(&["health"]).await.code, 0);
    assert_eq!(probe.run(&["health", "--port", "1"]).await.code, 1);
}

#[tokio::test]
async fn a_signal_lets_calls_in_flight_finish() {
    for signal in [Signal::TERM, Signal::INT] {
        let (model, setup) = slow_model(2).await;
        let mut app = setup.set("server.shutdown_grace_secs", 600).start().await;
        let mut events = Events::session(&app, TOKEN).await;
        app.status(events.post(&app, TOKEN, &generate(1))).await;
        let _silent = tokio::net::TcpStream::connect(("127.0.0.1", app.port))
            .await
            .unwrap();
        let stop = async {
            received(&model, 2).await;
            app.process.signal(signal);
        };
        let (reply, ()) = tokio::join!(app.reply(app.post(&generate(1))), stop);
        assert_eq!([text(&reply), text(&events.next().await)], ["done", "done"]);
        assert_eq!(events.data().await, None);
        assert_eq!(app.process.exit_code().await, Some(0));
    }
}

#[tokio::test]
async fn the_grace_time_ends_a_call_that_hangs() {
    let (model, setup) = slow_model(600).await;
    let mut app = setup.set("server.shutdown_grace_secs", 1).start().await;
    let pending = tokio::spawn(app.post(&generate(1)).send());
    received(&model, 1).await;
    app.process.signal(Signal::TERM);
    assert_eq!(app.process.exit_code().await, Some(0));
    assert!(pending.await.unwrap().is_err());
}

#[tokio::test]
async fn during_the_delay_ready_is_503_and_calls_are_still_served() {
    let app = Setup::new()
        .set("server.shutdown_delay_secs", 600)
        .start()
        .await;
    assert_eq!(app.status(app.get("/ready")).await, 200);
    app.process.signal(Signal::TERM);
    eventually("/ready to turn", async || {
        (app.status(app.get("/ready")).await == 503).then_some(())
    })
    .await;
    assert_eq!(
        (
            app.status(app.get("/health")).await,
            text(&app.rpc(&sum(1)).await)
        ),
        (200, "Result = 5".into())
    );
}

#[tokio::test]
async fn a_subscription_does_not_hold_up_the_exit() {
    let mut app = Setup::new()
        .set("server.shutdown_grace_secs", 600)
        .start()
        .await;
    let listen = request(
        1,
        "subscriptions/listen",
        json!({ "notifications": { "toolsListChanged": true } }),
    );
    let _events = Events::of(
        app.post_modern(listen)
            .header("accept", "application/json, text/event-stream"),
    )
    .await;
    app.process.signal(Signal::TERM);
    assert_eq!(app.process.exit_code().await, Some(0));
}

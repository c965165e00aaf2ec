//! What a change to the policy does to calls that are waiting, and what it leaves alone.

use crate::support::*;

const CONFIRM: &str = "rules = [{ tools = ['up__echo'], confirm = true }]\n";

/// Calls `up__echo` as `ana`, and returns her client with the question that it is asked.
async fn call_and_get_asked(app: &App) -> (OldClient, Value) {
    let mut client = OldClient::connect(app, "ana", all_capabilities()).await;
    client
        .send(call(1, "up__echo", json!({ "text": "a" })))
        .await;
    let question = client.next().await;
    assert_eq!(question["method"], "elicitation/create");
    (client, question)
}

/// Says yes, and returns the next message that is no notification.
async fn accept(client: &mut OldClient, question: &Value) -> Value {
    client.answer(question, json!({ "action": "accept" })).await;
    loop {
        let message = client.next().await;
        if message.get("id").is_some() {
            return message;
        }
    }
}

#[tokio::test]
async fn a_confirmed_call_is_refused_if_its_key_has_lost_the_tool_meanwhile() {
    let peer = Peer::start().await;
    let toml = CONFIRM.to_owned() + &keys(&["ana"]) + &peer.as_url("up");
    let app = Setup::new().config(&toml).start().await;
    let (mut client, question) = call_and_get_asked(&app).await;
    app.reload(toml.replace("tools = ['*']", "tools = ['up__count']"))
        .await;
    let reply = accept(&mut client, &question).await;
    assert_has(reply["error"].to_string(), "Unknown tool");
    assert!(peer.sent("tools/call").is_empty());
}

#[tokio::test]
async fn a_confirmed_call_runs_on_the_child_that_a_reload_has_started_meanwhile() {
    let old = Peer::start().await;
    let new = Peer::start().await;
    let toml = |peer: &Peer| CONFIRM.to_owned() + &keys(&["ana"]) + &peer.as_child("up", "");
    let app = Setup::new().config(toml(&old)).start().await;
    let (mut client, question) = call_and_get_asked(&app).await;
    app.reload(toml(&new)).await;
    assert_eq!(
        text(&accept(&mut client, &question).await),
        r#"{"text":"a"}"#
    );
    assert!(old.sent("tools/call").is_empty());
    assert_eq!(new.sent("tools/call").len(), 1);
}

#[tokio::test]
async fn a_yes_does_not_hold_for_arguments_that_a_reload_has_changed() {
    let peer = Peer::start().await;
    let toml = CONFIRM.to_owned() + &keys(&["ana"]) + &peer.as_url("up");
    let app = Setup::new().config(&toml).start().await;
    let (mut client, first) = call_and_get_asked(&app).await;
    app.reload(toml.replace("confirm = true", "confirm = true, pin.text = 'b'"))
        .await;
    let second = accept(&mut client, &first).await;
    assert_has(
        second["params"]["message"].as_str().unwrap(),
        r#"text: "b""#,
    );
    assert!(peer.sent("tools/call").is_empty());
    assert_eq!(text(&accept(&mut client, &second).await), r#"{"text":"b"}"#);
}

#[tokio::test]
async fn a_tools_rate_limit_comes_before_the_question_and_is_paid_once() {
    let peer = Peer::start().await;
    let limit = "rate_limit.tools.up__echo = 1\n";
    let toml = CONFIRM.to_owned() + limit + &keys(&["ana"]) + &peer.as_url("up");
    let app = Setup::new().config(toml).start().await;
    let (mut client, question) = call_and_get_asked(&app).await;
    text(&accept(&mut client, &question).await);
    let second = client
        .ask("tools/call", json!({ "name": "up__echo" }))
        .await;
    assert_has(tool_error(&second), "Rate limit exceeded");
}

#[tokio::test]
async fn a_call_that_waits_for_its_upstream_is_decided_again() {
    let peer = Peer::start().await;
    let toml = keys(&["ana", "bo"]) + &peer.as_url("up") + "max_in_flight = 1";
    let app = Setup::new().with_token().config(&toml).start().await;
    let first = app.begin_modern("bo", "tools/call", json!({ "name": "up__hang" }));
    let running = peer.next_call().await;
    let waiting = app.begin_modern("ana", "tools/call", json!({ "name": "up__echo" }));
    eventually("the second call to be let in", async || {
        let metrics = app.get("/metrics").bearer_auth(TOKEN).send().await.ok()?;
        let metrics = metrics.text().await.ok()?;
        metrics.contains("toolgate_calls_in_flight 2").then_some(())
    })
    .await;
    app.reload(toml.replacen("tools = ['*']", "tools = ['up__count']", 1))
        .await;
    running.reply_text("done");
    assert_eq!(text(&first.await), "done");
    assert_has(waiting.await["error"].to_string(), "Unknown tool");
    assert_eq!(peer.sent("tools/call").len(), 1);
}

#[tokio::test]
async fn a_reload_keeps_sessions_lists_and_pages_and_tells_only_whom_it_concerns() {
    let peer = Peer::start().await;
    let site = Site::new([("/", typed("text/plain", "A page."))]).await;
    let toml = "fetch.allow_networks = ['127.0.0.0/8']\n".to_owned()
        + &keys(&["ana", "bo"])
        + &peer.as_child("up", "");
    let app = Setup::new().with_token().config(&toml).start().await;
    let mut ana = OldClient::by(Way::LegacySse, &app, "ana", json!({})).await;
    let mut bo = OldClient::by(Way::LegacySse, &app, "bo", json!({})).await;
    text(&site.fetch(&app, "/", json!({})).await);
    app.listed("ana", "tools").await;
    let lists_taken = peer.sent("tools/list").len();

    let narrowed = toml.replacen("tools = ['*']", "tools = ['up__*']", 1);
    app.reload(&narrowed).await;
    assert_eq!(
        ana.next().await["method"],
        "notifications/tools/list_changed"
    );
    // A second change is told after the first, so Bo's next message shows that he missed that.
    let without_resources = narrowed.replace("resources = ['*']", "");
    app.reload(without_resources).await;
    let mut told = [bo.next().await, bo.next().await].map(|it| it["method"].to_string());
    told.sort();
    assert_has(&told[0], "prompts/list_changed");
    assert_has(&told[1], "resources/list_changed");

    text(&site.fetch(&app, "/", json!({})).await);
    assert_eq!(site.asked().await, ["/"]);
    app.listed("bo", "tools").await;
    assert_eq!(peer.sent("initialize").len(), 1);
    assert_eq!(peer.sent("tools/list").len(), lists_taken);
}

#[tokio::test]
async fn a_reloads_record_names_what_changed_and_no_value() {
    let store = TestStore::new().await;
    let toml =
        |more: &str, names: &[&str]| format!("audit.enabled = true\n{more}\n{}", keys(names));
    let app = store.setup().config(toml("", &["ana", "bo"])).start().await;
    app.reload(toml("rate_limit.per_minute = 4321", &["ana", "cy"]))
        .await;
    let record: Value = eventually("the record", async || {
        app.setup
            .run(&["audit", "--json"])
            .await
            .stdout
            .parse()
            .ok()
    })
    .await;
    let expected = ["removed keys.bo", "added keys.cy", "changed rate_limit"];
    assert_eq!(record["changes"], json!(expected));
}

#[tokio::test]
async fn commands_find_the_server_whatever_its_file_says_by_now() {
    let setup = Setup::new().with_token().config("server.port = 0");
    let home = setup.path("home");
    let app = setup.env("HOME", home.display()).start_with(&[]).await;
    app.setup.write("config/toolgate.toml", "[server\nport = 1");
    assert_eq!(app.setup.run(&["health"]).await.code, 0);
    let refused = app.setup.run(&["reload"]).await;
    assert_eq!(refused.code, 1);
    assert_has(refused.stderr, "the old ones stay in force");
}

//! What the agent may run unasked, and which tools a model is offered.

use reqwest::Method;

use crate::agent::scripted;
use crate::support::*;

const CONFIRM: &str = "rules = [{ tools = ['u__echo'], confirm = true }]";
const ECHO: (&str, &str) = ("u__echo", r#"{"text":"a"}"#);

/// The model makes each call in a step of its own. `more` goes at the top level of the settings.
async fn calling_in_turn(calls: &[(&str, &str)], more: &str) -> (Peer, MockServer, Setup) {
    let steps = calls.iter().map(|call| calling(&[*call]));
    let (model, setup) = scripted(steps.chain([completion("Done.")]).collect()).await;
    let peer = Peer::start().await;
    let toml = format!(
        "console.chat = true\n{more}\n{}{}",
        keys(&["ana", "bo"]),
        peer.as_url("u")
    );
    (peer, model, setup.config(toml))
}

async fn begin_turn(app: &App, always: &[&str]) -> Events {
    let post = app
        .bare(Method::POST, "/console/api/chat")
        .bearer_auth("ana");
    Events::of(post.json(&json!({ "prompt": "Go", "always": always }))).await
}

/// The next question, or else the turn's last event.
async fn next_question(events: &mut Events) -> Value {
    loop {
        let event = events.next().await;
        if ["question", "answer", "error"].contains(&event["type"].as_str().unwrap()) {
            return event;
        }
    }
}

async fn reply(app: &App, token: &str, question: &Value, reply: &str) -> u16 {
    let post = app
        .bare(Method::POST, "/console/api/chat/reply")
        .bearer_auth(token);
    app.status(post.json(&json!({ "id": question["id"], "reply": reply })))
        .await
}

#[tokio::test]
async fn with_no_terminal_a_write_needs_yes_and_a_rules_confirmation_is_refused() {
    let sum = ("calculator", r#"{"a":1,"b":2,"operation":"add"}"#);
    for (more, flags, calls, said) in [
        ("", &[][..], 0, "--yes"),
        ("", &["--yes"], 1, "→ u__echo"),
        (CONFIRM, &["--yes"], 0, "needs the user's confirmation"),
    ] {
        let (peer, _model, setup) = calling_in_turn(&[sum, ECHO], more).await;
        let done = setup.run(&[&["chat", "Go"], flags].concat()).await;
        assert_eq!(peer.sent("tools/call").len(), calls);
        assert_has(&done.stderr, said);
        assert_lacks(&done.stderr, "✗ calculator");
    }
}

#[tokio::test]
async fn the_console_asks_before_each_write_until_its_own_user_says_always() {
    let other = ("u__count", r#"{"steps":0,"text":"b"}"#);
    let (peer, _model, setup) = calling_in_turn(&[ECHO, ECHO, ECHO, ECHO, other], "").await;
    let app = setup.start().await;
    let mut events = begin_turn(&app, &[]).await;
    for (given, calls_before) in [("no", 0), ("yes", 0), ("always", 1)] {
        let question = next_question(&mut events).await;
        assert_eq!(question["text"], "Allow this call of u__echo?\ntext: \"a\"");
        assert_eq!(reply(&app, "bo", &question, "yes").await, 404);
        assert_eq!(peer.sent("tools/call").len(), calls_before);
        assert_eq!(reply(&app, "ana", &question, given).await, 200);
        assert_eq!(reply(&app, "ana", &question, "yes").await, 404);
    }
    assert_eq!(next_question(&mut events).await["tool"], "u__count");
    assert_eq!(peer.sent("tools/call").len(), 3);
}

#[tokio::test]
async fn a_rules_confirmation_is_passed_on_once_for_each_call_whatever_was_said_before() {
    let (peer, _model, setup) = calling_in_turn(&[ECHO; 3], CONFIRM).await;
    let app = setup.start().await;
    let mut events = begin_turn(&app, &[]).await;
    for (offers_always, given) in [(true, "always"), (false, "no"), (false, "yes")] {
        let question = next_question(&mut events).await;
        assert_eq!(question["offers_always"], offers_always);
        reply(&app, "ana", &question, given).await;
    }
    assert_eq!(next_question(&mut events).await["type"], "answer");
    assert_eq!(peer.sent("tools/call").len(), 2);
}

#[tokio::test]
async fn always_is_for_the_tool_that_call_tool_carries() {
    let calls = [
        ("find_tools", r#"{"query":"calculator"}"#),
        ("call_tool", r#"{"name":"calculator"}"#),
        ("call_tool", r#"{"name":"u__echo"}"#),
        ("call_tool", r#"{"name":"u__count"}"#),
    ];
    let (peer, _model, setup) = calling_in_turn(&calls, "tools.discovery = 'search'").await;
    let app = setup.start().await;
    let mut events = begin_turn(&app, &["u__echo", "call_tool"]).await;
    assert_eq!(next_question(&mut events).await["tool"], "u__count");
    assert_eq!(peer.sent("tools/call").len(), 1);
}

#[tokio::test]
async fn another_replica_forwards_a_reply() {
    let (peer, _model, setup) = calling_in_turn(&[ECHO], "").await;
    let holder = setup.start().await;
    let toml = std::fs::read_to_string(holder.setup.path("config/toolgate.toml")).unwrap();
    let shared = format!("server.state_secret = '{TOKEN}'\n{toml}");
    holder
        .reload(format!("server.replica_url = '{}'\n{shared}", holder.url))
        .await;
    let other = Setup::new().config(shared).start().await;
    let mut events = begin_turn(&holder, &[]).await;
    let question = next_question(&mut events).await;
    assert_eq!(reply(&other, "ana", &question, "yes").await, 200);
    peer.got("tools/call", 1).await;
}

#[tokio::test]
async fn a_tool_that_is_for_an_app_alone_is_offered_to_no_model() {
    let more = "views.search.discovery = 'search'";
    let (peer, model, setup) = calling_in_turn(&[("u__refresh_app", "{}")], more).await;
    for (name, viewers) in [
        ("refresh_app", json!(["app"])),
        ("refresh_all", json!(["app", "model"])),
    ] {
        let mut tool = tool(name);
        tool["_meta"] = json!({ "ui": { "visibility": viewers } });
        peer.add_tool(tool);
    }
    assert_has(
        setup.run(&["chat", "Go", "--yes"]).await.stderr,
        "Unknown tool",
    );
    let offered = last_request(&model).await.body_json::<Value>().unwrap()["tools"].to_string();
    let app = setup.start().await;
    let view = app.view("search", "ana");
    let found = text(&view.call("find_tools", json!({ "query": "refresh" })).await);
    let carried = tool_error(
        &view
            .call("call_tool", json!({ "name": "u__refresh_app" }))
            .await,
    );
    let (_, suggested) = carried.split_once("The nearest are").unwrap();
    for shown in [&offered, &found, suggested] {
        assert_has(shown, "u__refresh_all");
        assert_lacks(shown, "u__refresh_app");
    }
    assert!(peer.sent("tools/call").is_empty());
    text(&view.call("u__refresh_app", json!({})).await);
}

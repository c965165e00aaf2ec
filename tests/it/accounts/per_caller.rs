//! Each caller's own account at an upstream.

use reqwest::{Method, Response};

use super::*;

fn settings(hosted: &Hosted, bens_token: &str) -> String {
    format!(
        "tools.disabled = ['*']\n[keys.ana]\ntoken = 'a'\ntools = ['*']\n\
         [keys.ben]\ntoken = '{bens_token}'\ntools = ['notes__who*']\n\
         [keys.cy]\ntoken = 'c'\ntools = ['other']\n{}",
        hosted.upstream("per_caller = true")
    )
}

async fn start() -> (Hosted, TestStore, App) {
    let hosted = Hosted::start().await;
    let store = TestStore::new().await;
    let app = store.setup().config(settings(&hosted, "b")).start().await;
    (hosted, store, app)
}

async fn step(app: &App, token: &str, name: &str, mut body: Value) -> Response {
    body["upstream"] = "notes".into();
    let request = app.bare(Method::POST, &format!("/console/api/accounts/{name}"));
    request.bearer_auth(token).json(&body).send().await.unwrap()
}

/// Begins a login, approves it, and gives the body that finishes it.
async fn approve(app: &App, hosted: &Hosted, token: &str, person: &str, body: Value) -> Value {
    let begun: Value = step(app, token, "begin", body).await.json().await.unwrap();
    let back = hosted.approve(begun["url"].as_str().expect("no url"), person);
    assert_eq!(back.path(), "/console/callback");
    json!({ "returned": Value::from_iter(back.query_pairs().into_owned()) })
}

async fn connect(app: &App, hosted: &Hosted, token: &str, person: &str) {
    let returned = approve(app, hosted, token, person, json!({})).await;
    assert_eq!(step(app, token, "finish", returned).await.status(), 200);
}

fn ticket(app: &App, message: &str) -> Value {
    let start = format!("{}/console/#accounts/notes/", app.url);
    json!({ "ticket": message.split_once(&start).expect(message).1 })
}

#[tokio::test]
async fn each_caller_connects_and_gets_their_own_tools_and_session() {
    let (hosted, store, app) = start().await;
    for token in ["a", "b"] {
        assert_eq!(app.listed(token, "tools").await, ["notes__connect"]);
    }
    assert!(app.listed("c", "tools").await.is_empty());
    assert_eq!(step(&app, "c", "begin", json!({})).await.status(), 404);
    assert_has(tool_error(&whoami(&app, "a").await), "Call notes__connect");

    let replica = store.setup().config(settings(&hosted, "b")).start().await;
    let mut client = OldClient::connect(&replica, "a", json!({})).await;
    connect(&app, &hosted, "a", "ana").await;
    assert_eq!(
        client.next().await["method"],
        "notifications/tools/list_changed"
    );
    assert_eq!(app.listed("b", "tools").await, ["notes__connect"]);
    connect(&app, &hosted, "b", "ben").await;
    for app in [&app, &replica] {
        assert_eq!(
            app.listed("a", "tools").await,
            ["notes__whoami", "notes__write", "notes__only_ana"]
        );
        assert_eq!(text(&whoami(app, "a").await), "ana");
        assert_eq!(text(&whoami(app, "b").await), "ben");
    }
    let greeting = OldClient::connect(&app, "b", json!({})).await.greeting;
    assert_has(greeting.to_string(), "Hello, ben");
    assert!(
        hosted
            .books
            .lock()
            .sessions
            .values()
            .all(|people| people.len() == 1)
    );
    assert_eq!(hosted.books.lock().registrations, 1);

    assert_eq!(step(&app, "a", "disconnect", json!({})).await.status(), 200);
    assert_eq!(app.listed("a", "tools").await, ["notes__connect"]);
    eventually("the other replica", async || {
        (replica.listed("a", "tools").await == ["notes__connect"]).then_some(())
    })
    .await;
    assert_eq!(text(&whoami(&replica, "b").await), "ben");
}

#[tokio::test]
async fn a_link_and_its_login_work_once_in_time_and_for_their_own_caller() {
    let (hosted, store, app) = start().await;
    let link = async || {
        ticket(
            &app,
            &text(&app.view("", "b").call("notes__connect", json!({})).await),
        )
    };
    let old = link().await;
    store
        .sql("UPDATE notes SET expires_at = expires_at - 600001")
        .await;
    assert_eq!(step(&app, "b", "begin", old).await.status(), 403);

    let link = link().await;
    assert_has(
        refusal(step(&app, "a", "begin", link.clone()).await, 403).await,
        "not for key:ana",
    );
    assert_eq!(step(&app, "b", "begin", link.clone()).await.status(), 200);
    let mut returned = approve(&app, &hosted, "b", "ben", link.clone()).await;
    returned["ticket"] = link["ticket"].clone();
    for (token, status) in [("", 401), ("a", 403), ("b", 200), ("b", 403)] {
        assert_eq!(
            step(&app, token, "finish", returned.clone()).await.status(),
            status
        );
    }
    assert_eq!(step(&app, "b", "begin", link).await.status(), 403);
    assert_eq!(app.listed("a", "tools").await, ["notes__connect"]);
    assert_eq!(text(&whoami(&app, "b").await), "ben");
}

#[tokio::test]
async fn a_client_that_can_open_a_url_is_asked_to_and_told_of_the_end() {
    let (hosted, _store, app) = start().await;
    let mut client = OldClient::connect(&app, "a", json!({ "elicitation": { "url": {} } })).await;
    client.send(call(1, "notes__connect", json!({}))).await;
    let question = client.next().await;
    assert_eq!(question["params"]["mode"], "url");
    client
        .answer(&question, json!({ "action": "accept" }))
        .await;
    assert_lacks(text(&client.next().await), "http");

    let link = ticket(&app, question["params"]["url"].as_str().unwrap());
    step(
        &app,
        "a",
        "finish",
        approve(&app, &hosted, "a", "ana", link).await,
    )
    .await;
    let id = &question["params"]["elicitationId"];
    let completion = notification("elicitation/complete", json!({ "elicitationId": id }));
    while client.next().await != completion {}
}

#[tokio::test]
async fn a_revoked_grant_asks_the_caller_to_connect_again() {
    let (hosted, _store, app) = start().await;
    connect(&app, &hosted, "a", "ana").await;
    assert_eq!(text(&whoami(&app, "a").await), "ana");
    hosted.expire_tokens();
    hosted.books.lock().refresh.clear();
    let link = ticket(&app, &tool_error(&whoami(&app, "a").await));
    assert_eq!(app.listed("a", "tools").await, ["notes__connect"]);
    step(
        &app,
        "a",
        "finish",
        approve(&app, &hosted, "a", "anna", link).await,
    )
    .await;
    assert_eq!(text(&whoami(&app, "a").await), "anna");
}

#[tokio::test]
async fn a_reissued_key_or_another_url_inherits_no_account() {
    let (hosted, _store, app) = start().await;
    connect(&app, &hosted, "b", "ben").await;
    assert_eq!(text(&whoami(&app, "b").await), "ben");
    app.reload(settings(&hosted, "new")).await;
    assert_eq!(app.listed("new", "tools").await, ["notes__connect"]);
    app.reload(settings(&Hosted::start().await, "b")).await;
    assert_eq!(app.listed("b", "tools").await, ["notes__connect"]);
    app.reload(settings(&hosted, "b")).await;
    assert_eq!(text(&whoami(&app, "b").await), "ben");
}

#[tokio::test]
async fn the_audit_has_each_login_and_disconnection() {
    let hosted = Hosted::start().await;
    let store = TestStore::new().await;
    let setup = store.setup().set("audit.enabled", true);
    let app = setup.config(settings(&hosted, "b")).start().await;
    log_in(&app.setup, &hosted, "ana").await;
    connect(&app, &hosted, "b", "ben").await;
    step(&app, "b", "disconnect", json!({})).await;
    let printed = eventually("the records", async || {
        let printed = app.setup.run(&["audit"]).await.stdout;
        (printed.lines().count() == 3).then_some(printed)
    });
    let printed = printed.await;
    let lines = printed.lines().map(|line| line.split_once("  ").unwrap().1);
    let expected = [
        "local  login  notes  ok",
        "key:ben  login  notes  ok",
        "key:ben  disconnect  notes  ok",
    ];
    assert_eq!(lines.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_client_that_the_issuer_has_forgotten_is_registered_again() {
    let (hosted, _store, app) = start().await;
    for expected in [1, 1] {
        connect(&app, &hosted, "a", "ana").await;
        assert_eq!(hosted.books.lock().registrations, expected);
    }
    hosted.books.lock().clients.clear();
    connect(&app, &hosted, "a", "ana").await;
    let books = hosted.books.lock();
    assert!(books.clients.contains(&books.logins[2]["client_id"]));
}

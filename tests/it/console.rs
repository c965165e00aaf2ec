use reqwest::Method;

use crate::support::*;

#[tokio::test]
async fn the_files_need_no_token_and_carry_a_strict_policy() {
    let app = Setup::new().with_token().start().await;
    assert_eq!(
        app.get("/console").send().await.unwrap().headers()["location"],
        "console/"
    );
    for (path, kind) in [("", "text/html"), ("lib/api.js", "text/javascript")] {
        let response = app.get(&format!("/console/{path}")).send().await.unwrap();
        assert_has(response.headers()["content-type"].to_str().unwrap(), kind);
        assert_has(
            response.headers()["content-security-policy"]
                .to_str()
                .unwrap(),
            "default-src 'none'; script-src 'self';",
        );
    }
    assert_eq!(app.status(app.get("/console/api/session")).await, 401);
    refusal(app.get("/console/%ff").send().await.unwrap(), 404).await;
}

#[tokio::test]
async fn chat_is_off_by_default_and_the_console_can_be() {
    let app = Setup::new().start().await;
    assert_has(
        refusal(
            app.bare(Method::POST, "/console/api/chat")
                .send()
                .await
                .unwrap(),
            403,
        )
        .await,
        "console.chat",
    );
    let app = Setup::new().set("console.enabled", false).start().await;
    for path in ["/console", "/console/", "/console/api/session"] {
        assert_has(
            refusal(app.get(path).send().await.unwrap(), 404).await,
            "console.enabled",
        );
    }
}

#[tokio::test]
async fn anonymous_chat_beyond_loopback_must_be_asked_for() {
    let setup = Setup::new()
        .set("console.chat", true)
        .set("server.host", "0.0.0.0");
    assert_has(setup.run(&["check"]).await.stderr, "auth.allow_anonymous");
    assert_eq!(
        setup
            .set("auth.allow_anonymous", true)
            .run(&["check"])
            .await
            .code,
        0
    );
}

#[tokio::test]
async fn only_an_admin_sees_the_activity_or_restarts_an_upstream() {
    let peer = Peer::start().await;
    let key = "keys.ana = { token = 'ana', tools = ['up__echo'] }";
    let setup = Setup::new().config(format!("{key}\n{}", peer.as_url("up")));
    let app = setup.with_token().start().await;
    for path in ["activity", "activity/totals", "upstreams", "warnings"] {
        let request = || app.get(&format!("/console/api/{path}"));
        assert_eq!(app.status(request().bearer_auth("ana")).await, 403);
        assert_eq!(app.status(request().bearer_auth(TOKEN)).await, 200);
    }
    assert_eq!(app.listed("ana", "tools").await, ["up__echo"]);
    let known = app
        .reply(app.get("/console/api/tools").bearer_auth("ana"))
        .await;
    assert_eq!(known["tools"].as_array().unwrap().len(), 1);

    let greetings = peer.sent("initialize").len();
    for (token, upstream, status) in [("ana", "up", 403), (TOKEN, "no", 404), (TOKEN, "up", 200)] {
        let request = app.bare(Method::POST, "/console/api/upstreams/restart");
        let request = request.json(&json!({ "upstream": upstream }));
        assert_eq!(app.status(request.bearer_auth(token)).await, status);
    }
    let is_greeted = async || (peer.sent("initialize").len() > greetings).then_some(());
    eventually("a new greeting", is_greeted).await;
}

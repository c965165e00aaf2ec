use reqwest::Method;

use crate::support::*;

#[tokio::test]
async fn the_files_need_no_token_and_carry_a_strict_policy() {
    let app = Setup::new().with_token().start().await;
    assert_eq!(
        app.get("/console").send().await.unwrap().headers()["location"],
        "console/"
    );
    for (path, kind) in [("", "text/html"), ("main.js", "text/javascript")] {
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

//! What a model is given of an API's reply.

use std::time::Duration;

use super::*;

const KEY: &str = "the-key-of-the-api";

/// An API whose one tool, `get`, asks for the page of that name.
async fn api(pages: impl IntoIterator<Item = (&str, ResponseTemplate)>, more: &str) -> Api {
    let document = openapi(json!({ "/{page}": { "get": { "operationId": "get" } } }));
    let more = format!("headers = {{ X-Key = '{KEY}' }}\nquery = {{ key = '{KEY}' }}\n{more}");
    Api::served_by(Site::new(pages).await.0, document, &more).await
}

async fn get(api: &Api, page: &str) -> Value {
    api.app.call("get", json!({ "page": page })).await
}

#[tokio::test]
async fn each_kind_of_reply_has_its_form() {
    let link = format!("<http://a.test/list?page=2&key={KEY}>; rel=\"next\"");
    let pages = [
        ("/object", typed("application/json", r#"{"n": 1.10}"#)),
        (
            "/list",
            typed("application/json", "[1]").insert_header("link", link),
        ),
        ("/image", typed("image/png", [0, 255])),
        ("/pdf", typed("application/pdf", [0, 255])),
        ("/latin", typed("text/plain; charset=latin1", b"caf\xe9")),
        ("/nothing", ResponseTemplate::new(204)),
    ];
    let api = api(pages, "").await;
    let object = get(&api, "object").await;
    assert_eq!(text(&object), r#"{"n": 1.10}"#);
    assert_eq!(object["result"]["structuredContent"], json!({ "n": 1.1 }));
    assert_eq!(api.app.tool("get").await.get("outputSchema"), None);

    let list = get(&api, "list").await["result"].take();
    assert_eq!(list["structuredContent"]["result"], json!([1]));
    assert_has(
        list["content"][1].to_string(),
        "Link: <http://a.test/list?page=2&key=[masked:secret]>",
    );
    let image = json!({ "type": "image", "data": "AP8=", "mimeType": "image/png" });
    assert_eq!(
        get(&api, "image").await["result"]["content"],
        json!([image])
    );
    let resource =
        json!({ "uri": api.server.uri() + "/pdf", "mimeType": "application/pdf", "blob": "AP8=" });
    assert_eq!(
        get(&api, "pdf").await["result"]["content"][0]["resource"],
        resource
    );
    assert_eq!(text(&get(&api, "latin").await), "café");
    assert_eq!(text(&get(&api, "nothing").await), "HTTP 204 No Content");
}

#[tokio::test]
async fn an_error_has_the_apis_message_and_its_wait_but_not_our_key() {
    let busy = ResponseTemplate::new(429).insert_header("retry-after", "7");
    let api = api(
        [("/busy", busy.set_body_string(format!("Slow down, {KEY}")))],
        "",
    )
    .await;
    let error = tool_error(&get(&api, "busy").await);
    for part in [
        "HTTP 429",
        "Try again in 7 seconds",
        "Slow down, [masked:secret]",
    ] {
        assert_has(&error, part);
    }
    api.app
        .process
        .logged(&["tool_error", "it answered HTTP 429"])
        .await;
    assert_lacks(api.app.process.log(), "Slow down");
}

#[tokio::test]
async fn credentials_follow_a_redirect_only_within_the_origin() {
    let elsewhere = answering(html("stolen")).await;
    let pages = [
        ("/near", redirect("/moved")),
        ("/moved", html("here")),
        ("/far", redirect(&elsewhere.uri())),
    ];
    let api = api(pages, "").await;
    let sent = api.sent("get", json!({ "page": "near" })).await;
    assert_eq!((sent.url.path(), header(&sent, "x-key")), ("/moved", KEY));
    assert_eq!(sent.url.query(), Some(&*format!("key={KEY}")));
    assert_has(
        tool_error(&get(&api, "far").await),
        &format!("Location: {}", elsewhere.uri()),
    );
    assert!(elsewhere.received_requests().await.unwrap().is_empty());
}

#[tokio::test]
async fn the_limits_on_size_time_and_calls_apply() {
    let pages = [
        ("/large", html("a".repeat(100_001))),
        (
            "/fits",
            typed(
                "application/json",
                json!({ "a": "a".repeat(60_000) }).to_string(),
            ),
        ),
        ("/slow", html("late").set_delay(Duration::from_secs(600))),
    ];
    let api = api(
        pages,
        "timeout_secs = 4\nmax_in_flight = 1\n[server]\nmax_result_bytes = 100000",
    )
    .await;
    assert_has(
        tool_error(&get(&api, "large").await),
        "server.max_result_bytes",
    );
    assert_eq!(text(&get(&api, "fits").await).len(), 60_008);
    let second = async {
        received(&api.server, 3).await;
        get(&api, "fits").await
    };
    let (slow, second) = tokio::join!(get(&api, "slow"), second);
    assert_has(tool_error(&slow), "upstreams.api.timeout_secs");
    assert_has(tool_error(&second), "upstreams.api.max_in_flight");
}

#[tokio::test]
async fn an_api_that_cannot_be_reached_is_failing() {
    let setup = Setup::new().file(
        "api.json",
        openapi(json!({ "/": { "get": {} } })).to_string(),
    );
    let app = setup.config(settings(NOWHERE, "")).start().await;
    assert_has(
        tool_error(&app.call("get", json!({})).await),
        "Upstream api failed: cannot connect",
    );
    app.process
        .logged(&["the upstream is failing", "cannot connect"])
        .await;
}

use crate::support::*;

const SERPER: (&str, &str) = ("SERPER_API_KEY", "secret");
const BRAVE: (&str, &str) = ("BRAVE_API_KEY", "secret");
const TAVILY: (&str, &str) = ("TAVILY_API_KEY", "secret");
const KEYLESS: (&str, &str) = ("TAVILY_API_KEY", "");
const SEARXNG: (&str, &str) = ("SEARXNG_URL", NOWHERE);

async fn search(variable: (&str, &str), status: u16, body: Value) -> (Value, wiremock::Request) {
    let provider = answering(
        ResponseTemplate::new(status)
            .set_body_json(body)
            .insert_header("Location", "/moved"),
    )
    .await;
    let app = Setup::new()
        .env(variable.0, variable.1)
        .set("search.base_url", provider.uri())
        .start()
        .await;
    let reply = app
        .call("search", json!({ "query": "a&b c", "limit": 2 }))
        .await;
    let [sent] = provider
        .received_requests()
        .await
        .unwrap()
        .try_into()
        .unwrap();
    (reply, sent)
}

#[tokio::test]
async fn each_provider_is_asked_in_its_own_way() {
    let hits = |url: &str, snippet: &str| {
        vec![json!({ "title": "T", url: "https://a.test/", snippet: "S" }); 3]
    };
    let results = json!({ "results": hits("url", "content") });
    let tavily = r#"POST /search {"query":"a&b c","max_results":2}"#;
    for (variable, body, provider, header, asked) in [
        (
            SERPER,
            json!({ "organic": hits("link", "snippet") }),
            "serper",
            ("x-api-key", "secret"),
            r#"POST /search {"q":"a&b c","num":2}"#,
        ),
        (
            BRAVE,
            json!({ "web": { "results": hits("url", "description") } }),
            "brave",
            ("x-subscription-token", "secret"),
            "GET /res/v1/web/search q=a%26b+c&count=2&text_decorations=false",
        ),
        (
            TAVILY,
            results.clone(),
            "tavily",
            ("authorization", "Bearer secret"),
            tavily,
        ),
        (
            KEYLESS,
            results.clone(),
            "tavily",
            ("x-tavily-access-mode", "keyless"),
            tavily,
        ),
        (
            SEARXNG,
            results,
            "searxng",
            ("accept", "*/*"),
            "GET /search q=a%26b+c&format=json",
        ),
    ] {
        let (reply, sent) = search(variable, 200, body).await;
        let expected = json!({ "results": hits("url", "snippet")[..2], "provider": provider });
        assert_eq!(
            (text(&reply), &reply["result"]["structuredContent"]),
            (expected.to_string(), &expected)
        );
        let query = sent.url.query().unwrap_or_default();
        let body = String::from_utf8_lossy(&sent.body);
        assert_eq!(
            format!("{} {} {query}{body}", sent.method, sent.url.path()),
            asked
        );
        assert_eq!(sent.headers[header.0], header.1);
    }
}

#[tokio::test]
async fn absent_parts_are_no_error() {
    for variable in [SERPER, BRAVE] {
        assert_has(
            text(&search(variable, 200, json!({})).await.0),
            r#""results":[]"#,
        );
    }
    let (reply, _) = search(
        SERPER,
        200,
        json!({ "organic": [{ "title": "T", "link": "u" }] }),
    )
    .await;
    assert_has(text(&reply), r#""snippet":"""#);
}

#[tokio::test]
async fn each_failure_is_explained_in_our_own_words() {
    let theirs = json!({ "message": "THEIRS", "detail": { "error": "THEIRS" } });
    let capped = json!({ "error": { "code": "daily_cap_reached", "retry_after_seconds": 3600, "message": "THEIRS" } });
    for (variable, status, body, expected) in [
        (SERPER, 403, &theirs, "Check SERPER_API_KEY"),
        (
            SERPER,
            400,
            &theirs,
            "out of credits, or its plan allows no search operators",
        ),
        (SERPER, 429, &theirs, "rate limit"),
        (SERPER, 307, &theirs, "redirect"),
        (
            BRAVE,
            422,
            &json!({ "error": { "code": "SUBSCRIPTION_TOKEN_INVALID" } }),
            "Check BRAVE_API_KEY",
        ),
        (
            BRAVE,
            422,
            &json!({ "error": { "code": "VALIDATION" } }),
            "refused the query",
        ),
        (BRAVE, 429, &theirs, "rate limit"),
        (TAVILY, 400, &theirs, "refused the query"),
        (TAVILY, 401, &theirs, "Check TAVILY_API_KEY"),
        (TAVILY, 403, &theirs, "Check TAVILY_API_KEY"),
        (TAVILY, 429, &theirs, "rate limit"),
        (TAVILY, 432, &theirs, "quota"),
        (TAVILY, 433, &theirs, "quota"),
        (TAVILY, 500, &theirs, "HTTP 500"),
        (TAVILY, 200, &json!("THEIRS"), "not JSON"),
        (
            KEYLESS,
            429,
            &capped,
            "keyless use. Try again in 3600 seconds",
        ),
        (SEARXNG, 403, &theirs, "search.formats"),
    ] {
        let message = tool_error(&search(variable, status, body.clone()).await.0);
        assert_has(&message, expected);
        assert_lacks(&message, "THEIRS");
    }
}

#[tokio::test]
async fn an_absent_provider_or_an_overlong_query_is_a_tool_error() {
    let app = Setup::new()
        .env(BRAVE.0, BRAVE.1)
        .env(TAVILY.0, TAVILY.1)
        .start()
        .await;
    assert_has(
        tool_error(&app.call("search", json!({ "query": "a" })).await),
        "brave could not be reached",
    );
    assert_has(
        tool_error(
            &app.call("search", json!({ "query": "a ".repeat(51) }))
                .await,
        ),
        "50 words",
    );
}

#[tokio::test]
async fn searxng_gets_a_language_and_no_hits_are_no_outage() {
    let reply = json!({ "results": [], "unresponsive_engines": [["bing", "Suspended"]] });
    let provider = answering(ResponseTemplate::new(200).set_body_json(reply)).await;
    let setup = Setup::new().env("SEARXNG_URL", provider.uri());
    let setup = setup.set("search.base_url", provider.uri());
    let app = setup.env("HTTP_PROXY", NOWHERE).start().await;
    let answer = text(&app.call("search", json!({ "query": "x" })).await);
    assert_has(&answer, r#""results":[]"#);
    assert_has(&answer, "did not answer: bing");
    let request = &provider.received_requests().await.unwrap()[0];
    assert!(request.headers.contains_key("accept-language"));
}

#[tokio::test]
async fn tavily_is_not_sent_more_than_400_characters() {
    let app = Setup::new().set("search.base_url", NOWHERE).start().await;
    let reply = app
        .call("search", json!({ "query": "é".repeat(401) }))
        .await;
    assert_has(tool_error(&reply), "at most 400 characters");
}

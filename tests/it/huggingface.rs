use std::time::Duration;

use crate::support::*;

async fn start(model: &MockServer) -> App {
    Setup::new()
        .set("huggingface.base_url", format!("{}/v1/", model.uri()))
        .env("HF_TOKEN", "hf_secret")
        .start()
        .await
}

fn status(code: u16, body: Value) -> ResponseTemplate {
    ResponseTemplate::new(code).set_body_json(body)
}

#[tokio::test]
async fn the_prompt_goes_to_the_chat_route() {
    let model = answering(completion("Hello")).await;
    let arguments =
        json!({ "prompt": "Hi", "model": "org/m:fastest", "max_tokens": "5", "temperature": 0.5 });
    assert_eq!(
        text(&start(&model).await.call("huggingface", arguments).await),
        "Hello"
    );
    let sent = &model.received_requests().await.unwrap()[0];
    assert_eq!(
        (sent.url.path(), sent.headers["authorization"].as_bytes()),
        ("/v1/chat/completions", &b"Bearer hf_secret"[..])
    );
    let body = r#"{"model":"org/m:fastest","messages":[{"role":"user","content":"Hi"}],"max_tokens":5,"temperature":0.5}"#;
    assert_eq!(String::from_utf8_lossy(&sent.body), body);
}

#[tokio::test]
async fn the_router_needs_a_token() {
    // The proxy keeps a faulty build from reaching the real router.
    let app = Setup::new().env("HTTPS_PROXY", NOWHERE).start().await;
    assert!(
        tool_error(&app.rpc(&generate(1)).await)
            .starts_with("HF_TOKEN is not set in environment variables")
    );
}

#[tokio::test]
async fn a_base_model_on_a_local_server_needs_no_token() {
    let model = MockServer::start().await;
    let no_template = status(
        400,
        json!({ "error": { "code": 400, "message": "no chat template" } }),
    );
    Mock::given(path("/chat/completions"))
        .respond_with(no_template)
        .expect(1)
        .mount(&model)
        .await;
    Mock::given(path("/completions"))
        .and(matchers::body_json(
            json!({ "model": "m", "prompt": "p", "max_tokens": 256 }),
        ))
        .and(|request: &wiremock::Request| !request.headers.contains_key("authorization"))
        .respond_with(status(
            200,
            json!({ "choices": [{ "text": " and so on" }] }),
        ))
        .mount(&model)
        .await;
    let app = Setup::new()
        .set("huggingface.base_url", model.uri())
        .start()
        .await;
    assert_eq!(text(&app.rpc(&generate(1)).await), " and so on");
}

#[tokio::test]
async fn each_failure_has_its_message() {
    let model = MockServer::start().await;
    let app = start(&model).await;
    let coded = |code: &str| {
        status(
            400,
            json!({ "error": { "message": "not served", "code": code } }),
        )
    };
    let spent =
        json!({ "choices": [{ "finish_reason": "length", "message": { "content": null } }] });
    for (response, expected) in [
        (
            status(401, json!({ "error": "bad" })),
            "Invalid Hugging Face token",
        ),
        (ResponseTemplate::new(404), "Model not found: m"),
        (coded("model_not_found"), "Model not found: m"),
        (
            coded("model_not_supported"),
            "Hugging Face API error: 400 not served",
        ),
        (
            ResponseTemplate::new(429).insert_header("Retry-After", "7"),
            "Rate limit exceeded. Try again in 7 seconds",
        ),
        (
            status(402, json!({ "error": "no credits for hf_secret" })),
            "Hugging Face API error: 402 no credits for [masked:secret]",
        ),
        (
            status(403, json!({ "error": "account-name may not" })),
            "Hugging Face API error: 403 The token lacks",
        ),
        (
            status(503, json!({ "error": "loading", "estimated_time": 20.0 })),
            "Hugging Face API error: 503 loading",
        ),
        (
            ResponseTemplate::new(502).set_body_string("<html>…"),
            "Hugging Face API error: 502 Bad Gateway",
        ),
        (
            ResponseTemplate::new(500).set_body_string("it\nbroke"),
            "Hugging Face API error: 500 it broke",
        ),
        (
            ResponseTemplate::new(200).set_body_string("hello"),
            "Unexpected error: the reply is not a completion",
        ),
        (
            status(200, spent),
            "Unexpected error: the model ran out of tokens",
        ),
    ] {
        model.reset().await;
        Mock::given(path("/v1/chat/completions"))
            .respond_with(response)
            .mount(&model)
            .await;
        let message = tool_error(&app.rpc(&generate(1)).await);
        assert!(message.starts_with(expected), "{message}");
    }
}

#[tokio::test]
async fn a_slow_or_absent_server_has_its_message() {
    let model = answering(completion("late").set_delay(Duration::from_secs(600))).await;
    for (url, expected) in [
        (model.uri(), "Request to Hugging Face API timed out"),
        (NOWHERE.into(), "Unexpected error: "),
    ] {
        let app = Setup::new()
            .set("huggingface.base_url", url)
            .set("huggingface.timeout_secs", 1)
            .start()
            .await;
        let message = tool_error(&app.rpc(&generate(1)).await);
        assert!(message.starts_with(expected), "{message}");
    }
}

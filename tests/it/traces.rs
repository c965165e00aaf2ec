//! Traces, as a collector that takes OTLP's JSON gets them.

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const OTHER_TRACE: &str = "11111111111111111111111111111111";
const CLIENTS_SPAN: &str = "b7ad6b7169203331";
const SERVER: u64 = 2;
const CLIENT: u64 = 3;

fn traceparent(trace: &str) -> String {
    format!("00-{trace}-{CLIENTS_SPAN}-01")
}

/// The variables are in `.env`, which OpenTelemetry's own crates do not read.
fn traced(collector: &MockServer) -> Setup {
    let variables = format!(
        "OTEL_EXPORTER_OTLP_ENDPOINT={}/\nOTEL_EXPORTER_OTLP_PROTOCOL=http/json\n\
         OTEL_EXPORTER_OTLP_HEADERS=x-key=k\nOTEL_BSP_SCHEDULE_DELAY=10\n",
        collector.uri()
    );
    Setup::new().file(".env", variables)
}

/// Waits for a span, and gives it with its attributes as its own members.
async fn span(collector: &MockServer, name: &str, kind: u64) -> Value {
    let spans_in = |request: &wiremock::Request| {
        assert_eq!(
            [request.url.path(), header(request, "x-key")],
            ["/v1/traces", "k"]
        );
        let body: Value = request.body_json().unwrap();
        assert_has(body["resourceSpans"][0]["resource"].to_string(), "toolgate");
        body["resourceSpans"][0]["scopeSpans"][0]["spans"]
            .as_array()
            .unwrap()
            .clone()
    };
    let finding = eventually(name, async || {
        let requests = collector.received_requests().await?;
        let mut spans = requests.iter().flat_map(spans_in);
        spans.find(|span| span["name"] == name && span["kind"] == kind)
    });
    let mut span = finding.await;
    for pair in span["attributes"].take().as_array().unwrap() {
        span[pair["key"].as_str().unwrap()] = pair["value"]["stringValue"].clone();
    }
    span
}

#[tokio::test]
async fn a_call_is_a_server_span_and_a_client_span_under_the_parent_in_meta() {
    let collector = answering(ResponseTemplate::new(200)).await;
    let peer = Peer::start().await;
    let setup = traced(&collector).set("store.url", "sqlite:store.db");
    let app = setup
        .set("audit.enabled", true)
        .config(peer.as_url("up"))
        .start()
        .await;
    let mut echo = call(1, "up__echo", json!({ "text": "private" }));
    echo["params"]["_meta"] = json!({ "traceparent": traceparent(TRACE), "baggage": "a=b" });
    app.reply(
        app.post(&echo)
            .header("traceparent", traceparent(OTHER_TRACE)),
    )
    .await;

    let served = span(&collector, "tools/call up__echo", SERVER).await;
    let sent = span(&collector, "tools/call echo", CLIENT).await;
    assert_eq!(
        [&served["traceId"], &served["parentSpanId"]],
        [TRACE, CLIENTS_SPAN]
    );
    assert_eq!(served["mcp.method.name"], "tools/call");
    assert_eq!(served["gen_ai.tool.name"], "up__echo");
    assert!(served["error.type"].is_null());
    assert_eq!(sent["parentSpanId"], served["spanId"]);
    let ours = format!("00-{TRACE}-{}-01", sent["spanId"].as_str().unwrap());
    let meta = &peer.got("tools/call", 1).await["params"]["_meta"];
    assert_eq!(
        [&meta["traceparent"], &meta["baggage"]],
        [ours.as_str(), "a=b"]
    );
    assert_lacks(json!([served, sent]).to_string(), "private");
    app.process.logged(&["up__echo", TRACE]).await;
    assert_has(app.setup.run(&["audit", "--json"]).await.stdout, TRACE);
}

#[tokio::test]
async fn the_header_is_the_parent_otherwise_and_an_api_is_given_ours() {
    let collector = answering(ResponseTemplate::new(200)).await;
    let api = answering(ResponseTemplate::new(404)).await;
    let document =
        json!({ "openapi": "3.1.0", "paths": { "/a": { "get": { "operationId": "list" } } } });
    let url = api.uri();
    let settings = format!(
        "requests.ticket = {{ description = 'A', url = '{url}' }}\n\
         upstreams.orders = {{ openapi = 'api.json', base_url = '{url}' }}"
    );
    let setup = traced(&collector).file("api.json", document.to_string());
    let app = setup.config(settings).start().await;
    for (tool, own_name) in [("ticket", "ticket"), ("orders__list", "list")] {
        let mut message = call(1, tool, json!({}));
        message["params"]["_meta"]["traceparent"] = "unreadable".into();
        app.reply(app.post(&message).header("traceparent", traceparent(TRACE)))
            .await;
        let served = span(&collector, &format!("tools/call {tool}"), SERVER).await;
        let sent = span(&collector, &format!("tools/call {own_name}"), CLIENT).await;
        let ours = format!("00-{TRACE}-{}-01", sent["spanId"].as_str().unwrap());
        assert_eq!(header(&last_request(&api).await, "traceparent"), ours);
        for span in [served, sent] {
            assert_eq!(span["error.type"], "tool_error");
            assert_eq!(span["status"]["code"], 2);
        }
    }
    app.call("made up", json!({})).await;
    let unknown = span(&collector, "tools/call", SERVER).await;
    assert_eq!(unknown["error.type"], "-32602");
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_no_call_and_no_exit() {
    let collector = answering(ResponseTemplate::new(200).set_delay(PATIENCE * 10)).await;
    let setup = traced(&collector).env("OTEL_EXPORTER_OTLP_TIMEOUT", 600_000);
    let mut app = setup.env("OTEL_BSP_MAX_QUEUE_SIZE", 4).start().await;
    app.rpc(&sum(1)).await;
    received(&collector, 1).await;
    for id in 0..50 {
        assert_eq!(text(&app.rpc(&sum(id)).await), "Result = 5");
    }
    app.process.signal(rustix::process::Signal::TERM);
    assert_eq!(app.process.exit_code().await, Some(0));
}

#[tokio::test]
async fn a_dead_collector_is_logged_and_a_mistyped_variable_stops_the_start() {
    let setup = || Setup::new().env("OTEL_EXPORTER_OTLP_ENDPOINT", NOWHERE);
    let app = setup().env("OTEL_BSP_SCHEDULE_DELAY", 10).start().await;
    app.rpc(&sum(1)).await;
    app.process
        .logged(&["the collector does not take them"])
        .await;
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "Authorization: a"),
        ("OTEL_TRACES_SAMPLER", "alwayson"),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_EXPORTER_OTLP_CERTIFICATE", "absent.pem"),
        ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "ours.pem"),
    ] {
        let done = setup().env(name, value).run(&["check"]).await;
        assert_eq!(done.code, 2);
        assert_has(done.stderr, name);
    }
}

#[tokio::test]
async fn a_scripts_call_is_a_span_under_the_scripts_own() {
    let collector = answering(ResponseTemplate::new(200)).await;
    let setup = traced(&collector).set("tools.discovery", "code");
    let app = setup.start().await;
    let code = json!({ "code": "await tools.calculator({ a: 2, b: 3, operation: 'add' })" });
    text(&app.call("run_code", code).await);
    let outer = span(&collector, "tools/call run_code", SERVER).await;
    let inner = span(&collector, "tools/call calculator", SERVER).await;
    assert_eq!(inner["parentSpanId"], outer["spanId"]);
}

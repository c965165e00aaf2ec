//! Upstreams as they really behave.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::*;

async fn status(app: &App) -> Value {
    app.reply(app.get("/console/api/upstreams")).await[0].clone()
}

async fn in_state(app: &App, state: &str) -> Value {
    let reached = async || Some(status(app).await).filter(|status| status["state"] == state);
    eventually(state, reached).await
}

async fn upstream_tools(app: &App) -> Vec<String> {
    let all = app.listed("", "tools").await;
    let own = all.iter().filter_map(|name| name.strip_prefix("u__"));
    own.map(String::from).collect()
}

fn event_stream(body: Body) -> Response {
    ([("content-type", "text/event-stream")], body).into_response()
}

#[tokio::test]
async fn a_url_that_answers_500_to_everything_is_failing_until_it_answers_again() {
    let is_broken = Arc::new(AtomicBool::new(false));
    let switch = is_broken.clone();
    let server = OddServer::start(move |_| {
        let broken = StatusCode::INTERNAL_SERVER_ERROR.into_response();
        is_broken.load(Relaxed).then_some(broken)
    })
    .await;
    let app = server.gateway().await;
    text(&app.call("u__t", json!({})).await);
    switch.store(true, Relaxed);
    tool_error(&app.call("u__t", json!({})).await);

    let failing = in_state(&app, "failing").await;
    assert_has(failing["last_error"].to_string(), "HTTP 500");
    app.process.logged(&["is failing", "HTTP 500"]).await;
    let metrics = app.metrics().await;
    assert_has(&metrics, "toolgate_upstream_up{upstream=\"u\"} 0");
    let labels = r#"{reason="http_500",state="failing",upstream="u"}"#;
    assert_has(&metrics, &format!("{labels} {}", failing["since"]));

    switch.store(false, Relaxed);
    in_state(&app, "ready").await;
}

#[tokio::test]
async fn a_child_that_hangs_is_restarted() {
    let peer = Peer::start().await;
    let config = peer.as_child("u", "echo $$ >pid") + "timeout_secs = 1";
    let app = Setup::new().config(config).start().await;
    text(&app.call("u__echo", json!({})).await);
    let pid = std::fs::read_to_string(app.setup.path("pid")).unwrap();
    let group = Pid::from_raw(pid.trim().parse().unwrap()).unwrap();
    kill_process_group(group, Signal::STOP).unwrap();

    tool_error(&app.call("u__echo", json!({})).await);
    app.process.logged(&["is failing", "did not answer"]).await;
    peer.got("initialize", 2).await;
    text(&app.call("u__echo", json!({})).await);
}

#[tokio::test]
async fn a_call_that_gets_401_logs_that_reason_and_not_the_upstreams_words() {
    let server = OddServer::start(|seen| {
        let refusal = (StatusCode::UNAUTHORIZED, seen.message.to_string());
        (seen.method == "tools/call").then(|| refusal.into_response())
    })
    .await;
    let app = server.gateway().await;
    tool_error(&app.call("u__t", json!({ "text": "private" })).await);
    let line = app.process.logged(&["u__t", "upstream_error"]).await;
    assert_has(&line, r#""reason":"it answered HTTP 401 Unauthorized""#);
    assert_lacks(&line, "private");
    let pinged = async || server.seen("ping").pop();
    eventually("the ping", pinged).await;
    assert_eq!(status(&app).await["state"], "ready");
}

#[tokio::test]
async fn tools_work_while_other_lists_are_refused_or_hang() {
    let server = OddServer::start(|seen| match seen.method.as_str() {
        "resources/list" => Some(StatusCode::FORBIDDEN.into_response()),
        "prompts/list" => {
            let silence = stream::pending::<std::io::Result<String>>();
            Some(event_stream(Body::from_stream(silence)))
        }
        _ => None,
    })
    .await;
    let app = server.gateway().await;
    assert_eq!(text(&app.call("u__t", json!({})).await), "done");
    assert_has(
        status(&app).await["last_error"].to_string(),
        "resources/list: it answered HTTP 403",
    );
}

#[tokio::test]
async fn odd_paging_gives_every_tool_once() {
    // Each maps the cursor that was sent to a page's tools and its next cursor.
    let pagings = [
        json!({ "first": ["ab", ""], "": ["c", null] }),
        json!({ "first": ["abc", ""], "": ["abc", ""] }),
        json!({ "first": ["abc", ""] }),
        json!({ "first": ["ab", "x"], "x": ["bc", "y"], "y": ["a", "x"] }),
        json!({ "first": ["a", "x"], "x": ["", "y"], "y": ["bc", null] }),
    ];
    for paging in pagings {
        let pages = paging.clone();
        let server = OddServer::start(move |seen| {
            let cursor = seen.message["params"]["cursor"].as_str().unwrap_or("first");
            let page = &pages[cursor];
            (seen.method == "tools/list").then(|| match page[0].as_str() {
                Some(names) => {
                    let tools: Vec<_> = names.chars().map(|name| tool(&name.to_string())).collect();
                    seen.reply(json!({ "tools": tools, "nextCursor": page[1] }))
                }
                None => StatusCode::BAD_REQUEST.into_response(),
            })
        })
        .await;
        let app = server.gateway().await;
        assert_eq!(upstream_tools(&app).await, ["a", "b", "c"], "{paging}");
        assert_eq!(status(&app).await["problems"], json!([]), "{paging}");
    }
}

#[tokio::test]
async fn a_list_with_no_end_is_served_up_to_a_limit_that_is_named() {
    let server = OddServer::start(|seen| {
        let start = seen.message["params"]["cursor"].as_u64().unwrap_or(0);
        let end = start + 10_001;
        (seen.method == "tools/list").then(|| {
            let tools: Vec<_> = (start..end)
                .map(|n| json!({ "name": format!("t{n}") }))
                .collect();
            seen.reply(json!({ "tools": tools, "nextCursor": end }))
        })
    })
    .await;
    let app = server.gateway().await;
    let ready = in_state(&app, "ready").await;
    assert_eq!(ready["tools"], 50_000);
    assert_has(ready["problems"].to_string(), "a list may hold 50000 items");
    assert_eq!(text(&app.call("u__t49999", json!({})).await), "done");
}

#[tokio::test]
async fn each_session_keeps_its_own_cookies_beside_a_configured_one() {
    let server = OddServer::start(|seen| {
        if seen.method == "initialize" {
            let response = seen.usual_response();
            let session = response.headers()["mcp-session-id"].to_str().unwrap();
            let cookie = [("set-cookie", format!("route={session}; Path=/; HttpOnly"))];
            return Some((cookie, response).into_response());
        }
        let expected = format!("ours=1; route={}", seen.header("mcp-session-id"));
        (seen.header("cookie") != expected).then(|| StatusCode::NOT_FOUND.into_response())
    })
    .await;
    let own_sessions = "sessions = 'caller'\nheaders = { Cookie = 'ours=1' }";
    let config = keys(&["a", "b"]) + &server.settings + own_sessions;
    let app = Setup::new().config(config).start().await;
    for token in ["a", "b", "a"] {
        let reply = app.reply(app.post_as(token, &call(1, "u__t", json!({}))));
        assert_eq!(text(&reply.await), "done");
    }
    let greetings = server.seen("initialize");
    let cookies: Vec<_> = greetings.iter().map(|seen| seen.header("cookie")).collect();
    assert_eq!(cookies, ["ours=1"; 3]);
}

#[tokio::test]
async fn a_stream_that_is_cut_is_resumed_after_its_last_whole_event() {
    let has_refused = AtomicBool::new(false);
    let server = OddServer::start(move |seen| {
        if seen.method == "tools/call" {
            let id = &seen.message["id"];
            let start = format!("id: {id}\nretry: 700\ndata:\n\nid: half\ndata: {{");
            let cut = stream::once(async {
                tokio::time::sleep(Duration::from_millis(100)).await;
                Err(std::io::Error::other("cut"))
            });
            return Some(event_stream(Body::from_stream(
                stream::iter([Ok(start)]).chain(cut),
            )));
        }
        let id: u64 = seen.header("last-event-id").parse().ok()?;
        if !has_refused.swap(true, Relaxed) {
            return Some(StatusCode::BAD_GATEWAY.into_response());
        }
        let content = json!([{ "type": "text", "text": "resumed" }]);
        let reply = json!({ "jsonrpc": "2.0", "id": id, "result": { "content": content } });
        Some(event_stream(format!("data: {reply}\n\n").into()))
    })
    .await;
    let app = server.gateway().await;
    let began = std::time::Instant::now();
    assert_eq!(text(&app.call("u__t", json!({})).await), "resumed");
    assert!(began.elapsed() >= 2 * Duration::from_millis(700));
    assert_eq!(server.seen("tools/call").len(), 1);
}

#[tokio::test]
async fn retry_after_is_obeyed_and_the_model_is_told_how_long() {
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    let cases = [
        (StatusCode::TOO_MANY_REQUESTS, "3600".to_owned()),
        (StatusCode::SERVICE_UNAVAILABLE, in_an_hour),
    ];
    for (status, wait) in cases {
        let server = OddServer::start(move |seen| {
            let busy = (status, [("retry-after", wait.clone())]);
            (seen.method == "tools/call").then(|| busy.into_response())
        })
        .await;
        let app = server.gateway().await;
        for _ in 0..3 {
            assert_has(
                tool_error(&app.call("u__t", json!({})).await),
                "Try again in 3",
            );
        }
        assert_eq!(server.seen("tools/call").len(), 1);
    }
}

#[tokio::test]
async fn a_server_that_asks_for_a_wait_at_the_start_gets_one_request() {
    let busy = (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "60")]);
    let server = OddServer::start(move |_| Some(busy.into_response())).await;
    let app = server.gateway().await;
    assert_has(
        in_state(&app, "down").await["last_error"].to_string(),
        "HTTP 429",
    );
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(server.all_seen().len(), 1);
}

#[tokio::test]
async fn each_session_whose_tools_cannot_be_listed_is_closed() {
    let server = OddServer::start(|seen| {
        (seen.method == "tools/list").then(|| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    })
    .await;
    let _app = server.gateway().await;
    let first_three = async |method| {
        let seen = eventually(method, async || server.seen(method).get(..3).map(Vec::from)).await;
        let sessions = seen.iter().map(|seen| seen.header("mcp-session-id"));
        sessions.map(String::from).collect::<Vec<_>>()
    };
    assert_eq!(first_three("DELETE").await, first_three("tools/list").await);
}

#[tokio::test]
async fn the_reason_for_a_childs_exit_has_its_error_and_not_its_stack() {
    let stderr = "Error: GITHUB_TOKEN is required\n    at a (x.js:1)\n    at b (x.js:2)\n    \
                  at c (x.js:3)\n\nNode.js v22.1.0\n";
    let config = "[upstreams.u]\ncommand = 'bash'\nargs = ['-c', 'cat stderr >&2; exit 1']";
    let setup = Setup::new().file("stderr", stderr).config(config);
    let checked = setup.run(&["check", "--upstreams"]).await;
    assert_has(
        checked.stdout,
        "Its stderr ends: Error: GITHUB_TOKEN is required\n",
    );
}

#[tokio::test]
async fn harmless_gaps_in_a_schema_are_filled() {
    let server = OddServer::start(|seen| {
        let open = json!({ "type": "object", "properties": { "tags": { "type": "array" } } });
        let tools = json!([{ "name": "a", "inputSchema": open }, { "name": "b" }]);
        (seen.method == "tools/list").then(|| seen.reply(json!({ "tools": tools })))
    })
    .await;
    let config = server.settings.clone() + "[tools]\ndisabled = ['*']";
    let app = Setup::new().config(config).start().await;
    let tools = &app.rpc(&request(1, "tools/list", json!({}))).await["result"]["tools"];
    assert_eq!(
        tools[0]["inputSchema"]["properties"]["tags"]["items"],
        json!({})
    );
    assert_eq!(
        tools[1]["inputSchema"],
        json!({ "type": "object", "properties": {} })
    );
}

#[tokio::test]
async fn a_ca_file_that_is_no_use_stops_the_start() {
    let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for name in ["absent", "empty", "damaged"] {
        let config = format!("[upstreams.u]\nurl = 'https://127.0.0.1:1'\nca_file = '{name}'");
        let setup = Setup::new().file("empty", "").file("damaged", damaged);
        let checked = setup.config(config).run(&["check"]).await;
        assert_eq!(checked.code, 2);
        assert_has(checked.stderr, "upstreams.u: ca_file: ");
    }
}

#[tokio::test]
async fn no_malformed_request_is_logged_as_ok() {
    let app = Setup::new().start().await;
    let malformed = [
        json!("text"),
        json!([7]),
        json!({ "jsonrpc": "2.0", "id": 1 }),
        request(1, "no/such", json!({})),
        request(1, "tools/call", json!({})),
        request(1, "tools/call", json!({ "name": "chat", "arguments": 7 })),
        request(1, "initialize", json!({ "protocolVersion": 7 })),
        request(1, "logging/setLevel", json!({ "level": "loud" })),
        request(1, "resources/list", json!({ "cursor": "x" })),
        request(1, "resources/read", json!({})),
    ];
    for message in malformed {
        let response = app.post(&message).send().await.unwrap();
        let id = response.headers()["x-request-id"].to_str().unwrap();
        assert_lacks(app.process.logged(&[id]).await, r#""outcome":"ok""#);
    }
}

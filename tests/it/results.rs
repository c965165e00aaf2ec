//! Large results, within `server.max_result_memory_bytes`.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};

use crate::support::*;

/// More than the system's socket buffers take from a client that does not read.
const TOO_MUCH_TO_BUFFER: usize = 8_000_000;

fn large(id: i64, bytes: usize) -> Value {
    let arguments = json!({ "steps": 0, "text": "0123456789", "times": bytes / 10 });
    call(id, "u__count", arguments)
}

fn each_transport(peer: &Peer) -> [String; 3] {
    [
        peer.as_child("u", ""),
        peer.as_url("u"),
        peer.as_legacy_url("u"),
    ]
}

/// A gateway whose budget is smaller than any large result.
async fn tight(upstream: &str, server_settings: &str) -> App {
    let keys = keys(&["greedy", "modest"]);
    let server = format!("[server]\nmax_result_memory_bytes = 100000\n{server_settings}");
    let setup = Setup::new().config(format!("{keys}{upstream}\n{server}"));
    setup.with_token().start().await
}

async fn bytes_held(app: &App) -> usize {
    let response = app.get("/metrics").bearer_auth(TOKEN).send().await.unwrap();
    let metrics = response.text().await.unwrap();
    let mut lines = metrics.lines();
    let value = lines.find_map(|line| line.strip_prefix("toolgate_result_memory_bytes "));
    value.unwrap().parse().unwrap()
}

async fn until_held(app: &App, is_reached: impl Fn(usize) -> bool) {
    let reached = async || is_reached(bytes_held(app).await).then_some(());
    eventually("the memory for results", reached).await;
}

/// Asks for a large result as `greedy`, and reads none of it.
async fn leave_unread(app: &App) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut stream = socket
        .connect(([127, 0, 0, 1], app.port).into())
        .await
        .unwrap();
    let body = large(1, TOO_MUCH_TO_BUFFER).to_string();
    let request = format!(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer greedy\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

/// The same, once the result has begun to come.
async fn stall_on_a_result(app: &App) -> TcpStream {
    let stream = leave_unread(app).await;
    stream.peek(&mut [0]).await.unwrap();
    assert!(bytes_held(app).await >= TOO_MUCH_TO_BUFFER);
    stream
}

#[tokio::test]
async fn results_and_batches_that_exceed_the_budget_together_all_arrive() {
    let peer = Peer::start().await;
    for upstream in each_transport(&peer) {
        let app = tight(&upstream, "").await;
        let batch = json!([1, 2, 3].map(|id| large(id, 200_000)));
        let single = large(1, 200_000);
        let callers = ["greedy", "modest"];
        let batches = callers.map(|token| app.reply(app.post_as(token, &batch)));
        let singles = callers.repeat(15);
        let singles = singles
            .iter()
            .map(|token| app.reply(app.post_as(token, &single)));
        let (batches, singles) = tokio::join!(join_all(batches), join_all(singles));
        let members = batches
            .iter()
            .flat_map(|replies| replies.as_array().unwrap());
        let lengths: Vec<_> = members
            .chain(&singles)
            .map(|reply| text(reply).len())
            .collect();
        assert_eq!(lengths, [200_000; 36]);
        until_held(&app, |bytes| bytes == 0).await;
    }
}

#[tokio::test]
async fn two_batches_whose_replies_alternate_in_one_pipe_do_not_wait_for_ever() {
    let peer = Peer::start().await;
    let app = tight(&peer.as_child("u", ""), "").await;
    let batch = json!([1, 2].map(|id| call(id, "u__hang", json!({}))));
    let mut replies = Vec::new();
    let mut calls = Vec::new();
    for _ in 0..2 {
        replies.push(tokio::spawn(app.post_as("greedy", &batch).send()));
        calls.extend([peer.next_call().await, peer.next_call().await]);
    }
    for index in [0, 2, 1, 3] {
        calls[index].reply_text(&"x".repeat(200_000));
    }
    let mut bodies = Vec::<Value>::new();
    for reply in replies {
        bodies.push(reply.await.unwrap().unwrap().json().await.unwrap());
    }
    assert_eq!(
        [0, 1].map(|index| text(&bodies[0][index]).len()),
        [200_000; 2]
    );
    assert_has(tool_error(&bodies[1][0]), "server.max_result_memory_bytes");
    assert_eq!(text(&bodies[1][1]).len(), 200_000);
}

#[tokio::test]
async fn a_result_waits_for_room_past_its_time_limit_and_its_child_is_not_restarted() {
    let peer = Peer::start().await;
    // The result that fills the room comes from another upstream, since making it can take longer
    // than this limit.
    let filler = Peer::start().await;
    let upstreams = filler.as_url("u") + &peer.as_child("c", "") + "timeout_secs = 3";
    let app = tight(&upstreams, "read_timeout_secs = 600").await;
    peer.got("tools/list", 1).await;
    let stalled = stall_on_a_result(&app).await;
    let waiting = join_all([1, 2].map(|id| {
        let mut message = large(id, 300_000);
        message["params"]["name"] = json!("c__count");
        app.reply(app.post_as("greedy", &message))
    }));
    let leave = async {
        peer.got("tools/call", 2).await;
        tokio::time::sleep(Duration::from_secs(8)).await;
        drop(stalled);
    };
    for reply in tokio::join!(waiting, leave).0 {
        assert_eq!(text(&reply).len(), 300_000);
    }
    assert_eq!(peer.sent("initialize").len(), 1);
}

#[tokio::test]
async fn one_callers_unread_results_do_not_stop_anothers() {
    let peer = Peer::start().await;
    for upstream in each_transport(&peer) {
        let app = tight(&upstream, "read_timeout_secs = 600").await;
        let _first = stall_on_a_result(&app).await;
        let _more = join_all([(); 2].map(|()| leave_unread(&app))).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        let reply = app.reply(app.post_as("modest", &large(1, 300_000))).await;
        assert_eq!(text(&reply).len(), 300_000);
        assert!(bytes_held(&app).await < 4 * TOO_MUCH_TO_BUFFER);
    }
}

#[tokio::test]
async fn a_reader_that_has_stopped_is_dropped_and_its_room_is_freed() {
    let peer = Peer::start().await;
    let app = tight(&peer.as_url("u"), "read_timeout_secs = 2").await;
    let _stalled = stall_on_a_result(&app).await;
    until_held(&app, |bytes| bytes == 0).await;
}

#[tokio::test]
async fn an_oversized_reply_fails_its_own_call_and_no_other() {
    let peer = Peer::start().await;
    for upstream in each_transport(&peer) {
        let app = tight(&upstream, "max_result_bytes = 10000").await;
        let bystander = app.call("u__hang", json!({}));
        let meanwhile = async {
            let running = peer.next_call().await;
            let refusal = tool_error(&app.rpc(&large(1, 500_000)).await);
            assert_has(refusal, "server.max_result_bytes");
            running.reply_text("unharmed");
            running
        };
        assert_eq!(text(&tokio::join!(bystander, meanwhile).0), "unharmed");
    }
}

#[tokio::test]
async fn a_held_calls_large_result_arrives_with_the_retry() {
    let peer = Peer::start().await;
    let app = tight(&peer.as_url("u"), "").await;
    let meta = json!({ "io.modelcontextprotocol/clientCapabilities": all_capabilities() });
    let mut params = json!({ "name": "u__hang", "_meta": meta });
    let send = async |params: &Value| {
        let message = request(1, "tools/call", params.clone());
        app.reply(app.post_modern(message)).await
    };
    let upstream = async {
        let running = peer.next_call().await;
        running.ask("sampling/createMessage", json!({})).await;
        running.reply_text(&"x".repeat(300_000));
        running
    };
    let client = async {
        params["requestState"] = send(&params).await["result"]["requestState"].clone();
        params["inputResponses"] = json!({ "input-1": {} });
        send(&params).await
    };
    assert_eq!(text(&tokio::join!(client, upstream).0).len(), 300_000);
}

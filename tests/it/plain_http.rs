//! The connections to an upstream whose URL starts with `http://`.

use std::io::Write;
use std::sync::Arc;

use axum::response::IntoResponse;
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::support::*;

/// Passes connections on to a server, so that a test can count them and cut them.
struct Relay {
    address: String,
    connections: Arc<Mutex<Vec<JoinHandle<()>>>>,
}

impl Relay {
    async fn to(server: &OddServer) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let relay = Self {
            address: listener.local_addr().unwrap().to_string(),
            connections: Arc::default(),
        };
        let connections = relay.connections.clone();
        let target = server.address;
        tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                connections.lock().push(tokio::spawn(async move {
                    let mut far = TcpStream::connect(target).await.unwrap();
                    let _ = tokio::io::copy_bidirectional(&mut near, &mut far).await;
                }));
            }
        });
        relay
    }

    async fn cut_all(&self) {
        let connections = std::mem::take(&mut *self.connections.lock());
        for connection in connections {
            connection.abort();
            let _ = connection.await;
        }
    }
}

fn gateway_to(url: &str) -> Setup {
    Setup::new().set("upstreams.u.url", url)
}

async fn call_once(app: &App) {
    assert_eq!(text(&app.call("u__t", json!({})).await), "done");
}

#[tokio::test]
async fn a_connection_is_used_again_and_replaced_once_it_is_closed() {
    let server = OddServer::start(|_| None).await;
    let relay = Relay::to(&server).await;
    let app = gateway_to(&format!("http://{}/mcp", relay.address))
        .start()
        .await;
    for _ in 0..50 {
        call_once(&app).await;
    }
    let opened = relay.connections.lock().len();
    assert!(opened < 15, "{opened} connections");

    relay.cut_all().await;
    // The gateway has seen the connections close by the time that it has answered this.
    text(&app.call("chat", json!({ "message": "a" })).await);
    call_once(&app).await;
    let calls = server.seen("tools/call");
    assert_eq!(calls.len(), 51);
    assert_eq!(calls[0].header("host"), relay.address);
    assert_has(calls[0].header("user-agent"), "toolgate/");
}

#[tokio::test]
async fn a_compressed_reply_is_read() {
    let server = OddServer::start(|request| {
        let result = json!({ "content": [{ "type": "text", "text": "done" }] });
        let reply = json!({ "jsonrpc": "2.0", "id": request.message["id"], "result": result });
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
        write!(encoder, "{reply}").unwrap();
        let headers = [
            ("content-type", "application/json"),
            ("content-encoding", "gzip"),
        ];
        (request.method == "tools/call")
            .then(|| (headers, encoder.finish().unwrap()).into_response())
    })
    .await;
    call_once(&server.gateway().await).await;
    assert_has(
        server.seen("tools/call")[0].header("accept-encoding"),
        "gzip",
    );
}

#[tokio::test]
async fn a_password_in_the_url_is_sent_with_every_request() {
    let server = OddServer::start(|_| None).await;
    call_once(
        &gateway_to(&format!("http://a:b%40@{}/mcp", server.address))
            .start()
            .await,
    )
    .await;
    for request in server.all_seen() {
        assert_eq!(request.header("authorization"), "Basic YTpiQA==");
        assert_eq!(request.header("host"), server.address.to_string());
    }
}

#[tokio::test]
async fn the_proxy_is_used_for_another_machine_and_not_for_this_one() {
    let proxy = OddServer::start(|_| None).await;
    let proxy_url = format!("http://{}", proxy.address);
    let far = gateway_to("http://tools.invalid/mcp").env("HTTP_PROXY", &proxy_url);
    call_once(&far.start().await).await;
    assert_eq!(proxy.seen("tools/call")[0].header("host"), "tools.invalid");

    let server = OddServer::start(|_| None).await;
    let near = Setup::new()
        .config(&server.settings)
        .env("HTTP_PROXY", &proxy_url);
    call_once(&near.start().await).await;
    assert_eq!(proxy.seen("tools/call").len(), 1);
}

#[tokio::test]
async fn a_callers_own_header_replaces_the_password() {
    let server = OddServer::start(|_| None).await;
    let settings = format!(
        "[upstreams.u]\nurl = 'http://a:b@{}/mcp'\nheaders.Authorization = 'Bearer ${{caller.name}}'",
        server.address
    );
    call_once(&Setup::new().with_token().config(settings).start().await).await;
    let call = &server.seen("tools/call")[0];
    assert_eq!(
        Vec::from_iter(call.headers.get_all("authorization")),
        ["Bearer default"]
    );
}

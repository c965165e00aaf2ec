use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::support::*;

const HEALTH: &str = "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n";

fn posting(length: usize, body: &str) -> String {
    format!("POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n{body}")
}

async fn open(app: &App, bytes: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", app.port)).await.unwrap();
    stream.write_all(bytes.as_bytes()).await.unwrap();
    stream
}

async fn is_closed(stream: &mut TcpStream) -> bool {
    tokio::time::timeout(PATIENCE, stream.read_to_end(&mut Vec::new()))
        .await
        .is_ok()
}

async fn busy(app: &App, request: reqwest::RequestBuilder) -> String {
    let response = request.send().await.unwrap();
    assert_eq!(response.headers()["retry-after"], "1");
    assert_eq!(app.status(app.get("/health")).await, 200);
    refusal(response, 503).await
}

#[tokio::test]
async fn slow_and_idle_connections_are_closed_but_a_long_call_or_a_stream_is_not() {
    let (_model, setup) = slow_model(4).await;
    let app = setup
        .set("server.read_timeout_secs", 1)
        .set("server.idle_timeout_secs", 2)
        .start()
        .await;
    let mut events = Events::session(&app, "").await;
    let dripping = async {
        let mut stream = open(&app, "POST /mcp HTTP/1.1\r\nX: ").await;
        eventually("slow headers to be cut", async || {
            stream.write_all(b"x").await.err()
        })
        .await;
    };
    let message = generate(1);
    let (long, silent, idle, body, ()) = tokio::join!(
        app.rpc(&message),
        raw(&app, ""),
        raw(&app, HEALTH),
        raw(&app, posting(9, "{")),
        dripping
    );
    assert_eq!((text(&long), silent), ("done".into(), String::new()));
    assert!(
        idle.contains("200 OK")
            && body.contains("408")
            && body.contains("server.read_timeout_secs"),
        "{idle}{body}"
    );
    assert_eq!(text(&events.ask(&app, "", &sum(1)).await), "Result = 5");
}

#[tokio::test]
async fn a_client_that_never_reads_its_reply_is_dropped() {
    let setup = Setup::new()
        .file("data/inbox/a", vec![b'x'; 8 << 20])
        .set("server.read_timeout_secs", 1);
    let read = request(
        1,
        "resources/read",
        json!({ "uri": format!("file://{}", setup.path("data/inbox/a").display()) }),
    )
    .to_string();
    let app = setup.start().await;
    let mut stream = open(&app, &posting(read.len(), &read).repeat(4)).await;
    eventually("the connection to be cut", async || {
        stream.write_all(b"\r\n").await.err()
    })
    .await;
}

#[tokio::test]
async fn at_the_connection_limit_the_longest_idle_one_makes_way() {
    let app = Setup::new().set("server.max_connections", 4).start().await;
    let mut idle = Vec::new();
    for _ in 0..30 {
        idle.push(open(&app, "").await);
    }
    assert!(is_closed(&mut idle[0]).await);
    eventually("a call to get through", async || {
        (app.status(app.post(&sum(1))).await == 200).then_some(())
    })
    .await;
}

#[tokio::test]
async fn with_every_connection_busy_only_probes_get_through() {
    let app = Setup::new().set("server.max_connections", 2).start().await;
    let _streams = (
        Events::session(&app, "").await,
        Events::session(&app, "").await,
    );
    assert_has(
        busy(&app, app.post(&sum(1))).await,
        "server.max_connections",
    );
}

#[tokio::test]
async fn streams_are_capped_and_a_dropped_one_frees_its_place() {
    let app = Setup::new().set("server.max_streams", 1).start().await;
    let stream = Events::session(&app, "").await;
    assert_has(busy(&app, app.get("/sse")).await, "server.max_streams");
    drop(stream);
    eventually("the place to be free", async || {
        (app.status(app.get("/sse")).await == 200).then_some(())
    })
    .await;
}

#[tokio::test]
async fn calls_in_flight_are_capped_on_every_transport() {
    let (model, setup) = slow_model(600).await;
    let app = setup.set("server.max_in_flight", 1).start().await;
    let _running = tokio::spawn(app.post(&generate(1)).send());
    received(&model, 1).await;
    assert_has(busy(&app, app.post(&sum(2))).await, "server.max_in_flight");
    assert_eq!(
        Events::session(&app, "").await.ask(&app, "", &sum(3)).await["error"]["code"],
        503
    );
}

#[tokio::test]
async fn bodies_share_one_budget_until_their_calls_end() {
    let (model, setup) = slow_model(600).await;
    let app = setup
        .set("server.max_body_memory_bytes", 300_000)
        .start()
        .await;
    let padded = |mut message: Value| {
        message["params"]["arguments"]["padding"] = json!(vec![0; 1000]);
        app.post(&message)
    };
    let running = tokio::spawn(padded(generate(1)).send());
    received(&model, 1).await;
    assert_has(
        busy(&app, padded(sum(2))).await,
        "server.max_body_memory_bytes",
    );
    assert_eq!(text(&app.rpc(&sum(3)).await), "Result = 5");
    running.abort();
    eventually("the memory to be free", async || {
        (app.status(padded(sum(4))).await == 200).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_log_that_no_one_reads_stalls_neither_requests_nor_the_exit() {
    let setup = Setup::new();
    let mut child = setup.command(&["--port", "0"]).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    let line = log.next_line().await.unwrap().unwrap();
    let port: u16 = line
        .split("/mcp")
        .next()
        .unwrap()
        .rsplit(':')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    // Their lines overflow both the pipe and the server's own queue.
    let requests = format!(
        "GET /{} HTTP/1.1\r\nHost: localhost\r\n\r\n",
        "x".repeat(120)
    )
    .repeat(8000);
    let (mut reader, mut writer) = TcpStream::connect(("127.0.0.1", port))
        .await
        .unwrap()
        .into_split();
    let last = HEALTH.replace("\r\n\r\n", "\r\nConnection: close\r\n\r\n");
    let mut answers = String::new();
    let all = requests + &last;
    let exchange = async {
        tokio::try_join!(
            writer.write_all(all.as_bytes()),
            reader.read_to_string(&mut answers)
        )
    };
    tokio::time::timeout(PATIENCE, exchange)
        .await
        .unwrap()
        .unwrap();
    assert!(answers.ends_with(r#"{"status":"ok"}"#));
    rustix::process::kill_process(
        rustix::process::Pid::from_raw(child.id().unwrap() as i32).unwrap(),
        Signal::TERM,
    )
    .unwrap();
    assert!(
        tokio::time::timeout(PATIENCE, child.wait())
            .await
            .unwrap()
            .unwrap()
            .success()
    );
}

#[tokio::test]
async fn with_no_redis_there_it_limits_by_itself() {
    let setup = Setup::new()
        .set("rate_limit.redis_url", "redis://:hunter@127.0.0.1:1")
        .set("rate_limit.per_minute", 1);
    let app = setup.start().await;
    assert_eq!(
        (
            app.status(app.post(&sum(1))).await,
            app.status(app.post(&sum(1))).await
        ),
        (200, 429)
    );
    app.process.logged(&["limits by itself"]).await;
    assert_lacks(
        app.process.log() + &app.setup.run(&["check"]).await.stdout,
        "hunter",
    );
    assert_has(
        Setup::new()
            .set("rate_limit.redis_url", "redis:6379:x")
            .run(&["check"])
            .await
            .stderr,
        "rate_limit.redis_url",
    );
}

#[tokio::test]
async fn arguments_sent_as_text_count_as_values() {
    let setup = || Setup::new().set("server.max_json_values", 100);
    let with_values = |count| {
        call(
            1,
            "chat",
            json!({ "message": "m", "more": vec![0; count] })
                .to_string()
                .into(),
        )
    };
    let app = setup().start().await;
    text(&app.rpc(&with_values(60)).await);
    for message in [with_values(100), json!([with_values(60), with_values(60)])] {
        assert_has(
            refusal(app.post(&message).send().await.unwrap(), 413).await,
            "server.max_json_values",
        );
    }
    let stdio_setup = setup();
    let mut stdio = Stdio::start(&stdio_setup, &["--transport", "stdio"]);
    assert_has(
        stdio.ask(with_values(100)).await.to_string(),
        "server.max_json_values",
    );
}

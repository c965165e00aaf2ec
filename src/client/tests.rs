//! The client against a server in memory, on a paused clock.

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::*;
use crate::limits::Deadline;
use crate::protocol::Silent;
use crate::settings::secs;

async fn connect(server: &Arc<scripted::Server>) -> Result<Client, Error> {
    Client::connect(
        &Target::Scripted(server.clone()),
        &Options::plain(1000),
        secs(30),
    )
    .await
}

fn cause() -> Cause {
    Cause {
        deadline: Deadline::new(secs(10), secs(100)),
        ..Cause::local(Arc::new(Silent), secs(10))
    }
}

async fn call(client: &Client, cause: &Cause) -> Result<Json, Error> {
    let params = Json::from(json!({ "name": "t", "_meta": { "progressToken": "theirs" } }));
    let request = Request::new(method::CALL_TOOL, params.into_object().unwrap());
    client.call(request, cause, &HeaderMap::new()).await
}

fn last_call(server: &scripted::Server) -> Value {
    server.sent(method::CALL_TOOL).pop().unwrap()
}

fn abandoned_calls(client: &Client) -> usize {
    match client.receiver.pending.origin(None) {
        Origin::Shared { abandoned, .. } => abandoned.len(),
        Origin::Call(_) => 0,
    }
}

#[tokio::test(start_paused = true)]
async fn a_mute_server_fails_the_connection_at_its_time_limit() {
    let server = Arc::new(scripted::Server::default());
    server.state.lock().is_mute = true;
    let started = Instant::now();
    assert!(matches!(connect(&server).await, Err(Error::Timeout(_))));
    assert_eq!(started.elapsed(), secs(30));
    assert_eq!(server.sent(method::CANCELLED).len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_is_cancelled_and_counts_as_a_cause_for_a_minute_or_until_answered() {
    let server = Arc::default();
    let client = connect(&server).await.unwrap();
    for _ in 0..2 {
        assert!(timeout(secs(1), call(&client, &cause())).await.is_err());
    }
    sleep(secs(58)).await;
    let id = last_call(&server)["id"].clone();
    assert_eq!(server.sent(method::CANCELLED)[1]["params"]["requestId"], id);
    assert_eq!(abandoned_calls(&client), 2);
    server.say(json!({ "id": id, "result": {} }));
    assert_eq!(abandoned_calls(&client), 1);
    sleep(secs(1)).await;
    assert_eq!(abandoned_calls(&client), 0);
}

#[tokio::test(start_paused = true)]
async fn progress_extends_its_own_call() {
    let server = Arc::default();
    let client = connect(&server).await.unwrap();
    let cause = cause();
    let started = Instant::now();
    let report = async {
        sleep(secs(7)).await;
        let params =
            json!({ "progressToken": last_call(&server)["params"]["_meta"]["progressToken"] });
        server.say(json!([{ "method": method::PROGRESS, "params": params }]));
        cause.deadline.expired().await
    };
    tokio::select! { _ = call(&client, &cause) => {}, _ = report => {} }
    assert_eq!(started.elapsed(), secs(17));
}

#[tokio::test(start_paused = true)]
async fn a_result_with_only_state_is_retried_with_that_state() {
    let server = Arc::default();
    let client = connect(&server).await.unwrap();
    let reply = async {
        for result in [
            json!({ "resultType": "input_required", "requestState": "s" }),
            json!({ "done": true }),
        ] {
            sleep(secs(1)).await;
            server.say(json!({ "id": last_call(&server)["id"], "result": result }));
        }
    };
    let cause = cause();
    let (result, ()) = tokio::join!(call(&client, &cause), reply);
    assert_eq!(result.unwrap().to_value(), json!({ "done": true }));
    assert_eq!(last_call(&server)["params"]["requestState"], "s");
}

#[tokio::test(start_paused = true)]
async fn a_crash_loses_the_running_call_and_leaves_the_next_unsent() {
    let server = Arc::default();
    let client = connect(&server).await.unwrap();
    let cause = cause();
    let crash = async {
        sleep(secs(1)).await;
        server.crash();
    };
    assert!(matches!(
        tokio::join!(call(&client, &cause), crash).0,
        Err(Error::Lost(_))
    ));
    assert!(matches!(
        call(&client, &cause).await,
        Err(Error::Unreachable(_))
    ));
    assert_eq!(server.sent(method::CALL_TOOL).len(), 1);
}

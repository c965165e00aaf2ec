//! Everything that leaves for a client takes the one exit.

use crate::support::*;

const SECRET: &str = "orders-9f3Kq72LmZx81Pw0";
const NOTE: &str = "toolgate://up/note://a/1";

/// How an upstream sends one kind of message.
enum Sent {
    /// As this member of its reply to a request of this method.
    Reply(&'static str, &'static str, Value),
    /// As a notification during a call.
    During(&'static str, Value),
    /// As a question during a call.
    Question(&'static str, Value),
    /// As a notification outside any call.
    Unprompted(&'static str, Value),
}

fn every_kind(secret: &str) -> Vec<Sent> {
    use Sent::*;
    let block = json!({ "type": "text", "text": secret });
    let link = json!({ "type": "resource_link", "uri": format!("note://{secret}"), "name": "n" });
    let embedded =
        json!({ "type": "resource", "resource": { "uri": "note://a/1", "text": secret } });
    let task = json!({ "taskId": "t1", "status": "working", "statusMessage": secret });
    let result = |fields: Value| Reply("tools/call", "result", fields);
    let error = |method, error: Value| Reply(method, "error", error);
    let progress = json!({ "progress": 1, "message": secret });
    let form =
        json!({ "message": secret, "requestedSchema": { "type": "object", "properties": {} } });
    let sample = json!({ "messages": [{ "role": "user", "content": block }], "maxTokens": 1 });
    vec![
        result(json!({ "content": [block] })),
        result(json!({ "content": [block], "isError": true })),
        result(json!({ "content": [link] })),
        result(json!({ "content": [embedded] })),
        result(json!({ "content": [], "structuredContent": { secret: 1 } })),
        result(json!({ "content": [], "_meta": { "note": secret } })),
        result(json!({ "content": [{ "type": "text", "text": "x ".repeat(500_000) + secret }] })),
        error("tools/call", json!({ "code": 1, "message": secret })),
        error(
            "tools/call",
            json!({ "code": 1, "message": "no", "data": [secret] }),
        ),
        Reply(
            "resources/read",
            "result",
            json!({ "contents": [embedded["resource"]] }),
        ),
        error("resources/read", json!({ "code": 1, "message": secret })),
        Reply(
            "prompts/get",
            "result",
            json!({ "messages": sample["messages"] }),
        ),
        Reply(
            "completion/complete",
            "result",
            json!({ "completion": { "values": [secret] } }),
        ),
        error(
            "resources/subscribe",
            json!({ "code": 1, "message": secret }),
        ),
        Reply("tasks/get", "result", task.clone()),
        Reply("tasks/list", "result", json!({ "tasks": [task] })),
        Reply("tasks/result", "result", json!({ "content": [block] })),
        During("progress", progress),
        During(
            "message",
            json!({ "level": "error", "data": { "key": secret } }),
        ),
        Question("elicitation/create", form),
        Question("sampling/createMessage", sample),
        Unprompted("tasks/status", task),
        Unprompted(
            "resources/updated",
            json!({ "uri": "note://a/1", "title": secret }),
        ),
        Unprompted(
            "resources/updated",
            json!({ "uri": format!("note://a/1/{secret}") }),
        ),
    ]
}

/// The parameters with which a client makes a request that the test then answers.
fn params_for(method: &str, task_id: &Value) -> Value {
    match method {
        "tools/call" => json!({ "name": "up__hang", "_meta": { "progressToken": 1 } }),
        "prompts/get" => json!({ "name": "up__greet" }),
        "completion/complete" => json!({
            "ref": { "type": "ref/prompt", "name": "up__greet" },
            "argument": { "name": "a", "value": "" },
        }),
        "resources/read" | "resources/subscribe" => json!({ "uri": "toolgate://up/note://a/2" }),
        _ => json!({ "taskId": task_id }),
    }
}

/// Has the upstream send a message, and returns what the client gets of it.
async fn pass(sent: Sent, peer: &Peer, client: &mut OldClient, task_id: &Value) -> Value {
    let mut begin = async |method: &'static str| {
        client
            .send(request(1, method, params_for(method, task_id)))
            .await;
        peer.next(method).await
    };
    let call = match sent {
        Sent::Reply(method, member, value) => {
            let asked = begin(method).await;
            asked
                .out
                .send(json!({ "jsonrpc": "2.0", "id": asked.message["id"], member: value }));
            return client.next().await;
        }
        Sent::Unprompted(name, params) => {
            peer.announce(name, params);
            return client.next().await;
        }
        Sent::During(name, mut params) => {
            let call = begin("tools/call").await;
            params["progressToken"] = call.message["params"]["_meta"]["progressToken"].clone();
            call.notify(name, params);
            call
        }
        Sent::Question(method, params) => {
            let call = begin("tools/call").await;
            drop(call.ask(method, params));
            call
        }
    };
    let message = client.next().await;
    if message.get("id").is_some() {
        client.answer(&message, json!({})).await;
    }
    call.reply_text("done");
    while client.next().await.get("result").is_none() {}
    message
}

/// Has the upstream send a text in every kind of message, and returns what a client gets.
async fn receive_every_kind(secret: &str, peer: &Peer, app: &App) -> (OldClient, Vec<Value>) {
    let mut client = OldClient::by(Way::LegacySse, app, TOKEN, all_capabilities()).await;
    client
        .ask("logging/setLevel", json!({ "level": "debug" }))
        .await;
    client
        .ask("resources/subscribe", json!({ "uri": NOTE }))
        .await;
    client
        .send(request(
            1,
            "tools/call",
            json!({ "name": "up__hang", "task": {} }),
        ))
        .await;
    let task = json!({ "taskId": "t1", "status": "working", "statusMessage": secret });
    peer.next_call().await.reply(json!({ "task": task }));
    let created = client.next().await;
    let task_id = created["result"]["task"]["taskId"].clone();
    peer.memory.lock().left_methods = &[
        "resources/read",
        "resources/subscribe",
        "prompts/get",
        "completion/complete",
    ];

    let mut received = vec![created];
    for sent in every_kind(secret) {
        received.push(pass(sent, peer, &mut client, &task_id).await);
    }
    (client, received)
}

#[tokio::test]
async fn what_a_rule_masks_is_in_no_kind_of_message_and_not_in_the_audit() {
    let card = "4111111111111111";
    let peer = Peer::start().await;
    let toml = peer.as_child("up", "")
        + "client_features = ['sampling', 'elicitation']\n[audit]\nenabled = true\nresults = true\n\
           [[rules]]\ntools = ['up__hang']\nmask = ['card']";
    let store = TestStore::new().await;
    let app = store.setup().config(toml).start().await;
    let (_client, received) = receive_every_kind(card, &peer, &app).await;
    for message in received {
        assert_has(message.to_string(), "[masked:card]");
        assert_lacks(message.to_string(), card);
    }
    let audit = app.reply(app.get("/admin/audit")).await.to_string();
    assert_has(&audit, r#""masked":{"card":1}"#);
    assert_lacks(audit + &app.process.log(), card);
    let metrics = app.metrics().await;
    assert_has(metrics, r#"toolgate_masked_total{kind="card"} 2"#);
}

#[tokio::test]
async fn a_configured_secret_is_in_no_kind_of_message() {
    let peer = Peer::start().await;
    {
        let mut memory = peer.memory.lock();
        let schema = json!({ "properties": { "key": { "default": SECRET } } });
        memory
            .tools
            .push(json!({ "name": "t", "description": SECRET, "inputSchema": schema }));
        memory
            .resources
            .push(json!({ "uri": format!("db://{SECRET}"), "name": SECRET }));
        memory.instructions = Some(SECRET);
    }
    let toml = peer.as_child("up", "")
        + "client_features = ['sampling', 'elicitation']\nenv.ORDERS_TOKEN = '${KEY}'";
    let app = Setup::new().env("KEY", SECRET).config(toml).start().await;
    let (mut client, mut received) = receive_every_kind(SECRET, &peer, &app).await;
    received.push(client.greeting.clone());
    for list in ["tools/list", "resources/list"] {
        received.push(client.ask(list, json!({})).await);
    }
    received.push(app.reply(app.get("/console/api/tools")).await);
    for message in received {
        assert_has(message.to_string(), "[masked:secret]");
        assert_lacks(message.to_string(), SECRET);
    }
}

#[tokio::test]
async fn a_link_after_20_000_blocks_is_rewritten_or_the_call_fails() {
    let peer = Peer::start().await;
    let link = json!({ "type": "resource_link", "uri": "note://a/1", "name": "n" });
    let answer_with = async |app: &App, content: Vec<Value>| {
        let answering = async { peer.next_call().await.reply(json!({ "content": content })) };
        tokio::join!(app.call("up__hang", json!({})), answering).0
    };
    let toml = "server.max_result_bytes = 1_200_000\n".to_owned() + &peer.as_url("up");
    let app = Setup::new().config(toml).start().await;

    let mut content = vec![json!({ "type": "text", "text": "a" }); 20_000];
    content.push(link.clone());
    let reply = answer_with(&app, content).await;
    assert_eq!(reply["result"]["content"][20_000]["uri"], NOTE);
    // These fit the limit as they arrive, and not with their public URIs.
    let reply = answer_with(&app, vec![link; 20_000]).await;
    assert_has(tool_error(&reply), "larger than 1200000 bytes");
}

//! What is recorded, and what is left out.

use rustix::process::Signal;

use super::*;

const RULES: &str = "rules = [{ tools = ['up__echo'], pin.text = 'pinned' }, \
    { tools = ['up__echo'], require.steps.maximum = 5 }, { tools = ['up__count'], confirm = true }]";

#[tokio::test]
async fn a_record_says_who_did_what_with_the_arguments_as_sent() {
    let Audited { app, .. } = &audited(&format!("{RULES}\nviews.team.tools = ['*']")).await;
    let greeting = app
        .post_as("ana", &hello("2025-11-25"))
        .send()
        .await
        .unwrap();
    let request = app
        .bare(reqwest::Method::POST, "/mcp/team")
        .bearer_auth("ana");
    let request = request.header("Mcp-Session-Id", &greeting.headers()["mcp-session-id"]);
    let echo = call(1, "up__echo", json!({ "steps": 1 }));
    let response = request.json(&echo).send().await.unwrap();

    let record = &records(app, 1).await[0];
    let expected = json!({
        "event": "tools/call", "caller": "key:ana", "address": "127.0.0.1", "client": "test 1",
        "view": "team", "tool": "up__echo", "source": "up", "outcome": "ok",
        "arguments": { "steps": 1, "text": "pinned" }, "arguments_bytes": 27,
        "rules": ["rules[0]", "rules[1]"], "result": null,
        "request_id": response.headers()["x-request-id"].to_str().unwrap(),
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&record[key], value, "{key}");
    }
    assert!(record["duration_ms"].is_f64() && record["result_bytes"].is_u64());
    assert_eq!(record["time"].as_str().unwrap().len(), 27);
}

#[tokio::test]
async fn refusals_reads_prompts_and_reloads_have_records_and_lists_do_not() {
    let Audited { app, peer, .. } = &audited(RULES).await;
    let ana = app.view("", "ana");
    ana.listed("tools").await;
    ana.call("up__echo", json!({ "steps": 6 })).await;
    app.view("", "bo").call("up__echo", json!({})).await;
    let uri = "toolgate://up/note://a/2";
    ana.ask("resources/read", json!({ "uri": uri })).await;
    ana.ask("prompts/get", json!({ "name": "up__greet" })).await;
    let lying = app.post_modern_as("ana", sum(1)).header("Mcp-Name", "x");
    assert_eq!(app.status(lying).await, 400);
    let stale = json!({ "name": "up__count", "requestState": "forged" });
    app.begin_modern("ana", "tools/call", stale).await;
    app.reload("mistake = 1").await;
    app.setup.write("config/toolgate.toml", settings(peer, ""));
    assert_eq!(app.setup.run(&["call", "chat", "message=a"]).await.code, 0);
    app.reload(settings(peer, "").replace("audit.enabled = true", ""))
        .await;
    ana.call("up__echo", json!({})).await;

    let all = records(app, 9).await;
    let outcomes = [
        "rule",
        "unknown_tool",
        "ok",
        "ok",
        "protocol",
        "error",
        "error",
        "ok",
        "ok",
    ];
    assert_eq!(column(&all, "outcome"), json!(outcomes));
    assert_eq!(all[0]["rule"], "rules[1]");
    assert_eq!([&all[1]["caller"], &all[1]["tool"]], ["key:bo", "up__echo"]);
    assert_eq!([&all[2]["uri"], &all[3]["prompt"]], [uri, "up__greet"]);
    assert_eq!(
        column(&all[6..], "event"),
        json!(["reload", "tools/call", "reload"])
    );
    assert_has(all[6]["reason"].to_string(), "mistake");
    let metrics = app.get("/metrics").bearer_auth(TOKEN).send().await.unwrap();
    let counted = "toolgate_rule_refusals_total{rule=\"rules[1]\"} 1";
    assert_has(metrics.text().await.unwrap(), counted);
}

#[tokio::test]
async fn a_confirmation_and_a_cancellation_are_recorded_on_each_transport() {
    let Audited { app, peer, .. } = &audited(RULES).await;
    for (way, action) in [(Way::Http, "accept"), (Way::LegacySse, "decline")] {
        let mut client = OldClient::by(way, app, "ana", all_capabilities()).await;
        client
            .send(call(1, "up__count", json!({ "steps": 0, "text": "" })))
            .await;
        let question = client.next().await;
        client.answer(&question, json!({ "action": action })).await;
        client.next().await;
    }
    let mut client = OldClient::by(Way::Stdio, app, "ana", json!({})).await;
    client.send(call(7, "up__hang", json!({}))).await;
    let _running = peer.next_call().await;
    client
        .send(notification("cancelled", json!({ "requestId": 7 })))
        .await;

    let all = records(app, 3).await;
    assert_eq!(
        column(&all, "outcome"),
        json!(["ok", "not_confirmed", "cancelled"])
    );
    assert_eq!(column(&all, "confirmed"), json!([true, false, null]));
    assert_eq!(column(&all, "rule"), json!(["rules[2]", "rules[2]", null]));
    assert_eq!(
        column(&all, "client"),
        json!(["test 1", "test 1", "test 1"])
    );
}

#[tokio::test]
async fn no_secret_reaches_the_store_by_an_argument_or_a_result() {
    let Audited { app, store, .. } = &audited("audit.results = true").await;
    let arguments = json!({
        "rows": [{ "user": { "PassWord": "hush-one" } }],
        "apiKey": "hush-two",
        "text": format!("it is {TOKEN}"),
        "file": "x".repeat(100_000),
    });
    app.view("", "ana").call("up__echo", arguments).await;
    let repeated = json!({ "content": [{ "type": "text", "text": "hush-three is wrong" }] });
    let arguments = json!({ "secret": "hush-three", "result": repeated });
    app.view("", "ana").call("up__reply", arguments).await;
    app.view("", "ana").call(TOKEN, json!({})).await;

    let all = records(app, 3).await;
    let arguments = &all[0]["arguments"];
    assert_eq!(arguments["rows"][0]["user"]["PassWord"], "(redacted)");
    assert_eq!(arguments["text"], "it is [masked:secret]");
    assert_eq!(arguments["file"]["$cut"]["bytes"], 100_000);
    assert_eq!(
        all[1]["result"]["content"][0]["text"],
        "(redacted) is wrong"
    );
    let stored = store.sql("SELECT record || tool FROM audit").await.concat();
    for secret in ["hush-one", "hush-two", TOKEN] {
        assert_lacks(&stored, secret);
    }
}

#[tokio::test]
async fn arguments_can_be_left_out_and_a_shutdown_writes_what_it_cancels() {
    let more = "audit.arguments = false\nserver.shutdown_grace_secs = 0";
    let Audited { app, peer, .. } = &mut audited(more).await;
    let mut client = OldClient::connect(app, "ana", json!({})).await;
    client
        .send(call(1, "up__hang", json!({ "text": "private" })))
        .await;
    let _running = peer.next_call().await;
    app.process.signal(Signal::TERM);
    assert_eq!(app.process.exit_code().await, Some(0));
    let record = &exported(&app.setup, &[]).await[0];
    // The call and its upstream's connection end together, and either may be noticed first.
    let outcome = record["outcome"].as_str().unwrap();
    assert!(["cancelled", "upstream_error"].contains(&outcome));
    assert_lacks(record.to_string(), "private");
}

#[tokio::test]
async fn with_the_audit_off_no_store_is_made() {
    let app = Setup::new()
        .set("store.url", "sqlite:store.db")
        .start()
        .await;
    app.rpc(&sum(1)).await;
    let done = app.setup.run(&["audit"]).await;
    assert_eq!((done.code, done.stdout.as_str()), (0, ""));
    assert_has(done.stderr, "audit.enabled");
    assert!(!app.setup.path("store.db").exists());
}

#[tokio::test]
async fn a_refused_call_tool_is_recorded_as_the_call_that_it_held() {
    let Audited { app, .. } = &audited("tools.discovery = 'search'").await;
    let held = json!({ "name": "up__echo", "arguments": { "text": "a" } });
    app.view("", "bo").call("call_tool", held).await;
    let record = &records(app, 1).await[0];
    assert_eq!(
        [&record["tool"], &record["outcome"]],
        ["up__echo", "unknown_tool"]
    );
    assert_eq!(record["arguments"], json!({ "text": "a" }));
}

#[tokio::test]
async fn a_call_that_the_operator_makes_as_a_key_says_so() {
    let settings = "audit.enabled = true\nstore.url = 'sqlite:store.db'\n\
                    keys.ana = { token = 'a', tools = ['*'] }";
    let setup = Setup::new().config(settings);
    setup
        .run(&["call", "chat", "message=a", "--as", "key:ana"])
        .await;
    setup.run(&["call", "chat", "message=b"]).await;
    let printed = setup.run(&["audit"]).await.stdout;
    assert_has(&printed, "key:ana  (toolgate --as)  tools/call");
    assert_has(&printed, "local  tools/call");
    let nothing = setup.run(&["audit", "--tool", "cha"]).await;
    assert_has(nothing.stderr, "No record matches");
}

#[tokio::test]
async fn redact_adds_to_the_default_names_and_a_pin_is_named() {
    let more = "audit.redact = ['pin_code', '!*secret*', '!max_tokens']\n\
                rules = [{ tools = ['up__echo'], pin.text = 'ours' }]";
    let Audited { app, .. } = &audited(more).await;
    let given = json!({ "pinCode": 1, "password": 2, "a_token": 3, "secret": 4, "max_tokens": 5 });
    app.call("up__echo", given).await;
    let record = &records(app, 1).await[0];
    let expected = json!({
        "pinCode": "(redacted)", "password": "(redacted)", "a_token": "(redacted)",
        "secret": 4, "max_tokens": 5, "text": "ours",
    });
    assert_eq!(record["arguments"], expected);
    assert_eq!(record["pinned"], json!(["text"]));
}

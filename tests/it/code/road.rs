//! A script's calls take the one road. `rules.rs` has the refusals.

use std::time::Duration;

use super::*;

#[tokio::test]
async fn each_call_is_limited_counted_and_audited_with_its_parent() {
    let tables = "[keys.few]\ntoken = 'few'\ntools = ['up__echo']\nper_day = 2\n\
                  [keys.slow]\ntoken = 'slow'\ntools = ['up__echo']\nper_minute = 1\n\
                  [keys.boss]\ntoken = 'boss'\ntools = []\nadmin = true";
    let (_peer, app) = gateway("audit.enabled = true\nrate_limit.burst = 10", tables).await;
    let twenty = "let n = 0; for (; n < 20; n++) await tools.up__echo(); return n";
    let error = tool_error(&run_as(&app, "few", twenty).await);
    assert_has(&error, "Daily quota reached: 2");
    assert_eq!(error.matches("up__echo({}) ran").count(), 2);
    assert_has(
        tool_error(&run_as(&app, "slow", twenty).await),
        "Rate limit exceeded",
    );
    assert_eq!(text(&run(&app, twenty).await), "20");

    let records = eventually("four records", async || {
        let records = app
            .setup
            .run(&["audit", "--json", "--caller", "key:few"])
            .await
            .stdout;
        let records = records
            .lines()
            .map(|it| serde_json::from_str::<Value>(it).unwrap());
        Some(Vec::from_iter(records)).filter(|all| all.len() == 4)
    })
    .await;
    assert_eq!(records[0]["tool"], "run_code");
    assert!(
        records[1..]
            .iter()
            .all(|it| it["parent"] == records[0]["id"]),
        "{records:?}"
    );
    app.process
        .logged(&["up__echo", "script", "run_code"])
        .await;
}

#[tokio::test]
async fn a_script_sees_only_what_is_masked_and_after_holds_within_it() {
    let rules = "[[rules]]\ntools = ['up__echo']\nmask = ['email']\n\
                 [[rules]]\ntools = ['calculator']\nafter = ['up__echo']\ndeny = true";
    let (_peer, app) = gateway("", rules).await;
    let code = "const { to } = await tools.up__echo({ to: 'zed@example.com' });
        return [[...to].reverse().join(''), await tools.calculator({}).catch(String)]";
    let seen = text(&run(&app, code).await);
    assert_has(&seen, "]liame:deksam[");
    assert_has(&seen, "since a result came from up__echo");
}

#[tokio::test]
async fn a_question_reaches_the_client_while_the_clock_stands_still() {
    let rules = "[[rules]]\ntools = ['up__echo']\nconfirm = true\n\
                 [scripts.pay]\ncode = 'return await tools.up__echo({ steps: 2 })'";
    let (peer, app) = gateway("code.timeout_secs = 5", rules).await;
    let mut client = OldClient::connect(&app, "ana", all_capabilities()).await;
    client
        .send(run_code(
            1,
            "return [await tools.pay(), await tools.up__hang()]",
        ))
        .await;
    let question = client.next().await;
    assert_has(
        question["params"]["message"].as_str().unwrap(),
        "up__echo?\nsteps: 2",
    );
    tokio::time::sleep(Duration::from_secs(6)).await;
    client
        .answer(&question, json!({ "action": "accept" }))
        .await;

    let call = peer.next_call().await;
    let asking = call.ask(
        "sampling/createMessage",
        json!({ "messages": [], "maxTokens": 1 }),
    );
    let question = client.next().await;
    client.answer(&question, json!({ "model": "m" })).await;
    call.reply_text(asking.await["result"]["model"].as_str().unwrap());
    assert_eq!(text(&client.next().await), r#"[{"steps":2},"m"]"#);
}

#[tokio::test]
async fn a_modern_clients_answer_continues_the_script_without_repeating_it() {
    let (peer, app) = gateway(
        "",
        "[[rules]]\ntools = ['up__echo']\nwhen.steps.const = 2\nconfirm = true",
    )
    .await;
    let code = "await tools.up__echo({ steps: 1 }); return await tools.up__echo({ steps: 2 })";
    let mut params = json!({ "name": "run_code", "arguments": { "code": code } });
    let asked = app.begin_modern("ana", "tools/call", params.clone()).await;
    params["requestState"] = asked["result"]["requestState"].clone();
    params["inputResponses"] = json!({ "input-1": { "action": "accept" } });
    assert_eq!(
        text(&app.begin_modern("ana", "tools/call", params).await),
        r#"{"steps":2}"#
    );
    assert_eq!(peer.sent("tools/call").len(), 2);
}

#[tokio::test]
async fn a_pending_approval_throws_at_once() {
    let rules = "[[rules]]\ntools = ['up__echo']\napprove = ['key:bo']";
    let (peer, app) = gateway("approvals.wait_secs = 3600", rules).await;
    let error = tool_error(&run(&app, "await tools.up__echo()").await);
    assert_has(&error, "up__echo: Waiting for approval");
    assert_has(&error, "no call that changes anything");
    assert!(peer.sent("tools/call").is_empty());
}

#[tokio::test]
async fn each_call_is_reported_as_progress() {
    let (_peer, app) = gateway("", "").await;
    let mut client = OldClient::connect(&app, "ana", json!({})).await;
    let mut message = run_code(
        1,
        "await tools.up__echo({ steps: 3 }); await tools.nothing().catch(() => {})",
    );
    message["params"]["_meta"] = json!({ "progressToken": "p" });
    client.send(message).await;
    let mut told = Vec::new();
    while let Some(params) = client.next().await.get("params") {
        told.extend(
            params
                .get("progress")
                .map(|number| format!("{number} {}", params["message"].as_str().unwrap())),
        );
    }
    assert_eq!(told.len(), 2);
    assert_has(&told[0], r#"1 up__echo({"steps":3}): ok in "#);
    assert_has(&told[1], "2 nothing({}): unknown_tool in ");
}

#[tokio::test]
async fn a_revoked_keys_script_ends() {
    let (peer, app) = gateway("", "[keys.cy]\ntoken = 'cy'\ntools = ['*']").await;
    let revoking = async {
        until_scripts(&app, 1).await;
        app.reload(settings(&peer, "", "")).await;
    };
    let code = "await new Promise(go => setTimeout(go, 1e6))";
    let (reply, ()) = tokio::join!(run_as(&app, "cy", code), revoking);
    assert_has(reply.to_string(), "revoked");
    until_scripts(&app, 0).await;
}

use std::time::Duration;

use super::*;

/// A hook that answers what the call's `text` holds, at the stage that its `steps` names.
async fn obedient_hook() -> MockServer {
    answering(|request: &wiremock::Request| {
        let question: Value = request.body_json().unwrap();
        let stage = if question["arguments"]["steps"] == 2 {
            "result"
        } else {
            "call"
        };
        let allow = r#"{"decision":"allow"}"#;
        let said = question["arguments"]["text"]
            .as_str()
            .filter(|_| question["stage"] == stage);
        match said.unwrap_or(allow) {
            "slow" => ResponseTemplate::new(200)
                .set_body_string(allow)
                .set_delay(Duration::from_secs(60)),
            "500" => ResponseTemplate::new(500).set_body_string(allow),
            "moved" => redirect("/elsewhere"),
            body => ResponseTemplate::new(200).set_body_string(body),
        }
    })
    .await
}

fn rules(hook: &MockServer, timeout_secs: u32) -> String {
    format!(
        "[[rules]]\nname = 'scan'\ntools = ['up__*']\nmask = ['email']\nrequire.steps.maximum = 5\n\
         hook = {{ url = '{}', results = true, timeout_secs = {timeout_secs}, \
         headers.Authorization = 'Bearer the-token-of-the-hook' }}\n",
        hook.uri()
    )
}

async fn with_answer(app: &App, stage: u8, answer: impl ToString) -> Value {
    let arguments = json!({ "text": answer.to_string(), "steps": stage });
    app.view("", "ana").call("up__echo", arguments).await
}

#[tokio::test]
async fn anything_but_an_allow_denies() {
    let hook = obedient_hook().await;
    let (_store, peer, app) = company(&rules(&hook, 20)).await;
    for (answer, refusal) in [
        (
            r#"{"decision":"deny","reason":"It is Friday"}"#,
            "the hook of rules.scan denied it: It is Friday",
        ),
        ("500", "gave no valid answer"),
        ("moved", "gave no valid answer"),
        ("allow", "gave no valid answer"),
        ("{}", "gave no valid answer"),
        (
            r#"{"decision":"deny","decision":"allow"}"#,
            "gave no valid answer",
        ),
        (
            r#"{"decision":"allow","arguments":[]}"#,
            "gave no valid answer",
        ),
        (
            r#"{"decision":"allow","arguments":{"steps":6}}"#,
            "`steps` must fit",
        ),
    ] {
        assert_has(tool_error(&with_answer(&app, 1, answer).await), refusal);
    }
    let asked = last_request(&hook).await;
    assert_eq!(
        header(&asked, "authorization"),
        "Bearer the-token-of-the-hook"
    );
    let question: Value = asked.body_json().unwrap();
    assert_eq!(
        [&question["stage"], &question["caller"], &question["tool"]],
        ["call", "key:ana", "up__echo"]
    );
    app.reload(settings(&peer, &rules(&hook, 1))).await;
    assert_has(
        tool_error(&with_answer(&app, 1, "slow").await),
        "hook.timeout_secs",
    );
    app.reload(settings(
        &peer,
        &rules(&hook, 20).replace(&hook.uri(), NOWHERE),
    ))
    .await;
    assert_has(
        tool_error(&with_answer(&app, 1, "a").await),
        "could not be reached",
    );
    assert_eq!(peer.sent("tools/call").len(), 0);
    let shown =
        app.setup.run(&["check"]).await.stdout + &read(&app, "boss", "rules").await.to_string();
    assert_lacks(shown, "the-token-of-the-hook");
}

#[tokio::test]
async fn a_hook_changes_arguments_and_results_and_the_rules_hold_for_both() {
    let hook = obedient_hook().await;
    let (_store, peer, app) = company(&rules(&hook, 20)).await;
    let rewriting = json!({ "decision": "allow", "arguments": { "text": "new", "steps": 3 } });
    assert_eq!(
        text(&with_answer(&app, 1, rewriting).await),
        r#"{"text":"new","steps":3}"#
    );
    let result = json!({ "content": [{ "type": "text", "text": "Ask zed@example.com" }] });
    let replacing = json!({ "decision": "allow", "result": result });
    assert_eq!(
        text(&with_answer(&app, 2, replacing).await),
        "Ask [masked:email]"
    );
    let question: Value = last_request(&hook).await.body_json().unwrap();
    assert_has(question["result"].to_string(), "[masked:email]");
    let denied = with_answer(&app, 2, json!({ "decision": "deny" })).await;
    assert_has(
        tool_error(&denied),
        "the call has run, but its result is withheld",
    );
    assert_eq!(peer.sent("tools/call").len(), 3);
}

#[tokio::test]
async fn a_hook_sees_the_results_of_tasks_and_the_words_of_errors() {
    let hook = answering(|request: &wiremock::Request| {
        let is_bad = request.body_json::<Value>().unwrap()["result"]
            .to_string()
            .contains("private");
        ResponseTemplate::new(200)
            .set_body_json(json!({ "decision": if is_bad { "deny" } else { "allow" } }))
    })
    .await;
    let (_store, peer, app) = company(&rules(&hook, 20)).await;
    let ana = app.view("", "ana");
    let failing = json!({ "steps": 1, "error": { "code": 1, "message": "private" } });
    assert_has(
        tool_error(&ana.call("up__reply", failing).await),
        "withheld",
    );
    let starting = ana.ask(
        "tools/call",
        json!({ "name": "up__hang", "arguments": { "steps": 1 }, "task": {} }),
    );
    let task = json!({ "task": { "taskId": "t1", "status": "working" } });
    let (created, ()) = tokio::join!(starting, async { peer.next_call().await.reply(task) });
    let asking = ana.ask(
        "tasks/result",
        json!({ "taskId": created["result"]["task"]["taskId"] }),
    );
    let (reply, ()) = tokio::join!(asking, async {
        peer.next("tasks/result").await.reply_text("private")
    });
    assert_has(reply["error"]["message"].as_str().unwrap(), "withheld");
}

#[tokio::test]
async fn a_stored_hook_reaches_only_what_managers_may() {
    let (_store, _peer, app) = company("").await;
    let rule = json!({ "tools": ["up__echo"], "hook": { "url": NOWHERE } });
    let (status, reply) = admin(&app, "boss", Method::PUT, "rules/scan", rule).await;
    assert_eq!(status, 422);
    assert_has(reply.to_string(), "manage.allow_networks");
}

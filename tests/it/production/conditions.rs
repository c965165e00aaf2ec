use super::*;

const NOT_BOTH: &str = "[views.short]\nmax_result_chars = 100\n\
    [[rules]]\nname = 'not-both'\ntools = ['calculator']\nafter = ['up__*', '!*__public']\ndeny = true\n";

#[tokio::test]
async fn when_applies_unless_the_argument_plainly_does_not_fit() {
    let peer = Peer::start().await;
    let properties =
        json!({ "amount": {}, "env": {}, "to": {}, "options": {}, "count": { "type": "integer" } });
    peer.add_tool(
        json!({ "name": "pay", "inputSchema": { "type": "object", "properties": properties } }),
    );
    let store = TestStore::new().await;
    let app = gateway(&store, &peer, "").await;
    let cases: [(&str, &[&str], &[&str]); 6] = [
        (
            "amount.minimum = 1000",
            &[r#""amount":999"#, r#""amount":999.5"#],
            &[
                "",
                r#""amount":1e3"#,
                r#""amount":"5""#,
                r#""amount":null"#,
                r#""amount":[5]"#,
                r#""amount":1e999"#,
                r#""amount":5,"amount":5000"#,
                r#""amount":5000,"\u0061mount":5"#,
                r#""amount":5,"Amount":5000"#,
            ],
        ),
        (
            "amount = { type = 'integer', minimum = 1000 }",
            &[r#""amount":5"#],
            &[r#""amount":5000.5"#, r#""amount":"5000""#],
        ),
        (
            "env.enum = ['prod']",
            &[r#""env":"test""#],
            &[r#""env":"prod""#, r#""env":" PROD""#, r#""env":["prod"]"#],
        ),
        (
            "to.not.pattern = '@example[.]com$'",
            &[r#""to":"a@example.com""#],
            &[r#""to":"a@else.org""#, r#""to":["a@else.org"]"#],
        ),
        (
            "options.properties.force.const = true",
            &[r#""options":{"force":false}"#],
            &[
                r#""options":{"force":"true"}"#,
                r#""options":{}"#,
                r#""options":{"force":false,"Force":true}"#,
            ],
        ),
        (
            "amount.minimum = 1000\nwhen.env.const = 'prod'",
            &[r#""env":"test""#, r#""amount":5"#],
            &[r#""env":"prod""#],
        ),
    ];
    for (when, passing, denied) in cases {
        app.reload(settings(
            &peer,
            &format!("[[rules]]\ntools = ['up__pay']\ndeny = true\nwhen.{when}"),
        ))
        .await;
        assert!(app.listed("ana", "tools").await.contains(&"up__pay".into()));
        for arguments in passing.iter().chain(denied) {
            let body = call(1, "up__pay", json!({}))
                .to_string()
                .replace("{}", &format!("{{{arguments}}}"));
            let reply = app
                .reply(app.bare(Method::POST, "/mcp").bearer_auth("ana").body(body))
                .await;
            let is_denied = reply.to_string().contains("denies this call");
            assert_eq!(
                is_denied,
                denied.contains(arguments),
                "{when} {arguments}: {reply}"
            );
        }
    }
    app.reload(settings(
        &peer,
        "[[rules]]\ntools = ['up__pay']\ndeny = true\nwhen.amont.minimum = 1",
    ))
    .await;
    let reply = app
        .view("", "ana")
        .call("up__pay", json!({ "amont": 0, "amount": 5 }))
        .await;
    assert_has(tool_error(&reply), "The nearest is amount");
}

async fn may_calculate(app: &App, token: &str) -> bool {
    app.reply(app.post_as(token, &sum(1))).await["result"]["isError"] != true
}

#[tokio::test]
async fn after_holds_on_every_replica_for_that_caller_and_says_when_it_ends() {
    let store = TestStore::new().await;
    let peer = Peer::start().await;
    peer.add_tool(tool("public"));
    let first = gateway(&store, &peer, NOT_BOTH).await;
    let second = gateway(&store, &peer, NOT_BOTH).await;
    let mut client = OldClient::connect(&first, "ana", json!({})).await;
    for method in ["tools/list", "resources/list", "prompts/list"] {
        client.ask(method, json!({})).await;
    }
    client
        .ask("logging/setLevel", json!({ "level": "debug" }))
        .await;
    text(&first.view("", "ana").call("up__public", json!({})).await);
    assert!(may_calculate(&second, "ana").await);

    text(&echo(&first, "ana", "private").await);
    let refusal = tool_error(&second.reply(second.post_as("ana", &sum(1))).await);
    assert_has(
        &refusal,
        "Not allowed: rules.not-both denies this call, since a result came from up__echo at 20",
    );
    assert_has(&refusal, ", in 60 minutes");
    assert!(may_calculate(&second, "bo").await);
    store
        .sql("UPDATE exposures SET latest = latest - 3600000")
        .await;
    assert!(may_calculate(&second, "ana").await);
}

#[tokio::test]
async fn after_counts_every_way_in_which_a_result_arrives() {
    let (store, peer, app) = company(NOT_BOTH).await;
    let ana = app.view("", "ana");
    let counts = async |way: &str| {
        assert!(!may_calculate(&app, "ana").await, "{way}");
        store.sql("UPDATE exposures SET latest = 1").await;
        assert!(may_calculate(&app, "ana").await, "{way}");
    };
    ana.call(
        "up__reply",
        json!({ "error": { "code": 1, "message": "private" } }),
    )
    .await;
    counts("an error").await;
    ana.ask(
        "resources/read",
        json!({ "uri": "toolgate://up/note://a/2" }),
    )
    .await;
    counts("a resource").await;
    ana.ask("prompts/get", json!({ "name": "up__greet" })).await;
    counts("a prompt").await;

    let starting = ana.ask("tools/call", json!({ "name": "up__hang", "task": {} }));
    let answering = async {
        let call = peer.next_call().await;
        counts("a call that still runs").await;
        call.reply(json!({ "task": { "taskId": "t1", "status": "working" } }));
    };
    let (created, ()) = tokio::join!(starting, answering);
    store.sql("UPDATE exposures SET latest = 1").await;
    let asking = ana.ask(
        "tasks/result",
        json!({ "taskId": created["result"]["task"]["taskId"] }),
    );
    tokio::join!(asking, async {
        peer.next("tasks/result").await.reply_text("private")
    });
    counts("a task").await;

    let short = app.view("short", "ana");
    let cut = text(
        &short
            .call("up__echo", json!({ "text": "x".repeat(300) }))
            .await,
    );
    counts("a first part").await;
    let next: Value =
        serde_json::from_str(cut.rsplit("with ").next().unwrap().trim_end_matches(']')).unwrap();
    text(&short.call("read_result", next).await);
    counts("a later part").await;
}

#[tokio::test]
async fn nothing_is_sent_while_a_result_cannot_be_recorded() {
    let (store, peer, app) = company(NOT_BOTH).await;
    assert!(may_calculate(&app, "ana").await);
    store.sql("DROP TABLE exposures").await;
    assert_has(
        tool_error(&echo(&app, "ana", "a").await),
        "the store cannot be used",
    );
    assert!(!may_calculate(&app, "ana").await);
    assert_eq!(peer.sent("tools/call").len(), 0);
}

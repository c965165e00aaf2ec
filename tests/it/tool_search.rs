//! `find_tools` and `call_tool`.

use crate::support::*;

async fn gateway(more: &str, tool_count: usize) -> (Peer, App) {
    let peer = Peer::start().await;
    let described = |name: &str, description: &str| json!({ "name": name, "description": description, "inputSchema": {} });
    peer.add_tool(described(
        "deleteBranch",
        "Drops a branch of the repository.",
    ));
    peer.add_tool(described("forecast", "Says whether it will rain."));
    (0..tool_count).for_each(|n| peer.add_tool(tool(&format!("filler_{n}"))));
    let narrow = "[keys.narrow]\ntoken = 'narrow'\ntools = ['chat']\nread_only = true\n";
    let view = "[views.all]\ndiscovery = 'search'\nalways = ['calculator']\n";
    let config = format!(
        "{}{narrow}{view}{}{more}",
        keys(&["ana"]),
        peer.as_url("git")
    );
    (peer, Setup::new().config(config).start().await)
}

/// How a search was ranked, and the names that it found.
async fn find(view: &View<'_>, query: &str) -> (String, Vec<String>) {
    let found =
        view.call("find_tools", json!({ "query": query })).await["result"]["structuredContent"]
            .take();
    let names = found["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap().into());
    (found["ranking"].as_str().unwrap().into(), names.collect())
}

#[tokio::test]
async fn a_search_shows_only_what_the_caller_may_use() {
    let (_peer, app) = gateway("", 0).await;
    let (ana, narrow) = (app.view("all", "ana"), app.view("all", "narrow"));
    assert_eq!(
        ana.listed("tools").await,
        ["find_tools", "call_tool", "calculator"]
    );
    assert_eq!(narrow.listed("tools").await, ["find_tools", "call_tool"]);
    assert_has(
        ana.ask("tools/list", json!({})).await.to_string(),
        "these servers: git, toolgate",
    );
    assert_has(
        narrow.ask("tools/list", json!({})).await.to_string(),
        "these servers: toolgate",
    );

    let (ranking, names) = find(&ana, "remove a branch").await;
    assert_eq!((&*ranking, &*names[0]), ("words", "git__deleteBranch"));
    assert!(find(&narrow, "remove a branch").await.1.is_empty());
    let one = ana
        .call("find_tools", json!({ "query": "tool", "limit": "1" }))
        .await;
    assert_eq!(
        one["result"]["structuredContent"]["tools"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_has(
        tool_error(
            &ana.call("find_tools", json!({ "query": "a", "limit": 51 }))
                .await,
        ),
        "1 to 50",
    );
    assert_has(
        app.reply(app.post_as("ana", &call(1, "find_tools", json!({}))))
            .await
            .to_string(),
        "Unknown tool",
    );
}

#[tokio::test]
async fn call_tool_is_the_same_call_and_suggests_the_nearest_name() {
    let (peer, app) = gateway("[rate_limit.tools]\ngit__echo = 1", 0).await;
    let ana = app.view("all", "ana");
    let echo = json!({ "name": "git__echo", "arguments": { "a": 1 } });
    assert_eq!(
        text(&ana.call("call_tool", echo.clone()).await),
        r#"{"a":1}"#
    );
    app.process
        .logged(&["git__echo", "key:ana", "\"ok\""])
        .await;
    assert_has(
        tool_error(&ana.call("git__echo", json!({})).await),
        "Rate limit",
    );
    let mistyped = tool_error(
        &ana.call("call_tool", json!({ "name": "delete_branch" }))
            .await,
    );
    assert_has(mistyped, "The nearest are: git__deleteBranch");
    assert_has(
        tool_error(&app.view("all", "narrow").call("call_tool", echo).await),
        "The nearest are: chat. ",
    );
    assert_has(
        tool_error(&ana.call("call_tool", json!({ "name": "call_tool" })).await),
        "cannot call itself",
    );
    assert_eq!(peer.sent("tools/call").len(), 1);
}

#[tokio::test]
async fn meaning_ranks_once_every_tool_is_embedded_and_words_while_its_server_is_down() {
    let embeddings = answering(|request: &wiremock::Request| {
        let body: Value = request.body_json().unwrap();
        let embed = |text: &Value| {
            let is_wet = ["will rain", "umbrella"]
                .iter()
                .any(|word| text.to_string().contains(word));
            json!({ "embedding": if is_wet { [2, 0] } else { [0, 1] } })
        };
        let data: Vec<_> = body["input"]
            .as_array()
            .unwrap()
            .iter()
            .map(embed)
            .collect();
        ResponseTemplate::new(200).set_body_json(json!({ "data": data }))
    })
    .await;
    let (_peer, app) = gateway(
        &format!("[embeddings]\nbase_url = '{}'", embeddings.uri()),
        50,
    )
    .await;
    let ana = app.view("all", "ana");
    let by_meaning =
        async || Some(find(&ana, "umbrella").await).filter(|(ranking, _)| ranking == "meaning");
    assert_eq!(
        eventually("the embeddings", by_meaning).await.1[0],
        "git__forecast"
    );
    app.reload(std::fs::read(app.setup.path("config/toolgate.toml")).unwrap())
        .await;
    eventually("the embeddings", by_meaning).await;
    let requests = embeddings.received_requests().await.unwrap();
    let sent: String = requests
        .iter()
        .map(|request| String::from_utf8_lossy(&request.body))
        .collect();
    assert_eq!(sent.matches("will rain").count(), 1);
    assert!(requests.len() < 10);

    embeddings.reset().await;
    let (ranking, names) = find(&ana, "forecast").await;
    assert_eq!((&*ranking, &*names[0]), ("words", "git__forecast"));
}

#[tokio::test]
async fn call_tool_refuses_arguments_that_stand_beside_its_own() {
    let (peer, app) = gateway("", 0).await;
    for (misplaced, value) in [("text", json!("a")), ("args", json!({ "text": "a" }))] {
        let given = json!({ "name": "git__echo", misplaced: value });
        let reply = app.view("all", "ana").call("call_tool", given).await;
        assert_has(tool_error(&reply), "go inside `arguments`");
    }
    assert!(peer.sent("tools/call").is_empty());
}

#[tokio::test]
async fn chat_searches_when_the_tools_are_too_many_to_list() {
    let (peer, app) = gateway("", 130).await;
    let model = answering(|request: &wiremock::Request| {
        let body: Value = request.body_json().unwrap();
        assert_eq!(body["tools"].as_array().unwrap().len(), 2);
        let last = body["messages"].as_array().unwrap().last().unwrap();
        match serde_json::from_str::<Value>(last["content"].as_str().unwrap()) {
            Err(_) => calling(&[("find_tools", r#"{"query":"will it rain"}"#)]),
            Ok(found) if found["tools"].is_array() => calling(&[(
                "call_tool",
                &json!({ "name": found["tools"][0]["name"] }).to_string(),
            )]),
            Ok(_) => completion("Done."),
        }
    })
    .await;
    let setup = app.setup.env("OPENAI_BASE_URL", model.uri());
    assert_eq!(
        setup
            .run(&["chat", "Rain?", "--yes", "--model", "m"])
            .await
            .stdout,
        "Done.\n"
    );
    assert_eq!(peer.sent("tools/call")[0]["params"]["name"], "forecast");
}

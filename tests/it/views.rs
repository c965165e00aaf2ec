//! Views, and what they change of names, schemas and results.

use reqwest::Method;

use crate::support::*;

const LONG: &str = "a_tool_with_a_name_that_is_long_enough_to_break_a.client";

async fn gateway(settings: &str) -> (Peer, App) {
    let peer = Peer::start().await;
    peer.add_tool(tool(LONG));
    let narrow = "[keys.narrow]\ntoken = 'narrow'\ntools = ['up__echo', 'chat']\n";
    let config = format!(
        "{}{narrow}{}{settings}",
        keys(&["ana", "bo"]),
        peer.as_url("up")
    );
    (peer, Setup::new().config(config).start().await)
}

#[tokio::test]
async fn a_view_only_narrows_the_grant() {
    let (_peer, app) =
        gateway("[views.team]\ntools = ['up__*', 'calculator', '!up__a*', '!up__h*']").await;
    let team = app.view("team", "ana");
    assert_eq!(
        team.listed("tools").await,
        ["calculator", "up__echo", "up__reply", "up__count"]
    );
    assert_eq!(
        app.view("team", "narrow").listed("tools").await,
        ["up__echo"]
    );
    assert!(team.listed("resources").await.is_empty() && team.listed("prompts").await.is_empty());
    for (view, tool) in [
        (&team, "chat"),
        (&team, "up__ask"),
        (&app.view("team", "narrow"), "calculator"),
    ] {
        assert_has(
            view.call(tool, json!({})).await["error"].to_string(),
            "Unknown tool",
        );
    }
    let read = team
        .ask(
            "resources/read",
            json!({ "uri": "toolgate://up/note://a/1" }),
        )
        .await;
    assert_has(read["error"].to_string(), "not found");

    let nowhere = || app.bare(Method::POST, "/mcp/nowhere").json(&sum(1));
    assert_eq!(app.status(nowhere()).await, 401);
    assert_has(
        refusal(nowhere().bearer_auth("ana").send().await.unwrap(), 404).await,
        "no view",
    );
}

#[tokio::test]
async fn a_view_holds_on_legacy_sse_on_stdio_and_in_the_commands() {
    let (_peer, app) = gateway("[views.team]\ntools = ['chat']").await;
    let mut events = Events::of(app.get("/sse/team").bearer_auth("ana")).await;
    events.endpoint = format!("sse/{}", events.data().await.unwrap());
    assert_has(
        events.ask(&app, "ana", &sum(1)).await.to_string(),
        "Unknown tool",
    );
    let arguments = [
        "--transport",
        "stdio",
        "--config",
        "config/toolgate.toml",
        "--view",
        "team",
    ];
    assert_has(
        Stdio::start(&app.setup, &arguments)
            .ask(sum(1))
            .await
            .to_string(),
        "Unknown tool",
    );
    assert_eq!(
        app.setup
            .run(&["tools", "--view", "team"])
            .await
            .stdout
            .lines()
            .count(),
        2
    );
    for arguments in [&["tools", "--view", "taem"][..], &["--view", "team"]] {
        assert_eq!(app.setup.run(arguments).await.code, 2);
    }
}

#[tokio::test]
async fn an_upstreams_own_view_changes_no_name_uri_or_instruction() {
    let (_peer, app) = gateway("").await;
    let up = app.view("up", "ana");
    assert_eq!(
        up.listed("tools").await,
        ["echo", "reply", "count", "hang", "ask", LONG]
    );
    assert_eq!(up.listed("prompts").await, ["greet"]);
    assert_eq!(up.listed("resources").await, ["note://a/1?x=é"]);
    let greeting = up
        .ask("initialize", hello("2025-06-18")["params"].take())
        .await;
    assert_eq!(greeting["result"]["instructions"], "Echo first.");
    assert_eq!(text(&up.call(LONG, json!({})).await), "{}");
    let link =
        json!({ "content": [{ "type": "resource_link", "uri": "note://a/2", "name": "two" }] });
    assert_eq!(
        up.call("reply", json!({ "result": link })).await["result"],
        link
    );
    let read = up
        .ask("resources/read", json!({ "uri": "note://a/2" }))
        .await;
    assert_eq!(read["result"]["contents"][0]["uri"], "note://a/2");

    let narrow = app.view("up", "narrow");
    assert_eq!(narrow.listed("tools").await, ["echo"]);
    assert!(narrow.listed("resources").await.is_empty());
    for tool in ["count", "chat"] {
        assert_has(
            narrow.call(tool, json!({})).await["error"].to_string(),
            "Unknown tool",
        );
    }
}

#[tokio::test]
async fn a_view_mends_the_names_and_schemas_that_doctor_warns_of() {
    let (peer, app) = gateway("[views.strict]\nmax_name_length = 49\nschemas = 'portable'").await;
    let choices = json!([{ "properties": { "a": { "$ref": "#/$defs/a" } } }, { "properties": { "b": { "const": 1 } } }]);
    let schema = json!({ "type": "object", "oneOf": choices, "$defs": { "a": { "type": ["string", "null"] } } });
    peer.add_tool(json!({ "name": "union", "inputSchema": schema }));
    let strict = app.view("strict", "ana");
    let names = eventually("the new tool", async || {
        Some(strict.listed("tools").await).filter(|names| names.contains(&"up__union".into()))
    })
    .await;
    let doctor = async |path: &str| {
        app.setup
            .run(&["doctor", &format!("{}{path}", app.url), "--token", "ana"])
            .await
            .stdout
    };
    let report = doctor("/mcp").await;
    assert_has(&report, "max_name_length");
    assert_has(&report, "a union at the root");
    assert_has(
        doctor("/mcp/strict").await,
        "nothing that clients are known to reject",
    );

    let cut = names
        .iter()
        .find(|name| name.starts_with("up__a_tool"))
        .unwrap();
    assert_eq!(cut.len(), 49);
    text(&strict.call(cut, json!({})).await);
    assert_eq!(peer.sent("tools/call")[0]["params"]["name"], LONG);
}

/// A part's own text, and the arguments for the next.
fn split(part: &str) -> (&str, Option<Value>) {
    let Some((text, note)) = part.split_once("\n\n[Cut here") else {
        return (part, None);
    };
    let arguments = &note[note.find('{').unwrap()..note.len() - 1];
    (text, Some(serde_json::from_str(arguments).unwrap()))
}

#[tokio::test]
async fn a_cut_result_is_read_on_by_its_caller_alone() {
    let (_peer, app) =
        gateway("[views.short]\ntools = ['up__reply']\nmax_result_chars = 100").await;
    let view = app.view("short", "ana");
    assert_eq!(view.listed("tools").await, ["read_result", "up__reply"]);
    let whole: String = (0..60).map(|n| format!("é{n} ")).collect();
    let image = json!({ "type": "image", "data": "QUJD".repeat(99), "mimeType": "image/png" });
    let content = json!([{ "type": "text", "text": whole }, image]);
    let result = json!({ "content": content, "structuredContent": { "text": whole } });
    let mut reply = view.call("up__reply", json!({ "result": result })).await;
    assert_eq!(
        (
            &reply["result"]["content"][1],
            reply["result"].get("structuredContent")
        ),
        (&image, None)
    );
    let mut read = String::new();
    loop {
        let part = text(&reply);
        let (own, next) = split(&part);
        assert!(own.chars().count() <= 100);
        read += own;
        let Some(next) = next else { break };
        assert_has(
            tool_error(
                &app.view("short", "bo")
                    .call("read_result", next.clone())
                    .await,
            ),
            "not one that this server gave",
        );
        reply = view.call("read_result", next).await;
    }
    assert_eq!(read, whole);

    let only_structured = json!({ "content": [], "structuredContent": { "text": whole } });
    assert!(
        text(
            &view
                .call("up__reply", json!({ "result": only_structured }))
                .await
        )
        .starts_with("{\"text\":\"é0")
    );
}

#[tokio::test]
async fn another_replica_forwards_read_result() {
    let peer = Peer::start().await;
    let replica = async || {
        let app = Setup::new().set("server.state_secret", TOKEN).start().await;
        let view = "[views.short]\nmax_result_chars = 5";
        app.reload(format!(
            "server.replica_url = '{}'\n{}{view}",
            app.url,
            peer.as_url("up")
        ))
        .await;
        app
    };
    let (first, second) = (replica().await, replica().await);
    let part = text(
        &first
            .view("short", "")
            .call("up__echo", json!({ "a": 12 }))
            .await,
    );
    let rest = second
        .view("short", "")
        .call("read_result", split(&part).1.unwrap())
        .await;
    assert_eq!(text(&rest), "12}");
}

//! What a script is given, and what it may be written as.

use super::*;

#[tokio::test]
async fn a_code_view_lists_two_tools_and_finds_signatures() {
    let tables = "[upstreams.up.overrides.count]\nread_only = true\n\
                  [keys.reader]\ntoken = 'reader'\ntools = ['*']\nread_only = true\n\
                  [[rules]]\ntools = ['up__rows']\npin.steps = 1";
    let (peer, app) = gateway(
        "tools.always = ['calculator']\ntools.max_result_chars = 900",
        tables,
    )
    .await;
    let mut rows = tool("rows");
    rows["outputSchema"] =
        json!({ "type": "object", "properties": { "total": { "type": "integer" } } });
    peer.add_tool(rows);
    let listed = app.listed("ana", "tools").await;
    assert_eq!(
        listed,
        ["find_tools", "run_code", "read_result", "calculator"]
    );
    for (token, is_read_only) in [("ana", false), ("reader", true)] {
        let list = app.view("", token).ask("tools/list", json!({})).await;
        assert_eq!(
            list["result"]["tools"][1]["annotations"]["readOnlyHint"],
            is_read_only
        );
    }
    let expected = "/** The rows tool */\ntools.up__rows(args: { text?: string }): Promise<{ total?: number }>";
    let is_found = async || {
        let asked = json!({ "query": "rows", "limit": 1 });
        (text(&app.view("", "ana").call("find_tools", asked).await) == expected).then_some(())
    };
    eventually("the signature", is_found).await;
    assert_has(
        tool_error(&run_as(&app, "reader", "await tools.up__echo()").await),
        "Unknown tool",
    );
    assert!(scripts_of(&app).is_empty());
}

#[tokio::test]
async fn what_models_write_is_forgiven() {
    let (peer, app) = gateway("", "").await;
    for code in [
        "return 2 + 3",
        "\u{feff}```js\r\nconst a = 2;\r\nreturn a + 3;\r\n```\r\n",
        "```return 5```",
        "async () => { return 5 };",
        "async (tools) => (await tools.up__echo({ a: 5 })).a",
        "(async () => 5)()",
        "// Adds.\nasync function add() { return 5 }",
        "export default async function () { return 5 }",
        "const two = () => 2;\nasync function work() {\n  return two() + 3;\n}",
        "const two = 2;\nasync function main() { return two + 3 }\nfunction other() {}",
        "const two = 2;\nconst main = async () => two + 3;\nawait main();\n",
        "const tools = 2, args = 3; undeclared = tools + args; return undeclared",
        "await new Promise(go => setTimeout(go, 20)); return 5",
        "return (await Promise.race([new Promise(go => setTimeout(go, 1e6)), 5]))",
    ] {
        assert_eq!(text(&run(&app, code).await), "5", "{code}");
    }
    for (code, expected) in [
        (
            "return [1, 2].map(a => tools.up__echo({ a }))",
            r#"[{"a":1},{"a":2}]"#,
        ),
        (
            "const all = []; [1].forEach(async a => all.push(await tools.up__echo({ a }))); return all",
            r#"[{"a":1}]"#,
        ),
        (
            "return { map: new Map([['a', new Set([1])]]) }",
            r#"{"map":{"a":[1]}}"#,
        ),
        ("return 'a \"text\"'", "a \"text\""),
        ("const nothing = 1", "null"),
    ] {
        assert_eq!(text(&run(&app, code).await), expected, "{code}");
    }
    let before = peer.sent("tools/call").len();
    let with_a_spare = "await tools.up__echo();\nasync function spare() { await tools.up__echo() }";
    text(&run(&app, with_a_spare).await);
    assert_eq!(peer.sent("tools/call").len(), before + 1);
}

#[tokio::test]
async fn a_tool_gives_its_structured_content_its_text_or_its_blocks() {
    let (_peer, app) = gateway("", "").await;
    let said = |text: &str| json!({ "type": "text", "text": text });
    let image = json!({ "type": "image", "data": "AAAA", "mimeType": "image/png" });
    let given = async |result: Value| {
        let code = format!(
            "const value = await tools.up__reply({{ result: {result} }}); console.log(typeof value, {{ a: 1n }}); return [value]"
        );
        run(&app, &code).await
    };
    for (result, expected) in [
        (
            json!({ "content": [said("1")], "structuredContent": { "a": 2 } }),
            r#"[{"a":2}]"#,
        ),
        (json!({ "content": [said(" [1] ")] }), "[[1]]"),
        (json!({ "content": [said("007")] }), r#"["007"]"#),
        (json!({ "content": [said("a"), said("b")] }), r#"["a\nb"]"#),
        (json!({ "content": [] }), r#"[""]"#),
    ] {
        assert_eq!(text(&given(result).await), expected);
    }
    let reply = given(json!({ "content": [said("A dot"), image] })).await;
    let blocks = [
        said(r#"[[{"type":"text","text":"A dot"},"[image 1]"]]"#),
        said(r#"object {"a":1}"#),
        image,
    ];
    assert_eq!(reply["result"]["content"], json!(blocks));
    let failed = given(json!({ "content": [said("No such row")], "isError": true })).await;
    assert_has(
        tool_error(&failed),
        "at line 1: ToolError: up__reply: No such row",
    );
}

#[tokio::test]
async fn a_long_integer_keeps_its_digits_from_one_tool_to_the_next() {
    let (peer, app) = gateway("", "").await;
    let code = "const { id, near } = await tools.up__hang();
        await tools.up__hang({ id, next: id + 1n });
        return { id, near, text: JSON.stringify([id]) }";
    let answering = async {
        peer.next_call().await.reply(r#"{"content":[],"structuredContent":{"id":9007199254740993,"near":0.12345678901234567}}"#);
        peer.next_call().await.reply_text("");
    };
    let (reply, ()) = tokio::join!(run(&app, code), answering);
    let expected =
        r#"{"id":9007199254740993,"near":0.12345678901234566,"text":"[9007199254740993]"}"#;
    assert_eq!(text(&reply), expected);
    assert_has(
        peer.memory.lock().lines.concat(),
        r#"{"id":9007199254740993,"next":9007199254740994}"#,
    );
    let in_text = "return (await tools.up__echo({ id: -18446744073709551617n })).id";
    assert_has(text(&run(&app, in_text).await), "-1844674407370955");
}

#[tokio::test]
async fn an_error_has_its_line_and_lists_the_writes_that_ran() {
    let (_peer, app) = gateway(
        "",
        "[[rules]]\ntools = ['up__count']\nrequire.steps.maximum = 1",
    )
    .await;
    let code = "```js\nawait tools.up__echo({ text: 'paid' });\nawait tools.calculator({ a: 1, b: 2, operation: 'add' });\n\
                await tools.up__count({ steps: 9 }).catch(() => {});\nconsole.log('so far');\nnull.total\n```";
    let reply = run(&app, code).await;
    let error = tool_error(&reply);
    assert_has(&error, "The script failed at line 6: TypeError");
    assert!(
        error.ends_with("that ran:\n- up__echo({\"text\":\"paid\"}) ran"),
        "{error}"
    );
    assert_eq!(reply["result"]["content"][1]["text"], "so far");
    for (code, complaint) in [
        ("const a = 1;\nconst = 2", "at line 2: SyntaxError"),
        ("1;\nif (true) {", "at line 2: SyntaxError"),
        (
            "1;\nawait tools.up_ecko()",
            "at line 2: ToolError: up_ecko: Unknown tool: up_ecko. The nearest are: up__echo",
        ),
        (
            "tools.up__count({ steps: 9 }); return 'done'",
            "Not allowed",
        ),
        ("await tools.up__echo('a')", "takes one object"),
        (
            "return { row: tools.calculator({ a: 1, b: 2, operation: 'add' }) }",
            "holds a promise",
        ),
        ("throw { code: 7 }", r#"{"code":7}"#),
        (
            "await tools.run_code({ code: 'return 1' })",
            "A script cannot call run_code",
        ),
        (" ", "code"),
    ] {
        assert_has(tool_error(&run(&app, code).await), complaint);
    }
}

#[tokio::test]
async fn a_cut_result_can_be_searched_or_filtered_by_its_id() {
    let (_peer, app) = gateway("tools.max_result_chars = 300", "").await;
    let rows = "return Array.from({ length: 5000 }, (_, n) => ({ n, name: `Röw ${n}` }))";
    let start = text(&run(&app, rows).await);
    let id = start.split('"').rev().nth(3).unwrap();
    let code =
        format!("return (await tools.read_result({{ id: '{id}' }})).filter(row => row.n == 4321)");
    assert_eq!(
        text(&run(&app, &code).await),
        r#"[{"n":4321,"name":"Röw 4321"}]"#
    );
    assert_has(
        tool_error(&run_as(&app, "bo", &code).await),
        "not one that this server gave",
    );

    let view = app.view("", "ana");
    let found = text(
        &view
            .call("read_result", json!({ "id": id, "find": "rÖw 4321" }))
            .await,
    );
    assert_has(&found, r#"{"n":4321,"name":"Röw 4321"}"#);
    assert!(found.chars().count() <= 300, "{found}");
    let whole = "return (await tools.up__echo({ text: 'x'.repeat(5000) })).text.length";
    assert_eq!(text(&run(&app, whole).await), "5000");
}

#[tokio::test]
async fn another_replica_forwards_a_script_that_reads_a_cut_result() {
    let replica = async || {
        let app = Setup::new().set("server.state_secret", TOKEN).start().await;
        let view = "tools = { discovery = 'code', max_result_chars = 20 }";
        app.reload(format!("server.replica_url = '{}'\n{view}", app.url))
            .await;
        app
    };
    let (first, second) = (replica().await, replica().await);
    let start = text(&run_as(&first, "", "return 'x'.repeat(99)").await);
    let id = start.split('"').rev().nth(3).unwrap();
    let code = format!("return (await tools.read_result({{ id: \"{id}\" }})).length");
    assert_eq!(text(&run_as(&second, "", &code).await), "99");
}

#[tokio::test]
async fn chat_can_use_the_mode() {
    let model = answering(|request: &wiremock::Request| {
        let body: Value = request.body_json().unwrap();
        let last = body["messages"].as_array().unwrap().last().unwrap();
        match last["role"] == "tool" {
            true => completion(last["content"].as_str().unwrap()),
            false => calling(&[(
                "run_code",
                r#"{"code":"return await tools.calculator({a:2,b:3,operation:'add'})"}"#,
            )]),
        }
    })
    .await;
    let setup = Setup::new()
        .env("OPENAI_BASE_URL", model.uri())
        .env("OPENAI_MODEL", "m");
    let setup = setup.config("views.code = { discovery = 'code', tools = ['calculator'] }");
    assert_has(
        setup.run(&["chat", "--view", "code", "Add"]).await.stdout,
        "5",
    );
    let offered: Value = last_request(&model).await.body_json().unwrap();
    assert_eq!(offered["tools"].as_array().unwrap().len(), 2);
}

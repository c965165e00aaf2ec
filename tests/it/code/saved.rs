//! The scripts of the settings file. `manage/scripts.rs` has the stored ones.

use super::*;

#[tokio::test]
async fn a_saved_script_is_a_tool_with_its_callers_rights() {
    let peer = Peer::start().await;
    let scripts = "[scripts.greet]\ndescription = 'Greets'\nfile = 'greet.js'\n\
                   arguments = { id = { type = 'integer' }, word = { type = 'string', default = 'Hi' } }\n\
                   [scripts.plain]\ndescription = 'Plain'\ncode = 'return `${args.a}${1}`'\narguments.a.type = 'string'\n\
                   [keys.narrow]\ntoken = 'narrow'\ntools = ['greet']\n[views.short]\nmax_name_length = 20";
    let file =
        "\u{feff}// Greets.\r\nreturn tools.up__echo({ text: `${args.word}\r\n${args.id}` })\r\n";
    let setup = Setup::new().file("greet.js", file);
    let app = setup.config(settings(&peer, "", scripts)).start().await;
    let view = app.view("short", "ana");
    assert!(view.listed("tools").await.contains(&"greet".into()));
    let id = json!({ "id": 9_007_199_254_740_993_u64 });
    assert_eq!(
        text(&view.call("greet", id.clone()).await),
        r#"{"text":"Hi\n9007199254740993"}"#
    );
    assert_eq!(
        text(&view.call("plain", json!({ "a": "HOME" })).await),
        "HOME1"
    );
    assert_has(
        tool_error(&view.call("greet", json!({ "id": "x" })).await),
        "`id`",
    );
    let refused = app.view("", "narrow").call("greet", id.clone()).await;
    assert_has(tool_error(&refused), "ToolError: up__echo: Unknown tool");

    app.setup.write("greet.js", "return 'anew'");
    app.reload(settings(&peer, "", scripts)).await;
    assert_eq!(text(&view.call("greet", id).await), "anew");
}

#[tokio::test]
async fn scripts_call_each_other_within_their_bounds() {
    let scripts = "[scripts.down]\ncode = 'return args.n ? await tools.down({ n: args.n - 1 }) : 0'\narguments.n.type = 'integer'\n\
                   [scripts.reader]\nread_only = true\ncode = 'return tools[args.tool]({})'\narguments.tool.type = 'string'\n\
                   [scripts.five]\ncode = 'for (let n = 0; n < 5; n++) await tools.up__echo()'\n\
                   [scripts.escape]\ncode = 'return tools.run_code({ code: \"1\" })'";
    let (peer, app) = gateway("code.max_calls = 8", scripts).await;
    let view = app.view("", "ana");
    assert_eq!(text(&view.call("down", json!({ "n": 3 })).await), "0");
    assert_has(
        tool_error(&view.call("down", json!({ "n": 4 })).await),
        "to a depth of 4",
    );
    assert_has(
        tool_error(&view.call("escape", json!({})).await),
        "cannot call run_code",
    );
    for tool in ["up__echo", "five"] {
        let refused = view.call("reader", json!({ "tool": tool })).await;
        assert_has(tool_error(&refused), "the script is read-only");
    }
    assert!(peer.sent("tools/call").is_empty());
    let twice = run(&app, "await tools.five(); await tools.five()").await;
    assert_has(tool_error(&twice), "code.max_calls");
    assert_eq!(peer.sent("tools/call").len(), 6);
}

#[tokio::test]
async fn a_mistake_in_a_script_stops_the_start() {
    for (toml, complaint) in [
        (
            "scripts.a.code = \"1;\\nreturn (\"",
            "scripts.a: code: line 2, SyntaxError",
        ),
        (
            "scripts.a.file = 'absent.js'",
            "scripts.a: file: cannot read",
        ),
        (
            "scripts.a = { code = '1', file = 'a.js' }",
            "either code or file",
        ),
        ("scripts.a.description = 'A'", "either code or file"),
        ("scripts.a = { code = '1', readonly = true }", "read_only"),
        ("scripts.fetch.code = '1'", "a built-in tool has that name"),
        (
            "scripts.run_code.code = '1'",
            "a view adds a tool of that name",
        ),
        (
            "scripts.a.code = '1'\ncommands.a.run = ['true']",
            "commands.a has that name",
        ),
    ] {
        let checked = Setup::new().config(toml).run(&["check"]).await;
        assert_eq!(checked.code, 2, "{toml}");
        assert_has(checked.stderr, complaint);
    }
    let sound = "scripts.a = { description = 'A', code = 'for (;;) {}' }\n[[rules]]\ntools = ['a']\nconfirm = true";
    let checked = Setup::new()
        .config(sound)
        .run(&["check", "--upstreams"])
        .await;
    assert_has(checked.stdout, "# scripts.a: ready");
}

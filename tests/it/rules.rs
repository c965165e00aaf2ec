//! Rules, read-only keys and overrides, on every way to a tool.

use reqwest::Method;

use crate::support::*;

const RULES: &str = r#"
[upstreams.up.overrides.write]
name = "save"
[[rules]]
tools = ["up__write"]
pin = { repo = "/srv/repo" }
require = { count = { maximum = 50 }, force = { not = { const = true } } }
under = { path = "/srv/team-a" }
[views.team]
max_name_length = 40
[views.search]
discovery = "search"
"#;

fn write_tool() -> Value {
    let properties = json!({
        "repo": { "type": "string" },
        "count": { "type": "integer", "maximum": 1000, "default": 100 },
        "force": { "type": "boolean" },
        "path": { "description": "Where." },
    });
    let schema = json!({ "type": "object", "properties": properties, "required": ["repo"] });
    json!({ "name": "write", "inputSchema": schema })
}

async fn gateway(settings: &str, setup: Setup) -> (Peer, App) {
    let peer = Peer::start().await;
    peer.add_tool(write_tool());
    let config = format!("{}{}{settings}", keys(&["ana", "bo"]), peer.as_url("up"));
    let app = setup.config(config).start().await;
    (peer, app)
}

/// A way to the tool `write`.
#[derive(Clone, Copy, Debug)]
enum Road {
    Plain,
    Batch,
    Task,
    Retry,
    Modern,
    View,
    UpstreamsView,
    CallTool,
    CallToolWithText,
    LegacySse,
    Stdio,
    ConsoleChat,
    RunCode,
    SavedScript,
}

const ROADS: [Road; 14] = [
    Road::Plain,
    Road::Batch,
    Road::Task,
    Road::Retry,
    Road::Modern,
    Road::View,
    Road::UpstreamsView,
    Road::CallTool,
    Road::CallToolWithText,
    Road::LegacySse,
    Road::Stdio,
    Road::ConsoleChat,
    Road::RunCode,
    Road::SavedScript,
];

/// A model that calls `save` with the prompt as its arguments, and answers with the result.
async fn obedient_model() -> MockServer {
    answering(|request: &wiremock::Request| {
        let body: Value = request.body_json().unwrap();
        let last = body["messages"].as_array().unwrap().last().unwrap();
        let said = last["content"].as_str().unwrap();
        if last["role"] == "tool" {
            completion(said)
        } else {
            calling(&[("save", said)])
        }
    })
    .await
}

/// Sends arguments exactly as they are written, and gives whatever comes back.
async fn send(road: Road, arguments: &str, app: &App, stdio: &mut Stdio) -> String {
    let message = |name: &str, arguments: &str, more: &str| {
        format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"{name}","arguments":{arguments}{more}}}}}"#
        )
    };
    let post =
        |path: &str, body: String| app.bare(Method::POST, path).bearer_auth("ana").body(body);
    let wrapped = |inner: &str| {
        message(
            "call_tool",
            &format!(r#"{{"name":"save","arguments":{inner}}}"#),
            "",
        )
    };
    let plain = message("save", arguments, "");
    let request = match road {
        Road::Plain => post("/mcp", plain),
        Road::Batch => post("/mcp", format!("[{plain}]")),
        Road::Task => post("/mcp", message("save", arguments, r#","task":{}"#)),
        Road::Retry => post(
            "/mcp",
            message(
                "save",
                arguments,
                r#","requestState":"s","inputResponses":{}"#,
            ),
        ),
        Road::Modern => {
            let call = modern("tools/call", json!({ "name": "save" }));
            let meta = format!(r#","_meta":{}"#, call["params"]["_meta"]);
            app.post_modern_as("ana", call)
                .body(message("save", arguments, &meta))
        }
        Road::View => post("/mcp/team", plain),
        Road::UpstreamsView => post("/mcp/up", message("write", arguments, "")),
        Road::CallTool => post("/mcp/search", wrapped(arguments)),
        Road::CallToolWithText => post("/mcp/search", wrapped(&json!(arguments).to_string())),
        Road::ConsoleChat => post(
            "/console/api/chat",
            json!({ "prompt": arguments, "always": ["save"] }).to_string(),
        ),
        Road::RunCode => {
            let code = json!({ "code": format!("return tools.save({arguments})") });
            post("/mcp/code", message("run_code", &code.to_string(), ""))
        }
        Road::SavedScript => {
            let given = json!({ "given": arguments });
            post("/mcp", message("relay", &given.to_string(), ""))
        }
        Road::Stdio => return stdio.ask(plain).await.to_string(),
        Road::LegacySse => {
            let mut events = Events::session(app, "ana").await;
            app.status(post(&format!("/{}", events.endpoint), plain))
                .await;
            return events.next().await.to_string();
        }
    };
    request.send().await.unwrap().text().await.unwrap()
}

/// A gateway that every road leads through, and a second one on stdio.
async fn with_every_road(settings: &str, setup: Setup) -> (Peer, App, Stdio, MockServer) {
    let model = obedient_model().await;
    let setup = setup
        .set("console.chat", true)
        .set("rate_limit.per_minute", 0)
        .env("OPENAI_BASE_URL", model.uri())
        .env("OPENAI_MODEL", "m");
    let scripts = "[views.code]\ndiscovery = 'code'\n[scripts.relay]\narguments.given.type = 'string'\n\
                   code = 'return tools.save(JSON.parse(args.given))'";
    let (peer, app) = gateway(&format!("{settings}\n{scripts}"), setup).await;
    let on_stdio = ["--transport", "stdio", "--config", "config/toolgate.toml"];
    let stdio = Stdio::start(&app.setup, &on_stdio);
    (peer, app, stdio, model)
}

#[tokio::test]
async fn no_call_that_a_condition_a_person_a_hook_or_a_review_holds_back_is_sent_by_any_road() {
    let hook =
        answering(ResponseTemplate::new(200).set_body_json(json!({ "decision": "deny" }))).await;
    let rule = |path: &str, effect: &str| {
        format!("[[rules]]\ntools = ['save']\nwhen.path.const = '/srv/team-a/{path}'\n{effect}\n")
    };
    let settings = [
        format!("review = true\n{RULES}[approvals]\nwait_secs = 0\n"),
        rule("when", "deny = true"),
        rule("after", "after = ['up__echo']\ndeny = true"),
        rule("approve", "approve = ['key:bo']"),
        rule("hook", &format!("hook.url = '{}'", hook.uri())),
        rule("mask", "mask = ['email']"),
    ];
    let store = TestStore::new().await;
    let (peer, app, mut stdio, _model) = with_every_road(&settings.concat(), store.setup()).await;
    text(&app.view("", "ana").call("up__echo", json!({})).await);
    text(&stdio.ask(call(1, "up__echo", json!({}))).await);
    let with_path =
        |path: &str| format!(r#"{{"count":5,"force":false,"path":"/srv/team-a/{path}"}}"#);
    for (path, refusal) in [
        (
            "when",
            "Not allowed: rules[1] denies this call, as `path` may fit",
        ),
        ("after", "since a result came from up__echo"),
        ("approve", "Waiting for approval"),
        ("hook", "the hook of rules[4] denied it"),
        ("[masked:card]", "the arguments hold a marker"),
    ] {
        for road in ROADS {
            let reply = send(road, &with_path(path), &app, &mut stdio).await;
            assert!(reply.contains(refusal), "{road:?} {path}: {reply}");
        }
    }
    assert_eq!(peer.sent("tools/call").len(), 2);

    let to_be_masked = with_path("mask").replace('}', r#","to":"zed@example.com"}"#);
    for road in ROADS {
        let reply = send(road, &to_be_masked, &app, &mut stdio).await;
        assert!(reply.contains("[masked:email]"), "{road:?}: {reply}");
    }

    let mut changed = write_tool();
    changed["inputSchema"]["properties"]
        .as_object_mut()
        .unwrap()
        .remove("count");
    peer.remove_tool("write");
    peer.add_tool(changed);
    for road in ROADS {
        let mut is_withheld = async || {
            let reply = send(road, &with_path("when"), &app, &mut stdio).await;
            // The agent does not call a tool that it has not been listed.
            let is_unlisted = matches!(road, Road::ConsoleChat) && !reply.contains("denies this");
            (is_unlisted || reply.contains("until a manager has reviewed it")).then_some(())
        };
        eventually("the tool to be withheld", &mut is_withheld).await;
    }
    assert_eq!(peer.sent("tools/call").len(), 2 + ROADS.len());
}

#[tokio::test]
async fn no_refused_call_reaches_the_upstream_by_any_road() {
    let (peer, app, mut stdio, _model) = with_every_road(RULES, Setup::new()).await;
    let with_count = |count: &str| format!(r#"{{"path":"/srv/team-a/x","force":false{count}}}"#);
    let with_path = |path: &str| format!(r#"{{"count":5,"force":false,"path":{path}}}"#);
    let counts = [
        "",
        r#","count":51"#,
        r#","count":"51""#,
        r#","count":null"#,
        r#","count":5,"count":51"#,
        r#","count":5,"c\u006funt":51"#,
        r#","count":5,"Count":51"#,
        r#","count":5,"REPO":"/etc""#,
        r#","count":5,"force":"true""#,
    ];
    let paths = [
        r#""/srv/team-a2/x""#,
        r#""/srv/team-a/../b""#,
        r#""/srv/team-a/.. ""#,
        r#""/srv/team-a/%2e%2e/b""#,
        r#""srv/team-a/x""#,
        r#""~/x""#,
        r#"["/srv/team-a/x","/etc"]"#,
        "[]",
        "7",
    ];
    for arguments in counts
        .map(with_count)
        .into_iter()
        .chain(paths.map(with_path))
    {
        for road in ROADS {
            let reply = send(road, &arguments, &app, &mut stdio).await;
            assert!(
                reply.contains("Not allowed"),
                "{road:?} {arguments}: {reply}"
            );
        }
    }
    assert_eq!(peer.sent("tools/call"), [] as [Value; 0]);

    let allowed = with_count(r#","repo":"/etc","count":50,"repo":"/root""#);
    for road in ROADS {
        send(road, &allowed, &app, &mut stdio).await;
    }
    let expected =
        json!({ "path": "/srv/team-a/x", "force": false, "count": 50, "repo": "/srv/repo" });
    let sent: Vec<_> = peer
        .sent("tools/call")
        .iter()
        .map(|call| call["params"]["arguments"].clone())
        .collect();
    assert_eq!(sent, vec![expected; ROADS.len()]);
    assert_lacks(peer.memory.lock().lines.concat(), "/etc");
}

#[tokio::test]
async fn a_rule_shows_in_the_schema_of_the_callers_whom_it_concerns() {
    let rules = RULES.replace("pin =", "callers = ['key:a*']\npin =");
    let (_peer, app) = gateway(&rules, Setup::new()).await;
    let schema_for = async |caller: &str| {
        let listed = app
            .setup
            .run(&["tools", "--json", "--as", caller, "--view", "up"])
            .await;
        let listed: Value = serde_json::from_str(&listed.stdout).unwrap();
        listed["tools"][5]["inputSchema"].clone()
    };
    let expected = json!({
        "type": "object",
        "properties": {
            "count": { "type": "integer", "maximum": 50 },
            "force": { "type": "boolean", "not": { "const": true } },
            "path": { "description": "Where. Must be an absolute path inside /srv/team-a, with no .." },
        },
        "required": ["count", "force", "path"],
    });
    assert_eq!(schema_for("key:ana").await, expected);
    assert_eq!(schema_for("key:bo").await, write_tool()["inputSchema"]);
    let call = call(1, "save", json!({ "count": 51 }));
    assert_has(
        tool_error(&app.reply(app.post_as("ana", &call)).await),
        r#"`count` must fit {"maximum":50}"#,
    );
    text(&app.reply(app.post_as("bo", &call)).await);
    assert_eq!(app.setup.run(&["tools", "--as", "ana"]).await.code, 2);
}

#[tokio::test]
async fn nested_members_and_a_callers_own_values_are_held_too() {
    let rules = "[keys.ana.vars]\nteam = 'a'\n[keys.cy]\ntoken = 'cy'\ntools = ['*']\nvars = { team = '..' }\n\
                 [[rules]]\ntools = ['up__echo']\nrequire.text.properties.limit.maximum = 5\n\
                 [[rules]]\ntools = ['up__write']\npin.repo = '${caller.id}'\nunder.path = '/srv/${caller.vars.team}'";
    let (peer, app) = gateway(rules, Setup::new()).await;
    peer.memory.lock().tools[0]["inputSchema"]["properties"]["text"] = json!({});
    app.reload(
        std::fs::read_to_string(app.setup.path("config/toolgate.toml"))
            .unwrap()
            .replace("[upstreams.up]", "[upstreams.up]\nroots = true"),
    )
    .await;
    let ask = async |token, tool, arguments| {
        app.reply(app.post_as(token, &call(1, tool, arguments)))
            .await
    };
    eventually("the new schema", async || {
        let reply = ask("ana", "up__echo", json!({ "text": { "limit": 5 } })).await;
        (reply["result"]["isError"] != true).then_some(())
    })
    .await;
    for options in [
        json!({ "limit": "6" }),
        json!({ "LIMIT": 6 }),
        json!({ "a": 1, "A": 2 }),
        json!("{\"limit\":6}"),
    ] {
        assert_has(
            tool_error(&ask("ana", "up__echo", json!({ "text": options })).await),
            "Not allowed",
        );
    }
    let path = json!({ "path": "/srv/a/x" });
    assert_has(
        text(&ask("ana", "up__write", path.clone()).await),
        r#""repo":"key:ana""#,
    );
    assert_has(
        tool_error(&ask("bo", "up__write", path.clone()).await),
        "no value for ${caller.vars.team}",
    );
    assert_has(
        tool_error(&ask("cy", "up__write", path).await),
        "cannot be a folder's name",
    );
}

const CONFIRM: &str =
    "[[rules]]\ntools = ['up__write']\npin = { repo = '/srv/repo' }\nconfirm = true";

#[tokio::test]
async fn an_older_clients_user_sees_what_will_be_sent_and_decides() {
    let (peer, app) = gateway(CONFIRM, Setup::new()).await;
    let write = call(1, "up__write", json!({ "path": "a\nb\u{202e}" }));
    assert_has(
        tool_error(&app.reply(app.post_as("ana", &write)).await),
        "cannot ask",
    );
    for way in [Way::Http, Way::LegacySse, Way::Stdio] {
        let mut client = OldClient::by(way, &app, "ana", all_capabilities()).await;
        for action in ["decline", "cancel", "accept"] {
            client.send(write.clone()).await;
            let question = client.next().await;
            let expected =
                "Allow this call of up__write?\npath: \"a\\nb\\u202e\"\nrepo: \"/srv/repo\"";
            assert_eq!(question["params"]["message"], expected);
            client.answer(&question, json!({ "action": action })).await;
            let reply = client.next().await.to_string();
            assert_eq!(reply.contains("Not allowed"), action != "accept", "{reply}");
        }
    }
    assert_eq!(peer.sent("tools/call").len(), 3);
}

#[tokio::test]
async fn a_confirmation_works_once_for_its_caller_and_its_arguments() {
    let (peer, app) = gateway(CONFIRM, Setup::new()).await;
    let write = |path: &str| json!({ "name": "up__write", "arguments": { "path": path } });
    let accepted = async |path: &str| {
        let asked = app.begin_modern("ana", "tools/call", write("a")).await["result"].take();
        let key = asked["inputRequests"]
            .as_object()
            .unwrap()
            .keys()
            .next()
            .unwrap();
        let mut retry = write(path);
        retry["inputResponses"] = json!({ key: { "action": "accept" } });
        retry["requestState"] = asked["requestState"].clone();
        retry
    };
    let error = async |token, retry| {
        app.begin_modern(token, "tools/call", retry).await["error"].to_string()
    };
    assert_has(error("ana", accepted("b").await).await, "other arguments");
    let retry = accepted("a").await;
    assert_has(error("bo", retry.clone()).await, "not given to this caller");
    let mut unasked = retry.clone();
    unasked.as_object_mut().unwrap().remove("requestState");
    assert_eq!(
        app.begin_modern("ana", "tools/call", unasked).await["result"]["resultType"],
        "input_required"
    );
    assert!(peer.sent("tools/call").is_empty());

    text(&app.begin_modern("ana", "tools/call", retry.clone()).await);
    assert_has(error("ana", retry).await, "has been used");
    assert_eq!(peer.sent("tools/call").len(), 1);
}

#[tokio::test]
async fn overrides_decide_what_a_read_only_key_gets_and_both_names_count() {
    let settings = "[upstreams.up.overrides.echo]\nname = 'say'\ndescription = 'Says.'\nread_only = true\n\
                    [keys.reader]\ntoken = 'reader'\ntools = ['up__*', 'chat']\nread_only = true\n\
                    [keys.new]\ntoken = 'new'\ntools = ['say']\n[keys.not]\ntoken = 'not'\ntools = ['s*', '!up__echo']\n\
                    [rate_limit.tools]\nup__echo = 1";
    let (peer, app) = gateway(settings, Setup::new().with_token()).await;
    assert_eq!(app.listed("reader", "tools").await, ["chat", "say"]);
    assert_eq!(app.listed("new", "tools").await, ["say"]);
    assert!(!app.listed("not", "tools").await.contains(&"say".into()));
    assert_eq!(app.tool("say").await["description"], "Says.");
    let ask = async |token, tool| {
        app.reply(app.post_as(token, &call(1, tool, json!({}))))
            .await
    };
    for (token, tool) in [
        ("reader", "up__write"),
        ("reader", "up__echo"),
        ("not", "say"),
    ] {
        assert_has(ask(token, tool).await["error"].to_string(), "Unknown tool");
    }
    text(&ask("reader", "say").await);
    assert_has(tool_error(&ask("reader", "say").await), "Rate limit");
    assert_eq!(peer.sent("tools/call").len(), 1);
}

#[tokio::test]
async fn a_key_stops_working_when_it_expires() {
    let key = |name: &str, expiry: &str| {
        format!("[keys.{name}]\ntoken = '{name}'\ntools = ['*']\nexpires = {expiry}\n")
    };
    let config = key("old", "2020-01-01")
        + &key("timed", "2020-01-01T10:00:00+02:00")
        + &key("new", "'2999-01-01'");
    let app = Setup::new().config(config).start().await;
    for token in ["old", "timed"] {
        assert_has(
            refusal(app.post_as(token, &sum(1)).send().await.unwrap(), 401).await,
            "expired",
        );
    }
    assert_eq!(app.status(app.post_as("new", &sum(1))).await, 200);
    app.process.logged(&["keys.old has expired"]).await;
}

#[tokio::test]
async fn a_rule_that_cannot_hold_stops_the_start() {
    let peer = Peer::start().await;
    let rule = |more: &str| format!("[[rules]]\ntools = ['up__echo']\n{more}");
    for (settings, code, why) in [
        (rule(""), 2, "does nothing"),
        (rule("confirms = true"), 2, "unknown setting"),
        (
            rule("confirm = true\ncallers = ['ana']"),
            2,
            "\"ana\" is no caller",
        ),
        (rule("confirm = true\ncallers = []"), 2, "callers is empty"),
        (
            rule("require.steps.maximun = 1"),
            2,
            "\"maximun\" is not a keyword",
        ),
        (rule("require.text.pattern = '(?=.*a)b'"), 2, "linear time"),
        (
            rule(r"require.text.not.pattern = '(a)\1'"),
            2,
            "linear time",
        ),
        (
            rule("require.text.patternProperties.'(?<!a)b' = {}"),
            2,
            "linear time",
        ),
        (rule("require.steps = 1"), 2, "expected a JSON Schema"),
        (rule("under.text = 'srv'"), 2, "expected an absolute path"),
        (
            rule("pin.text = '${request.headers.x}'"),
            2,
            "the caller's own choice",
        ),
        (
            rule("pin.text = '${caller.email}'"),
            2,
            "is none of caller.id",
        ),
        (
            "[keys.a]\ntoken = 'a'\ntools = []\nexpires = 'soon'".into(),
            2,
            "expected a date",
        ),
        (
            "[upstreams.up.overrides.ecko]\nread_only = true".into(),
            0,
            "upstreams.up.overrides",
        ),
    ] {
        let checked = Setup::new()
            .config(peer.as_url("up") + &settings)
            .run(&["check", "--upstreams"])
            .await;
        assert_eq!(checked.code, code, "{settings}\n{}", checked.stderr);
        assert_has(checked.stderr, why);
    }
}

#[tokio::test]
async fn no_link_leads_a_child_out_of_its_folder() {
    let peer = Peer::start().await;
    let setup = Setup::new()
        .file("real/inner/a", "")
        .file("outside/secret", "");
    for (link, target) in [
        ("team", "real"),
        ("real/in", "real/inner"),
        ("real/out", "outside"),
        ("real/dangling", "outside/new"),
    ] {
        std::os::unix::fs::symlink(setup.path(target), setup.path(link)).unwrap();
    }
    let folder = setup.path("team").display().to_string();
    let rule = format!("rules = [{{ tools = ['up__echo'], under.text = '{folder}' }}]\n");
    let app = setup.config(rule + &peer.as_child("up", "")).start().await;
    for (view, tool) in [("", "up__echo"), ("up", "echo")] {
        let view = app.view(view, "");
        for path in ["in/a", "in/new/deeper", "new", ""] {
            text(
                &view
                    .call(tool, json!({ "text": format!("{folder}/{path}") }))
                    .await,
            );
        }
        for path in ["out", "out/secret", "out/new/deeper", "dangling"] {
            let paths = json!({ "text": [folder, format!("{folder}/{path}")] });
            assert_has(tool_error(&view.call(tool, paths).await), "Not allowed");
            let reply = view
                .call(tool, json!({ "text": format!("{folder}/{path}") }))
                .await;
            assert_has(tool_error(&reply), "through a link");
        }
    }
    assert_eq!(peer.sent("tools/call").len(), 8);
}

#[tokio::test]
async fn callers_under_one_rule_each_see_their_own_folder_and_a_reload_changes_it() {
    let rule =
        |folder: &str| format!("[[rules]]\ntools = ['up__write']\nunder.path = '{folder}'\n");
    let (peer, app) = gateway(&rule("/srv/${caller.name}"), Setup::new()).await;
    let listed = async |token| {
        app.view("", token)
            .ask("tools/list", json!({}))
            .await
            .to_string()
    };
    for token in ["ana", "bo", "ana"] {
        assert_has(listed(token).await, &format!("inside /srv/{token},"));
    }
    let others = keys(&["ana", "bo"]) + &peer.as_url("up");
    app.reload(others + &rule("/home")).await;
    assert_has(listed("ana").await, "inside /home,");
}

//! Restrictions that match nothing, which must not fail open.

use crate::support::*;

fn taking(name: &str, arguments: &[&str]) -> Value {
    let properties = arguments.iter().map(|name| (*name, json!({})));
    let schema = json!({ "type": "object", "properties": Value::from_iter(properties) });
    json!({ "name": name, "inputSchema": schema })
}

/// An upstream whose tools are `write(path)`, `read(path)` and `status()`.
async fn files() -> Peer {
    let peer = Peer::start().await;
    let tools = [
        taking("write", &["path"]),
        taking("read", &["path"]),
        taking("status", &[]),
    ];
    peer.memory.lock().tools = tools.into();
    peer
}

/// `more` goes at the top level. The keys are `devs` and `ops`.
fn settings(peer: &Peer, more: &str) -> String {
    let devs = if more.contains("keys.devs") {
        ""
    } else {
        "keys.devs = { token = 'devs', tools = ['*'] }"
    };
    let url = &peer.url;
    format!(
        "{more}\n{devs}\nkeys.ops = {{ token = 'ops', tools = ['*'] }}\nupstreams.u.url = '{url}'\n"
    )
}

fn rule(tools: &str, more: &str) -> String {
    format!("rules = [{{ tools = [{tools}], callers = ['key:devs'], {more} }}]")
}

async fn listed(view: &View<'_>) -> String {
    let names = view.listed("tools").await;
    let own = names.iter().filter_map(|name| name.strip_prefix("u__"));
    own.collect::<Vec<_>>().join(" ")
}

async fn until_listed(view: &View<'_>, expected: &str) {
    eventually(expected, async || {
        (listed(view).await == expected).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_name_that_the_settings_cannot_have_is_refused_with_the_nearest() {
    let peer = files().await;
    let app = Setup::new().config(settings(&peer, "")).start().await;
    let callers = |pattern| {
        format!("rules = [{{ tools = ['u__*'], callers = ['{pattern}'], confirm = true }}]")
    };
    for (more, why) in [
        (callers("key:dev"), "The nearest is key:devs"),
        (callers("!key:opps"), "The nearest is key:ops"),
        (callers("group:devs"), "there is no [oauth]"),
        (callers("ip:10.*"), "not by an address"),
        (
            rule("'uu__write'", "confirm = true"),
            "The nearest is u__write",
        ),
        (rule("'write'", "confirm = true"), "The nearest is u__write"),
        ("tools.disabled = ['fecth']".into(), "The nearest is fetch"),
        (
            "views.v.tools = ['!v__*']".into(),
            "views.v.tools: \"!v__*\"",
        ),
        ("views.v.resources = ['!uu']".into(), "The nearest is u"),
        (
            "keys.k = { token = 'k', tools = ['*', '!calculater'] }".into(),
            "The nearest is calculator",
        ),
    ] {
        app.reload(settings(&peer, &more)).await;
        app.process
            .logged(&["reload failed", &why.replace('"', "\\\"")])
            .await;
        let refused = app.setup.run(&["--port", "0"]).await;
        assert_eq!(refused.code, 2, "{more}");
        assert_has(refused.stderr, why);
    }
    let off = rule("'off__write'", "confirm = true")
        + "\nupstreams.off = { command = 'x', disabled = true }";
    let checked = Setup::new()
        .config(settings(&peer, &off))
        .run(&["check", "--upstreams"])
        .await;
    assert_eq!(checked.code, 0, "{}", checked.stderr);
}

#[tokio::test]
async fn a_miss_withholds_the_tools_that_it_may_have_meant_from_those_whom_it_concerns() {
    let peer = files().await;
    let app = Setup::new()
        .with_token()
        .config(settings(&peer, ""))
        .start()
        .await;
    let port = app.port.to_string();
    let everything = "write read status";
    let grant = "keys.devs = { token = 'devs', tools = ['*', '!u__wirte'] }";
    for (more, restriction, nearest, for_devs, for_ops) in [
        (
            rule("'u__write'", "under.pth = '/srv'"),
            "\"pth\"",
            "path",
            "read status",
            everything,
        ),
        (
            rule("'u__write'", "require.pth.maxLength = 1"),
            "rules[0]",
            "path",
            "read status",
            everything,
        ),
        (
            rule("'u__*'", "pin.pth = 1"),
            "rules[0]",
            "path",
            "",
            everything,
        ),
        (
            rule("'u__wirte'", "confirm = true"),
            "\"u__wirte\"",
            "u__write",
            "",
            everything,
        ),
        (
            grant.into(),
            "keys.devs.tools: \"!u__wirte\"",
            "u__write",
            "",
            everything,
        ),
        (
            "tools.disabled = ['u__wirte']".into(),
            "tools.disabled",
            "u__write",
            "",
            "",
        ),
        (
            "upstreams.u.tools = ['!wirte']".into(),
            "\"!wirte\"",
            "write",
            "",
            "",
        ),
    ] {
        app.setup
            .write("config/toolgate.toml", settings(&peer, &more));
        let reloaded = app.setup.run(&["reload", "--port", &port]).await;
        let checked = app.setup.run(&["check", "--upstreams"]).await;
        assert_eq!((reloaded.code, checked.code), (1, 1), "{more}");
        let console = app
            .reply(app.get("/console/api/upstreams").bearer_auth(TOKEN))
            .await;
        let mut said = vec![reloaded.stderr, checked.stdout];
        said.push(console[0]["problems"][0].as_str().unwrap().into());
        for (view, tool) in [("", "u__write"), ("u", "write")] {
            let reply = app
                .view(view, "devs")
                .call(tool, json!({ "path": "/etc/x" }))
                .await;
            assert!(tool_error(&reply).starts_with("Not allowed"), "{reply}");
            said.push(tool_error(&reply));
        }
        for sentence in said {
            assert_has(&sentence, restriction);
            assert_has(&sentence, &format!("The nearest is {nearest}"));
        }
        assert_eq!(listed(&app.view("", "devs")).await, for_devs, "{more}");
        assert_eq!(listed(&app.view("", "ops")).await, for_ops, "{more}");
        text(&app.reply(app.post_as("devs", &sum(1))).await);
    }
    assert!(peer.sent("tools/call").is_empty());
}

#[tokio::test]
async fn a_views_miss_holds_in_that_view_and_in_its_search() {
    let peer = files().await;
    let view = "views.v = { tools = ['!u__wirte'], discovery = 'search' }";
    let app = Setup::new().config(settings(&peer, view)).start().await;
    let view = app.view("v", "devs");
    assert_lacks(
        text(&view.call("find_tools", json!({ "query": "write" })).await),
        "u__",
    );
    let reply = view.call("call_tool", json!({ "name": "u__write" })).await;
    assert_has(tool_error(&reply), "views.v.tools");
    text(&app.view("", "devs").call("u__write", json!({})).await);
}

#[tokio::test]
async fn a_misspelt_override_withholds_from_read_only_keys() {
    let peer = files().await;
    peer.memory.lock().tools[0]["annotations"] = json!({ "readOnlyHint": true });
    let more = "keys.devs = { token = 'devs', tools = ['*'], read_only = true }\n\
                upstreams.u.overrides.wirte.read_only = false";
    let app = Setup::new().config(settings(&peer, more)).start().await;
    assert_eq!(listed(&app.view("", "devs")).await, "");
    assert_eq!(listed(&app.view("", "ops")).await, "write read status");
}

#[tokio::test]
async fn under_withholds_a_tool_whose_path_has_another_name() {
    let peer = files().await;
    peer.add_tool(taking("move", &["source", "destination"]));
    let with = |tools: &str| settings(&peer, &rule(tools, "under.path = '/srv'"));
    let app = Setup::new().config(with("'u__*'")).start().await;
    let devs = app.view("", "devs");
    assert_eq!(listed(&devs).await, "write read status");
    let refusal = tool_error(&devs.call("u__move", json!({ "source": "/etc/x" })).await);
    assert_has(refusal, "u__move(source, destination)");
    assert_eq!(app.setup.run(&["check", "--upstreams"]).await.code, 1);
    let unnamed = devs.call("u__status", json!({ "source": "/etc/x" })).await;
    assert_has(tool_error(&unnamed), "may be given only path");
    assert!(peer.sent("tools/call").is_empty());
    text(&devs.call("u__status", json!({})).await);

    app.reload(with("'u__*', '!u__move'")).await;
    text(&devs.call("u__move", json!({})).await);
    assert_eq!(app.setup.run(&["check", "--upstreams"]).await.code, 0);
}

#[tokio::test]
async fn a_pattern_that_once_matched_withholds_only_the_tools_that_are_new() {
    let peer = files().await;
    let toml = settings(&peer, "tools.disabled = ['u__write']");
    let app = Setup::new().config(&toml).start().await;
    let devs = app.view("", "devs");
    peer.add_tool(taking("earlier", &[]));
    until_listed(&devs, "read status earlier").await;

    peer.remove_tool("write");
    peer.add_tool(taking("write_file", &["path"]));
    app.process
        .logged(&["WARN", "any more", "The nearest is u__write_file"])
        .await;
    app.reload(&toml).await;
    assert_eq!(listed(&devs).await, "read status earlier");
    assert_has(
        tool_error(&devs.call("u__write_file", json!({})).await),
        "Not allowed",
    );

    peer.add_tool(taking("write", &["path"]));
    until_listed(&devs, "read status earlier write_file").await;
}

#[tokio::test]
async fn a_list_that_is_unknown_or_differs_by_caller_proves_nothing() {
    let peer = files().await;
    let personal = format!(
        "upstreams.p = {{ url = '{}', headers.X-Id = '${{caller.id}}' }}",
        peer.url
    );
    let down = format!("upstreams.down.url = '{NOWHERE}'");
    for (upstream, tools, more) in [
        (&down, "'u__write', 'down__write'", "pin.tenant = 1"),
        (&personal, "'p__for_others', 'u__write'", "confirm = true"),
        (&personal, "'p__*', 'u__write'", "pin.tenant = 1"),
    ] {
        let toml = settings(&peer, &format!("{}\n{upstream}", rule(tools, more)));
        let app = Setup::new().config(toml).start().await;
        let names = app.listed("devs", "tools").await.join(" ");
        assert_has(&names, "u__write");
        assert_eq!(names.contains("p__write"), *upstream == personal);
    }

    let misspelt = format!(
        "{}\n{personal}",
        rule("'p__write'", "require.pth.maxLength = 1")
    );
    let app = Setup::new()
        .config(settings(&peer, &misspelt))
        .start()
        .await;
    assert_has(
        tool_error(&app.view("", "devs").call("p__write", json!({})).await),
        "Not allowed",
    );
}

#[tokio::test]
async fn a_stale_exclusion_in_an_editors_file_only_warns() {
    let peer = files().await;
    let servers =
        json!({ "mcpServers": { "u": { "url": peer.url, "disabledTools": ["gone", "write"] } } });
    let setup = Setup::new().file("mcp.json", servers.to_string());
    let app = setup.set("server.mcp_config", "mcp.json").start().await;
    assert_eq!(listed(&app.view("", "")).await, "read status");
    app.process
        .logged(&["WARN", "!gone", "matches no tool"])
        .await;
}

#[tokio::test]
async fn a_misspelt_argument_of_a_built_in_tool_withholds_it() {
    let app = Setup::new()
        .config("rules = [{ tools = ['calculator'], pin.c = 1 }]")
        .start()
        .await;
    assert_has(tool_error(&app.rpc(&sum(1)).await), "Not allowed");
    assert_has(
        app.reply(app.get("/console/api/warnings"))
            .await
            .to_string(),
        "withheld",
    );
    assert_eq!(app.setup.run(&["check", "--upstreams"]).await.code, 1);
}

#[tokio::test]
async fn an_upstream_with_no_prefix_does_not_excuse_a_mistaken_one() {
    let peer = files().await;
    let other = Peer::start().await;
    let bare = format!("upstreams.bare = {{ url = '{}', prefix = '' }}", other.url);
    for written in ["'write'", "'u_write'"] {
        let more = format!("{}\n{bare}", rule(written, "confirm = true"));
        let app = Setup::new().config(settings(&peer, &more)).start().await;
        assert_eq!(listed(&app.view("", "devs")).await, "read status");
    }
}

#[tokio::test]
async fn another_upstreams_outage_opens_no_tool_whose_argument_is_misspelt() {
    let peer = files().await;
    let more = rule("'u__*', 'down__*'", "pin.pth = '/srv'");
    let more = format!("{more}\nupstreams.down.url = '{NOWHERE}'");
    let app = Setup::new().config(settings(&peer, &more)).start().await;
    assert_eq!(listed(&app.view("", "devs")).await, "status");
}

#[tokio::test]
async fn an_address_or_a_group_that_no_caller_would_have_is_refused() {
    let oauth =
        format!("oauth = {{ issuer = '{NOWHERE}', resource = '{RESOURCE}', groups.devs = {{}} }}");
    for (caller, more, code) in [
        ("ip:127.0.0.0/8", "", 2),
        ("ip:localhost", "", 2),
        ("ip:2001:db8::1", "", 2),
        ("ip:2001:db8::/64", "", 0),
        ("ip:10.*", "", 0),
        ("group:dev", &oauth, 2),
        ("group:finance", &oauth, 0),
    ] {
        let toml = format!(
            "rules = [{{ tools = ['chat'], callers = ['{caller}'], confirm = true }}]\n{more}"
        );
        let checked = Setup::new().config(toml).run(&["check"]).await;
        assert_eq!(checked.code, code, "{caller}: {}", checked.stderr);
    }
}

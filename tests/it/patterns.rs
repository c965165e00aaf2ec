//! Lists of tools in the settings, and whose names are whose.

use crate::support::*;

async fn assert_unknown(app: &App, token: &str, tool: &str) {
    let reply = app
        .reply(app.post_as(token, &call(1, tool, json!({}))))
        .await;
    assert_has(reply["error"].to_string(), "Unknown tool");
}

fn key(name: &str, tools: &str) -> String {
    format!("[keys.{name}]\ntoken = '{name}'\ntools = {tools}\n")
}

#[tokio::test]
async fn a_grant_leaves_out_what_it_excludes() {
    let peer = Peer::start().await;
    peer.add_tool(tool("drop.all"));
    let keys = key("a", "['!u__re*', 'u__*', '! u__drop.all']") + &key("b", "['!u__reply']");
    let app = Setup::new().config(peer.as_url("u") + &keys).start().await;
    assert_eq!(
        app.listed("a", "tools").await,
        ["u__echo", "u__count", "u__hang", "u__ask"]
    );
    assert_eq!(app.listed("b", "tools").await, [""; 0]);
    assert_unknown(&app, "a", "u__reply").await;
    assert_unknown(&app, "a", "u__drop_all").await;
    assert!(peer.sent("tools/call").is_empty());
    app.process.logged(&["keys.b.tools grants nothing"]).await;
}

#[tokio::test]
async fn in_disabled_only_a_lone_star_means_the_built_in_tools() {
    let peer = Peer::start().await;
    let app = Setup::new().start().await;
    for (disabled, own_tools, expected) in [
        (
            "['*', 'u__*n*', 'u__reply']",
            "['*']",
            &["u__echo", "u__ask"][..],
        ),
        (
            "['*', '!chat', 'u__*', '!u__ask']",
            "['*']",
            &["chat", "u__ask"],
        ),
        ("['!chat', '!u__echo']", "['*']", &["chat", "u__echo"]),
        ("['*']", "['!*n*', '!u__re*']", &["u__echo", "u__ask"]),
    ] {
        app.reload(format!(
            "tools.disabled = {disabled}\n{}tools = {own_tools}",
            peer.as_url("u")
        ))
        .await;
        assert_eq!(app.listed("", "tools").await, expected, "{disabled}");
        assert_unknown(&app, "", "u__reply").await;
    }
}

#[tokio::test]
async fn a_pattern_that_restricts_nothing_yet_gets_only_a_warning() {
    let peer = Peer::start().await;
    let toml = format!(
        "tools.disabled = ['*__drop_*']\nrate_limit.tools = {{ serach = 1 }}\n{}tools = ['*', \
         '!*rm']\n{}",
        peer.as_url("git"),
        key(
            "k",
            "['gti__*', 'git__ehco', 'git__echo', 'calculator', '!git__h*']"
        ),
    );
    let setup = Setup::new().config(toml);
    for (words, count) in [(&["check"][..], 2), (&["check", "--upstreams"], 5)] {
        let checked = setup.run(words).await;
        let warnings = checked.stderr.matches("matches no tool").count();
        assert_eq!((checked.code, warnings), (0, count), "{}", checked.stderr);
    }
    let app = setup.start().await;
    for pattern in ["gti__*", "serach", "git__ehco", "!*rm", "*__drop_*"] {
        app.process
            .logged(&["WARN", pattern, "matches no tool"])
            .await;
    }
    assert_eq!(app.listed("k", "tools").await, ["calculator", "git__echo"]);
}

#[tokio::test]
async fn a_disabled_pattern_that_matches_a_built_in_tool_reaches_the_others_too() {
    let peer = Peer::start().await;
    peer.add_tool(tool("write_file"));
    let declared = "commands.copy_file.run = ['true']";
    let toml = format!(
        "tools.disabled = ['*file*']\n{declared}\n{}",
        peer.as_url("u")
    );
    let app = Setup::new().config(toml).start().await;
    for tool in ["file_sha256", "copy_file", "u__write_file"] {
        assert_unknown(&app, "", tool).await;
    }
    text(&app.call("u__echo", json!({})).await);
}

#[tokio::test]
async fn a_setting_that_cannot_apply_is_named() {
    for (toml, code, part) in [
        (
            "server.allowed_hosts = ['*', '!evil.test']",
            2,
            "server.allowed_hosts",
        ),
        (
            "rate_limit.tools = { '!chat' = 1 }",
            2,
            "cannot leave a tool out",
        ),
        (
            "upstreams.My-Notes.command = 'x'\nupstreams.my_notes.disabled = true",
            2,
            "does not reach",
        ),
        ("upstreams.gti.disabled = true", 0, "turns nothing off"),
        (
            "upstreams.a = { command = 'x', transport = 'sse' }",
            0,
            "upstreams.a.transport has no effect",
        ),
        (
            "upstreams.a = { url = 'http://a.test', cwd = '.' }",
            0,
            "upstreams.a.cwd has no effect",
        ),
        (
            "server.allowed_origins = ['https://*.a.test']",
            0,
            "matches nothing",
        ),
        ("files.roots = ['absent']", 0, "absent is not a folder"),
        ("auth.access_token = '$ADMIN'", 0, "needs braces"),
        (
            "auth = { access_token = 'x', allow_anonymous = true }",
            0,
            "allow_anonymous has no effect",
        ),
    ] {
        let checked = Setup::new().config(toml).run(&["check"]).await;
        assert_eq!(checked.code, code, "{toml}: {}", checked.stderr);
        assert_has(checked.stderr, part);
    }
}

#[tokio::test]
async fn no_other_upstream_gets_the_calls_under_a_default_prefix() {
    let owner = Peer::start().await;
    let other = Peer::start().await;
    other.add_tool(tool("u__echo"));
    other.add_tool(tool("u__more"));
    let toml = other.as_url("a") + "prefix = ''\n" + &owner.as_url("u");
    let app = Setup::new()
        .config(key("k", "['u__*']") + &toml)
        .start()
        .await;
    assert_eq!(app.listed("k", "tools").await.len(), 5);
    text(
        &app.reply(app.post_as("k", &call(1, "u__echo", json!({}))))
            .await,
    );
    assert_eq!(
        (
            owner.sent("tools/call").len(),
            other.sent("tools/call").len()
        ),
        (1, 0)
    );
    app.process
        .logged(&["u__more", "falls under the prefix of upstream u"])
        .await;

    app.reload(key("k", "['u__*']") + &toml + "disabled = true")
        .await;
    assert_unknown(&app, "k", "u__echo").await;
}

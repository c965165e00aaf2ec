use crate::support::*;

const CHECK: [&str; 3] = ["check", "--mcp-config", "mcp.json"];

#[tokio::test]
async fn each_editors_file_is_read_as_it_is_saved() {
    let (child, web) = (Peer::start().await, Peer::start().await);
    for key in ["mcpServers", "servers"] {
        let file = r#"// Mine
            { "inputs": [], "KEY": {
                /* local */ "My Notes": { "type": "stdio", "command": "bash", "args": ["-c", "echo $A$B$C >seen; SCRIPT",],
                    "env": { "A": "${env:SHARED}", "B": 1.10 }, "envFile": "${workspaceFolder}/more.env", "autoApprove": [], },
                "web": { "type": "streamableHttp", "url": "URL", "headers": { "X-Key": "${SHARED}" }, "timeout": 60, "colour": 1 },
                "off": { "command": "${UNSET}", "disabled": true },
                "self": { "command": "toolgate", "args": ["--mcp-config", "./mcp.json"] },
            } }"#;
        let file = format!(
            "\u{feff}{}",
            file.replace("KEY", key).replace("SCRIPT", &child.script).replace("URL", &web.url).replace('\n', "\r\n")
        );
        let setup =
            Setup::new().env("SHARED", "s").file("mcp.json", file).file("more.env", "C=c").set("tools.disabled", "*");
        let app = setup.start_with(&["--port", "0", "--mcp-config", "mcp.json"]).await;
        let tools = app.listed("", "tools").await;
        assert_eq!((tools.len(), tools[0].as_str(), tools[5].as_str()), (10, "My_Notes__echo", "web__echo"));
        assert_eq!(std::fs::read_to_string(app.setup.path("seen")).unwrap(), "s1.10c\n");
        app.process.logged(&["web.colour is not known"]).await;
        app.process.logged(&["self is this gateway itself"]).await;
    }
}

#[tokio::test]
async fn mistakes_are_named() {
    for (servers, part) in [
        (r#""a": { "command": "${env:API_KEY}" }"#, "a: the variable API_KEY is not set"),
        (r#""a": { "command": "x", "env": { "K": "${input:key}" } }"#, "asks VS Code"),
        (r#""a": { "command": "x" }, "a": { "command": "y" }"#, "\"a\" is given twice"),
        ("\"a\": {\n\"command\": \"x\" \"args\": [] }", "line 2"),
        (r#""a": { "command": "x", "url": "http://a.test" }"#, "exactly one of command and url"),
        (r#""a": { "command": "x", "args": "a,b" }"#, "args must be a list"),
        (r#""a": { "url": "a.test", "type": "ws" }"#, "a.transport"),
        (r#""a": { "command": "x", "disabledTools": ["rm"] }"#, "disabledTools"),
        (r#""both": { "command": "x" }"#, "also in [upstreams]"),
    ] {
        let setup = Setup::new()
            .config("[upstreams.both]\ncommand = 'x'")
            .file("mcp.json", format!("{{\"mcpServers\":{{{servers}}}}}"));
        let done = setup.run(&CHECK).await;
        assert!(
            done.code == 2 && done.stderr.starts_with("mcp.json: ") && done.stderr.contains(part),
            "{}",
            done.stderr
        );
    }
    assert_has(Setup::new().file("mcp.json", "{}").run(&CHECK).await.stderr, "mcpServers");
    assert_has(Setup::new().set("upstreams.a.env.KEY", "x").run(&["check"]).await.stderr, "only from a file");
    let open = Setup::new().set("upstreams.a.command", "x").run(&["check", "--host", "0.0.0.0"]).await;
    assert!(open.code == 2 && open.stderr.contains("auth.allow_anonymous"));
}

#[tokio::test]
async fn check_starts_nothing_and_shows_no_secret() {
    let servers = json!({ "mcpServers": {
        "a": { "command": "touch", "args": ["started", "${S}", "postgres://me:hunter@db/x", "--api-key", "hunter", "TOKEN=hunter"], "env": { "K": "hunter" } },
        "b": { "url": "https://me:hunter@b.test/${S}/mcp?key=hunter", "headers": { "Authorization": "hunter" } },
    } });
    let setup = Setup::new()
        .env("S", "hunter")
        .file("mcp.json", servers.to_string())
        .config("[keys.k]\ntoken = 'hunter'\ntools = []");
    let done = setup.run(&CHECK).await;
    assert_has(&done.stdout, "b.test/${S}/mcp");
    assert_lacks(done.stdout + &done.stderr, "hunter");
    assert!(!setup.path("started").exists());
}

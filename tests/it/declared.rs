//! The commands and requests that the settings declare.

use crate::support::*;

/// Prints each of its words in brackets.
const WORDS: &str = r#"
[commands.words]
description = "Prints its words"
run = ["printf", "[%s]", "{text}", "--count={count}", "--level={level}", "{mode}"]
read_only = true
arguments.text = { type = "string", maxLength = 50 }
arguments.count = { type = "integer", minimum = 1, default = 3 }
arguments.level = { type = "number", optional = true }
arguments.mode = { enum = ["-a", "-b"], optional = true }
"#;

/// A command `run` that is this shell script.
fn script(text: &str, more: &str) -> Setup {
    let config = format!("[commands.run]\ndescription = 'Runs'\nrun = ['sh', 'run.sh']\n{more}");
    Setup::new().file("run.sh", text).config(config)
}

#[tokio::test]
async fn a_value_is_one_word_and_never_an_option() {
    let app = Setup::new().config(WORDS).start().await;
    let printed = async |arguments| text(&app.call("words", arguments).await);
    let odd = "a b; $(id) ${HOME} {count} '\"\n";
    assert_eq!(
        printed(json!({ "text": odd })).await,
        format!("[{odd}][--count=3]")
    );
    let all = json!({ "text": "", "count": "2", "level": -1.5, "mode": "-b" });
    assert_eq!(printed(all).await, "[][--count=2][--level=-1.5][-b]");

    for (arguments, why) in [
        (json!({}), "Missing argument `text`"),
        (json!({ "text": "--help" }), "cannot start with -"),
        (json!({ "text": "a\0" }), "no NUL"),
        (json!({ "text": "a".repeat(51) }), "longer than 50"),
        (
            json!({ "text": "a", "count": 0 }),
            "Invalid argument `count`",
        ),
        (
            json!({ "text": "a", "mode": "-c" }),
            "Invalid argument `mode`",
        ),
    ] {
        assert_has(tool_error(&app.call("words", arguments).await), why);
    }
    let tool = app.tool("words").await;
    assert_eq!(tool["inputSchema"]["required"], json!(["text"]));
    assert_eq!(
        tool["inputSchema"]["properties"]["level"],
        json!({ "type": "number" })
    );
    assert_eq!(tool["annotations"]["readOnlyHint"], true);
}

#[tokio::test]
async fn a_command_gets_its_stdin_env_and_folder_and_nothing_of_ours() {
    let more = "stdin = '<{text}>'\nenv = { Own = '${GIVEN}', Text = '{text}' }\ncwd = '.'\narguments.text = {}";
    let setup = script("cat; echo; env; ls", more)
        .env("GIVEN", "{text}")
        .with_token();
    let app = setup.start().await;
    let printed = text(&app.call("run", json!({ "text": "é" })).await);
    for part in ["<é>\n", "Own={text}\n", "Text=é\n", "run.sh"] {
        assert_has(&printed, part);
    }
    assert_lacks(&printed, TOKEN);
    assert_lacks(&printed, "GIVEN");
}

#[tokio::test]
async fn a_failure_gives_the_status_and_the_end_of_stderr() {
    let failing = "seq 100000 >&2; echo \"bad $KEY\" >&2; exit 3";
    let app = script(failing, "env = { KEY = 'a-secret-key' }")
        .start()
        .await;
    let error = tool_error(&app.call("run", json!({})).await);
    assert!(error.starts_with("The command failed with exit status 3") && error.len() < 2200);
    assert!(error.ends_with("100000\nbad [masked:secret]"), "{error}");
    app.process.logged(&["tool_error", "exit status 3"]).await;
}

#[tokio::test]
async fn the_whole_process_group_ends_with_the_call() {
    let waiting = "sleep 600 & echo $! > new; mv new pid; [ -e finish ] || wait; echo '{\"a\":1}'";
    let app = script(waiting, "timeout_secs = 2").start().await;
    let pid = app.setup.path("pid");
    let has_ended = async || {
        eventually("its end", async || (!is_running(&pid)).then_some(())).await;
        std::fs::remove_file(&pid).unwrap();
    };
    assert_has(
        tool_error(&app.call("run", json!({})).await),
        "commands.run.timeout_secs",
    );
    has_ended().await;

    app.reload("[commands.run]\nrun = ['sh', 'run.sh']\ntimeout_secs = 600")
        .await;
    tokio::select! {
        reply = app.call("run", json!({})) => panic!("{reply}"),
        () = eventually("its start", async || pid.exists().then_some(())) => {}
    }
    has_ended().await;

    app.setup.write("finish", "");
    assert_eq!(
        app.call("run", json!({})).await["result"]["structuredContent"],
        json!({ "a": 1 })
    );
    has_ended().await;
}

#[tokio::test]
async fn output_is_limited_and_calls_take_turns() {
    let app = script("yes", "[server]\nmax_result_bytes = 100000")
        .start()
        .await;
    assert_has(
        tool_error(&app.call("run", json!({})).await),
        "server.max_result_bytes",
    );

    let app = script(
        "head -c 60000 /dev/zero",
        "[server]\nmax_result_bytes = 100000",
    )
    .start()
    .await;
    let reply = app.call("run", json!({})).await;
    assert_eq!(
        reply["result"]["content"][0]["resource"]["blob"],
        "A".repeat(80_000)
    );

    let alone = "mkdir lock && sleep 0.05 && rmdir lock && echo alone";
    let app = script(alone, "max_in_flight = 1").start().await;
    let replies = futures_util::future::join_all((0..8).map(|_| app.call("run", json!({})))).await;
    assert!(replies.iter().all(|reply| text(reply) == "alone\n"));
}

#[tokio::test]
async fn a_requests_values_are_encoded_for_their_places() {
    let server = answering(typed("application/json", r#"{"ok":true}"#)).await;
    let config = format!(
        r#"
        [requests.note]
        description = "Adds a note"
        url = "{}/tickets/{{id}}/notes?by={{text}}"
        query = {{ tag = "{{tags}}", page = "{{page}}" }}
        headers = {{ Authorization = "Bearer ${{KEY}}", X-Note = "{{id}}" }}
        json = {{ text = "Said: {{text}}", tags = "{{tags}}", page = "{{page}}", fixed = 1.5 }}
        arguments.id = {{ type = "string" }}
        arguments.text = {{ type = "string" }}
        arguments.tags = {{ type = "array", default = [1, "a"] }}
        arguments.page = {{ type = "integer", optional = true }}
        "#,
        server.uri()
    );
    let app = Setup::new()
        .env("KEY", "a-secret-key")
        .config(config)
        .start()
        .await;
    let reply = app
        .call("note", json!({ "id": "a/b", "text": "\"&x=#" }))
        .await;
    assert_eq!(reply["result"]["structuredContent"], json!({ "ok": true }));
    let sent = last_request(&server).await;
    assert_eq!(
        (sent.method.as_str(), sent.url.path()),
        ("POST", "/tickets/a%2Fb/notes")
    );
    assert_eq!(sent.url.query(), Some("by=%22%26x%3D%23&tag=1&tag=a"));
    assert_eq!(header(&sent, "authorization"), "Bearer a-secret-key");
    let expected = json!({ "text": "Said: \"&x=#", "tags": [1, "a"], "fixed": 1.5 });
    assert_eq!(sent.body_json::<Value>().unwrap(), expected);

    for (id, why) in [("..", "Invalid argument `id`"), ("a\nB: c", "no line end")] {
        assert_has(
            tool_error(&app.call("note", json!({ "id": id, "text": "a" })).await),
            why,
        );
    }
    assert_eq!(server.received_requests().await.unwrap().len(), 1);
}

#[tokio::test]
async fn grants_limits_and_reloads_apply() {
    let access = "[keys.all]\ntoken = 'all'\ntools = ['*']\n[keys.other]\ntoken = 'other'\ntools = ['chat']\n\
                  [rate_limit]\ntools = { words = 1 }\n[tools]\ndisabled = ['*']\n";
    let app = Setup::new()
        .config(format!("{access}{WORDS}"))
        .start()
        .await;
    assert_eq!(app.listed("all", "tools").await, ["words"]);
    assert!(app.listed("other", "tools").await.is_empty());
    let words = async || {
        app.reply(app.post_as("all", &call(1, "words", json!({ "text": "a" }))))
            .await
    };
    text(&words().await);
    assert_has(tool_error(&words().await), "Rate limit exceeded");
    app.reload(format!(
        "{access}{}",
        WORDS.replace("commands.words", "commands.fetch")
    ))
    .await;
    assert_eq!(app.listed("all", "tools").await, ["fetch"]);
}

#[tokio::test]
async fn a_declaration_that_cannot_work_is_named() {
    let command = |more: &str| format!("[commands.a]\ndescription = 'A'\n{more}");
    let with_schema =
        |schema: &str| command(&format!("run = ['echo', '{{b}}']\narguments.b = {schema}"));
    let request =
        |more: &str| format!("[requests.a]\ndescription = 'A'\narguments.b = {{}}\n{more}");
    for (config, code, why) in [
        (command(""), 2, "give run"),
        (
            command("run = ['echo', '{b}']"),
            2,
            "{b} is not among its arguments",
        ),
        (
            command("run = ['{b}']\narguments.b = {}"),
            2,
            "takes no argument",
        ),
        (command("run = ['echo']\ntimeout = 1"), 2, "unknown setting"),
        (
            command("run = ['echo']\n[server]\nhost = '0.0.0.0'"),
            2,
            "auth.allow_anonymous",
        ),
        (
            with_schema("{ maxLenght = 1 }"),
            2,
            "\"maxLenght\" is not a keyword",
        ),
        (
            with_schema("{ type = 'text' }"),
            2,
            "not a valid JSON Schema",
        ),
        (
            with_schema("{ type = 'integer', default = 'a' }"),
            2,
            "its default does not fit",
        ),
        (
            "[commands.fetch]\nrun = ['echo']".into(),
            2,
            "a built-in tool has that name",
        ),
        (
            "tools.disabled = ['fetch']\n[commands.fetch]\nrun = ['echo']".into(),
            2,
            "would disable this one too",
        ),
        (
            "tools.disabled = ['*', '!chat']\n[commands.fetch]\nrun = ['echo']".into(),
            0,
            "commands.fetch: ready",
        ),
        (
            command("run = ['du', '--exclude', '{b}', '/srv']\narguments.b.optional = true"),
            2,
            "--exclude could take the next word",
        ),
        (
            command("run = ['du', '-s', '--', '{b}', '/srv']\narguments.b.optional = true"),
            0,
            "commands.a: ready",
        ),
        (
            request("url = 'http://{b}/'"),
            2,
            "in the path or the query only",
        ),
        (
            request("url = 'http://a.test/{b}'\nmethod = 'GTE'"),
            2,
            "method: expected one of",
        ),
        (
            command("run = ['./missing.sh']"),
            1,
            "./missing.sh is not found",
        ),
        (
            command("run = ['config/toolgate.toml']"),
            1,
            "is not executable",
        ),
        (
            "[commands.u__a]\nrun = ['echo']\n[upstreams.u]\ncommand = 'u'\ndisabled = true".into(),
            1,
            "prefix of upstream u",
        ),
        (
            command("run = ['sh', '-c', 'echo {b}']\narguments.b = {}"),
            2,
            r#""sh", "{b}"]"#,
        ),
        (
            request("url = 'http://a.test/'"),
            0,
            "arguments.b is not used",
        ),
    ] {
        let checked = Setup::new()
            .config(&config)
            .run(&["check", "--upstreams"])
            .await;
        let report = checked.stdout + &checked.stderr;
        assert_eq!(checked.code, code, "{config}\n{report}");
        assert_has(report, why);
    }
}

#[tokio::test]
async fn check_shows_the_declarations_without_their_secrets() {
    let request = "[requests.a]\nurl = 'http://a.test/?key=s3cret-1'\nheaders = { A = 's3cret-2' }\n\
                   json = { password = 's3cret-3' }\n[commands.b]\nrun = ['echo', '--token', 's3cret-4']";
    let checked = Setup::new()
        .config(format!("{request}{WORDS}"))
        .run(&["check"])
        .await;
    assert_lacks(&checked.stdout, "s3cret");
    let shown: toml::Table = checked.stdout.parse().unwrap();
    assert_eq!(
        shown["commands"]["words"]["arguments"]["count"]["default"],
        3.into()
    );
}

#[tokio::test]
async fn a_script_that_cannot_start_is_named() {
    use std::os::unix::fs::PermissionsExt;

    for (text, why) in [
        ("#!/bin/sh\r\necho", "Windows line ends"),
        ("echo", "#!/bin/sh"),
    ] {
        let setup = Setup::new()
            .file("a.sh", text)
            .config("[commands.a]\nrun = ['./a.sh']");
        std::fs::set_permissions(setup.path("a.sh"), PermissionsExt::from_mode(0o755)).unwrap();
        assert_has(setup.run(&["check", "--upstreams"]).await.stdout, why);
    }
}

#[tokio::test]
async fn an_unknown_argument_stops_the_command() {
    let app = script("touch ran", "arguments.older_than = { optional = true }");
    let app = app.start().await;
    let refusal = tool_error(&app.call("run", json!({ "olderThan": "7" })).await);
    assert_has(
        refusal,
        "`olderThan`, so nothing was done. The nearest is `older_than`",
    );
    assert!(!app.setup.path("ran").exists());
    text(
        &app.call("run", json!({ "toolCallId": "1", "chatInput": "hi" }))
            .await,
    );
    assert!(app.setup.path("ran").exists());
}

#[tokio::test]
async fn the_safe_form_of_a_script_takes_a_value_as_data() {
    let config = r#"[commands.show]
        run = ["sh", "-c", "printf %s \"$1\"", "sh", "{text}"]
        arguments.text = {}"#;
    let app = Setup::new().config(config).start().await;
    let code = "a; touch ran $(touch ran)";
    assert_eq!(text(&app.call("show", json!({ "text": code })).await), code);
    assert!(!app.setup.path("ran").exists());
}

use crate::support::*;

async fn in_force(setup: &Setup, args: &[&str]) -> Value {
    let checked = setup.run(&[&["check"], args].concat()).await;
    assert_eq!(checked.code, 0, "{}", checked.stderr);
    toml::from_str(&checked.stdout).unwrap()
}

async fn mistakes(setup: Setup) -> String {
    let started = setup.run(&["--port", "0"]).await;
    assert_eq!(
        (started.code, started.stdout.as_str()),
        (2, ""),
        "{}",
        started.stderr
    );
    started.stderr
}

#[tokio::test]
async fn later_sources_win_and_blank_is_unset() {
    let port =
        async |setup: &Setup, args: &[&str]| in_force(setup, args).await["server"]["port"].clone();
    let setup = Setup::new();
    assert_eq!(port(&setup, &[]).await, 8000);
    let setup = setup.config("\u{feff}[server]\r\nport = 1\r\n");
    assert_eq!(port(&setup, &[]).await, 1);
    let setup = setup
        .file(".env", "\u{feff}TOOLGATE__SERVER__PORT=2\r\n")
        .env("PORT", " ")
        .env("TOOLGATE_PORT", "tcp://x");
    assert_eq!(port(&setup, &[]).await, 2);
    let setup = setup.env("PORT", 3);
    assert_eq!(port(&setup, &[]).await, 3);
    assert_eq!(port(&setup, &["--port", "4"]).await, 4);
}

#[tokio::test]
async fn the_shipped_files_hold_the_defaults() {
    let shipped = Setup::new().config(include_str!("../../config/toolgate.toml"));
    let shipped = shipped.file(".env", include_str!("../../.env.example"));
    let defaults = in_force(&Setup::new(), &[]).await;
    assert_eq!(in_force(&shipped, &[]).await, defaults);
    for key in defaults
        .as_object()
        .unwrap()
        .values()
        .filter_map(Value::as_object)
        .flat_map(|section| section.keys())
    {
        assert_has(include_str!("../../config/toolgate.toml"), key);
    }
}

#[tokio::test]
async fn a_token_stays_text() {
    for token in ["007", "true", "1e3", "a,b"] {
        let app = Setup::new().set("auth.access_token", token).start().await;
        assert_eq!(app.status(app.post_as(token, &sum(1))).await, 200);
        assert_eq!(app.status(app.post_as("7", &sum(1))).await, 401);
    }
}

#[tokio::test]
async fn every_mistake_is_named_at_once() {
    let setup = Setup::new()
        .config("[server]\nprot = 1\nmax_batch = 1.5\ntrusted_proxies = ['x']\n[loog]\n");
    let message = mistakes(
        setup
            .set("rate_limit.per_minute", "on")
            .env("MCP_TRANSPORT", "sse"),
    )
    .await;
    for key in [
        "server.prot",
        "server.max_batch",
        "server.trusted_proxies",
        "loog",
        "rate_limit.per_minute",
        "server.transport",
    ] {
        assert_has(&message, key);
    }
    let message = mistakes(
        Setup::new()
            .set("tools.timeout_secs", 0)
            .set("search.provider", "brave"),
    )
    .await;
    assert_eq!(
        message,
        "search.provider: this provider needs BRAVE_API_KEY\ntools.timeout_secs: must be at least \
         1\n"
    );
}

#[tokio::test]
async fn a_file_that_cannot_be_parsed_stops_the_start_and_is_not_quoted() {
    for (name, content) in [
        (".env", &b"PORT=1\nACCESS_TOKEN=hunter two\n"[..]),
        (".env", b"PORT=1\nACCESS_TOKEN='hunter\n"),
        (".env", b"PORT=1\nACCESS_TOKEN=$hunter\n"),
        (".env", b"PORT=1\nACCESS_TOKEN: hunter\n"),
        ("config/toolgate.toml", b"[auth]\naccess_token = hunter\n"),
    ] {
        let message = mistakes(Setup::new().file(name, content)).await;
        assert_has(&message, &format!("{name}: line 2"));
        assert_lacks(&message, "hunter");
    }
    assert_has(
        mistakes(Setup::new().file(".env", b"\xff\xfeA\0=\0")).await,
        "UTF-8",
    );
    assert_has(
        Setup::new().run(&["--env-file", "absent"]).await.stderr,
        "cannot read absent",
    );
}

#[tokio::test]
async fn a_parent_folders_env_is_not_read() {
    let setup = Setup::new()
        .file(".env", "PORT=1")
        .file("inner/.env/pyvenv.cfg", "");
    let output = setup
        .command(&["check"])
        .current_dir(setup.path("inner"))
        .output()
        .await
        .unwrap();
    assert_has(String::from_utf8(output.stdout).unwrap(), "port = 8000");
}

#[tokio::test]
async fn check_hides_secrets() {
    let setup = Setup::new()
        .env("ACCESS_TOKEN", "hunter")
        .env("HF_TOKEN", "hunter")
        .env("SERPER_API_KEY", "hunter");
    let shown = in_force(
        &setup.env("SEARXNG_URL", "https://me:hunter@search.test/x?key=hunter"),
        &[],
    )
    .await;
    assert_lacks(shown.to_string(), "hunter");
    assert_eq!(
        shown["search"]["searxng_url"],
        "https://(hidden)@search.test/x?(hidden)"
    );
}

#[tokio::test]
async fn a_callers_value_without_its_dollar_is_refused() {
    let upstream = format!("[upstreams.notes]\nurl = '{NOWHERE}'\n");
    for (toml, meant) in [
        ("headers.X-User = '{caller.name}'", "caller.name"),
        ("headers.X-User = '$caller.id'", "caller.id"),
        (
            "[[rules]]\ntools = ['notes__*']\npin.owner = '${caller.id}/{caller.vars.team}'",
            "caller.vars.team",
        ),
    ] {
        let told = mistakes(Setup::new().config(upstream.clone() + toml)).await;
        assert_has(told, &format!("write ${{{meant}}}"));
    }
}

#[tokio::test]
async fn a_mistyped_key_is_told_its_spelling() {
    let settings = "server = { prot = 1, colour = 1 }\n[rules]\ntools = ['chat']";
    let told = mistakes(Setup::new().config(settings)).await;
    assert_has(&told, "unknown setting `prot`. Did you mean `port`?");
    assert_has(&told, "unknown setting `colour`, expected one of `host`");
    assert_has(&told, "[[rules]]");
}

#[tokio::test]
async fn a_variable_with_single_underscores_is_named_in_every_section() {
    let sections = Setup::new().run(&["schema"]).await.stdout;
    let sections: Value = sections.parse().unwrap();
    for section in sections["properties"].as_object().unwrap().keys() {
        let section = section.to_uppercase();
        let setup = Setup::new().env(&format!("TOOLGATE_{section}_ENABLED"), true);
        let told = setup.run(&["check"]).await.stderr;
        assert_has(told, &format!("TOOLGATE__{section}__ENABLED"));
    }
}

#[tokio::test]
async fn the_total_limit_of_a_call_holds_as_it_is_written() {
    for (written, expected) in [("max_timeout_secs = 3600", 3600), ("", 7200)] {
        let toml = format!("[upstreams.u]\ncommand = 'u'\ntimeout_secs = 7200\n{written}");
        let shown = Setup::new().config(toml).run(&["check"]).await.stdout;
        assert_has(shown, &format!("max_timeout_secs = {expected}"));
    }
}

#[tokio::test]
async fn a_no_break_space_in_the_file_is_named() {
    let checked = Setup::new().config("[server]\nport =\u{a0}8123\n");
    let checked = checked.run(&["check"]).await;
    assert_eq!(checked.code, 2);
    assert_has(
        checked.stderr,
        "line 2 is not valid TOML: it holds a no-break space",
    );
}

//! Secrets from variables and files, and keeping them out of what we pass on.

use crate::support::*;

const SECRET: &str = "hunter2/hunter2+hunter2";

async fn assert_token_is(app: &App, token: &str, not: &str) {
    assert_eq!(app.status(app.post_as(token, &sum(1))).await, 200);
    assert_eq!(app.status(app.post_as(not, &sum(1))).await, 401);
}

async fn mistake(setup: Setup) -> String {
    let started = setup.run(&["--port", "0"]).await;
    assert_eq!(started.code, 2, "{}", started.stderr);
    started.stderr
}

#[tokio::test]
async fn a_reference_gives_its_value_and_is_never_the_token() {
    let toml = "[auth]\naccess_token = '${ADMIN}'\n[keys.k]\ntoken = '${file:${DIR}/key}'\ntools \
                = ['${TOOL}']";
    let setup = Setup::new()
        .env("ADMIN", TOKEN)
        .env("DIR", "run")
        .env("TOOL", "calculator");
    let app = setup.file("run/key", "first\n").config(toml).start().await;
    assert_token_is(&app, TOKEN, "${ADMIN}").await;
    assert_token_is(&app, "first", "${file:${DIR}/key}").await;

    app.setup.write("run/key", "second\n");
    app.reload(toml).await;
    assert_token_is(&app, "second", "first").await;
}

#[tokio::test]
async fn a_reference_that_gives_nothing_stops_the_start() {
    for (token, part) in [
        ("${ADMIN}", "the variable ADMIN is not set"),
        ("${ADMIN:-}", "expands to nothing"),
        ("${ADMIN", "not closed"),
        ("${file:absent}", "cannot read absent"),
        ("${file:empty}", "empty is empty"),
    ] {
        let message = mistake(
            Setup::new()
                .file("empty", "\r\n")
                .config(format!("auth.access_token = '{token}'")),
        )
        .await;
        assert_has(&message, "auth.access_token: ");
        assert_has(&message, part);
    }
}

#[tokio::test]
async fn a_token_file_gives_the_same_token_however_it_was_saved() {
    for saved in ["a${b}", "a${b}\n", "a${b}\r\n", "\u{feff}a${b}\r\n\r\n"] {
        let app = Setup::new()
            .file("token", saved)
            .env("ACCESS_TOKEN_FILE", "token")
            .start()
            .await;
        assert_token_is(&app, "a${b}", "").await;
    }
}

#[tokio::test]
async fn a_token_file_that_cannot_be_used_stops_the_start() {
    let setup = || Setup::new().env("ACCESS_TOKEN_FILE", "token");
    assert_has(
        mistake(setup()).await,
        "ACCESS_TOKEN_FILE: cannot read token",
    );
    assert_has(
        mistake(setup().file("token", " \n")).await,
        "token is empty",
    );
    assert_has(
        mistake(setup().file("token", "a\nb\n")).await,
        "printable ASCII",
    );
    assert_has(
        mistake(setup().file("token", "a").file(".env", "ACCESS_TOKEN=b")).await,
        "both set",
    );
    assert_has(
        mistake(Setup::new().env("HF_TOKEN_FILE", "absent")).await,
        "HF_TOKEN_FILE",
    );
}

#[tokio::test]
async fn a_misnamed_token_does_not_leave_the_server_open() {
    for name in [
        "TOOLGATE_ACCESS_TOKEN",
        "access_token",
        "TOOLGATE_AUTH__ACCESS_TOKEN",
        "ACCESS_TOKEN_PATH",
    ] {
        assert_has(
            mistake(Setup::new().env(name, TOKEN)).await,
            &format!("{name} is not read"),
        );
    }
    let checked = Setup::new()
        .env("TOOLGATE_TOOLS_DISABLED", "*")
        .run(&["check"])
        .await;
    assert_has(checked.stderr, "TOOLGATE__TOOLS__DISABLED");
}

#[tokio::test]
async fn an_upstreams_errors_lose_our_credential() {
    let peer = Peer::start().await;
    let toml = peer.as_url("u") + "headers = { Authorization = 'Bearer ${KEY}' }";
    let app = Setup::new().env("KEY", SECRET).config(toml).start().await;
    let said = format!("{}{SECRET} is wrong", "x".repeat(290));
    let error = json!({ "code": 1, "message": said, "data": { "sent": [SECRET] } });
    let failed = json!({ "isError": true, "content": [{ "type": "text", "text": said }] });
    let mut replies = Vec::new();
    for (member, value) in [("error", &error), ("result", &failed)] {
        let answering = async {
            let call = peer.next_call().await;
            call.out
                .send(json!({ "jsonrpc": "2.0", "id": call.message["id"], member: value }));
        };
        replies.push(tokio::join!(app.call("u__hang", json!({})), answering).0);
    }
    peer.memory.lock().refusal = Some(error);
    replies.push(app.call("u__echo", json!({})).await);
    for reply in replies {
        assert_has(reply.to_string(), "x[masked:secret]");
        assert_lacks(reply.to_string(), "hunter");
    }
}

#[tokio::test]
async fn a_childs_stderr_loses_its_secrets() {
    let script = r#"printf "%4090s" "" | tr " " x >&2; echo "$A" >&2; echo "bad $A $B $1 in $NODE_ENV" >&2; exit 1"#;
    let toml = format!(
        "[upstreams.u]\ncommand = 'bash'\nargs = ['-c', '{script}', '--api-key', 'hunter-argument']\n\
         env = {{ A = '${{KEY}}', B = 'db://me:hunter-password@db', NODE_ENV = 'production' }}"
    );
    let checked = Setup::new()
        .env("KEY", SECRET)
        .env("RUST_LOG", "info")
        .config(toml)
        .run(&["check", "--upstreams"])
        .await;
    assert_eq!(checked.code, 1);
    for output in [checked.stdout, checked.stderr] {
        assert_has(
            &output,
            "bad [masked:secret] db://me:[masked:secret]@db [masked:secret] in production",
        );
        assert_lacks(&output, "hunter");
    }
}

use crate::support::*;

const SHIPPED: &str = include_str!("../../config/toolgate.toml");

#[tokio::test]
async fn completions_and_the_schema_need_no_valid_settings() {
    let setup = Setup::new().config("[server]\nprot = 1");
    for shell in ["bash", "zsh", "fish"] {
        let script = setup.run(&["completions", shell]).await;
        assert_eq!(script.code, 0, "{}", script.stderr);
        assert_has(&script.stdout, "mcp-config");
        assert_lacks(&script.stdout, "reap");
    }
    assert_eq!(setup.run(&["schema"]).await.code, 0);
    let unknown = setup.run(&["completions", "bsah"]).await;
    assert_eq!(unknown.code, 2);
    assert_has(unknown.stderr, "bash");
}

#[tokio::test]
async fn the_schema_and_check_agree() {
    let schema = SettingsSchema::printed().await;
    let cases = [
        (SHIPPED, None),
        ("server.port = '${N}'\nconsole.chat = '${N}'", None),
        ("log.format = '${FORMAT:-json}'", None),
        (
            "keys.a = { token = 'x', tools = [], expires = 2099-01-01 }",
            None,
        ),
        (
            "[[rules]]\ntools = ['chat']\npin = { a = [1, { b = 2 }] }",
            None,
        ),
        ("server.prot = 1", Some("/server")),
        ("server.port = 70000", Some("/server/port")),
        ("server.port = 'eighty'", Some("/server/port")),
        ("server.max_batch = 0", Some("/server/max_batch")),
        ("log.format = 'yaml'", Some("/log/format")),
        ("audit.enabled = 'maybe'", Some("/audit/enabled")),
        ("keys.a.token = 'x'", Some("/keys/a")),
        (
            "upstreams.a = { command = 'x', traces = 1 }",
            Some("/upstreams/a"),
        ),
        (
            "upstreams.a = { url = 'http://a', oauth.scope = [] }",
            Some("/upstreams/a/oauth"),
        ),
        (
            "commands.a = { run = ['x'], arguments.b = 'string' }",
            Some("/commands/a/arguments/b"),
        ),
    ];
    for (toml, misfit) in cases {
        assert_eq!(schema.misfits(toml), Vec::from_iter(misfit), "{toml}");
        let checked = Setup::new().env("N", 1).config(toml).run(&["check"]).await;
        assert_eq!(
            checked.code == 0,
            misfit.is_none(),
            "{toml}: {}",
            checked.stderr
        );
    }
}

/// Yields every setting under `table`, with its own schema.
fn settings_in(table: &Value) -> Vec<(&String, &Value)> {
    let own = table["properties"].as_object().into_iter().flatten();
    let inner = own.clone().map(|(_, schema)| schema);
    let inner = inner
        .chain(table.get("additionalProperties"))
        .chain(table.get("items"));
    own.chain(inner.flat_map(settings_in)).collect()
}

#[tokio::test]
async fn every_setting_is_described_and_stands_in_the_shipped_file() {
    let schema = SettingsSchema::printed().await;
    let settings = settings_in(&schema.json);
    assert!(settings.iter().any(|(name, _)| *name == "per_caller"));
    for (name, schema) in settings {
        assert!(schema["description"].is_string(), "{name}: {schema}");
        assert_has(SHIPPED, name);
    }
}

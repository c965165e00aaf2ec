//! Arguments in a request's path, query, headers and cookies.

use percent_encoding::percent_decode_str;

use super::*;

/// The specification's table of style examples: the place, the style, `explode`, and what is sent
/// for a string, a list and an object.
const STYLES: [(&str, &str, bool, [&str; 3]); 15] = [
    (
        "path",
        "matrix",
        false,
        [
            ";color=blue",
            ";color=blue,black,brown",
            ";color=R,100,G,200,B,150",
        ],
    ),
    (
        "path",
        "matrix",
        true,
        [
            ";color=blue",
            ";color=blue;color=black;color=brown",
            ";R=100;G=200;B=150",
        ],
    ),
    (
        "path",
        "label",
        false,
        [".blue", ".blue,black,brown", ".R,100,G,200,B,150"],
    ),
    (
        "path",
        "label",
        true,
        [".blue", ".blue.black.brown", ".R=100.G=200.B=150"],
    ),
    (
        "path",
        "simple",
        false,
        ["blue", "blue,black,brown", "R,100,G,200,B,150"],
    ),
    (
        "path",
        "simple",
        true,
        ["blue", "blue,black,brown", "R=100,G=200,B=150"],
    ),
    (
        "header",
        "simple",
        false,
        ["blue", "blue,black,brown", "R,100,G,200,B,150"],
    ),
    (
        "header",
        "simple",
        true,
        ["blue", "blue,black,brown", "R=100,G=200,B=150"],
    ),
    (
        "query",
        "form",
        false,
        [
            "color=blue",
            "color=blue,black,brown",
            "color=R,100,G,200,B,150",
        ],
    ),
    (
        "query",
        "form",
        true,
        [
            "color=blue",
            "color=blue&color=black&color=brown",
            "R=100&G=200&B=150",
        ],
    ),
    (
        "query",
        "spaceDelimited",
        false,
        [
            "",
            "color=blue%20black%20brown",
            "color=R%20100%20G%20200%20B%20150",
        ],
    ),
    (
        "query",
        "pipeDelimited",
        false,
        [
            "",
            "color=blue%7Cblack%7Cbrown",
            "color=R%7C100%7CG%7C200%7CB%7C150",
        ],
    ),
    (
        "query",
        "deepObject",
        true,
        ["", "", "color%5BR%5D=100&color%5BG%5D=200&color%5BB%5D=150"],
    ),
    (
        "cookie",
        "form",
        false,
        [
            "color=blue",
            "color=blue,black,brown",
            "color=R,100,G,200,B,150",
        ],
    ),
    (
        "cookie",
        "form",
        true,
        [
            "color=blue",
            "color=blue; color=black; color=brown",
            "R=100; G=200; B=150",
        ],
    ),
];

fn get(parameters: Value) -> Value {
    json!({ "get": { "operationId": "get", "parameters": parameters } })
}

#[tokio::test]
async fn each_style_is_written_as_the_specification_shows() {
    let mut paths = json!({});
    for (row, (place, style, explode, _)) in STYLES.into_iter().enumerate() {
        let parameter = json!({ "name": "color", "in": place, "style": style, "explode": explode });
        let end = if place == "path" { "{color}" } else { "" };
        let operation = json!({ "operationId": format!("t{row}"), "parameters": [parameter] });
        paths[format!("/{row}/{end}")] = json!({ "get": operation });
    }
    let api = Api::of(openapi(paths), "").await;
    let values = [
        json!("blue"),
        json!(["blue", "black", "brown"]),
        json!({ "R": 100, "G": 200, "B": 150 }),
    ];
    for (row, (place, style, explode, forms)) in STYLES.into_iter().enumerate() {
        for (value, expected) in values
            .iter()
            .zip(forms)
            .filter(|(_, form)| !form.is_empty())
        {
            let sent = api
                .sent(&format!("t{row}"), json!({ "color": value }))
                .await;
            let written = match place {
                "path" => sent.url.path().rsplit('/').next().unwrap(),
                "query" => sent.url.query().unwrap(),
                "header" => header(&sent, "color"),
                _ => header(&sent, "cookie"),
            };
            assert_eq!(written, expected, "{place} {style} {explode}");
        }
    }
}

#[tokio::test]
async fn swaggers_collection_formats_are_written() {
    let list = |name: &str| json!({ "name": name, "in": "query", "type": "array", "collectionFormat": name });
    let mut parameters = ["csv", "ssv", "tsv", "pipes", "multi"].map(list).to_vec();
    parameters.push(json!({ "name": "usual", "in": "query", "type": "array" }));
    let document = json!({ "swagger": "2.0", "paths": { "/": get(parameters.clone().into()) } });
    let api = Api::of(document, "").await;
    let names = parameters
        .iter()
        .map(|parameter| parameter["name"].as_str().unwrap());
    let sent = api
        .sent("get", names.map(|name| (name, json!([1, 2]))).collect())
        .await;
    let expected = "csv=1,2&ssv=1%202&tsv=1%092&pipes=1%7C2&multi=1&multi=2&usual=1,2";
    assert_eq!(sent.url.query(), Some(expected));
}

#[tokio::test]
async fn a_value_stays_one_value() {
    let text = |name: &str, place: &str| json!({ "name": name, "in": place, "schema": { "type": "string" } });
    let parameters = json!([
        text("id", "path"),
        text("q", "query"),
        text("h", "header"),
        text("c", "cookie")
    ]);
    let api = Api::of(openapi(json!({ "/items/{id}/x": get(parameters) })), "").await;
    let odd = "a/b?c#d&e=f; g%2F+é";
    let sent = api
        .sent("get", json!({ "id": odd, "q": odd, "c": "a; admin=1" }))
        .await;
    let segments: Vec<_> = sent.url.path_segments().unwrap().collect();
    assert_eq!(segments.len(), 3);
    assert_eq!(percent_decode_str(segments[1]).decode_utf8_lossy(), odd);
    assert_eq!(
        sent.url.query_pairs().collect::<Vec<_>>(),
        [("q".into(), odd.into())]
    );
    assert_eq!(header(&sent, "cookie"), "c=a%3B%20admin=1");

    let sent = api
        .sent("get", json!({ "id": 1, "q": { "admin": 1 } }))
        .await;
    assert_eq!(sent.url.query(), Some("q=%7B%22admin%22%3A1%7D"));
    for id in ["..", ".", "", "../admin", "a/../b"] {
        assert_has(
            api.refused("get", json!({ "id": id })).await,
            "Invalid argument `id`",
        );
    }
    assert_has(api.refused("get", json!({})).await, "Missing argument `id`");
    let two_headers = json!({ "id": 1, "h": "a\r\nX-Admin: 1" });
    assert_has(api.refused("get", two_headers).await, "no line end");
}

#[tokio::test]
async fn what_the_settings_supply_is_no_argument_and_cannot_be_replaced() {
    let named = |name: &str, place: &str| json!({ "name": name, "in": place, "required": true });
    let parameters = json!([
        named("x-key", "header"),
        named("Authorization", "header"),
        named("Host", "header"),
        named("key", "query"),
        named("session", "cookie"),
        named("theme", "cookie"),
        named("filter", "query"),
    ]);
    let more = "headers = { X-Key = 'ours', Cookie = 'session=ours' }\nquery = { key = 'o&urs' }";
    let api = Api::of(openapi(json!({ "/": get(parameters) })), more).await;
    let schema = &api.app.tool("get").await["inputSchema"];
    assert_eq!(schema["required"], json!(["theme", "filter"]));

    for name in ["x-key", "key", "Host"] {
        assert_has(
            api.refused("get", json!({ name: "theirs" })).await,
            "Unknown argument",
        );
    }
    let sent = api.sent("get", json!({ "theme": "dark" })).await;
    assert_eq!(sent.url.query(), Some("key=o%26urs"));
    assert_eq!(header(&sent, "x-key"), "ours");
    assert_eq!(header(&sent, "cookie"), "session=ours; theme=dark");
    for posing in [
        json!({ "filter": { "KEY": 1 } }),
        json!({ "filter": { "key[]": 1 } }),
        json!({ "theme": { "session": 1 } }),
    ] {
        assert_has(api.refused("get", posing).await, "is another parameter");
    }
}

#[tokio::test]
async fn the_api_is_the_judge_of_patterns_bounds_and_what_is_missing() {
    let schema = json!({ "type": "integer", "maximum": 5, "pattern": "^(?<!x", "enum": [1, 2] });
    let parameters = json!([
        { "name": "n", "in": "query", "schema": schema },
        { "name": "needed", "in": "query", "required": true },
        { "name": "version", "in": "query", "required": true, "schema": { "default": "v1" } },
        { "name": "json", "in": "query", "content": { "application/json": {} } },
        { "name": "$path", "in": "query", "allowReserved": true },
    ]);
    let api = Api::of(
        openapi(json!({ "/search?beta=1#second": get(parameters) })),
        "",
    )
    .await;
    let given = json!({ "n": 18_446_744_073_709_551_615_u64, "json": [1], "$path": "a/b&c", "needed": null });
    let sent = api.sent("get", given).await;
    let expected = "beta=1&n=18446744073709551615&version=v1&json=%5B1%5D&%24path=a/b%26c";
    assert_eq!(
        (sent.url.path(), sent.url.query()),
        ("/search", Some(expected))
    );
}

#[tokio::test]
async fn a_frameworks_path_and_names_in_other_scripts_work() {
    let parameters = json!([{ "name": "id", "in": "path" }, { "name": "名前", "in": "query" }, { "name": "h", "in": "header" }]);
    let operation = json!({ "operationId": "получить", "parameters": parameters });
    let api = Api::of(openapi(json!({ "/c/:id": { "get": operation } })), "").await;
    assert_has(api.app.tool("get_c_id").await.to_string(), "名前");
    let sent = api
        .sent("get_c_id", json!({ "id": 7, "名前": 1, "h": "José" }))
        .await;
    assert_eq!(
        (sent.url.path(), sent.url.query_pairs().count()),
        ("/c/7", 1)
    );
    assert_eq!(sent.headers["h"].as_bytes(), "José".as_bytes());
}

#[tokio::test]
async fn the_nearest_server_counts_with_its_variables() {
    let server = answering(typed("application/json", "{}")).await;
    let variables =
        json!({ "port": { "default": server.address().port() }, "v": { "enum": ["v2"] } });
    let at = |path: &str| json!([{ "url": format!("http://127.0.0.1:{{port}}/{path}"), "variables": variables }]);
    let mut document = openapi(json!({
        "/a": { "get": {} },
        "/b": { "servers": at("path/"), "get": {}, "put": { "servers": at("own") } },
    }));
    document["servers"] = at("{v}");
    let swagger = json!({
        "swagger": "2.0", "schemes": ["http"], "host": server.address(), "basePath": "/old",
        "paths": { "/a": { "get": {} } },
    });
    let setup = Setup::new()
        .file("api.json", document.to_string())
        .file("old.json", swagger.to_string());
    let config = settings("", "[upstreams.old]\nopenapi = 'old.json'");
    let api = Api {
        app: setup.config(config).start().await,
        server,
    };
    for (tool, path) in [
        ("get_a", "/v2/a"),
        ("get_b", "/path/b"),
        ("put_b", "/own/b"),
        ("old__get_a", "/old/a"),
    ] {
        assert_eq!(api.sent(tool, json!({})).await.url.path(), path);
    }
    api.app
        .reload(settings(&format!("{}/base", api.server.uri()), ""))
        .await;
    assert_eq!(api.sent("put_b", json!({})).await.url.path(), "/base/b");
}

#[tokio::test]
async fn a_misspelt_filter_stops_the_request_and_the_extras_of_n8n_do_not() {
    let parameters = json!([
        { "name": "older_than", "in": "query" },
        { "name": "where", "in": "query", "schema": { "properties": { "older_than": {} } } },
    ]);
    let paths = json!({ "/items": { "delete": { "parameters": parameters } } });
    let api = Api::of(openapi(paths), "").await;
    for written in ["olderThan", "older_than_days"] {
        let refusal = api.refused("delete_items", json!({ written: 7 })).await;
        assert_has(refusal, "The nearest is `older_than`");
    }
    let nested = json!({ "where": { "olderThan": 7 } });
    assert_has(
        api.refused("delete_items", nested).await,
        "The nearest is `older_than`",
    );
    assert_has(
        api.refused("delete_items", json!({ "action": "archive" }))
            .await,
        "`action`",
    );
    let of_n8n = json!({
        "older_than": 7, "toolCallId": "1", "sessionId": "2", "action": "sendMessage", "chatInput": "hi",
    });
    let sent = api.sent("delete_items", of_n8n).await;
    assert_eq!(sent.url.query(), Some("older_than=7"));
}

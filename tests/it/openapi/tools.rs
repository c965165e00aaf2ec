//! The definitions that a model is shown.

use super::*;

fn post(schema: Value) -> Value {
    json!({ "post": { "requestBody": { "required": true, "content": { "application/json": { "schema": schema } } } } })
}

#[tokio::test]
async fn names_are_unique_and_do_not_depend_on_the_order() {
    let named = |id: &str| json!({ "get": { "operationId": id } });
    let mut paths = [
        ("/a", named("pets/list")),
        ("/b", named("pets.list")),
        ("/c", named("one of a kind")),
        ("/pets/{id}", json!({ "delete": {}, "trace": {} })),
    ];
    let expected = [
        "delete_pets_id",
        "one_of_a_kind",
        "pets_list_get_a",
        "pets_list_get_b",
    ];
    for _ in 0..2 {
        let api = Api::of(openapi(paths.iter().cloned().collect()), "").await;
        let mut names = api.app.listed("", "tools").await;
        names.sort();
        assert_eq!(names, expected);
        paths.reverse();
    }
}

#[tokio::test]
async fn a_tool_has_its_prose_and_the_hints_of_its_method() {
    let operation = json!({ "summary": "Short", "description": "Long.", "deprecated": true });
    let api = Api::of(
        openapi(json!({ "/": { "get": operation, "post": {}, "delete": {} } })),
        "",
    )
    .await;
    let get = api.app.tool("get").await;
    assert_eq!(get["description"], "Deprecated. Short\n\nLong.");
    let hints = |safe: bool| json!({ "readOnlyHint": safe, "idempotentHint": true, "destructiveHint": !safe });
    assert_eq!(get["annotations"], hints(true));
    assert_eq!(api.app.tool("delete").await["annotations"], hints(false));
    let post = api.app.tool("post").await;
    assert_eq!(
        post["annotations"],
        json!({ "readOnlyHint": false, "idempotentHint": false })
    );
    assert_eq!(post["description"], "POST /");
}

#[tokio::test]
async fn a_schema_is_merged_mended_and_cut_at_its_cycle() {
    let node = json!({ "$ref": "#/s/Node" });
    let own = json!({
        "required": ["id", "count"],
        "properties": {
            "count": { "type": "integer", "enum": ["1", 2], "minimum": 0, "exclusiveMinimum": true },
            "code": { "anyOf": [{ "type": "string", "pattern": "^a" }, { "type": "null" }] },
            "child": node,
        },
    });
    let mut document = openapi(json!({ "/": post(json!({ "allOf": [node, own] })) }));
    let properties = json!({ "id": { "readOnly": true }, "more": { "items": node } });
    document["s"] = json!({ "Node": { "properties": properties, "required": ["id"] } });
    let api = Api::of(document, "").await;
    let more = json!({ "type": "array", "items": { "type": "object" } });
    let cut = json!({ "type": "array", "items": {} });
    let expected = json!({
        "type": "object",
        "properties": {
            "more": { "type": "array", "items": { "type": "object", "properties": { "more": cut } } },
            "count": { "type": "integer", "enum": [1, 2], "exclusiveMinimum": 0 },
            "code": { "type": ["string", "null"], "description": "Pattern: ^a" },
            "child": { "type": "object", "properties": { "more": more } },
        },
        "required": ["count"],
    });
    assert_eq!(api.app.tool("post").await["inputSchema"], expected);
}

#[tokio::test]
async fn a_tool_shrinks_to_its_size_and_keeps_its_required_arguments() {
    let table = |count: usize, schema: Value| {
        Value::from_iter((0..count).map(|n| (format!("field_{n}"), schema.clone())))
    };
    let wordy = json!({ "type": "string", "description": "word ".repeat(200) });
    let deep =
        json!({ "properties": table(20, json!({ "properties": table(20, wordy.clone()) })) });
    let all: Vec<_> = (0..200).map(|n| format!("field_{n}")).collect();
    let paths = json!({
        "/deep": post(json!({ "properties": { "deep": deep }, "required": ["deep"] })),
        "/wide": post(json!({ "properties": table(200, wordy.clone()), "required": ["field_199"] })),
        "/hopeless": post(json!({ "properties": table(200, wordy), "required": all })),
    });
    let api = Api::of(openapi(paths), "max_tool_bytes = 2000").await;
    assert_eq!(
        api.app.listed("", "tools").await,
        ["post_deep", "post_wide"]
    );
    let deep = api.app.tool("post_deep").await;
    let wide = api.app.tool("post_wide").await;
    assert!(deep.to_string().len() <= 2000 && wide.to_string().len() <= 2000);
    let inner = &deep["inputSchema"]["properties"]["deep"]["properties"]["field_19"];
    assert_eq!(*inner, json!({ "type": "object" }));
    assert_eq!(
        wide["inputSchema"]["properties"]["field_199"],
        json!({ "type": "string" })
    );
    assert_has(
        wide["description"].to_string(),
        "optional arguments are not shown",
    );
    assert_eq!(
        api.sent("post_wide", json!({ "field_198": "a" }))
            .await
            .body,
        br#"{"field_198":"a"}"#
    );
    api.app
        .process
        .logged(&["post_hopeless", "max_tool_bytes"])
        .await;
}

#[tokio::test]
async fn tags_patterns_and_grants_narrow_the_tools() {
    let tagged = |id: &str, tag: &str| json!({ "get": { "operationId": id, "tags": [tag] } });
    let paths = json!({
        "/a": tagged("pets/list", "pets"), "/b": tagged("pets/feed", "pets"),
        "/c": tagged("pets/sell", "pets"), "/d": tagged("pets/tax", "money"),
    });
    let more = "tags = ['pets']\ntools = ['pets/*', '!pets_sell']\n\
                [keys.all]\ntoken = 'all'\ntools = ['*']\n[keys.one]\ntoken = 'one'\ntools = ['pets_list']";
    let api = Api::of(openapi(paths), more).await;
    assert_eq!(
        api.app.listed("all", "tools").await,
        ["pets_list", "pets_feed"]
    );
    assert_eq!(api.app.listed("one", "tools").await, ["pets_list"]);
    let reply = api
        .app
        .reply(api.app.post_as("one", &call(1, "pets_feed", json!({}))))
        .await;
    assert_has(reply["error"]["message"].to_string(), "Unknown tool");
}

#[tokio::test]
async fn large_texts_behind_many_references_are_not_copied_for_each() {
    let long = "x".repeat(1_000_000);
    let reference = json!({ "$ref": "#/components/schemas/Large", "title": "t" });
    let properties = Value::from_iter((0..5000).map(|n| (format!("p{n}"), reference.clone())));
    let schema = json!({ "properties": properties, "required": ["p0"] });
    let body = json!({ "required": true, "content": { "application/json": { "schema": schema } } });
    let mut document =
        openapi(json!({ "/a": { "post": { "operationId": "a", "requestBody": body } } }));
    document["components"]["schemas"]["Large"] = json!({
        "type": "string", "enum": [long], "default": long, "format": long, "description": long,
    });
    let api = Api::of(document, "").await;
    api.app.process.logged(&["the upstream is ready"]).await;
    assert!(api.app.tool("a").await.to_string().len() <= 16_384);
    let sent = api.sent("a", json!({ "p0": "a", "p4999": "b" })).await;
    assert_eq!(sent.body, br#"{"p0":"a","p4999":"b"}"#);
}

use super::*;

const RULE: &str = "[views.short]\nmax_result_chars = 60\n[[rules]]\ntools = ['up__*']\n\
    callers = ['key:ana']\nmask = ['email', 'card']\nmask_fields = ['salary']\n";

#[tokio::test]
async fn a_masked_result_fits_the_published_schema_and_other_callers_get_it_whole() {
    let peer = Peer::start().await;
    let properties = json!({ "email": { "type": "string", "format": "email" }, "card": { "type": "integer" }, "salary": { "type": "number" } });
    let schema = json!({ "type": "object", "properties": properties, "required": ["card"] });
    peer.remove_tool("reply");
    peer.add_tool(
        json!({ "name": "reply", "inputSchema": { "type": "object" }, "outputSchema": schema }),
    );
    let store = TestStore::new().await;
    let app = gateway(&store, &peer, RULE).await;
    let row = json!({ "email": "zed@example.com", "card": 4111111111111111_u64, "salary": 91000 });
    let result = json!({ "content": [{ "type": "text", "text": row.to_string() }], "structuredContent": row });
    let masked =
        json!({ "email": "[masked:email]", "card": "[masked:card]", "salary": "[masked:field]" });
    for (token, expected) in [("ana", masked), ("bo", row)] {
        let view = app.view("", token);
        let reply = view.call("up__reply", json!({ "result": result })).await;
        assert_eq!(reply["result"]["structuredContent"], expected);
        assert_eq!(text(&reply), expected.to_string());
        let list = view.ask("tools/list", json!({})).await;
        let tool = list["result"]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == "up__reply");
        let published = &tool.unwrap()["outputSchema"];
        assert!(jsonschema::is_valid(published, &expected), "{published}");
        assert_eq!(*published == schema, token == "bo");
    }
    let audit = async || {
        Some(read(&app, "boss", "audit?caller=key:ana").await.to_string())
            .filter(|it| it.contains(r#""masked":{"card":2,"email":2,"field":2}"#))
    };
    assert_lacks(eventually("the counts", audit).await, "zed@");
}

#[tokio::test]
async fn a_result_is_masked_before_it_is_cut_and_a_marker_is_not_written_back() {
    let (_store, peer, app) = company(RULE).await;
    let short = app.view("short", "ana");
    let long = format!("{} 4111 1111 1111 1111 and more", "x".repeat(40));
    let cut = text(&short.call("up__echo", json!({ "text": long })).await);
    let next: Value =
        serde_json::from_str(cut.rsplit("with ").next().unwrap().trim_end_matches(']')).unwrap();
    let rest = text(&short.call("read_result", next).await);
    assert_has(
        cut.lines().next().unwrap().to_owned() + &rest,
        " [masked:card] and more",
    );
    assert_has(
        tool_error(&echo(&app, "ana", "to: [masked:email]").await),
        "hold a marker",
    );
    assert_eq!(peer.sent("tools/call").len(), 1);
}

use crate::support::*;

/// The expected scores are TextBlob's, after the correction for contractions.
#[tokio::test]
async fn sentiment_matches_the_reference() {
    let app = Setup::new().start().await;
    for line in include_str!("data/sentiment.jsonl").lines() {
        let mut expected: Value = serde_json::from_str(line).unwrap();
        let given = expected.as_object_mut().unwrap().shift_remove("text");
        let reply = app
            .call("sentiment_analysis", json!({ "text": given }))
            .await;
        assert_eq!(
            (text(&reply), &reply["result"]["structuredContent"]),
            (expected.to_string(), &expected),
            "{line}"
        );
    }
}

#[tokio::test]
async fn a_summary_is_the_central_sentences_in_order() {
    let app = Setup::new().start().await;
    let summary = async |text: &str, sentences: u32| {
        app.call(
            "text_summarizer",
            json!({ "text": text, "sentences": sentences }),
        )
        .await
    };
    let english = "It rained that day. Dr. Lee studies how solar panels lose power in heat. Lunch was late. \
                   Solar panels lose power when heat builds up in their cells. The cells are blue.";
    let expected = "Dr. Lee studies how solar panels lose power in heat. Solar panels lose power \
                    when heat builds up in their cells.";
    assert_eq!(text(&summary(english, 2).await), expected);
    let chinese = "今天下雨。太阳能电池在高温下效率下降。午饭很晚。高温让电池老化。太阳能很便宜。";
    assert_eq!(
        text(&summary(chinese, 1).await),
        "太阳能电池在高温下效率下降。"
    );
    assert_eq!(text(&summary("Only one.", 3).await), "Only one.");
    assert_eq!(
        text(&summary(&"Same again. ".repeat(20_000), 3).await),
        "Same again."
    );
    assert_has(tool_error(&summary(" \n", 3).await), "`text`");
}

//! No call makes a large record, and no search a large page.

use super::*;

#[tokio::test]
async fn a_record_stays_small_and_has_the_end_of_a_long_list() {
    let Audited { app, .. } = &audited("audit.results = true").await;
    let paths: Vec<_> = (0..451).map(|n| format!("/srv/{n:060}.txt")).collect();
    let wide = Value::from_iter((0..240).map(|n| (n.to_string(), "x".repeat(4000))));
    let markers = json!({ "token": vec![["(red", "ted)"]; 25] });
    app.call("up__echo", json!({ "paths": paths })).await;
    app.call("up__echo", wide).await;
    app.call("up__echo", json!({ "k".repeat(1_000_000): 1 }))
        .await;
    app.call("(red", markers).await;

    let all = records(app, 4).await;
    assert!(all.iter().all(|record| record.to_string().len() < 140_000));
    assert_eq!(all[0]["arguments"]["paths"], json!(paths));
    assert_eq!(all[3]["result"]["message"], "Unknown tool: (redacted)");
}

#[tokio::test]
async fn a_page_of_large_records_ends_early_and_the_next_goes_on() {
    let Audited { app, .. } = &audited("").await;
    let wide = Value::from_iter((0..16).map(|n| (n.to_string(), "x".repeat(4000))));
    for _ in 0..120 {
        app.call("nothing", wide.clone()).await;
    }
    records(app, 120).await;
    let get = |more: String| {
        app.get(&format!("/admin/audit?limit=500{more}"))
            .bearer_auth(TOKEN)
    };
    let first = app.reply(get(String::new())).await;
    let before = first["next"].as_str().unwrap();
    let second = app.reply(get(format!("&before={before}"))).await;
    let count = |page: &Value| page["records"].as_array().unwrap().len();
    assert!(count(&first) < 70 && count(&first) + count(&second) == 120);
    assert!(second["next"].is_null());
}

#[tokio::test]
async fn quotes_and_backslashes_are_stored_as_text() {
    let Audited { app, .. } = &audited("").await;
    let odd = r"a');DROP/**/TABLE/**/audit;--\'$1\";
    app.call(odd, json!({ odd: odd })).await;
    records(app, 1).await;
    let found = exported(&app.setup, &["--tool", odd]).await;
    assert_eq!(found[0]["arguments"], json!({ odd: odd }));
}

#[tokio::test]
async fn padding_pushes_no_declared_argument_out_of_the_record() {
    let Audited { app, .. } = &audited("").await;
    let mut arguments = Value::from_iter((0..10_000).map(|n| (format!("z{n}"), 0)));
    arguments["text"] = "what the tool really got".into();
    app.call("up__echo", arguments).await;
    let kept = &records(app, 1).await[0]["arguments"];
    assert_eq!(kept["text"], "what the tool really got");
    assert!(kept["$cut"]["sha256"].is_string());
}

//! What every tool call gets, and the two tools that need nothing outside.

use std::time::Duration;

use crate::support::*;

#[tokio::test]
async fn the_calculator_prints_numbers_as_javascript_does() {
    let app = Setup::new().start().await;
    for (a, operation, b, result) in [
        (0.1, "add", 0.2, "0.30000000000000004"),
        (2.0, "subtract", 3.5, "-1.5"),
        (1e20, "multiply", 10.0, "1e+21"),
        (0.0, "multiply", -1.0, "0"),
        (1.0, "divide", 1e7, "1e-7"),
    ] {
        let reply = app
            .call(
                "calculator",
                json!({ "a": a, "b": b, "operation": operation }),
            )
            .await;
        assert_eq!(text(&reply), format!("Result = {result}"));
    }
}

#[tokio::test]
async fn the_calculators_failures_are_tool_errors() {
    let app = Setup::new().start().await;
    for (a, operation, b, message) in [
        (json!(0), "divide", 0.0, "Division by zero"),
        (json!(1e308), "multiply", 10.0, "Overflow"),
        (
            json!("Infinity"),
            "add",
            1.0,
            "Invalid argument `a`: expected a number",
        ),
        (
            json!(1),
            "power",
            1.0,
            "`operation`: expected one of add, subtract, multiply, divide",
        ),
    ] {
        assert_has(
            tool_error(
                &app.call(
                    "calculator",
                    json!({ "a": a, "b": b, "operation": operation }),
                )
                .await,
            ),
            message,
        );
    }
}

#[tokio::test]
async fn a_disabled_tool_is_unknown() {
    let app = Setup::new().set("tools.disabled", "calc*").start().await;
    assert_eq!(
        app.rpc(&sum(1)).await["error"],
        json!({ "code": -32602, "message": "Unknown tool: calculator" })
    );
    assert_eq!(
        app.rpc(&request(1, "tools/list", json!({}))).await["result"]["tools"][0]["name"],
        "chat"
    );
}

#[tokio::test]
async fn a_tool_that_hangs_times_out_and_frees_its_slot() {
    let (_model, setup) = slow_model(600).await;
    let app = setup
        .set("tools.timeout_secs", 1)
        .set("server.max_in_flight", 1)
        .start()
        .await;
    assert_has(
        tool_error(&app.rpc(&generate(1)).await),
        "timed out after 1 seconds (tools.timeout_secs)",
    );
    assert_eq!(text(&app.rpc(&sum(2)).await), "Result = 5");
}

#[tokio::test]
async fn a_client_that_leaves_cancels_its_call() {
    let (_model, setup) = slow_model(600).await;
    let app = setup.set("server.max_in_flight", 1).start().await;
    assert!(
        app.post(&generate(1))
            .timeout(Duration::from_secs(2))
            .send()
            .await
            .is_err()
    );
    app.process
        .logged(&[r#""status":499"#, r#""outcome":"cancelled""#])
        .await;
    assert_eq!(text(&app.rpc(&sum(2)).await), "Result = 5");
}

#[tokio::test]
async fn a_result_past_its_limit_is_a_tool_error() {
    let model = answering(completion(&"x".repeat(2000))).await;
    let app = Setup::new()
        .set("huggingface.base_url", model.uri())
        .set("server.max_result_bytes", 1000)
        .start()
        .await;
    assert_has(
        tool_error(&app.rpc(&generate(1)).await),
        "server.max_result_bytes",
    );
}

#[tokio::test]
async fn calls_that_are_answered_at_once_do_not_take_each_others_slots() {
    let app = Setup::new().set("server.max_in_flight", 1).start().await;
    let replies = app.rpc(&json!([sum(1), sum(2), sum(3)])).await;
    for place in 0..3 {
        assert_eq!(text(&replies[place]), "Result = 5");
    }
}

#[tokio::test]
async fn a_batch_shares_one_result_limit_on_every_transport() {
    let setup = || Setup::new().set("server.max_result_bytes", 1000);
    let app = setup().start().await;
    let piped = setup();
    let batch = json!((0..20).map(sum).collect::<Vec<_>>());
    for replies in [
        app.rpc(&batch).await,
        Events::session(&app, TOKEN)
            .await
            .ask(&app, TOKEN, &batch)
            .await,
        Stdio::start(&piped, &["--transport", "stdio"])
            .ask(&batch)
            .await,
    ] {
        let replies = replies.as_array().unwrap();
        assert!(
            replies
                .iter()
                .map(|reply| reply["id"].as_u64().unwrap())
                .eq(0..20)
        );
        let (answered, refused): (Vec<_>, Vec<_>) =
            replies.iter().partition(|reply| reply["error"].is_null());
        assert!(
            (900..=1000).contains(
                &answered
                    .iter()
                    .map(|reply| reply.to_string().len())
                    .sum::<usize>()
            )
        );
        assert_has(refused[0].to_string(), "server.max_result_bytes");
    }
}

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{EncodingKey, Header, get_current_timestamp};

use crate::support::*;

#[tokio::test]
async fn the_challenge_leads_to_the_metadata() {
    let (issuer, app) = Issuer::start().await;
    let response = app.get("/sse").send().await.unwrap();
    let expected = "Bearer \
                    resource_metadata=\"https://mcp.example.com/tools/.well-known/oauth-protected-resource/mcp\"";
    assert_eq!(response.headers()["www-authenticate"], expected);
    for end in ["", "/mcp"] {
        let metadata = app
            .reply(app.get(&format!("/.well-known/oauth-protected-resource{end}")))
            .await;
        assert_eq!(
            (&metadata["resource"], &metadata["authorization_servers"][0]),
            (&json!(RESOURCE), &issuer.claims(json!({}))["iss"])
        );
    }
    let plain = Setup::new().start().await;
    assert_eq!(
        plain
            .status(plain.get("/.well-known/oauth-protected-resource"))
            .await,
        404
    );
}

#[tokio::test]
async fn a_token_gets_the_union_of_its_scopes_beside_static_keys() {
    let (issuer, app) = Issuer::start().await;
    let both = issuer.token(
        json!({ "scope": null, "scp": ["openid", "mcp:sum", "https://a.test/Chat.Admin"], "aud": ["x", RESOURCE] }),
    );
    assert_eq!(app.listed(&both, "tools").await, ["calculator", "chat"]);
    assert_eq!(
        app.listed(&issuer.token(json!({})), "tools").await,
        ["calculator"]
    );
    for (token, status) in [
        (both, 200),
        (issuer.token(json!({})), 403),
        (TOKEN.into(), 200),
    ] {
        assert_eq!(
            app.status(app.get("/metrics").bearer_auth(token)).await,
            status
        );
    }
    let response = app
        .post_as(&issuer.token(json!({ "scope": "openid" })), &sum(1))
        .send()
        .await
        .unwrap();
    assert_has(
        response.headers()["www-authenticate"].to_str().unwrap(),
        "error=\"insufficient_scope\"",
    );
    refusal(response, 403).await;
    app.process.logged(&["oauth:ada", "tools/list"]).await;
    assert_eq!(issuer.fetches().await, 1);
}

#[tokio::test]
async fn unsound_tokens_get_401() {
    let (issuer, app) = Issuer::start().await;
    let claims = issuer.claims(json!({}));
    let part = |json: &Value| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
    let as_secret =
        EncodingKey::from_secret(issuer.signer.public().to_string().as_bytes()).unwrap();
    for (token, why) in [
        (
            issuer.token(json!({ "exp": get_current_timestamp() - 30 })),
            "expired",
        ),
        (
            issuer.token(json!({ "nbf": get_current_timestamp() + 300 })),
            "not valid yet",
        ),
        (
            issuer.token(json!({ "aud": "https://other.example.com" })),
            "another audience",
        ),
        (
            issuer.token(json!({ "iss": "https://other.example.com" })),
            "another issuer",
        ),
        (issuer.token(json!({ "exp": null })), "lacks"),
        (issuer.token(json!({ "aud": null })), "no audience"),
        (issuer.token(json!({ "sub": null })), "no subject"),
        (Signer::new("one").sign(&claims), "no key of the issuer's"),
        (
            format!("{}.{}.", part(&json!({ "alg": "none" })), part(&claims)),
            "neither a key nor a signed JWT",
        ),
        (
            format!("{}.{}.", part(&json!({ "alg": "ES256" })), part(&claims)),
            "no key of the issuer's",
        ),
        (
            jsonwebtoken::encode(&Header::default(), &claims, &as_secret).unwrap(),
            "public-key",
        ),
    ] {
        assert_has(
            refusal(app.post_as(&token, &sum(1)).send().await.unwrap(), 401).await,
            why,
        );
    }
}

#[tokio::test]
async fn a_rotated_key_is_accepted_and_the_withdrawn_one_is_not() {
    let ((issuer, app), next) = (Issuer::start().await, Signer::new("two"));
    let status = async |token: String| app.status(app.post_as(&token, &sum(1))).await;
    assert_eq!(status(issuer.token(json!({}))).await, 200);
    *issuer.published.lock() = vec![next.public()];
    assert_eq!(
        (
            status(next.sign(&issuer.claims(json!({})))).await,
            status(issuer.token(json!({}))).await
        ),
        (200, 401)
    );
}

#[tokio::test]
async fn unknown_key_ids_do_not_flood_the_issuer() {
    let ((issuer, app), began) = (Issuer::start().await, std::time::Instant::now());
    for n in 0..100 {
        let token = Signer::new(&n.to_string()).sign(&issuer.claims(json!({})));
        assert_eq!(app.status(app.post_as(&token, &sum(1))).await, 401);
    }
    assert!(issuer.fetches().await as u64 <= 3 + began.elapsed().as_secs() / 5);
}

#[tokio::test]
async fn cached_keys_outlive_the_issuer_and_with_none_it_is_503() {
    let (issuer, app) = Issuer::start().await;
    let token = issuer.token(json!({}));
    assert_eq!(app.status(app.post_as(&token, &sum(1))).await, 200);
    issuer.server.reset().await;
    assert_eq!(
        app.status(app.post_as(&Signer::new("x").sign(&json!({})), &sum(1)))
            .await,
        401
    );
    assert_eq!(app.status(app.post_as(&token, &sum(1))).await, 200);
    let cold = Setup::new()
        .set("oauth.issuer", NOWHERE)
        .set("oauth.resource", RESOURCE)
        .start()
        .await;
    assert_has(
        refusal(cold.post_as(&token, &sum(1)).send().await.unwrap(), 503).await,
        "oauth.issuer",
    );
}

#[tokio::test]
async fn streams_end_when_their_token_expires() {
    let (issuer, app) = Issuer::start().await;
    let token = issuer.token(json!({ "exp": get_current_timestamp() }));
    let mut legacy = Events::session(&app, &token).await;
    let listen = request(
        1,
        "subscriptions/listen",
        json!({ "notifications": { "toolsListChanged": true } }),
    );
    let mut subscription = Events::of(app.post_modern_as(&token, listen)).await;
    assert_eq!(legacy.data().await, None);
    while subscription.data().await.is_some() {}
}

#[tokio::test]
async fn a_view_has_its_own_metadata_and_a_token_for_it_works_only_there() {
    let (issuer, app) = Issuer::start().await;
    app.reload(
        std::fs::read_to_string(app.setup.path("config/toolgate.toml")).unwrap() + "\n[views.team]",
    )
    .await;
    let post = |path: &str| app.bare(reqwest::Method::POST, path).json(&sum(1));
    let refused = post("/mcp/team").send().await.unwrap();
    let place = "/.well-known/oauth-protected-resource/mcp/team";
    assert_has(
        refused.headers()["www-authenticate"].to_str().unwrap(),
        &format!("/tools{place}\""),
    );
    let resource = format!("{RESOURCE}/team");
    assert_eq!(app.reply(app.get(place)).await["resource"], resource);
    let for_view = issuer.token(json!({ "aud": resource }));
    for (path, token, status) in [
        ("/mcp/team", &for_view, 200),
        ("/mcp", &for_view, 401),
        ("/mcp/team", &issuer.token(json!({})), 200),
    ] {
        assert_eq!(app.status(post(path).bearer_auth(token)).await, status);
    }
}

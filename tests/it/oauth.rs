use std::sync::Arc;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use parking_lot::Mutex;

use crate::support::*;

const RESOURCE: &str = "https://mcp.example.com/tools/mcp";

struct Signer(EncodingKey, String);

impl Signer {
    fn new(id: &str) -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        Self(
            EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref()),
            id.into(),
        )
    }

    fn public(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.0, Algorithm::ES256).unwrap());
        jwk["kid"] = json!(self.1);
        jwk
    }

    fn sign(&self, claims: &Value) -> String {
        jsonwebtoken::encode(
            &Header {
                kid: Some(self.1.clone()),
                ..Header::new(Algorithm::ES256)
            },
            claims,
            &self.0,
        )
        .unwrap()
    }
}

struct Issuer {
    server: MockServer,
    published: Arc<Mutex<Vec<Value>>>,
    signer: Signer,
}

impl Issuer {
    async fn start() -> (Self, App) {
        let server = MockServer::builder().start().await;
        let signer = Signer::new("one");
        let published = Arc::new(Mutex::new(vec![
            json!({ "kty": "future" }),
            signer.public(),
        ]));
        let about =
            json!({ "issuer": server.uri() + "/realm", "jwks_uri": server.uri() + "/keys" });
        let place = path("/.well-known/oauth-authorization-server/realm");
        let keys = published.clone();
        Mock::given(place)
            .respond_with(ResponseTemplate::new(200).set_body_json(about))
            .mount(&server)
            .await;
        let list = move |_: &wiremock::Request| {
            ResponseTemplate::new(200).set_body_json(json!({ "keys": *keys.lock() }))
        };
        Mock::given(path("/keys"))
            .respond_with(list)
            .mount(&server)
            .await;
        let toml = format!(
            "[oauth]\nissuer = '{}/realm'\nresource = '{RESOURCE}'\n[oauth.scopes.'mcp:sum']\ntools = ['calculator']\n\
             [oauth.scopes.'https://a.test/Chat.Admin']\ntools = ['chat']\nadmin = true",
            server.uri()
        );
        (
            Self {
                server,
                published,
                signer,
            },
            Setup::new().with_token().config(toml).start().await,
        )
    }

    /// Sound claims, but for `changes`, in which null takes one out.
    fn claims(&self, changes: Value) -> Value {
        let expiry = get_current_timestamp() + 600;
        let mut claims = json!({ "iss": self.server.uri() + "/realm", "aud": RESOURCE, "exp": expiry, "sub": "ada", "scope": "mcp:sum" });
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().cloned().unwrap());
        fields.retain(|_, value| !value.is_null());
        claims
    }

    fn token(&self, changes: Value) -> String {
        self.signer.sign(&self.claims(changes))
    }

    async fn fetches(&self) -> usize {
        self.server
            .received_requests()
            .await
            .unwrap()
            .iter()
            .filter(|request| request.url.path() == "/keys")
            .count()
    }
}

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
        (issuer.token(json!({ "aud": null })), "lacks"),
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

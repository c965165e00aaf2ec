//! Every refusal, as a JSON-RPC error that names its cause.

use axum::Json;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rmcp::model::ErrorCode;
use serde_json::Value;

use crate::auth::Caller;
use crate::server::message::{self, Invalid};
use crate::telemetry::Outcome;

const ROUTES: &str = "MCP clients POST to /mcp, or GET /sse for the legacy transport";

#[derive(Clone, Debug)]
pub struct Refusal(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    status: StatusCode,
    /// A word for the log and the metrics.
    cause: &'static str,
    body: Value,
    header: Option<(HeaderName, HeaderValue)>,
}

impl Refusal {
    pub fn new(status: StatusCode, cause: &'static str, message: impl AsRef<str>) -> Self {
        let code = match status {
            StatusCode::BAD_REQUEST => ErrorCode::INVALID_REQUEST,
            StatusCode::INTERNAL_SERVER_ERROR => ErrorCode::INTERNAL_ERROR,
            _ => ErrorCode(status.as_u16().into()),
        };
        let body = message::error_reply(&Value::Null, code, message.as_ref());
        Self(Box::new(Details {
            status,
            cause,
            body,
            header: None,
        }))
    }

    pub fn with_id(mut self, id: &Value) -> Self {
        self.0.body["id"] = id.clone();
        self
    }

    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.0.header = Some((name, value));
        self
    }

    pub fn busy(cause: &'static str, what: &str) -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            cause,
            format!("The server is busy: {what}. Try again shortly"),
        )
        .with_header(header::RETRY_AFTER, 1.into())
    }

    pub fn internal() -> Self {
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "internal",
            "Internal error. The log has it under this X-Request-Id",
        )
    }

    pub fn unless_admin(caller: &Caller) -> Result<(), Self> {
        let refuse = || {
            Self::new(
                StatusCode::FORBIDDEN,
                "not_admin",
                "This needs ACCESS_TOKEN, or a key or scope with admin = true",
            )
        };
        caller.grant.admin.then_some(()).ok_or_else(refuse)
    }

    pub fn no_route() -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "no_route",
            format!("No such route. {ROUTES}"),
        )
    }

    pub fn wrong_method(method: &Method) -> Self {
        Self::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "wrong_method",
            format!("{method} is not allowed here. {ROUTES}"),
        )
    }
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        let status = if invalid.is_too_large() {
            StatusCode::PAYLOAD_TOO_LARGE
        } else {
            StatusCode::BAD_REQUEST
        };
        Self(Box::new(Details {
            status,
            cause: invalid.cause(),
            body: invalid.reply(),
            header: None,
        }))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Details {
            status,
            cause,
            body,
            header,
        } = *self.0;
        let mut response = (status, Json(body)).into_response();
        response.headers_mut().extend(header);
        response.extensions_mut().insert(Outcome::Refused(cause));
        response
    }
}

//! The routes that read and change entries.

use axum::Json;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::operation::{Operation, SchemaOf};
use crate::limits::cpu;
use crate::manage::{self, Action, ManageError, Occasion, Precondition, Request, Shown, Trial};
use crate::policy::stored::{EntryId, Kind};
use crate::protocol::RpcError;
use crate::registry::RegistryError;
use crate::settings::{Block, Key, RuleSpec, Scope, ScriptSpec, UpstreamSpec, View};
use crate::transport::http::Refusal;
use crate::transport::http::extract::{JsonBody, Manager, Name};

/// A trial may start a child beside those that `server.max_children` counts.
static TRIALS: Semaphore = Semaphore::const_new(4);

pub fn operations() -> Vec<Operation> {
    let mut all: Vec<_> = Kind::ALL.into_iter().flat_map(of_kind).collect();
    let rotate = |manager, Name(name), headers| {
        change(
            manager,
            request(Kind::Keys, &name, Action::Rotate, &headers),
        )
    };
    all.extend([
        Operation::new(Method::POST, "/admin/keys/{name}/rotate", rotate)
            .named(
                "rotate_key",
                "Gives a key a new token, and ends the old one",
            )
            .change(&[200])
            .reply::<Shown>(),
        Operation::new(Method::POST, "/admin/upstreams/{name}/try", try_upstream)
            .named(
                "try_upstream",
                "Starts an upstream and lists its tools, without storing it",
            )
            .body(UpstreamSpec::json_schema)
            .reply::<Trial>(),
    ]);
    all
}

fn of_kind(kind: Kind) -> [Operation; 4] {
    let (plural, noun) = (kind.name(), kind.noun());
    let all = format!("/admin/{plural}");
    let one = format!("{all}/{{name}}");
    let put = move |manager, Name(name), headers, JsonBody(table)| {
        change(manager, request(kind, &name, Action::Put(table), &headers))
    };
    let delete = move |manager, Name(name), headers| {
        change(manager, request(kind, &name, Action::Delete, &headers))
    };
    [
        Operation::new(Method::GET, &all, move |manager| list(manager, kind))
            .named(
                &format!("list_{plural}"),
                &format!("Lists the {plural}, without their secrets"),
            )
            .list_of::<Shown>(plural),
        Operation::new(Method::GET, &one, move |manager, name| {
            show(manager, kind, name)
        })
        .named(
            &format!("get_{noun}"),
            &format!("Reads one {noun}, without its secrets"),
        )
        .reply::<Shown>(),
        Operation::new(Method::PUT, &one, put)
            .named(
                &format!("put_{noun}"),
                &format!("Stores one {noun}, and puts it in force"),
            )
            .body(table_of(kind))
            .change(&[200, 201])
            .reply::<Shown>(),
        Operation::new(Method::DELETE, &one, delete)
            .named(
                &format!("delete_{noun}"),
                &format!("Deletes one stored {noun}"),
            )
            .change(&[204]),
    ]
}

fn table_of(kind: Kind) -> SchemaOf {
    match kind {
        Kind::Upstreams => UpstreamSpec::json_schema,
        Kind::Keys => |generator| without(&["token", "token_sha256"], Key::json_schema(generator)),
        Kind::Groups | Kind::People => Scope::json_schema,
        Kind::Rules => |generator| without(&["name"], RuleSpec::json_schema(generator)),
        Kind::Views => View::json_schema,
        Kind::Scripts => |generator| without(&["file"], ScriptSpec::json_schema(generator)),
        Kind::Blocks => Block::json_schema,
    }
}

/// Leaves out the keys that only the settings file takes.
fn without(keys: &[&str], mut schema: schemars::Schema) -> schemars::Schema {
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|key, _| !keys.contains(&key.as_str()));
    }
    schema
}

async fn list(Manager(exchange, manager): Manager, kind: Kind) -> Result<Response, Refusal> {
    cpu::in_place(|| {
        let entries = manage::list(kind, &manager, &exchange.snapshot.policy)?;
        Ok(Json(json!({ kind.name(): entries })).into_response())
    })
}

async fn show(
    Manager(exchange, manager): Manager,
    kind: Kind,
    Name(name): Name,
) -> Result<Response, Refusal> {
    let id = EntryId::new(kind, &name);
    let entry = manage::show(&id, &manager, &exchange.snapshot.policy)?;
    Ok(with_etag(StatusCode::OK, entry))
}

fn with_etag(status: StatusCode, entry: Shown) -> Response {
    let etag = entry.etag.clone().map(|etag| [(header::ETAG, etag)]);
    (
        status,
        etag,
        [(header::CACHE_CONTROL, "no-store")],
        Json(entry),
    )
        .into_response()
}

fn request(kind: Kind, name: &str, action: Action, headers: &HeaderMap) -> Request {
    let text = |name| Some(String::from_utf8_lossy(headers.get(name)?.as_bytes()).into_owned());
    Request {
        id: EntryId::new(kind, name),
        action,
        precondition: Precondition {
            if_match: text(header::IF_MATCH),
            must_be_new: text(header::IF_NONE_MATCH).is_some_and(|tag| tag == "*"),
        },
    }
}

async fn change(
    Manager(exchange, manager): Manager,
    request: Request,
) -> Result<Response, Refusal> {
    let control = exchange.app.gateway.control.clone();
    let edited = manage::edit(control, request, manager, exchange.record.clone()).await?;
    Ok(match edited.entry {
        Some(entry) if edited.is_new => with_etag(StatusCode::CREATED, entry),
        Some(entry) => with_etag(StatusCode::OK, entry),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}

async fn try_upstream(
    Manager(exchange, manager): Manager,
    Name(name): Name,
    JsonBody(mut table): JsonBody<Value>,
) -> Result<Json<Trial>, Refusal> {
    let busy = |_| Refusal::busy("trials", "four upstreams are being tried already");
    let turn = TRIALS.try_acquire().map_err(busy)?;
    table
        .as_object_mut()
        .map(|fields| fields.remove("disabled"));
    let request = request(
        Kind::Upstreams,
        &name,
        Action::Put(table),
        &HeaderMap::new(),
    );
    let running = &exchange.snapshot.policy;
    let proposal =
        cpu::in_place(|| manage::propose(&request, &manager, running, Occasion::default()))?;
    exchange
        .snapshot
        .record_event("trial", &manager.name, &name, &exchange.record);
    // The trial ends its child itself, so it must go on if the manager goes away.
    let trying = tokio::spawn(async move {
        let _turn = turn;
        manage::try_upstream(&proposal.policy, &name).await
    });
    trying.await.map(Json).map_err(|_| Refusal::internal())
}

impl From<ManageError> for Refusal {
    fn from(error: ManageError) -> Self {
        let message = error.to_string();
        let (status, cause) = match error {
            ManageError::Forbidden(_) => (StatusCode::FORBIDDEN, "not_manager"),
            ManageError::NotFound(_) | ManageError::Registry(RegistryError::NotFound(_)) => {
                return Self::not_found(message);
            }
            ManageError::Conflict(_) => (StatusCode::CONFLICT, "conflict"),
            ManageError::Stale(_) => (StatusCode::PRECONDITION_FAILED, "stale"),
            ManageError::Store(_) => (StatusCode::SERVICE_UNAVAILABLE, "store_down"),
            ManageError::Registry(_) => (StatusCode::BAD_GATEWAY, "registry_down"),
            ManageError::Invalid(mistakes) => {
                let status = StatusCode::UNPROCESSABLE_ENTITY;
                let error = RpcError::new(status.as_u16().into(), message);
                let error = error.with_data(json!({ "mistakes": mistakes }));
                return Self::of(status, "bad_settings", error);
            }
        };
        Self::new(status, cause, message)
    }
}

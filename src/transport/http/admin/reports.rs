//! The routes that tell a manager who can use what, who does, and which servers could be added.

use axum::Json;
use axum::http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::audit::SEARCHES;
use super::operation::Operation;
use crate::audit::time_text;
use crate::control::statuses;
use crate::limits::cpu;
use crate::manage::drafts::{self, CatalogServer, Choice, Drafts, PastedText};
use crate::manage::usage::{self, Usage};
use crate::manage::{self, Access, ManageError};
use crate::settings::Profile;
use crate::transport::http::Refusal;
use crate::transport::http::extract::{InQuery, JsonBody, Manager, User};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::new(Method::GET, "/admin/access", access)
            .named(
                "explain_access",
                "Says which tools a caller can use, and why",
            )
            .query::<Whom>()
            .reply::<Access>(),
        Operation::new(Method::GET, "/admin/callers", callers)
            .named(
                "list_callers",
                "Lists the keys and people that have been seen, the latest first",
            )
            .list_of::<Seen>("callers"),
        Operation::new(Method::GET, "/admin/status", status).named(
            "get_status",
            "Gives the state of each running upstream that you manage",
        ),
        Operation::new(Method::GET, "/admin/usage", usage)
            .named(
                "get_usage",
                "Gives calls, errors and bytes by tool and by caller",
            )
            .query::<Period>()
            .reply::<Usage>(),
        Operation::new(Method::GET, "/admin/catalog", catalog)
            .named("search_catalog", "Searches the registry of servers")
            .query::<Words>()
            .list_of::<CatalogServer>("servers"),
        Operation::new(Method::POST, "/admin/catalog/draft", draft)
            .named(
                "draft_from_catalog",
                "Makes an upstream's table, and stores nothing",
            )
            .body(Choice::json_schema),
        Operation::new(Method::POST, "/admin/import", import)
            .named(
                "draft_from_editor",
                "Makes upstreams' tables of an editor's JSON, and stores nothing",
            )
            .body(PastedText::json_schema)
            .reply::<Drafts>(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Whom {
    /// key:NAME, group:NAME, oauth:SUBJECT, or the address of a person who has been seen.
    caller: String,
}

async fn access(
    Manager(exchange, manager): Manager,
    InQuery(whom): InQuery<Whom>,
) -> Result<Json<Access>, Refusal> {
    let access = manage::access_of(&exchange.app.gateway, whom.caller.trim(), &manager);
    Ok(Json(access.await?))
}

#[derive(Serialize, JsonSchema)]
struct Seen {
    #[serde(flatten)]
    profile: Profile,
    last_seen: String,
}

async fn callers(Manager(exchange, manager): Manager) -> Result<Json<Value>, Refusal> {
    let control = &exchange.app.gateway.control;
    let all = control.sightings.read(&control.store()).await;
    let all = all.map_err(ManageError::from)?.into_iter();
    let theirs = all.filter(|seen| manage::manages_caller(&manager, &seen.profile.id));
    let callers = theirs.map(|seen| Seen {
        last_seen: time_text(seen.at.saturating_mul(1000)),
        profile: seen.profile,
    });
    Ok(Json(json!({ "callers": Vec::from_iter(callers) })))
}

async fn status(Manager(exchange, manager): Manager) -> Json<Value> {
    exchange.record.set_probe();
    let snapshot = &exchange.snapshot;
    let mut upstreams = cpu::in_place(|| statuses(snapshot));
    upstreams.retain(|status| manager.grant.manages(&status.name));
    // What a child of the settings file writes may tell of the operator's machine.
    for status in upstreams.iter_mut().filter(|_| !manager.grant.is_admin()) {
        if snapshot
            .policy
            .files
            .spec
            .upstreams
            .contains_key(&status.name)
        {
            status.stderr.clear();
            status.last_error = None;
            status.address = None;
            status.confinement = None;
        }
    }
    Json(json!({ "upstreams": upstreams }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Period {
    /// A length such as 7d, a day or a moment. The default is 30d.
    since: Option<String>,
}

async fn usage(
    User(exchange, caller): User,
    InQuery(period): InQuery<Period>,
) -> Result<Json<Usage>, Refusal> {
    if !caller.grant.is_admin() && !caller.grant.manages_everything() {
        let why = "This shows everyone's calls, so it needs admin = true or manage = true";
        return Err(Refusal::new(StatusCode::FORBIDDEN, "not_admin", why));
    }
    let _turn = SEARCHES.acquire().await;
    let report = usage::report(&exchange.app.gateway.control, period.since);
    Ok(Json(report.await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Words {
    /// The words that a server's name or description must have.
    search: String,
}

async fn catalog(
    Manager(exchange, _): Manager,
    InQuery(words): InQuery<Words>,
) -> Result<Json<Value>, Refusal> {
    let servers = drafts::search(&words.search, &exchange.snapshot.settings.manage).await?;
    Ok(Json(json!({ "servers": servers })))
}

async fn draft(
    Manager(exchange, _): Manager,
    JsonBody(choice): JsonBody<Choice>,
) -> Result<Json<Value>, Refusal> {
    let table = drafts::of_choice(&choice, &exchange.snapshot.settings.manage);
    Ok(Json(table.await?))
}

async fn import(
    _: Manager,
    JsonBody(pasted): JsonBody<PastedText>,
) -> Result<Json<Drafts>, Refusal> {
    Ok(Json(cpu::in_place(|| drafts::of_pasted(&pasted))?))
}

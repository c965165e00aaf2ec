//! Where tools, resources and prompts come from. The gateway never asks which kind it has.

mod builtin;
mod changes;
mod connect;
mod declared;
mod failure;
mod files;
mod health;
mod in_flight;
mod mcp;
mod openapi;
mod output;
mod rest;
mod upstreams;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::HeaderMap;
pub use builtin::BuiltIn;
pub use changes::{Change, Changes};
pub use connect::CONNECT_TOOL;
pub use declared::{Declared, Queues};
pub use failure::Failure;
pub use files::Files;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub use health::{Health, Phase};
pub use upstreams::{Upstream, Upstreams};

use crate::auth::Caller;
use crate::limits::{Allowance, Deadline, ResultMemory};
use crate::protocol::{Capabilities, ClientProfile, Downstream, Json, Request};

/// Something that offers tools, resources or prompts, under its own names.
pub trait Source: Send + Sync {
    /// What it is known to offer this caller's client, or any. This neither waits nor connects.
    fn listed(&self, context: Option<&RequestContext>) -> Arc<Listing>;

    /// What it offers, after a bounded wait for a list that is about to arrive or change.
    fn list<'a>(&'a self, context: Option<&'a RequestContext>) -> BoxFuture<'a, Arc<Listing>> {
        std::future::ready(self.listed(context)).boxed()
    }

    /// Why this caller finds nothing in its lists, if that is for a reason which they should hear.
    fn obstacle(&self, _: &RequestContext) -> Option<Failure> {
        None
    }

    /// Whether a call of this tool would be refused for having an argument of this name.
    fn refuses_argument(&self, _tool: &str, _argument: &str) -> bool {
        false
    }

    /// Carries out a request. The future is dropped when the call is cancelled or its time is up.
    fn handle<'a>(
        &'a self,
        request: Request,
        context: &'a RequestContext,
        deadline: &'a Arc<Deadline>,
    ) -> BoxFuture<'a, Result<Json, Failure>>;

    /// Starts sending a topic's updates to the context's `Downstream`.
    fn subscribe<'a>(
        &'a self,
        _: &'a Topic,
        _: &'a RequestContext,
    ) -> BoxFuture<'a, Result<Watch, Failure>> {
        std::future::ready(Err(Failure::NotMine)).boxed()
    }

    /// Takes a notification from a client.
    fn notify(&self, _notification: &Request, _: &Caller, _: &ClientProfile) {}
}

/// Who sent a request, and the way back to them.
#[derive(Clone)]
pub struct RequestContext {
    pub caller: Caller,
    pub client: ClientProfile,
    pub downstream: Arc<dyn Downstream>,
    /// What a large result is counted under.
    pub allowance: Allowance,
    /// The `Mcp-Param-*` headers, where the transport and the revision have them.
    pub param_headers: Option<HeaderMap>,
}

impl RequestContext {
    /// For a request that is made inside this process, such as the agent's.
    pub fn local(caller: Caller, downstream: Arc<dyn Downstream>, memory: &ResultMemory) -> Self {
        Self {
            client: ClientProfile::local(caller.id()),
            allowance: memory.allowance(&caller.name),
            caller,
            downstream,
            param_headers: None,
        }
    }
}

/// What a source offers, with each definition as the source wrote it.
#[derive(Clone, Default, PartialEq)]
pub struct Listing {
    pub tools: Arc<[Json]>,
    pub prompts: Arc<[Json]>,
    pub resources: Arc<[Json]>,
    pub templates: Arc<[Json]>,
    /// Why a list may not be whole, by the key of its items.
    pub problems: BTreeMap<&'static str, String>,
    /// The tools that the source has and cannot offer, each by its name and with the reason.
    pub left_out: Vec<(String, String)>,
    pub capabilities: Capabilities,
    pub instructions: Option<String>,
    /// The source has too many resources to list here, all under this scheme. It answers
    /// `resources/list` itself, a page at a time.
    pub paged_scheme: Option<&'static str>,
}

/// Something whose updates a client can ask for.
#[derive(Clone, Debug)]
pub enum Topic {
    Resource(String),
    Task(String),
}

/// Keeps a subscription going while it is polled. It ends if the subscription is lost.
pub type Watch = BoxFuture<'static, ()>;

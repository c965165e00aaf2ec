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
mod scripts;
mod upstreams;

use std::borrow::Cow;
use std::sync::{Arc, Weak};

use axum::http::HeaderMap;
pub use builtin::BuiltIn;
pub use changes::{Change, Changes, Listener};
pub use declared::{Declared, Queues, confines_of_command};
pub use failure::Failure;
pub use files::Files;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub use health::{Health, Phase};
pub use mcp::{Circumstances, confines_of};
pub use scripts::Scripts;
pub use upstreams::{Upstream, Upstreams};

use crate::auth::Caller;
use crate::catalog::Listing;
use crate::limits::{Allowance, Deadline, ResultMemory};
use crate::policy::Revision;
use crate::protocol::{ClientProfile, Downstream, Json, Request, method};
use crate::settings::Profile;

/// Something that offers tools, resources or prompts, under its own names.
pub trait Source: Send + Sync {
    /// Returns the listing for this client, or the general one. It neither waits nor connects.
    fn listed(&self, context: Option<&RequestContext>) -> Arc<Listing>;

    /// Returns the listing, after a bounded wait for a list that is about to arrive or change.
    fn list<'a>(&'a self, context: Option<&'a RequestContext>) -> BoxFuture<'a, Arc<Listing>> {
        std::future::ready(self.listed(context)).boxed()
    }

    /// Says why it lists nothing for this caller, such as a missing login, if they should be told.
    fn refusal_reason(&self, _: &RequestContext) -> Option<Failure> {
        None
    }

    /// Whether a call of this tool would be refused for having an argument of this name.
    fn refuses_argument(&self, _tool: &str, _argument: &str) -> bool {
        false
    }

    /// Carries out a request. The future is dropped when the call is cancelled or its time is up.
    fn handle<'a>(&'a self, job: Job<'a>) -> BoxFuture<'a, Result<Json, Failure>>;

    /// Starts sending a topic's updates to the context's `Downstream`.
    fn subscribe<'a>(
        &'a self,
        _: &'a Topic,
        _: &'a RequestContext,
    ) -> BoxFuture<'a, Result<Watch, Failure>> {
        std::future::ready(Err(Failure::NotFound)).boxed()
    }

    /// Handles a notification from a client.
    fn notify(&self, _notification: &Request, _: &Caller, _: &ClientProfile) {}
}

/// A request that a source is to carry out.
pub struct Job<'a> {
    pub request: Request,
    pub context: &'a RequestContext,
    pub deadline: &'a Arc<Deadline>,
    /// The source's lists as they were when the request was decided.
    pub decided_on: &'a Weak<Listing>,
    /// Every call of a tool has one.
    pub runner: Option<&'a dyn RunsScripts>,
}

/// Runs a script for one request, and takes its calls along the road as that request's caller.
pub trait RunsScripts: Send + Sync {
    /// Returns the script's result. If it has begun and failed, that is a tool error.
    fn run<'a>(&'a self, script: Script<'a>) -> BoxFuture<'a, Result<Json, Failure>>;
}

/// A script that is to be run.
pub struct Script<'a> {
    pub code: &'a str,
    pub args: Json,
    /// It may call only read-only tools.
    pub is_read_only: bool,
    /// It may call only what this manager may.
    pub maker: Option<&'a Profile>,
    /// Where its progress and its calls' questions go.
    pub downstream: &'a Arc<dyn Downstream>,
}

impl Job<'_> {
    /// The tool that is called. Any other request is `NotFound`.
    fn tool(&self) -> Result<Cow<'_, str>, Failure> {
        let is_call = self.request.method == method::CALL_TOOL;
        let name = self.request.subject().filter(|_| is_call);
        name.ok_or(Failure::NotFound)
    }
}

/// Who sent a request, and how to send messages back to them.
#[derive(Clone)]
pub struct RequestContext {
    pub caller: Caller,
    pub client: ClientProfile,
    pub downstream: Arc<dyn Downstream>,
    /// The share of the result memory that a large result is charged to.
    pub allowance: Allowance,
    /// The `Mcp-Param-*` headers, where the transport and the revision have them.
    pub param_headers: Option<HeaderMap>,
    /// The request is made on behalf of another, as the agent's are, so no transport has counted it
    /// against the caller's request limit.
    pub is_nested: bool,
    /// Lists answer at once, and do not wait for upstreams that are starting.
    pub skips_starting_upstreams: bool,
    /// The policy revision under which the request was decided. It is `None` until then.
    pub revision: Option<Revision>,
}

impl RequestContext {
    /// The context of a request from this client.
    pub fn new(
        caller: Caller,
        client: ClientProfile,
        downstream: Arc<dyn Downstream>,
        allowance: Allowance,
    ) -> Self {
        Self {
            caller,
            client,
            downstream,
            allowance,
            param_headers: None,
            is_nested: false,
            skips_starting_upstreams: false,
            revision: None,
        }
    }

    /// The context of a request that is made inside this process, such as the agent's.
    pub fn local(caller: Caller, downstream: Arc<dyn Downstream>, memory: &ResultMemory) -> Self {
        let client = ClientProfile::local(caller.id());
        let allowance = memory.allowance(&caller.name);
        Self::new(caller, client, downstream, allowance)
    }

    /// Fails if the policy has changed since the request was decided. A source must call this after
    /// its last wait, and before it sends anything.
    pub fn check_still_permitted(&self) -> Result<(), Failure> {
        match &self.revision {
            Some(revision) if !revision.is_current() => Err(Failure::DecideAgain),
            _ => Ok(()),
        }
    }
}

/// Something whose updates a client can ask for.
#[derive(Clone, Debug)]
pub enum Topic {
    Resource(String),
    Task(String),
}

/// Keeps a subscription going while it is polled. It ends if the subscription is lost.
pub type Watch = BoxFuture<'static, ()>;

//! Defines `RequestScope`, which each step of a request is given.

use std::sync::Arc;

use super::Gateway;
use super::inner_call::InnerCall;
use crate::control::{Mount, Snapshot};
use crate::policy::{Access, Decider, View};
use crate::protocol::RpcError;
use crate::sources::{RequestContext, RunsScripts};

/// One caller's request under one snapshot.
#[derive(Clone, Copy)]
pub struct RequestScope<'a> {
    pub gateway: &'a Gateway,
    pub snapshot: &'a Snapshot,
    pub view: &'a View,
    pub context: &'a RequestContext,
    /// This is set if a script makes the request.
    pub inner_call: Option<&'a InnerCall<'a>>,
    /// This is set once the request is on the road.
    pub runner: Option<&'a dyn RunsScripts>,
}

impl<'a> RequestScope<'a> {
    /// Fails if a change has removed the caller's view.
    pub fn new(
        gateway: &'a Gateway,
        snapshot: &'a Snapshot,
        context: &'a RequestContext,
    ) -> Result<Self, RpcError> {
        let view = snapshot.view_of(&context.caller);
        let view = view.ok_or_else(|| RpcError::invalid_params("This view no longer exists"))?;
        Ok(Self {
            gateway,
            snapshot,
            view,
            context,
            inner_call: None,
            runner: None,
        })
    }

    /// Which sources the caller may use in their view.
    pub fn access(&self) -> Access<'a> {
        self.view.narrow(&self.context.caller.grant)
    }

    /// The policy for this caller. Take it after the lists, so that it has reviewed them.
    pub fn decider(&self) -> Decider<'a> {
        let snapshot = self.snapshot;
        let caller = &self.context.caller;
        Decider::new(&snapshot.policy, self.view, caller, snapshot.findings())
    }

    /// The sources of the view's prompts, resources and tasks.
    pub fn mounts(&self) -> &'a [Arc<Mount>] {
        self.snapshot.mounts.of_view(self.view)
    }

    /// Those of `mounts` whose prompts and resources the caller may use.
    pub fn readable_mounts(&self) -> impl Iterator<Item = &'a Arc<Mount>> + use<'a> {
        let access = self.access();
        let mounts = self.mounts().iter();
        mounts.filter(move |mount| access.allows_source(&mount.naming))
    }

    /// Those of `mounts` of which the caller may use anything.
    pub fn usable_mounts(&self) -> impl Iterator<Item = &'a Arc<Mount>> + use<'a> {
        self.snapshot.usable_mounts(self.view, &self.context.caller)
    }
}

/// Returns the context with what its caller may use under this snapshot.
pub fn refreshed(context: &RequestContext, snapshot: &Snapshot) -> RequestContext {
    let mut context = context.clone();
    snapshot.keys.refresh(&mut context.caller);
    context
}

//! A task's public id, which names its source and works for its own caller alone.

use std::sync::Arc;

use super::scope::RequestScope;
use super::target::Route;
use crate::auth::{Caller, StateSigner};
use crate::protocol::{CallerId, Object, meta};
use crate::sources::Failure;

const PURPOSE: &str = "task";

/// The source of the task with this public id.
pub fn find(public_id: &str, scope: &RequestScope<'_>) -> Result<Route, Failure> {
    let caller = scope.context.caller.id();
    let signer = &scope.snapshot.signer;
    let opened = signer.open(public_id, &caller.binding(PURPOSE));
    let (source, own_name): (String, String) = opened.map_err(|_| Failure::NotFound)?;
    // Upstreams come last, and one may have the name that our own sources go by.
    let mount = scope.mounts().iter().rfind(|mount| mount.name() == source);
    let mount = mount
        .filter(|mount| scope.access().may_serve(&mount.naming))
        .ok_or(Failure::NotFound)?;
    let part = mount.current(Some(scope.context));
    Ok(Route::new(mount, part, &own_name))
}

/// Translates the ids of one caller's tasks at one source.
#[derive(Clone)]
pub struct TaskIds {
    signer: Arc<StateSigner>,
    source: Arc<str>,
    caller: CallerId,
}

impl TaskIds {
    /// For the source of this name.
    pub fn new(source: &Arc<str>, caller: &Caller, signer: &Arc<StateSigner>) -> Self {
        Self {
            signer: signer.clone(),
            source: source.clone(),
            caller: caller.id(),
        }
    }

    /// Replaces the source's own `taskId` in an object.
    pub fn make_public(&self, holder: &mut Object) {
        let Some(own_id) = holder.text("taskId") else {
            return;
        };
        let public_id =
            self.signer
                .seal(&(&self.source, own_id), &self.caller.binding(PURPOSE), None);
        holder.set("taskId", &*public_id);
    }

    /// Replaces the source's own id of the task that a message belongs to.
    pub fn make_related_public(&self, holder: &mut Object) {
        if let Some(related) = related_task(holder) {
            self.make_public(related);
        }
    }

    /// The reverse of `make_related_public`. It returns false if the id is not one that we gave.
    pub fn make_related_own(&self, holder: &mut Object) -> bool {
        let Some(related) = related_task(holder) else {
            return true;
        };
        let public_id = related.text("taskId").unwrap_or_default();
        match self
            .signer
            .open::<(String, String)>(&public_id, &self.caller.binding(PURPOSE))
        {
            Ok((source, own_id)) if *source == *self.source => {
                related.set("taskId", &*own_id);
                true
            }
            _ => false,
        }
    }
}

fn related_task(holder: &mut Object) -> Option<&mut Object> {
    holder.object_mut(meta::KEY)?.object_mut(meta::RELATED_TASK)
}

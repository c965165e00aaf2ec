//! Works out which of a client's lists a change has touched.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::scope::{RequestScope, refreshed};
use super::{Gateway, lists};
use crate::auth::Caller;
use crate::control::Snapshot;
use crate::limits::cpu::{self, Lane};
use crate::protocol::{ClientProfile, ListKind, Silent};
use crate::sources::{Change, Listener, RequestContext};

/// The changes to the lists that one client sees.
pub struct ListChanges {
    gateway: Arc<Gateway>,
    changes: Listener,
    /// The snapshot whose lists the client is taken to have.
    seen: Arc<Snapshot>,
}

impl ListChanges {
    /// Hears the changes from now on.
    pub fn new(gateway: Arc<Gateway>) -> Self {
        Self {
            changes: gateway.control.shared.changes.listen(),
            seen: gateway.snapshot(),
            gateway,
        }
    }

    /// Waits for a change, and returns the kinds of list that it has touched for this client.
    pub async fn next(
        &mut self,
        caller: &Caller,
        client: impl Fn() -> ClientProfile,
    ) -> BTreeSet<ListKind> {
        let change = self.changes.next().await;
        let gateway = &*self.gateway;
        let allowance = gateway.result_memory().allowance(&caller.name);
        let context = RequestContext::new(caller.clone(), client(), Arc::new(Silent), allowance);
        let new = gateway.snapshot();
        let old = std::mem::replace(&mut self.seen, new.clone());
        let new_context = refreshed(&context, &new);
        let new_scope = RequestScope::new(gateway, &new, &new_context).ok();
        let mut kinds = announced_kinds(change, new_scope.as_ref());
        if !Arc::ptr_eq(&old, &new) {
            let old_context = refreshed(&context, &old);
            let old_scope = RequestScope::new(gateway, &old, &old_context).ok();
            let _turn = cpu::turn(Lane::Computing, &caller.name).await;
            let differs = |kind: &ListKind| differs(*kind, old_scope.as_ref(), new_scope.as_ref());
            cpu::in_place(|| kinds.extend(ListKind::ALL.into_iter().filter(differs)));
        }
        kinds
    }
}

/// A source's own announcement is passed on to the clients that may use that source.
fn announced_kinds(change: Change, scope: Option<&RequestScope>) -> BTreeSet<ListKind> {
    let is_told = scope.is_some_and(|scope| {
        let is_usable =
            |source: Arc<str>| scope.usable_mounts().any(|it| it.naming.source == source);
        change.source.is_none_or(is_usable) && (change.concerns)(&scope.context.client)
    });
    if is_told {
        change.kinds
    } else {
        BTreeSet::new()
    }
}

/// Whether a list is another under the new policy. A scope is `None` while the view does not exist.
fn differs(kind: ListKind, old: Option<&RequestScope>, new: Option<&RequestScope>) -> bool {
    let (Some(old), Some(new)) = (old, new) else {
        return old.is_some() != new.is_some();
    };
    has_personal_source_beyond(old, new)
        || has_personal_source_beyond(new, old)
        || lists::at_hand(kind, old) != lists::at_hand(kind, new)
}

/// A source that lists for each caller has no list at hand until that caller asks. So it counts as
/// a change if only one of two scopes has it.
fn has_personal_source_beyond(scope: &RequestScope, other: &RequestScope) -> bool {
    let mut personal = scope
        .usable_mounts()
        .filter(|mount| mount.traits.lists_differ_by_caller);
    personal.any(|mount| !other.usable_mounts().any(|it| it.has_same_upstream(mount)))
}

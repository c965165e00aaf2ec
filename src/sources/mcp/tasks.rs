//! Remembers which client owns each task in a session, since the upstream sees all callers as one.

use std::time::Duration;

use parking_lot::Mutex;
use smart_default::SmartDefault;
use tokio::time::Instant;

use super::id_digest::IdDigest;
use crate::client::Cause;
use crate::limits::FairMap;
use crate::protocol::shape::RESULT_TYPE;
use crate::protocol::{CallerId, ClientId, ClientProfile, Contact, Json, Object};

/// Past this, the caller who has the most loses their oldest task.
const MAX_BYTES: usize = 8 << 20;
/// A task whose end is never reported counts as running for its `ttl`, but at most this long.
const LONGEST_RUN: Duration = Duration::from_secs(3600);

/// The tasks that calls in one session have made, by the upstream's own ids.
#[derive(SmartDefault)]
pub struct Tasks {
    #[default(Mutex::new(FairMap::new(MAX_BYTES)))]
    owners: Mutex<FairMap<IdDigest, Contact>>,
    /// The client of each running task, and the time at which the task stops counting as running.
    #[default(Mutex::new(FairMap::new(MAX_BYTES)))]
    running: Mutex<FairMap<IdDigest, (ClientId, Instant)>>,
}

impl Tasks {
    /// The client whose call made this task.
    pub fn owner(&self, task: &str) -> Option<Contact> {
        let id = IdDigest::of(task);
        self.owners.lock().get(&id).cloned()
    }

    /// Whether this caller made this task.
    pub fn is_owned_by(&self, task: &str, caller: &CallerId) -> bool {
        self.owner(task)
            .is_some_and(|owner| owner.id.caller == *caller)
    }

    /// Whether any task is this caller's.
    pub fn has_caller(&self, caller: &CallerId) -> bool {
        let owners = self.owners.lock();
        owners.values().any(|owner| owner.id.caller == *caller)
    }

    /// Returns up to two of the clients whose tasks may still be running.
    pub fn running_owners(&self) -> Vec<ClientId> {
        let now = Instant::now();
        let running = self.running.lock();
        let running = running.values().filter(|(_, until)| *until > now);
        ClientId::first_two(running.map(|(client, _)| client))
    }

    /// Whether any task may still be running.
    pub fn any_running(&self) -> bool {
        !self.running_owners().is_empty()
    }

    /// Records that a task has begun or ended, if a call's result says so.
    pub fn observe(&self, cause: &Cause, result: &Json) {
        let Some(result) = result.object() else {
            return;
        };
        match &cause.task {
            // Only `tasks/result` has no status, and it is answered when the task is over.
            Some(task) if !result.has("status") && !result.has(RESULT_TYPE) => self.note_end(task),
            Some(_) => self.note_status(&result),
            None if result.has_text(RESULT_TYPE, "task") => self.add(&result, &cause.client),
            None => result
                .object("task")
                .into_iter()
                .for_each(|task| self.add(&task, &cause.client)),
        }
    }

    /// Records that a task has ended, if its status says so.
    pub fn note_status(&self, task: &Object) {
        if let Some(id) = task.text("taskId")
            && task.has("status")
            && !is_running(task)
        {
            self.note_end(&id);
        }
    }

    fn note_end(&self, task: &str) {
        let id = IdDigest::of(task);
        self.running.lock().remove(&id);
    }

    fn add(&self, fields: &Object, client: &ClientProfile) {
        let Some(id) = fields.text("taskId").map(|id| IdDigest::of(&id)) else {
            return;
        };
        let ttl = fields.read("ttl").or_else(|| fields.read("ttlMs"));
        let ttl = ttl.map_or(LONGEST_RUN, Duration::from_millis);
        let owner = client.contact();
        let bytes = owner.memory();
        let caller = &client.id.caller.name;
        if is_running(fields) {
            let running = (client.id.clone(), Instant::now() + ttl.min(LONGEST_RUN));
            self.running
                .lock()
                .insert(caller, id.clone(), running, bytes);
        }
        self.owners.lock().insert(caller, id, owner, bytes);
    }
}

fn is_running(task: &Object) -> bool {
    task.has_text("status", "working") || task.has_text("status", "input_required")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_tasks_pushes_out_only_its_own_callers() {
        let tasks = Tasks::default();
        let add = |name: &str, id: &str| {
            let caller = CallerId {
                name: name.into(),
                identity: None,
            };
            let fields = Object::default().with("taskId", id);
            tasks.add(&fields, &ClientProfile::local(caller));
        };
        add("modest", "first");
        let count = MAX_BYTES / tasks.owner("first").unwrap().memory();
        (0..count).for_each(|number| add("greedy", &number.to_string()));
        assert!(tasks.owner("first").is_some() && tasks.owner("1").is_some());
        assert!(tasks.owner("0").is_none());
    }
}

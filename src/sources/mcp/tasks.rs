//! Remembers whose each task in a session is, since the upstream sees all callers as one.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::id_digest::IdDigest;
use crate::client::Cause;
use crate::limits::FairMap;
use crate::protocol::shape::RESULT_TYPE;
use crate::protocol::{CallerId, ClientId, ClientProfile, Contact, Json, Object};

/// Past this, the caller who has the most loses their oldest task.
const MAX_BYTES: usize = 8 << 20;
/// A task whose end we never hear of counts as running for its `ttl`, or at most this long.
const LONGEST_RUN: Duration = Duration::from_secs(3600);

/// The tasks that calls in one session have made, by the upstream's own ids.
pub struct Tasks(Mutex<FairMap<IdDigest, Task>>);

struct Task {
    owner: Contact,
    /// The moment from which it no longer counts as running, unless it is known to have ended.
    runs_until: Option<Instant>,
}

impl Default for Tasks {
    fn default() -> Self {
        Self(Mutex::new(FairMap::new(MAX_BYTES)))
    }
}

impl Tasks {
    /// The client whose call made this task.
    pub fn owner(&self, task: &str) -> Option<Contact> {
        let id = IdDigest::of(task);
        Some(self.0.lock().get(&id)?.owner.clone())
    }

    /// Whether any task is this caller's.
    pub fn has_caller(&self, caller: &CallerId) -> bool {
        let tasks = self.0.lock();
        tasks.values().any(|task| task.owner.id.caller == *caller)
    }

    /// Up to two of the clients whose tasks may still be at work.
    pub fn running_owners(&self) -> Vec<ClientId> {
        let now = Some(Instant::now());
        let tasks = self.0.lock();
        let running = tasks.values().filter(|task| task.runs_until > now);
        ClientId::first_two(running.map(|task| &task.owner.id))
    }

    /// Whether any task may still be at work.
    pub fn any_running(&self) -> bool {
        !self.running_owners().is_empty()
    }

    /// Learns from a call's result that a task has begun or ended.
    pub fn observe(&self, cause: &Cause, result: &Json) {
        let Some(result) = result.object() else {
            return;
        };
        match &cause.task {
            // Only `tasks/result` has no status, and it is answered when the task is over.
            Some(task) if !result.has("status") && !result.has(RESULT_TYPE) => self.note_end(task),
            Some(_) => self.note_status(&result),
            None if result.says(RESULT_TYPE, "task") => self.add(&result, &cause.client),
            None => result
                .object("task")
                .into_iter()
                .for_each(|task| self.add(&task, &cause.client)),
        }
    }

    /// Learns from a task's fields that it has ended.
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
        if let Some(task) = self.0.lock().get_mut(&id) {
            task.runs_until = None;
        }
    }

    fn add(&self, fields: &Object, client: &ClientProfile) {
        let Some(id) = fields.text("taskId").map(|id| IdDigest::of(&id)) else {
            return;
        };
        let ttl = fields.read("ttl").or_else(|| fields.read("ttlMs"));
        let ttl = ttl.map_or(LONGEST_RUN, Duration::from_millis);
        let task = Task {
            owner: client.contact(),
            runs_until: is_running(fields).then(|| Instant::now() + ttl.min(LONGEST_RUN)),
        };
        let caller = &client.id.caller.name;
        let bytes = task.owner.memory();
        self.0.lock().insert(caller, id, task, bytes);
    }
}

fn is_running(task: &Object) -> bool {
    task.says("status", "working") || task.says("status", "input_required")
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

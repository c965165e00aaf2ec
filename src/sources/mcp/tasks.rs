//! Remembers whose each task in a session is, since the upstream sees all callers as one.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::client::Cause;
use crate::protocol::shape::RESULT_TYPE;
use crate::protocol::{CallerId, ClientId, ClientProfile, Json, Object};

/// Past this many, the oldest task is forgotten.
const MAX_TASKS: usize = 10_000;
/// A task whose end we never hear of counts as running for its `ttl`, or at most this long.
const LONGEST_RUN: Duration = Duration::from_secs(3600);

/// The tasks that calls in one session have made, by the upstream's own ids.
#[derive(Default)]
pub struct Tasks(Mutex<State>);

#[derive(Default)]
struct State {
    owners: HashMap<String, Owner>,
    /// Each with its client, and the moment from which it no longer counts.
    running: HashMap<String, (ClientId, Instant)>,
}

struct Owner {
    client: ClientProfile,
    since: Instant,
}

impl Tasks {
    /// The client whose call made this task.
    pub fn owner(&self, task: &str) -> Option<ClientProfile> {
        Some(self.0.lock().owners.get(task)?.client.clone())
    }

    /// Whether any task is this caller's.
    pub fn has_caller(&self, caller: &CallerId) -> bool {
        self.0
            .lock()
            .owners
            .values()
            .any(|owner| owner.client.id.caller == *caller)
    }

    /// The clients whose tasks may still be at work.
    pub fn running_owners(&self) -> Vec<ClientId> {
        let now = Instant::now();
        let mut state = self.0.lock();
        state.running.retain(|_, (_, until)| *until > now);
        state
            .running
            .values()
            .map(|(client, _)| client.clone())
            .collect()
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
            Some(task) if !result.has("status") && !result.has(RESULT_TYPE) => {
                drop(self.0.lock().running.remove(task))
            }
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
            self.0.lock().running.remove(&*id);
        }
    }

    fn add(&self, task: &Object, client: &ClientProfile) {
        let Some(id) = task.text("taskId").map(String::from) else {
            return;
        };
        let now = Instant::now();
        let mut state = self.0.lock();
        if state.owners.len() >= MAX_TASKS {
            let oldest = state
                .owners
                .iter()
                .min_by_key(|(_, owner)| owner.since)
                .map(|(id, _)| id.clone());
            state.owners.remove(&oldest.clone().unwrap_or_default());
            state.running.remove(&oldest.unwrap_or_default());
        }
        if is_running(task) {
            let ttl = task
                .read("ttl")
                .or_else(|| task.read("ttlMs"))
                .map_or(LONGEST_RUN, Duration::from_millis);
            state
                .running
                .insert(id.clone(), (client.id.clone(), now + ttl.min(LONGEST_RUN)));
        }
        state.owners.insert(
            id,
            Owner {
                client: client.clone(),
                since: now,
            },
        );
    }
}

fn is_running(task: &Object) -> bool {
    task.says("status", "working") || task.says("status", "input_required")
}

//! The latest tool calls of this process, which the console shows while the audit is off.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

const KEPT_CALLS: usize = 1000;

static CALLS: Mutex<VecDeque<RecentCall>> = Mutex::new(VecDeque::new());

/// What the log says of a call.
#[derive(Clone)]
pub struct RecentCall {
    pub began: SystemTime,
    pub took: Duration,
    pub request_id: String,
    pub caller: Option<Arc<str>>,
    pub name: Option<Arc<str>>,
    pub address: Option<IpAddr>,
    pub tool: String,
    pub outcome: &'static str,
    pub reason: Option<String>,
}

pub(super) fn remember(call: RecentCall) {
    let mut calls = CALLS.lock();
    if calls.len() == KEPT_CALLS {
        calls.pop_front();
    }
    calls.push_back(call);
}

/// The calls, in the order in which they ended.
pub fn recent_calls() -> Vec<RecentCall> {
    CALLS.lock().iter().cloned().collect()
}

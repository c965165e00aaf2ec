//! Defines how long a source may take over a request.

use std::collections::HashMap;
use std::sync::Arc;

use crate::limits::{Deadline, Expiry};
use crate::protocol::{Request, method};
use crate::settings::{Declaration, Settings, UpstreamSpec, secs};

/// A source's usual limit, and those of its tools that have their own.
#[derive(Clone)]
pub struct TimeLimits {
    usual: TimeLimit,
    by_tool: HashMap<String, TimeLimit>,
}

impl TimeLimits {
    /// Returns the limits of the built-in tools and the files.
    pub fn of_our_own(settings: &Settings) -> Self {
        Self {
            usual: TimeLimit::fixed("tools".into(), settings.tools.timeout_secs),
            by_tool: HashMap::new(),
        }
    }

    pub fn of_declared(settings: &Settings) -> Self {
        let own_limit = |tool: Declaration| {
            let limit = TimeLimit::fixed(tool.key, tool.timeout_secs?);
            Some((tool.name.into(), limit))
        };
        Self {
            by_tool: settings.declarations().filter_map(own_limit).collect(),
            ..Self::of_our_own(settings)
        }
    }

    /// A script keeps its own time, which does not run while a person is asked.
    pub fn of_scripts() -> Self {
        Self {
            usual: TimeLimit::fixed("code".into(), u32::MAX),
            by_tool: HashMap::new(),
        }
    }

    pub fn of_upstream(name: &str, upstream: &UpstreamSpec) -> Self {
        let usual = TimeLimit {
            section: format!("upstreams.{name}"),
            timeout_secs: upstream.timeout_secs,
            max_timeout_secs: Some(upstream.longest_call_secs()),
        };
        Self {
            usual,
            by_tool: HashMap::new(),
        }
    }

    /// Returns the limit for a tool, by the source's own name for it.
    pub fn of(&self, own_name: &str) -> &TimeLimit {
        self.by_tool.get(own_name).unwrap_or(&self.usual)
    }
}

/// How long a source has for a request.
#[derive(Clone)]
pub struct TimeLimit {
    /// The section of the settings that holds the numbers.
    section: String,
    pub timeout_secs: u32,
    /// `None` if nothing extends `timeout_secs`.
    max_timeout_secs: Option<u32>,
}

impl TimeLimit {
    fn fixed(section: String, timeout_secs: u32) -> Self {
        Self {
            section,
            timeout_secs,
            max_timeout_secs: None,
        }
    }

    /// Returns the deadline of a request that begins now.
    pub fn start(&self, request: &Request) -> Arc<Deadline> {
        let total_secs = self.max_timeout_secs.unwrap_or(self.timeout_secs);
        let quiet_secs = if waits_by_design(request) {
            total_secs
        } else {
            self.timeout_secs
        };
        Deadline::new(secs(quiet_secs), secs(total_secs))
    }

    /// Returns the end of a sentence about a request that timed out.
    pub fn explain(&self, request: &Request, expiry: Expiry) -> String {
        let is_total = expiry == Expiry::Total || waits_by_design(request);
        let (key, seconds) = match self.max_timeout_secs.filter(|_| is_total) {
            Some(seconds) => ("max_timeout_secs", seconds),
            None => ("timeout_secs", self.timeout_secs),
        };
        format!("timed out after {seconds} seconds ({}.{key})", self.section)
    }
}

/// `tasks/result` is answered only when its task is over.
fn waits_by_design(request: &Request) -> bool {
    request.method == method::TASK_RESULT
}

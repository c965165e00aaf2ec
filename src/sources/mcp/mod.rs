//! Other servers' tools, resources and prompts, beside ours.

mod catalog;
mod mend;
mod server;
mod supervisor;
pub mod uris;

use std::sync::Arc;

use arc_swap::ArcSwap;
pub use catalog::{Catalog, Listed, Member, Reserved, Route, prefix_of};
pub use mend::tool_result;
use parking_lot::Mutex;
use serde::Serialize;
pub use server::Phase;
use server::Server;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::client::SizeLimit;
use crate::settings::Settings;
use crate::tools::portable_name;

#[derive(Default)]
pub struct Upstreams {
    /// The upstreams in force, and the names that our own tools and prompts have taken.
    members: Mutex<(Vec<Arc<Member>>, Reserved)>,
    catalog: ArcSwap<Catalog>,
    /// Fires when what a client would list has changed.
    pub changed: watch::Sender<()>,
    size_limit: SizeLimit,
    supervisors: TaskTracker,
    stopping: CancellationToken,
}

/// For the operator only: an error may quote the upstream's stderr.
#[derive(Serialize)]
pub struct Status {
    pub name: String,
    pub state: Phase,
    pub tools: usize,
    pub last_error: Option<String>,
    /// What was left out of the lists, and why.
    pub problems: Vec<String>,
}

impl Upstreams {
    /// Starts what is new, and retires what is gone once its calls have ended. The rest keeps running.
    pub fn apply(self: &Arc<Self>, settings: &Settings, reserved: Reserved) {
        let mut members = self.members.lock();
        let old = std::mem::take(&mut members.0);
        members.1 = reserved;
        self.size_limit.set(settings.server.max_result_bytes);
        for (name, upstream) in &settings.upstreams {
            let Some(launch) = &upstream.launch else {
                continue;
            };
            let before = old
                .iter()
                .map(|member| &member.server)
                .find(|server| server.name == *name);
            let server = before
                .filter(|server| server.launch == *launch)
                .cloned()
                .unwrap_or_else(|| {
                    let server = Arc::new(Server::new(name, launch, before.map(Arc::as_ref)));
                    self.supervisors.spawn(supervisor::run(
                        server.clone(),
                        self.clone(),
                        upstream.timeout_secs,
                    ));
                    server
                });
            let prefix = prefix_of(name, upstream);
            let (tools, timeout_secs) = (upstream.tools.clone(), upstream.timeout_secs);
            members.0.push(Arc::new(Member {
                server,
                host: portable_name(name),
                prefix,
                has_default_prefix: upstream.prefix.is_none(),
                tools,
                timeout_secs,
            }));
        }
        let gone: Vec<_> = old
            .iter()
            .filter(|old| {
                !members
                    .0
                    .iter()
                    .any(|new| Arc::ptr_eq(&new.server, &old.server))
            })
            .collect();
        drop(members);
        self.rebuild();
        gone.iter()
            .for_each(|member| member.server.retired.cancel());
    }

    fn rebuild(&self) {
        let members = self.members.lock();
        let new = Arc::new(Catalog::new(&members.0, &members.1));
        let old = self.catalog.swap(new.clone());
        for (upstream, problem) in new
            .problems
            .iter()
            .filter(|problem| !old.problems.contains(problem))
        {
            tracing::warn!(upstream, "{problem}");
        }
    }

    /// As it is now.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.load_full()
    }

    /// Waits a bounded time for upstreams that have only just started, since many clients never ask twice.
    pub async fn settled(&self) -> Arc<Catalog> {
        for member in &self.catalog().members {
            member.server.started(true).await;
        }
        self.catalog()
    }

    /// Waits until each upstream's first attempt has ended.
    pub async fn probed(&self) {
        for member in &self.catalog().members {
            member.server.started(false).await;
        }
    }

    pub fn statuses(&self) -> Vec<Status> {
        let catalog = self.catalog();
        let status = |member: &Arc<Member>| {
            let (name, state) = (&member.server.name, member.server.state.borrow());
            Status {
                name: name.clone(),
                state: state.phase,
                tools: catalog
                    .tools
                    .iter()
                    .filter(|tool| tool.route.member.server.name == *name)
                    .count(),
                last_error: state.last_error.clone(),
                problems: catalog
                    .problems
                    .iter()
                    .filter(|(of, _)| of == name)
                    .map(|(_, problem)| problem.clone())
                    .collect(),
            }
        };
        catalog.members.iter().map(status).collect()
    }

    /// Ends every session and child, without waiting for calls.
    pub async fn shut_down(&self) {
        self.stopping.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
    }
}

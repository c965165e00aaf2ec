//! Defines `Control`, which holds the snapshot in force and replaces it.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::Mutex;

use super::Snapshot;
use super::confinement::audit_refusal;
use super::definitions::Baseline;
use super::mounts::Mounts;
use super::sightings::Sightings;
use crate::audit::Audit;
use crate::auth::sign_in::SignIns;
use crate::auth::{Keys, StateSigner};
use crate::limits::{Limits, ResultMemory};
use crate::policy::{Policy, Revisions};
use crate::process;
use crate::protocol::CallerId;
use crate::settings::{Settings, Transport, Withdrawn, secs};
use crate::sources::{Change, Changes, Circumstances, Queues, Upstreams};
use crate::store::Store;
use crate::tools::{Registry, Services};
use crate::web::Web;

/// The policy in force, and everything that outlives a change to it.
pub struct Control {
    snapshot: ArcSwap<Snapshot>,
    pub revisions: Revisions,
    pub shared: Shared,
    pub sightings: Sightings,
    /// What refused reloads have ended. Whoever changes the policy holds this lock.
    pub(super) withdrawn: Mutex<Vec<Withdrawn>>,
}

/// What a gateway is started for.
#[derive(Clone, PartialEq)]
pub enum Purpose {
    Serving,
    /// `check` tries the upstreams as the server would, but reads their lists afresh.
    Checking,
    /// A command such as `call` uses it, as this caller.
    Command(CallerId),
}

/// The services that all snapshots share.
pub struct Shared {
    purpose: Purpose,
    pub upstreams: Upstreams,
    /// Announces each change to the policy, and to any source's lists.
    pub changes: Changes,
    pub limits: Limits,
    /// The results that are on their way to a client.
    pub result_memory: ResultMemory,
    command_queues: Queues,
    built_in_tools: fn(Services) -> Registry,
}

impl Control {
    /// Puts a first policy in force. It starts the upstreams, without waiting for them.
    pub fn start(
        policy: Arc<Policy>,
        purpose: Purpose,
        built_in_tools: fn(Services) -> Registry,
    ) -> Arc<Self> {
        let changes = Changes::default();
        let result_memory = ResultMemory::default();
        let shared = Shared {
            purpose,
            upstreams: Upstreams::new(&policy.settings, changes.clone(), result_memory.clone()),
            changes,
            limits: Limits::default(),
            result_memory,
            command_queues: Queues::default(),
            built_in_tools,
        };
        let control = Arc::new(Self {
            snapshot: ArcSwap::from_pointee(shared.snapshot_for(policy, None, true)),
            revisions: Revisions::default(),
            shared,
            sightings: Sightings::default(),
            withdrawn: Mutex::default(),
        });
        let audited = Arc::downgrade(&control);
        process::on_refusal(move |refusal| {
            if let Some(control) = audited.upgrade() {
                audit_refusal(refusal, &control.snapshot());
            }
        });
        control
    }

    /// Puts another policy in force. Calls that are waiting are decided again. Those that have been
    /// sent go on, unless their key is gone or blocked. Unless the files have been read again,
    /// `still_withdrawn` has what refused reloads have ended.
    pub(super) fn apply(&self, policy: Policy, still_withdrawn: Option<&[Withdrawn]>) {
        let old = self.snapshot();
        let is_reload = still_withdrawn.is_none();
        let new = self
            .shared
            .snapshot_for(Arc::new(policy), Some(&old), is_reload);
        let new = Arc::new(new);
        for withdrawn in still_withdrawn.unwrap_or_default() {
            new.keys.end(withdrawn);
        }
        self.snapshot.store(new.clone());
        self.revisions.advance();
        old.keys.revoke_all_but(&new.keys);
        new.keys.cut_off_the_blocked();
        self.shared.changes.announce(Change::of_the_policy());
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    pub fn is_audited(&self) -> bool {
        self.snapshot.load().audit.is_some()
    }

    pub fn store(&self) -> Arc<Store> {
        self.shared.upstreams.keyrings.store()
    }
}

impl Shared {
    fn circumstances(&self, settings: &Settings, keys: &Keys) -> Circumstances {
        let is_http = settings.server.transport == Transport::Http;
        let sole_caller = match &self.purpose {
            Purpose::Command(caller) => Some(caller.clone()),
            _ if is_http => keys.sole_caller(),
            _ => Some(CallerId::local()),
        };
        Circumstances {
            first_list_wait: secs(settings.tools.wait_secs),
            max_children: settings.server.max_children,
            sole_caller,
            has_many_clients: is_http && self.purpose == Purpose::Serving,
            state_folder: settings.store.state_folder.clone(),
            recalls_lists: self.purpose == Purpose::Serving,
        }
    }

    /// Returns what holds an upstream's accepted definitions. A check only tries the upstream, so
    /// its list must not become the accepted one.
    fn baseline_of(&self, name: &str, old: Option<&Snapshot>) -> Option<Arc<Baseline>> {
        if self.purpose == Purpose::Checking {
            return None;
        }
        let store = self.upstreams.keyrings.store();
        let mounts = old.into_iter().flat_map(|old| &old.mounts.all);
        let mut earlier = mounts
            .filter(|it| it.name() == name)
            .flat_map(|it| &it.baseline);
        let same = earlier.find(|it| Arc::ptr_eq(&it.store, &store)).cloned();
        Some(same.unwrap_or_else(|| Baseline::new(name, store, self.changes.clone())))
    }

    /// Starts what a policy needs, and keeps whatever of the `old` snapshot it leaves alone.
    fn snapshot_for(
        &self,
        policy: Arc<Policy>,
        old: Option<&Snapshot>,
        is_reload: bool,
    ) -> Snapshot {
        let settings = policy.settings.clone();
        self.limits
            .share_through(settings.rate_limit.redis_url.get());
        self.result_memory
            .set_limit(settings.server.max_result_memory_bytes);
        let web = match old {
            Some(old) if old.settings.fetch == settings.fetch => old.web.clone(),
            _ => Arc::new(Web::new(&settings.fetch)),
        };
        let registry = (self.built_in_tools)(Services::new(settings.clone(), web.clone()));
        let keys = Keys::new(
            &settings,
            &policy.spec,
            policy.needs_token,
            old.map(|old| &old.keys),
        );
        let circumstances = self.circumstances(&settings, &keys);
        let upstreams =
            self.upstreams
                .apply(&settings, &policy.upstreams, circumstances, is_reload);
        let baseline_of = |name: &str| self.baseline_of(name, old);
        let mounts = Mounts::new(
            &policy,
            registry,
            upstreams,
            &self.command_queues,
            baseline_of,
        );
        // A part holds its tools' embeddings, which differ by model.
        if let Some(old) = old.filter(|old| old.settings.embeddings == settings.embeddings) {
            mounts.inherit_parts(&old.mounts);
        }
        let keyrings = &self.upstreams.keyrings;
        let old_sign_ins = old.and_then(|old| old.sign_ins.as_deref());
        let sign_ins = SignIns::new(
            &settings,
            keyrings.store(),
            keyrings.company(),
            old_sign_ins,
        );
        let review = old.map(|old| old.review.lock().continued_for(&policy));
        Snapshot {
            keys,
            sign_ins,
            audit: Audit::of(&settings).map(Arc::new),
            signer: Arc::new(StateSigner::new(&settings.server.state_secret)),
            review: review.unwrap_or_default().into(),
            mounts,
            web,
            settings,
            policy,
        }
    }
}

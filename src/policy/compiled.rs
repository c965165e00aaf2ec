//! Defines `Policy`: the settings and a `Spec`, checked and ready to be applied.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use reqwest::header::HeaderName;

use super::credentials::FieldUse;
use super::restrictions::Restrictions;
use super::rules::Rule;
use super::scripts::SavedScripts;
use super::stored::{EntryId, Problems, Stored};
use super::view::Views;
use crate::catalog::Namings;
use crate::settings::{self, Mistake, Scope, Settings, Spec, Upstream, Variables};

/// What a client is told while the stored entries are not known.
pub const NOT_READY: &str = "The server is not ready: it has yet to read its keys, rules and \
                             blocks from the store (store.url). Try again shortly";

/// What the settings file, `.env` and the environment give.
#[derive(Default)]
pub struct Files {
    pub settings: Arc<Settings>,
    pub spec: Spec,
    pub variables: Variables,
}

impl Files {
    pub fn new(settings: Settings, variables: Variables) -> Self {
        Self {
            spec: settings.spec(),
            settings: Arc::new(settings),
            variables,
        }
    }
}

/// Everything that decides a call, but for the upstreams' own lists.
pub struct Policy {
    pub settings: Arc<Settings>,
    pub files: Arc<Files>,
    pub stored: Arc<Stored>,
    /// The file's entries and the stored ones together.
    pub spec: Spec,
    /// What each key, scope, group and person of the spec may use.
    pub grants: Vec<Scope>,
    /// What is wrong with the files. A start or a reload is refused if there is anything.
    pub mistakes: Vec<Mistake>,
    pub problems: Problems,
    /// The stored entries whose names the file has too.
    pub shadowed: BTreeSet<EntryId>,
    /// Whether there is a manager, or anything that one has stored.
    pub is_managed: bool,
    /// Every upstream of the spec, also one that is disabled.
    pub upstreams: BTreeMap<String, Upstream>,
    pub rules: Vec<Rule>,
    pub scripts: SavedScripts,
    pub namings: Namings,
    pub views: Views,
    pub restrictions: Restrictions,
    /// Whether a request over HTTP must carry a token.
    pub needs_token: bool,
    pub field_uses: Vec<FieldUse>,
    /// The request's headers that are sent on. It is `None` if no header is needed, neither to send
    /// on nor to make a link to the gateway.
    pub wanted_headers: Option<Vec<HeaderName>>,
    /// The warnings that need no upstream's list.
    pub warnings: Vec<String>,
}

impl Policy {
    /// Whether the stored entries are yet to be read, so that nothing may be served.
    pub fn awaits_the_store(&self) -> bool {
        self.stored.awaited_because.is_some()
    }

    /// Returns the names of the built-in tools, the declared ones and the saved scripts.
    pub fn own_tool_names(&self) -> Vec<&str> {
        let declared = self.settings.declarations().map(|tool| tool.name);
        let scripts = self.spec.scripts.keys().map(String::as_str);
        let built_in = crate::tools::NAMES.iter().copied();
        built_in.chain(declared).chain(scripts).collect()
    }

    pub(super) fn enabled_upstreams(&self) -> impl Iterator<Item = (&String, &Upstream)> {
        self.upstreams.iter().filter(|(_, it)| !it.spec.disabled)
    }

    /// Yields the view of `/mcp` and each of `[views]`, with the table in which it is set.
    pub fn all_views(&self) -> impl Iterator<Item = (String, settings::View)> {
        let named = self.spec.views.iter();
        let named = named.map(|(name, view)| (format!("views.{name}"), view.clone()));
        let whole = ("tools".into(), self.settings.tools.view());
        [whole].into_iter().chain(named)
    }
}

//! Defines `Policy`: the settings and a `Spec`, checked and ready to be applied.

use std::collections::BTreeMap;
use std::sync::Arc;

use reqwest::header::HeaderName;

use super::credentials::FieldUse;
use super::restrictions::Restrictions;
use super::rules::Rule;
use super::view::Views;
use crate::catalog::Namings;
use crate::settings::{self, Settings, Spec, Upstream};

/// Everything that decides a call, but for the upstreams' own lists.
pub struct Policy {
    pub settings: Arc<Settings>,
    pub spec: Spec,
    /// Every upstream of the spec, also one that is disabled.
    pub upstreams: BTreeMap<String, Upstream>,
    pub rules: Vec<Rule>,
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

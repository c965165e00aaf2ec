//! Checks a `Spec`, and turns it into a `Policy`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::restrictions::Restrictions;
use super::view::Views;
use super::{Policy, Rule, checks, credentials, unmatched, unused};
use crate::catalog::Namings;
use crate::settings::{
    AtKey, Mistake, Settings, SettingsError, Spec, Transport, Upstream, Variables, mistake,
    near_misses,
};

/// Returns the policy, or every mistake in the spec.
pub fn compile(
    spec: Spec,
    settings: Settings,
    variables: &Variables,
) -> Result<Policy, SettingsError> {
    let mut mistakes = Vec::new();
    let upstreams = resolve_upstreams(&spec, variables, &mut mistakes);
    let rules = compile_rules(&spec, variables, &mut mistakes);
    let field_uses = credentials::field_uses(&settings, &upstreams, &rules);
    credentials::remember(&spec, &field_uses);

    let header_names = credentials::header_names(&field_uses);
    let makes_links = spec.upstreams.values().any(|it| it.is_per_caller());
    let namings = Namings::new(&settings, &spec);
    let mut policy = Policy {
        views: Views::new(&settings, &spec, &namings),
        restrictions: Restrictions::new(&settings, &spec, &rules),
        needs_token: settings.needs_token(&spec),
        wanted_headers: (makes_links || !header_names.is_empty()).then_some(header_names),
        warnings: settings.notes.clone(),
        settings: Arc::new(settings),
        spec,
        upstreams,
        rules,
        namings,
        field_uses,
    };
    check_variables(&mut policy, variables, &mut mistakes);
    mistakes.extend(checks::mistakes(&policy));
    // Another mistake may have hidden the tool that a pattern means.
    if mistakes.is_empty() {
        mistakes = policy
            .restrictions
            .mistakes(&policy.settings, &policy.namings);
    }
    if !mistakes.is_empty() {
        return Err(SettingsError(mistakes));
    }
    policy.warnings.extend(unused::warnings(&policy));
    policy.warnings.extend(unmatched::warnings(&policy));
    Ok(policy)
}

/// Resolves each upstream. One with a mistake is kept unresolved, so that a reference to it is not
/// reported as a second mistake.
fn resolve_upstreams(
    spec: &Spec,
    variables: &Variables,
    mistakes: &mut Vec<Mistake>,
) -> BTreeMap<String, Upstream> {
    let mut upstreams = BTreeMap::new();
    for (name, written) in &spec.upstreams {
        let resolved = Upstream::resolve(name, written, variables).at(format!("upstreams.{name}"));
        let upstream = resolved.unwrap_or_else(|mistake| {
            mistakes.push(mistake);
            Upstream {
                spec: written.clone(),
                ..Upstream::default()
            }
        });
        upstreams.insert(name.clone(), upstream);
    }
    upstreams
}

fn compile_rules(spec: &Spec, variables: &Variables, mistakes: &mut Vec<Mistake>) -> Vec<Rule> {
    let mut rules = Vec::new();
    for (index, written) in spec.rules.iter().enumerate() {
        match Rule::compile(format!("rules[{index}]"), written, variables) {
            Ok(rule) => rules.push(rule),
            Err(mistake) => mistakes.push(mistake),
        }
    }
    rules
}

/// Warns of each misspelt variable. A misspelt token that leaves the server open is a mistake.
fn check_variables(policy: &mut Policy, variables: &Variables, mistakes: &mut Vec<Mistake>) {
    let settings = &policy.settings;
    let is_open = !policy.needs_token && settings.server.transport == Transport::Http;
    for near_miss in near_misses(variables) {
        let advice = near_miss.advice;
        if near_miss.is_access_token && is_open && !settings.auth.allow_anonymous {
            mistakes.push(mistake!(
                "{advice}. To serve with no token, set auth.allow_anonymous"
            ));
        } else {
            policy.warnings.push(advice);
        }
    }
}

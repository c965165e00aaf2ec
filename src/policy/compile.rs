//! Checks the file's entries and the stored ones together, and turns them into a `Policy`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::restrictions::Restrictions;
use super::stored::{Kind, Merged, Problems, Stored, merge};
use super::view::Views;
use super::{Files, Policy, Rule, checks, credentials, references, scripts, unmatched, unused};
use crate::catalog::Namings;
use crate::settings::{
    AtKey, Mistake, SettingsError, Spec, Transport, Upstream, Variables, mistake, near_misses,
};

/// Returns the policy, or every mistake in the files. A stored entry's mistakes close only that.
pub fn compile(files: Arc<Files>, stored: Stored) -> Result<Policy, SettingsError> {
    let policy = with_stored(files, stored, None);
    if policy.mistakes.is_empty() {
        Ok(policy)
    } else {
        Err(SettingsError(policy.mistakes))
    }
}

/// Returns a policy with other stored entries. No file is read again, and the result may have
/// `mistakes`, such as a rule of the file that names a key which is gone.
pub fn recompile(earlier: &Policy, stored: Stored) -> Policy {
    with_stored(earlier.files.clone(), stored, Some(earlier))
}

/// Assembles the policy again for as long as that finds further stored entries to close.
fn with_stored(files: Arc<Files>, stored: Stored, earlier: Option<&Policy>) -> Policy {
    let stored = Arc::new(stored);
    let mut to_close = Problems::new();
    loop {
        let merged = merge(&files.spec, &files.settings, &stored, to_close.clone());
        let (mut policy, found) = assemble(&files, &stored, merged, earlier);
        let closed_before = to_close.len();
        for (id, mistakes) in found {
            if policy.problems.contains_key(&id) {
                continue;
            }
            // A block or a rule that names something which is gone still holds for the rest.
            let key = id.to_string();
            let is_compiled = id.kind == Kind::Rules && policy.rules.iter().any(|it| it.key == key);
            if is_compiled || id.kind == Kind::Blocks {
                policy.problems.insert(id, mistakes);
            } else {
                to_close.insert(id, mistakes);
            }
        }
        if to_close.len() == closed_before {
            add_warnings(&mut policy);
            return policy;
        }
    }
}

/// Returns the policy, and the mistakes that it has shown in stored entries.
fn assemble(
    files: &Arc<Files>,
    stored: &Arc<Stored>,
    merged: Merged,
    earlier: Option<&Policy>,
) -> (Policy, Problems) {
    let Merged {
        spec,
        problems,
        shadowed,
    } = merged;
    let settings = &files.settings;
    let mut mistakes = Vec::new();
    let upstreams = resolve_upstreams(&spec, &files.variables, earlier, &mut mistakes);
    let rules = compile_rules(&spec, &files.variables, earlier, &mut mistakes);
    let earlier_scripts = earlier.map(|policy| &policy.scripts);
    let scripts = scripts::compile(&spec, settings, earlier_scripts, &mut mistakes);
    let grants: Vec<_> = spec.grants().collect();
    let field_uses = credentials::field_uses(settings, &upstreams, &rules);
    credentials::remember(&files.spec, &grants, &field_uses);

    let header_names = credentials::header_names(&field_uses);
    let makes_links = spec.upstreams.values().any(|it| it.is_per_caller());
    let namings = Namings::new(settings, &spec);
    let had_token = earlier.is_some_and(|policy| policy.needs_token);
    let mut policy = Policy {
        views: Views::new(settings, &spec, &namings),
        restrictions: Restrictions::new(settings, &spec, &grants, &rules),
        needs_token: settings.needs_token(&spec) || had_token,
        is_managed: settings.has_management() || !stored.entries.is_empty(),
        wanted_headers: (makes_links || !header_names.is_empty()).then_some(header_names),
        warnings: settings.notes.clone(),
        settings: settings.clone(),
        files: files.clone(),
        stored: stored.clone(),
        mistakes: Vec::new(),
        problems,
        shadowed,
        spec,
        grants,
        upstreams,
        rules,
        scripts,
        namings,
        field_uses,
    };
    mistakes.extend(checks::mistakes(&policy));
    let mut found = Problems::new();
    sort_out(mistakes, &mut policy, &mut found);
    // These checks depend on every entry being known.
    if !policy.awaits_the_store() {
        let mut mistakes = references::mistakes(&policy);
        checks::check_open_server(&policy, &mut mistakes);
        check_variables(&mut policy, &files.variables, &mut mistakes);
        sort_out(mistakes, &mut policy, &mut found);
        // Another mistake may have hidden the tool that a pattern means.
        if policy.mistakes.is_empty() {
            let mistakes = policy
                .restrictions
                .mistakes(&policy.own_tool_names(), &policy.namings);
            sort_out(mistakes, &mut policy, &mut found);
        }
    }
    (policy, found)
}

/// Gives each mistake to the stored entry that it is about, or else to the policy.
fn sort_out(mistakes: Vec<Mistake>, policy: &mut Policy, of_stored: &mut Problems) {
    for mistake in mistakes {
        let subject = policy.stored.subject_of(&mistake.0);
        match subject.filter(|id| !policy.shadowed.contains(id)) {
            Some(id) => of_stored.entry(id.clone()).or_default().push(mistake),
            None => policy.mistakes.push(mistake),
        }
    }
}

fn add_warnings(policy: &mut Policy) {
    if let Some(error) = &policy.stored.awaited_because {
        let why = format!("nothing is served until the stored entries are read, and {error}");
        policy.warnings.push(why);
        return;
    }
    let problems = policy.problems.values().flatten();
    let problems: Vec<_> = problems
        .map(|it| format!("{it} (a stored entry)"))
        .collect();
    policy.warnings.extend(problems);
    policy.warnings.extend(unused::warnings(policy));
    policy.warnings.extend(unmatched::warnings(policy));
}

/// Resolves each upstream that `earlier` has not. One with a mistake is kept unresolved, so that a
/// reference to it is not reported as a second mistake.
fn resolve_upstreams(
    spec: &Spec,
    variables: &Variables,
    earlier: Option<&Policy>,
    mistakes: &mut Vec<Mistake>,
) -> BTreeMap<String, Upstream> {
    let mut upstreams = BTreeMap::new();
    for (name, written) in &spec.upstreams {
        let earlier = earlier.filter(|it| it.spec.upstreams.get(name) == Some(written));
        let resolved = match earlier.and_then(|it| it.upstreams.get(name)) {
            Some(same) => Ok(same.clone()),
            None => Upstream::resolve(name, written, variables).at(format!("upstreams.{name}")),
        };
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

fn compile_rules(
    spec: &Spec,
    variables: &Variables,
    earlier: Option<&Policy>,
    mistakes: &mut Vec<Mistake>,
) -> Vec<Rule> {
    let mut rules = Vec::new();
    let mut keys = HashSet::new();
    for (index, written) in spec.rules.iter().enumerate() {
        let key = written.key(index);
        if !keys.insert(key.clone()) {
            mistakes.push(mistake!("{key}: two rules have that name"));
        }
        let earlier = earlier.filter(|it| it.spec.rules.contains(written));
        let same = earlier.and_then(|it| it.rules.iter().find(|rule| rule.key == key));
        match same.map_or_else(
            || Rule::compile(key, written, variables),
            |it| Ok(it.clone()),
        ) {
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

//! Compiles a rule: checks it, fills in its variables, and prepares its schemas.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{After, Bound, Hook, Rule};
use crate::masks::Masks;
use crate::secrets::names_a_secret;
use crate::settings::{
    AtKey, CallerText, Expander, JsonTemplate, Mistake, Patterns, RuleSpec, Schema, Variables,
    Verbatim, is_plain_name, matches, may_match_under, mistake,
};
use crate::store::id_of;

/// The prefixes of callers' names.
const CALLER_KINDS: [&str; 4] = ["key:", "group:", "oauth:", "ip:"];

impl Rule {
    /// Compiles the rule that is set at `key`. The error begins with that key.
    pub fn compile(key: String, spec: &RuleSpec, variables: &Variables) -> Result<Self, Mistake> {
        let in_the_rule = |why: Mistake| mistake!("{key}.{why}");
        check(spec).map_err(in_the_rule)?;
        let masks = Masks::compile(&spec.mask, &spec.mask_fields).map_err(in_the_rule)?;
        let hook = spec.hook.as_ref().map(|it| Hook::compile(it, &spec.origin));
        let after = spec.after.clone().map(|tools| After {
            tools,
            minutes: spec.after_minutes.unwrap_or(After::USUAL_MINUTES),
        });
        let unnamed = || json!([spec.tools, spec.callers, spec.when, spec.after]).to_string();
        let mut rule = Self {
            id: spec.name.clone().unwrap_or_else(|| id_of(&[&unnamed()])),
            tools: spec.tools.clone(),
            callers: spec.callers.clone(),
            when: read_conditions(spec).map_err(in_the_rule)?,
            after,
            deny: spec.deny,
            confirm: spec.confirm,
            approvers: spec.approve.clone(),
            masks: masks.map(Arc::new),
            hook: hook.transpose().map_err(in_the_rule)?,
            allow_markers: spec.allow_markers,
            bounds: Vec::new(),
            key,
        };
        rule.read_bounds(spec, variables)?;
        if !rule.restricts() && !rule.allow_markers {
            let key = rule.key;
            return Err(mistake!(
                "{key} does nothing. Give it pin, require, under, deny, confirm, approve, mask, \
                 mask_fields or hook"
            ));
        }
        Ok(rule)
    }

    fn read_bounds(&mut self, spec: &RuleSpec, variables: &Variables) -> Result<(), Mistake> {
        let key = &self.key;
        let recipient = self.as_recipient();
        let read_text = |name: &str, text: &str| {
            let text =
                Expander::for_recipient(&recipient, variables).expand_without_headers(text)?;
            if names_a_secret(name) {
                recipient.remember(text.fixed().unwrap_or_default());
            }
            Ok(text)
        };
        for (name, Verbatim(value)) in &spec.pin {
            let pin =
                JsonTemplate::read(name, value, &read_text).at(format!("{key}.pin.{name}"))?;
            self.bounds.push((name.clone(), Bound::Pin(pin)));
        }
        for (name, Verbatim(schema)) in &spec.require {
            let schema = Schema::strict(schema.clone()).at(format!("{key}.require.{name}"))?;
            self.bounds.push((name.clone(), Bound::Require(schema)));
        }
        for (name, Verbatim(folders)) in &spec.under {
            let folders = read_folders(folders, variables).at(format!("{key}.under.{name}"))?;
            self.bounds.push((name.clone(), Bound::Under(folders)));
        }
        Ok(())
    }
}

/// Refuses a rule that would silently never apply, or has a key that it would ignore.
fn check(spec: &RuleSpec) -> Result<(), Mistake> {
    if !spec.name.as_deref().is_none_or(is_plain_name) {
        return Err("name: expected up to 64 letters, digits, _ and -".into());
    }
    let lists = [("tools", &spec.tools), ("callers", &spec.callers)];
    for (name, list) in lists
        .into_iter()
        .chain(spec.after.iter().map(|it| ("after", it)))
    {
        if *list == Patterns::default() {
            return Err(mistake!("{name} is empty, so the rule would never apply"));
        }
    }
    if let Some(pattern) = spec.callers.iter().find(|it| !may_name_a_caller(it)) {
        return Err(mistake!(
            "callers: {pattern:?} is no caller. Write key:NAME, group:NAME, oauth:SUBJECT, \
             ip:ADDRESS or local"
        ));
    }
    spec.approve.iter().try_for_each(check_approvers)?;
    match spec.after_minutes {
        Some(_) if spec.after.is_none() => return Err("after_minutes: it needs after".into()),
        Some(minutes) if !(1..=After::MAX_MINUTES).contains(&minutes) => {
            return Err(mistake!(
                "after_minutes: expected 1 to {}",
                After::MAX_MINUTES
            ));
        }
        _ => {}
    }
    let is_conditional = !spec.when.is_empty() || spec.after.is_some();
    let always = [
        ("pin", !spec.pin.is_empty()),
        ("allow_markers", spec.allow_markers),
    ];
    match always.iter().find(|(_, is_set)| *is_set && is_conditional) {
        Some((name, _)) => Err(mistake!(
            "{name}: it holds for every call, so give it a rule with no when or after"
        )),
        None => Ok(()),
    }
}

fn check_approvers(approvers: &Patterns) -> Result<(), Mistake> {
    let has_a_token = |pattern: &str| {
        let mut kinds = ["key:", "group:", "oauth:"].into_iter();
        kinds.any(|kind| may_match_under(pattern, kind))
    };
    if approvers.included().next().is_none() || !approvers.iter().all(has_a_token) {
        return Err(
            "approve: expected callers, each as key:NAME, group:NAME or oauth:SUBJECT".into(),
        );
    }
    Ok(())
}

fn read_conditions(spec: &RuleSpec) -> Result<Vec<(String, Schema)>, Mistake> {
    let read = |(name, Verbatim(schema)): (&String, &Verbatim)| {
        let compiled = match schema.is_object() {
            true => Schema::new(schema.clone()),
            false => Err(mistake!(
                "expected a JSON Schema, such as {{ const = {schema} }}"
            )),
        };
        Ok((name.clone(), compiled.at(format!("when.{name}"))?))
    };
    spec.when.iter().map(read).collect()
}

fn may_name_a_caller(pattern: &str) -> bool {
    let mut kinds = CALLER_KINDS.iter();
    matches(pattern, "local") || kinds.any(|kind| may_match_under(pattern, kind))
}

fn read_folders(written: &Value, variables: &Variables) -> Result<Vec<CallerText>, Mistake> {
    let expected = "expected an absolute path with no .., such as \"/srv/team-a\"";
    let read = |folder: &Value| {
        let text = folder.as_str().ok_or(expected)?;
        let folder = Expander::for_setting(variables).expand_without_headers(text)?;
        let sample = folder.fill(|_| Ok::<_, Mistake>("a".into()))?;
        let is_plain = sample.starts_with('/') && sample.split('/').all(|part| part != "..");
        is_plain.then_some(folder).ok_or(expected.into())
    };
    match written {
        Value::Array(folders) if !folders.is_empty() => folders.iter().map(read).collect(),
        folder => Ok(vec![read(folder)?]),
    }
}

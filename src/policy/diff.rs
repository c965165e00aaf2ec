//! Says what differs between two policies, by name and never by value.

use std::collections::BTreeMap;

use super::Policy;

/// Returns a phrase such as `removed keys.ana` for each entry or section that differs.
pub fn differences(old: &Policy, new: &Policy) -> Vec<String> {
    let mut found = [
        compare("keys", &old.spec.keys, &new.spec.keys),
        compare("oauth.scopes", &old.spec.scopes, &new.spec.scopes),
        compare("oauth.groups", &old.spec.groups, &new.spec.groups),
        compare("oauth.people", &old.spec.people, &new.spec.people),
        compare("upstreams", &old.upstreams, &new.upstreams),
        compare("views", &old.spec.views, &new.spec.views),
        compare("scripts", &old.scripts, &new.scripts),
    ]
    .concat();
    let [old_rules, new_rules] = [old, new].map(|policy| {
        let rules = policy.rules.iter();
        BTreeMap::from_iter(rules.map(|rule| (rule.key.clone(), rule)))
    });
    let rules = compare("", &old_rules, &new_rules).into_iter();
    found.extend(rules.map(|phrase| phrase.replacen(" .", " ", 1)));

    let old = &old.settings;
    let new = &new.settings;
    found.extend(compare("commands", &old.commands, &new.commands));
    found.extend(compare("requests", &old.requests, &new.requests));
    let [old_issuer, new_issuer] = [old, new].map(|settings| {
        let oauth = settings.oauth.as_ref();
        oauth.map(|oauth| oauth.without_grants())
    });
    let sections = [
        ("server", old.server != new.server),
        ("auth", old.auth != new.auth),
        ("oauth", old_issuer != new_issuer),
        ("sign_in", old.sign_in != new.sign_in),
        ("rate_limit", old.rate_limit != new.rate_limit),
        ("tools", old.tools != new.tools),
        ("huggingface", old.huggingface != new.huggingface),
        ("search", old.search != new.search),
        ("fetch", old.fetch != new.fetch),
        ("docs", old.docs != new.docs),
        ("files", old.files != new.files),
        ("agent", old.agent != new.agent),
        ("console", old.console != new.console),
        ("embeddings", old.embeddings != new.embeddings),
        ("approvals", old.approvals != new.approvals),
        ("code", old.code != new.code),
        ("store", old.store != new.store),
        ("audit", old.audit != new.audit),
        ("manage", old.manage != new.manage),
    ];
    let changed = sections.iter().filter(|(_, differs)| *differs);
    found.extend(changed.map(|(name, _)| format!("changed {name}")));
    found
}

fn compare<T: PartialEq>(
    table: &str,
    old: &BTreeMap<String, T>,
    new: &BTreeMap<String, T>,
) -> Vec<String> {
    let added = new.keys().filter(|name| !old.contains_key(*name));
    let phrase = |name: &String| {
        let verb = verb(old.get(name), new.get(name))?;
        Some(format!("{verb} {table}.{name}"))
    };
    old.keys().chain(added).filter_map(phrase).collect()
}

fn verb<T: PartialEq>(old: Option<&T>, new: Option<&T>) -> Option<&'static str> {
    match (old, new) {
        (None, Some(_)) => Some("added"),
        (Some(_), None) => Some("removed"),
        _ => (old != new).then_some("changed"),
    }
}

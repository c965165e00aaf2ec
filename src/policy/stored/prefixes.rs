//! Keeps a stored upstream's tools under a prefix of its own. Grants and rules know tools by their
//! names, so an upstream with another's names would get that one's calls and pinned values.

use crate::catalog::prefix_of;
use crate::settings::{Mistake, Settings, Spec, UpstreamSpec, mistake};
use crate::tools::UNCUT_LENGTH;

/// Refuses an upstream whose names could be those of a source in `others`, which may include it.
pub fn check_names(
    name: &str,
    upstream: &UpstreamSpec,
    others: &Spec,
    settings: &Settings,
) -> Result<(), Mistake> {
    let prefix = prefix_of(name, upstream);
    if !prefix.ends_with("__") {
        return Err("prefix: that of a stored upstream ends in __".into());
    }
    for (tool, changes) in &upstream.overrides {
        if changes
            .name
            .as_ref()
            .is_some_and(|it| !it.starts_with(&prefix))
        {
            return Err(mistake!(
                "overrides.{tool}.name: a stored upstream's names start with its prefix, {prefix}"
            ));
        }
    }
    // A long name is cut, and may keep only this much of its prefix.
    let stem = prefix.get(..UNCUT_LENGTH).unwrap_or(&prefix);
    let mut declared = settings.declarations();
    if let Some(tool) = declared.find(|tool| tool.name.starts_with(stem)) {
        return Err(mistake!("prefix: {prefix} is the start of {}", tool.key));
    }
    if let Some(script) = others.scripts.keys().find(|it| it.starts_with(stem)) {
        return Err(mistake!(
            "prefix: {prefix} is the start of scripts.{script}"
        ));
    }
    let overlaps = |start: &str| stem.starts_with(start) || start.starts_with(stem);
    let takes_from = |other_name: &str, other: &UpstreamSpec| {
        let mut new_names = other.overrides.values().flat_map(|it| &it.name);
        let theirs = prefix_of(other_name, other);
        (!theirs.is_empty() && overlaps(&theirs)) || new_names.any(|it| it.starts_with(stem))
    };
    let mut others = others.upstreams.iter().filter(|(other, _)| *other != name);
    match others.find(|(other_name, other)| takes_from(other_name, other)) {
        Some((other, _)) => Err(mistake!(
            "prefix: {prefix} overlaps the names of upstream {other}"
        )),
        None => Ok(()),
    }
}

/// Refuses a stored script whose name could be that of an upstream's tool.
pub fn check_script_name(name: &str, spec: &Spec) -> Result<(), Mistake> {
    let may_have_it = |(own_name, upstream): &(&String, &UpstreamSpec)| {
        let prefix = prefix_of(own_name, upstream);
        let mut new_names = upstream.overrides.values().flat_map(|it| &it.name);
        (!prefix.is_empty() && name.starts_with(&prefix)) || new_names.any(|it| it == name)
    };
    match spec.upstreams.iter().find(may_have_it) {
        Some((upstream, _)) => Err(mistake!("that name is among those of upstream {upstream}")),
        None => Ok(()),
    }
}

//! Every upstream's lists as one, under the names that clients see.

use std::collections::HashMap;
use std::sync::Arc;

use rmcp::model::{self, Prompt, Resource, ResourceTemplate};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::server::Server;
use super::{mend, uris};
use crate::caller::matches_any;
use crate::outbound::excerpt;
use crate::tools::portable_name;

/// An upstream with the settings that a reload may change while it runs.
pub struct Member {
    pub server: Arc<Server>,
    /// Its name as it stands in a URI.
    pub host: String,
    pub prefix: String,
    pub tools: Vec<String>,
    pub timeout_secs: u32,
}

#[derive(Default)]
pub struct Reserved {
    pub tools: Vec<String>,
    pub prompts: Vec<String>,
}

#[derive(Clone)]
pub struct Route {
    pub member: Arc<Member>,
    /// The upstream's own name or URI.
    pub original: String,
}

pub struct Listed<T> {
    /// The name or URI that clients use.
    pub key: String,
    pub definition: T,
    pub route: Route,
}

#[derive(Default)]
pub struct Catalog {
    pub members: Vec<Arc<Member>>,
    pub tools: Vec<Listed<model::Tool>>,
    pub prompts: Vec<Listed<Prompt>>,
    pub resources: Vec<Listed<Resource>>,
    pub templates: Vec<Listed<ResourceTemplate>>,
    /// By upstream.
    pub problems: Vec<(String, String)>,
}

/// Gathers one kind of item. The first to ask for a name has it, and anything left out is reported.
struct Gatherer<'a> {
    noun: &'static str,
    field: &'static str,
    owners: HashMap<String, String>,
    problems: &'a mut Vec<(String, String)>,
}

impl Gatherer<'_> {
    fn take<T: DeserializeOwned>(
        &mut self,
        member: &Arc<Member>,
        mut item: Value,
        rename: impl Fn(&str) -> String,
    ) -> Option<Listed<T>> {
        let (upstream, original) = (&member.server.name, item[self.field].as_str().unwrap_or_default().to_owned());
        let key = rename(&original);
        item[self.field] = key.as_str().into();
        let problem = match (self.owners.get(&key), mend::typed(item).filter(|_| !original.is_empty())) {
            (None, Some(definition)) => {
                self.owners.insert(key.clone(), format!("upstream {upstream}'s {}", excerpt(&original, 100)));
                return Some(Listed { key, definition, route: Route { member: member.clone(), original } });
            }
            (Some(owner), _) => {
                format!("its name {} clashes with {owner}. Change the prefix, or narrow the tools", excerpt(&key, 100))
            }
            (None, None) => "its definition is not valid".into(),
        };
        self.problems.push((
            upstream.clone(),
            format!("the {} {:?} is left out: {problem}", self.noun, excerpt(&original, 100)),
        ));
        None
    }
}

impl Catalog {
    pub fn new(members: &[Arc<Member>], reserved: &Reserved) -> Self {
        let mut catalog = Self { members: members.into(), ..Self::default() };
        let all: Vec<_> = members.iter().map(|member| (member, member.server.state.borrow().lists.clone())).collect();
        let name = |member: &Member, original: &str| portable_name(&format!("{}{original}", member.prefix));
        let ours = |names: &[String]| names.iter().map(|name| (name.clone(), "a built-in one".into())).collect();

        let mut gatherer =
            Gatherer { noun: "tool", field: "name", owners: ours(&reserved.tools), problems: &mut catalog.problems };
        for (member, lists) in &all {
            let is_kept = |own: &str| {
                matches_any(&member.tools, own)
                    || (!member.prefix.is_empty() && member.tools.contains(&name(member, own)))
            };
            let kept = lists.tools.iter().filter(|tool| is_kept(tool["name"].as_str().unwrap_or_default()));
            catalog.tools.extend(
                kept.filter_map(|tool| gatherer.take(member, mend::tool(tool.clone()), |own| name(member, own))),
            );
        }
        (gatherer.noun, gatherer.owners) = ("prompt", ours(&reserved.prompts));
        for (member, lists) in &all {
            catalog.prompts.extend(
                lists.prompts.iter().filter_map(|item| gatherer.take(member, item.clone(), |own| name(member, own))),
            );
        }
        (gatherer.noun, gatherer.field, gatherer.owners) = ("resource", "uri", HashMap::new());
        for (member, lists) in &all {
            catalog.resources.extend(
                lists
                    .resources
                    .iter()
                    .filter_map(|item| gatherer.take(member, item.clone(), |own| uris::public(member, own))),
            );
        }
        (gatherer.noun, gatherer.field, gatherer.owners) = ("template", "uriTemplate", HashMap::new());
        for (member, lists) in &all {
            catalog.templates.extend(
                lists
                    .templates
                    .iter()
                    .filter_map(|item| gatherer.take(member, item.clone(), |own| uris::public(member, own))),
            );
        }
        catalog
    }
}

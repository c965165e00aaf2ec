//! Every upstream's lists as one, under the names that clients see.

use std::collections::HashMap;
use std::sync::Arc;

use rmcp::model::{self, Prompt, Resource, ResourceTemplate};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::server::Server;
use super::{mend, uris};
use crate::outbound::quote;
use crate::settings::{Patterns, Settings, ToolName, Upstream, matches};
use crate::tools::portable_name;

/// An upstream with the settings that a reload may change while it runs.
pub struct Member {
    pub server: Arc<Server>,
    /// Its name as it stands in a URI.
    pub host: String,
    pub prefix: String,
    pub has_default_prefix: bool,
    pub tools: Patterns,
    pub timeout_secs: u32,
}

/// What stands before the names of an upstream's tools and prompts.
pub fn prefix_of(name: &str, upstream: &Upstream) -> String {
    upstream
        .prefix
        .clone()
        .unwrap_or_else(|| portable_name(name) + "__")
}

impl Member {
    /// Whether a pattern in this upstream's `tools` means the tool, by its own name or with the prefix.
    fn means(&self, pattern: &str, own_name: &str) -> bool {
        let spelled_out = format!("{}{own_name}", self.prefix);
        let name = ToolName {
            public: &portable_name(&spelled_out),
            spelled_out: &spelled_out,
        };
        matches(pattern, own_name) || (pattern.starts_with(&self.prefix) && name.fits(pattern))
    }

    fn keeps(&self, own_name: &str) -> bool {
        let means = |pattern: &str| self.means(pattern, own_name);
        (self.tools.only_excludes() || self.tools.included().any(means))
            && !self.tools.excluded().any(means)
    }

    /// The patterns in its `tools` that mean none of the tools that it lists.
    pub fn unmatched_patterns(&self) -> Vec<String> {
        let lists = self.server.state.borrow().lists.clone();
        let is_unmatched = |pattern: &&str| {
            *pattern != "*"
                && !lists
                    .tools
                    .iter()
                    .any(|tool| self.means(pattern, tool["name"].as_str().unwrap_or_default()))
        };
        let excluded = self
            .tools
            .excluded()
            .filter(is_unmatched)
            .map(|pattern| format!("!{pattern}"));
        self.tools
            .included()
            .filter(is_unmatched)
            .map(str::to_owned)
            .chain(excluded)
            .collect()
    }
}

/// The names that an upstream may not offer.
#[derive(Default)]
pub struct Reserved {
    pub tools: Vec<String>,
    pub prompts: Vec<String>,
    /// Each default prefix, with the upstream that it belongs to.
    pub prefixes: Vec<(String, String)>,
    /// The part of `tools.disabled` that is for upstreams.
    pub disabled: Patterns,
}

impl Reserved {
    /// A disabled upstream keeps its prefix, since grants still name it, unless another is given that prefix by hand.
    pub fn default_prefixes(settings: &Settings) -> Vec<(String, String)> {
        let is_set_by_hand = |prefix: &String| {
            settings
                .upstreams
                .values()
                .any(|other| other.prefix.as_ref() == Some(prefix))
        };
        let with_default = settings
            .upstreams
            .iter()
            .filter(|(_, upstream)| upstream.prefix.is_none());
        let owned = with_default
            .map(|(name, upstream)| (prefix_of(name, upstream), name, upstream.disabled));
        let left_out = settings
            .left_out
            .keys()
            .map(|name| (portable_name(name) + "__", name, true));
        let kept = owned
            .chain(left_out)
            .filter(|(prefix, _, is_off)| !(*is_off && is_set_by_hand(prefix)));
        kept.map(|(prefix, name, _)| (prefix, name.clone()))
            .collect()
    }

    /// The other upstream under whose prefix `name` falls. The longest prefix decides.
    fn other_owner(&self, member: &Member, name: &str) -> Option<&str> {
        let covering = self
            .prefixes
            .iter()
            .filter(|(prefix, _)| name.starts_with(prefix));
        let (prefix, owner) = covering.max_by_key(|(prefix, _)| prefix.len())?;
        (!member.has_default_prefix || member.prefix.len() < prefix.len()).then_some(owner)
    }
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
    /// The prefix and the upstream's own name.
    spelled_out: String,
    pub definition: T,
    pub route: Route,
}

impl<T> Listed<T> {
    pub fn name(&self) -> ToolName<'_> {
        ToolName {
            public: &self.key,
            spelled_out: &self.spelled_out,
        }
    }
}

#[derive(Default)]
pub struct Catalog {
    pub members: Vec<Arc<Member>>,
    pub tools: Vec<Listed<model::Tool>>,
    pub prompts: Vec<Listed<Prompt>>,
    pub resources: Vec<Listed<Resource>>,
    pub templates: Vec<Listed<ResourceTemplate>>,
    /// The public and the spelled-out name of each tool that the settings leave out.
    pub filtered_tools: Vec<(String, String)>,
    /// By upstream.
    pub problems: Vec<(String, String)>,
}

/// Gathers one kind of item. The first to ask for a name has it, and anything left out is reported.
struct Gatherer<'a> {
    noun: &'static str,
    field: &'static str,
    owners: HashMap<String, String>,
    reserved: &'a Reserved,
    members: &'a [Arc<Member>],
    problems: &'a mut Vec<(String, String)>,
}

impl Gatherer<'_> {
    fn take<T: DeserializeOwned>(
        &mut self,
        member: &Arc<Member>,
        mut item: Value,
        rename: impl Fn(&str) -> String,
    ) -> Option<Listed<T>> {
        let (upstream, original) = (
            &member.server.name,
            item[self.field].as_str().unwrap_or_default().to_owned(),
        );
        let key = rename(&original);
        item[self.field] = key.as_str().into();
        let foreign_owner = match self.field {
            "name" => self.reserved.other_owner(member, &key),
            _ => uris::other_owner(self.members, member, &key),
        };
        let problem = match (
            self.owners.get(&key),
            mend::typed(item).filter(|_| !original.is_empty()),
        ) {
            _ if let Some(owner) = foreign_owner => {
                format!(
                    "its name {} falls under the prefix of upstream {owner}. Change one of the prefixes",
                    quote(&key, 100)
                )
            }
            (None, Some(definition)) => {
                self.owners.insert(
                    key.clone(),
                    format!("upstream {upstream}'s {}", quote(&original, 100)),
                );
                let spelled_out = format!("{}{original}", member.prefix);
                return Some(Listed {
                    key,
                    spelled_out,
                    definition,
                    route: Route {
                        member: member.clone(),
                        original,
                    },
                });
            }
            (Some(owner), _) => {
                format!(
                    "its name {} clashes with {owner}. Change the prefix, or narrow the tools",
                    quote(&key, 100)
                )
            }
            (None, None) => "its definition is not valid".into(),
        };
        self.problems.push((
            upstream.clone(),
            format!(
                "the {} {:?} is left out: {problem}",
                self.noun,
                quote(&original, 100)
            ),
        ));
        None
    }
}

impl Catalog {
    pub fn new(members: &[Arc<Member>], reserved: &Reserved) -> Self {
        let mut catalog = Self {
            members: members.into(),
            ..Self::default()
        };
        let all: Vec<_> = members
            .iter()
            .map(|member| (member, member.server.state.borrow().lists.clone()))
            .collect();
        let name = |member: &Member, original: &str| {
            portable_name(&format!("{}{original}", member.prefix))
        };
        let ours = |names: &[String]| {
            names
                .iter()
                .map(|name| (name.clone(), "a built-in one".into()))
                .collect()
        };

        let mut gatherer = Gatherer {
            noun: "tool",
            field: "name",
            owners: ours(&reserved.tools),
            reserved,
            members,
            problems: &mut catalog.problems,
        };
        for (member, lists) in &all {
            for tool in &lists.tools {
                let own_name = tool["name"].as_str().unwrap_or_default();
                let public = name(member, own_name);
                let spelled_out = format!("{}{own_name}", member.prefix);
                if member.keeps(own_name)
                    && !reserved.disabled.disables(ToolName {
                        public: &public,
                        spelled_out: &spelled_out,
                    })
                {
                    catalog.tools.extend(
                        gatherer.take(member, mend::tool(tool.clone()), |_| public.clone()),
                    );
                } else {
                    catalog.filtered_tools.push((public, spelled_out));
                }
            }
        }
        (gatherer.noun, gatherer.owners) = ("prompt", ours(&reserved.prompts));
        for (member, lists) in &all {
            catalog.prompts.extend(
                lists.prompts.iter().filter_map(|item| {
                    gatherer.take(member, item.clone(), |own| name(member, own))
                }),
            );
        }
        (gatherer.noun, gatherer.field, gatherer.owners) = ("resource", "uri", HashMap::new());
        for (member, lists) in &all {
            catalog
                .resources
                .extend(lists.resources.iter().filter_map(|item| {
                    gatherer.take(member, item.clone(), |own| uris::public(member, own))
                }));
        }
        (gatherer.noun, gatherer.field, gatherer.owners) =
            ("template", "uriTemplate", HashMap::new());
        for (member, lists) in &all {
            catalog
                .templates
                .extend(lists.templates.iter().filter_map(|item| {
                    gatherer.take(member, item.clone(), |own| uris::public(member, own))
                }));
        }
        catalog
    }
}

//! One source's lists under their public names, with an index.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock, Weak};

use rmcp::model::{Prompt, Resource, ResourceTemplate, Tool};
use serde::de::DeserializeOwned;
use url::Url;

use super::naming::Names;
use super::search::PartIndex;
use super::skill::{self, Skill};
use super::unreviewed::Unreviewed;
use super::{APP_SCHEME, CONNECT_TOOL, Entry, Listing, Naming, Served, normalize};
use crate::protocol::{Capabilities, Json, Object};
use crate::secrets::{Mask, Recipient};
use crate::settings::matches;
use crate::text::quote;

/// An entry is not offered to clients. The message is for the operator.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct LeftOut(String);

impl LeftOut {
    fn new(noun: &str, entry: &Entry, why: &str) -> Self {
        let name = quote(&entry.own_name, 100);
        Self(format!("the {noun} {name:?} is left out: {why}"))
    }
}

/// Says that an entry is left out because `owner` has its name.
pub fn clash(noun: &str, entry: &Entry, owner: &str) -> String {
    let name = quote(&entry.names.public, 100);
    let why =
        format!("its name {name} clashes with {owner}. Change the prefix, or narrow the tools");
    LeftOut::new(noun, entry, &why).to_string()
}

/// Returns the mask for what a source lists, which may repeat a credential, as in a database's URI.
fn mask_of(naming: &Naming) -> Mask {
    Mask::default().for_source(Recipient::Upstream(naming.source.clone()))
}

/// The entries of one kind, in their source's order.
pub struct Index {
    pub noun: &'static str,
    /// The field of a definition that names it.
    key: &'static str,
    entries: Vec<Entry>,
    positions: HashMap<String, usize>,
}

impl Index {
    fn new(noun: &'static str, key: &'static str) -> Self {
        Self {
            noun,
            key,
            entries: Vec::new(),
            positions: HashMap::new(),
        }
    }

    /// The entry of this public name.
    pub fn get(&self, public_name: &str) -> Option<&Entry> {
        self.entries.get(*self.positions.get(public_name)?)
    }

    /// Returns the entry at this position in the order of `iter`.
    pub fn at(&self, position: usize) -> &Entry {
        &self.entries[position]
    }

    /// Returns the position of the entry of this public name.
    pub fn position(&self, public_name: &str) -> Option<usize> {
        self.positions.get(public_name).copied()
    }

    /// Every entry.
    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter()
    }

    /// Adds an entry whose definition rmcp knows as `T`, or says why it is left out.
    fn add<T: DeserializeOwned>(
        &mut self,
        mut entry: Entry,
        mut definition: Object,
        naming: &Naming,
    ) -> Result<(), LeftOut> {
        if let Some(owner) = naming.other_owner(&entry.names.public) {
            let name = quote(&entry.names.public, 100);
            let why = format!(
                "its name {name} falls under the prefix of upstream {owner}. Change one of the \
                 prefixes"
            );
            return Err(LeftOut::new(self.noun, &entry, &why));
        }
        if let Some(first) = self.get(&entry.names.public) {
            let owner = first.describe(&naming.source);
            return Err(LeftOut(clash(self.noun, &entry, &owner)));
        }
        if entry.own_name.is_empty() || !normalize::keep_what_is_readable::<T>(&mut definition) {
            return Err(LeftOut::new(
                self.noun,
                &entry,
                "its definition is not valid",
            ));
        }
        // Short credentials are masked only in the description. One may be a word such as
        // `password`, which a schema needs as it is.
        definition.mask(&Mask::default());
        if let Some(description) = definition.get_mut("description") {
            *description = description.clone().masked(&mask_of(naming));
        }
        definition.set(self.key, &*entry.names.public);
        entry.define(definition);

        // Some clients percent-encode a URI before they send it back.
        let is_plain = entry
            .names
            .public
            .bytes()
            .all(|byte| byte.is_ascii_graphic());
        if !is_plain && let Ok(encoded) = Url::parse(&entry.names.public) {
            self.positions
                .entry(encoded.into())
                .or_insert(self.entries.len());
        }
        self.positions
            .insert(entry.names.public.clone(), self.entries.len());
        self.entries.push(entry);
        Ok(())
    }
}

/// All that one source offers a client.
pub struct Part {
    /// What it was made from.
    pub listing: Weak<Listing>,
    pub served: Served,
    pub tools: Index,
    pub prompts: Index,
    pub resources: Index,
    pub templates: Index,
    pub skills: Index,
    /// The tools that the settings, or the source itself, leave out.
    pub filtered_tools: Vec<Entry>,
    /// What else was left out, and why.
    pub problems: Vec<String>,
    pub capabilities: Capabilities,
    pub instructions: Option<String>,
    pub paged_scheme: Option<&'static str>,
    /// What `find_tools` needs of the tools. It is empty until that is used.
    pub search: PartIndex,
    own_tool_names: OnceLock<Arc<HashSet<String>>>,
    /// The source's own URIs: those that it lists, its skills' files, and its tools' apps.
    own_uris: HashSet<String>,
    /// Its templates, with `*` for each variable.
    uri_patterns: Vec<String>,
}

impl Part {
    /// Names and indexes a listing.
    pub fn new(listing: &Arc<Listing>, naming: &Naming, served: Served) -> Self {
        let instructions = match &served {
            Served::AsListed => listing.instructions.clone(),
            Served::Nothing => None,
            Served::Accepted(accepted) => accepted.instructions.clone(),
        };
        let mut part = Self {
            listing: Arc::downgrade(listing),
            tools: Index::new("tool", "name"),
            prompts: Index::new("prompt", "name"),
            resources: Index::new("resource", "uri"),
            templates: Index::new("template", "uriTemplate"),
            skills: Index::new("skill", "uri"),
            filtered_tools: Vec::new(),
            problems: listing.problems.values().cloned().collect(),
            capabilities: listing.capabilities.clone(),
            instructions: instructions.map(|text| mask_of(naming).apply(&text).into()),
            served,
            paged_scheme: listing.paged_scheme,
            search: PartIndex::default(),
            own_tool_names: OnceLock::new(),
            own_uris: HashSet::new(),
            uri_patterns: Vec::new(),
        };
        let mut tools = listing.tools.to_vec();
        if let Served::Accepted(accepted) = &part.served {
            // A new tool must not take the public name of one that is accepted.
            tools.sort_by_cached_key(|tool| {
                let name = tool
                    .object()
                    .and_then(|it| it.text("name").map(String::from));
                name.and_then(|name| accepted.tool(&name)).is_none()
            });
            let differences = accepted.differences(std::slice::from_ref(listing), false);
            if listing.has_definitions() && !differences.is_empty() {
                let why = "its definitions have changed, and wait for a manager's review";
                part.problems.push(why.into());
            }
        }
        type Add = fn(&mut Part, Object, &Naming) -> Result<(), LeftOut>;
        let lists: [(&[Json], Add); 5] = [
            (&tools, Self::add_tool),
            (&listing.prompts, Self::add_prompt),
            (&listing.resources, Self::add_resource),
            (&listing.templates, Self::add_template),
            (&listing.skills, Self::add_skill),
        ];
        for (definitions, add) in lists {
            for definition in definitions.iter().cloned().filter_map(Json::into_object) {
                if let Err(left_out) = add(&mut part, definition, naming) {
                    part.problems.push(left_out.to_string());
                }
            }
        }
        for (own_name, why) in &listing.left_out {
            let entry = Entry::new(own_name.clone(), naming.of_tool(own_name));
            if naming.keeps(own_name, entry.name()) {
                part.problems
                    .push(LeftOut::new("tool", &entry, why).to_string());
            }
            part.filtered_tools.push(entry);
        }
        part
    }

    fn add_tool(&mut self, mut definition: Object, naming: &Naming) -> Result<(), LeftOut> {
        let own_name = definition.text("name").unwrap_or_default();
        let mut entry = Entry::new(own_name.to_string(), naming.of_tool(&own_name));
        if let Some(name) = naming
            .connect_name
            .as_ref()
            .filter(|_| own_name == CONNECT_TOOL)
        {
            entry.names = Names::new(name.clone(), None);
            entry.connects = Some(naming.stem().into());
        } else if !naming.keeps(&entry.own_name, entry.name()) {
            entry.keep_only_arguments(&definition);
            self.filtered_tools.push(entry);
            return Ok(());
        } else if self.served == Served::Nothing {
            return Ok(());
        } else if let Served::Accepted(accepted) = &self.served {
            match accepted.tool(&entry.own_name).and_then(Json::into_object) {
                Some(accepted) => {
                    entry.note_losses(&accepted, &definition);
                    definition = accepted;
                }
                None => entry.unreviewed = Some(Unreviewed::New),
            }
        }
        entry.read_tool(&mut definition, naming);
        self.own_uris.extend(entry.app_uri.clone());
        self.tools.add::<Tool>(entry, definition, naming)
    }

    fn add_prompt(&mut self, definition: Object, naming: &Naming) -> Result<(), LeftOut> {
        let own_name = definition.text("name").unwrap_or_default();
        let entry = Entry::new(own_name.to_string(), naming.of_prompt(&own_name));
        self.prompts.add::<Prompt>(entry, definition, naming)
    }

    fn add_resource(&mut self, definition: Object, naming: &Naming) -> Result<(), LeftOut> {
        let own_uri = definition.text("uri").unwrap_or_default().into_owned();
        let app_uri = own_uri.starts_with(APP_SCHEME).then(|| own_uri.clone());
        let public_uri = app_uri
            .clone()
            .unwrap_or_else(|| naming.public_uri(&mask_of(naming).apply(&own_uri)));
        self.own_uris.insert(own_uri.clone());
        let mut entry = Entry::new(own_uri, Names::only(public_uri));
        entry.app_uri = app_uri;
        self.resources.add::<Resource>(entry, definition, naming)
    }

    fn add_template(&mut self, definition: Object, naming: &Naming) -> Result<(), LeftOut> {
        let template = definition
            .text("uriTemplate")
            .unwrap_or_default()
            .into_owned();
        let fixed_parts = template.split(['{', '}']).step_by(2);
        self.uri_patterns
            .push(fixed_parts.collect::<Vec<_>>().join("*"));
        let public_template = naming.public_uri(&mask_of(naming).apply(&template));
        self.templates.add::<ResourceTemplate>(
            Entry::new(template, Names::only(public_template)),
            definition,
            naming,
        )
    }

    fn add_skill(&mut self, mut definition: Object, naming: &Naming) -> Result<(), LeftOut> {
        let own_uri = definition.text("uri").unwrap_or_default().into_owned();
        let entry = Entry::new(
            own_uri.clone(),
            Names::only(naming.public_skill_uri(&own_uri)),
        );
        skill::rename_uris(&mut definition, |own_uri| {
            self.own_uris.insert(own_uri.into());
            naming.public_skill_uri(own_uri)
        });
        self.skills.add::<Skill>(entry, definition, naming)
    }

    /// The tools that are offered, and those that are left out.
    pub fn every_tool(&self) -> impl Iterator<Item = &Entry> {
        self.tools.iter().chain(&self.filtered_tools)
    }

    /// Returns the source's own names for all its tools, offered or not.
    pub fn own_tool_names(&self) -> Arc<HashSet<String>> {
        let names = || self.every_tool().map(|tool| tool.own_name.clone());
        let names = self
            .own_tool_names
            .get_or_init(|| Arc::new(names().collect()));
        names.clone()
    }

    /// Whether the source lists this URI of its own, or has a template for it.
    pub fn offers(&self, own_uri: &str) -> bool {
        self.own_uris.contains(own_uri)
            || self
                .uri_patterns
                .iter()
                .any(|pattern| matches(pattern, own_uri))
    }

    /// Whether this URI could be among the resources that the source pages through itself.
    pub fn pages(&self, uri: &str) -> bool {
        self.paged_scheme
            .is_some_and(|scheme| uri.starts_with(scheme))
    }

    /// Whether the source offers anything under this URI's scheme. `http` and `https` never count,
    /// since many sources use them.
    pub fn has_scheme_of(&self, uri: &str) -> bool {
        let scheme = uri.split_inclusive(':').next().unwrap_or_default();
        !["http:", "https:"].contains(&scheme)
            && scheme.ends_with(':')
            && self
                .own_uris
                .iter()
                .chain(&self.uri_patterns)
                .any(|own| own.starts_with(scheme))
    }
}

//! One source's lists under their public names, with an index.

use std::collections::{HashMap, HashSet};

use rmcp::model::{Prompt, Resource, ResourceTemplate, Tool};
use serde::de::DeserializeOwned;
use url::Url;

use super::{APP_SCHEME, Naming, normalize};
use crate::protocol::headers::MirroredArgument;
use crate::protocol::{Capabilities, Era, Json, Object, meta};
use crate::settings::{ToolName, matches};
use crate::sources::Listing;
use crate::text::quote;
use crate::tools::portable_name;

/// Where an early form of MCP Apps names a tool's app.
const FLAT_APP_KEY: &str = "ui/resourceUri";

/// A tool, prompt, resource or template.
pub struct Entry {
    /// The name or URI that clients use.
    pub public_name: String,
    pub own_name: String,
    spelled_out: String,
    definition: Json,
    for_older_clients: Option<Json>,
    /// The arguments of a tool that must be repeated in headers.
    pub mirrored: Vec<MirroredArgument>,
    /// The `ui://` URI of a tool's app, or of a resource that is one.
    pub app_uri: Option<String>,
}

impl Entry {
    fn new(own_name: String, public_name: String, naming: &Naming) -> Self {
        Self {
            spelled_out: naming.spelled_out(&own_name),
            public_name,
            own_name,
            definition: Json::NULL,
            for_older_clients: None,
            mirrored: Vec::new(),
            app_uri: None,
        }
    }

    fn named(own_name: String, naming: &Naming) -> Self {
        let public_name = portable_name(&naming.spelled_out(&own_name));
        Self::new(own_name, public_name, naming)
    }

    /// The names by which patterns know it.
    pub fn name(&self) -> ToolName<'_> {
        ToolName {
            public: &self.public_name,
            spelled_out: &self.spelled_out,
        }
    }

    /// What a client of this era is sent.
    pub fn definition_for(&self, era: Era) -> Json {
        let special = self
            .for_older_clients
            .as_ref()
            .filter(|_| era == Era::Handshake);
        special.unwrap_or(&self.definition).clone()
    }

    /// A tool's or resource's definition, with another URI for its app.
    pub fn with_app_uri(definition: Json, uri: &str) -> Json {
        let mut fields = definition.into_object().unwrap_or_default();
        if !fields.has("inputSchema") {
            fields.set("uri", uri);
        } else if let Some(meta) = fields.object_mut(meta::KEY) {
            meta.get_mut(FLAT_APP_KEY)
                .into_iter()
                .for_each(|flat| *flat = uri.into());
            meta.object_mut("ui")
                .into_iter()
                .for_each(|app| app.set("resourceUri", uri));
        }
        fields.into()
    }

    /// What a message calls it.
    pub fn describe(&self, upstream: &str) -> String {
        format!("upstream {upstream}'s {}", quote(&self.own_name, 100))
    }
}

/// Says that an entry is left out because `owner` has its name.
pub fn clash(noun: &str, entry: &Entry, owner: &str) -> String {
    let name = quote(&entry.public_name, 100);
    left_out(
        noun,
        entry,
        &format!("its name {name} clashes with {owner}. Change the prefix, or narrow the tools"),
    )
}

fn left_out(noun: &str, entry: &Entry, why: &str) -> String {
    format!(
        "the {noun} {:?} is left out: {why}",
        quote(&entry.own_name, 100)
    )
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
    ) -> Result<(), String> {
        if let Some(owner) = naming.other_owner(&entry.public_name) {
            let name = quote(&entry.public_name, 100);
            let why = format!(
                "its name {name} falls under the prefix of upstream {owner}. Change one of the \
                 prefixes"
            );
            return Err(left_out(self.noun, &entry, &why));
        }
        if let Some(first) = self.get(&entry.public_name) {
            return Err(clash(self.noun, &entry, &first.describe(&naming.source)));
        }
        if entry.own_name.is_empty() || !normalize::keep_what_is_readable::<T>(&mut definition) {
            return Err(left_out(self.noun, &entry, "its definition is not valid"));
        }
        definition.set(self.key, &*entry.public_name);
        entry.for_older_clients = normalize::tool_for_older_clients(&definition)
            .map(|older| Json::from(older).detached());
        entry.definition = Json::from(definition).detached();

        // Some clients percent-encode a URI before they send it back.
        let is_plain = entry
            .public_name
            .bytes()
            .all(|byte| byte.is_ascii_graphic());
        if !is_plain && let Ok(encoded) = Url::parse(&entry.public_name) {
            self.positions
                .entry(encoded.into())
                .or_insert(self.entries.len());
        }
        self.positions
            .insert(entry.public_name.clone(), self.entries.len());
        self.entries.push(entry);
        Ok(())
    }
}

/// All that one source offers a client.
pub struct Part {
    pub tools: Index,
    pub prompts: Index,
    pub resources: Index,
    pub templates: Index,
    /// The tools that the settings, or the source itself, leave out.
    pub filtered_tools: Vec<Entry>,
    /// What else was left out, and why.
    pub problems: Vec<String>,
    pub capabilities: Capabilities,
    pub instructions: Option<String>,
    pub paged_scheme: Option<&'static str>,
    /// The source's own URIs: those that it lists, and those of its tools' apps.
    own_uris: HashSet<String>,
    /// Its templates, with `*` for each variable.
    uri_patterns: Vec<String>,
}

impl Part {
    /// Names and indexes a listing.
    pub fn new(listing: &Listing, naming: &Naming) -> Self {
        let mut part = Self {
            tools: Index::new("tool", "name"),
            prompts: Index::new("prompt", "name"),
            resources: Index::new("resource", "uri"),
            templates: Index::new("template", "uriTemplate"),
            filtered_tools: Vec::new(),
            problems: listing.problems.values().cloned().collect(),
            capabilities: listing.capabilities.clone(),
            instructions: listing.instructions.clone(),
            paged_scheme: listing.paged_scheme,
            own_uris: HashSet::new(),
            uri_patterns: Vec::new(),
        };
        type Add = fn(&mut Part, Object, &Naming) -> Result<(), String>;
        let lists: [(&[Json], Add); 4] = [
            (&listing.tools, Self::add_tool),
            (&listing.prompts, Self::add_prompt),
            (&listing.resources, Self::add_resource),
            (&listing.templates, Self::add_template),
        ];
        for (definitions, add) in lists {
            for definition in definitions.iter().cloned().filter_map(Json::into_object) {
                let problem = add(&mut part, definition, naming).err();
                part.problems.extend(problem);
            }
        }
        for (own_name, why) in &listing.left_out {
            let entry = Entry::named(own_name.clone(), naming);
            if naming.keeps(own_name, entry.name()) {
                part.problems.push(left_out("tool", &entry, why));
            }
            part.filtered_tools.push(entry);
        }
        part
    }

    fn add_tool(&mut self, mut definition: Object, naming: &Naming) -> Result<(), String> {
        let mut entry = named_entry(&definition, naming);
        if !naming.keeps(&entry.own_name, entry.name()) {
            self.filtered_tools.push(entry);
            return Ok(());
        }
        normalize::tool(&mut definition);
        entry.mirrored = MirroredArgument::of_tool(&definition);
        let app = definition
            .at(&[meta::KEY, "ui", "resourceUri"])
            .or_else(|| definition.at(&[meta::KEY, FLAT_APP_KEY]));
        entry.app_uri = app
            .and_then(|uri| uri.read().ok())
            .filter(|uri: &String| uri.starts_with(APP_SCHEME));
        self.own_uris.extend(entry.app_uri.clone());
        self.tools.add::<Tool>(entry, definition, naming)
    }

    fn add_prompt(&mut self, definition: Object, naming: &Naming) -> Result<(), String> {
        self.prompts
            .add::<Prompt>(named_entry(&definition, naming), definition, naming)
    }

    fn add_resource(&mut self, definition: Object, naming: &Naming) -> Result<(), String> {
        let own_uri = definition.text("uri").unwrap_or_default().into_owned();
        let app_uri = own_uri.starts_with(APP_SCHEME).then(|| own_uri.clone());
        let public_uri = app_uri
            .clone()
            .unwrap_or_else(|| naming.public_uri(&own_uri));
        self.own_uris.insert(own_uri.clone());
        let entry = Entry {
            app_uri,
            ..Entry::new(own_uri, public_uri, naming)
        };
        self.resources.add::<Resource>(entry, definition, naming)
    }

    fn add_template(&mut self, definition: Object, naming: &Naming) -> Result<(), String> {
        let template = definition
            .text("uriTemplate")
            .unwrap_or_default()
            .into_owned();
        let fixed_parts = template.split(['{', '}']).step_by(2);
        self.uri_patterns
            .push(fixed_parts.collect::<Vec<_>>().join("*"));
        let public_template = naming.public_uri(&template);
        self.templates.add::<ResourceTemplate>(
            Entry::new(template, public_template, naming),
            definition,
            naming,
        )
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

    /// Whether the source offers anything under this URI's scheme. Many sources share the web's.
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

fn named_entry(definition: &Object, naming: &Naming) -> Entry {
    let own_name = definition.text("name").unwrap_or_default().into_owned();
    Entry::named(own_name, naming)
}

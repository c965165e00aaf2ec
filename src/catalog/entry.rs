//! One tool, prompt, resource, template or skill of a source.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smart_default::SmartDefault;

use super::naming::Names;
use super::unreviewed::Unreviewed;
use super::{APP_SCHEME, Naming, normalize};
use crate::protocol::headers::MirroredArgument;
use crate::protocol::{Era, Json, Object, meta};
use crate::settings::ToolName;
use crate::text::quote;
use crate::tools::portable;

/// The key in `_meta` under which an early form of MCP Apps names a tool's app.
const FLAT_APP_KEY: &str = "ui/resourceUri";
const COMPOSING: [&str; 4] = ["$ref", "allOf", "anyOf", "oneOf"];

/// A tool, prompt, resource, template or skill.
#[derive(SmartDefault)]
pub struct Entry {
    /// A number that is unique in this process.
    pub id: u64,
    /// Its names. `public` is the name or URI that clients use.
    pub names: Names,
    pub own_name: String,
    #[default(Json::NULL)]
    definition: Json,
    for_older_clients: Option<Json>,
    argument_names: OnceLock<Vec<String>>,
    /// Whether the tool says that it changes nothing.
    pub is_read_only: bool,
    /// Whether a model may be offered the tool. If not, it is for its MCP App alone.
    #[default(true)]
    pub is_for_model: bool,
    /// The prefix of an upstream, if this is the tool that connects an account there. Whoever may
    /// use any tool under that prefix may use this one, and no rule applies to it.
    pub connects: Option<String>,
    /// The arguments of a tool that must be repeated in headers.
    pub mirrored: Vec<MirroredArgument>,
    /// The `ui://` URI of a tool's app, or of a resource that is one.
    pub app_uri: Option<String>,
    /// How the tool that the upstream has now differs from this accepted one, if that matters.
    pub unreviewed: Option<Unreviewed>,
}

impl Entry {
    /// Makes an entry that has no definition yet.
    pub(super) fn new(own_name: String, names: Names) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            names,
            own_name,
            ..Self::default()
        }
    }

    /// Normalises a tool's definition, applies its overrides, and reads its hints into the fields.
    pub(super) fn read_tool(&mut self, definition: &mut Object, naming: &Naming) {
        normalize::tool(definition);
        if let Some(changes) = naming.override_of(&self.own_name) {
            if let Some(description) = &changes.description {
                definition.set("description", description.as_str());
            }
            if let Some(read_only) = changes.read_only {
                definition.set_within("annotations", "readOnlyHint", Json::of(&read_only));
            }
        }
        let hint = definition.at(&["annotations", "readOnlyHint"]);
        self.is_read_only = hint.is_some_and(|hint| hint.is_true());
        let visibility = definition.at(&meta::VISIBILITY);
        self.is_for_model = visibility.is_none_or(|it| meta::is_for_model(&it.to_value()));
        self.mirrored = MirroredArgument::of_tool(definition);
        let app = definition
            .at(&[meta::KEY, "ui", "resourceUri"])
            .or_else(|| definition.at(&[meta::KEY, FLAT_APP_KEY]));
        self.app_uri = app
            .and_then(|uri| uri.read().ok())
            .filter(|uri: &String| uri.starts_with(APP_SCHEME));
    }

    /// Stores a copy of the definition, so that the buffer of the whole list can be freed.
    pub(super) fn define(&mut self, definition: Object) {
        let older = normalize::tool_for_older_clients(&definition);
        self.for_older_clients = older.map(|older| Json::from(older).detached());
        self.definition = Json::from(definition).detached();
    }

    /// Stores only the input schema of a tool that is left out. The checks of rules need it.
    pub(super) fn keep_only_arguments(&mut self, definition: &Object) {
        let schema = definition.get("inputSchema").cloned();
        let definition = Object::default().with("inputSchema", schema.unwrap_or(Json::NULL));
        self.definition = definition.into();
    }

    /// Notes what a tool has lost since its definition was accepted.
    pub(super) fn note_losses(&mut self, accepted: &Object, listed: &Object) {
        let is_read_only = |definition: &Object| {
            let hint = definition.at(&["annotations", "readOnlyHint"]);
            hint.is_some_and(|hint| hint.is_true())
        };
        let arguments_of = |definition: &Object| {
            let mut tool = Self::default();
            tool.keep_only_arguments(definition);
            tool.argument_names().to_vec()
        };
        if is_read_only(accepted) && !is_read_only(listed) {
            self.unreviewed = Some(Unreviewed::LostReadOnly);
        } else if accepted.get("inputSchema") != listed.get("inputSchema") {
            let kept = HashSet::<String>::from_iter(arguments_of(listed));
            let mut lost = arguments_of(accepted);
            lost.retain(|name| !kept.contains(name));
            self.unreviewed = Some(Unreviewed::LostArguments(lost));
        }
    }

    /// Returns the names that patterns are matched against.
    pub fn name(&self) -> ToolName<'_> {
        self.names.for_patterns()
    }

    /// Returns the definition that a client of this era is sent.
    pub fn definition_for(&self, era: Era) -> Json {
        let special = self
            .for_older_clients
            .as_ref()
            .filter(|_| era == Era::Handshake);
        special.unwrap_or(&self.definition).clone()
    }

    /// Returns a tool's input schema.
    pub fn schema(&self) -> Json {
        let fields = self.definition.object().unwrap_or_default();
        fields.get("inputSchema").cloned().unwrap_or(Json::NULL)
    }

    /// Returns the size of the definition in bytes.
    pub fn definition_size(&self) -> usize {
        self.definition.size()
    }

    /// Whether a tool's schema has some of its arguments elsewhere than among its `properties`.
    pub fn is_composed(&self) -> bool {
        let schema = self.schema().into_object().unwrap_or_default();
        COMPOSING.iter().any(|keyword| schema.has(keyword))
    }

    /// Returns the names of the arguments in a tool's schema.
    pub fn argument_names(&self) -> &[String] {
        self.argument_names.get_or_init(|| {
            let schema = if self.is_composed() {
                // The portable form has every argument among its `properties`.
                portable::rewrite(&self.schema().to_value()).into()
            } else {
                self.schema()
            };
            let schema = schema.into_object().unwrap_or_default();
            let properties = schema.object("properties").unwrap_or_default();
            properties.iter().map(|(name, _)| name.into()).collect()
        })
    }

    /// Whether a tool's schema names this argument.
    pub fn has_argument(&self, name: &str) -> bool {
        self.argument_names().iter().any(|own| own == name)
    }

    /// Replaces the app's URI in a tool's or resource's definition.
    pub fn with_app_uri(definition: Json, uri: &str) -> Json {
        let mut fields = definition.into_object().unwrap_or_default();
        if !fields.has("inputSchema") {
            fields.set("uri", uri);
        } else if let Some(meta) = fields.object_mut(meta::KEY) {
            if let Some(flat) = meta.get_mut(FLAT_APP_KEY) {
                *flat = uri.into();
            }
            if let Some(app) = meta.object_mut("ui") {
                app.set("resourceUri", uri);
            }
        }
        fields.into()
    }

    /// Names the entry for a message, as in "upstream git's status".
    pub fn describe(&self, upstream: &str) -> String {
        format!("upstream {upstream}'s {}", quote(&self.own_name, 100))
    }
}

//! How a source's own names and URIs become public ones, and which it may not offer.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::skill::{self, SKILL_SCHEME};
use crate::secrets::Recipient;
use crate::settings::{
    Override, Patterns, Settings, Spec, ToolName, UpstreamSpec, matches, may_match_under,
};
use crate::tools::{UNCUT_LENGTH, portable_name};

/// The source name by which a key's `resources` grants the built-in resources and prompts.
const OUR_OWN: &str = "files";
/// Clients know the resource of an MCP App by this scheme.
pub const APP_SCHEME: &str = "ui://";

/// Returns the prefix of an upstream's tools and prompts.
pub fn prefix_of(name: &str, upstream: &UpstreamSpec) -> String {
    upstream
        .prefix
        .clone()
        .unwrap_or_else(|| default_prefix(name))
}

fn default_prefix(name: &str) -> String {
    portable_name(name) + "__"
}

/// How an upstream's public URIs start.
#[derive(PartialEq)]
struct UriPrefixes {
    resource: String,
    app: String,
    skill: String,
}

impl UriPrefixes {
    fn of(name: &str) -> Self {
        let host = portable_name(name);
        Self {
            resource: format!("toolgate://{host}/"),
            app: format!("{APP_SCHEME}toolgate.{host}/"),
            skill: format!("{SKILL_SCHEME}toolgate.{host}/"),
        }
    }
}

/// A prefix of names or URIs, and the upstream that owns it.
#[derive(Clone, PartialEq)]
struct Claim {
    start: String,
    upstream: String,
}

/// The prefixes that upstreams own, and the names that the settings disable.
struct Reserved {
    prefixes: Vec<Claim>,
    uris: Vec<Claim>,
    disabled: Patterns,
}

impl Reserved {
    /// An upstream that is not running keeps its default prefix, since grants still name it, unless
    /// another is given that prefix by hand.
    fn new(settings: &Settings, spec: &Spec) -> Self {
        let upstreams = &spec.upstreams;
        let is_set_by_hand = |prefix: &String| {
            upstreams
                .values()
                .any(|other| other.prefix.as_ref() == Some(prefix))
        };
        let is_running = |name: &String| {
            upstreams
                .get(name)
                .is_some_and(|upstream| !upstream.disabled)
        };
        let with_default = upstreams
            .iter()
            .filter(|(_, upstream)| upstream.prefix.is_none())
            .map(|(name, _)| name);
        let prefixes = with_default
            .chain(settings.left_out.keys())
            .map(|name| Claim {
                start: default_prefix(name),
                upstream: name.clone(),
            })
            .filter(|claim| is_running(&claim.upstream) || !is_set_by_hand(&claim.start));
        let prefixed = upstreams
            .iter()
            .filter(|(name, upstream)| !prefix_of(name, upstream).is_empty());
        let uris = prefixed.flat_map(|(name, _)| {
            let prefixes = UriPrefixes::of(name);
            [prefixes.resource, prefixes.app, prefixes.skill].map(|start| Claim {
                start,
                upstream: name.clone(),
            })
        });
        Self {
            prefixes: prefixes.collect(),
            uris: uris.collect(),
            disabled: settings.tools.disabled.without_star(),
        }
    }
}

/// What one tool or prompt is called.
#[derive(Clone, Default, PartialEq)]
pub struct Names {
    pub public: String,
    /// The public name that it would have had, if an override has renamed it.
    former: Option<String>,
    spelled_out: String,
}

impl Names {
    /// Makes a tool's names from its prefixed name, and from the new name that an override gives.
    pub fn new(spelled_out: String, new_name: Option<&String>) -> Self {
        let usual = portable_name(&spelled_out);
        Self {
            public: new_name.unwrap_or(&usual).clone(),
            former: new_name.map(|_| usual),
            spelled_out,
        }
    }

    /// Makes the names of an entry that tool patterns do not apply to, such as a resource.
    pub fn only(public: String) -> Self {
        Self {
            public,
            ..Self::default()
        }
    }

    /// Returns the names that patterns are matched against.
    pub fn for_patterns(&self) -> ToolName<'_> {
        ToolName {
            public: &self.public,
            former: self.former.as_ref().unwrap_or(&self.public),
            spelled_out: &self.spelled_out,
        }
    }

    /// The public name before any character is replaced or cut.
    pub fn uncut(&self) -> &str {
        if self.former.is_some() {
            &self.public
        } else {
            &self.spelled_out
        }
    }
}

/// The naming of every source.
pub struct Namings {
    /// For the built-in tools and the files.
    pub our_own: Arc<Naming>,
    /// For the commands and requests.
    pub declared: Arc<Naming>,
    /// For the upstreams that run, by name.
    pub running: BTreeMap<String, Arc<Naming>>,
    /// For the upstreams that are disabled, or were left out of an editor's file.
    pub absent: Vec<Naming>,
}

impl Namings {
    /// Works out the names that these settings give.
    pub fn new(settings: &Settings, spec: &Spec) -> Self {
        let reserved = Reserved::new(settings, spec);
        let mut running = BTreeMap::new();
        let mut absent = Vec::new();
        for (name, upstream) in &spec.upstreams {
            let naming = Naming::of_upstream(name, upstream, &reserved);
            if upstream.disabled {
                absent.push(naming);
            } else {
                running.insert(name.clone(), Arc::new(naming));
            }
        }
        let left_out = settings.left_out.keys();
        for name in left_out.filter(|name| !spec.upstreams.contains_key(*name)) {
            absent.push(Naming::of_upstream(
                name,
                &UpstreamSpec::default(),
                &reserved,
            ));
        }
        let our_own = Naming::with_no_prefix(settings.tools.disabled.clone(), Vec::new());
        let declared = Naming::with_no_prefix(reserved.disabled, reserved.prefixes);
        Self {
            our_own: Arc::new(our_own),
            declared: Arc::new(declared),
            running,
            absent,
        }
    }

    /// Yields the naming of each upstream, whether or not it runs.
    pub fn upstreams(&self) -> impl Iterator<Item = &Naming> + Clone {
        self.running.values().map(|it| &**it).chain(&self.absent)
    }
}

/// The names of one source.
#[derive(Default, PartialEq)]
pub struct Naming {
    /// What a grant's `resources` calls the source.
    pub source: Arc<str>,
    is_upstream: bool,
    pub prefix: String,
    /// The tool with which a caller connects their own account, if the source has one.
    pub connect_name: Option<String>,
    /// It is `None` if its URIs are not rewritten.
    uri_prefixes: Option<UriPrefixes>,
    kept: Patterns,
    /// Clients show an operation's id in its portable form, so patterns may use that too.
    is_api: bool,
    disabled: Patterns,
    /// The overrides, by the source's own names for the tools.
    overrides: BTreeMap<String, Override>,
    /// Each renamed tool's names, by its new one.
    renamed: BTreeMap<String, Names>,
    /// Whether names pass through unchanged, as in an upstream's own view.
    is_direct: bool,
    /// The default prefixes of others that one of its names could fall under.
    foreign_prefixes: Vec<Claim>,
    foreign_uris: Vec<Claim>,
}

impl Naming {
    fn with_no_prefix(disabled: Patterns, foreign_prefixes: Vec<Claim>) -> Self {
        Self {
            source: OUR_OWN.into(),
            kept: Patterns::all(),
            disabled,
            foreign_prefixes,
            ..Self::default()
        }
    }

    /// Makes an upstream's naming. A name under two default prefixes belongs to the longer one.
    fn of_upstream(name: &str, upstream: &UpstreamSpec, reserved: &Reserved) -> Self {
        let prefix = prefix_of(name, upstream);
        let new_names = upstream.overrides.iter().filter_map(|(own_name, changes)| {
            let names = Names::new(format!("{prefix}{own_name}"), Some(changes.name.as_ref()?));
            Some((names.public.clone(), names))
        });
        let renamed: BTreeMap<_, _> = new_names.collect();
        let is_foreign = |claim: &&Claim| {
            let holds_a_new_name = renamed.keys().any(|new| new.starts_with(&claim.start));
            let overlaps_prefix = match upstream.prefix {
                None => claim.start.starts_with(&prefix) && claim.start != prefix,
                Some(_) => claim.start.starts_with(&prefix) || prefix.starts_with(&claim.start),
            };
            overlaps_prefix || (holds_a_new_name && claim.upstream != name)
        };
        Self {
            source: name.into(),
            is_upstream: true,
            connect_name: upstream
                .is_per_caller()
                .then(|| portable_name(&(default_prefix(name) + "connect"))),
            uri_prefixes: (!prefix.is_empty()).then(|| UriPrefixes::of(name)),
            kept: upstream.tools.clone(),
            is_api: upstream
                .openapi
                .as_ref()
                .is_some_and(|it| !it.trim().is_empty()),
            disabled: reserved.disabled.clone(),
            foreign_prefixes: reserved
                .prefixes
                .iter()
                .filter(is_foreign)
                .cloned()
                .collect(),
            foreign_uris: if prefix.is_empty() {
                reserved.uris.clone()
            } else {
                Vec::new()
            },
            overrides: upstream.overrides.clone(),
            renamed,
            is_direct: false,
            prefix,
        }
    }

    /// Makes the naming of an upstream's own view, where prompts and resources get no prefix.
    pub fn direct(name: &str) -> Self {
        Self {
            source: name.into(),
            is_upstream: true,
            is_direct: true,
            ..Self::default()
        }
    }

    /// The source's name, if it is an upstream.
    pub fn upstream(&self) -> Option<&str> {
        self.is_upstream.then_some(&self.source)
    }

    /// Returns who receives credentials in a call: the upstream, or else our own tool of this name.
    pub fn as_recipient(&self, own_name: &str) -> Recipient {
        if self.is_upstream {
            Recipient::Upstream(self.source.clone())
        } else {
            Recipient::Tool(own_name.into())
        }
    }

    /// What a tool is called in the upstream's own view. An operation's id is made portable.
    pub fn unprefixed<'a>(&self, own_name: &'a str) -> Cow<'a, str> {
        if self.is_api {
            portable_name(own_name).into()
        } else {
            own_name.into()
        }
    }

    /// Returns the part of the prefix that every public name keeps, even one that had to be cut.
    pub fn stem(&self) -> &str {
        self.prefix.get(..UNCUT_LENGTH).unwrap_or(&self.prefix)
    }

    /// Whether a tool or prompt of this name could be the source's.
    pub fn may_offer(&self, public_name: &str) -> bool {
        public_name.starts_with(self.stem())
            || self.renamed.contains_key(public_name)
            || self.connect_name.as_deref() == Some(public_name)
    }

    /// Whether a pattern could match one of the source's tools.
    pub fn may_have(&self, pattern: &str) -> bool {
        let fixed_start = pattern.split('*').next().unwrap_or_default();
        let is_under_prefix =
            may_match_under(pattern, self.stem()) && self.other_owner(fixed_start).is_none();
        is_under_prefix
            || self
                .renamed()
                .any(|name| name.matches_any_spelling(pattern))
    }

    /// Whether a rule's list could match one of its tools.
    pub fn may_be_restricted_by(&self, tools: &Patterns) -> bool {
        let all_of_them = format!("{}*", self.prefix);
        let tools = tools.with_implied_star();
        !tools
            .excluded()
            .any(|pattern| matches(pattern, &all_of_them))
            && tools.included().any(|pattern| self.may_have(pattern))
    }

    /// The names of a tool of this public name, as far as they are known without the source's list.
    pub fn known_as<'a>(&'a self, public_name: &'a str) -> ToolName<'a> {
        let renamed = self.renamed.get(public_name);
        renamed.map_or(public_name.into(), Names::for_patterns)
    }

    /// The names of each tool that has been renamed.
    pub fn renamed(&self) -> impl Iterator<Item = ToolName<'_>> {
        self.renamed.values().map(Names::for_patterns)
    }

    /// Returns the override of a tool, if the settings have one.
    pub fn override_of(&self, own_name: &str) -> Option<&Override> {
        self.overrides.get(own_name)
    }

    /// The names of one of its tools.
    pub fn of_tool(&self, own_name: &str) -> Names {
        let new_name = self
            .override_of(own_name)
            .and_then(|changes| changes.name.as_ref());
        Names::new(format!("{}{own_name}", self.prefix), new_name)
    }

    /// The names of one of its prompts.
    pub fn of_prompt(&self, own_name: &str) -> Names {
        if self.is_direct {
            return Names::only(own_name.into());
        }
        Names::new(format!("{}{own_name}", self.prefix), None)
    }

    /// Returns the other upstream whose prefix this public name or URI falls under.
    pub fn other_owner(&self, public: &str) -> Option<&str> {
        let claims = self.foreign_prefixes.iter().chain(&self.foreign_uris);
        let longest = claims
            .filter(|claim| public.starts_with(&claim.start))
            .max_by_key(|claim| claim.start.len());
        longest.map(|claim| claim.upstream.as_str())
    }

    /// Whether the settings let a tool be offered.
    pub fn keeps(&self, own_name: &str, name: ToolName) -> bool {
        let means = |pattern: &str| self.means(pattern, own_name, name);
        (self.kept.only_excludes() || self.kept.included().any(means))
            && !self.kept.excluded().any(means)
            && !self.disabled.restricts(name)
    }

    /// Whether a pattern in the upstream's `tools` matches a tool, with or without the prefix.
    pub fn means(&self, pattern: &str, own_name: &str, name: ToolName) -> bool {
        matches(pattern, own_name)
            || (self.is_api && matches(pattern, &portable_name(own_name)))
            || (pattern.starts_with(&self.prefix) && name.matches_any_spelling(pattern))
            || (name.public != name.former && matches(pattern, name.public))
    }

    /// A resource's URI as `toolgate://NAME/ORIGINAL`, unless the prefix is empty. A skill's file
    /// keeps its scheme, as `skill://toolgate.NAME/PATH`.
    pub fn public_uri(&self, own_uri: &str) -> String {
        match &self.uri_prefixes {
            Some(_) if own_uri.starts_with(SKILL_SCHEME) => self.public_skill_uri(own_uri),
            Some(prefixes) => format!("{}{own_uri}", prefixes.resource),
            None => own_uri.into(),
        }
    }

    /// The URI of a skill's file, whatever its scheme.
    pub fn public_skill_uri(&self, own_uri: &str) -> String {
        match &self.uri_prefixes {
            Some(prefixes) => format!("{}{}", prefixes.skill, skill::as_path(own_uri)),
            None => own_uri.into(),
        }
    }

    /// Returns a `ui://` URI for an app that no other source can have.
    pub fn distinct_app_uri(&self, own_uri: &str) -> String {
        match &self.uri_prefixes {
            Some(prefixes) => own_uri.replacen(APP_SCHEME, &prefixes.app, 1),
            None => own_uri.into(),
        }
    }

    /// Reverses `public_uri` or `distinct_app_uri`. Returns `None` for any other URI.
    pub fn own_uri(&self, public_uri: &str) -> Option<String> {
        let prefixes = self.uri_prefixes.as_ref()?;
        let after = |prefix: &str| public_uri.strip_prefix(prefix);
        let of_an_app = || Some(format!("{APP_SCHEME}{}", after(&prefixes.app)?));
        let of_a_skill = || after(&prefixes.skill).map(skill::from_path);
        let of_a_resource = after(&prefixes.resource).map(String::from);
        of_a_resource.or_else(of_an_app).or_else(of_a_skill)
    }
}

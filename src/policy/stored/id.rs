//! Names an entry.

use std::fmt;
use std::sync::Arc;

use crate::settings::{Mistake, Spec, is_plain_name};

const MAX_NAME_BYTES: usize = 300;

/// The tables whose entries can be stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Upstreams,
    Keys,
    Groups,
    People,
    Rules,
    Views,
    Scripts,
    Blocks,
}

impl Kind {
    pub const ALL: [Self; 8] = [
        Self::Upstreams,
        Self::Keys,
        Self::Groups,
        Self::People,
        Self::Rules,
        Self::Views,
        Self::Scripts,
        Self::Blocks,
    ];

    /// What the API and the store call it.
    pub fn name(self) -> &'static str {
        self.table().trim_start_matches("oauth.")
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// Its table in the settings, with which a mistake in it begins.
    pub fn table(self) -> &'static str {
        match self {
            Self::Upstreams => "upstreams",
            Self::Keys => "keys",
            Self::Groups => "oauth.groups",
            Self::People => "oauth.people",
            Self::Rules => "rules",
            Self::Views => "views",
            Self::Scripts => "scripts",
            Self::Blocks => "blocks",
        }
    }

    /// What one of its entries is called.
    pub fn noun(self) -> &'static str {
        match self {
            Self::People => "person",
            other => other.name().trim_end_matches('s'),
        }
    }

    /// Whether its entries can do only what the manager with patterns who stored them can.
    pub fn is_bound_to_its_maker(self) -> bool {
        matches!(self, Self::Keys | Self::Scripts)
    }

    /// Returns the names of its entries in a spec. A rule with no name is known by its place.
    pub fn names_in(self, spec: &Spec) -> Vec<String> {
        match self {
            Self::Upstreams => spec.upstreams.keys().cloned().collect(),
            Self::Keys => spec.keys.keys().cloned().collect(),
            Self::Groups => spec.groups.keys().cloned().collect(),
            Self::People => spec.people.keys().cloned().collect(),
            Self::Views => spec.views.keys().cloned().collect(),
            Self::Scripts => spec.scripts.keys().cloned().collect(),
            Self::Blocks => spec.blocks.keys().cloned().collect(),
            Self::Rules => {
                let rules = spec.rules.iter().enumerate();
                let names = rules.map(|(index, it)| it.name.clone().unwrap_or(it.key(index)));
                names.collect()
            }
        }
    }
}

/// An entry's kind and name. It prints as its place in the settings, such as `keys.ana`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryId {
    pub kind: Kind,
    pub name: Arc<str>,
}

impl EntryId {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self {
            kind,
            name: name.into(),
        }
    }

    /// Refuses a name that an entry of this kind cannot be stored under.
    pub fn check_name(&self) -> Result<(), Mistake> {
        let name = &*self.name;
        let is_printable = name.trim() == name && !name.contains(char::is_control);
        let why = match self.kind {
            Kind::Groups | Kind::People | Kind::Blocks => {
                if is_printable && (1..=MAX_NAME_BYTES).contains(&name.len()) {
                    return Ok(());
                }
                "a name has up to 300 bytes, with no control character and no space around it"
            }
            _ if !is_plain_name(name) => "a name is up to 64 letters, digits, _ and -",
            Kind::Keys if name == "default" => "that name is kept for ACCESS_TOKEN",
            Kind::Upstreams if name == "files" => "grants know toolgate's own files by that name",
            _ => return Ok(()),
        };
        Err(why.into())
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.kind.table(), self.name)
    }
}

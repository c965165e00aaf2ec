//! Turns one form of a server, and the values that it asks for, into an upstream's table.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::entry::{Field, Package, Remote, Server};
use super::launcher::{Launch, Unusable, launch};
use super::slot::{Input, Piece, Slot};
use crate::settings::{Mistake, SettingsError, mistake};

/// One way to reach or run a server.
pub struct Form {
    /// `remote`, or a package's kind, such as `npm`.
    pub kind: String,
    pub recipe: Result<Recipe, Unusable>,
}

pub struct Recipe {
    way: Way,
    /// The headers of a URL, or the variables of a program.
    named: Vec<Slot>,
}

enum Way {
    Url { url: Slot, is_sse: bool },
    Program(Launch),
}

/// Says how a text is written where the table is kept.
pub trait Placing {
    /// Writes the entry's own text, or a value that is no secret.
    fn plain(&self, text: &str) -> String;
    fn secret(&mut self, input: &Input, value: &str) -> String;
}

impl Server {
    /// Returns its forms, with the one that is least trouble first.
    pub fn forms(&self) -> Vec<Form> {
        let remotes = self.remotes.iter().map(|remote| Form {
            kind: "remote".into(),
            recipe: Recipe::of_remote(remote),
        });
        let packages = self.packages.iter().map(|package| Form {
            kind: package.registry_type.clone(),
            recipe: Recipe::of_package(package),
        });
        let mut forms: Vec<_> = remotes.chain(packages).collect();
        forms.sort_by_key(|form| {
            let is_sse = matches!(
                &form.recipe,
                Ok(Recipe {
                    way: Way::Url { is_sse: true, .. },
                    ..
                })
            );
            (
                form.recipe.is_err(),
                form.kind == "oci",
                form.kind != "remote",
                is_sse,
            )
        });
        forms
    }
}

impl Recipe {
    fn of_remote(remote: &Remote) -> Result<Self, Unusable> {
        if !["streamable-http", "sse"].contains(&remote.kind.as_str()) {
            let kind = &remote.kind;
            return Err(Unusable(format!(
                "its transport {kind:?} is not one that toolgate speaks"
            )));
        }
        let way = Way::Url {
            url: Slot::of_url(&remote.url, &remote.variables),
            is_sse: remote.kind == "sse",
        };
        Ok(Self::new(way, &remote.headers))
    }

    fn of_package(package: &Package) -> Result<Self, Unusable> {
        let mut launch = launch(package)?;
        let own = package.package_arguments.iter().map(Slot::of_argument);
        launch.args.extend(own);
        Ok(Self::new(
            Way::Program(launch),
            &package.environment_variables,
        ))
    }

    fn new(way: Way, named: &[Field]) -> Self {
        let named = named.iter().filter(|field| !field.name.is_empty());
        Self {
            way,
            named: named.map(Slot::of).collect(),
        }
    }

    /// The program that it needs, unless it is a URL.
    pub fn command(&self) -> Option<&'static str> {
        match &self.way {
            Way::Url { .. } => None,
            Way::Program(launch) => Some(launch.command),
        }
    }

    fn unnamed(&self) -> &[Slot] {
        match &self.way {
            Way::Url { url, .. } => std::slice::from_ref(url),
            Way::Program(launch) => &launch.args,
        }
    }

    /// Returns the values that it asks for, each once, with the required ones first.
    pub fn inputs(&self) -> Vec<Input> {
        let mut inputs: Vec<Input> = Vec::new();
        for input in self
            .unnamed()
            .iter()
            .chain(&self.named)
            .flat_map(Slot::inputs)
        {
            match inputs.iter_mut().find(|other| other.name == input.name) {
                Some(same) => {
                    same.required |= input.required;
                    same.secret |= input.secret;
                }
                None => inputs.push(input.clone()),
            }
        }
        inputs.sort_by_key(|input| !input.required);
        inputs
    }

    /// Returns the URL or the command line, with `<NAME>` for each value that must be given.
    pub fn summary(&self) -> String {
        let value = |piece: &Piece| match piece {
            Piece::Text(text) => Some(text.clone()),
            Piece::Input(input) if !input.default.is_empty() => Some(input.default.clone()),
            Piece::Input(input) => input.required.then(|| format!("<{}>", input.name)),
        };
        let words = self.unnamed().iter().flat_map(|slot| {
            let text: Option<String> = slot.pieces.iter().map(value).collect();
            text.map(|text| words(slot, slot.name.clone(), text))
                .unwrap_or_default()
        });
        let words = self.command().map(String::from).into_iter().chain(words);
        Vec::from_iter(words).join(" ")
    }

    /// Returns the upstream's table. Each mistake begins with the name of its input.
    pub fn fill(
        &self,
        values: &BTreeMap<String, String>,
        placing: &mut dyn Placing,
    ) -> Result<Value, SettingsError> {
        let placed = self.place(values, placing)?;
        let text = |slot: &Slot| {
            let piece = |piece: &Piece| match piece {
                Piece::Text(text) => Some(placing.plain(text)),
                Piece::Input(input) => placed.get(&input.name).cloned(),
            };
            slot.pieces.iter().map(piece).collect::<Option<String>>()
        };
        let named = self.named.iter();
        let named = named.filter_map(|slot| Some((slot.name.clone(), text(slot)?.into())));
        let named: Map<_, _> = named.collect();
        let words_of = |slots: &[Slot]| {
            let words = slots
                .iter()
                .filter_map(|it| Some(words(it, placing.plain(&it.name), text(it)?)));
            words.flatten().collect::<Vec<_>>()
        };
        let mut table = match &self.way {
            Way::Url { url, is_sse } => {
                let transport = if *is_sse { "sse" } else { "auto" };
                json!({ "url": text(url), "transport": transport, "headers": named })
            }
            Way::Program(launch) => {
                let (before, after) = launch.args.split_at(launch.variables_at.unwrap_or(0));
                let mut args = words_of(before);
                // Docker passes on only the variables that it is told to.
                for name in named.keys().filter(|_| launch.variables_at.is_some()) {
                    args.extend(["-e".into(), placing.plain(name)]);
                }
                args.extend(words_of(after));
                json!({ "command": launch.command, "args": args, "env": named })
            }
        };
        if let Some(fields) = table.as_object_mut() {
            fields.retain(|_, value| *value != json!({}) && *value != "auto");
            // The server is a stranger's, who can change its tools at any time.
            fields.insert("review".into(), true.into());
        }
        Ok(table)
    }

    /// Returns the text for each input that has a value.
    fn place(
        &self,
        values: &BTreeMap<String, String>,
        placing: &mut dyn Placing,
    ) -> Result<BTreeMap<String, String>, SettingsError> {
        let inputs = self.inputs();
        let unknown = values
            .keys()
            .filter(|name| inputs.iter().all(|it| it.name != **name));
        let unknown = unknown.map(|name| mistake!("{name}: the server asks for no such value"));
        let mut mistakes: Vec<Mistake> = unknown.collect();
        let mut placed = BTreeMap::new();
        for input in &inputs {
            let name = &input.name;
            let given = values.get(name).filter(|value| !value.is_empty());
            let text = match given {
                Some(value) if !input.choices.is_empty() && !input.choices.contains(value) => {
                    mistakes.push(mistake!(
                        "{name}: expected one of {}",
                        input.choices.join(", ")
                    ));
                    continue;
                }
                Some(value) if input.secret => placing.secret(input, value),
                Some(value) => placing.plain(value),
                None if !input.default.is_empty() => placing.plain(&input.default),
                None => {
                    mistakes.extend(input.required.then(|| mistake!("{name}: it needs a value")));
                    continue;
                }
            };
            placed.insert(name.clone(), text);
        }
        match mistakes.is_empty() {
            true => Ok(placed),
            false => Err(SettingsError(mistakes)),
        }
    }
}

/// Returns the words of one argument.
fn words(slot: &Slot, option: String, text: String) -> Vec<String> {
    match text.as_str() {
        _ if option.is_empty() => vec![text],
        "true" if slot.is_switch => vec![option],
        "false" if slot.is_switch => Vec::new(),
        _ => vec![option, text],
    }
}

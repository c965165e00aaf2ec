//! Defines the `arguments` of a declared tool.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::settings::lenient::Verbatim;
use crate::settings::template::is_argument_name;
use crate::settings::{AtKey, Mistake, Schema, mistake};

/// A tool's arguments in their written order, with a JSON Schema for each. An argument is required
/// unless it has a `default` or `optional = true`.
#[derive(Clone, PartialEq, Default, Deserialize, JsonSchema)]
#[serde(try_from = "Verbatim")]
#[schemars(with = "BTreeMap<String, BTreeMap<String, Value>>")]
pub struct Arguments {
    all: Vec<Argument>,
    written: serde_json::Map<String, Value>,
}

#[derive(Clone, PartialEq)]
pub struct Argument {
    pub name: String,
    pub schema: Schema,
    is_optional: bool,
}

impl Arguments {
    pub fn iter(&self) -> impl Iterator<Item = &Argument> {
        self.all.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Argument> {
        self.iter().find(|argument| argument.name == name)
    }

    /// Whether a call may have no value for the argument of this name.
    pub fn may_be_absent(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|argument| argument.is_optional && argument.default().is_none())
    }
}

impl Argument {
    fn read(name: &str, written: &Value) -> Result<Self, Mistake> {
        if !is_argument_name(name) {
            return Err("a name is a letter or _, and then letters, digits, _ and -".into());
        }
        let Value::Object(mut keywords) = written.clone() else {
            return Err("expected a JSON Schema, such as { type = \"string\" }".into());
        };
        let is_optional = match keywords.shift_remove("optional") {
            None => false,
            Some(Value::Bool(is_optional)) => is_optional,
            Some(_) => return Err("optional must be true or false".into()),
        };
        if keywords.get("required").is_some_and(Value::is_boolean) {
            return Err(
                "an argument is required unless it has a default or optional = true".into(),
            );
        }
        let argument = Self {
            name: name.into(),
            schema: Schema::new(keywords.into())?,
            is_optional,
        };
        if let Some(default) = argument.default() {
            let fits = argument.schema.validate(default);
            fits.map_err(|why| mistake!("its default does not fit: {why}"))?;
        }
        Ok(argument)
    }

    /// Returns the value that it has when a call leaves it out.
    pub fn default(&self) -> Option<&Value> {
        self.schema.json.get("default")
    }

    pub fn is_required(&self) -> bool {
        !self.is_optional && self.default().is_none()
    }
}

impl TryFrom<Verbatim> for Arguments {
    type Error = Mistake;

    fn try_from(Verbatim(written): Verbatim) -> Result<Self, Mistake> {
        let Value::Object(written) = written else {
            return Err("expected a table with a JSON Schema for each argument".into());
        };
        let read = |(name, schema): (&String, &Value)| Argument::read(name, schema).at(name);
        let all = written.iter().map(read).collect::<Result<_, _>>()?;
        Ok(Self { all, written })
    }
}

impl Serialize for Arguments {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.written.serialize(serializer)
    }
}

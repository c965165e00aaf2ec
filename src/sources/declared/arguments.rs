//! Checks a call's arguments against those that its tool declares.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::protocol::{Json, Object};
use crate::settings::{Argument, Arguments, CallerField};
use crate::sources::rest::style::plain;
use crate::tools::ArgumentError;
use crate::tools::{Others, check_unknown_arguments, convert_argument, screen_members};

/// The schema that clients are shown.
pub fn input_schema(arguments: &Arguments) -> Value {
    let properties: Map<_, _> = arguments
        .iter()
        .map(|argument| (argument.name.clone(), argument.schema.json.clone()))
        .collect();
    let required = arguments.iter().filter(|argument| argument.is_required());
    let required: Vec<_> = required.map(|argument| &argument.name).collect();
    json!({ "type": "object", "properties": properties, "required": required })
}

/// A call's arguments, checked and with their defaults.
pub struct Values(HashMap<String, Json>);

impl Values {
    /// Reads the declared arguments. The error names an unknown argument, or every invalid one.
    pub fn read(mut given: Object, arguments: &Arguments) -> Result<Self, ArgumentError> {
        let names: Vec<_> = arguments.iter().map(|it| it.name.as_str()).collect();
        check_unknown_arguments(&mut given, &names, Others::Refused)?;
        screen_members(&given, || input_schema(arguments))?;
        let mut values = HashMap::new();
        let mut faults = Vec::new();
        for argument in arguments.iter() {
            match read(given.remove(&argument.name), argument) {
                Ok(value) => values.extend(value.map(|value| (argument.name.clone(), value))),
                Err(fault) => faults.push(fault.to_string()),
            }
        }
        if faults.is_empty() {
            Ok(Self(values))
        } else {
            Err(ArgumentError::new(faults.join(". ")))
        }
    }

    /// Adds one of the caller's own values, under a name that no argument can have.
    pub fn add_caller_value(&mut self, field: &CallerField, value: &str) {
        self.0.insert(field.to_string(), value.into());
    }

    /// An argument's value, unless it was left out.
    pub fn get(&self, name: &str) -> Option<&Json> {
        self.0.get(name)
    }

    /// A string's text, or another value's JSON.
    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(plain)
    }
}

/// Checks one argument. Null, or an empty string for an optional one, counts as left out, since
/// models send those.
fn read(given: Option<Json>, argument: &Argument) -> Result<Option<Json>, ArgumentError> {
    let name = &argument.name;
    let is_blank = |value: &Json| *value == Json::literal("\"\"") && !argument.is_required();
    let Some(given) = given.filter(|value| !value.is_null() && !is_blank(value)) else {
        if argument.is_required() {
            return Err(ArgumentError::missing(name));
        }
        return Ok(argument.default().map(Json::of));
    };
    let tree: Value = given
        .read()
        .map_err(|why| ArgumentError::invalid(name, why))?;
    let converted = convert_argument(&tree, &argument.schema.json);
    let checked = converted.as_ref().unwrap_or(&tree);
    let verdict = argument.schema.validate(checked);
    verdict.map_err(|why| ArgumentError::invalid(name, why))?;
    // `Value` rounds a long number, so a number keeps its original digits. Anything else is passed
    // on as it was checked, so that a duplicate key cannot smuggle in an unchecked value.
    Ok(Some(match checked {
        Value::Number(_) if converted.is_none() => given,
        Value::String(_) if tree.is_number() => given.to_string().as_str().into(),
        _ => Json::of(checked),
    }))
}

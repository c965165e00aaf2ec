//! Shows rules in a tool's definition, so that a model gets its call right at the first try.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{Bound, Rule, folder};
use crate::auth::Caller;
use crate::catalog::Entry;
use crate::masks::Masker;
use crate::protocol::Object;
use crate::tools::portable::{self, add_sentence};

/// A digest of all that a rule shows to a caller.
pub type Label = [u8; 32];

/// Returns a rule's label for this caller. Rules that are shown alike have the same label.
pub fn label(rule: &Rule, caller: &Caller) -> Label {
    let bounds = rule.bounds.iter().map(|(name, bound)| match bound {
        Bound::Pin(_) => json!([name, "pin"]),
        Bound::Require(schema) => json!([name, "require", schema.json]),
        Bound::Under(written) => json!([name, "under", folder::for_caller(written, caller).ok()]),
    });
    let masks = rule.masks.as_ref().map(|masks| masks.fingerprint());
    let bounds = Value::from_iter(bounds.filter(|_| !rule.is_conditional()));
    let shown = json!([notes(rule), masks, bounds]);
    Sha256::digest(shown.to_string()).into()
}

/// Returns what a model should know of a rule before it calls.
fn notes(rule: &Rule) -> Vec<&'static str> {
    let has_approvers = rule.approvers.is_some();
    let notes = match rule.is_conditional() {
        true => [
            (rule.confirm, "The user is asked to confirm some calls."),
            (
                has_approvers,
                "Some calls wait for another person's approval.",
            ),
        ],
        false => [
            (rule.confirm, "The user is asked to confirm each call."),
            (
                has_approvers,
                "Each call waits for another person's approval.",
            ),
        ],
    };
    notes
        .into_iter()
        .filter_map(|(holds, note)| holds.then_some(note))
        .collect()
}

/// Returns the input schema as the rules narrow it. The definition gets their notes, and an output
/// schema that a masked result fits.
pub fn show(rules: &[&Rule], tool: &Entry, definition: &mut Object, caller: &Caller) -> Value {
    for note in BTreeSet::from_iter(rules.iter().flat_map(|rule| notes(rule))) {
        let description = definition.text("description").unwrap_or_default();
        let description = format!("{description}\n\n{note}");
        definition.set("description", description.trim_start());
    }
    if let Some(schema) = definition.get_mut("outputSchema")
        && let Some(masker) = Masker::of(rules.iter().flat_map(|rule| &rule.masks))
    {
        *schema = masker.output_schema(&schema.to_value()).into();
    }
    let always = rules.iter().filter(|rule| !rule.is_conditional());
    let bounds = always.flat_map(|rule| &rule.bounds);
    let bounds: Vec<_> = bounds.filter(|(name, _)| tool.has_argument(name)).collect();
    let mut schema = tool.schema().to_value();
    if !bounds.is_empty() && tool.is_composed() {
        schema = portable::rewrite(&schema);
    }
    let Some(root) = schema.as_object_mut() else {
        return schema;
    };

    let is_pinned = |name: &str| {
        bounds
            .iter()
            .any(|(own, bound)| own == name && matches!(bound, Bound::Pin(_)))
    };
    for (name, bound) in &bounds {
        set_required(root, name, !is_pinned(name));
        let Some(Value::Object(properties)) = root.get_mut("properties") else {
            continue;
        };
        if is_pinned(name) {
            properties.shift_remove(name);
        } else if let Some(Value::Object(property)) = properties.get_mut(name) {
            narrow(property, bound, caller);
        }
    }
    schema
}

fn set_required(root: &mut Map<String, Value>, name: &str, is_required: bool) {
    if let Value::Array(names) = root.entry("required").or_insert(json!([])) {
        if !is_required {
            names.retain(|own| own != name);
        } else if names.iter().all(|own| own != name) {
            names.push(name.into());
        }
    }
}

fn narrow(property: &mut Map<String, Value>, bound: &Bound, caller: &Caller) {
    // The argument must now be given.
    property.shift_remove("default");
    match bound {
        Bound::Pin(_) => {}
        Bound::Require(schema) => {
            for (keyword, ours) in schema.json.as_object().into_iter().flatten() {
                if let ("description", Some(sentence)) = (keyword.as_str(), ours.as_str()) {
                    add_sentence(property, sentence);
                } else {
                    let value = stricter_of(keyword, ours, property.get(keyword));
                    property.insert(keyword.clone(), value);
                }
            }
        }
        Bound::Under(written) => {
            if let Ok(folders) = folder::for_caller(written, caller) {
                add_sentence(property, &format!("Must be {}", folder::describe(&folders)));
            }
        }
    }
}

/// Returns the stricter of the rule's and the tool's values for one keyword.
fn stricter_of(keyword: &str, ours: &Value, theirs: Option<&Value>) -> Value {
    let is_upper = keyword.starts_with("max") || keyword == "exclusiveMaximum";
    let is_lower = keyword.starts_with("min") || keyword == "exclusiveMinimum";
    match (ours, theirs) {
        (Value::Number(own), Some(Value::Number(other))) if is_upper || is_lower => {
            let ours_is_less = own.as_f64() < other.as_f64();
            let stricter = if ours_is_less == is_upper { own } else { other };
            stricter.clone().into()
        }
        (Value::Array(own), Some(Value::Array(other))) if keyword == "enum" => own
            .iter()
            .filter(|choice| other.contains(choice))
            .cloned()
            .collect(),
        (Value::Array(own), Some(Value::Array(other))) if keyword == "required" => other
            .iter()
            .chain(own.iter().filter(|name| !other.contains(name)))
            .cloned()
            .collect(),
        // The rule may name only a part of `items` or `properties`, so the two are merged.
        (Value::Object(own), Some(Value::Object(other)))
            if keyword != "const" && keyword != "not" =>
        {
            let mut merged = other.clone();
            for (key, value) in own {
                merged.insert(key.clone(), stricter_of(key, value, other.get(key)));
            }
            merged.into()
        }
        _ => ours.clone(),
    }
}

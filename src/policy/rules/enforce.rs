//! Checks a call's arguments against its rules. It refuses whatever a server could read in another
//! way than we do.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Bound, Rule, Violation, folder};
use crate::auth::Caller;
use crate::catalog::{Entry, Naming};
use crate::protocol::{Json, Object};
use crate::settings::{CallerText, Schema};
use crate::text::excerpt;
use crate::tools::{Others, check_unknown_arguments};

/// A source's tool.
#[derive(Clone, Copy)]
pub struct Tool<'a> {
    pub naming: &'a Naming,
    pub entry: &'a Entry,
    /// Whether its source would refuse a call for having an argument of this name.
    pub refuses_argument: &'a dyn Fn(&str) -> bool,
}

/// Sets the pinned arguments, and checks the others. The error is the rule that refuses, and why.
pub fn all<'r>(
    rules: &[&'r Rule],
    tool: Tool,
    arguments: &mut Object,
    caller: &Caller,
) -> Result<(), (&'r Rule, Violation)> {
    if rules.is_empty() {
        return Ok(());
    }
    if tool.entry.argument_names().is_empty() {
        for rule in rules.iter().filter(|rule| rule.has_under()) {
            refuse_unbounded(rule, arguments).map_err(|why| (*rule, why))?;
        }
    }
    let mut enforcer = Enforcer::new(tool, arguments, caller);
    for (rule, (name, bound)) in pins_first(rules) {
        enforcer.enforce(name, bound).map_err(|why| (rule, why))?;
    }
    Ok(())
}

/// Whether some arguments could pass `all`. None can if the caller lacks a value that a rule needs,
/// if a pinned value breaks another rule, or if two rules' folders have no path in common. A
/// `require` alone is taken to be possible.
pub fn can_be_met(rules: &[&Rule], tool: Tool, caller: &Caller) -> bool {
    let needs_values = |rule: &&Rule| rule.has_under() || rule.pins().next().is_some();
    if !rules.iter().any(needs_values) {
        return true;
    }
    let mut arguments = Object::default();
    let mut enforcer = Enforcer::new(tool, &mut arguments, caller);
    let mut folders_by_name = HashMap::<&str, Vec<Vec<String>>>::new();
    let each_can_be_met = pins_first(rules).all(|(_, (name, bound))| match bound {
        Bound::Require(_) if !enforcer.pinned.contains_key(&**name) => true,
        Bound::Under(written) if !enforcer.pinned.contains_key(&**name) => {
            let filled = folder::for_caller(written, caller);
            filled
                .map(|it| folders_by_name.entry(name).or_default().push(it))
                .is_ok()
        }
        _ => enforcer.enforce(name, bound).is_ok(),
    });
    folders_by_name.retain(|name, _| tool.entry.has_argument(name));
    each_can_be_met && folders_by_name.values().all(|lists| folder::overlap(lists))
}

/// Yields every bound with its rule. Pins come first, so that the others check what is sent.
fn pins_first<'r>(rules: &[&'r Rule]) -> impl Iterator<Item = (&'r Rule, &'r (String, Bound))> {
    let bounds = rules
        .iter()
        .flat_map(|rule| rule.bounds.iter().map(move |bound| (*rule, bound)));
    let (pins, checks): (Vec<_>, Vec<_>) =
        bounds.partition(|(_, (_, bound))| matches!(bound, Bound::Pin(_)));
    pins.into_iter().chain(checks)
}

/// Refuses every argument that the rule does not bound. This is for a tool whose schema names no
/// argument, since it may take a path by any name.
fn refuse_unbounded(rule: &Rule, arguments: &Object) -> Result<(), Violation> {
    let bounded: Vec<_> = rule.bounds.iter().map(|(name, _)| name.as_str()).collect();
    let mut others = arguments.clone();
    for name in &bounded {
        others.remove(name);
    }
    check_unknown_arguments(&mut others, &[], Others::Refused).map_err(|_| {
        let bounded = bounded.join(", ");
        Violation::new(format!(
            "the tool's schema names no argument, so it may be given only {bounded}"
        ))
    })
}

/// Applies bounds to one call's arguments, one bound at a time.
struct Enforcer<'a> {
    tool: Tool<'a>,
    schema: Object,
    arguments: &'a mut Object,
    caller: &'a Caller,
    pinned: HashMap<&'a str, Value>,
}

impl<'a> Enforcer<'a> {
    fn new(tool: Tool<'a>, arguments: &'a mut Object, caller: &'a Caller) -> Self {
        Self {
            tool,
            schema: tool.entry.schema().into_object().unwrap_or_default(),
            arguments,
            caller,
            pinned: HashMap::new(),
        }
    }

    fn enforce(&mut self, name: &'a str, bound: &Bound) -> Result<(), Violation> {
        self.refuse_lookalikes(name)?;
        let fill = |text: &CallerText| text.fill(|field| self.caller.value_of(field));
        match bound {
            Bound::Pin(pinned) => self.pin(name, pinned.fill(&fill).map_err(Violation::new)?),
            Bound::Require(schema) => {
                let allowed = format!("must fit {}", excerpt(&schema.json.to_string(), 1000));
                let Some(value) = self.required_value(name, &allowed)? else {
                    return Ok(());
                };
                self.check_type(name, &value)
                    .and_then(|()| check_schema(&value, schema))
                    .map_err(|why| Violation::of(name, format!("{allowed}, but {why}")))
            }
            Bound::Under(written) => {
                let folders = folder::for_caller(written, self.caller)?;
                let allowed = format!("must be {}", folder::describe(&folders));
                match self.required_value(name, &allowed)? {
                    Some(value) if !folder::holds(&folders, &value) => {
                        Err(Violation::of(name, allowed))
                    }
                    _ => Ok(()),
                }
            }
        }
    }

    fn refuse_lookalikes(&self, name: &str) -> Result<(), Violation> {
        let folded = fold_key(name);
        for (key, _) in self.arguments.iter() {
            if key != name && fold_key(&key) == folded && !self.tool.entry.has_argument(&key) {
                let key = excerpt(&key, 100);
                let why = format!("{key:?} could be taken for `{name}`. Leave it out");
                return Err(Violation::new(why));
            }
        }
        Ok(())
    }

    fn pin(&mut self, name: &'a str, value: Value) -> Result<(), Violation> {
        let earlier = self.pinned.insert(name, value.clone());
        if earlier.is_some_and(|earlier| earlier != value) {
            let why = format!("two rules pin `{name}` to different values");
            return Err(Violation::new(why));
        }
        self.arguments.remove(name);
        // A tool that refuses unknown arguments is not sent a pin that it does not take.
        let is_closed = self.schema.get("additionalProperties") == Some(&Json::literal("false"))
            || (self.tool.refuses_argument)(name);
        if !is_closed || self.tool.entry.has_argument(name) {
            self.arguments.push(name, value);
        }
        Ok(())
    }

    /// Returns an argument's value. If the tool takes the argument it must be given, since no rule
    /// has checked the server's default.
    fn required_value(&self, name: &str, allowed: &str) -> Result<Option<Value>, Violation> {
        let mut given = self.arguments.iter().filter(|(key, _)| key == name);
        match (given.next(), given.next()) {
            (Some(_), Some(_)) => Err(Violation::of(name, "is given twice")),
            (Some((_, value)), None) if !value.is_null() => {
                let unreadable = |_| Violation::of(name, format!("cannot be read. It {allowed}"));
                let tree = value.read().map_err(unreadable)?;
                if has_duplicate_keys(value) {
                    let why = "has two members that could be taken for one";
                    return Err(Violation::of(name, why));
                }
                Ok(Some(tree))
            }
            _ if self.tool.entry.has_argument(name) => {
                Err(Violation::of(name, format!("must be given, and {allowed}")))
            }
            _ => Ok(None),
        }
    }

    /// Refuses a value whose type the tool's schema does not allow. A server may convert `"true"`
    /// to `true`, which would get past a rule's `not`.
    fn check_type(&self, name: &str, value: &Value) -> Result<(), Violation> {
        let declared = self.schema.at(&["properties", name]);
        let declared = declared.map(|own| own.to_value()).unwrap_or_default();
        let choices = declared["anyOf"]
            .as_array()
            .map_or(std::slice::from_ref(&declared), Vec::as_slice);
        let kind = match value {
            Value::Bool(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) | Value::Null => "object",
        };
        let is_its_type = |named: &Value| named == kind || (named == "integer" && kind == "number");
        let allows = |choice: &Value| match &choice["type"] {
            Value::Array(named) => named.iter().any(is_its_type),
            named => named.is_null() || is_its_type(named),
        };
        if !choices.iter().any(allows) {
            return Err(Violation::new(format!("the tool takes no {kind} there")));
        }
        Ok(())
    }
}

fn check_schema(value: &Value, schema: &Schema) -> Result<(), Violation> {
    schema.validate(value).map_err(Violation::new)?;
    if let Some(key) = misspelt_member(value, &schema.json) {
        let why = format!("{:?} could be taken for another member", excerpt(key, 100));
        return Err(Violation::new(why));
    }
    Ok(())
}

/// Returns a key as the most lenient server reads it. Go's parser ignores case, and others take
/// `repoPath` for `repo_path`.
fn fold_key(key: &str) -> String {
    let folded = key.to_uppercase().to_lowercase();
    folded
        .chars()
        .filter(|letter| letter.is_alphanumeric())
        .collect()
}

fn has_duplicate_keys(value: &Json) -> bool {
    if let Some(object) = value.object() {
        let mut seen = HashSet::new();
        let mut members = object.iter();
        return members.any(|(key, member)| {
            !seen.insert(key.to_uppercase().to_lowercase()) || has_duplicate_keys(member)
        });
    }
    value
        .clone()
        .into_array()
        .is_some_and(|items| items.iter().any(has_duplicate_keys))
}

/// Finds a member that the schema does not name, but that a lenient server would take for one that
/// it does.
fn misspelt_member<'v>(value: &'v Value, schema: &Value) -> Option<&'v str> {
    let parts = ["allOf", "anyOf", "oneOf"]
        .iter()
        .filter_map(|word| schema[word].as_array());
    let mut parts = parts.flatten().chain(schema.get("not"));
    if let Some(found) = parts.find_map(|part| misspelt_member(value, part)) {
        return Some(found);
    }
    if let Value::Array(items) = value {
        let of_items = schema.get("items")?;
        return items
            .iter()
            .find_map(|item| misspelt_member(item, of_items));
    }
    let named = schema["properties"].as_object()?;
    let folded: HashSet<_> = named.keys().map(|name| fold_key(name)).collect();
    value
        .as_object()?
        .iter()
        .find_map(|(key, member)| match named.get(key) {
            Some(own) => misspelt_member(member, own),
            None => folded.contains(&fold_key(key)).then_some(key.as_str()),
        })
}

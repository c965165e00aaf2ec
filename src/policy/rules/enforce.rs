//! Checks a call's arguments against its rules. It refuses whatever a server could read in another
//! way than we do.

use std::collections::HashMap;

use serde_json::Value;

use super::argument::{self, Tool};
use super::{Bound, Rule, Violation, folder};
use crate::auth::Caller;
use crate::protocol::{Json, Object};
use crate::settings::{CallerText, Schema};
use crate::text::excerpt;
use crate::tools::{Others, check_unknown_arguments};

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
        argument::refuse_lookalikes(self.arguments, name, self.tool.entry)?;
        let fill = |text: &CallerText| text.fill(|field| self.caller.value_of(field));
        match bound {
            Bound::Pin(pinned) => self.pin(name, pinned.fill(&fill).map_err(Violation::new)?),
            Bound::Require(schema) => {
                let allowed = format!("must fit {}", excerpt(&schema.json.to_string(), 1000));
                let Some(value) = self.required_value(name, &allowed)? else {
                    return Ok(());
                };
                argument::check_type(&self.schema, name, &value)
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
        let value = argument::sole_value(self.arguments, name);
        let value = value.map_err(|why| Violation::of(name, format!("{why}. It {allowed}")))?;
        if value.is_none() && self.tool.entry.has_argument(name) {
            return Err(Violation::of(name, format!("must be given, and {allowed}")));
        }
        Ok(value)
    }
}

fn check_schema(value: &Value, schema: &Schema) -> Result<(), Violation> {
    schema.validate(value).map_err(Violation::new)?;
    if let Some(key) = argument::misspelt_member(value, &schema.json) {
        let why = format!("{:?} could be taken for another member", excerpt(key, 100));
        return Err(Violation::new(why));
    }
    Ok(())
}

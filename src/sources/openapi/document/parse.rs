//! Reads JSON or YAML, within limits on depth and on the number of values.

use std::cell::Cell;
use std::fmt;

use encoding_rs::UTF_8;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Number;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use smart_default::SmartDefault;

use super::error::DocumentError;
use super::fetch::MAX_BYTES;
use super::node::{Member, Node};

const MAX_DEPTH: usize = 100;
const MAX_VALUES: usize = 3_000_000;
/// The YAML reader keeps a copy of what an anchor stands for.
const MAX_ANCHORED_VALUES: usize = 1_000_000;

/// How much a document and its files may still hold. What a YAML alias repeats is counted again.
#[derive(SmartDefault)]
pub struct Budget {
    #[default(Cell::new(MAX_VALUES))]
    values: Cell<usize>,
    #[default(Cell::new(MAX_BYTES))]
    text_bytes: Cell<usize>,
}

impl Budget {
    /// Whether a limit has been reached.
    pub fn is_used_up(&self) -> bool {
        self.values.get() == 0 || self.text_bytes.get() == 0
    }

    /// Counts a text that is about to be copied.
    pub fn take_text(&self, text: &str) -> Result<(), DocumentError> {
        let left = self.text_bytes.get().checked_sub(text.len());
        self.text_bytes.set(left.unwrap_or(0));
        left.map(drop).ok_or_else(too_much_text)
    }

    fn take_value(&self) -> Result<(), DocumentError> {
        let left = self.values.get().checked_sub(1);
        self.values.set(left.ok_or_else(too_many_values)?);
        Ok(())
    }
}

fn too_many_values() -> DocumentError {
    DocumentError::new(format!("it has more than {MAX_VALUES} values"))
}

fn too_much_text() -> DocumentError {
    let limit = MAX_BYTES >> 20;
    DocumentError::new(format!(
        "it has more than {limit} MiB of text, with what its aliases and references repeat"
    ))
}

/// Parses one file, and charges it to the budget.
pub fn parse(bytes: &[u8], budget: &Budget) -> Result<Node, DocumentError> {
    let (text, _, is_damaged) = UTF_8.decode(bytes);
    if is_damaged {
        return Err(DocumentError::new("it is not UTF-8 text"));
    }
    let reader = Reader { depth: 0, budget };
    let parsed = match text.trim_start().chars().next() {
        None => Err("it is empty".into()),
        Some('<') => Err("it is a web page or XML. Give the JSON or YAML document itself".into()),
        Some('/') => Err("it starts with a comment, which JSON does not allow".into()),
        Some('{') => json(&text, reader).map_err(|why| format!("it cannot be read as JSON: {why}")),
        Some(_) => yaml(&text, reader).map_err(|why| format!("it cannot be read as YAML: {why}")),
    };
    parsed.map_err(DocumentError::new)
}

fn json(text: &str, reader: Reader) -> Result<Node, serde_json::Error> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let node = reader.deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(node)
}

/// Parses YAML. The library's limits are raised past our own, which count what aliases repeat.
fn yaml(text: &str, reader: Reader) -> Result<Node, DocumentError> {
    // YAML bans the C1 control characters, but pasted descriptions often have them.
    let text = &text.replace(|letter| ('\u{80}'..='\u{9f}').contains(&letter), "\u{fffd}");
    let events = 4 * MAX_VALUES;
    let mut options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: events,
            max_nodes: events,
            max_aliases: events,
            max_anchors: events,
            max_merge_keys: events,
            max_recorded_anchor_events: MAX_ANCHORED_VALUES,
            max_recorded_anchor_bytes: MAX_BYTES,
            max_total_scalar_bytes: MAX_BYTES,
            max_depth: 2 * MAX_DEPTH,
            enforce_alias_anchor_ratio: false,
        },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // Otherwise the country NO would be false, and the code 007 a number.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    options.alias_limits.max_total_replayed_events = events;
    serde_saphyr::with_deserializer_from_str_with_options(text, options, |deserializer| {
        reader.deserialize(deserializer)
    })
    .map_err(|error| reword(&error))
}

/// Rewords the library's errors about limits, which name its internal counters.
fn reword(error: &serde_saphyr::Error) -> DocumentError {
    use serde_saphyr::Error::AliasReplayLimitExceeded;
    match (error.budget_breach(), error.original_error()) {
        (Some(BudgetBreach::RecordedAnchorEvents { .. }), _) => DocumentError::new(format!(
            "its anchors hold more than {MAX_ANCHORED_VALUES} values, with their aliases"
        )),
        (Some(BudgetBreach::RecordedAnchorBytes { .. } | BudgetBreach::ScalarBytes { .. }), _) => {
            too_much_text()
        }
        (Some(BudgetBreach::Depth { .. }), _) => too_deep(),
        (Some(BudgetBreach::Events { .. } | BudgetBreach::Nodes { .. }), _)
        | (None, AliasReplayLimitExceeded { .. }) => too_many_values(),
        _ => DocumentError::new(error),
    }
}

fn too_deep() -> DocumentError {
    DocumentError::new(format!("it is nested deeper than {MAX_DEPTH} levels"))
}

/// Reads one value.
#[derive(Clone, Copy)]
struct Reader<'a> {
    depth: usize,
    budget: &'a Budget,
}

impl Reader<'_> {
    fn deeper<E: Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(too_deep()));
        }
        Ok(Self {
            depth: self.depth + 1,
            ..self
        })
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        self.budget.take_value().map_err(Error::custom)?;
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Number(value.into()))
    }

    fn visit_i128<E: Error>(self, value: i128) -> Result<Node, E> {
        self.visit_f64(value as f64)
    }

    fn visit_u128<E: Error>(self, value: u128) -> Result<Node, E> {
        self.visit_f64(value as f64)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Number::from_f64(value).map_or(Node::Null, Node::Number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Node, E> {
        self.budget.take_text(text).map_err(E::custom)?;
        Ok(Node::Text(text.into()))
    }

    /// YAML's `!!binary` is dropped, since it occurs only in examples.
    fn visit_bytes<E>(self, _: &[u8]) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let reader = self.deeper()?;
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(reader)? {
            items.push(item);
        }
        Ok(Node::List(items.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Node, A::Error> {
        let reader = self.deeper()?;
        let mut members = Vec::new();
        while let Some(key) = table.next_key::<Option<Box<str>>>()? {
            let key = key.unwrap_or_else(|| "null".into());
            self.budget.take_text(&key).map_err(Error::custom)?;
            members.push(Member {
                key,
                position: members.len(),
                value: table.next_value_seed(reader)?,
            });
        }
        Ok(Node::table(members))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> Result<Value, DocumentError> {
        parse(bytes.as_ref(), &Budget::default()).map(|node| node.to_value())
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let expected = json!({ "a": ["é", 1], "200": "x\ny" });
        for clean in [
            "{\n\t\"a\": [\"é\", 1],\n\t\"200\": \"x\\ny\"\n}",
            "# A note\n---\na: ['é', 1] # Another\n\n200: |-\n  x\n  y",
        ] {
            let utf16 = format!("\u{feff}{clean}");
            for saved in [
                clean.into(),
                clean.replace('\n', "\r\n").into_bytes(),
                format!("\u{feff}{clean}").into_bytes(),
                format!("\n\n{clean}\n\n").into_bytes(),
                utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            ] {
                assert_eq!(read(&saved).as_ref(), Ok(&expected), "{saved:?}");
            }
        }
        assert_eq!(
            read(b"a: caf\xe9").unwrap_err().to_string(),
            "it is not UTF-8 text"
        );
    }

    #[test]
    fn yaml_keeps_words_that_only_look_like_other_types() {
        let text = "base: &base {a: 1}\nb: {<<: *base, c: [NO, on, 007, 2026-01-02, .inf]}\n\
                    null: 1\nd: 1\nd: 2";
        let expected = json!({
            "base": { "a": 1 },
            "b": { "a": 1, "c": ["NO", "on", "007", "2026-01-02", ".inf"] },
            "null": 1,
            "d": 2,
        });
        assert_eq!(read(text), Ok(expected));
    }

    #[test]
    fn depth_and_repetition_are_refused_by_their_limits() {
        let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
        for wrap in [
            |inner| format!("{{\"a\":{inner}}}"),
            |inner| format!("a: {inner}"),
        ] {
            assert!(read(wrap(nested(MAX_DEPTH - 1))).is_ok());
            let refusal = read(wrap(nested(MAX_DEPTH))).unwrap_err().to_string();
            assert!(refusal.contains("100 levels"), "{refusal}");
        }
        let mut laughs = "a0: &a0 [1, 1]\n".to_owned();
        for level in 1..30 {
            let before = level - 1;
            laughs += &format!("a{level}: &a{level} [*a{before}, *a{before}]\n");
        }
        let refusal = read(&laughs).unwrap_err().to_string();
        assert!(refusal.contains("more than 1000000 values"), "{refusal}");
        let budget = Budget::default();
        budget.values.set(1000);
        let refusal = parse(laughs.as_bytes(), &budget).unwrap_err().to_string();
        assert!(refusal.contains("more than 3000000 values"), "{refusal}");

        let long = "x".repeat(1 << 20);
        let repeated = format!("a: &a {long}\nb: [{}]", "*a, ".repeat(100));
        let refusal = read(repeated).unwrap_err().to_string();
        assert!(refusal.contains("more than 64 MiB of text"), "{refusal}");
    }

    fn any_value() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i32>().prop_map(Value::from),
            "[a\"\\\\: #é\n-]{0,5}".prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 30, 5, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
                prop::collection::vec(("[a-c1]{1,2}", inner), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn json_and_yaml_give_the_same_values_in_the_same_order(value in any_value()) {
            let expected = Ok(json!({ "a": value }).to_string());
            let as_text = |value: Value| value.to_string();
            prop_assert_eq!(&read(format!("{{\"a\": {value}}}")).map(as_text), &expected);
            prop_assert_eq!(&read(format!("a: {value}")).map(as_text), &expected);
        }
    }
}

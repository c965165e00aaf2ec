//! Reads JSON or YAML, within limits on depth and on the number of values.

use std::cell::Cell;
use std::fmt;

use encoding_rs::UTF_8;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Number;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::fetch::MAX_BYTES;
use super::node::{Member, Node};

const MAX_DEPTH: usize = 100;
const MAX_VALUES: usize = 3_000_000;
/// The YAML reader keeps a copy of what an anchor stands for.
const MAX_ANCHORED_VALUES: usize = 1_000_000;

/// What a document and the files that it refers to may still hold. What aliases repeat counts again.
pub struct Room {
    values: Cell<usize>,
    text_bytes: Cell<usize>,
}

impl Default for Room {
    fn default() -> Self {
        Self {
            values: Cell::new(MAX_VALUES),
            text_bytes: Cell::new(MAX_BYTES),
        }
    }
}

impl Room {
    /// Whether a limit has been reached.
    pub fn is_used_up(&self) -> bool {
        self.values.get() == 0 || self.text_bytes.get() == 0
    }

    /// Counts a text that is about to be copied.
    pub fn take_text(&self, text: &str) -> Result<(), String> {
        let left = self.text_bytes.get().checked_sub(text.len());
        self.text_bytes.set(left.unwrap_or(0));
        left.map(drop).ok_or_else(too_much_text)
    }

    fn take_value(&self) -> Result<(), String> {
        let left = self.values.get().checked_sub(1);
        self.values.set(left.ok_or_else(too_many_values)?);
        Ok(())
    }
}

fn too_many_values() -> String {
    format!("it has more than {MAX_VALUES} values")
}

fn too_much_text() -> String {
    let limit = MAX_BYTES >> 20;
    format!("it has more than {limit} MiB of text, with what its aliases and references repeat")
}

/// Reads one file, which takes some of the room.
pub fn parse(bytes: &[u8], room: &Room) -> Result<Node, String> {
    let (text, _, is_damaged) = UTF_8.decode(bytes);
    if is_damaged {
        return Err("it is not UTF-8 text".into());
    }
    let reader = Reader { depth: 0, room };
    match text.trim_start().chars().next() {
        None => Err("it is empty".into()),
        Some('<') => Err("it is a web page or XML. Give the JSON or YAML document itself".into()),
        Some('/') => Err("it starts with a comment, which JSON does not allow".into()),
        Some('{') => json(&text, reader).map_err(|why| format!("it cannot be read as JSON: {why}")),
        Some(_) => yaml(&text, reader).map_err(|why| format!("it cannot be read as YAML: {why}")),
    }
}

fn json(text: &str, reader: Reader) -> Result<Node, serde_json::Error> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let node = reader.deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(node)
}

/// Our own limits count what aliases repeat, so the library's are raised past them.
fn yaml(text: &str, reader: Reader) -> Result<Node, String> {
    // YAML bans these, and prose that was pasted from elsewhere has them.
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
    .map_err(|error| in_our_words(&error))
}

/// The library calls each limit by the name of its own counter.
fn in_our_words(error: &serde_saphyr::Error) -> String {
    use serde_saphyr::Error::AliasReplayLimitExceeded;
    match (error.budget_breach(), error.original_error()) {
        (Some(BudgetBreach::RecordedAnchorEvents { .. }), _) => {
            format!("its anchors hold more than {MAX_ANCHORED_VALUES} values, with their aliases")
        }
        (Some(BudgetBreach::RecordedAnchorBytes { .. } | BudgetBreach::ScalarBytes { .. }), _) => {
            too_much_text()
        }
        (Some(BudgetBreach::Depth { .. }), _) => too_deep(),
        (Some(BudgetBreach::Events { .. } | BudgetBreach::Nodes { .. }), _)
        | (None, AliasReplayLimitExceeded { .. }) => too_many_values(),
        _ => error.to_string(),
    }
}

fn too_deep() -> String {
    format!("it is nested deeper than {MAX_DEPTH} levels")
}

/// Reads one value.
#[derive(Clone, Copy)]
struct Reader<'a> {
    depth: usize,
    room: &'a Room,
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
        self.room.take_value().map_err(Error::custom)?;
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
        self.room.take_text(text).map_err(E::custom)?;
        Ok(Node::Text(text.into()))
    }

    /// YAML's `!!binary` stands only in examples.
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
            self.room.take_text(&key).map_err(Error::custom)?;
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

    fn read(bytes: impl AsRef<[u8]>) -> Result<Value, String> {
        parse(bytes.as_ref(), &Room::default()).map(|node| node.to_value())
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
        assert_eq!(read(b"a: caf\xe9"), Err("it is not UTF-8 text".into()));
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
            assert!(
                read(wrap(nested(MAX_DEPTH)))
                    .unwrap_err()
                    .contains("100 levels")
            );
        }
        let mut laughs = "a0: &a0 [1, 1]\n".to_owned();
        for level in 1..30 {
            let before = level - 1;
            laughs += &format!("a{level}: &a{level} [*a{before}, *a{before}]\n");
        }
        let refusal = read(&laughs).unwrap_err();
        assert!(refusal.contains("more than 1000000 values"), "{refusal}");
        let room = Room::default();
        room.values.set(1000);
        let refusal = parse(laughs.as_bytes(), &room).unwrap_err();
        assert!(refusal.contains("more than 3000000 values"), "{refusal}");

        let long = "x".repeat(1 << 20);
        let refusal = read(format!("a: &a {long}\nb: [{}]", "*a, ".repeat(100))).unwrap_err();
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

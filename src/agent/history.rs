//! Keeps a conversation within a size.

use serde_json::Value;

const MAX_BYTES: usize = 100_000;
const MAX_RESULT_BYTES: usize = 16_000;
/// What is kept of an old result when room is short.
const STUB_BYTES: usize = 300;

fn cut(text: &str, limit: usize) -> String {
    let end = text.floor_char_boundary(limit);
    if end == text.len() {
        text.into()
    } else {
        format!("{}\n[The rest of this result was left out]", &text[..end])
    }
}

/// One of `count` results in a step, within its share of the room.
pub fn clip(result: &str, count: usize) -> String {
    cut(result, MAX_RESULT_BYTES.min(MAX_BYTES / 2 / count.max(1)))
}

/// Shortens old results first, then drops the oldest turns, whole, so that no result loses its call.
pub fn bound(messages: &mut Vec<Value>) {
    let size = |message: &Value| message.to_string().len();
    let mut total: usize = messages.iter().map(size).sum();
    let newest = messages
        .iter()
        .rposition(|message| message["role"] != "tool")
        .unwrap_or(0);
    for message in messages[..newest]
        .iter_mut()
        .filter(|message| message["role"] == "tool")
    {
        if total > MAX_BYTES
            && let Some(text) = message["content"]
                .as_str()
                .filter(|text| text.len() > 2 * STUB_BYTES)
        {
            total -= size(message);
            message["content"] = cut(text, STUB_BYTES).into();
            total += size(message);
        }
    }
    while total > MAX_BYTES
        && let Some(next) = messages
            .iter()
            .skip(1)
            .position(|message| message["role"] == "user")
    {
        total -= messages
            .drain(..=next)
            .map(|message| size(&message))
            .sum::<usize>();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 32, ..crate::seeded() })]
        #[test]
        fn it_stays_bounded_and_keeps_whole_turns(turns in prop::collection::vec((0..30_000_usize, 0..4_usize), 1..10)) {
            let mut messages = Vec::new();
            for (number, &(length, calls)) in turns.iter().enumerate() {
                messages.extend([json!({ "role": "user", "content": "q".repeat(length), "turn": number }), json!({ "role": "assistant" })]);
                messages.extend((0..calls).map(|_| json!({ "role": "tool", "content": clip(&"é".repeat(length), calls) })));
                bound(&mut messages);
                prop_assert!(json!(messages).to_string().len() <= MAX_BYTES + messages.len() + 2);
                prop_assert!(messages[0]["role"] == "user" && messages[messages.len() - 2 - calls]["turn"] == number);
            }
        }
    }
}

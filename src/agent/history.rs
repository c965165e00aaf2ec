//! Keeps a conversation within a size.

use serde_json::{Value, json};

const MAX_BYTES: usize = 100_000;
const MAX_RESULT_BYTES: usize = 16_000;
/// An old result is cut to this size when the conversation is too large.
const STUB_BYTES: usize = 300;

fn cut(text: &str, limit: usize) -> String {
    let end = text.floor_char_boundary(limit);
    if end == text.len() {
        text.into()
    } else {
        format!("{}\n[The rest of this result was left out]", &text[..end])
    }
}

/// Cuts one of a step's `count` results to its share of the size limit.
pub fn clip(result: &str, count: usize) -> String {
    cut(result, MAX_RESULT_BYTES.min(MAX_BYTES / 2 / count.max(1)))
}

/// Adds the prompt. Some servers refuse one that follows a result, as it would after a stop.
pub fn begin_turn(messages: &mut Vec<Value>, prompt: &str) {
    messages.push(json!({ "role": "user", "content": prompt }));
    for place in (1..messages.len()).rev() {
        if messages[place - 1]["role"] == "tool" && messages[place]["role"] == "user" {
            let text = "(That turn ended before I could answer.)";
            messages.insert(place, json!({ "role": "assistant", "content": text }));
        }
    }
}

/// Shortens old results first, then drops the oldest turns, whole, so that no result loses its
/// call. It returns whether it has left anything out.
pub fn trim(messages: &mut Vec<Value>) -> bool {
    let total_before: usize = messages.iter().map(size).sum();
    let mut total = total_before;
    // The results of the last step stay whole.
    let last_step = messages
        .iter()
        .rposition(|message| message["role"] != "tool")
        .unwrap_or(0);
    for message in &mut messages[..last_step] {
        if total > MAX_BYTES
            && message["role"] == "tool"
            && let Some(text) = message["content"].as_str()
            && text.len() > 2 * STUB_BYTES
        {
            total -= size(message);
            message["content"] = cut(text, STUB_BYTES).into();
            total += size(message);
        }
    }
    while total > MAX_BYTES
        && let Some(start) = second_turn_start(messages)
    {
        for dropped in messages.drain(..start) {
            total -= size(&dropped);
        }
    }
    total < total_before
}

fn size(message: &Value) -> usize {
    message.to_string().len()
}

fn second_turn_start(messages: &[Value]) -> Option<usize> {
    (1..messages.len()).find(|&index| messages[index]["role"] == "user")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 32, ..crate::seeded() })]
        #[test]
        fn it_stays_bounded_and_keeps_whole_turns(
            turns in prop::collection::vec((0..30_000_usize, 0..4_usize), 1..10),
        ) {
            let mut messages = Vec::new();
            for (number, &(length, calls)) in turns.iter().enumerate() {
                let question = "q".repeat(length);
                let result = clip(&"é".repeat(length), calls);
                messages.push(json!({ "role": "user", "content": question, "turn": number }));
                messages.push(json!({ "role": "assistant" }));
                messages.extend((0..calls).map(|_| json!({ "role": "tool", "content": result })));
                trim(&mut messages);
                prop_assert!(json!(messages).to_string().len() <= MAX_BYTES + messages.len() + 2);
                prop_assert!(messages[0]["role"] == "user");
                prop_assert!(messages[messages.len() - 2 - calls]["turn"] == number);
            }
        }
    }
}

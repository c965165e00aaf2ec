//! Applies the masks of all the rules of one request, and counts what they take out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::Value;

use super::message::mask_message;
use super::schema;
use super::set::Masks;
use super::text::TextMasker;
use crate::protocol::Json;
use crate::secrets::Masked;
use crate::telemetry::metrics;

/// The masks of one request.
pub struct Masker {
    masks: Arc<Masks>,
    counts: [AtomicUsize; Masked::ALL.len()],
}

impl Masker {
    /// Returns `None` if there are no masks.
    pub fn of<'a>(all: impl IntoIterator<Item = &'a Arc<Masks>>) -> Option<Arc<Self>> {
        let mut all = all.into_iter();
        let mut masks = all.next()?.clone();
        all.for_each(|other| Arc::make_mut(&mut masks).extend(other));
        Some(Arc::new(Self {
            masks,
            counts: Default::default(),
        }))
    }

    /// Masks a result, an error, or the parameters of a notification or a question.
    pub fn message(&self, message: &mut Json) {
        self.counting(|masker| mask_message(message, masker));
    }

    pub fn text(&self, text: String) -> String {
        self.counting(|masker| masker.text(&text, ""))
            .unwrap_or(text)
    }

    /// Masks a call's arguments for the audit. That is not counted.
    pub fn arguments(&self, arguments: &mut Json) {
        arguments.rewrite(|json| TextMasker::new(&self.masks).json(json));
    }

    /// Returns an output schema that every result fits once it is masked.
    pub fn output_schema(&self, schema: &Value) -> Value {
        schema::loosen(schema, &self.masks)
    }

    /// Returns how many values of each kind have been masked so far.
    pub fn counts(&self) -> BTreeMap<&'static str, usize> {
        let counts = Masked::ALL.iter().zip(&self.counts);
        let counts = counts.map(|(kind, count)| (kind.name(), count.load(Relaxed)));
        counts.filter(|(_, count)| *count > 0).collect()
    }

    fn counting<T>(&self, work: impl FnOnce(&mut TextMasker) -> T) -> T {
        let mut masker = TextMasker::new(&self.masks);
        let outcome = work(&mut masker);
        for (kind, count) in Masked::ALL.into_iter().zip(masker.counts) {
            if count > 0 {
                self.counts[kind as usize].fetch_add(count, Relaxed);
                metrics::count_masked(kind.name(), count);
            }
        }
        outcome
    }
}

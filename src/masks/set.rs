//! Compiles a rule's `mask` and `mask_fields`.

use regex::Regex;

use super::find::Kinds;
use crate::settings::{MaskSpec, Mistake, mistake};

/// What is to be masked.
#[derive(Clone, Default)]
pub struct Masks {
    pub(super) kinds: Kinds,
    pub(super) patterns: Vec<Regex>,
    /// The members' names, in small letters and without what separates their words.
    fields: Vec<String>,
}

impl Masks {
    /// Returns `None` if nothing is to be masked.
    pub fn compile(mask: &[MaskSpec], fields: &[String]) -> Result<Option<Self>, Mistake> {
        let mut masks = Self::default();
        for item in mask {
            match item {
                MaskSpec::Kind(kind) => masks.kinds.add(*kind),
                MaskSpec::Pattern { pattern } => masks.patterns.push(compile_pattern(pattern)?),
            }
        }
        for name in fields {
            let letters = String::from_iter(letters_of(name));
            if letters.is_empty() || name.contains(['*', '.', '/']) {
                return Err(mistake!(
                    "mask_fields: {name:?} is not a member's name. It is found at any depth, so \
                     write no path or pattern"
                ));
            }
            masks.fields.push(letters);
        }
        Ok(Some(masks).filter(|_| !mask.is_empty() || !fields.is_empty()))
    }

    /// Adds all that another set masks.
    pub(super) fn extend(&mut self, other: &Self) {
        self.kinds.extend(other.kinds);
        self.patterns.extend_from_slice(&other.patterns);
        self.fields.extend_from_slice(&other.fields);
    }

    /// Whether one of the rule's own patterns matches in the text.
    #[inline]
    pub(super) fn may_match(&self, text: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.is_match(text))
    }

    pub(super) fn has_fields(&self) -> bool {
        !self.fields.is_empty()
    }

    /// Whether the value of a member with this name is masked. `base_salary` is `baseSalary` too.
    pub(super) fn hides_field(&self, name: &str) -> bool {
        let mut fields = self.fields.iter();
        fields.any(|field| name.len() >= field.len() && letters_of(name).eq(field.chars()))
    }

    /// Returns a text that differs between any two sets that mask different things.
    pub fn fingerprint(&self) -> String {
        let patterns = Vec::from_iter(self.patterns.iter().map(Regex::as_str));
        format!("{:?} {patterns:?} {:?}", self.kinds, self.fields)
    }
}

impl PartialEq for Masks {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }
}

fn letters_of(name: &str) -> impl Iterator<Item = char> {
    let letters = name.chars().filter(|letter| letter.is_alphanumeric());
    letters.flat_map(char::to_lowercase)
}

fn compile_pattern(pattern: &str) -> Result<Regex, Mistake> {
    let regex = Regex::new(pattern).map_err(|error| {
        let error = error.to_string();
        let cause = error.rsplit("error: ").next().unwrap_or_default();
        mistake!("mask: the pattern {pattern:?} cannot be used: {cause}")
    })?;
    if regex.is_match("") {
        return Err(mistake!(
            "mask: the pattern {pattern:?} matches an empty text"
        ));
    }
    Ok(regex)
}

//! Defines text with placeholders for a call's arguments, such as `--service={service}`. A
//! placeholder is called a place here.

use super::expand::Expander;
use super::{CallerField, CallerText, Mistake};

/// A text that is split at its places once, so that a value is never read as a place.
#[derive(Clone, Default, PartialEq)]
pub struct Template(Vec<Piece>);

#[derive(Clone, PartialEq)]
enum Piece {
    Text(String),
    Place(String),
    /// `fill` asks for it by the field's written form, such as `${caller.id}`.
    Caller(CallerField),
}

/// Whether this can stand between braces as the name of an argument.
pub fn is_argument_name(name: &str) -> bool {
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    starts_well && super::is_plain_name(name)
}

impl Template {
    /// Reads a setting. `{name}` is a place, `{{name}}` is the text `{name}`, and any other brace
    /// stands for itself. Variables are filled in after the places have been found.
    pub(super) fn of_setting(written: &str, expander: Expander) -> Result<Self, Mistake> {
        let without_fields = |end| CallerText {
            fields: Vec::new(),
            end,
        };
        Self::read(written, |text| expander.expand(text).map(without_fields))
    }

    /// As `of_setting`, but `expand` may leave a `${caller.…}` to be filled for each call.
    pub(super) fn read(
        written: &str,
        expand: impl Fn(&str) -> Result<CallerText, Mistake>,
    ) -> Result<Self, Mistake> {
        let pieces_of = |text: &str| {
            let CallerText { fields, end } = expand(text)?;
            let pieces = fields.into_iter();
            let pieces = pieces.flat_map(|(text, field)| [Piece::Text(text), Piece::Caller(field)]);
            Ok::<_, Mistake>(pieces.chain([Piece::Text(end)]))
        };
        let mut pieces = Vec::new();
        let mut text = String::new();
        let mut rest = written;
        while let Some((before, after)) = rest.split_once('{') {
            text += before;
            rest = after;
            let place = after.split_once('}');
            let place = place.filter(|(name, _)| is_argument_name(name) && !text.ends_with('$'));
            match place {
                Some((name, after)) if text.ends_with('{') && after.starts_with('}') => {
                    text += name;
                    rest = after;
                }
                Some((name, after)) => {
                    pieces.extend(pieces_of(&std::mem::take(&mut text))?);
                    pieces.push(Piece::Place(name.into()));
                    rest = after;
                }
                None => text.push('{'),
            }
        }
        pieces.extend(pieces_of(&(text + rest))?);
        Ok(Self::of(pieces))
    }

    /// Reads an OpenAPI path or server, in which whatever stands between braces is a place.
    pub fn of_document(mut rest: &str) -> Self {
        let mut pieces = Vec::new();
        while let Some((before, after)) = rest.split_once('{')
            && let Some((name, after)) = after.split_once('}')
        {
            pieces.push(Piece::Text(before.into()));
            // `{+name}` and `{name*}` may hold slashes, but are still sent as one segment.
            pieces.push(Piece::Place(name.trim_matches(['+', '*']).into()));
            rest = after;
        }
        pieces.push(Piece::Text(rest.into()));
        Self::of(pieces)
    }

    fn of(mut pieces: Vec<Piece>) -> Self {
        pieces.retain(|piece| *piece != Piece::Text(String::new()));
        Self(pieces)
    }

    /// Yields the name of each place.
    pub fn places(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Place(name) => Some(name.as_str()),
            Piece::Text(_) | Piece::Caller(_) => None,
        })
    }

    /// Yields each `${caller.…}` and `${request.…}`.
    pub(super) fn caller_fields(&self) -> impl Iterator<Item = &CallerField> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Caller(field) => Some(field),
            Piece::Text(_) | Piece::Place(_) => None,
        })
    }

    /// Returns the place's name, if the template is one place and nothing else.
    pub fn only_place(&self) -> Option<&str> {
        self.places().next().filter(|_| self.0.len() == 1)
    }

    /// Returns the place's name, if the template starts with a place.
    pub fn first_place(&self) -> Option<&str> {
        match self.0.first()? {
            Piece::Place(name) => Some(name),
            Piece::Text(_) | Piece::Caller(_) => None,
        }
    }

    /// Returns the text before the first place.
    pub fn start(&self) -> &str {
        match self.0.first() {
            Some(Piece::Text(text)) => text,
            _ => "",
        }
    }

    /// Returns the text, if there are no places.
    pub fn fixed(&self) -> Option<String> {
        self.fill(|_| None)
    }

    /// Returns the text with every place left empty.
    pub fn without_places(&self) -> String {
        self.fill(|_| Some(String::new())).unwrap_or_default()
    }

    /// Returns the text with each place filled, or `None` if a place has no value.
    pub fn fill(&self, value: impl Fn(&str) -> Option<String>) -> Option<String> {
        let text_of = |piece: &Piece| match piece {
            Piece::Text(text) => Some(text.clone()),
            Piece::Place(name) => value(name),
            Piece::Caller(field) => value(&field.to_string()),
        };
        self.0.iter().map(text_of).collect()
    }

    /// Splits it at the first `separator`. A separator inside a place's name does not count.
    pub fn split_once(&self, separator: char) -> (Self, Option<Self>) {
        for (index, piece) in self.0.iter().enumerate() {
            if let Piece::Text(text) = piece
                && let Some((left, right)) = text.split_once(separator)
            {
                let before = [&self.0[..index], &[Piece::Text(left.into())]].concat();
                let after = [&[Piece::Text(right.into())], &self.0[index + 1..]].concat();
                return (Self::of(before), Some(Self::of(after)));
            }
        }
        (self.clone(), None)
    }

    /// Splits it at each `separator`, as `split_once` does at the first.
    pub fn split(&self, separator: char) -> Vec<Self> {
        let mut parts = Vec::new();
        let mut part = Vec::new();
        for piece in &self.0 {
            let Piece::Text(text) = piece else {
                part.push(piece.clone());
                continue;
            };
            for (index, stretch) in text.split(separator).enumerate() {
                if index > 0 {
                    parts.push(Self::of(std::mem::take(&mut part)));
                }
                part.push(Piece::Text(stretch.into()));
            }
        }
        parts.push(Self::of(part));
        parts
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::settings::Variables;

    fn filled(written: &str, value: &str) -> String {
        let variables = Variables::from([("V".into(), "{a}".into())]);
        let template = Template::of_setting(written, Expander::for_setting(&variables)).unwrap();
        template.fill(|_| Some(value.into())).unwrap()
    }

    #[test]
    fn only_a_name_between_braces_is_a_place() {
        for (written, expected) in [
            ("--a={a},{b}", "--a=1,1"),
            ("{{a}} {{.Name}} {} {1,2}", "{a} {{.Name}} {} {1,2}"),
            (r#"{"x":{"y":{a}}}"#, r#"{"x":{"y":1}}"#),
            ("${V} $${V} {a}", "{a} ${V} 1"),
        ] {
            assert_eq!(filled(written, "1"), expected);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_value_is_never_read_again(value in r"(\{a\}|\$\{V\}|[a{}$]){0,5}") {
            prop_assert_eq!(filled("<{a}>", &value), format!("<{value}>"));
        }

        #[test]
        fn splitting_loses_nothing(written in "[a/{}]{0,12}") {
            let template = Template::of_document(&written);
            let fill = |part: &Template| part.fill(|name| Some(format!("<{name}>"))).unwrap();
            let parts: Vec<_> = template.split('/').iter().map(fill).collect();
            prop_assert_eq!(parts.join("/"), fill(&template));
        }
    }
}

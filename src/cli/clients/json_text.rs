//! Adds and removes the members of one object in a JSON text, and changes no other byte. The text
//! may have comments and trailing commas, and has no byte-order mark.

use anyhow::{Context, Result, bail, ensure};
use jsonc_parser::ast::{self, Object, ObjectProp};
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, ParseResult};
use serde_json::{Map, Value};

use crate::cli::settings_file::line_end;
use crate::settings::parse_editors_json;

const USUAL_INDENT: &str = "  ";

/// Returns the whole value, which is null if the text has none.
pub fn whole(text: &str) -> Result<Value> {
    Ok(parse(text)?.value.map(Value::from).unwrap_or_default())
}

/// Returns the members of the object under `key`, which may be missing.
pub fn members(text: &str, key: &str) -> Result<Map<String, Value>> {
    let parsed = parse(text)?;
    let object = root_of(&parsed)?.map(|root| object_under(root, key));
    let mut members = Map::new();
    for member in object
        .transpose()?
        .flatten()
        .iter()
        .flat_map(|it| &it.properties)
    {
        let name = member.name.as_str();
        let earlier = members.insert(name.into(), member.value.clone().into());
        // People write comments as members named "//".
        ensure!(
            earlier.is_none() || name.starts_with("//"),
            "it has two servers named {name:?}"
        );
    }
    Ok(members)
}

/// Cuts a member out of the object under `key`, and returns it as it was written. The comments
/// around it stay.
pub fn remove(text: &mut String, key: &str, name: &str) -> Result<String> {
    let parsed = parse(text)?;
    let root = root_of(&parsed)?.context("it is empty")?;
    let member = object_under(root, key)?.and_then(|object| object.get(name));
    let member = member.with_context(|| format!("it has no server named {name:?}"))?;
    let place = member.range.start..member.range.end;

    let tokens = parsed.tokens.iter().flatten();
    let mut tokens =
        tokens.filter(|it| !matches!(it.token, Token::CommentLine(_) | Token::CommentBlock(_)));
    let before = tokens.clone().rfind(|it| it.range.end <= place.start);
    let after = tokens.find(|it| it.range.start >= place.end);
    let mut neighbours = after.into_iter().chain(before);
    let comma = neighbours.find(|it| it.token == Token::Comma);
    let comma = comma.map(|it| it.range.start..it.range.end);

    let written = text[place.clone()].to_owned();
    let mut cuts = Vec::from_iter(comma.into_iter().chain([place]));
    cuts.sort_by_key(|cut| std::cmp::Reverse(cut.start));
    for cut in cuts {
        text.replace_range(cut.clone(), "");
        remove_line_if_blank(text, cut.start);
    }
    Ok(written)
}

fn remove_line_if_blank(text: &mut String, at: usize) {
    let start = text[..at].rfind('\n').map_or(0, |index| index + 1);
    let end = text[at..].find('\n').map(|index| at + index + 1);
    if let Some(end) = end.filter(|&end| text[start..end].trim().is_empty()) {
        text.replace_range(start..end, "");
    }
}

/// Returns a member, laid out to stand in an object at the top of this text.
pub fn written(text: &str, name: &str, value: &Value) -> Result<String> {
    let indent = indent_of(text)?;
    let mut lines = Vec::new();
    for line in format!("{}: {value:#}", Value::from(name)).lines() {
        let content = line.trim_start();
        let depth = (line.len() - content.len()) / USUAL_INDENT.len();
        lines.push(indent.repeat(depth) + content);
    }
    Ok(lines.join(&(line_end(text).to_owned() + &indent.repeat(2))))
}

/// Makes a written member the first of the object under `key`, which is added if it is missing.
pub fn insert(text: &mut String, key: &str, member: &str) -> Result<()> {
    if root_of(&parse(text)?)?.is_none() {
        let line_end = line_end(text);
        let is_in_a_line = !text.is_empty() && !text.ends_with('\n');
        let separator = if is_in_a_line { line_end } else { "" };
        *text += &format!("{separator}{{}}{line_end}");
    }
    let indent = indent_of(text)?;
    let parsed = parse(text)?;
    let root = root_of(&parsed)?.context("it is empty")?;
    match object_under(root, key)? {
        Some(object) => {
            let (at, addition) = as_first_member(text, object, member, &indent, 2);
            text.insert_str(at, &addition);
            Ok(())
        }
        None => {
            let empty = format!("{}: {{}}", Value::from(key));
            let (at, addition) = as_first_member(text, root, &empty, &indent, 1);
            text.insert_str(at, &addition);
            insert(text, key, member)
        }
    }
}

/// Returns what to insert, and where. At the start, no other member needs a comma added.
fn as_first_member(
    text: &str,
    object: &Object,
    member: &str,
    indent: &str,
    depth: usize,
) -> (usize, String) {
    let line_end = line_end(text);
    let inside = object.range.start + 1..object.range.end - 1;
    let mut addition = format!("{line_end}{}{member}", indent.repeat(depth));
    if !object.properties.is_empty() {
        addition.push(',');
    } else if !text[inside.clone()].contains('\n') {
        addition += line_end;
        addition += &indent.repeat(depth - 1);
    }
    (inside.start, addition)
}

fn parse(text: &str) -> Result<ParseResult<'_>> {
    let collected = CollectOptions {
        tokens: true,
        ..CollectOptions::default()
    };
    Ok(parse_editors_json(text, &collected)?)
}

fn root_of<'a>(parsed: &'a ParseResult) -> Result<Option<&'a Object<'a>>> {
    match &parsed.value {
        None => Ok(None),
        Some(ast::Value::Object(root)) => Ok(Some(root)),
        Some(_) => bail!("it does not hold a JSON object"),
    }
}

fn object_under<'a>(root: &'a Object, key: &str) -> Result<Option<&'a Object<'a>>> {
    let is_it = |member: &&ObjectProp| member.name.as_str() == key;
    let mut found = root.properties.iter().filter(is_it);
    let Some(member) = found.next() else {
        return Ok(None);
    };
    ensure!(found.next().is_none(), "it has {key:?} twice");
    let object = member.value.as_object();
    let object = object.with_context(|| format!("{key:?} is not an object"))?;
    Ok(Some(object))
}

/// Returns the space before the text's first member, if that starts a line.
fn indent_of(text: &str) -> Result<String> {
    let parsed = parse(text)?;
    let first = root_of(&parsed)?.and_then(|root| root.properties.first());
    let line = first.and_then(|it| text[..it.range.start].rsplit_once('\n'));
    let indent = line.map(|(_, indent)| indent);
    let indent = indent.filter(|it| !it.is_empty() && it.trim().is_empty());
    Ok(indent.unwrap_or(USUAL_INDENT).into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_member_is_laid_out_as_the_file_is() {
        let mut text = "{\r\n\t\"a\": 1\r\n}\r\n".to_owned();
        let member = written(&text, "new", &json!({ "url": "u" })).unwrap();
        insert(&mut text, "all", &member).unwrap();
        let expected =
            "{\n\t\"all\": {\n\t\t\"new\": {\n\t\t\t\"url\": \"u\"\n\t\t}\n\t},\n\t\"a\": 1\n}\n";
        assert_eq!(text, expected.replace('\n', "\r\n"));
    }

    #[test]
    fn strict_json_stays_strict() {
        for name in ["a", "b"] {
            let mut text = "{\"all\": {\n  \"a\": 1,\n  \"b\": 2\n}}".to_owned();
            remove(&mut text, "all", name).unwrap();
            insert(&mut text, "all", "\"c\": 3").unwrap();
            let read: Value = serde_json::from_str(&text).unwrap();
            assert_eq!(read["all"].as_object().unwrap().len(), 2);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_member_can_go_and_return_and_no_comment_is_lost(
            gaps in prop::collection::vec("( |\n|\r\n|/\\*,é\\*/|//,\\}\n){0,3}", 9),
            count in 1_usize..4,
            chosen in 0_usize..3,
            last_comma in ",?",
        ) {
            let member = |at: usize| format!("{}\"m{at}\": [{at}]{}", gaps[at], gaps[at + 3]);
            let all = Vec::from_iter((0..count).map(member)).join(",");
            let before = format!("{}{{\"all\": {{{all}{last_comma}{}}}}}{}", gaps[6], gaps[7], gaps[8]);
            let name = format!("m{}", chosen % count);
            let mut text = before.clone();
            let removed = remove(&mut text, "all", &name).unwrap();
            prop_assert_eq!(members(&text, "all").unwrap().len(), count - 1);
            insert(&mut text, "all", &removed).unwrap();
            prop_assert_eq!(members(&text, "all").unwrap(), members(&before, "all").unwrap());
            prop_assert_eq!(text.matches('/').count(), before.matches('/').count());
        }
    }
}

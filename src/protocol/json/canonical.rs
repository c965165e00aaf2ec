//! Writes JSON in one form, so that two texts of the same value can be compared.

use super::types::{Json, Object};

const MAX_DEPTH: usize = 128;

impl Json {
    /// The value with no spaces, its members in order and its strings in one spelling. Numbers keep
    /// their digits. It is `None` if an object has a key twice, which parsers read in different
    /// ways, or if it is nested more than 128 deep.
    pub fn canonical(&self) -> Option<Self> {
        canonical(self, MAX_DEPTH)
    }
}

fn canonical(value: &Json, depth_left: usize) -> Option<Json> {
    if let Some(text) = value.text() {
        // Half a surrogate pair has been read as U+FFFD, so only its own spelling tells it apart.
        let is_lossy = text.contains(char::REPLACEMENT_CHARACTER);
        return Some(if is_lossy {
            value.clone()
        } else {
            (&*text).into()
        });
    }
    if value.is_array() {
        let depth_left = depth_left.checked_sub(1)?;
        let items = value.clone().into_array()?;
        let items = items.iter().map(|item| canonical(item, depth_left));
        return items.collect::<Option<Vec<_>>>().map(Json::from);
    }
    if !value.is_object() {
        return Some(value.clone());
    }
    let depth_left = depth_left.checked_sub(1)?;
    let object = value.object()?;
    let mut members = Vec::from_iter(object.iter());
    members.sort_by(|(one, _), (other, _)| one.cmp(other));
    if members.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return None;
    }
    let mut sorted = Object::default();
    for (name, member) in members {
        sorted.push(&name, canonical(member, depth_left)?);
    }
    Some(sorted.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn form_of(text: &str) -> Option<String> {
        let json = Json::parse(text.to_owned().into()).unwrap();
        json.canonical().map(|it| it.to_string())
    }

    #[test]
    fn order_spaces_and_escapes_do_not_count_and_digits_do() {
        let form = form_of(r#"{ "b": [1.50, {"y":"\u0041", "x":9007199254740993}], "a": null }"#);
        let expected = r#"{"a":null,"b":[1.50,{"x":9007199254740993,"y":"A"}]}"#;
        assert_eq!(form.unwrap(), expected);
        assert_ne!(form_of(r#""\ud800""#), form_of(r#""\ud801""#));
    }

    #[test]
    fn a_doubled_key_and_deep_nesting_have_no_form() {
        assert_eq!(form_of(r#"[{"a":1,"\u0061":2}]"#), None);
        assert_eq!(form_of(&("[".repeat(200) + &"]".repeat(200))), None);
    }
}

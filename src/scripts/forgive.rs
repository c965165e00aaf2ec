//! Turns what models write into the body of a function. Every line keeps its number.

use std::sync::LazyLock;

use regex::Regex;

#[expect(clippy::expect_used, reason = "the patterns are literals, never input")]
fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static FENCE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?s-u:\A(\s*)```(?:[a-zA-Z]*[ \t]*(\r?\n))?)((?s).*?)```(?-u:\s)*\z")
});
static EXPORT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^export (?:default )?"));
/// A function that is declared at the start of a line.
static FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"(?m-u)^(?:(?:async )?function (\w+)",
        r"|(?:const|let|var) (\w+) *= *(?:async\b|function\b|\([\w ,]*\) *=>))",
    ))
});
/// A last line that only calls a function.
static LAST_CALL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?m-u)^(?:await )?(\w+)\(\w*\);?\s*\z"));

/// Returns the function bodies that the code may mean, the likeliest first. The engine calls a
/// function that is returned, and `$isIdle` says that the script has called and logged nothing.
pub fn readings(code: &str) -> Vec<String> {
    let code = code.trim_start_matches('\u{feff}');
    let code = FENCE.replace(code, "$1$2$3");
    let code = match code.starts_with("export ") || code.contains("\nexport default ") {
        true => EXPORT.replace(&code, ""),
        false => code,
    };
    let expression = code.trim_end().trim_end_matches(';');
    vec![format!("return ({expression}\n)"), as_statements(&code)]
}

fn as_statements(code: &str) -> String {
    let declared = FUNCTION.captures_iter(code);
    let declared =
        Vec::from_iter(declared.filter_map(|it| Some(it.get(1).or(it.get(2))?.as_str())));
    if let Some(call) = LAST_CALL.captures(code)
        && declared.contains(&&call[1])
    {
        let (before, last_line) = code.split_at(call.get_match().start());
        if before.trim_end().ends_with([';', '}']) {
            return format!("{before}return {last_line}");
        }
    }
    let is_a_name = |it: char| it.is_alphanumeric() || it == '_';
    let is_unused = |name: &&&str| {
        let mut uses = code.split(|it| !is_a_name(it)).filter(|word| word == *name);
        uses.nth(1).is_none()
    };
    let entry = declared.iter().find(|name| **name == "main");
    match entry.or(declared.last().filter(is_unused)) {
        Some(name) => {
            format!("{code}\n;if ($isIdle() && typeof {name} == 'function') return {name}")
        }
        None => code.into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_line_keeps_its_number(
            before in "(\r?\n| ){0,3}(```(js)?\r?\n)?",
            code in "(export default |async function main\\(\\) \\{\\}|main\\(\\);|é|\r?\n){0,6}",
            after in "(\n```)?\n?",
        ) {
            let written = format!("{before}{code}\nHERE;{after}");
            let line_of = |text: &str| text.lines().position(|line| line.contains("HERE"));
            for reading in readings(&written) {
                prop_assert_eq!(line_of(&reading), line_of(&written));
            }
        }
    }
}

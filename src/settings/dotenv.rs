//! Reads a `.env` file, and refuses one that would lose or change a secret.

use super::{AtKey, Mistake, Variables, mistake};
use crate::secrets::mentions_a_secret;

/// Reads the variables of a `.env` file. No message quotes a line, since it may hold a secret.
pub fn parse(text: &str) -> Result<Variables, Mistake> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    for (number, line) in (1..).zip(text.lines()) {
        check_secret_is_quoted(line).at(format!("line {number}"))?;
    }
    let mut variables = Variables::new();
    for entry in dotenvy::from_read_iter(text.as_bytes()) {
        let (name, value) = entry.map_err(|error| describe(&error, &text))?;
        let holds_token = ["ACCESS_TOKEN=", "ACCESS_TOKEN_FILE="]
            .iter()
            .any(|line| value.contains(line));
        if name != "ACCESS_TOKEN" && holds_token {
            return Err(mistake!(
                "the value of {name} runs on into ACCESS_TOKEN; check its quotes and line end"
            ));
        }
        if !value.trim().is_empty() {
            variables.insert(name, value);
        }
    }
    Ok(variables)
}

/// Reads each line alone, and skips those with a mistake.
pub fn parse_valid_lines(text: &str) -> Variables {
    text.lines().flat_map(parse).flatten().collect()
}

fn check_secret_is_quoted(line: &str) -> Result<(), Mistake> {
    let line = line.trim();
    let Some((name, value)) = line.strip_prefix("export ").unwrap_or(line).split_once('=') else {
        return Ok(());
    };
    let name = name.trim();
    let value = value.trim();
    let upper = name.to_ascii_uppercase();
    if matches!(upper.as_str(), "ACCESS_TOKEN" | "ACCESS_TOKEN_FILE") && name != upper {
        return Err(mistake!("write {name} in capitals, as {upper}"));
    }
    let is_name = name
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let is_our_setting = upper.starts_with("TOOLGATE__");
    let has_login = is_our_setting && value.contains("://") && value.contains('@');
    let is_secret = is_name && !upper.ends_with("PATH") && (mentions_a_secret(name) || has_login);
    if !is_secret || value.starts_with('\'') {
        return Ok(());
    }
    let end = if value.starts_with('"') { "\" #" } else { " #" };
    let before_comment = value.split_once(end).map_or(value, |(value, _)| value);
    if value.starts_with('#') || before_comment.replace("\\$", "").contains('$') {
        return Err(mistake!(
            "a $ or a leading # would change {name}; put its value in single quotes: {name}='…'"
        ));
    }
    Ok(())
}

fn describe(error: &dotenvy::Error, text: &str) -> Mistake {
    let place = match error {
        dotenvy::Error::LineParse(part, _) => {
            let part = part.lines().next().unwrap_or_default();
            text.lines()
                .position(|line| !line.trim_start().starts_with('#') && line.contains(part))
        }
        _ => None,
    };
    let line = match place {
        Some(index) => format!("line {}", index + 1),
        None => "a line".to_owned(),
    };
    mistake!("{line} is not NAME=value; put a value with spaces or quotes in single quotes")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn line_ends_and_quotes_do_not_change_a_value() {
        for text in [
            "ACCESS_TOKEN=abc",
            "# note\r\n\r\nACCESS_TOKEN=abc\r\n",
            "# note\rACCESS_TOKEN=abc\r",
            "export ACCESS_TOKEN = \"abc\" # costs $5\n",
            "ACCESS_TOKEN='abc'\nACCESS_TOKEN=\n",
        ] {
            assert_eq!(parse(text).unwrap()["ACCESS_TOKEN"], "abc", "{text:?}");
        }
    }

    #[test]
    fn a_secret_that_would_change_is_refused_unquoted() {
        for value in [
            "$ecret",
            "#hunter",
            "pa$hunter",
            "\"pa$hunter\"",
            " #hunter",
        ] {
            let message = parse(&format!("PORT=1\nACCESS_TOKEN={value}"))
                .unwrap_err()
                .0;
            assert!(
                message.starts_with("line 2") && message.contains("single quotes"),
                "{message}"
            );
            assert!(!message.contains("hunter"), "{message}");
        }
    }

    #[test]
    fn a_password_in_one_of_our_urls_is_a_secret() {
        for name in ["TOOLGATE__RATE_LIMIT__REDIS_URL", "TOOLGATE__STORE__URL"] {
            let message = parse(&format!("{name}=db://me:pa$hunter@host"))
                .unwrap_err()
                .0;
            assert!(message.contains("single quotes"), "{message}");
        }
    }

    #[test]
    fn a_token_cannot_vanish_into_another_value() {
        assert!(
            parse("A='x\nACCESS_TOKEN=abc\nB=y'\n")
                .unwrap_err()
                .0
                .contains("runs on")
        );
        assert!(
            parse("access_token=abc")
                .unwrap_err()
                .0
                .contains("capitals")
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn single_quotes_keep_any_secret(secret in "[!-&(-\\[\\]-~]{1,20}") {
            let variables = parse(&format!("ACCESS_TOKEN='{secret}'\n")).unwrap();
            prop_assert_eq!(&variables["ACCESS_TOKEN"], &secret);
        }

        #[test]
        fn a_bare_secret_is_kept_or_refused(secret in "[a-c$#=]{1,8}") {
            if let Ok(variables) = parse(&format!("ACCESS_TOKEN={secret}\n")) {
                prop_assert_eq!(variables.get("ACCESS_TOKEN"), Some(&secret));
            }
        }
    }
}

//! Tells a credential from an ordinary value, by its name and else by its form.
//!
//! Both mistakes do harm. A credential that is missed leaks, and an ordinary value that is taken
//! for one disappears from every result.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::names::{Verdict, is_among, judge};

/// These stand before the credential in an `Authorization` header.
const SCHEMES: &str = "BEARER BASIC TOKEN APIKEY API-KEY KEY BOT SSWS OAUTH";
/// The values of a switch that has a secret's name, such as `AUTH=disabled`.
const SWITCH_VALUES: &str = "DISABLED REQUIRED OPTIONAL";

/// Whether a value is one word with a random part, as a generated token is.
fn looks_generated(value: &str) -> bool {
    let is_token_byte = |byte: u8| byte.is_ascii_graphic() && !b"\"'{}<>".contains(&byte);
    let is_random = |run: &str| {
        let count = |is_change: fn(&[u8]) -> bool| {
            let pairs = run.as_bytes().windows(2);
            pairs.filter(|pair| is_change(pair)).count()
        };
        let digit_changes = count(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit());
        let case_changes =
            count(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        let is_hex = run.bytes().all(|byte| byte.is_ascii_hexdigit());
        let changes = digit_changes + case_changes;
        (run.len() >= 12 && (changes >= 5 || digit_changes >= 3))
            || (run.len() >= 32 && (is_hex || digit_changes > 0))
    };
    let mut runs = value.split(|letter: char| !letter.is_ascii_alphanumeric());
    let is_uuid = value.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    value.len() >= 16 && value.bytes().all(is_token_byte) && (is_uuid || runs.any(is_random))
}

fn as_url(value: &str) -> Option<Url> {
    Url::parse(value.trim())
        .ok()
        .filter(|_| value.contains("://"))
}

/// Returns the credentials in the value of a variable, header or argument.
pub fn in_named_value(name: &str, value: &str) -> Vec<String> {
    let value = value.trim();
    let is_path = value.starts_with(['/', '.']) && Path::new(value).exists();
    match judge(name) {
        _ if as_url(value).is_some() => in_url(value),
        _ if is_path || is_among(value, SWITCH_VALUES) => Vec::new(),
        Verdict::Secret => in_secret(value),
        Verdict::Unclear if looks_generated(value) && !value.contains([';', '&']) => {
            in_secret(value)
        }
        Verdict::Unclear if without_scheme(value, "BEARER").is_some() => in_secret(value),
        Verdict::Unclear | Verdict::Plain => in_named_parts(value),
    }
}

/// Returns the password in a connection string that is no valid URL, such as one with several
/// hosts, an unescaped `#`, or Go's `user:password@tcp(host)`.
fn in_connection_string(value: &str) -> Option<String> {
    let rest = match value.split_once("://") {
        Some((_, rest)) => rest,
        None => Some(value).filter(|it| it.contains("@tcp(") || it.contains("@unix("))?,
    };
    let (login, _) = rest.rsplit_once('@')?;
    let (user, password) = login.split_once(':')?;
    (!user.contains('/')).then(|| password.into())
}

/// Returns a credential, and those of its parts that another program may repeat alone.
pub fn in_secret(secret: &str) -> Vec<String> {
    let secret = secret.trim();
    if as_url(secret).is_some() {
        return in_url(secret);
    }
    let credential = without_scheme(secret, SCHEMES).unwrap_or(secret);
    let mut found = vec![credential.to_owned()];
    found.extend(without_scheme(secret, "BASIC").and_then(password_in_basic_auth));
    found.extend(in_named_parts(credential));
    let words = credential.split_whitespace();
    found.extend(words.filter(|word| looks_generated(word)).map(Into::into));
    found
}

fn without_scheme<'a>(value: &'a str, schemes: &str) -> Option<&'a str> {
    let (scheme, credential) = value.split_once(' ')?;
    is_among(scheme, schemes).then_some(credential.trim())
}

fn password_in_basic_auth(encoded: &str) -> Option<String> {
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    let (user, password) = pair.split_once(':')?;
    Some(if password.is_empty() { user } else { password }.into())
}

/// Returns the credentials in a JSON object, or in pairs such as a connection string's.
fn in_named_parts(value: &str) -> Vec<String> {
    if let Ok(Value::Object(members)) = serde_json::from_str(value) {
        let in_member = |(name, member): (&String, &Value)| match member {
            Value::String(text) => in_named_value(name, text),
            Value::Object(_) => in_named_parts(&member.to_string()),
            _ => Vec::new(),
        };
        return members.iter().flat_map(in_member).collect();
    }
    let pairs = value.split([';', '&', ' ', '\n']);
    let pairs = pairs.filter_map(|pair| pair.split_once('='));
    // A caller may have chosen the text, so the pairs within a pair are not looked at.
    let is_secret = |(name, value): &(&str, &str)| match judge(name) {
        Verdict::Secret => true,
        Verdict::Unclear => looks_generated(value),
        Verdict::Plain => false,
    };
    let secrets = pairs.filter(is_secret);
    let secrets = secrets.map(|(_, value)| value.trim().into());
    secrets.chain(in_connection_string(value)).collect()
}

/// Returns the credentials in a URL's user, password, query and path.
pub fn in_url(text: &str) -> Vec<String> {
    let url = as_url(text);
    let segments = url.iter().flat_map(|url| url.path().split('/'));
    let tokens = segments.filter(|segment| looks_generated(segment));
    tokens.map(Into::into).chain(in_url_login(text)).collect()
}

/// Returns the credentials in a URL's user, password and query.
pub fn in_url_login(text: &str) -> Vec<String> {
    let Some(url) = as_url(text) else {
        return Vec::from_iter(in_connection_string(text));
    };
    let decode = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let user = decode(url.username());
    let password = url.password().map(decode);
    let mut found = Vec::new();
    if !user.is_empty() || password.is_some() {
        let basic_auth = format!("{user}:{}", password.as_deref().unwrap_or_default());
        found.push(BASE64_STANDARD.encode(basic_auth));
    }
    // Over HTTP, a user with no password is the credential. A database's user is only a name.
    let stands_alone = !user.is_empty() && password.is_none() && url.scheme().starts_with("http");
    if stands_alone || looks_generated(&user) {
        found.push(user);
    }
    found.extend(password);
    found.extend(url.password().map(Into::into));
    for (name, value) in url
        .query_pairs()
        .filter(|(_, value)| !value.contains("://"))
    {
        found.extend(in_named_value(&name, &value));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_known_by_its_name_or_its_form() {
        let token = "ghx_R2d9fK1xQ7mB4vN8sL3p";
        let uuid = "0b9d2c1e-5f6a-4b7c-8d9e-0a1b2c3d4e5f";
        for (name, value, secret) in [
            ("ORDERS_TOKEN", "plain words", "plain words"),
            ("X-Api-Key", "hunter22", "hunter22"),
            ("apiKey", "hunter22", "hunter22"),
            ("PGPASSWORD", "hunter22", "hunter22"),
            ("--github-pat", "hunter22", "hunter22"),
            ("Authorization", "Token hunter22", "hunter22"),
            ("Authorization", "Basic bWU6aHVudGVyMjI=", "hunter22"),
            ("X-Whatever", "Bearer hunter22", "hunter22"),
            ("Cookie", "theme=dark; token=hunter22", "hunter22"),
            ("STRIPE", token, token),
            ("TOKEN_FOR_ORG", token, token),
            ("appid", uuid, uuid),
            (
                "DATABASE_URL",
                "postgres://me:hunter%4022@db/x",
                "hunter@22",
            ),
            ("DBPASS", "hunter22", "hunter22"),
            ("MONGO_URL", "mongodb://u:hunter22@a:1,b:2/x", "hunter22"),
            ("DB", "postgres://u:hunter22@/x?host=/run", "hunter22"),
            ("DB", "postgres://u:hun#ter/22@db/x", "hun#ter/22"),
            ("DSN", "u:hunter22@tcp(db:3306)/x", "hunter22"),
            ("FEED", "https://a.test/?page=2&key=hunter22", "hunter22"),
            ("HOOK", &format!("https://a.test/in/{token}"), token),
            ("SQL", "Server=db;User=me;Password=hunter22", "hunter22"),
            (
                "HEADERS",
                r#"{"Authorization":"Bearer hunter22"}"#,
                "hunter22",
            ),
        ] {
            let found = in_named_value(name, value);
            assert!(found.iter().any(|it| it == secret), "{name}: {found:?}");
        }
    }

    #[test]
    fn an_ordinary_value_is_no_credential() {
        for (name, value) in [
            ("GITHUB_ORG", "acme-corp"),
            ("CUSTOMER", "acme-corp-production-2027"),
            ("X-Tenant", "0b9d2c1e-5f6a-4b7c-8d9e-0a1b2c3d4e5f"),
            ("NOTION_DATABASE_ID", "9f86d081884c7d659a2feaa0c55ad015"),
            ("GIT_AUTHOR_EMAIL", "someone@example.com"),
            ("JIRA_PROJECT_KEY", "PLATFORM"),
            ("MAX_TOKENS", "10000000"),
            ("AUTH_DOMAIN", "login.example.com"),
            ("KEY_PREFIX", "production"),
            ("BYPASS", "everything"),
            ("AUTH", "disabled"),
            ("TOKEN_FILE", "/run/secrets/orders"),
            ("SSH_KEY", "/dev/null"),
            ("CLASS", "CustomerOrderHistoryService"),
            (
                "API",
                "https://a.test/internal-orders-service-v2?sort=created_at",
            ),
            ("REDIS", "redis://redis:6379"),
        ] {
            assert_eq!(in_named_value(name, value), [""; 0], "{name}");
        }
    }
}

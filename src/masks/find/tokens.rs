//! Finds private keys, JWTs and the tokens of common providers, each by how it begins.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};

/// No token is shorter.
pub const SHORTEST: usize = 20;

/// What follows a beginning.
#[derive(Clone, Copy)]
enum Rest {
    /// At least this many letters and digits.
    Plain(usize),
    /// At least this many letters, digits and these marks.
    With(&'static str, usize),
    /// Exactly 16 capitals and digits.
    AwsKeyId,
    /// The beginning is a setting's name, and stays. Its value has this much base64 or more.
    Value(usize),
    Jwt,
    Pem,
}

const BEGINNINGS: [(&[&str], Rest); 24] = [
    (&["-----BEGIN "], Rest::Pem),
    (&["eyJ"], Rest::Jwt),
    // Amazon Web Services.
    (&["AKIA", "ASIA"], Rest::AwsKeyId),
    (&AWS_SECRET_NAMES, Rest::Value(40)),
    // Azure Storage and Service Bus.
    (&["AccountKey", "SharedAccessKey"], Rest::Value(43)),
    // GitHub.
    (&["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], Rest::Plain(36)),
    (&["github_pat_"], Rest::With("_", 40)),
    // GitLab.
    (
        &["glpat-", "gldt-", "glrt-", "glptt-"],
        Rest::With("_-.", 20),
    ),
    // Google.
    (&["AIza"], Rest::With("_-", 35)),
    (&["ya29.", "GOCSPX-"], Rest::With("_-.", 24)),
    // Slack.
    (
        &["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxe-", "xapp-"],
        Rest::With("-", 20),
    ),
    (&["hooks.slack.com/services/"], Rest::With("/", 40)),
    // Stripe.
    (
        &["sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"],
        Rest::Plain(20),
    ),
    // OpenAI, Anthropic and others that follow them.
    (&["sk-"], Rest::With("_-", 32)),
    // Hugging Face, Groq and xAI.
    (&["hf_", "gsk_", "xai-"], Rest::Plain(32)),
    // The package registries: npm, PyPI and Docker Hub.
    (&["npm_"], Rest::Plain(36)),
    (&["pypi-AgE", "dckr_pat_"], Rest::With("_-", 24)),
    // SendGrid.
    (&["SG."], Rest::With("_-.", 60)),
    // DigitalOcean, Shopify and Databricks.
    (
        &["dop_v1_", "doo_v1_", "shpat_", "shpss_", "dapi"],
        Rest::Plain(32),
    ),
    // HashiCorp Vault.
    (&["hvs.", "hvb."], Rest::With("_-", 24)),
    // Linear and Notion.
    (&["lin_api_", "ntn_"], Rest::Plain(36)),
    // Atlassian.
    (&["ATATT"], Rest::With("_-=", 60)),
    // The age encryption tool.
    (&["AGE-SECRET-KEY-1"], Rest::Plain(58)),
    // toolgate's own keys.
    (&["tg_"], Rest::Plain(48)),
];
const AWS_SECRET_NAMES: [&str; 4] = [
    "secret_access_key",
    "SECRET_ACCESS_KEY",
    "SecretAccessKey",
    "secretAccessKey",
];

/// Finds the beginnings, and has what follows each.
struct Searcher {
    beginnings: AhoCorasick,
    rests: Vec<Rest>,
}

#[expect(clippy::expect_used, reason = "the patterns are literals, never input")]
static SEARCHER: LazyLock<Searcher> = LazyLock::new(|| {
    let rows = BEGINNINGS.iter();
    let pairs = rows.flat_map(|(texts, rest)| texts.iter().map(|text| (*text, *rest)));
    let (texts, rests): (Vec<_>, Vec<_>) = pairs.unzip();
    let mut builder = AhoCorasick::builder();
    builder.match_kind(MatchKind::LeftmostFirst);
    builder.kind(Some(AhoCorasickKind::DFA));
    let beginnings = builder.build(texts).expect("a few short literals");
    Searcher { beginnings, rests }
});

/// Reports each token. `label` is the name of the member that holds the text.
pub fn find(text: &str, label: &str, report: &mut dyn FnMut(Range<usize>)) {
    if text.len() < SHORTEST {
        return;
    }
    if text.len() == 40 && AWS_SECRET_NAMES.iter().any(|name| label.ends_with(name)) {
        return report(0..text.len());
    }
    let bytes = text.as_bytes();
    let mut from = 0;
    while let Some(found) = SEARCHER.beginnings.find(Input::new(bytes).range(from..)) {
        let rest = SEARCHER.rests[found.pattern().as_usize()];
        let is_inside_a_word = bytes[..found.start()]
            .last()
            .is_some_and(u8::is_ascii_alphanumeric);
        from = found.end();
        if is_inside_a_word && !matches!(rest, Rest::Pem | Rest::Value(_)) {
            continue;
        }
        // What has been read is not read again, or the time would grow with its square.
        let (end, token) = read(text, found.range(), rest);
        from = end;
        token.into_iter().for_each(&mut *report);
    }
}

/// Returns where to search on, and the token if this beginning is one's.
fn read(text: &str, beginning: Range<usize>, rest: Rest) -> (usize, Option<Range<usize>>) {
    let Range { start, end: after } = beginning;
    let whole_if = |end: usize, is_token: bool| (end, is_token.then_some(start..end));
    match rest {
        Rest::Plain(shortest) => {
            let end = end_of_run(text, after, "");
            whole_if(end, end - after >= shortest)
        }
        Rest::With(marks, shortest) => {
            let run = text[after..end_of_run(text, after, marks)].trim_end_matches('.');
            let is_words = run.bytes().all(|it| it.is_ascii_lowercase() || it == b'-')
                && run.matches('-').count() > 2;
            match run.len() >= shortest {
                true => whole_if(after + run.len(), !is_words),
                false => (after, None),
            }
        }
        Rest::AwsKeyId => {
            let end = end_of_run(text, after, "");
            let has_small_letters = text[after..end].contains(|it: char| it.is_ascii_lowercase());
            whole_if(end, end - after == 16 && !has_small_letters)
        }
        Rest::Value(shortest) => {
            let value = text[after..].trim_start_matches([' ', '=', ':', '"', '\'']);
            let start = text.len() - value.len();
            let end = if start > after {
                end_of_run(text, start, "+/=")
            } else {
                after
            };
            (end, (end - start >= shortest).then_some(start..end))
        }
        Rest::Jwt => {
            let run = &text[start..end_of_run(text, start, "_-.")];
            let token = run.trim_end_matches('.');
            let mut parts = token.split('.');
            let has_header = parts.next().is_some_and(|header| header.len() >= 12);
            let is_token =
                has_header && run.matches('.').count() >= 2 && token.len() >= 2 * SHORTEST;
            whole_if(start + token.len(), is_token)
        }
        Rest::Pem => match private_key_length(&text[after..]) {
            Some(length) => whole_if(after + length, true),
            None => (after, None),
        },
    }
}

fn end_of_run(text: &str, start: usize, marks: &str) -> usize {
    let is_in_run = |byte: &&u8| byte.is_ascii_alphanumeric() || marks.as_bytes().contains(byte);
    start
        + text.as_bytes()[start..]
            .iter()
            .take_while(is_in_run)
            .count()
}

/// Measures what follows `-----BEGIN `, if that opens a private key. A key that has been cut ends
/// with its last base64.
fn private_key_length(text: &str) -> Option<usize> {
    const DASHES: &str = "-----";
    let (title, rest) = text.split_once(DASHES)?;
    if title.len() > 40 || !title.contains("PRIVATE KEY") {
        return None;
    }
    let body = rest.split(DASHES).next()?;
    let is_base64 = |it: char| it.is_ascii_alphanumeric() || "+/=".contains(it);
    let is_a_line = |word: &str| word.len() >= SHORTEST;
    let opening = title.len() + DASHES.len();
    let closing = format!("{DASHES}END {title}{DASHES}");
    if rest[body.len()..].starts_with(&closing) {
        return (!body.trim().is_empty()).then_some(opening + body.len() + closing.len());
    }
    let mut length = 0;
    for word in body.split_inclusive(char::is_whitespace) {
        let base64 = &word[..word.len() - word.trim_start_matches(is_base64).len()];
        if !word.trim().is_empty() && !is_a_line(base64) {
            length += if length > SHORTEST && base64 == word {
                base64.len()
            } else {
                0
            };
            break;
        }
        length += word.len();
    }
    let key = body[..length].trim_end();
    (!key.is_empty()).then_some(opening + key.len())
}

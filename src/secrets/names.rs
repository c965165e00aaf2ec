//! Decides which names are secrets' names, for masking, the audit and `.env`.

/// The words that mean a secret even in the name of a tool's argument, where `key` does not.
pub const CLEAR_SECRET_WORDS: [&str; 5] =
    ["token", "password", "secret", "api_key", "authorization"];
/// A word means a secret if it ends in one of these or in a clear word, as `SSHKEY` does.
const SECRET_ENDINGS: &str = "KEY KEYS SECRETS PASSWD PASSPHRASE CREDENTIAL CREDENTIALS COOKIE \
    COOKIES DBPASS PGPASS SQLPASS SMTPPASS";
/// These mean a secret only as whole words, since they are too short to count as endings.
const SECRET_WORDS: &str = "PASS PWD PW PAT AUTH BEARER JWT SIGNATURE SIG CREDS";
/// A key of one of these kinds is no secret, as in `PUBLIC_KEY`.
const PLAIN_KINDS_OF_KEY: &str = "PUBLIC PROJECT SPACE ISSUE TEAM SORT PARTITION IDEMPOTENCY";
/// A name that ends in one of these words is of a place, an id or a mode, as `TOKEN_FILE` is.
const PLAIN_LAST_WORDS: &str = "PATH DIR FILE FOLDER HOME ROOT HOST PORT URL URI ENV LEVEL LOG \
    MODE METHOD SCHEME TYPE USER USERNAME EMAIL NAME MODEL REGION VERSION TZ LANG ACCEPT AGENT ID \
    IDS UUID ORG ORGANIZATION TENANT ACCOUNT TEAM PROJECT WORKSPACE SPACE CHANNEL DB DATABASE \
    BUCKET REPO BRANCH REF COMMIT SHA TTL PROVIDER PREFIX ENDPOINT DOMAIN ISSUER AUDIENCE SCOPE \
    SCOPES REALM ALGORITHM";

/// Whether a list that is separated by spaces has this word, in any case.
pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|own| own.eq_ignore_ascii_case(word))
}

/// Splits `X-Api-Key`, `api_key` and `apiKey` alike, into words in capitals.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_small_letter = false;
    for letter in name.chars() {
        if follows_small_letter && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        follows_small_letter = letter.is_ascii_lowercase();
        spaced.push(letter.to_ascii_uppercase());
    }
    let words = spaced.split(|letter: char| !letter.is_ascii_alphabetic());
    words
        .filter(|word| !word.is_empty())
        .map(Into::into)
        .collect()
}

/// What a name says of its value.
#[derive(PartialEq)]
pub(super) enum Verdict {
    Secret,
    Plain,
    /// The value's form must decide.
    Unclear,
}

fn says_secret(word: &str) -> bool {
    let mut endings = SECRET_ENDINGS.split(' ').chain(CLEAR_SECRET_WORDS);
    is_among(word, SECRET_WORDS) || endings.any(|it| word.ends_with(&it.to_ascii_uppercase()))
}

/// Whether any word of a name means a secret, even if its value is none, as with `TOKEN_URL`.
pub fn mentions_a_secret(name: &str) -> bool {
    words_of(name).iter().any(|word| says_secret(word))
}

pub(super) fn judge(name: &str) -> Verdict {
    let words = words_of(name);
    let has_secret_word = words.iter().any(|word| says_secret(word));
    match &words[..] {
        [.., kind, last] if last == "KEY" && is_among(kind, PLAIN_KINDS_OF_KEY) => Verdict::Unclear,
        [.., before, last] if before == "SESSION" && last == "ID" => Verdict::Unclear,
        [.., last] if is_among(last, PLAIN_LAST_WORDS) && has_secret_word => Verdict::Unclear,
        [.., last] if is_among(last, PLAIN_LAST_WORDS) => Verdict::Plain,
        _ if has_secret_word => Verdict::Secret,
        _ => Verdict::Unclear,
    }
}

/// Whether a variable, header or flag of this name holds a credential, whatever its value is.
pub fn names_a_secret(name: &str) -> bool {
    judge(name) == Verdict::Secret
}

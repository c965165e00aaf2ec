//! Reads robots.txt, by RFC 9309. Rules are matched directly: compiled to regular expressions, a
//! hostile file's rules would take a thousand times its size.

use url::{Position, Url};

use crate::settings::matches;

/// Reading of a robots.txt stops once it has passed this size.
pub const MAX_BYTES: usize = 500 << 10;
const AGENT: &str = env!("CARGO_PKG_NAME");
const MAX_SITEMAPS: usize = 20;

/// What a robots.txt says to us.
#[derive(Default)]
pub struct Robots {
    /// The rules, in order of precedence.
    rules: Vec<Rule>,
    pub sitemaps: Vec<Url>,
}

struct Rule {
    length: usize,
    allows: bool,
    pattern: String,
}

impl Rule {
    fn new(path: &str, allows: bool) -> Self {
        let pattern = match path.strip_suffix('$') {
            Some(whole) => normalized(whole),
            None => normalized(&format!("{path}*")),
        };
        Self {
            length: path.len(),
            allows,
            pattern,
        }
    }
}

/// The `User-agent` lines that the rules being read stand under.
#[derive(Default)]
struct Group {
    is_for_us: bool,
    is_for_anyone: bool,
    has_rules: bool,
}

impl Group {
    fn add_agent(&mut self, agent: &str) {
        // An agent that follows a rule starts a new group.
        if self.has_rules {
            *self = Self::default();
        }
        let product = agent.split(['/', ' ']).next().unwrap_or_default();
        self.is_for_us |= product.eq_ignore_ascii_case(AGENT);
        self.is_for_anyone |= agent == "*";
    }
}

impl Robots {
    /// Keeps the rules that name us or, if no group does, those for anyone.
    pub fn parse(text: &str) -> Self {
        let mut our_rules = Vec::new();
        let mut general_rules = Vec::new();
        let mut sitemaps = Vec::new();
        let mut names_us = false;
        let mut group = Group::default();
        for line in text.trim_start_matches('\u{feff}').split(['\n', '\r']) {
            let before_comment = line.split('#').next().unwrap_or_default();
            let Some((key, value)) = before_comment.split_once(':') else {
                continue;
            };
            let key = key.trim().to_ascii_lowercase();
            let value = value.trim();
            if key == "user-agent" {
                group.add_agent(value);
                names_us |= group.is_for_us;
            } else if key == "sitemap" && sitemaps.len() < MAX_SITEMAPS {
                sitemaps.extend(Url::parse(value));
            } else if key == "allow" || key == "disallow" {
                group.has_rules = true;
                if value.is_empty() {
                    continue;
                }
                if group.is_for_us {
                    our_rules.push(Rule::new(value, key == "allow"));
                } else if group.is_for_anyone {
                    general_rules.push(Rule::new(value, key == "allow"));
                }
            }
        }
        let mut rules = if names_us { our_rules } else { general_rules };
        rules.sort_by_key(|rule| std::cmp::Reverse((rule.length, rule.allows)));
        Self { rules, sitemaps }
    }

    /// Whether we may download this URL.
    pub fn allows(&self, url: &Url) -> bool {
        let path = normalized(&url[Position::BeforePath..Position::AfterQuery].replace('*', "%2A"));
        if path == "/robots.txt" {
            return true;
        }
        let rule = self.rules.iter().find(|rule| matches(&rule.pattern, &path));
        rule.is_none_or(|rule| rule.allows)
    }

    /// Estimates the memory that the rules take.
    pub fn bytes(&self) -> usize {
        let rule_bytes = |rule: &Rule| size_of::<Rule>() + rule.pattern.len();
        let sitemaps = self.sitemaps.iter().map(|url| url.as_str().len());
        self.rules.iter().map(rule_bytes).chain(sitemaps).sum()
    }
}

/// Returns the canonical spelling of a path. A reserved character differs from its escape, so `%2A`
/// is no wildcard and `%2F` no slash. Only in a query does the standard treat `:` and `/` as their
/// escapes.
fn normalized(path: &str) -> String {
    let (path, query) = path.split_at(path.find('?').unwrap_or(path.len()));
    let both = unescaped(path, b":/?#[]@!$&'()*+,;=%") + &unescaped(query, b"#$&*+=%");
    both.replace('$', "%24")
}

/// Decodes every escape but those of the `reserved` characters, which get upper case.
fn unescaped(text: &str, reserved: &[u8]) -> String {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let escape = piece.split_at_checked(2);
        let escape = escape.and_then(|(digits, rest)| Some((hex::decode(digits).ok()?[0], rest)));
        let (byte, rest) = escape.unwrap_or((b'%', piece));
        if reserved.contains(&byte) {
            bytes.extend(format!("%{byte:02X}").bytes());
        } else {
            bytes.push(byte);
        }
        bytes.extend(rest.bytes());
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed<'a>(robots: &str, paths: &'a str) -> Vec<&'a str> {
        let robots = Robots::parse(robots);
        paths
            .split(' ')
            .filter(|path| robots.allows(&format!("http://a.test{path}").parse().unwrap()))
            .collect()
    }

    #[test]
    fn the_longest_rule_wins_and_allow_wins_a_tie() {
        let robots = "\u{feff}User-agent: *\r\n\r\nDisallow: /a # no\r\nALLOW: /a/b\r\nDisallow: \
                      /*.pdf$\r\nDisallow: /t\r\nAllow: /t\r\nDisallow: /café\r\nDisallow: \
                      /*?q=\r\nDisallow:";
        let paths = "/ /a /ab /a/b/c /x.pdf /x.pdfs /t /caf%C3%A9 /s?q=1";
        assert_eq!(allowed(robots, paths), ["/", "/a/b/c", "/x.pdfs", "/t"]);
    }

    #[test]
    fn an_escaped_star_or_slash_is_only_itself() {
        let robots = "User-agent: *\nDisallow: /a%2a\nDisallow: /b%2Fc\nDisallow: /d/e\n\
                      Disallow: /f%24\nDisallow: /%67?to=http://h";
        let paths = "/ax /a* /a%2A /b/c /b%2fc /d%2Fe /d/e /f /f$ /g?to=http%3A%2F%2Fh";
        assert_eq!(allowed(robots, paths), ["/ax", "/b/c", "/d%2Fe", "/f"]);
    }

    #[test]
    fn our_own_group_replaces_the_general_one() {
        let robots = "User-agent: *\nDisallow: /\nUser-agent: ToolGate/1\nUser-agent: \
                      other\nDisallow: /a\nUser-agent: third\nDisallow: /b";
        assert_eq!(allowed(robots, "/a /b"), ["/b"]);
        assert_eq!(
            allowed(
                "User-agent: *\nDisallow: /\nUser-agent: toolgate\nDisallow:",
                "/a"
            ),
            ["/a"]
        );
    }
}

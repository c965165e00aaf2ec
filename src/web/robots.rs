//! Reads robots.txt, by RFC 9309. Rules are matched directly: compiled to regular expressions, a
//! hostile file's rules would take a thousand times its size.

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::settings::matches;

/// Reading of a robots.txt stops once it has passed this size.
pub const MAX_BYTES: usize = 500 << 10;
const AGENT: &str = env!("CARGO_PKG_NAME");

/// The rules that apply to us, the one that takes precedence first.
#[derive(Default)]
pub struct Robots(Vec<Rule>);

struct Rule {
    length: usize,
    allows: bool,
    pattern: String,
}

impl Rule {
    fn new(path: &str, allows: bool) -> Self {
        let pattern = match path.strip_suffix('$') {
            Some(whole) => decoded(whole),
            None => decoded(&format!("{path}*")),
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
        Self(rules)
    }

    /// Whether we may download this URL.
    pub fn allows(&self, url: &Url) -> bool {
        let path = decoded(&url[Position::BeforePath..Position::AfterQuery]);
        if path == "/robots.txt" {
            return true;
        }
        let rule = self.0.iter().find(|rule| matches(&rule.pattern, &path));
        rule.is_none_or(|rule| rule.allows)
    }

    /// Estimates the memory that the rules take.
    pub fn bytes(&self) -> usize {
        let rule_bytes = |rule: &Rule| size_of::<Rule>() + rule.pattern.len();
        self.0.iter().map(rule_bytes).sum()
    }
}

fn decoded(path: &str) -> String {
    percent_decode_str(path).decode_utf8_lossy().into_owned()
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

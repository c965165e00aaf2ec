//! robots.txt, by RFC 9309. Rules are matched directly: compiled to regular expressions, a hostile file's rules would
//! take a thousand times its size.

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::settings::matches;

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

impl Robots {
    pub fn parse(text: &str) -> Self {
        let (mut ours, mut anyones, mut is_named) = (Vec::new(), Vec::new(), false);
        let (mut for_us, mut for_anyone, mut in_rules) = (false, false, false);
        for line in text.trim_start_matches('\u{feff}').split(['\n', '\r']) {
            let Some((key, value)) = line.split('#').next().and_then(|line| line.split_once(':'))
            else {
                continue;
            };
            let (key, value) = (key.trim().to_ascii_lowercase(), value.trim());
            if key == "user-agent" {
                if std::mem::take(&mut in_rules) {
                    (for_us, for_anyone) = (false, false);
                }
                for_us |= value
                    .split(['/', ' '])
                    .next()
                    .is_some_and(|name| name.eq_ignore_ascii_case(AGENT));
                for_anyone |= value == "*";
                is_named |= for_us;
            } else if key == "allow" || key == "disallow" {
                in_rules = true;
                if !value.is_empty() && (for_us || for_anyone) {
                    let pattern = value
                        .strip_suffix('$')
                        .map_or_else(|| format!("{value}*"), str::to_owned);
                    let rule = Rule {
                        length: value.len(),
                        allows: key == "allow",
                        pattern: decoded(&pattern),
                    };
                    if for_us {
                        ours.push(rule)
                    } else {
                        anyones.push(rule)
                    }
                }
            }
        }
        let mut rules = if is_named { ours } else { anyones };
        rules.sort_by_key(|rule| std::cmp::Reverse((rule.length, rule.allows)));
        Self(rules)
    }

    pub fn allows(&self, url: &Url) -> bool {
        let path = decoded(&url[Position::BeforePath..Position::AfterQuery]);
        path == "/robots.txt"
            || self
                .0
                .iter()
                .find(|rule| matches(&rule.pattern, &path))
                .is_none_or(|rule| rule.allows)
    }

    pub fn bytes(&self) -> usize {
        self.0
            .iter()
            .map(|rule| size_of::<Rule>() + rule.pattern.len())
            .sum()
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
        let robots = "\u{feff}User-agent: *\r\n\r\nDisallow: /a # no\r\nALLOW: /a/b\r\nDisallow: /*.pdf$\r\n\
                      Disallow: /t\r\nAllow: /t\r\nDisallow: /café\r\nDisallow: /*?q=\r\nDisallow:";
        let paths = "/ /a /ab /a/b/c /x.pdf /x.pdfs /t /caf%C3%A9 /s?q=1";
        assert_eq!(allowed(robots, paths), ["/", "/a/b/c", "/x.pdfs", "/t"]);
    }

    #[test]
    fn our_own_group_replaces_the_general_one() {
        let robots = "User-agent: *\nDisallow: /\nUser-agent: ToolGate/1\nUser-agent: other\nDisallow: /a\n\
                      User-agent: third\nDisallow: /b";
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

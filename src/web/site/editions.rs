//! Tells a page's translations and versions apart by their paths, so that only one is read.

const LANGUAGES: &str = "ar bg bn ca cs da de el en es et fa fi fr he hi hr hu id it ja ko lt nl \
                         no pl pt ro ru sk sl sr sv th tr uk vi zh";
const NEWEST: [&str; 3] = ["current", "latest", "stable"];
const UNRELEASED: [&str; 5] = ["dev", "devel", "main", "master", "next"];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Language,
    Version,
}

fn kind_of(part: &str) -> Option<Kind> {
    let (language, region) = part.split_once(['-', '_']).unwrap_or((part, ""));
    let digits = part.trim_start_matches('v').trim_end_matches(".x");
    let is_number = |text: &str| (1..=3).contains(&text.len()) && text.parse::<u16>().is_ok();
    let is_region = region.len() <= 2 || ["hans", "hant"].contains(&region);
    if is_region && LANGUAGES.split(' ').any(|known| known == language) {
        Some(Kind::Language)
    } else if digits.split('.').all(is_number)
        || NEWEST.contains(&part)
        || UNRELEASED.contains(&part)
    {
        Some(Kind::Version)
    } else {
        None
    }
}

fn folders(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit_once('/').unwrap_or_default().0.split('/')
}

/// The edition in which a search began. All paths here are in lower case.
pub struct Edition {
    start: String,
    query: String,
}

impl Edition {
    /// A version or language that the query names is wanted too.
    pub fn new(start_path: &str, query: &str) -> Self {
        Self {
            start: start_path.to_lowercase(),
            query: query.to_lowercase(),
        }
    }

    fn is_named(&self, part: &str) -> bool {
        let mut words = self.query.split([' ', ',', '?']);
        folders(&self.start).any(|own| own == part) || words.any(|word| word == part)
    }

    /// Whether a path names another language or version in the segment where the start names one.
    pub fn excludes(&self, path: &str) -> bool {
        let differing = folders(&self.start)
            .zip(folders(path))
            .find(|(own, other)| own != other);
        differing.is_some_and(|(own, other)| {
            kind_of(own).is_some() && kind_of(own) == kind_of(other) && !self.is_named(other)
        })
    }

    /// Returns the path without its language and version, and the rank of this edition among those
    /// of the same page. The lowest rank is best.
    pub fn split(&self, path: &str) -> (String, Vec<u16>) {
        let mut common = String::new();
        let mut rank = vec![0];
        for part in folders(path) {
            // A bare number is as likely to be a chapter's or an article's.
            let is_bare = part.bytes().all(|byte| byte.is_ascii_digit());
            if kind_of(part).is_none() || is_bare || self.is_named(part) {
                common.extend([part, "/"]);
            } else if part.starts_with("en") || NEWEST.contains(&part) {
                rank[0] += 1;
            } else {
                rank[0] += 2;
                let numbers = part.trim_start_matches('v').split('.');
                rank.extend(numbers.map(|number| u16::MAX - number.parse().unwrap_or(0)));
            }
        }
        // In `intro.fr.html` the language stands in the file's name.
        let file = path.rsplit('/').next().unwrap_or_default();
        for (place, part) in file.split('.').enumerate() {
            if place == 0 || kind_of(part) != Some(Kind::Language) {
                common.extend([part, "."]);
            } else if !self.start.split('.').any(|own| own == part) {
                rank[0] += if part == "en" { 1 } else { 2 };
            }
        }
        common.pop();
        (common, rank)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_language_or_version_than_the_starts_is_left_out() {
        let edition = Edition::new("/docs/15/en/index.html", "What changed since 13?");
        let paths = [
            "/docs/14/en/a",
            "/docs/15/pt-br/a",
            "/docs/13/en/a",
            "/docs/api/a",
            "/blog/",
        ];
        assert_eq!(
            paths.map(|path| edition.excludes(path)),
            [true, true, false, false, false]
        );
    }

    #[test]
    fn editions_of_one_page_share_a_name_and_the_likeliest_ranks_first() {
        let edition = Edition::new("/", "");
        let paths = [
            "/a.html",
            "/latest/a.html",
            "/v1.10/a.html",
            "/v1.9/a.html",
            "/fr/v1.9/a.html",
        ];
        let split = paths.map(|path| edition.split(path));
        assert!(split.iter().all(|(common, _)| common == "/a.html"));
        assert!(split.is_sorted_by(|better, worse| better.1 < worse.1));
        assert_eq!(edition.split("/a.ja.html").0, "/a.html");
        assert_ne!(edition.split("/1/a").0, edition.split("/2/a").0);
    }
}

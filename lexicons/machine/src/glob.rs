//! Patterns that pick paths within a tree, read as in `.gitignore`.

use regex_lite::Regex;

pub struct Globs(Vec<Regex>);

impl Globs {
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let compile =
            |pattern: &String| Regex::new(&translate(pattern)).map_err(|_| format!("`{pattern}` is not a glob"));
        patterns.iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    /// Whether a pattern picks the path, or a directory above it.
    pub fn cover(&self, path: &str) -> bool {
        self.0.iter().any(|pattern| pattern.is_match(path))
    }
}

fn translate(pattern: &str) -> String {
    let pattern = pattern.trim_end_matches('/');
    let mut regex = String::from(if pattern.contains('/') { "(?s)^" } else { "(?s)(^|/)" });
    let mut rest = pattern.trim_start_matches("./").trim_start_matches('/');
    while let Some(first) = rest.chars().next() {
        let (length, piece) = match first {
            '*' if rest.starts_with("**/") => (3, "(.*/)?".into()),
            '*' if rest.starts_with("**") => (2, ".*".into()),
            '*' => (1, "[^/]*".into()),
            '?' => (1, "[^/]".into()),
            '[' if let Some(end) = rest.find(']') => (end + 1, rest[..=end].replacen("[!", "[^", 1)),
            _ => (first.len_utf8(), regex_lite::escape(&first.to_string())),
        };
        regex.push_str(&piece);
        rest = &rest[length..];
    }
    regex + "(/|$)"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_matches_at_any_depth_and_a_path_from_the_top() {
        let globs = Globs::new(&["*.log", "cache/", "/top", "a/**/z", "v[0-9]"].map(String::from)).unwrap();
        for path in ["x.log", "d/x.log", "d/cache/f", "top/f", "a/z", "a/b/c/z", "v1"] {
            assert!(globs.cover(path), "{path}");
        }
        for path in ["xlog", "x.logs", "caches", "d/top", "b/a/z", "vx"] {
            assert!(!globs.cover(path), "{path}");
        }
    }
}

//! The ways in which a secret can be written, and how to find them in other text.

use std::collections::BTreeMap;
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Json;

/// Shorter text turns up by chance, and hiding it there would show what it is.
pub(crate) const SHORTEST_SECRET: usize = 4;
/// The same for text that only derives from a secret, such as one line of it.
const SHORTEST_PART: usize = 8;
const LONGEST_WORD: usize = 12;
const LONGEST_NUMBER: usize = 8;
const URL_RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// As a query, a path segment and an S3 key are escaped.
const URL_ESCAPES: [&AsciiSet; 3] = [URL_RESERVED, &URL_RESERVED.remove(b':').remove(b'@'), &URL_RESERVED.remove(b'/')];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spelling {
    /// Could be a word of any text or format, so finding it says little.
    Word,
    /// As written, or escaped for JSON or a URL.
    Text,
    Base64,
}

/// Whether this looks like an ordinary word or a small number.
pub(crate) fn is_common_word(text: &str) -> bool {
    let all = |from: usize, test: fn(&u8) -> bool| text.as_bytes().iter().skip(from).all(test);
    let one_case = all(1, u8::is_ascii_lowercase) || all(0, u8::is_ascii_uppercase);
    (text.len() <= LONGEST_WORD && all(0, u8::is_ascii_alphabetic) && one_case)
        || (text.len() <= LONGEST_NUMBER && all(0, u8::is_ascii_digit))
}

/// A secret as written, line by line, and escaped for JSON, URLs and base64.
pub(crate) fn spellings_of_secret(secret: &str) -> Vec<(String, Spelling)> {
    let lines = secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_PART);
    lines.map(|line| written(line.into())).chain(whole_spellings(secret, SHORTEST_SECRET)).collect()
}

/// The same for text that derives from a secret, and not line by line.
pub(super) fn spellings_of_part(part: &str) -> Vec<(String, Spelling)> {
    whole_spellings(part, SHORTEST_PART)
}

fn written(text: String) -> (String, Spelling) {
    let spelling = if is_common_word(&text) { Spelling::Word } else { Spelling::Text };
    (text, spelling)
}

fn whole_spellings(secret: &str, shortest: usize) -> Vec<(String, Spelling)> {
    let secret = secret.trim();
    if secret.len() < shortest {
        return Vec::new();
    }
    let quoted = Json::from(secret).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    let html_safe = escaped.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
    let texts = [secret.into(), escaped.into(), html_safe].into_iter().chain(url_spellings(secret));
    let encoded = base64_spellings(secret.as_bytes()).filter(|text| text.len() >= SHORTEST_PART);
    texts.map(written).chain(encoded.map(|text| (text, Spelling::Base64))).collect()
}

/// In each part of a URL, and in a form as the host writes it and as Go and Python do.
fn url_spellings(secret: &str) -> impl Iterator<Item = String> {
    let in_url = URL_ESCAPES.map(|escaped| utf8_percent_encode(secret, escaped).to_string());
    let in_form = [url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(), in_url[0].replace("%20", "+")];
    in_url.into_iter().chain(in_form)
}

/// Base64 of `secret` alone, and the characters that only it decides at each offset in longer text.
fn base64_spellings(secret: &[u8]) -> impl Iterator<Item = String> {
    [STANDARD_NO_PAD, URL_SAFE_NO_PAD].into_iter().flat_map(move |alphabet| {
        let whole = alphabet.encode(secret);
        let inner = (0..3usize).map(move |offset| {
            let encoded = alphabet.encode([&[0, 0][..offset], secret].concat());
            encoded[(offset * 4).div_ceil(3)..(offset + secret.len()) * 4 / 3].to_owned()
        });
        inner.chain([whole])
    })
}

/// Whether the text at `range` is not just a part of a longer name or number.
pub(crate) fn stands_alone(bytes: &[u8], range: &Range<usize>) -> bool {
    let joins = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let starts = match &bytes[..range.start] {
        [.., b'\\', b'n' | b'r' | b't'] => true,
        [.., b'%', high, low] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => true,
        before => !before.last().is_some_and(joins),
    };
    starts && !bytes.get(range.end).is_some_and(joins)
}

/// One place where a secret was found.
pub(crate) struct Sighting<'a> {
    pub range: Range<usize>,
    pub text: &'a str,
    pub spelling: Spelling,
}

/// Finds secrets and says how each was spelled. A common word counts only where it stands alone.
pub(crate) struct Finder {
    distinct: Patterns,
    words: Patterns,
}

struct Patterns {
    matcher: AhoCorasick,
    spellings: Vec<(String, Spelling)>,
}

impl Patterns {
    fn new<'a>(spellings: impl Iterator<Item = (&'a String, &'a Spelling)>) -> Self {
        let spellings: Vec<_> = spellings.map(|(text, spelling)| (text.clone(), *spelling)).collect();
        Self { matcher: matcher_of(spellings.iter().map(|(text, _)| text)), spellings }
    }

    fn find<'a>(&'a self, bytes: &[u8]) -> Vec<Sighting<'a>> {
        if self.spellings.is_empty() {
            return Vec::new();
        }
        let sighting = |found: aho_corasick::Match| {
            let (text, spelling) = &self.spellings[found.pattern().as_usize()];
            Sighting { range: found.range(), text, spelling: *spelling }
        };
        self.matcher.find_iter(bytes).map(sighting).collect()
    }
}

pub(super) fn matcher_of<'a>(texts: impl Iterator<Item = &'a String>) -> AhoCorasick {
    let built = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(texts);
    built.expect("secrets are far smaller than the matcher's limits")
}

impl Finder {
    pub(super) fn new(spellings: &BTreeMap<String, Spelling>) -> Self {
        let those = |words: bool| spellings.iter().filter(move |(_, spelling)| (**spelling == Spelling::Word) == words);
        Self { distinct: Patterns::new(those(false)), words: Patterns::new(those(true)) }
    }

    /// The length of the longest text that it can find.
    pub fn longest(&self) -> usize {
        self.distinct.matcher.max_pattern_len().max(LONGEST_WORD)
    }

    /// All but the common words, in order.
    pub fn distinct(&self, bytes: &[u8]) -> Vec<Sighting<'_>> {
        self.distinct.find(bytes)
    }

    /// In order, and without overlaps.
    pub fn all(&self, bytes: &[u8]) -> Vec<Sighting<'_>> {
        let (mut all, mut words) = (self.distinct(bytes), self.words.find(bytes));
        words.retain(|word| {
            let next = all.partition_point(|other| other.range.end <= word.range.start);
            stands_alone(bytes, &word.range) && all.get(next).is_none_or(|other| word.range.end <= other.range.start)
        });
        all.extend(words);
        all.sort_by_key(|sighting| sighting.range.start);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_and_small_numbers_are_common_and_little_else() {
        assert!(["test", "Admin", "ROOT", "postgres", "5432"].into_iter().all(is_common_word));
        assert!(
            !["hunter2", "xKqPzA", "own-password", "correcthorsebattery", "123456789"].into_iter().any(is_common_word)
        );
    }

    #[test]
    fn a_common_word_is_found_only_where_it_stands_alone() {
        let finder = Finder::new(&spellings_of_secret("test").into_iter().collect());
        let count = |text: &str| finder.all(text.as_bytes()).len();
        assert_eq!(["test", "u:test@h", "a%3Atest", "a\\ntest", "my-test.db"].map(count), [1; 5]);
        assert_eq!(["latest", "tests", "unit_test", "test1"].map(count), [0; 4]);
    }
}

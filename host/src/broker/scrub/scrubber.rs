//! Scrubs a stream as it comes. Whatever holds no credential passes byte for byte.

use std::borrow::Cow;
use std::sync::Arc;

use super::Filter;
use super::fragments::{Fragment, Splitter};
use crate::model::{Finder, Json, Result, Spelling};

/// A longer line is passed on in parts.
const LONGEST_LINE: usize = 64 << 10;
/// A line that ends in this many of base64's characters may be continued by the next.
const SHORTEST_WRAP: usize = 16;

pub struct Scrubber {
    splitter: Splitter,
    /// None when there is nothing to hide.
    writer: Option<FragmentWriter>,
}

impl Scrubber {
    pub fn new(filter: Filter) -> Self {
        let (line, wrapped, scrubbed) = Default::default();
        let writer = filter.finder.clone().map(|finder| FragmentWriter { filter, finder, line, wrapped, scrubbed });
        Self { splitter: Splitter::default(), writer }
    }

    pub fn whole(filter: Filter, bytes: Vec<u8>) -> Vec<u8> {
        match Self::new(filter) {
            Self { writer: None, .. } => bytes,
            mut scrubber => [scrubber.push(&bytes), scrubber.finish()].concat(),
        }
    }

    /// What can be passed on so far.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let Some(writer) = &mut self.writer else { return bytes.to_vec() };
        self.splitter.push(bytes, &mut |fragment, bytes| writer.write(fragment, bytes));
        // Whole lines go at once, for progress. A secret of several lines is also known line by line.
        let lines = writer.scrubbed.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        writer.release(lines.max(writer.scrubbed.len().saturating_sub(writer.finder.longest())))
    }

    pub fn finish(&mut self) -> Vec<u8> {
        let Some(writer) = &mut self.writer else { return Vec::new() };
        self.splitter.finish(&mut |fragment, bytes| writer.write(fragment, bytes));
        writer.write_line(writer.line.len());
        writer.release(writer.scrubbed.len())
    }

    /// Fails once the reply is withheld. From then on, nothing more is passed on.
    pub fn check(&self) -> Result<()> {
        self.writer.as_ref().map_or(Ok(()), |writer| writer.filter.check())
    }
}

struct FragmentWriter {
    filter: Filter,
    finder: Arc<Finder>,
    /// Text that awaits the end of its line.
    line: Vec<u8>,
    /// The end of the base64 on the lines before.
    wrapped: Vec<u8>,
    scrubbed: Vec<u8>,
}

impl FragmentWriter {
    fn write(&mut self, fragment: Fragment, bytes: &[u8]) {
        let replacement = match fragment {
            Fragment::Syntax => None,
            Fragment::Number => self.filter.number(bytes),
            Fragment::Text => return self.write_text(bytes),
            Fragment::Key | Fragment::String => match unquote(bytes) {
                Some(key) if fragment == Fragment::Key => self.filter.key(&key),
                Some(text) => self.filter.value(&text),
                None => {
                    self.line.extend_from_slice(bytes);
                    return self.write_line(self.line.len());
                }
            },
        };
        match replacement {
            Some(text) => self.scrubbed.extend(Json::from(text).to_string().bytes()),
            None => self.scrubbed.extend_from_slice(bytes),
        }
    }

    fn write_text(&mut self, bytes: &[u8]) {
        self.line.extend_from_slice(bytes);
        if self.line.ends_with(b"\n") {
            self.write_line(self.line.len());
        } else if self.line.len() > LONGEST_LINE + 2 * self.finder.longest() {
            let mut cut = self.line.len() - self.finder.longest();
            // Not inside a credential or a character.
            let across = self.finder.all(&self.line).into_iter().find(|found| found.range.contains(&cut));
            cut = across.map_or(cut, |found| found.range.start);
            cut -= self.line[..=cut].iter().rev().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
            self.write_line(cut);
        }
    }

    fn write_line(&mut self, length: usize) {
        let line: Vec<u8> = self.line.drain(..length).collect();
        self.follow_base64(line.trim_ascii());
        self.scrubbed.extend(self.filter.line(&line).unwrap_or(line));
    }

    /// Finds a credential in base64 that is wrapped across lines.
    fn follow_base64(&mut self, line: &[u8]) {
        let (longest, is_base64) =
            (self.finder.longest(), |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte));
        if !self.wrapped.is_empty() {
            let joined = [&self.wrapped, &line[..line.len().min(longest)]].concat();
            if let Some(found) = self.finder.distinct(&joined).iter().find(|found| found.spelling == Spelling::Base64) {
                self.filter.withhold(found, "in base64");
            }
        }
        if line.iter().rev().take(SHORTEST_WRAP).take_while(is_base64).count() < SHORTEST_WRAP {
            return self.wrapped.clear();
        }
        self.wrapped.extend_from_slice(&line[line.len().saturating_sub(longest)..]);
        self.wrapped.drain(..self.wrapped.len().saturating_sub(longest));
    }

    /// Gives up to `most` bytes, after a last look for a credential that spans several fragments.
    fn release(&mut self, most: usize) -> Vec<u8> {
        let mut found = self.finder.distinct(&self.scrubbed);
        let cut = found.iter().find(|found| found.range.contains(&most)).map_or(most, |across| across.range.start);
        found.retain(|found| found.range.end <= cut);
        found.iter().for_each(|found| self.filter.withhold(found, "as part of its syntax"));
        let ready: Vec<u8> = self.scrubbed.drain(..cut).collect();
        let ready = self.filter.replace(&ready, &found).unwrap_or(ready);
        if self.filter.check().is_ok() { ready } else { Vec::new() }
    }
}

fn unquote(quoted: &[u8]) -> Option<Cow<'_, str>> {
    if quoted.contains(&b'\\') {
        return serde_json::from_slice::<String>(quoted).ok().map(Cow::Owned);
    }
    std::str::from_utf8(&quoted[1..quoted.len() - 1]).ok().map(Cow::Borrowed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Redactor;

    /// Also checks that it does not matter where the stream is cut.
    fn scrub(secret: &str, text: &str) -> String {
        let secrets = Redactor::default();
        secrets.add(secret);
        let whole = Scrubber::whole(Filter::of(&secrets), text.into());
        for size in (1..=text.len().min(100)).filter(|size| text.len() < 1000 || size % 37 == 0) {
            let mut scrubber = Scrubber::new(Filter::of(&secrets));
            let mut output: Vec<u8> =
                text.as_bytes().chunks(size).flat_map(|fragment| scrubber.push(fragment)).collect();
            output.extend(scrubber.finish());
            assert_eq!(output, whole, "pieces of {size}");
        }
        String::from_utf8(whole).unwrap()
    }

    #[test]
    fn a_common_word_leaves_keys_literals_and_longer_words_alone() {
        let document =
            r#"{"change": {"type": "planned_change", "a": [true, "0 to change", {"change": 1}]}, "change": 2}"#;
        assert_eq!(scrub("change", document), document.replace("to change", "to (sensitive)"));
        assert_eq!(scrub("true", document), document);
    }

    #[test]
    fn json_stays_json() {
        assert_eq!(scrub("123456789", "[1, 123456789]"), r#"[1, "(sensitive)"]"#);
        assert_eq!(scrub("n0t/this", r#"["a\n0t/this", "\u006e0t\/this!"]"#).matches("(sensitive)").count(), 2);
        assert_eq!(scrub("a\"b\\c-1", r#"{"k": "x a\"b\\c-1\t"}"#), r#"{"k": "x (sensitive)\t"}"#);
    }

    #[test]
    fn base64_in_a_string_goes_whole() {
        let text = r#"["eHh4eGh1bnRlcjItaHVudGVyMnl5", "eHh4eGh1bnRlcjIt\naHVudGVyMnl5"]"#;
        assert_eq!(scrub("hunter2-hunter2", text), r#"["(sensitive)", "(sensitive)"]"#);
    }

    #[test]
    fn what_only_looks_like_json_is_scrubbed_as_text() {
        for text in ["[root]\n", "{root: 1}", "\"a root\nb", "[1]root", "{\"a\": root}", "x {\"root\": 1}", "[\"root"] {
            assert_eq!(scrub("root", text), text.replace("root", "(sensitive)"));
        }
        assert_eq!(scrub("{\"a\": 1}x", "{\"a\": 1}x\n"), "(sensitive)\n");
    }

    #[test]
    fn a_long_line_is_scrubbed_throughout() {
        let text = "é hunter2-hunter2".repeat(10_000);
        assert_eq!(scrub("hunter2-hunter2", &text), text.replace("hunter2-hunter2", "(sensitive)"));
    }

    #[test]
    fn any_mix_of_syntax_passes_unchanged_or_loses_only_the_secret() {
        let parts = ["{", "}", "[", "]", "\"", "\\", ",", ":", "\n", " ", "1", "true", "é", "s3-cret"];
        for seed in 0..300u64 {
            let mixed = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let text: String = (0..12).map(|i| parts[(mixed >> (5 * i)) as usize % parts.len()]).collect();
            assert_eq!(scrub("not-there", &text), text);
            assert!(!scrub("s3-cret", &text).contains("s3-cret"), "{text}");
        }
    }
}

//! Replacing what a regular expression matches, and finding which lines that changes.

use std::ops::Range;

use regex_lite::{Captures, Regex};

use crate::files::Rewrites;

enum Piece {
    Text(char),
    Group(usize),
}

pub struct Substitution {
    pattern: Regex,
    replacement: Vec<Piece>,
}

impl Substitution {
    /// `replacement` is read as by Python's `re.sub`. An error does not quote it, since it may be a secret.
    pub fn new(pattern: Regex, replacement: &str) -> Result<Self, &'static str> {
        let (mut pieces, mut rest) = (Vec::new(), replacement.chars().peekable());
        let group = |name: String| {
            let number = name.parse().ok().filter(|number| *number < pattern.captures_len());
            let number = number.or_else(|| pattern.capture_names().position(|it| it == Some(&name)));
            number.map(Piece::Group).ok_or("it names a group that `match` does not have")
        };
        while let Some(next) = rest.next() {
            let escape = if next == '\\' { rest.next_if(|c| c.is_ascii_alphanumeric() || *c == '\\') } else { None };
            pieces.push(match escape {
                None if matches!(next, '\0' | '\r') => return Err("it holds a NUL or a carriage return"),
                None | Some('\\') => Piece::Text(next),
                Some('n') => Piece::Text('\n'),
                Some('t') => Piece::Text('\t'),
                Some(digit @ '1'..='9') => {
                    group([digit].into_iter().chain(rest.next_if(char::is_ascii_digit)).collect())?
                }
                Some('g') if rest.next() == Some('<') => group(rest.by_ref().take_while(|c| *c != '>').collect())?,
                Some(_) => return Err(r"it holds an escape other than `\1`, `\g<name>`, `\n`, `\t` and `\\`"),
            });
        }
        Ok(Self { pattern, replacement: pieces })
    }

    fn expand(&self, captures: &Captures) -> String {
        let text = |piece: &Piece| match piece {
            Piece::Text(c) => c.to_string(),
            Piece::Group(number) => captures.get(*number).map_or("", |group| group.as_str()).into(),
        };
        self.replacement.iter().map(text).collect()
    }

    /// The lines that change when the matches in `region` are replaced. Each line of `text` ends with a line feed.
    pub fn rewrites(&self, text: &str, region: Range<usize>) -> Rewrites {
        let starts: Vec<_> = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let line_at = |offset: usize| starts.partition_point(|start| *start <= offset) - 1;
        let found = self.pattern.captures_iter(&text[region.clone()]).filter_map(|captures| {
            let whole = captures.get(0)?;
            Some((region.start + whole.start(), region.start + whole.end(), self.expand(&captures)))
        });
        // No line follows the last line feed.
        let (mut found, mut rewrites) = (found.filter(|(start, ..)| *start < text.len()).peekable(), Rewrites::new());
        while let Some((start, ..)) = found.peek() {
            let first = line_at(*start);
            let (mut new, mut copied, mut end) = (String::new(), starts[first], first + 1);
            while let Some((start, stop, replacement)) = found.next_if(|(start, ..)| *start < starts[end]) {
                new.extend([&text[copied..start], &replacement]);
                copied = stop;
                let last = line_at(stop);
                let ends_a_line = stop == starts[last] && (new.is_empty() || new.ends_with('\n'));
                end = end.max(if ends_a_line { last } else { last + 1 }).min(starts.len() - 1);
            }
            new.push_str(&text[copied..starts[end]]);
            let old: Vec<_> = text[starts[first]..starts[end]].split_terminator('\n').collect();
            let mut new: Vec<_> = new.split_terminator('\n').map(String::from).collect();
            for (offset, line) in old.iter().enumerate().rev() {
                let lines = new.split_off(offset.min(new.len()));
                if lines != [*line] {
                    rewrites.insert(first + offset, lines);
                }
            }
        }
        rewrites
    }
}

/// `text` with those lines changed.
pub fn rewritten(text: &str, rewrites: &Rewrites) -> String {
    let line = |(index, line): (usize, &str)| match rewrites.get(&index) {
        Some(lines) => lines.iter().flat_map(|line| [line, "\n"]).collect(),
        None => line.to_owned(),
    };
    text.split_inclusive('\n').enumerate().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_changed_lines_add_up_to_the_replaced_text() {
        let text = "a b\n\nb a a\nc\n\n\na\n";
        for pattern in ["a", "^a", "a$", "b\n", "\n\n", r"\s+$", "^c\n", "(?s)b.*c", "a\nc", "^b.*\n", "x"] {
            for replacement in ["", "z", "y\nz", "z\n"] {
                let regex = Regex::new(&format!("(?m){pattern}")).unwrap();
                let mut expected = regex.replace_all(text, replacement).into_owned();
                if !expected.is_empty() && !expected.ends_with('\n') {
                    expected.push('\n');
                }
                let rewrites = Substitution::new(regex, replacement).unwrap().rewrites(text, 0..text.len());
                assert_eq!(rewritten(text, &rewrites), expected, "{pattern:?} by {replacement:?}");
            }
        }
    }
}

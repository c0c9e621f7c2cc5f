//! Edits that change lines all over a file, or within one section of an INI file.
//!
//! Like other edits, they name lines by their text, and so compose with the rest.

use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{Problem, Result};

use super::Document;
use crate::bytes::unspell;
use crate::context::Context;
use crate::names::{self, Part};
use crate::script::Parameter::{Declared, File, Text};
use crate::script::{Access, Script, Step, shell};

pub const REWRITE_LINES: Script = Script {
    name: "rewrite-lines",
    description: "change listed lines of a file",
    access: Access::Write,
    parameters: &[
        Text("path"),
        Text("section"),
        Text("tidy"),
        Text("private"),
        Text("backup"),
        Text("nofollow"),
        File("edits"),
        Declared("validate"),
    ],
    text: shell!("lib/attributes", "lib/stage", "lib/overwrite", "lib/replace", "lib/edit", "rewrite-lines"),
};

/// By position, the lines that take a line's place.
pub type Rewrites = BTreeMap<usize, Vec<String>>;

/// Where one section of an INI file stands. It may have several headers.
pub struct IniSection<'d> {
    document: &'d Document,
    /// Empty for the lines before the first header.
    name: &'d str,
    pub headers: Vec<usize>,
    pub body: Vec<usize>,
}

fn listed(sign: u8, line: &[u8]) -> Vec<u8> {
    [&[sign], line, b"\n"].concat()
}

/// The value that a line gives `option`. The inner none is for one that has no `=`.
pub fn ini_value<'l>(line: &'l str, option: &str) -> Option<Option<&'l str>> {
    match line.trim_ascii().strip_prefix(option)?.trim_ascii_start() {
        "" => Some(None),
        rest => rest.strip_prefix('=').map(|value| Some(value.trim_ascii())),
    }
}

fn header(line: &str) -> Option<&str> {
    Some(line.trim_ascii().strip_prefix('[')?.split_once(']')?.0.trim_ascii())
}

fn is_setting(line: &str) -> bool {
    !line.trim_ascii().is_empty() && !line.trim_ascii().starts_with(['#', ';'])
}

pub fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

impl Document {
    /// Refuses a file that would be taken for one line.
    pub fn check_line_endings(&self, cx: &Context) -> Result<()> {
        if self.line_count() != 1 || !self.bytes(0).contains(&b'\r') {
            return Ok(());
        }
        let problem = Problem::failed(format!("the lines of {} end with a carriage return alone", self.path));
        cx.tolerate(problem.hint("save it with LF or CRLF line endings"))
    }

    /// Says that a change overwrites these lines, in case they are options that another resource sets. `lines` is sorted.
    pub fn take_options(&self, cx: &Context, file: &str, lines: &[usize]) {
        let mut section = String::new();
        for index in 0..lines.iter().max().map_or(0, |last| last + 1) {
            let line = self.line(index);
            if let Some(name) = header(&line) {
                section = name.into();
            } else if is_setting(&line) && lines.binary_search(&index).is_ok() {
                let option = line.split('=').next().unwrap_or_default().trim_ascii().into();
                cx.objects.take(names::part(file, &Part::Option { section: section.clone(), option }));
            }
        }
    }

    /// Changes lines anywhere in the file.
    pub fn rewrite(&self, cx: &Context, rewrites: &Rewrites) -> Step {
        self.rewriting(cx, self.listing(0..self.line_count(), rewrites))
    }

    /// Other lines with the text of a changed one are listed as unchanged, so that the script can tell them apart.
    fn listing(&self, scope: impl Iterator<Item = usize>, rewrites: &Rewrites) -> Vec<u8> {
        let touched: BTreeSet<_> = rewrites.keys().map(|index| self.bytes(*index)).collect();
        let mut edits = Vec::new();
        for index in scope.filter(|index| touched.contains(self.bytes(*index))) {
            edits.extend(listed(b'-', self.bytes(index)));
            match rewrites.get(&index) {
                Some(lines) => edits.extend(lines.iter().flat_map(|line| listed(b'+', &unspell(line)))),
                None => edits.extend(listed(b'+', self.bytes(index))),
            }
        }
        edits
    }

    fn rewriting(&self, cx: &Context, edits: Vec<u8>) -> Step {
        cx.hard_links.will_replace(&self.path);
        let step = REWRITE_LINES.step().text("path", &self.path).bytes("edits", edits).flag("private", self.secret);
        step.unknown_if(cx.uncertain, &["edits"]).sensitive_if(self.secret || cx.was_secret(), &["edits"])
    }

    pub fn section<'d>(&'d self, name: &'d str) -> IniSection<'d> {
        let mut section = IniSection { document: self, name, headers: Vec::new(), body: Vec::new() };
        let mut is_inside = name.is_empty();
        for index in 0..self.line_count() {
            let line = self.line(index);
            if let Some(found) = header(&line) {
                is_inside = !name.is_empty() && found == name;
                section.headers.extend(is_inside.then_some(index));
            } else if is_inside {
                section.body.push(index);
            }
        }
        section
    }
}

impl IniSection<'_> {
    fn find(&self, test: impl Fn(&str) -> bool) -> Vec<usize> {
        self.body.iter().copied().filter(|index| test(&self.document.line(*index))).collect()
    }

    /// The lines that set `option`.
    pub fn lines_of(&self, option: &str) -> Vec<usize> {
        self.find(|line| ini_value(line, option).is_some())
    }

    /// The first line that would set `option`, were it no comment.
    pub fn commented_line_of(&self, option: &str) -> Option<usize> {
        let sets = |line: &str| ini_value(line.trim_ascii().strip_prefix(['#', ';'])?, option).map(drop);
        self.find(|line| sets(line).is_some()).first().copied()
    }

    /// Refuses an option that is written in a form of which an edit would leave a part behind.
    pub fn check_form(&self, cx: &Context, option: &str) -> Result<()> {
        let document = self.document;
        let has_colon = |line: &str| {
            !line.contains('=') && line.split_once(':').is_some_and(|(name, _)| name.trim_ascii() == option)
        };
        let goes_on = |index: &usize| {
            let (line, next) = (document.line(*index), document.line(index + 1));
            let is_open = line.trim_ascii().ends_with('\\') || ini_value(&line, option) == Some(Some(""));
            let is_deeper = indentation(&next).len() > indentation(&line).len();
            is_setting(&next) && is_deeper && (is_open || !next.contains('='))
        };
        let mut followed = self.lines_of(option).into_iter().filter(|index| self.body.contains(&(index + 1)));
        let (index, flaw) = match (self.find(has_colon).first(), followed.find(goes_on)) {
            (Some(index), _) => (*index, "is set with `:`"),
            (None, Some(index)) => (index, "goes on in the next line"),
            (None, None) => return Ok(()),
        };
        let problem = Problem::failed(format!("`{option}` {flaw}, at line {} of {}", index + 1, document.path));
        cx.tolerate(problem.hint("edit it with a `replace`, or write it as `name = value` on one line"))
    }

    pub fn is_blank(&self) -> bool {
        self.find(|line| !line.trim_ascii().is_empty()).is_empty()
    }

    fn step(&self, cx: &Context, edits: Vec<u8>) -> Step {
        self.document.rewriting(cx, edits).text("section", format!("[{}]", self.name))
    }

    /// Puts `new` where the first of the `old` lines is, or else at the end of the section, and removes those.
    pub fn replace(&self, cx: &Context, old: &[usize], new: Vec<String>) -> Step {
        let Some(first) = old.first() else {
            return self.step(cx, new.iter().flat_map(|line| listed(b'+', line.as_bytes())).collect());
        };
        let rewrites = old.iter().map(|index| (*index, Vec::new())).chain([(*first, new)]).collect();
        self.step(cx, self.document.listing(self.body.iter().copied(), &rewrites))
    }
}

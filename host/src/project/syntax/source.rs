//! The user's files, and places in them.

use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::model::{Location, Problem};
use crate::project::{limits, paths};

pub struct SourceFile {
    /// From the project's root.
    pub name: String,
    pub text: Arc<str>,
    line_starts: Vec<usize>,
}

impl SourceFile {
    pub fn new(name: &str, text: &str) -> Arc<Self> {
        let bytes = text.as_bytes();
        let ends_line = |at: &usize| bytes[*at] == b'\n' || (bytes[*at] == b'\r' && bytes.get(at + 1) != Some(&b'\n'));
        let line_starts = std::iter::once(0).chain((0..bytes.len()).filter(ends_line).map(|at| at + 1)).collect();
        Arc::new(Self { name: name.into(), text: text.into(), line_starts })
    }

    /// The byte offset of a line, counted from 1.
    pub fn line_start(&self, line: usize) -> usize {
        self.line_starts.get(line.saturating_sub(1)).copied().unwrap_or(self.text.len())
    }

    pub fn spot(self: &Arc<Self>, span: Range<usize>) -> Spot {
        Spot { source: self.clone(), span }
    }
}

/// A file's text, or why it cannot be had.
pub fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    if bytes.len() > limits::FILE_BYTES {
        return Err(format!("it is larger than the limit of {} MiB", limits::FILE_BYTES >> 20));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        format!("line {} is not UTF-8 text", valid.split(|byte| *byte == b'\n').count())
    })
}

#[derive(Clone)]
pub struct Spot {
    pub source: Arc<SourceFile>,
    pub span: Range<usize>,
}

impl Spot {
    pub fn location(&self) -> Location {
        let SourceFile { name, text, line_starts } = &*self.source;
        let line = line_starts.partition_point(|start| *start <= self.span.start);
        let column = text[line_starts[line - 1]..self.span.start].chars().count() + 1;
        Location { file: name.clone(), line, column, span: self.span.clone(), source: text.clone() }
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::invalid(message).at(self.location())
    }

    /// `file:line`.
    pub fn place(&self) -> String {
        format!("{}:{}", self.source.name, self.location().line)
    }

    pub fn written(&self) -> &str {
        &self.source.text[self.span.clone()]
    }

    /// The first place in this one that spells `text`.
    pub fn find(&self, text: &str) -> Option<Spot> {
        let start = self.span.start + self.written().find(text)?;
        Some(self.source.spot(start..start + text.len()))
    }

    pub fn dir(&self) -> &str {
        paths::parent(&self.source.name)
    }

    /// A path written here, from the project's root.
    pub fn path(&self, written: &str) -> String {
        paths::join(self.dir(), written)
    }
}

/// Adds "did you mean", or else the choices if they are few.
pub fn suggest<'a>(problem: Problem, typed: &str, choices: impl IntoIterator<Item = &'a str>) -> Problem {
    let choices: Vec<_> = choices.into_iter().collect();
    match crate::model::did_you_mean(typed, choices.iter().copied()) {
        Some(hint) => problem.hint(hint),
        None if (1..=24).contains(&choices.len()) => problem.hint(format!("the choices are: {}", choices.join(", "))),
        None => problem,
    }
}

//! Edits of part of a file.
//!
//! An edit names the lines that it touches by their text, and the script finds them in the file as it is by then.
//! So edits of one file compose in any order, and one whose lines have changed meanwhile is refused.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use lectern_sdk::{Input, Problem, Result};

use super::{Contents, Detail, Node, follow, make_room, reach, read, unreadable};
use crate::bytes::spell;
use crate::context::Context;
use crate::fields::Pattern;
use crate::names::{self, Form, Part};
use crate::objects::needed;
use crate::script::Parameter::{Batch, Declared, File, Hidden, Stdin, Text};
use crate::script::{Access, Script, Step, shell};

pub const EDIT_FILE: Script = Script {
    name: "edit-file",
    description: "add or replace lines of a file",
    access: Access::Write,
    parameters: &[
        Text("path"),
        Text("place"),
        Text("owner"),
        Text("group"),
        Text("mode"),
        Text("private"),
        Text("backup"),
        Text("nofollow"),
        Text("again"),
        Text("topmost"),
        File("old"),
        Hidden("size"),
        Stdin("text"),
        Declared("validate"),
        Batch,
    ],
    text: shell!("lib/attributes", "lib/stage", "lib/overwrite", "lib/replace", "lib/batch", "lib/edit", "edit-file"),
};

pub const REMOVE_LINES: Script = Script {
    name: "remove-lines",
    description: "remove lines from a file",
    access: Access::Write,
    parameters: &[Text("path"), Text("backup"), Text("nofollow"), File("old"), File("blocks"), Declared("validate")],
    text: shell!("lib/attributes", "lib/stage", "lib/overwrite", "lib/replace", "lib/edit", "remove-lines"),
};

const LARGEST_EDITED: usize = 4 << 20;
const MARK_DIGITS: usize = 16;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The markers of those of the `blocks` that are in this `file`.
fn markers_in(cx: &Context, file: &str, blocks: &BTreeSet<String>) -> Vec<[String; 2]> {
    let markers = |name: &String| match names::parse(name)? {
        (.., Some(Part::Block(markers))) if names::is_within(name, &cx.objects.key(file)) => Some(markers),
        _ => None,
    };
    blocks.iter().filter_map(markers).collect()
}

/// Stands in state for all that a file was written with.
pub fn content_mark(cx: &Context, sha256: &str, is_secret: bool) -> String {
    if is_secret { shortened(&cx.subject.keyed_digest(sha256)) } else { shortened(sha256) }
}

fn shortened(digest: &str) -> String {
    digest[digest.len().saturating_sub(MARK_DIGITS)..].into()
}

/// Where new lines go.
pub enum Place {
    Start,
    End,
    Before(usize),
    After(usize),
    Instead(Range<usize>),
}

pub struct Document {
    pub path: String,
    pub exists: bool,
    /// Hides what edits put in and take out.
    pub secret: bool,
    /// It is part of no line, and edits keep it in front.
    has_byte_order_mark: bool,
    /// Each ends with a line feed, even if the file's last does not.
    lines: Vec<Vec<u8>>,
    /// Other resources' blocks, in which nothing is found or removed: their markers, and their lines.
    passed_markers: Vec<[String; 2]>,
    passed_lines: Vec<Range<usize>>,
}

impl Document {
    pub fn empty(path: &str) -> Self {
        let (exists, secret, has_byte_order_mark, lines, passed_markers, passed_lines) = Default::default();
        Self { path: path.into(), exists, secret, has_byte_order_mark, lines, passed_markers, passed_lines }
    }

    pub async fn open(cx: &Context<'_>, path: &str) -> Result<Self> {
        let problem = match read(cx, path, LARGEST_EDITED).await? {
            Contents::Missing => return Ok(Self::empty(path)),
            Contents::Bytes(bytes) if !bytes.contains(&0) => {
                let ended = |line: &[u8]| [line.strip_suffix(b"\n").unwrap_or(line), b"\n"].concat();
                let unmarked = bytes.strip_prefix(BYTE_ORDER_MARK);
                let lines = unmarked.unwrap_or(&bytes).split_inclusive(|byte| *byte == b'\n').map(ended).collect();
                return Ok(Self { exists: true, has_byte_order_mark: unmarked.is_some(), lines, ..Self::empty(path) });
            }
            Contents::Bytes(_) => Problem::failed(format!("{path} holds NUL bytes, so it cannot be edited by line")),
            Contents::Unreadable => unreadable(path),
            Contents::NotAFile => Problem::failed(format!("{path} is not a regular file")),
            Contents::TooLarge => Problem::failed(format!("{path} is too large to edit; the limit is 4 MiB")),
        };
        cx.tolerate(problem).map(|()| Self::empty(path))
    }

    /// Opens a file whose `reader` takes a byte-order mark for a part of the first entry.
    pub async fn open_for(cx: &Context<'_>, path: &str, reader: &str) -> Result<Self> {
        let document = Self::open(cx, path).await?;
        let is_entry = |line: &str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
        if document.has_byte_order_mark && document.find(is_entry).first() == Some(&0) {
            let message = format!("{path} starts with a byte-order mark, so {reader} misreads its first line");
            cx.tolerate(Problem::failed(message).hint("save it as UTF-8 without that mark"))?;
        }
        Ok(document)
    }

    /// Opens the file that a resource edits, and gives the name of that file too.
    pub async fn open_to_edit(cx: &Context<'_>, path: &str) -> Result<(Self, String)> {
        let custody = cx.objects.custody;
        let detail = Detail { sha256: !custody.inherited.is_empty(), ..Detail::default() };
        let locate = async { follow(cx, reach(cx, path, detail).await?, detail).await };
        let (found, document) = lectern_sdk::join(locate, Self::open(cx, path)).await;
        let mut found = found?;
        cx.hard_links.saw(path, &found);
        if found.exists() && found.node != Node::File {
            make_room(cx, &mut found, Problem::failed(format!("{path} is not a regular file")))?;
        }
        let (document, name) =
            (if found.node == Node::File { document? } else { Self::empty(path) }, found.name_as(Form::File));
        if !cx.absent {
            let mut file = needed(!found.exists());
            let was_written = |sha256: &str| {
                let marks = custody.written.get(&name).filter(|_| custody.inherited.contains(&name));
                marks.is_some_and(|marks| [false, true].iter().any(|it| marks.contains(&content_mark(cx, sha256, *it))))
            };
            if found.sha256.as_deref().is_some_and(was_written) {
                file.written = document.marks(cx).into_iter().collect();
            }
            cx.objects.need(name.clone(), file);
        }
        Ok((document, name))
    }

    /// The positions of a part's lines.
    pub fn lines_of(&self, cx: &Context, part: &Part) -> Result<Vec<usize>> {
        Ok(match part {
            Part::Line(text) => self.find(|line| line == text),
            Part::SecretLine(digest) => self.find(|line| cx.subject.keyed_digest(line) == *digest),
            Part::Block(markers) => self.block(cx, markers)?.into_iter().flatten().collect(),
            Part::Section(section) => self.section(section).headers,
            Part::Option { section, option } => self.section(section).lines_of(option),
        })
    }

    /// A block's lines, with its markers.
    pub fn block(&self, cx: &Context, markers: &[String; 2]) -> Result<Option<Range<usize>>> {
        let [begins, ends] = markers.each_ref().map(|marker| self.find(|line| line.trim() == marker));
        match (&begins[..], &ends[..]) {
            ([], []) => Ok(None),
            ([begin], [end]) if begin < end => Ok(Some(*begin..end + 1)),
            _ => {
                let message =
                    format!("the markers `{}` and `{}` are not one pair in {}", markers[0], markers[1], self.path);
                cx.tolerate(Problem::failed(message).hint("repair or remove them by hand")).map(|()| None)
            }
        }
    }

    /// Without its line ending.
    pub(super) fn bytes(&self, index: usize) -> &[u8] {
        let line = &self.lines[index];
        line.strip_suffix(b"\r\n").unwrap_or(&line[..line.len() - 1])
    }

    pub fn line(&self, index: usize) -> String {
        String::from_utf8_lossy(self.bytes(index)).into_owned()
    }

    pub(super) fn line_count(&self) -> usize {
        self.lines.len()
    }

    /// All of it, with a line feed after each line, and with bytes that are not UTF-8 spelled as in names.
    pub fn text(&self) -> String {
        (0..self.lines.len()).map(|index| spell(self.bytes(index)) + "\n").collect()
    }

    /// What stands in state for each line. A second line with the same text has another mark.
    pub fn marks(&self, cx: &Context) -> Vec<String> {
        let mut counts = HashMap::<_, usize>::new();
        let mark = |index| {
            let count = counts.entry(self.bytes(index)).and_modify(|count| *count += 1).or_default();
            shortened(&cx.subject.keyed_digest([format!("{count} ").as_bytes(), self.bytes(index)].concat()))
        };
        (0..self.lines.len()).map(mark).collect()
    }

    /// Leaves alone those of the `blocks` that are in this `file`.
    pub fn pass_over(&mut self, cx: &Context, file: &str, blocks: &BTreeSet<String>) -> Result<()> {
        for markers in markers_in(cx, file, blocks) {
            self.passed_lines.extend(self.block(cx, &markers)?);
            self.passed_markers.push(markers);
        }
        Ok(())
    }

    /// Refuses to delete or overwrite lines that another resource's block would put back.
    pub fn check_takeable(&self, cx: &Context, file: &str, lines: &[usize]) -> Result<()> {
        for markers in markers_in(cx, file, &cx.objects.custody.kept_parts) {
            if self.block(cx, &markers)?.is_some_and(|block| lines.iter().any(|line| block.contains(line))) {
                let message = format!("it would change a line of the block `{}` in {}", markers[0], self.path);
                return Err(Problem::invalid(message).hint("that block would put it back; edit its `content` instead"));
            }
        }
        Ok(())
    }

    /// The positions of the lines that pass a test.
    pub fn find(&self, test: impl Fn(&str) -> bool) -> Vec<usize> {
        let open = (0..self.lines.len()).filter(|index| !self.passed_lines.iter().any(|block| block.contains(index)));
        open.filter(|index| test(&String::from_utf8_lossy(self.bytes(*index)))).collect()
    }

    /// The last line that the pattern matches, or the `first`.
    pub fn matched(&self, pattern: &Option<Pattern>, first: bool) -> Option<usize> {
        let lines = self.find(|line| pattern.as_ref().is_some_and(|pattern| pattern.0.is_match(line)));
        if first { lines.first() } else { lines.last() }.copied()
    }

    /// Next to the line that either pattern picks.
    pub fn place(&self, before: &Option<Pattern>, after: &Option<Pattern>, first: bool) -> Option<Place> {
        self.matched(before, first).map(Place::Before).or(self.matched(after, first).map(Place::After))
    }

    /// Puts `text`, which is whole lines, in place.
    pub fn edit(&self, cx: &Context, place: &Place, text: Input<String>) -> Step {
        let (word, lines) = match place {
            Place::Start => ("start", 0..0),
            Place::End => ("end", 0..0),
            Place::Before(index) => ("before", *index..index + 1),
            Place::After(index) => ("after", *index..index + 1),
            Place::Instead(lines) => ("instead", lines.clone()),
        };
        let known = text.known().map_or("", String::as_str);
        let step = self.step(cx, &EDIT_FILE, lines).text("place", word).unknown_if(cx.uncertain, &["place"]);
        let step = step.bytes("text", known).text("size", known.len().to_string()).flag("private", self.secret);
        step.unknown_if(text == Input::Unknown, &["text", "size"]).sensitive_if(self.secret, &["text", "size"])
    }

    /// Removes every line that equals one of these.
    pub fn remove(&self, cx: &Context, lines: &[usize]) -> Step {
        let markers: String = self.passed_markers.iter().flatten().map(|marker| format!("{marker}\n")).collect();
        self.step(cx, &REMOVE_LINES, lines.iter().copied()).bytes("blocks", markers)
    }

    fn step(&self, cx: &Context, script: &Script, old: impl Iterator<Item = usize>) -> Step {
        cx.hard_links.will_replace(&self.path);
        let old: Vec<u8> = old.flat_map(|index| self.lines[index].iter().copied()).collect();
        let step = script.step().text("path", &self.path).bytes("old", old).unknown_if(cx.uncertain, &["old"]);
        step.sensitive_if(self.secret || cx.was_secret(), &["old"])
    }
}

impl Place {
    pub fn edge(at_start: bool) -> Self {
        if at_start { Self::Start } else { Self::End }
    }

    /// Insertions go first, while the lines that they are placed by are still there.
    pub fn turns(&self) -> usize {
        usize::from(matches!(self, Self::Instead(_)))
    }
}

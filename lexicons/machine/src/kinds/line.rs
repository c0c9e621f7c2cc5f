use lectern_sdk::{Input, Json, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, hidden_if};
use crate::draft::Draft;
use crate::fields::{OneLine, Path, Pattern, at_most_one, invalid};
use crate::files::{self, Document, Place};
use crate::footprint::{Extent, Reach};
use crate::names::{self, Part};
use crate::objects::named;
use crate::resource::Resource;

/// One line of a file. The rest of the file, its line endings and its attributes stay as they are.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)] // `sensitive` is read with the other marks.
pub struct Line {
    /// The file, which is created if it is missing. A symlink is followed.
    path: Path,
    /// The whole line, taken literally.
    line: Option<Input<OneLine>>,
    /// A regular expression. The last line that it matches is replaced; with `state: absent`, all are removed.
    #[serde(rename = "match")]
    pattern: Option<Pattern>,
    /// A regular expression. A new line goes before its last match, or at the end if there is none.
    before: Option<Pattern>,
    /// A regular expression. A new line goes after its last match, or at the end if there is none.
    after: Option<Pattern>,
    /// Puts a new line at the start of the file.
    #[serde(default)]
    at_start: bool,
    /// `match`, `before` and `after` pick their first match, and not their last.
    #[serde(default)]
    first_match: bool,
    /// A command that must accept the edited file before it replaces the old. `%s` or `"$1"` is the staged file.
    validate: Option<Input<String>>,
    /// Keeps the file as it was beside it, as `PATH.TIMESTAMP~`.
    #[serde(default)]
    backup: bool,
    /// Hides the old and new line. A line that holds a secret is hidden anyway.
    #[serde(default)]
    sensitive: bool,
}

impl Line {
    fn text(&self) -> Option<&str> {
        self.line.as_ref()?.known().map(|line| &**line)
    }

    /// The line that the last apply left.
    fn recorded(cx: &Context) -> Option<Part> {
        let text = cx.recorded("line").as_str()?.to_owned();
        Some(if cx.recorded("secret") == true { Part::SecretLine(text) } else { Part::Line(text) })
    }

    fn remove(&self, cx: &Context, document: &Document, file: &str) -> Result<Draft> {
        let matches = |line: &str| self.pattern.as_ref().is_some_and(|pattern| pattern.0.is_match(line));
        let lines = document.find(|line| Some(line) == self.text() || matches(line));
        take_lines(cx, document, file, &lines)?;
        document.take_options(cx, file, &lines);
        self.text().iter().flat_map(|text| names_of(cx, file, text)).for_each(|name| cx.objects.forbid(name));

        let mut draft = Draft { turns: 1, ..Draft::default() };
        let text = lines.iter().map(|index| document.line(*index)).collect::<Vec<_>>().join("\n");
        let before = (!lines.is_empty()).then(|| json!({"line": hidden_if(document.secret || cx.was_secret(), text)}));
        if draft.compare(cx, &document.path, before, None) {
            draft.effect(document.remove(cx, &lines).flag("backup", self.backup));
        }
        Ok(draft)
    }

    /// A line that Lectern wrote and the host has released, whose place the new one can take.
    fn released_line(cx: &Context, document: &Document, file: &str) -> Option<usize> {
        let is_released = |line: &str| names_of(cx, file, line).iter().any(|name| cx.objects.is_released(name));
        let custody = cx.objects.custody;
        // The script finds it by its text, and might find a block's copy.
        let lines = if custody.release.is_empty() || !custody.kept_parts.is_empty() {
            Vec::new()
        } else {
            document.find(is_released)
        };
        // Of several, none says more about its place than the others.
        let [only] = lines[..] else { return None };
        names_of(cx, file, &document.line(only)).iter().for_each(|name| cx.objects.mark_handled(name));
        Some(only)
    }

    fn add(&self, cx: &Context, document: &Document, file: &str, line: &Input<OneLine>) -> Result<Draft> {
        let same = document.find(|found| Some(found) == self.text()).pop();
        let matches_itself =
            self.pattern.as_ref().zip(self.text()).is_some_and(|(pattern, line)| pattern.0.is_match(line));
        // A line that its own pattern does not match has replaced all that it is going to.
        let found =
            document.matched(&self.pattern, self.first_match).filter(|_| matches_itself || same.is_none()).or(same);
        let ignores = cx.subject.ignores("/line");
        let current = match (found, Self::recorded(cx)) {
            (None, Some(recorded)) if ignores => document.lines_of(cx, &recorded)?.pop(),
            (None, _) if !ignores => Self::released_line(cx, document, file),
            _ => found,
        };
        let place = current.map(|at| Place::Instead(at..at + 1));
        let place = place.or_else(|| document.place(&self.before, &self.after, self.first_match));
        let place = place.unwrap_or(Place::edge(self.at_start));
        let mut draft = Draft { is_new: current.is_none(), turns: place.turns(), ..Draft::default() };

        let ignored = current.filter(|_| ignores).map(|at| document.line(at));
        let kept = ignored.as_deref().or(self.text());
        let mut object = named(found.is_none() && ignored.is_none());
        if let Some(replaced) = found.map(|at| document.line(at)).filter(|text| Some(text.as_str()) != kept) {
            document.check_takeable(cx, file, found.as_slice())?;
            document.take_options(cx, file, found.as_slice());
            object.succeeds = names_of(cx, file, &replaced).into();
            object.succeeds.iter().for_each(|name| cx.objects.take(name.clone()));
        }
        if let Some(kept) = kept {
            let [plain, digested] = names_of(cx, file, kept);
            [&plain, &digested].into_iter().for_each(|name| cx.objects.mark_handled(name));
            let (name, alias) = if document.secret { (digested, None) } else { (plain, Some(digested)) };
            (object.secret, object.alias) = (document.secret, alias);
            cx.objects.hold(name, object);
            draft.remember("line", if document.secret { cx.subject.keyed_digest(kept) } else { kept.into() });
        }
        if let Some(pattern) = &self.pattern {
            cx.objects.hold(names::member(file, &format!("match {}", pattern.0)), named(false));
        }

        let before =
            current.map(|at| json!({"line": hidden_if(document.secret || cx.was_secret(), document.line(at))}));
        let after = json!({"line": hidden_if(document.secret, json!(line))});
        if ignored.is_none() && draft.compare(cx, &self.path, before, Some(after)) {
            if !document.exists && !cx.uncertain {
                draft.note("the file is missing, and will be created");
            }
            let text = line.clone().map(|line| format!("{line}\n"));
            let beside_a_block = !cx.objects.custody.changing_parts.is_empty();
            let step = document.edit(cx, &place, text).flag("topmost", self.first_match);
            draft.effect(step.flag("backup", self.backup).flag("again", beside_a_block));
        }
        Ok(draft)
    }
}

/// The names of a line: by its text, and by its digest for a resource that keeps it secret.
fn names_of(cx: &Context, file: &str, text: &str) -> [String; 2] {
    [Part::Line(text.into()), Part::SecretLine(cx.subject.keyed_digest(text))].map(|part| names::part(file, &part))
}

/// Says that a change removes or overwrites these lines, so that it is refused if another resource keeps one.
pub fn take_lines(cx: &Context, document: &Document, file: &str, lines: &[usize]) -> Result<()> {
    lines.iter().flat_map(|at| names_of(cx, file, &document.line(*at))).for_each(|name| cx.objects.take(name));
    document.check_takeable(cx, file, lines)
}

impl Resource for Line {
    const NAME: &'static str = "line";
    const REACH: Reach = Reach::Changes;
    const SECRET_FIELDS: &'static [&'static str] = &["/line", "/validate"];

    fn manifest() -> Json {
        json!({"paths": {"/path": "target"}, "withheld": ["/validate"], "outputs": {"path": "The file's path."}})
    }

    fn extent(&self) -> Extent {
        Extent { reach: Self::REACH, runs_users_command: self.validate.is_some(), ..Extent::default() }
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        at_most_one(&[
            ("before", self.before.is_some()),
            ("after", self.after.is_some()),
            ("at_start", self.at_start),
        ])?;
        if self.line.is_none() && !(cx.absent && self.pattern.is_some()) {
            return Err(invalid("line", "`line` is needed, unless `match` and `state: absent` are set"));
        }
        let identity = match &self.pattern {
            Some(pattern) => Some(format!("match {}", pattern.0)),
            None => self.text().filter(|_| !cx.secret(&["/line"])).map(|line| format!("line {line}")),
        };
        Ok(identity.map(|identity| self.path.part_claim(&identity)).into_iter().collect())
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let (mut document, file) = Document::open_to_edit(cx, &self.path).await?;
        document.secret = cx.secret(&["/line"]);
        // A copy of the line in one of these may be about to go.
        document.pass_over(cx, &file, &cx.objects.custody.changing_parts)?;
        let mut draft = match &self.line {
            Some(line) if !cx.absent => self.add(cx, &document, &file, line)?,
            _ => self.remove(cx, &document, &file)?,
        };
        draft.remember("secret", document.secret);
        draft.output("path", &*self.path);
        Ok(draft)
    }

    async fn earlier(&self, cx: &Context<'_>) -> Result<()> {
        let declared = self.text().filter(|_| !cx.has_record() && !cx.secret(&["/line"]));
        let line = Self::recorded(cx).or(declared.map(|text| Part::Line(text.into())));
        if let Some(((file, made), line)) = files::earlier_file(cx, &self.path).await?.zip(line) {
            let mut object = named(made);
            object.secret = cx.was_secret();
            cx.objects.had(names::part(&file, &line), object);
        }
        Ok(())
    }
}

use lectern_sdk::{Input, Json, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, hidden_if};
use crate::draft::Draft;
use crate::fields::{OneLine, Path, Pattern, at_most_one, invalid};
use crate::files::{Document, Place};
use crate::resource::Resource;

/// One line of a file. The rest of the file, its line endings and its attributes stay as they are.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)] // The host hands `validate` to the script, and `sensitive` is read with the other marks.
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

    /// Where the line that the last apply left still stands.
    fn recorded_lines(cx: &Context, document: &Document) -> Vec<usize> {
        let Some(recorded) = cx.recorded("line").as_str() else { return Vec::new() };
        document.find(|line| if cx.was_secret() { cx.subject.keyed_digest(line) == recorded } else { line == recorded })
    }

    fn remove(&self, cx: &Context, document: &Document, lines: &[usize]) -> Draft {
        let mut draft = Draft { turns: 1, ..Draft::default() };
        let text = lines.iter().map(|index| document.line(*index)).collect::<Vec<_>>().join("\n");
        let before = (!lines.is_empty()).then(|| json!({"line": hidden_if(document.secret || cx.was_secret(), text)}));
        if draft.compare(cx, &document.path, before, None) {
            draft.effect(document.remove(cx, lines).flag("backup", self.backup));
        }
        draft
    }

    fn add(&self, cx: &Context, document: &Document, line: &Input<OneLine>) -> Draft {
        let same = document.find(|found| Some(found) == self.text()).pop();
        let matches_itself =
            self.pattern.as_ref().zip(self.text()).is_some_and(|(pattern, line)| pattern.0.is_match(line));
        // A line that its own pattern does not match has replaced all that it is going to.
        let matched = document.last_match(&self.pattern).filter(|_| matches_itself || same.is_none());
        let ours = cx.subject.options().created && cx.former("path", &self.path).is_none();
        let current = matched.or(same).or_else(|| ours.then(|| Self::recorded_lines(cx, document).pop())?);
        let place = current.map_or_else(|| document.place(&self.before, &self.after), |at| Place::Instead(at..at + 1));

        let mut draft = Draft { is_new: current.is_none(), turns: place.turns(), ..Draft::default() };
        let before =
            current.map(|at| json!({"line": hidden_if(document.secret || cx.was_secret(), document.line(at))}));
        let after = json!({"line": hidden_if(document.secret, json!(line))});
        let ignored = current.is_some() && cx.subject.ignores("/line");
        if !ignored && draft.compare(cx, &self.path, before, Some(after)) {
            if !document.exists && !cx.uncertain {
                draft.note("the file is missing, and will be created");
            }
            let text = line.clone().map(|line| format!("{line}\n"));
            draft.effect(document.edit(cx, &place, text).flag("backup", self.backup));
        }
        draft
    }
}

impl Resource for Line {
    const NAME: &'static str = "line";
    const SECRET_FIELDS: &'static [&'static str] = &["/line", "/validate"];

    fn manifest() -> Json {
        json!({"paths": {"/path": "target"}, "withheld": ["/validate"], "outputs": {"path": "The file's path."}})
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        at_most_one(&[("before", self.before.is_some()), ("after", self.after.is_some())])?;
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
        let secret = cx.secret(&["/line"]);
        let mut document = Document::open(cx, &self.path).await?;
        document.secret = secret;
        let mut draft = match &self.line {
            Some(line) if !cx.absent => self.add(cx, &document, line),
            _ => {
                // Lines that merely match were never Lectern's to delete.
                let pattern = self.pattern.as_ref().filter(|_| !cx.subject.is_deleting());
                let mut lines =
                    document.find(|line| Some(line) == self.text() || pattern.is_some_and(|p| p.0.is_match(line)));
                if cx.subject.is_deleting() && lines.is_empty() {
                    lines = Self::recorded_lines(cx, &document);
                }
                self.remove(cx, &document, &lines)
            }
        };
        if let Some(former) = cx.former("path", &self.path) {
            let document = Document::open(cx, former).await?;
            draft.supersede(self.remove(cx, &document, &Self::recorded_lines(cx, &document)));
        }
        let kept = self.text().filter(|_| !cx.absent);
        draft.remember("line", kept.map(|line| if secret { cx.subject.keyed_digest(line) } else { line.into() }));
        draft.remember("secret", secret);
        draft.remember("path", &*self.path);
        draft.output("path", &*self.path);
        Ok(draft)
    }
}

use std::ops::Range;

use lectern_sdk::{Input, Json, Problem, Result, Subject, json, unknown};
use schemars::JsonSchema;
use serde::Deserialize;

use super::line::take_lines;
use crate::context::{Context, hidden_if};
use crate::draft::Draft;
use crate::fields::{Path, Pattern, Text, invalid};
use crate::files::{Document, Rewrites};
use crate::footprint::{Extent, Reach};
use crate::names;
use crate::objects::shared;
use crate::resource::Resource;
use crate::substitution::{Substitution, rewritten};

/// Replaces all that a regular expression matches in a file. The rest of the file, its line endings and its attributes
/// stay as they are. Removing the resource, or `state: absent`, leaves the file as it is.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)] // `sensitive` is read with the other marks.
pub struct Replace {
    /// The file, which must exist. A symlink is followed.
    path: Path,
    /// A regular expression, which may span lines. `^` and `$` match at each line.
    #[serde(rename = "match")]
    pattern: Pattern,
    /// What takes each match's place; the default is nothing. `\1` and `\g<name>` are groups, and `\\` is a backslash.
    replacement: Option<Input<Text>>,
    /// A regular expression. Only what follows its first match is looked at.
    after: Option<Pattern>,
    /// A regular expression. Only what precedes its last match is looked at, or with `after`, the next one.
    before: Option<Pattern>,
    /// A command that must accept the edited file before it replaces the old. `%s` or `"$1"` is the staged file.
    validate: Option<Input<String>>,
    /// Keeps the file as it was beside it, as `PATH.TIMESTAMP~`.
    #[serde(default)]
    backup: bool,
    /// Hides the old and new lines. They are hidden anyway if `replacement` holds a secret.
    #[serde(default)]
    sensitive: bool,
}

impl Replace {
    /// None while the replacement is not known.
    fn substitution(&self) -> Result<Option<Substitution>> {
        let Some(replacement) = self.replacement.as_ref().map_or(Some(""), |it| it.known().map(|text| &**text)) else {
            return Ok(None);
        };
        let unusable = |cause| invalid("replacement", format!("`replacement` cannot be used: {cause}"));
        Substitution::new(self.pattern.by_line(), replacement).map(Some).map_err(unusable)
    }

    fn region(&self, text: &str) -> Option<Range<usize>> {
        let start = self.after.as_ref().map_or(Some(0), |after| Some(after.by_line().find(text)?.end()))?;
        let end = match (&self.before, &self.after) {
            (None, _) => text.len(),
            (Some(before), None) => before.by_line().find_iter(text).last()?.start(),
            (Some(before), Some(_)) => before.by_line().find_at(text, start)?.start(),
        };
        Some(start..end)
    }

    fn rewrites(&self, text: &str) -> Result<Rewrites> {
        let Some(substitution) = self.substitution()? else { return Ok(Rewrites::new()) };
        let once = |text: &str| self.region(text).map(|region| substitution.rewrites(text, region)).unwrap_or_default();
        let rewrites = once(text);
        if rewrites.is_empty() || once(&rewritten(text, &rewrites)).is_empty() {
            return Ok(rewrites);
        }
        Err(invalid("match", format!("it would change {} again on every apply", self.path))
            .hint("write `match` so that it does not match what `replacement` leaves"))
    }

    fn edit(&self, cx: &Context, document: &Document, file: &str) -> Result<Draft> {
        if !document.exists {
            let problem = Problem::failed(format!("{} does not exist", self.path)).field("/path");
            cx.tolerate(problem.hint("if another resource makes it, name that in `depends_on`"))?;
        }
        document.check_line_endings(cx)?;
        cx.objects.hold(names::member(file, &format!("replace {}", self.pattern.0)), shared(false));
        let rewrites = self.rewrites(&document.text())?;
        let changed: Vec<_> = rewrites.keys().copied().collect();
        take_lines(cx, document, file, &changed)?;
        document.take_options(cx, file, &changed);

        let mut draft = Draft { turns: 1, ..Draft::default() };
        let old: String = changed.iter().map(|index| document.line(*index) + "\n").collect();
        let new: String = rewrites.values().flatten().flat_map(|line| [line, "\n"]).collect();
        let shown = |text: Json| Some(json!({"lines": hidden_if(document.secret || cx.was_secret(), text)}));
        if cx.uncertain || !rewrites.is_empty() {
            // Lines that only change places read the same, and are still a change.
            let new = if cx.uncertain || old == new { unknown() } else { new.into() };
            draft.compare(cx, &self.path, shown(old.into()), shown(new));
            draft.note(&format!("where it matches `{}`", self.pattern.0));
            draft.effect(document.rewrite(cx, &rewrites).flag("backup", self.backup));
        }
        Ok(draft)
    }
}

impl Resource for Replace {
    const NAME: &'static str = "replace";
    const REACH: Reach = Reach::Changes;
    const SECRET_FIELDS: &'static [&'static str] = &["/replacement", "/validate"];

    fn manifest() -> Json {
        json!({"paths": {"/path": "target"}, "withheld": ["/validate"], "outputs": {"path": "The file's path."}})
    }

    fn extent(&self) -> Extent {
        Extent { reach: Self::REACH, runs_users_command: self.validate.is_some(), ..Extent::default() }
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        let [after, before] = [&self.after, &self.before].map(|it| it.as_ref().map_or("", |it| it.0.as_str()));
        Ok(vec![self.path.part_claim(format!("replace {} {after} {before}", self.pattern.0).trim_end())])
    }

    fn check(&self, _: &Subject) -> Result<()> {
        self.substitution().map(drop)
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = Draft::default();
        if !cx.absent {
            let (mut document, file) = Document::open_to_edit(cx, &self.path).await?;
            document.secret = cx.secret(&["/replacement"]);
            draft = self.edit(cx, &document, &file)?;
            draft.remember("secret", document.secret);
        }
        draft.output("path", &*self.path);
        Ok(draft)
    }
}

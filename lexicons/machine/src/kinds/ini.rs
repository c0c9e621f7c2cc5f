use std::borrow::Cow;

use lectern_sdk::{Input, Json, Result, Subject, json, unknown};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::line::take_lines;
use crate::context::{Context, hidden_if};
use crate::draft::Draft;
use crate::fields::{OneLine, Path, Several, invalid};
use crate::files::{Document, indentation, ini_value};
use crate::footprint::{Extent, Reach};
use crate::names::{self, Part};
use crate::objects::{named, needed};
use crate::resource::Resource;

/// One option of an INI file. The rest of the file, its line endings and its attributes stay as they are.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)] // `sensitive` is read with the other marks.
pub struct Ini {
    /// The file, which is created if it is missing. A symlink is followed.
    path: Path,
    /// The section, without its brackets. It is added if it is missing. The default is the top of the file.
    section: Option<OneLine>,
    /// The option's name. Without it, `state: absent` removes the whole section.
    option: Option<OneLine>,
    /// Its value, taken literally, or a list for an option that repeats. Without one, the name stands alone.
    value: Option<Input<Values>>,
    /// What is written between the name and the value: `=`, with any spaces. The default has one on each side.
    separator: Option<OneLine>,
    /// A command that must accept the edited file before it replaces the old. `%s` or `"$1"` is the staged file.
    validate: Option<Input<String>>,
    /// Keeps the file as it was beside it, as `PATH.TIMESTAMP~`.
    #[serde(default)]
    backup: bool,
    /// Hides the old and new value. One that holds a secret is hidden anyway.
    #[serde(default)]
    sensitive: bool,
}

#[derive(Deserialize)]
struct Values(Several<Input<OneLine>>);

impl JsonSchema for Values {
    fn schema_name() -> Cow<'static, str> {
        "Values".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = generator.subschema_for::<OneLine>();
        json_schema!({"type": ["string", "number", "boolean", "array"], "items": item, "minItems": 1})
    }
}

impl Ini {
    fn section(&self) -> &str {
        self.section.as_deref().unwrap_or_default().trim_ascii()
    }

    fn option(&self) -> Option<&str> {
        self.option.as_deref().map(str::trim_ascii)
    }

    fn part(&self) -> Part {
        match self.option() {
            Some(option) => Part::Option { section: self.section().into(), option: option.into() },
            None => Part::Section(self.section().into()),
        }
    }

    /// The lines to write, unless a value is not known yet.
    fn lines(&self, option: &str) -> Option<Vec<String>> {
        let Some(values) = &self.value else { return Some(vec![option.into()]) };
        let separator = self.separator.as_deref().unwrap_or(" = ");
        values.known()?.0.0.iter().map(|value| Some(format!("{option}{separator}{}", value.known()?))).collect()
    }

    fn title(&self) -> String {
        if self.section().is_empty() { self.path.to_string() } else { format!("{} [{}]", self.path, self.section()) }
    }

    fn set(&self, cx: &Context, document: &Document, file: &str, option: &str) -> Result<Draft> {
        let (section, wanted) = (document.section(self.section()), self.lines(option));
        let (active, mut object) = (section.lines_of(option), named(false));
        (object.made, object.secret) = (active.is_empty(), document.secret);
        cx.objects.hold(names::part(file, &self.part()), object);
        if !self.section().is_empty() {
            cx.objects
                .need(names::part(file, &Part::Section(self.section().into())), needed(section.headers.is_empty()));
        }

        let found: Vec<_> = active.iter().map(|index| document.line(*index)).collect();
        let is_same = |(found, wanted): (&String, &String)| ini_value(found, option) == ini_value(wanted, option);
        let is_set = wanted.as_ref().is_some_and(|it| it.len() == found.len() && found.iter().zip(it).all(is_same));
        let is_ignored = cx.subject.ignores("/value") && !active.is_empty();
        let mut draft = Draft { is_new: active.is_empty(), ..Draft::default() };
        if is_ignored || (is_set && !cx.uncertain) {
            return Ok(draft);
        }
        section.check_form(cx, option)?;
        // Some readers take a line that is indented further than the one before for its continuation.
        let indent = found.first().map_or("", |line| indentation(line));
        let wanted = wanted.map(|lines| Vec::from_iter(lines.iter().map(|line| format!("{indent}{line}"))));
        let old = if active.is_empty() { Vec::from_iter(section.commented_line_of(option)) } else { active };
        if !is_set {
            take_lines(cx, document, file, &old)?;
        }
        let after = hidden_if(document.secret, wanted.as_ref().map_or_else(unknown, |lines| lines.join("\n").into()));
        let before = if is_set { Some(json!({"line": after})) } else { shown(cx, document, &old) };
        draft.compare(cx, &self.title(), before, Some(json!({"line": after})));
        draft.turns = usize::from(!old.is_empty());
        draft.effect(section.replace(cx, &old, wanted.unwrap_or_default()).flag("backup", self.backup));
        Ok(draft)
    }

    fn remove(&self, cx: &Context, document: &Document, file: &str) -> Result<Draft> {
        let section = document.section(self.section());
        self.option().iter().try_for_each(|option| section.check_form(cx, option))?;
        let lines = self.option().map_or_else(|| section.body.clone(), |option| section.lines_of(option));
        let mut all: Vec<_> = section.headers.iter().filter(|_| self.option.is_none()).chain(&lines).copied().collect();
        all.sort_unstable();
        take_lines(cx, document, file, &all)?;
        cx.objects.remove(names::part(file, &self.part()));
        let mut draft = Draft { turns: 1, ..Draft::default() };
        if draft.compare(cx, &self.title(), shown(cx, document, &all), None) {
            let step = section.replace(cx, &lines, Vec::new());
            let header = cx.objects.key(&names::part(file, &Part::Section(self.section().into())));
            let tidy = self.option.is_none() || cx.objects.released().contains_key(&header);
            draft.effect(step.flag("tidy", tidy).flag("backup", self.backup));
        }
        Ok(draft)
    }
}

fn shown(cx: &Context, document: &Document, lines: &[usize]) -> Option<Json> {
    let text = lines.iter().map(|index| document.line(*index)).collect::<Vec<_>>().join("\n");
    (!lines.is_empty()).then(|| json!({"line": hidden_if(document.secret || cx.was_secret(), text)}))
}

impl Resource for Ini {
    const NAME: &'static str = "ini";
    const REACH: Reach = Reach::Changes;
    const SECRET_FIELDS: &'static [&'static str] = &["/value", "/validate"];

    fn manifest() -> Json {
        json!({"paths": {"/path": "target"}, "withheld": ["/validate"], "outputs": {"path": "The file's path."}})
    }

    fn extent(&self) -> Extent {
        Extent { reach: Self::REACH, runs_users_command: self.validate.is_some(), ..Extent::default() }
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        if self.section().contains(']') {
            return Err(invalid("section", "a section's name cannot hold `]`").hint("write it without its brackets"));
        }
        match self.option() {
            None if !cx.absent || self.section().is_empty() => {
                Err(invalid("option", "`option` is needed, unless `section` and `state: absent` are set"))
            }
            Some(option) if option.is_empty() || option.starts_with(['[', '#', ';']) || option.contains('=') => {
                Err(invalid("option", "an option's name cannot be empty, hold `=`, or start with `[`, `#` or `;`"))
            }
            option => Ok(vec![self.path.part_claim(&format!("[{}] {}", self.section(), option.unwrap_or_default()))]),
        }
    }

    fn check(&self, _: &Subject) -> Result<()> {
        match self.separator.as_deref().map(str::trim_ascii) {
            None | Some("=") => Ok(()),
            Some(_) => {
                Err(invalid("separator", "the separator is `=`, with any spaces").hint("use a `line` for others"))
            }
        }
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let (mut document, file) = Document::open_to_edit(cx, &self.path).await?;
        document.check_line_endings(cx)?;
        document.secret = cx.secret(&["/value"]);
        let mut draft = match self.option().filter(|_| !cx.absent) {
            Some(option) => self.set(cx, &document, &file, option)?,
            None => self.remove(cx, &document, &file)?,
        };
        draft.remember("secret", document.secret);
        draft.output("path", &*self.path);
        Ok(draft)
    }
}

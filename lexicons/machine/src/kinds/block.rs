use std::ops::Range;

use lectern_sdk::{Input, Json, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, hidden_if};
use crate::draft::Draft;
use crate::fields::{OneLine, Path, Pattern, Text, at_most_one, invalid};
use crate::files::{self, Document, Place};
use crate::footprint::{Extent, Reach};
use crate::names::{self, Part};
use crate::objects::whole;
use crate::resource::Resource;

/// Lines of a file between `# BEGIN MARKER` and `# END MARKER`. The rest of the file stays as it is.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)] // `sensitive` is read with the other marks.
pub struct Block {
    /// The file, which is created if it is missing. A symlink is followed.
    path: Path,
    /// The lines between the markers.
    content: Option<Input<Text>>,
    /// Tells this block from others in the file. The default is the resource's id.
    marker: Option<OneLine>,
    /// What starts a comment in the file. The default is `#`.
    comment: Option<OneLine>,
    /// What ends a comment in the file, such as `-->`.
    comment_end: Option<OneLine>,
    /// The whole first and last line, for markers of another form.
    markers: Option<[OneLine; 2]>,
    /// A regular expression. A new block goes before its last match, or at the end if there is none.
    before: Option<Pattern>,
    /// A regular expression. A new block goes after its last match, or at the end if there is none.
    after: Option<Pattern>,
    /// Puts a new block at the start of the file.
    #[serde(default)]
    at_start: bool,
    /// A command that must accept the edited file before it replaces the old. `%s` or `"$1"` is the staged file.
    validate: Option<Input<String>>,
    /// Keeps the file as it was beside it, as `PATH.TIMESTAMP~`.
    #[serde(default)]
    backup: bool,
    /// Hides the old and new content. Content that holds a secret is hidden anyway.
    #[serde(default)]
    sensitive: bool,
}

type Markers = [String; 2];

impl Block {
    fn marker(&self, cx: &Context) -> String {
        let address = cx.subject.address();
        let id = address.strip_suffix(&format!("@{}", cx.subject.options().machine.name)).unwrap_or(&address);
        self.marker.as_deref().unwrap_or(id).replace(['\n', '\r'], " ")
    }

    fn markers(&self, cx: &Context) -> Markers {
        if let Some(markers) = &self.markers {
            return markers.each_ref().map(|marker| marker.trim().into());
        }
        let (start, end) = (self.comment.as_deref().unwrap_or("#"), self.comment_end.as_deref().unwrap_or(""));
        ["BEGIN", "END"].map(|word| format!("{start} {word} {} {end}", self.marker(cx)).trim().into())
    }

    fn recorded_markers(cx: &Context) -> Option<Markers> {
        cx.recorded_list("markers").map(String::from).collect::<Vec<_>>().try_into().ok()
    }

    fn remove(&self, cx: &Context, document: &Document, lines: Option<Range<usize>>) -> Draft {
        let mut draft = Draft { turns: 1, ..Draft::default() };
        if draft.compare(cx, &document.path, lines.clone().map(|lines| shown(cx, document, lines)), None) {
            let place = Place::Instead(lines.unwrap_or_default());
            draft.effect(document.edit(cx, &place, Input::Known(String::new())).flag("backup", self.backup));
        }
        draft
    }

    fn write(&self, cx: &Context, document: &Document, lines: Option<Range<usize>>, content: Input<Text>) -> Draft {
        let [begin, end] = self.markers(cx);
        let text = content.map(|content| {
            [begin.as_str()]
                .into_iter()
                .chain(content.lines())
                .chain([end.as_str()])
                .flat_map(|line| [line, "\n"])
                .collect()
        });
        let place = lines.clone().map(Place::Instead).or_else(|| document.place(&self.before, &self.after, false));
        let place = place.unwrap_or(Place::edge(self.at_start));
        let mut draft = Draft { is_new: lines.is_none(), turns: place.turns(), ..Draft::default() };
        let ignored = lines.is_some() && cx.subject.ignores("/content");
        let after = json!({"content": hidden_if(document.secret, json!(text))});
        if !ignored && draft.compare(cx, &self.path, lines.map(|lines| shown(cx, document, lines)), Some(after)) {
            draft.effect(document.edit(cx, &place, text).flag("backup", self.backup));
        }
        draft
    }
}

fn shown(cx: &Context, document: &Document, lines: Range<usize>) -> Json {
    let text: String = lines.map(|index| document.line(index) + "\n").collect();
    json!({"content": hidden_if(document.secret || cx.was_secret(), text)})
}

impl Resource for Block {
    const NAME: &'static str = "block";
    const REACH: Reach = Reach::Changes;
    const SECRET_FIELDS: &'static [&'static str] = &["/content", "/validate"];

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
        for (field, value) in [("marker", &self.marker), ("comment", &self.comment), ("comment_end", &self.comment_end)]
        {
            at_most_one(&[("markers", self.markers.is_some()), (field, value.is_some())])?;
        }
        let markers = self.markers(cx);
        let name = if self.markers.is_some() { markers[0].clone() } else { self.marker(cx) };
        match &self.content {
            _ if markers[0] == markers[1] || markers.contains(&String::new()) => {
                Err(invalid("markers", "the two markers must differ, and neither may be empty"))
            }
            None if !cx.absent => Err(invalid("content", "`content` is needed, unless `state` is `absent`")),
            Some(Input::Known(text)) if text.lines().any(|line| markers.iter().any(|marker| line.trim() == marker)) => {
                Err(invalid("content", "`content` holds one of the block's own markers")
                    .hint("choose another `marker`"))
            }
            Some(Input::Known(text)) if text.contains('\0') => Err(invalid("content", "`content` holds a NUL")),
            _ => Ok(vec![self.path.part_claim(&format!("block {name}"))]),
        }
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let (mut document, file) = Document::open_to_edit(cx, &self.path).await?;
        document.secret = cx.secret(&["/content"]);
        let name_of = |markers: &Markers| names::part(&file, &Part::Block(markers.clone()));
        let (markers, mut object) = (self.markers(cx), whole(false));
        let mut lines = document.block(cx, &markers)?;
        let in_place = lines.is_none() && cx.recorded("path") == &*self.path;
        if let Some(recorded) =
            Self::recorded_markers(cx).filter(|old| in_place && !cx.objects.is_spared(&name_of(old)))
        {
            lines = document.block(cx, &recorded)?;
            if lines.is_some() {
                cx.objects.take(name_of(&recorded));
                object.succeeds.push(name_of(&recorded));
            }
        }
        // Where its content is ignored, a block stays under the markers that it has.
        let stays = !object.succeeds.is_empty() && cx.subject.ignores("/content");
        let markers = Self::recorded_markers(cx).filter(|_| stays).unwrap_or(markers);
        (object.made, object.secret) = (lines.is_none(), document.secret);
        let mut draft = match self.content.clone().filter(|_| !cx.absent) {
            Some(content) => {
                cx.objects.hold(name_of(&markers), object);
                self.write(cx, &document, lines, content)
            }
            None => {
                cx.objects.remove(name_of(&markers));
                self.remove(cx, &document, lines)
            }
        };
        draft.remember("markers", markers.to_vec());
        draft.remember("secret", document.secret);
        draft.remember("path", &*self.path);
        draft.output("path", &*self.path);
        Ok(draft)
    }

    async fn earlier(&self, cx: &Context<'_>) -> Result<()> {
        if let Some((file, made)) = files::earlier_file(cx, &self.path).await? {
            let (markers, mut object) = (Self::recorded_markers(cx).unwrap_or_else(|| self.markers(cx)), whole(made));
            object.secret = cx.was_secret();
            cx.objects.had(names::part(&file, &Part::Block(markers)), object);
        }
        Ok(())
    }
}
